//! The server under test: one that is running already, or one that is started here.

use std::{
    fs,
    path::PathBuf,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use rustix::process::{Pid, Signal, kill_process};
use serde::de::IgnoredAny;
use tokio::{
    net::TcpStream,
    process::{Child, Command},
    time::sleep,
};
use url::Url;

use crate::{
    api::Api,
    bench::{PATIENCE, within},
    processes::Processes,
};

#[derive(Args)]
pub(crate) struct Target {
    /// The server's address.
    #[arg(long)]
    url: Url,
    /// The file that holds its token.
    #[arg(long, value_name = "FILE")]
    token_file: PathBuf,
    /// Its process. CPU and memory are those of this process and its descendants.
    #[arg(long, required_unless_present = "command", conflicts_with = "command")]
    pid: Option<u32>,
    /// A shell command that runs it, in place of --pid. Scenarios then measure restarts too.
    #[arg(long)]
    command: Option<String>,
}

pub(crate) struct Server {
    pub(crate) api: Api,
    target: Target,
    pid: u32,
    child: Option<Child>,
}

impl Server {
    pub(crate) async fn reach(target: Target) -> Result<Self> {
        let mut server =
            Self { api: Api::new(&target.url)?, pid: target.pid.unwrap_or(0), target, child: None };
        if server.restart().await?.is_none() {
            ensure!(server.processes().memory() > 0, "cannot read the memory of process {}", server.pid);
            server.list_sessions().await?;
        }
        Ok(server)
    }

    pub(crate) fn processes(&self) -> Processes {
        Processes::tree(self.pid)
    }

    /// The time from the command's start until sessions can be listed. Without a command it does nothing.
    pub(crate) async fn restart(&mut self) -> Result<Option<Duration>> {
        let Some(command) = self.target.command.clone() else { return Ok(None) };
        self.stop().await?;
        let is_taken = TcpStream::connect(&*self.target.url.socket_addrs(|| None)?).await.is_ok();
        ensure!(!is_taken, "something listens at {} already", self.target.url);

        let start = Instant::now();
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("exec {command}")).stdin(Stdio::null()).stdout(Stdio::null());
        let mut child = shell.kill_on_drop(true).spawn()?;
        self.pid = child.id().context("the server has no process")?;
        while let Err(error) = self.list_sessions().await {
            if let Some(status) = child.try_wait()? {
                bail!("the server ended as it started, with {status}");
            }
            if start.elapsed() > PATIENCE {
                return Err(error.context("the server did not become ready"));
            }
            sleep(Duration::from_millis(1)).await;
        }
        self.child = Some(child);
        Ok(Some(start.elapsed()))
    }

    /// Only a server that was started here is stopped.
    pub(crate) async fn stop(&mut self) -> Result<()> {
        let Some(mut child) = self.child.take() else { return Ok(()) };
        kill_process(
            Pid::from_raw(self.pid.try_into()?).context("the server has no process")?,
            Signal::TERM,
        )?;
        within("the server to stop", child.wait()).await??;
        Ok(())
    }

    /// Waits until the server uses under a twentieth of a core, or for 20 s if it never does.
    pub(crate) async fn settle(&self) {
        const LOOK: Duration = Duration::from_millis(200);
        for _ in 0..100 {
            let before = self.processes().cpu_clock();
            sleep(LOOK).await;
            if self.processes().cpu_clock().since(&before) < LOOK / 20 {
                return;
            }
        }
    }

    /// A server writes its token as it first starts, so the file is read each time.
    async fn list_sessions(&mut self) -> Result<()> {
        let file = &self.target.token_file;
        let token = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        token.trim_start_matches('\u{feff}').trim().clone_into(&mut self.api.token);
        self.api.get::<IgnoredAny>("/api/v1/sessions?page_size=1").await.map(drop)
    }
}
