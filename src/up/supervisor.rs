//! Keeps a list of roles running as child processes. [`crate::roles`] has the children's side.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{env, future, io};

use anyhow::{Context, anyhow, bail};
use myelin_gateway::RemoteStatus;
use myelin_service::Home;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::roles::{Ready, Supervision};
use crate::say;

/// A role that has not stopped this long after SIGTERM is killed. The engine may need 12 seconds.
const STOP_LIMIT: Duration = Duration::from_secs(13);
/// A role that lived this long was healthy, and its death starts a new count.
const HEALTHY_AFTER: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A subcommand of this program, with its arguments.
pub(super) struct Role {
    pub(super) name: &'static str,
    pub(super) args: Vec<OsString>,
    /// How its environment differs from the supervisor's. Secrets go here, since anyone can read arguments.
    pub(super) variables: Vec<(&'static str, Option<OsString>)>,
    /// For the role that has Remote Control's switch: what it last said of it. A successor starts the same way.
    pub(super) remote: Option<watch::Sender<RemoteStatus>>,
}

pub(super) struct Supervisor {
    roles: Vec<Handle>,
    keepers: JoinSet<anyhow::Result<()>>,
    kill: CancellationToken,
    stop_request: CancellationToken,
}

struct Handle {
    /// Closes when the role has ended for good.
    ready: watch::Receiver<Option<Ready>>,
    stop: CancellationToken,
}

impl Supervisor {
    /// Starts all the roles at once. They stop one by one, in the order given.
    pub(super) fn start(home: &Home, roles: Vec<Role>) -> io::Result<Self> {
        let program = env::current_exe()?;
        let (mut keepers, kill) = (JoinSet::new(), CancellationToken::new());
        let stop_request = CancellationToken::new();
        let start = |role| {
            let (announce, ready) = watch::channel(None);
            let stop = kill.child_token();
            let (program, home) = (program.clone(), home.clone());
            let keeper = Keeper {
                role,
                program,
                home,
                announce,
                stop: stop.clone(),
                kill: kill.clone(),
                stop_request: stop_request.clone(),
            };
            keepers.spawn(keeper.keep_running());
            Handle { ready, stop }
        };
        Ok(Self { roles: roles.into_iter().map(start).collect(), keepers, kill, stop_request })
    }

    /// Resolves once every role has been ready, and never if one fails first.
    pub(super) fn all_ready(&self) -> impl Future<Output = Vec<Ready>> + use<> {
        let roles: Vec<_> = self.roles.iter().map(|role| role.ready.clone()).collect();
        async move {
            let mut all = Vec::new();
            for mut role in roles {
                match role.wait_for(Option::is_some).await.map(|ready| ready.clone()) {
                    Ok(ready) => all.extend(ready),
                    Err(_) => future::pending().await,
                }
            }
            all
        }
    }

    /// Resolves when a role asks for the whole server to stop.
    pub(super) fn asked_to_stop(&self) -> impl Future<Output = ()> + use<> {
        self.stop_request.clone().cancelled_owned()
    }

    /// Waits until some role cannot be kept running.
    pub(super) async fn failure(&mut self) -> anyhow::Error {
        match self.keepers.join_next().await {
            Some(Ok(Err(error))) => error,
            Some(Err(panic)) => panic.into(),
            Some(Ok(Ok(()))) | None => anyhow!("a role ended without being asked to"),
        }
    }

    pub(super) async fn stop(&mut self) {
        for role in &mut self.roles {
            role.stop.cancel();
            while role.ready.changed().await.is_ok() {}
        }
    }

    pub(super) async fn kill(&mut self) {
        self.kill.cancel();
        self.stop().await;
    }
}

/// Owns one role's process, and each of its successors.
struct Keeper {
    role: Role,
    program: PathBuf,
    home: Home,
    announce: watch::Sender<Option<Ready>>,
    stop: CancellationToken,
    kill: CancellationToken,
    stop_request: CancellationToken,
}

impl Keeper {
    async fn keep_running(self) -> anyhow::Result<()> {
        let name = self.role.name;
        let mut early_deaths = 0;
        loop {
            let started = Instant::now();
            let status = self.run_once().await.with_context(|| format!("cannot run the {name}"))?;
            if self.stop.is_cancelled() {
                return Ok(());
            }
            // The role has said why on standard error, which it shares with this process.
            // One that has worked is tried again whatever it says: a mended config.toml brings it back.
            if self.announce.borrow().is_none() && status.code().is_some_and(|code| code != 0) {
                bail!("the {name} could not start");
            }
            say(&format!("the {name} stopped ({status}); starting it again"));
            early_deaths = if started.elapsed() < HEALTHY_AFTER { early_deaths + 1 } else { 0 };
            if self.stop.run_until_cancelled(sleep(pause_after(early_deaths))).await.is_none() {
                return Ok(());
            }
        }
    }

    async fn run_once(&self) -> io::Result<ExitStatus> {
        let mut child = self.command().spawn()?;
        let (_lifeline, stdout) = (child.stdin.take(), child.stdout.take());
        let listen = async {
            self.listen(stdout).await;
            future::pending().await
        };
        let run = async {
            match self.stop.run_until_cancelled(child.wait()).await {
                Some(status) => status,
                None => self.end(&mut child).await,
            }
        };
        // A role that is stopping may still write, and would fail on a closed pipe.
        tokio::select! {
            biased;
            never = listen => never,
            status = run => status,
        }
    }

    async fn listen(&self, stdout: Option<ChildStdout>) -> Option<()> {
        let mut lines = BufReader::new(stdout?).lines();
        self.announce.send_replace(Some(serde_json::from_str(&lines.next_line().await.ok()??).ok()?));
        loop {
            match (serde_json::from_str(&lines.next_line().await.ok()??), &self.role.remote) {
                (Ok(status), Some(remote)) => drop(remote.send_replace(status)),
                _ => self.stop_request.cancel(),
            }
        }
    }

    fn command(&self) -> Command {
        let is_remote = self.role.remote.as_ref().is_some_and(|remote| remote.borrow().state.is_enabled());
        let is_successor = self.announce.borrow().is_some();
        let remote_flag = if is_successor { "--resume-remote-control" } else { "--remote-control" };
        let mut command = Command::new(&self.program);
        for (name, value) in &self.role.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
            .args([self.role.name, Supervision::FLAG])
            .args(&self.role.args)
            .args(self.announce.borrow().iter().flat_map(|ready| &ready.successor_args))
            .args(is_remote.then_some(remote_flag))
            .env(Home::VARIABLE, self.home.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Ctrl-C must reach only the supervisor, which stops the roles in order.
            .process_group(0)
            .kill_on_drop(true);
        command
    }

    async fn end(&self, child: &mut Child) -> io::Result<ExitStatus> {
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            kill_process(pid, Signal::TERM)?;
        }
        tokio::select! {
            status = child.wait() => return status,
            () = sleep(STOP_LIMIT) => say(&format!("the {} did not stop in time; killing it", self.role.name)),
            () = self.kill.cancelled() => {}
        }
        child.start_kill()?;
        child.wait().await
    }
}

/// How long to wait before a restart, given how many processes in a row have died young.
fn pause_after(early_deaths: u32) -> Duration {
    match early_deaths.checked_sub(2) {
        None => Duration::ZERO,
        Some(doublings) => FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(doublings)).min(LONGEST_PAUSE),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_role_that_keeps_dying_waits() {
        let pauses = [0, 1, 2, 3, 9, u32::MAX].map(|deaths| pause_after(deaths).as_millis());
        assert_eq!(pauses, [0, 0, 50, 100, 5000, 5000]);
    }
}
