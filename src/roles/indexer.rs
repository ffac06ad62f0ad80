//! `myelin indexer`.

use std::net::SocketAddr;
use std::process::ExitCode;

use myelin_service::Home;

use super::engine::check_exposure;
use super::{Ready, Supervision};

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Serve gRPC on this TCP address, as well as on the socket in the home
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Allow --listen beyond loopback, where tokens and hits travel unencrypted
    #[arg(long)]
    insecure_no_tls: bool,
    #[command(flatten)]
    supervision: Supervision,
}

pub(crate) fn main(home: Home, flags: Flags) -> anyhow::Result<ExitCode> {
    let Flags { listen, insecure_no_tls, supervision } = flags;
    check_exposure(listen, insecure_no_tls)?;
    super::serve("indexer", supervision, |shutdown| async move {
        // A server is of use without search, so it neither waits for this role nor fails with it.
        supervision.announce(&Ready::default())?;
        Ok(myelin_search::run(home, listen, shutdown).await?)
    })
}
