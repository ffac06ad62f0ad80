//! Puts the gateway together, runs it and stops it.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use myelin_service::network::Peers;
use tokio_util::sync::CancellationToken;
use ulid::Ulid;

use crate::{
    Flags,
    access::{Authenticator, Bans, Gate, Sites},
    edge::{self, Edge, Listener, Pages},
    engine::Upstream,
    live::Live,
    model::Time,
    registry::Registration,
    rest::{self, App},
};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}")]
    Flag(String),
    #[error(
        "{0} is not a loopback address, so tokens would cross the network in the clear; \
         pass --tls-cert and --tls-key, or --insecure-no-tls if a proxy provides TLS"
    )]
    NeedsTls(IpAddr),
    #[error("cannot use {} for TLS: {cause}", path.display())]
    Tls { path: PathBuf, cause: String },
    #[error("cannot listen on {host}, port {port}: {cause}")]
    Listen { host: String, port: u16, cause: io::Error },
    #[error("cannot write the instance registry: {0}")]
    Registry(io::Error),
}

/// A gateway that has its port. Connections wait until it serves.
pub struct Gateway {
    listener: Listener,
    address: SocketAddr,
    registration: Registration,
    sites: Sites,
    upstream: Upstream,
    server_id: String,
    started_at: Time,
    url: String,
    pages: Option<Pages>,
    flags: Flags,
    stop_request: CancellationToken,
}

