//! Tells the public internet from addresses that only this machine or its network can reach.

use std::error::Error;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// Networks and their prefix lengths.
const NON_PUBLIC_V4: &[([u8; 4], u32)] = &[
    ([0, 0, 0, 0], 8),        // "this network", which Linux takes for the local host
    ([10, 0, 0, 0], 8),       // private
    ([100, 64, 0, 0], 10),    // carrier-grade NAT
    ([127, 0, 0, 0], 8),      // loopback
    ([168, 63, 129, 16], 32), // Azure's host agent
    ([169, 254, 0, 0], 16),   // link-local, with the clouds' metadata services
    ([172, 16, 0, 0], 12),    // private
    ([192, 0, 0, 0], 24),     // protocol assignments
    ([192, 0, 2, 0], 24),     // documentation
    ([192, 88, 99, 0], 24),   // 6to4 relays
    ([192, 168, 0, 0], 16),   // private
    ([198, 18, 0, 0], 15),    // benchmarking
    ([198, 51, 100, 0], 24),  // documentation
    ([203, 0, 113, 0], 24),   // documentation
    ([224, 0, 0, 0], 3),      // multicast, reserved and broadcast
];

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_in =
        |&(network, prefix)| (address.to_bits() ^ u32::from_be_bytes(network)).leading_zeros() >= prefix;
    !NON_PUBLIC_V4.iter().any(is_in)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64, by which a network without IPv4 reaches the address in the last 32 bits.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public_v4(Ipv4Addr::from_bits(address.to_bits() as u32)),
        // Protocol assignments such as Teredo, documentation, and 6to4.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] | [0x2002, ..] => false,
        // Global unicast, which leaves out loopback, mapped, link-local, unique-local and multicast.
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

/// Whether the host is written as a non-public address. A client connects to those without a resolver.
pub(super) fn names_non_public(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => !is_public_v4(address),
        Some(Host::Ipv6(address)) => !is_public_v6(address),
        Some(Host::Domain(_)) | None => false,
    }
}

/// Whether the host has a non-public address at this moment. Blocks to look it up.
pub(super) fn resolves_non_public(url: &Url) -> bool {
    url.socket_addrs(|| None).is_ok_and(|addresses| any_non_public(&addresses))
}

fn any_non_public(addresses: &[SocketAddr]) -> bool {
    addresses.iter().any(|address| !is_public(address.ip()))
}

/// Judges the very addresses that the client will connect to, so a name that changes its answer gains nothing.
pub(super) struct PublicResolver;

impl Resolve for PublicResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if any_non_public(&addresses) {
                return Err(NotPublic.into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

#[derive(Debug)]
pub(super) struct NotPublic;

impl fmt::Display for NotPublic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the address is not public")
    }
}

impl Error for NotPublic {}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_refused(host: &str) -> bool {
        names_non_public(&format!("http://{host}/").parse().unwrap())
    }

    #[test]
    fn special_ranges_are_not_public_however_they_are_spelled() {
        let hosts = "0.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 169.254.169.254 172.16.0.0 \
            172.31.255.255 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 2130706433 0x7f.1 017700000001 0 \
            [::] [::1] [::ffff:127.0.0.1] [::ffff:8.8.8.8] [::10.0.0.1] [fe80::1] [fc00::1] [fd00:ec2::254] \
            [ff02::1] [64:ff9b::10.0.0.1] [64:ff9b:1::1] [2002:7f00:1::] [2001::1] [2001:db8::1]";
        for host in hosts.split_whitespace() {
            assert!(is_refused(host), "{host}");
        }
    }

    #[test]
    fn their_neighbours_are_public() {
        let hosts = "1.1.1.1 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 192.169.0.0 \
            198.20.0.0 223.255.255.255 [2001:4860::1] [2606:4700::1] [64:ff9b::8.8.8.8]";
        for host in hosts.split_whitespace() {
            assert!(!is_refused(host), "{host}");
        }
    }

    #[test]
    fn one_private_answer_among_public_ones_is_enough() {
        let addresses = ["1.1.1.1:80", "10.0.0.1:80"].map(|address| address.parse().unwrap());
        assert!(any_non_public(&addresses) && !any_non_public(&addresses[..1]));
    }
}
