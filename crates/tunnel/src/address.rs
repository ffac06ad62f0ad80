//! Where a relay is, and where on it a device is.

use std::{fmt, str::FromStr};

use myelin_listener::is_loopback;
use url::{Host, Url};

use crate::DeviceId;

const PATH_PREFIX: &str = "/d/";

/// An HTTP or HTTPS origin.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RelayUrl(Url);

impl RelayUrl {
    pub(crate) fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    pub(crate) fn with_path(&self, path: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(path);
        url
    }

    pub fn has_tls(&self) -> bool {
        self.0.scheme() == "https"
    }

    pub fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Ipv4(ip)) => is_loopback(ip.into()),
            Some(Host::Ipv6(ip)) => is_loopback(ip.into()),
            _ => self.host() == "localhost",
        }
    }
}

impl FromStr for RelayUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_origin = |url: &Url| url.as_str() == url.origin().ascii_serialization() + "/";
        let url =
            Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_origin(url));
        url.map(Self).ok_or("must be a URL with no path or password, such as https://relay.example.com")
    }
}

impl fmt::Display for RelayUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

/// A DNS name, in lower case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Domain(pub(crate) String);

impl FromStr for Domain {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        match Host::parse(text) {
            Ok(Host::Domain(name)) if name.split('.').all(is_label) => Ok(Self(name)),
            _ => Err("must be a name such as relay.example.com"),
        }
    }
}

/// How a relay tells its devices apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Addressing {
    /// Each device has an origin of its own, so a browser keeps their pages apart.
    Subdomains(Domain),
    /// One device's pages can read another's token, so all must have the same owner.
    Paths,
}

impl Addressing {
    /// It ends with a slash. The scheme and port are those that the device dialled, which a relay behind a
    /// proxy does not know.
    pub(crate) fn address(&self, device: DeviceId, relay: &RelayUrl) -> Option<Url> {
        match self {
            Self::Paths => Some(relay.with_path(&format!("{PATH_PREFIX}{device}/"))),
            Self::Subdomains(Domain(domain)) => {
                let mut url = relay.with_path("/");
                url.set_host(Some(&format!("{device}.{domain}"))).ok().map(|()| url)
            }
        }
    }

    /// The device that a request is for. `host` has no port.
    pub fn device(&self, host: &str, path: &str) -> Option<DeviceId> {
        let id = match self {
            Self::Paths => path.strip_prefix(PATH_PREFIX)?.split('/').next()?,
            Self::Subdomains(Domain(domain)) => {
                host.split_once('.').filter(|(_, parent)| parent.eq_ignore_ascii_case(domain))?.0
            }
        };
        id.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_leads_back_to_its_device_in_one_way_only() {
        let (device, relay) = (DeviceId::of(b"secret"), "https://dial.example:8443".parse().unwrap());
        let subdomains = Addressing::Subdomains("Relay.example".parse().unwrap());
        for (own, other, expected) in [
            (&subdomains, &Addressing::Paths, format!("https://{device}.relay.example:8443/")),
            (&Addressing::Paths, &subdomains, format!("https://dial.example:8443/d/{device}/")),
        ] {
            let address = own.address(device, &relay).unwrap();
            assert_eq!(address.as_str(), expected);
            assert_eq!(own.device(address.host_str().unwrap(), address.path()), Some(device));
            assert_eq!(other.device(address.host_str().unwrap(), address.path()), None);
        }
        for host in [format!("{device}.other.example"), format!("x.{device}.relay.example")] {
            assert_eq!(subdomains.device(&host, "/"), None, "{host}");
        }
    }

    #[test]
    fn a_setting_that_could_not_work_is_refused() {
        for url in
            ["relay.example", "wss://relay.example", "https://a:b@relay.example", "https://a.example/b"]
        {
            assert!(url.parse::<RelayUrl>().is_err(), "{url}");
        }
        for domain in ["", "*.example", ".example", "192.0.2.1", "a.example:443", "https://a.example"] {
            assert!(domain.parse::<Domain>().is_err(), "{domain}");
        }
    }
}
