//! Who may reach the gateway, and as whom.

mod authenticator;

use std::net::SocketAddr;

pub(crate) use authenticator::{Authenticator, Caller};

/// The far end of a request's connection. Every request has one as an extension.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Peer(pub SocketAddr);
