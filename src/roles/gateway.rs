//! `myelin gateway`.

use std::process::ExitCode;

use myelin_gateway::Gateway;
use myelin_service::network::Peers;
use myelin_service::{Home, token};

use super::network::{self, TlsFlags};
use super::{Ready, Supervision};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    #[command(flatten)]
    gateway: myelin_gateway::Flags,
    /// The engines, if none shares this home. Any one of them will do
    #[arg(long, value_name = "URL", env = "MYELIN_ENGINE", value_delimiter = ',')]
    engine: Vec<String>,
    /// The indexers, if none shares this home
    #[arg(long, value_name = "URL", env = "MYELIN_INDEXER", value_delimiter = ',')]
    indexer: Vec<String>,
    #[command(flatten)]
    tls: TlsFlags,
    #[command(flatten)]
    supervision: Supervision,
}

pub(crate) fn main(home: Home, flags: Flags) -> anyhow::Result<ExitCode> {
    let Flags { gateway, engine, indexer, tls, supervision } = flags;
    let tls = tls.load()?;
    token::load_or_create(&home)?;
    let peers = Peers {
        home: home.clone(),
        engine: network::remote("--engine", &engine, &tls)?,
        indexer: network::remote("--indexer", &indexer, &tls)?,
    };
    super::serve("gateway", supervision, |shutdown| async move {
        let gateway = Gateway::bind(peers, gateway).await?;
        let successor_args = vec![format!("--port={}", gateway.address().port())];
        supervision.announce(&Ready { url: Some(gateway.url()), successor_args })?;
        let stop_request = gateway.stop_request();
        let pass_on = shutdown.run_until_cancelled(async {
            stop_request.cancelled().await;
            if let Err(error) = supervision.stop_server(&shutdown) {
                tracing::error!(%error, "cannot ask the supervisor to stop");
            }
        });
        let report = crate::up::link::report(&home, gateway.remote_status(), supervision.supervised);
        tokio::join!(gateway.serve(shutdown.clone()), pass_on, shutdown.run_until_cancelled(report));
        Ok(())
    })
}
