//! Puts the gateway together, runs it and stops it.

use std::{
    io::{self, ErrorKind},
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use myelin_listener::{Listener, is_loopback};
use myelin_service::{Home, network::Peers};
use tokio::{net::lookup_host, sync::watch};
use tokio_util::sync::CancellationToken;
use ulid::Ulid;

use crate::{
    Flags, RemoteStatus,
    access::{Authenticator, Sites},
    edge::Pages,
    engine::Upstream,
    entrances::{Entrances, open_pages},
    live::Live,
    model::Time,
    registry::Registration,
    remote::{Links, RemoteControl, Settings, Switch},
    rest::App,
};

const FURTHER_PORTS: u16 = 100;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}")]
    Flag(String),
    #[error("cannot listen on {host}: {cause}")]
    Host { host: String, cause: io::Error },
    #[error(transparent)]
    Listener(#[from] myelin_listener::Error),
    #[error("cannot write the instance registry: {0}")]
    Registry(io::Error),
}

/// A gateway that has its port. Connections wait until it serves.
pub struct Gateway {
    listener: Listener,
    registration: Registration,
    sites: Sites,
    home: Home,
    upstream: Upstream,
    server_id: String,
    started_at: Time,
    url: String,
    pages: Pages,
    flags: Flags,
    stop_request: CancellationToken,
    remote_control: RemoteControl,
    switch: Switch,
}

impl Gateway {
    pub async fn bind(peers: Peers, flags: Flags) -> Result<Self, StartError> {
        let (home, upstream) = (peers.home.clone(), Upstream::new(peers));
        let base_path = flags.base_path.clone().unwrap_or_default();
        let pages = open_pages(&flags, &home, base_path.clone()).await?;
        let sites = Sites {
            hosts: flags.host_patterns().map_err(StartError::Flag)?,
            origins: flags.origins().map_err(StartError::Flag)?,
        };
        let ip = resolve(&flags.host)
            .await
            .map_err(|cause| StartError::Host { host: flags.host.clone(), cause })?;

        let settings = Settings::new(home.clone(), &flags, is_loopback(ip)).map_err(StartError::Flag)?;
        let links = Links { home: home.clone(), upstream: upstream.clone() };
        let (mut remote_control, switch) = RemoteControl::new(settings, links);
        if flags.remote_control {
            remote_control.enable_from_the_start().await.map_err(|error| StartError::Flag(error.message))?;
        } else if flags.resume_remote_control {
            remote_control.resume().await;
        }

        let listener =
            Listener::bind(SocketAddr::new(ip, flags.port), FURTHER_PORTS, &flags.exposure).await?;
        let address = listener.address();
        if flags.dangerous_bypass_auth {
            tracing::warn!(%address, "authentication is off: whoever can connect can run commands");
        }
        if flags.debug_endpoints && !flags.unlocks_debug(is_loopback(ip)) {
            tracing::warn!("--debug-endpoints has no effect off loopback or without authentication");
        }

        let url = format!("{}{base_path}", listener.local_origin());
        let (server_id, started_at) = (Ulid::generate().to_string(), Time::now());
        let registration = Registration::create(&home, &server_id, address, &url, started_at);
        let registration = registration.await.map_err(StartError::Registry)?;
        Ok(Self {
            listener,
            registration,
            sites,
            home,
            upstream,
            server_id,
            started_at,
            url,
            pages,
            flags,
            stop_request: CancellationToken::new(),
            remote_control,
            switch,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// Where a client on this machine finds the gateway.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// Cancelled when an admin asks the server to stop. Whoever runs the gateway has to act on it.
    pub fn stop_request(&self) -> CancellationToken {
        self.stop_request.clone()
    }

    /// Closes when the gateway has stopped.
    pub fn remote_status(&self) -> watch::Receiver<RemoteStatus> {
        self.switch.status.clone()
    }

    /// Serves until `shutdown`, then answers the requests in flight and closes the sockets.
    pub async fn serve(self, shutdown: CancellationToken) {
        let Self { server_id, started_at, home, flags, .. } = self;
        let (bypass_auth, on_loopback) =
            (flags.dangerous_bypass_auth, is_loopback(self.listener.address().ip()));
        let authenticator = Authenticator::new(self.upstream.clone(), bypass_auth);
        let indexer = self.upstream.link_to_indexer();
        let live = Live::start(self.upstream, authenticator.clone(), server_id.clone());
        let app = App {
            live: live.clone(),
            indexer,
            recent_pages: Arc::default(),
            server_id,
            started_at,
            bypass_auth,
            base_path: flags.base_path.clone().unwrap_or_default(),
            debug_endpoints: flags.unlocks_debug(on_loopback),
            stop_request: flags.allows_shutdown(on_loopback).then_some(self.stop_request),
            remote_control: Some(self.switch),
        };
        let entrances = Arc::new(Entrances { app, authenticator, home, flags });
        let edge = Arc::new(entrances.direct(self.sites, self.pages, on_loopback));

        // The tunnel stays open until the sockets in it have had their close frames.
        let sockets_closed = CancellationToken::new();
        let close_sockets = async {
            shutdown.cancelled().await;
            live.shutdown().await;
            sockets_closed.cancel();
        };
        tokio::join!(
            self.listener.serve(edge, &shutdown),
            self.remote_control.run(entrances, &sockets_closed),
            self.registration.keep(&shutdown),
            close_sockets
        );
    }
}

/// The address that `host` stands for, IPv4 by preference.
async fn resolve(host: &str) -> io::Result<IpAddr> {
    let addresses = lookup_host((host.trim_matches(['[', ']']), 0)).await?;
    addresses
        .map(|address| address.ip())
        .min_by_key(IpAddr::is_ipv6)
        .ok_or(ErrorKind::AddrNotAvailable.into())
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpStream,
    };

    use super::*;

    fn flags(host: &str) -> Flags {
        Flags::of(&["--port=0", "--host", host])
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
        assert!(matches!(outcome, Err(StartError::Listener(myelin_listener::Error::NeedsTls(_)))));
    }
}
