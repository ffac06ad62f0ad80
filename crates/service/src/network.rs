//! gRPC over TCP: its TLS, the address on which a role serves, and those at which it finds another.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, io};

use http::Uri;
use http::uri::Scheme;
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::time::timeout;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig};

use crate::home::at;
use crate::{Home, Link, Socket};

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
/// Together, how long a peer that is frozen or cut off goes unnoticed.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_LIMIT: Duration = Duration::from_secs(4);

/// PEM files, and how they are used.
#[derive(Clone, Debug, Default)]
pub struct TlsSettings {
    /// This process's certificate chain and key, as a server and as a client.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// Trusted in place of the system's roots.
    pub authority: Option<PathBuf>,
    /// Callers must show a certificate from the authority.
    pub mutual: bool,
    /// Expected in peers' certificates, in place of the host that is dialled.
    pub server_name: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Tls {
    /// Absent without an identity.
    server: Option<ServerTlsConfig>,
    client: ClientTlsConfig,
}

impl Tls {
    /// Blocks.
    pub fn load(settings: TlsSettings) -> io::Result<Self> {
        let read = |path: &PathBuf| fs::read(path).map_err(at(path));
        let authority = settings.authority.as_ref().map(read).transpose()?.map(Certificate::from_pem);
        let mut client = ClientTlsConfig::new().timeout(CONNECT_LIMIT);
        client = match authority.clone() {
            Some(authority) => client.ca_certificate(authority),
            None => client.with_native_roots(),
        };
        if let Some(name) = settings.server_name {
            client = client.domain_name(name);
        }
        let Some((certificate, key)) = &settings.identity else { return Ok(Self { server: None, client }) };
        let identity = Identity::from_pem(read(certificate)?, read(key)?);
        let mut server = ServerTlsConfig::new().identity(identity.clone()).timeout(PING_LIMIT);
        if settings.mutual {
            server = server.client_ca_root(authority.ok_or_else(|| invalid("mutual TLS needs a CA"))?);
        }
        Server::builder().tls_config(server.clone()).map_err(|error| at(certificate)(unusable(&error)))?;
        Ok(Self { server: Some(server), client: client.identity(identity) })
    }

    pub fn is_served(&self) -> bool {
        self.server.is_some()
    }
}

fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, problem.into())
}

/// tonic's own message is always "transport error".
fn unusable(error: &tonic::transport::Error) -> io::Error {
    invalid(format!("not usable for TLS: {}", std::error::Error::source(error).unwrap_or(error)))
}

/// Where a role serves gRPC besides its socket in the home.
#[derive(Clone, Debug)]
pub struct Exposure {
    pub address: SocketAddr,
    pub tls: Tls,
}

/// An [`Exposure`] that has its port.
pub struct Port {
    pub(crate) listener: TcpListener,
    pub(crate) tls: Option<ServerTlsConfig>,
}

impl Exposure {
    /// `None` if the address leaves the host or the port open.
    pub fn url(&self) -> Option<String> {
        let scheme = if self.tls.is_served() { "https" } else { "http" };
        (!self.address.ip().is_unspecified() && self.address.port() != 0)
            .then(|| format!("{scheme}://{}", self.address))
    }

    pub async fn bind(self) -> io::Result<Port> {
        let listener = TcpListener::bind(self.address).await.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {}: {error}", self.address))
        })?;
        Ok(Port { listener, tls: self.tls.server })
    }
}

/// The replicas of a role, any of which will do.
#[derive(Clone, Debug)]
pub struct Remote {
    pub(crate) endpoint: Endpoint,
    /// Each as `host:port`.
    places: Arc<[String]>,
    attempts: Arc<AtomicUsize>,
}

impl Remote {
    /// Under TLS, every replica must have a certificate for the first URL's host.
    pub fn new(urls: &[String], tls: &Tls) -> io::Result<Self> {
        let urls = urls.iter().map(|url| parse(url.trim())).collect::<io::Result<Vec<_>>>()?;
        let (first, _) = urls.first().ok_or_else(|| invalid("no URL is given"))?;
        if urls.iter().any(|(url, _)| url.scheme() != first.scheme()) {
            return Err(invalid("the URLs mix http and https"));
        }
        let mut endpoint = Endpoint::from(first.clone())
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_LIMIT)
            .keep_alive_while_idle(true);
        if first.scheme() == Some(&Scheme::HTTPS) {
            endpoint = endpoint.tls_config(tls.client.clone()).map_err(|error| unusable(&error))?;
        }
        Ok(Self {
            endpoint,
            places: urls.into_iter().map(|(_, place)| place).collect(),
            attempts: Arc::default(),
        })
    }

    /// Tries each address once. It starts one further on each time, since a frozen process still accepts.
    pub(crate) async fn connect(&self) -> io::Result<TcpStream> {
        let mut addresses = Vec::new();
        for place in self.places.iter() {
            // A replica that is gone may have taken its name with it.
            addresses.extend(lookup_host(place).await.into_iter().flatten());
        }
        let start = self.attempts.fetch_add(1, Ordering::Relaxed);
        for address in addresses.iter().cycle().skip(start % addresses.len().max(1)).take(addresses.len()) {
            if let Ok(Ok(stream)) = timeout(CONNECT_LIMIT, TcpStream::connect(address)).await {
                stream.set_nodelay(true)?;
                return Ok(stream);
            }
        }
        Err(io::ErrorKind::ConnectionRefused.into())
    }
}

fn parse(text: &str) -> io::Result<(Uri, String)> {
    let checked = || {
        let url: Uri = text.parse().ok()?;
        let usual_port = match url.scheme_str()? {
            "http" => 80,
            "https" => 443,
            _ => return None,
        };
        let place = format!("{}:{}", url.host()?, url.port_u16().unwrap_or(usual_port));
        (url.path() == "/").then_some((url, place))
    };
    checked()
        .ok_or_else(|| invalid(format!("{text:?} is not a URL such as https://engine.example.com:58700")))
}

/// Where a role finds the others. One that is not remote has its socket in the home.
#[derive(Clone, Debug)]
pub struct Peers {
    pub home: Home,
    pub engine: Option<Remote>,
    pub indexer: Option<Remote>,
}

impl From<Home> for Peers {
    fn from(home: Home) -> Self {
        Self { home, engine: None, indexer: None }
    }
}

impl Peers {
    /// Must be called inside the runtime.
    pub fn link(&self, socket: Socket, patience: Duration) -> Link {
        let remote = match socket {
            Socket::Engine => &self.engine,
            Socket::Indexer => &self.indexer,
        };
        match remote {
            Some(remote) => Link::remote(remote.clone(), socket, patience),
            None => Link::new(&self.home, socket, patience),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_is_a_scheme_a_host_and_a_port() {
        for (url, place) in [("http://engine", "engine:80"), ("https://[::1]:58700/", "[::1]:58700")] {
            assert_eq!(parse(url).unwrap().1, place);
        }
        for url in ["", "engine:58700", "ftp://engine", "http://engine/path"] {
            assert!(parse(url).is_err(), "{url}");
        }
    }
}
