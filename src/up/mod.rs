//! `myelin up`: which roles make a server, and what its owner is told once it is ready.

pub(crate) mod link;
mod supervisor;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use myelin_gateway::{RemoteState, RemoteStatus, SignIn};
use myelin_service::shutdown::Signals;
use myelin_service::{Home, VERSION, token};
use secrecy::ExposeSecret;
use tokio::sync::watch;

use self::supervisor::{Role, Supervisor};
use crate::report::printable;
use crate::roles::Ready;
use crate::say;

const PROBE_PAUSE: Duration = Duration::from_millis(20);
const DATABASE: &str = "MYELIN_DATABASE";
const ENGINE_SECRETS: [&str; 2] = [DATABASE, "PGPASSWORD"];
const GATEWAY_SECRETS: [&str; 1] = myelin_gateway::Flags::SECRET_VARIABLES;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    /// Do not open the console in a browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    gateway: myelin_gateway::Flags,
    /// Serve the engine's gRPC API on this TCP address too
    #[arg(long, value_name = "ADDR")]
    grpc_listen: Option<SocketAddr>,
    /// Serve /livez, /readyz and /metrics: the gateway's here, the engine's and indexer's on the next two ports
    #[arg(long, value_name = "ADDR", env = myelin_service::ops::LISTEN_VARIABLE)]
    ops_listen: Option<SocketAddr>,
    /// Keep sessions in PostgreSQL. Give a password in PGPASSWORD or this flag's variable, not in an argument
    #[arg(long, value_name = "URL", env = DATABASE, hide_env_values = true)]
    database: Option<OsString>,
}

pub(crate) async fn main(home: Home, flags: Flags) -> anyhow::Result<ExitCode> {
    let mut signals = Signals::listen()?;
    let state = if flags.gateway.remote_control { RemoteState::Starting } else { RemoteState::Off };
    let (remote, remote_status) = watch::channel(RemoteStatus { state, ..RemoteStatus::default() });
    let mut supervisor = Supervisor::start(&home, roles(&flags, remote))?;
    let (all_ready, asked_to_stop) = (supervisor.all_ready(), supervisor.asked_to_stop());
    let greet = async {
        let roles = all_ready.await;
        greet(&home, &roles).await?;
        let browse = async {
            if !flags.no_open
                && io::stdout().is_terminal()
                && let Some(gateway) = roles.iter().find_map(|role| role.url.as_deref())
                && let Err(error) = open_browser(&home, gateway).await
            {
                say(&format!("cannot open a browser ({}); open the address yourself", error.kind()));
            }
        };
        tokio::join!(browse, link::show(&home, remote_status));
        std::future::pending().await
    };
    let outcome = tokio::select! {
        biased;
        () = signals.next() => Ok(ExitCode::SUCCESS),
        () = asked_to_stop => Ok(ExitCode::SUCCESS),
        error = supervisor.failure() => Err(error),
        outcome = greet => outcome,
    };
    tokio::select! {
        () = supervisor.stop() => outcome,
        () = signals.next() => {
            supervisor.kill().await;
            anyhow::bail!("stopped without waiting for running work")
        }
    }
}

/// In the order in which they stop: the gateway outlasts the engine, so that clients see its work end.
fn roles(flags: &Flags, remote: watch::Sender<RemoteStatus>) -> Vec<Role> {
    let mut engine: Vec<OsString> = Vec::new();
    if let Some(address) = flags.grpc_listen {
        engine.push(format!("--listen={address}").into());
        engine.extend(flags.gateway.exposure.insecure_no_tls.then(|| "--insecure-no-tls".into()));
    }
    for file in flags.gateway.secret_files() {
        engine.extend(["--hide".into(), file.into()]);
    }
    // The supervisor adds that flag for as long as the switch is on.
    let gateway = myelin_gateway::Flags { remote_control: false, ..flags.gateway.clone() }.to_args();
    let ops = flags.ops_listen.map(|address| OsString::from(format!("--ops-listen={address}")));
    let role = |name, mut args: Vec<OsString>, withheld: &[&'static str]| {
        args.extend(ops.clone());
        Role { name, args, variables: withheld.iter().map(|name| (*name, None)).collect(), remote: None }
    };
    let mut engine = role("engine", engine, &GATEWAY_SECRETS);
    engine.variables.push((DATABASE, flags.database.clone()));
    vec![
        engine,
        Role { remote: Some(remote), ..role("gateway", gateway, &ENGINE_SECRETS) },
        role("indexer", Vec::new(), &[&ENGINE_SECRETS[..], &GATEWAY_SECRETS].concat()),
    ]
}

async fn greet(home: &Home, roles: &[Ready]) -> anyhow::Result<()> {
    let engine = loop {
        match myelin_client::probe(home).await? {
            Some(engine) => break engine,
            None => tokio::time::sleep(PROBE_PAUSE).await,
        }
    };
    let mut lines = vec![format!("Myelin {VERSION} is ready.")];
    lines.extend(roles.iter().filter_map(|role| Some(format!("  Address  {}", role.url.as_ref()?))));
    // Anything but a terminal is likely to be a log.
    lines.push(if io::stdout().is_terminal() {
        format!("  Token    {}", token::load_or_create(home)?.expose_secret())
    } else {
        format!("  Token    in {}", home.token_file().display())
    });
    lines.extend(engine.server.warnings.iter().map(|warning| format!("\n{}", warning.message)));
    // Nobody has to read this for the server to be of use.
    let _ = writeln!(io::stdout(), "{}", printable::prose(&lines.join("\n")));
    Ok(())
}

/// Lasts for as long as the address that the browser is given.
async fn open_browser(home: &Home, gateway: &str) -> io::Result<()> {
    let sign_in = SignIn::bind(gateway, &token::load_or_create(home)?).await?;
    open::that_detached(sign_in.url())?;
    sign_in.serve().await
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::{Cli, Command};

    #[test]
    fn the_database_is_named_to_the_engine_alone_and_in_no_argument() {
        let url = "postgres://myelin:hunter2@localhost/myelin";
        let Command::Up(flags) = Cli::parse_from(["myelin", "up", "--database", url]).command else {
            panic!("not `up`");
        };
        for Role { name, args, variables, .. } in roles(&flags, watch::Sender::default()) {
            assert!(args.iter().all(|arg| !arg.to_string_lossy().contains("hunter2")), "{name}");
            assert!(variables.contains(&(DATABASE, (name == "engine").then(|| url.into()))), "{name}");
        }
    }
}
