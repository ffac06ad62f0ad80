//! The Host and Origin rules, which keep other sites' pages from using a browser to reach the gateway.

use std::net::IpAddr;

use axum::http::{Uri, uri::Authority};

/// The pattern that turns the Host check off.
pub(crate) const ANY_HOST: &str = "*";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum HostPattern {
    Any,
    Exact(String),
    /// The name and all its subdomains.
    Domain(String),
}

impl HostPattern {
    pub(crate) fn parse(pattern: &str) -> Option<Self> {
        let name = |text: &str| {
            let authority = plain_authority(text).filter(|_| !text.contains('*'))?;
            Some(authority.host().to_owned())
        };
        match pattern.strip_prefix('.') {
            Some(domain) => name(domain).map(Self::Domain),
            None if pattern == ANY_HOST => Some(Self::Any),
            None => name(pattern).map(Self::Exact),
        }
    }

    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Exact(exact) => name.eq_ignore_ascii_case(exact),
            Self::Domain(domain) => is_within(name, domain),
        }
    }
}

/// A scheme, a host and a port, in lower case and without the scheme's default port.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Origin {
    scheme: String,
    host: String,
    port: Option<u16>,
}

impl Origin {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let uri: Uri = text.to_ascii_lowercase().parse().ok().filter(|uri: &Uri| uri.path() == "/")?;
        let (scheme, host) = (uri.scheme_str()?, uri.host().filter(|host| !host.contains('*'))?);
        let port = uri.port_u16().filter(|port| !matches!((scheme, port), ("http", 80) | ("https", 443)));
        Some(Self { scheme: scheme.to_owned(), host: host.to_owned(), port })
    }
}

/// What a request's Origin header says of the page that made it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Provenance {
    Trusted,
    /// It names no site, as `null` does.
    Opaque,
    Foreign,
}

#[derive(Debug, Default)]
pub(crate) struct Sites {
    pub hosts: Vec<HostPattern>,
    pub origins: Vec<Origin>,
}

impl Sites {
    /// A Host header, if it names this server. An address always does, since DNS cannot rebind it.
    pub(crate) fn own_host(&self, header: &str) -> Option<Authority> {
        plain_authority(header).filter(|authority| {
            let name = authority.host();
            address(name).is_some()
                || is_within(name, "localhost")
                || self.hosts.iter().any(|pattern| pattern.matches(name))
        })
    }

    pub(crate) fn provenance(&self, header: &str, host: &Authority) -> Provenance {
        let Some(origin) = Origin::parse(header) else { return Provenance::Opaque };
        let trusted = origin.host.eq_ignore_ascii_case(host.host())
            || (is_loopback(&origin.host) && is_loopback(host.host()))
            || self.origins.contains(&origin);
        if trusted { Provenance::Trusted } else { Provenance::Foreign }
    }
}

/// A host and perhaps a port, with no user.
fn plain_authority(text: &str) -> Option<Authority> {
    text.parse().ok().filter(|_| !text.contains('@'))
}

fn address(name: &str) -> Option<IpAddr> {
    name.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

fn is_loopback(name: &str) -> bool {
    is_within(name, "localhost") || address(name).is_some_and(|ip| ip.is_loopback())
}

fn is_within(name: &str, domain: &str) -> bool {
    let split = name.len().checked_sub(domain.len()).and_then(|at| name.split_at_checked(at));
    split.is_some_and(|(head, tail)| {
        tail.eq_ignore_ascii_case(domain) && (head.is_empty() || head.ends_with('.'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sites() -> Sites {
        Sites {
            hosts: ["agent.example", ".Team.example"].map(|name| HostPattern::parse(name).unwrap()).into(),
            origins: vec![Origin::parse("https://App.example:443/").unwrap()],
        }
    }

    #[test]
    fn a_host_must_be_an_address_or_a_known_name() {
        let own =
            ["localhost:1", "A.LOCALHOST", "[::1]:80", "192.0.2.7", "Agent.example:9", "x.team.example"];
        for host in own.into_iter().chain(["team.example"]) {
            assert!(sites().own_host(host).is_some(), "{host}");
        }
        for host in [
            "",
            "other.example",
            "notlocalhost",
            "localhost.other.example",
            "127.0.0.1.other.example",
            "x.agent.example",
            "myteam.example",
            "other.example@localhost",
        ] {
            assert!(sites().own_host(host).is_none(), "{host}");
        }
        let open = Sites { hosts: vec![HostPattern::parse(ANY_HOST).unwrap()], ..Sites::default() };
        assert!(open.own_host("other.example").is_some());
    }

    #[test]
    fn an_origin_is_trusted_if_it_is_this_host_or_listed() {
        for (origin, host, expected) in [
            ("https://agent.example:8443", "agent.example", Provenance::Trusted),
            ("http://localhost:5173", "127.0.0.1:1", Provenance::Trusted),
            ("http://[::1]:5173", "localhost", Provenance::Trusted),
            ("https://app.example", "localhost", Provenance::Trusted),
            ("http://app.example", "localhost", Provenance::Foreign),
            ("https://app.example:444", "localhost", Provenance::Foreign),
            ("http://localhost:5173", "agent.example", Provenance::Foreign),
            ("http://192.0.2.7", "localhost", Provenance::Foreign),
            ("null", "localhost", Provenance::Opaque),
        ] {
            assert_eq!(sites().provenance(origin, &host.parse().unwrap()), expected, "{origin} at {host}");
        }
    }

    #[test]
    fn a_setting_that_could_never_match_is_refused() {
        for pattern in ["https://agent.example", "*.example", ".", "a b"] {
            assert_eq!(HostPattern::parse(pattern), None, "{pattern}");
        }
        for origin in ["*", "app.example", "https://*.example", "https://app.example/path"] {
            assert_eq!(Origin::parse(origin), None, "{origin}");
        }
    }
}
