//! `myelin engine`, and who gives way when two engines want one home.

use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::time::Duration;
use std::{env, future};

use myelin_engine::{ClusterOptions, Error, Options};
use myelin_proto::DrainRequest;
use myelin_proto::server_service_client::ServerServiceClient;
use myelin_service::{Home, Socket};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::network::{self, ListenFlags, TlsFlags};
use super::{Fatal, Ready, Supervision};
use myelin_client::HANDOVER_LIMIT;

/// How often a waiting engine tries for the home. One started on demand lets any other go first.
const RETRY: Duration = Duration::from_millis(10);
const RETRY_ON_DEMAND: Duration = Duration::from_millis(250);
const READINESS_POLL: Duration = Duration::from_millis(1);

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    listen: ListenFlags,
    #[command(flatten)]
    tls: TlsFlags,
    /// Keep everything in this PostgreSQL database, which other engines may share, in place of SQLite
    #[arg(long, value_name = "URL", env = crate::database::VARIABLE, hide_env_values = true)]
    database: Option<String>,
    /// The URL at which other engines reach this one. By default it is that of --listen
    #[arg(long, value_name = "URL", env = "MYELIN_ADVERTISE")]
    advertise: Option<String>,
    /// Let a new home's config.toml and mcp.json replace the database's, once for each version of them
    #[arg(long, env = "MYELIN_APPLY_SETTINGS", value_parser = clap::builder::FalseyValueParser::new())]
    apply_settings: bool,
    /// Keep a secret file or folder outside the home from the agent's tools (repeatable)
    #[arg(long, value_name = "PATH")]
    hide: Vec<PathBuf>,
    /// Leave the starter's session, and stop once no client or work needs the engine
    #[arg(long, hide = true)]
    on_demand: bool,
    #[command(flatten)]
    supervision: Supervision,
}

pub(crate) fn main(home: Home, flags: Flags) -> anyhow::Result<ExitCode> {
    let tls = flags.tls.load()?;
    // A client's environment must not make the engine that it starts open a port.
    let listen = if flags.on_demand { None } else { flags.listen.exposure(&tls)? };
    let advertise = listen.as_ref().and_then(|listen| flags.advertise.clone().or_else(|| listen.url()));
    network::remote("--advertise", advertise.as_slice(), &tls)?;
    let database = flags.database.filter(|url| !url.is_empty());
    let passwords = database.as_deref().map(crate::database::secret_files).unwrap_or_default();
    let hidden = flags.hide.iter().chain(&flags.tls.grpc_key).chain(&passwords);
    let options = Options {
        home: home.clone(),
        listen,
        cluster: database.map(|url| ClusterOptions {
            database: url.into(),
            advertise,
            tls,
            apply_settings: flags.apply_settings,
        }),
        on_demand: flags.on_demand,
        launcher: env::current_exe()?,
        hidden: hidden.map(std::path::absolute).collect::<Result<_, _>>()?,
    };
    if flags.on_demand {
        // This fails only for the leader of a process group, which is apart from its starter already.
        let _ = rustix::process::setsid();
    }
    let supervision = flags.supervision;
    super::serve("engine", supervision, |shutdown| async move {
        tokio::select! {
            outcome = take_home(&options, &shutdown) => outcome,
            outcome = announce_when_listening(&home, supervision) => outcome,
        }
    })
}

/// Runs the engine, once the home is free of one that is exiting or was started on demand.
async fn take_home(options: &Options, shutdown: &CancellationToken) -> anyhow::Result<()> {
    let home = &options.home;
    let deadline = Instant::now() + HANDOVER_LIMIT;
    let held = |state: &str| format!("another engine {state} {}", home.path().display());
    while !shutdown.is_cancelled() {
        match myelin_engine::run(options.clone(), shutdown.child_token()).await {
            Err(Error::AlreadyRunning) => {}
            Err(Error::LeaseLost) => {
                tracing::error!("the lease ran out, so all work was stopped; joining the cluster again");
                continue;
            }
            Err(error) if error.is_fatal() => {
                return Err(Fatal(format!("{:#}", anyhow::Error::new(error))).into());
            }
            outcome => return Ok(outcome?),
        }
        let probe = timeout_at(deadline, myelin_client::probe(home)).await;
        let Some(holder) = probe.ok().filter(|_| Instant::now() < deadline) else {
            return Err(Fatal(held("does not answer, yet holds")).into());
        };
        match holder? {
            None => {}
            Some(_) if options.on_demand => break,
            Some(holder) if holder.server.on_demand => {
                // It may stop before it answers. If it did not hear, the next round asks again.
                let mut server = ServerServiceClient::new(holder.transport());
                let _ = timeout_at(deadline, server.drain(DrainRequest {})).await;
            }
            Some(_) => {
                let advice = "stop that `myelin up` or `myelin engine`, or set MYELIN_HOME to another folder";
                return Err(Fatal(format!("{}; {advice}", held("is already serving"))).into());
            }
        }
        sleep(if options.on_demand { RETRY_ON_DEMAND } else { RETRY }).await;
    }
    Ok(())
}

/// Tells a supervisor when the home's socket leads to this process. Returns only if that fails.
async fn announce_when_listening(home: &Home, supervision: Supervision) -> anyhow::Result<()> {
    if supervision.supervised {
        let own = i32::try_from(process::id()).ok();
        while Socket::Engine.connect(home).await.ok().and_then(|socket| socket.peer_cred().ok()?.pid()) != own
        {
            sleep(READINESS_POLL).await;
        }
        supervision.announce(&Ready::default())?;
    }
    future::pending().await
}
