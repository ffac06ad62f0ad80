//! Whom a request is from, when proxies may stand in between.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use axum::http::{HeaderMap, HeaderName};
use ipnet::IpNet;

pub const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// A request's client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Peer {
    pub address: IpAddr,
    /// A proxy named the address, so it is not that of the connection.
    pub forwarded: bool,
}

impl Peer {
    /// Each proxy appends the address that it saw, and the client can put anything before that. So the list is
    /// read from its end, for as long as the one who wrote an entry is trusted.
    pub(crate) fn find(connected: IpAddr, headers: &HeaderMap, trusted: &Networks) -> Self {
        let lines = headers.get_all(FORWARDED_FOR).into_iter().rev();
        let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
        let mut peer = Self { address: connected.to_canonical(), forwarded: false };
        while trusted.contains(peer.address)
            && let Some(address) = hops.next().and_then(parse_hop)
        {
            peer = Self { address, forwarded: true };
        }
        peer
    }
}

/// Some proxies add the port.
fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    let address = hop.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip()));
    Some(address.ok()?.to_canonical())
}

/// Addresses and networks, written with commas between them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Networks(Vec<IpNet>);

impl Networks {
    pub(crate) fn union(lists: &[Self]) -> Self {
        Self(lists.iter().flat_map(|list| &list.0).copied().collect())
    }

    fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|network| network.contains(&address))
    }
}

impl FromStr for Networks {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |entry: &str| {
            let network = entry.parse().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from));
            network.map_err(|_| format!("{entry:?} is not an address, or a network such as 10.0.0.0/8"))
        };
        let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        entries.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Networks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.iter().map(IpNet::to_string).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderValue;

    use super::*;

    fn client(connected: &str, lines: &[&'static str]) -> (String, bool) {
        let headers = lines.iter().map(|line| (FORWARDED_FOR, HeaderValue::from_static(line))).collect();
        let peer = Peer::find(connected.parse().unwrap(), &headers, &"10.0.0.0/8, ::1".parse().unwrap());
        (peer.address.to_string(), peer.forwarded)
    }

    #[test]
    fn the_client_is_the_last_address_that_is_not_a_trusted_proxy() {
        for lines in [
            &["192.0.2.1"][..],
            &["198.51.100.9, 192.0.2.1"],
            &["nonsense, 10.0.0.9,192.0.2.1 , 10.0.0.2"],
            &["198.51.100.9", "192.0.2.1:4711", "[::1]:80"],
            &["::ffff:192.0.2.1"],
        ] {
            assert_eq!(client("::ffff:10.0.0.1", lines), ("192.0.2.1".to_owned(), true), "{lines:?}");
        }
    }

    #[test]
    fn the_header_counts_only_from_a_trusted_proxy_and_only_as_far_as_it_makes_sense() {
        assert_eq!(client("192.0.2.1", &["10.0.0.1"]), ("192.0.2.1".to_owned(), false));
        for lines in [&[][..], &[""], &["192.0.2.1, unknown"]] {
            assert_eq!(client("10.0.0.1", lines), ("10.0.0.1".to_owned(), false), "{lines:?}");
        }
    }

    #[test]
    fn a_list_may_be_blank_but_holds_no_names() {
        assert_eq!(" , ".parse(), Ok(Networks::default()));
        for bad in ["proxy.example", "10.0.0.0/33", "*"] {
            assert!(bad.parse::<Networks>().is_err(), "{bad}");
        }
    }
}
