//! The HTTP listener of the gateway and the relay: TLS, the limit on connections, and whom a request is from.

mod flags;
mod line;
mod listener;
mod peer;
mod socket;
mod tls;

use std::{
    io,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
};

pub use flags::{Flags, assignment};
pub use line::{Line, Offer};
pub use listener::{Handler, Listener};
pub use peer::{FORWARDED_FOR, Networks, Peer};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} is not a loopback address, so tokens would cross the network in the clear; \
         pass --tls-cert and --tls-key, or --insecure-no-tls if a proxy provides TLS"
    )]
    NeedsTls(IpAddr),
    #[error("cannot use {} for TLS: {cause}", path.display())]
    Tls { path: PathBuf, cause: String },
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
}

/// Also in the form that an IPv6 socket gives an IPv4 address.
pub fn is_loopback(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}
