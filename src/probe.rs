//! `myelin probe`, for a container's health check, where there may be no HTTP client.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use myelin_service::ops;

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The address that the role was given
    #[arg(long, value_name = "ADDR", env = ops::LISTEN_VARIABLE)]
    ops_listen: SocketAddr,
    /// Ask only whether it is alive
    #[arg(long)]
    live: bool,
}

pub(crate) async fn main(Flags { ops_listen, live }: Flags) -> anyhow::Result<ExitCode> {
    let path = if live { ops::LIVENESS_PATH } else { ops::READINESS_PATH };
    let status = tokio::time::timeout(PATIENCE, ops::ask(ops_listen, path))
        .await
        .with_context(|| format!("{ops_listen} did not answer in {} s", PATIENCE.as_secs()))?
        .with_context(|| format!("cannot ask {ops_listen}"))?;
    anyhow::ensure!(status.is_success(), "{path} at {ops_listen} answers {status}");
    Ok(ExitCode::SUCCESS)
}
