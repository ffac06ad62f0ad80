//! `myelin relay`.

use std::process::ExitCode;

use myelin_relay::Relay;
use myelin_service::Home;

use super::{Ready, Supervision};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    #[command(flatten)]
    relay: myelin_relay::Flags,
    #[command(flatten)]
    supervision: Supervision,
}

/// A relay keeps nothing in its home.
pub(crate) fn main(_: Home, flags: Flags) -> anyhow::Result<ExitCode> {
    let Flags { relay, supervision } = flags;
    super::serve("relay", supervision, |shutdown| async move {
        let relay = Relay::bind(relay).await?;
        supervision.announce(&Ready { url: Some(relay.url()), ..Ready::default() })?;
        relay.serve(shutdown).await;
        Ok(())
    })
}
