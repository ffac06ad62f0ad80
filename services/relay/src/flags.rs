//! The relay's command-line flags and environment variables.

use std::net::SocketAddr;

use clap::{builder::FalseyValueParser, value_parser};
use myelin_tunnel::{Addressing, MAX_STREAMS};

#[derive(Debug, Clone, clap::Args)]
#[group(skip)]
pub struct Flags {
    /// The address to listen on. Anything but loopback needs TLS
    #[arg(long, value_name = "ADDR", env = "MYELIN_RELAY_LISTEN", default_value = "127.0.0.1:58720")]
    pub listen: SocketAddr,

    /// Give each device the address DEVICE.NAME, and so an origin of its own
    #[arg(long, value_name = "NAME", env = "MYELIN_RELAY_DOMAIN")]
    pub domain: Option<String>,

    /// Give each device a path instead. One device's pages can then read another's token
    #[arg(long, env = "MYELIN_RELAY_SINGLE_OWNER", value_parser = FalseyValueParser::new())]
    pub single_owner: bool,

    /// How many devices may be connected
    #[arg(long, value_name = "N", env = "MYELIN_RELAY_MAX_DEVICES", default_value_t = 100)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub max_devices: u32,

    /// How many requests and sockets one device may have open
    #[arg(long, value_name = "N", env = "MYELIN_RELAY_MAX_REQUESTS", default_value_t = MAX_STREAMS)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(MAX_STREAMS)))]
    pub max_requests: u32,

    #[command(flatten)]
    pub exposure: myelin_listener::Flags,
}

impl Flags {
    /// A variable that is empty counts as unset, which the parser's own rules for a choice do not allow.
    pub(crate) fn addressing(&self) -> Result<Addressing, String> {
        match (self.domain.as_deref().filter(|name| !name.is_empty()), self.single_owner) {
            (Some(name), false) => name
                .parse()
                .map(Addressing::Subdomains)
                .map_err(|reason| format!("--domain: {name:?} {reason}")),
            (None, true) => Ok(Addressing::Paths),
            _ => Err("pass either --domain NAME, or --single-owner if all the devices are yours".to_owned()),
        }
    }
}
