//! `myelin indexer`.

use std::process::ExitCode;

use myelin_service::network::Peers;
use myelin_service::{Home, token};

use super::network::{self, ListenFlags, TlsFlags};
use super::{Ready, Supervision};

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    listen: ListenFlags,
    /// The engines, if none shares this home. Any one of them will do
    #[arg(long, value_name = "URL", env = "MYELIN_ENGINE", value_delimiter = ',')]
    engine: Vec<String>,
    #[command(flatten)]
    tls: TlsFlags,
    #[command(flatten)]
    supervision: Supervision,
}

pub(crate) fn main(home: Home, flags: Flags) -> anyhow::Result<ExitCode> {
    let Flags { listen, engine, tls, supervision } = flags;
    let tls = tls.load()?;
    token::load_or_create(&home)?;
    let exposure = listen.exposure(&tls)?;
    let peers = Peers { home, engine: network::remote("--engine", &engine, &tls)?, indexer: None };
    super::serve("indexer", supervision, |shutdown| async move {
        // A server is of use without search, so it neither waits for this role nor fails with it.
        supervision.announce(&Ready::default())?;
        Ok(myelin_search::run(peers, exposure, shutdown).await?)
    })
}
