//! `myelin up`: which roles make a server, and what its owner is told once it is ready.

mod supervisor;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use myelin_service::shutdown::Signals;
use myelin_service::{Home, VERSION, token};
use secrecy::ExposeSecret;

use self::supervisor::{Role, Supervisor};
use crate::report::printable;
use crate::roles::Ready;
use crate::say;

const PROBE_PAUSE: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    /// Do not open the web UI of --web-assets in a browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    gateway: myelin_gateway::Flags,
    /// Serve the engine's gRPC API on this TCP address too
    #[arg(long, value_name = "ADDR")]
    grpc_listen: Option<SocketAddr>,
}

pub(crate) async fn main(home: Home, flags: Flags) -> anyhow::Result<ExitCode> {
    let mut signals = Signals::listen()?;
    let mut supervisor = Supervisor::start(&home, roles(&flags))?;
    let (all_ready, asked_to_stop) = (supervisor.all_ready(), supervisor.asked_to_stop());
    let greet = async {
        let roles = all_ready.await;
        greet(&home, &roles).await?;
        if flags.gateway.web_assets.is_some() && !flags.no_open {
            open_browser(&home, &roles)?;
        }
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
fn roles(flags: &Flags) -> Vec<Role> {
    let mut engine: Vec<OsString> = Vec::new();
    if let Some(address) = flags.grpc_listen {
        engine.push(format!("--listen={address}").into());
        engine.extend(flags.gateway.insecure_no_tls.then(|| "--insecure-no-tls".into()));
    }
    if let Some(key) = &flags.gateway.tls_key {
        engine.extend(["--hide".into(), key.into()]);
    }
    vec![
        Role { name: "engine", args: engine },
        Role { name: "gateway", args: flags.gateway.to_args() },
        Role { name: "indexer", args: Vec::new() },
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

/// The token goes in the fragment, which a browser sends to no server.
fn open_browser(home: &Home, roles: &[Ready]) -> io::Result<()> {
    let token = token::load_or_create(home)?;
    for url in roles.iter().filter_map(|role| role.url.as_ref()) {
        // The error itself may quote the command, and so the token.
        if let Err(error) = open::that_detached(format!("{url}/#token={}", token.expose_secret())) {
            say(&format!("cannot open a browser ({}); open the address yourself", error.kind()));
        }
    }
    Ok(())
}