impl Gateway {
    pub async fn bind(peers: Peers, flags: Flags) -> Result<Self, StartError> {
        let home = peers.home.clone();
        let base_path = flags.base_path.clone().unwrap_or_default();
        let pages = match &flags.web_assets {
            Some(folder) => Some(Pages::open(folder, &home, base_path.clone()).await?),
            None => None,
        };
        let sites = Sites {
            hosts: flags.host_patterns().map_err(StartError::Flag)?,
            origins: flags.origins().map_err(StartError::Flag)?,
        };
        let tls = match (&flags.tls_cert, &flags.tls_key) {
            (Some(certificate), Some(key)) => Some(edge::load_tls(certificate, key).await?),
            _ => None,
        };
        let cannot_listen = |cause| StartError::Listen { host: flags.host.clone(), port: flags.port, cause };
        let ip = edge::resolve(&flags.host).await.map_err(cannot_listen)?;
        if !is_loopback(ip) && tls.is_none() && !flags.insecure_no_tls {
            return Err(StartError::NeedsTls(ip));
        }
        let listener = Listener::bind(ip, flags.port, tls).map_err(cannot_listen)?;
        let address = listener.address().map_err(cannot_listen)?;
        if flags.dangerous_bypass_auth {
            tracing::warn!(%address, "authentication is off: whoever can connect can run commands");
        }

        if flags.debug_endpoints && !flags.unlocks_debug(is_loopback(ip)) {
            tracing::warn!("--debug-endpoints has no effect off loopback or without authentication");
        }

        let url = format!("{}{base_path}", local_origin(address, listener.has_tls()));
        let (server_id, started_at) = (Ulid::generate().to_string(), Time::now());
        let registration = Registration::create(&home, &server_id, address, &url, started_at);
        let registration = registration.await.map_err(StartError::Registry)?;
        let upstream = Upstream::new(peers);
        Ok(Self {
            listener,
            address,
            registration,
            sites,
            upstream,
            server_id,
            started_at,
            url,
            pages,
            flags,
            stop_request: CancellationToken::new(),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where a client on this machine finds the gateway.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// Cancelled when an admin asks the server to stop. Whoever runs the gateway has to act on it.
    pub fn stop_request(&self) -> CancellationToken {
        self.stop_request.clone()
    }

    /// Serves until `shutdown`, then answers the requests in flight and closes the sockets.
    pub async fn serve(self, shutdown: CancellationToken) {
        let Self { server_id, started_at, flags, .. } = self;
        let (bypass_auth, on_loopback) = (flags.dangerous_bypass_auth, is_loopback(self.address.ip()));
        let base_path = flags.base_path.clone().unwrap_or_default();
        let authenticator = Authenticator::new(self.upstream.clone(), bypass_auth);
        let indexer = self.upstream.link_to_indexer();
        let live = Live::start(
            self.upstream,
            authenticator.clone(),
            server_id.clone(),
            is_loopback(self.address.ip()),
        );
        let app = App {
            live: live.clone(),
            indexer,
            server_id,
            started_at,
            bypass_auth,
            base_path: base_path.clone(),
            debug_endpoints: flags.unlocks_debug(on_loopback),
            stop_request: flags.allows_shutdown(on_loopback).then_some(self.stop_request),
        };
        let (router, needs) = rest::router(app);
        let bans = (!on_loopback).then(Bans::default);
        let router = Gate { authenticator, needs, bans }.guard(router);
        let edge = Arc::new(Edge { sites: self.sites, router, bypass_auth, base_path, pages: self.pages });

        let close_sockets = async {
            shutdown.cancelled().await;
            live.shutdown().await;
        };
        tokio::join!(self.listener.serve(edge, &shutdown), self.registration.keep(&shutdown), close_sockets);
    }
}

fn local_origin(address: SocketAddr, has_tls: bool) -> String {
    let ip = match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    format!("{}://{}", if has_tls { "https" } else { "http" }, SocketAddr::new(ip, address.port()))
}

fn is_loopback(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}

#[cfg(test)]
mod tests {
    use myelin_service::Home;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpStream,
    };

    use super::*;

    fn flags(host: &str) -> Flags {
        Flags {
            host: host.to_owned(),
            port: 0,
            allowed_hosts: Vec::new(),
            cors_origins: Vec::new(),
            tls_cert: None,
            tls_key: None,
            insecure_no_tls: false,
            dangerous_bypass_auth: false,
            web_assets: None,
            base_path: None,
            debug_endpoints: false,
            allow_remote_shutdown: false,
        }
    }

    /// Sends a whole request to a gateway that has no engine, and only then reads the answer.
    async fn exchange(start_line: &str, body: &[u8]) -> String {
        let scratch = tempfile::tempdir().unwrap();
        let gateway =
            Gateway::bind(Home::open(scratch.path()).unwrap().into(), flags("127.0.0.1")).await.unwrap();
        let (address, shutdown) = (gateway.address(), CancellationToken::new());
        let client = async {
            let _stop = shutdown.drop_guard_ref();
            let length = body.len();
            let head = format!(
                "{start_line} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n"
            );
            let (mut stream, mut answer) = (TcpStream::connect(address).await.unwrap(), String::new());
            stream.write_all(&[head.as_bytes(), body].concat()).await.unwrap();
            stream.read_to_string(&mut answer).await.unwrap();
            answer
        };
        tokio::join!(client, gateway.serve(shutdown.clone())).0
    }

    #[tokio::test]
    async fn nothing_but_the_health_check_answers_without_a_credential() {
        assert!(exchange("GET /api/v1/healthz", b"").await.contains(r#""data":{"ok":true}"#));
        for start_line in [
            "POST /api/v1/healthz",
            "GET /api/v1/meta",
            "GET /%61pi/v1/meta",
            "GET /api/v1/healthz/../meta",
            "GET /api/v3/ws",
            "GET /openapi.json",
            "POST /api/v1/sessions/any:abort",
        ] {
            let answer = exchange(start_line, b"").await;
            assert!(answer.starts_with("HTTP/1.1 401"), "{start_line}: {answer}");
        }
    }

    #[tokio::test]
    async fn a_refusal_reaches_a_client_that_is_still_sending() {
        let answer = exchange("POST /api/v1/sessions", &vec![b' '; 20 << 20]).await;
        assert!(answer.contains(r#""code":40101"#), "{answer}");
    }

    #[tokio::test]
    async fn only_loopback_is_served_in_the_clear() {
        let scratch = tempfile::tempdir().unwrap();
        let outcome = Gateway::bind(Home::open(scratch.path()).unwrap().into(), flags("0.0.0.0")).await;
        assert!(matches!(outcome, Err(StartError::NeedsTls(_))));
    }
}
