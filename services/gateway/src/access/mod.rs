//! Who may reach the gateway, and as whom.

mod authenticator;
mod bans;
mod gate;
mod sites;

use std::net::SocketAddr;

pub(crate) use authenticator::{Authenticator, Caller};
pub(crate) use bans::Bans;
pub(crate) use gate::{Gate, Need, Needs, bearer_protocol};
pub(crate) use sites::{ANY_HOST, HostPattern, Origin, Provenance, Sites};

/// The far end of a request's connection. Every request has one as an extension.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Peer(pub SocketAddr);
