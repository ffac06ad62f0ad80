//! Who may reach the gateway, and as whom.

mod authenticator;
mod bans;
mod gate;
mod sites;

pub(crate) use authenticator::{Authenticator, Caller};
pub(crate) use bans::Bans;
pub(crate) use gate::{Gate, Need, Needs, bearer_protocol};
pub(crate) use sites::{ANY_HOST, HostPattern, Origin, Provenance, Sites};
