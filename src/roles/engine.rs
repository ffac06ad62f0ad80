//! `myelin engine`, and who gives way when two engines want one home.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::time::Duration;
use std::{env, future};

use myelin_engine::{Error, Options};
use myelin_proto::DrainRequest;
use myelin_proto::server_service_client::ServerServiceClient;
use myelin_service::{Home, Socket};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{Fatal, Ready, Supervision};
use myelin_client::HANDOVER_LIMIT;

/// How often a waiting engine tries for the home. One started on demand lets any other go first.
const RETRY: Duration = Duration::from_millis(10);
const RETRY_ON_DEMAND: Duration = Duration::from_millis(250);
const READINESS_POLL: Duration = Duration::from_millis(1);

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Serve gRPC on this TCP address, as well as on the socket in the home
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Allow --listen beyond loopback, where tokens and prompts travel unencrypted
    #[arg(long)]
    insecure_no_tls: bool,
    /// Keep a secret file outside the home, such as a TLS key, from the agent's tools (repeatable)
    #[arg(long, value_name = "FILE")]
    hide: Vec<PathBuf>,
    /// Leave the starter's session, and stop once no client or work needs the engine
    #[arg(long, hide = true)]
    on_demand: bool,
    #[command(flatten)]
    supervision: Supervision,
}

pub(crate) fn main(home: Home, flags: Flags) -> anyhow::Result<ExitCode> {
    check_exposure(flags.listen, flags.insecure_no_tls)?;
    if flags.on_demand {
        // This fails only for the leader of a process group, which is apart from its starter already.
        let _ = rustix::process::setsid();
    }
    let supervision = flags.supervision;
    super::serve("engine", supervision, |shutdown| async move {
        tokio::select! {
            outcome = take_home(&home, &flags, &shutdown) => outcome,
            outcome = announce_when_listening(&home, supervision) => outcome,
        }
    })
}

pub(super) fn check_exposure(listen: Option<SocketAddr>, insecure_no_tls: bool) -> Result<(), Fatal> {
    match listen {
        Some(address) if !address.ip().to_canonical().is_loopback() && !insecure_no_tls => {
            Err(Fatal(format!(
                "gRPC has no TLS, so serving it on {address} would expose tokens to the network; \
             use a loopback address, or pass --insecure-no-tls if something else encrypts the traffic"
            )))
        }
        _ => Ok(()),
    }
}

/// Runs the engine, once the home is free of one that is exiting or was started on demand.
async fn take_home(home: &Home, flags: &Flags, shutdown: &CancellationToken) -> anyhow::Result<()> {
    let deadline = Instant::now() + HANDOVER_LIMIT;
    let held = |state: &str| format!("another engine {state} {}", home.path().display());
    while !shutdown.is_cancelled() {
        let options = Options {
            home: home.clone(),
            listen: flags.listen,
            on_demand: flags.on_demand,
            launcher: env::current_exe()?,
            hidden: flags.hide.iter().map(std::path::absolute).collect::<Result<_, _>>()?,
        };
        match myelin_engine::run(options, shutdown.child_token()).await {
            Err(Error::AlreadyRunning) => {}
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
            Some(_) if flags.on_demand => break,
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
        sleep(if flags.on_demand { RETRY_ON_DEMAND } else { RETRY }).await;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_grpc_leaves_loopback_only_when_asked_to() {
        let allowed = |address: &str, insecure| check_exposure(address.parse().ok(), insecure).is_ok();
        for address in ["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert!(allowed(address, false), "{address}");
        }
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"] {
            assert!(!allowed(address, false) && allowed(address, true), "{address}");
        }
    }
}
