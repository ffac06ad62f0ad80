//! Running one role as a process, and what such a process and its supervisor expect of each other.
//!
//! A supervised role's standard input is a lifeline that closes when the supervisor dies. On its standard
//! output it writes one line, a [`Ready`], once it serves. The gateway may go on with the state of Remote
//! Control, in JSON. Any other line asks for the whole server to stop.

pub(crate) mod engine;
pub(crate) mod gateway;
#[cfg(target_env = "gnu")]
mod heap;
pub(crate) mod indexer;
mod network;
pub(crate) mod relay;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::process::{self, ExitCode};
use std::{fmt, thread};

use anyhow::Context;
use myelin_service::ops;
use myelin_service::shutdown::Signals;
use myelin_service::telemetry::{self, LIFECYCLE, Scraping};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::signal::unix::{self, SignalKind};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// The exit status that goes with a [`Fatal`] error: `EX_CONFIG` of `sysexits.h`.
pub(crate) const FATAL_EXIT: u8 = 78;

/// An error that starting the role again would only repeat.
#[derive(Debug)]
pub(crate) struct Fatal(String);

impl fmt::Display for Fatal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Fatal {}

/// What a role tells its supervisor once it serves.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ready {
    /// Where people reach it, if they do.
    pub(crate) url: Option<String>,
    /// Further arguments that make a successor take this process's place.
    pub(crate) successor_args: Vec<String>,
}

/// Who watches over a role, be it `myelin up` or an orchestrator.
#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Supervision {
    /// Serve /livez, /readyz and /metrics on this address, to anyone who can reach it
    #[arg(long, value_name = "ADDR", env = ops::LISTEN_VARIABLE)]
    ops_listen: Option<SocketAddr>,
    /// Report to, and die with, the process that started this one
    #[arg(long, hide = true)]
    supervised: bool,
}

impl Supervision {
    pub(crate) const FLAG: &str = "--supervised";

    /// A role that runs by itself is all that there is to stop.
    fn stop_server(self, own_shutdown: &CancellationToken) -> io::Result<()> {
        if self.supervised {
            return writeln!(io::stdout(), "stop");
        }
        own_shutdown.cancel();
        Ok(())
    }

    fn announce(self, ready: &Ready) -> io::Result<()> {
        if self.supervised {
            writeln!(io::stdout(), "{}", serde_json::to_string(ready)?)
        } else {
            match &ready.url {
                Some(url) if telemetry::logs_are_json() => {
                    tracing::info!(target: LIFECYCLE, url, "listening")
                }
                Some(url) => crate::say(&format!("listening on {url}")),
                None => {}
            }
            Ok(())
        }
    }

    /// The roles of `myelin up` are all given one address. The gateway takes it, since it is ready only when
    /// the engine is too, and the others take the ports that follow.
    fn ops_address(self, role: &str) -> Result<Option<SocketAddr>, Fatal> {
        let Some(mut address) = self.ops_listen else { return Ok(None) };
        if self.supervised && address.port() != 0 {
            let offset =
                ["gateway", "engine", "indexer"].into_iter().zip(0..).find(|(name, _)| *name == role);
            let port = offset.and_then(|(_, offset)| address.port().checked_add(offset));
            address.set_port(
                port.ok_or_else(|| Fatal(format!("no ops port follows {address} for the {role}")))?,
            );
        }
        Ok(Some(address))
    }
}

/// Runs a role to its end. The first signal cancels its token, and a second ends the process.
fn serve<Role>(
    name: &'static str,
    supervision: Supervision,
    role: impl FnOnce(CancellationToken) -> Role,
) -> anyhow::Result<ExitCode>
where
    Role: Future<Output = anyhow::Result<()>> + Send + 'static,
{
    #[cfg(target_env = "gnu")]
    heap::set_limits();
    if supervision.supervised {
        thread::Builder::new().name("lifeline".into()).spawn(die_with_supervisor)?;
    }
    let ops_address = supervision.ops_address(name)?;
    let runtime = myelin_service::runtime()?;
    let outcome = runtime.block_on(async {
        let exporters =
            telemetry::init(name, ops_address.map_or(Scraping::NotOffered, |_| Scraping::Offered));
        let outcome = run_until_stopped(supervision, ops_address, role).await;
        exporters.flush().await;
        outcome
    });
    runtime.shutdown_background();
    match outcome {
        Ok(()) => Ok(ExitCode::SUCCESS),
        Err(error) if telemetry::logs_are_json() => {
            tracing::error!(target: LIFECYCLE, "{error:#}");
            Ok(exit_code(&error))
        }
        Err(error) => Err(error),
    }
}

pub(crate) fn exit_code(error: &anyhow::Error) -> ExitCode {
    ExitCode::from(if error.is::<Fatal>() { FATAL_EXIT } else { 1 })
}

async fn run_until_stopped<Role>(
    supervision: Supervision,
    ops_address: Option<SocketAddr>,
    role: impl FnOnce(CancellationToken) -> Role,
) -> anyhow::Result<()>
where
    Role: Future<Output = anyhow::Result<()>> + Send + 'static,
{
    let mut signals = Signals::listen()?;
    // With a handler, a write past the limit on file sizes fails like one to a full disk.
    let _file_too_large = unix::signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;
    let shutdown = CancellationToken::new();
    let _ops = match ops_address {
        Some(address) => {
            let listener = TcpListener::bind(address).await;
            let listener = listener.with_context(|| format!("cannot listen on the ops address {address}"))?;
            Some(AbortOnDropHandle::new(tokio::spawn(ops::serve(listener, shutdown.clone()))))
        }
        None => None,
    };
    // On a worker, the role hands work to the tasks that it spawns without waking another thread.
    let mut role = tokio::spawn(role(shutdown.clone()));
    #[cfg(target_env = "gnu")]
    let _trimmer = AbortOnDropHandle::new(tokio::spawn(heap::trim_now_and_then()));
    loop {
        tokio::select! {
            outcome = &mut role => return outcome?,
            () = signals.next() => {
                // A service manager may signal the supervisor and its roles alike, which is one request.
                anyhow::ensure!(
                    supervision.supervised || !shutdown.is_cancelled(),
                    "stopped without waiting for running work"
                );
                shutdown.cancel();
            }
        }
    }
}

/// Does not drain: a supervisor that was killed meant everything to stop, and all that was acknowledged
/// is on disk.
fn die_with_supervisor() {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    process::exit(1);
}
