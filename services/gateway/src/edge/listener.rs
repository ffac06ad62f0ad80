//! Accepts connections and speaks HTTP/1.1 on them.

use std::{
    convert::Infallible,
    io::{self, ErrorKind},
    net::{IpAddr, SocketAddr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use axum::{
    body::Body,
    http::{Request, StatusCode, header::CONNECTION},
    response::{IntoResponse, Response},
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, lookup_host},
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{Edge, Line, socket::Socket};
use crate::{
    access::Peer,
    error::{Code, Error},
};

const FURTHER_PORTS: u16 = 100;
const BACKLOG: u32 = 4096;
const MAX_CONNECTIONS: u64 = 65_536;
/// How many connections beyond the limit are told so at one time. Any more are just closed.
const MAX_TURNED_AWAY: usize = 64;
/// Descriptors that are left for those and for the gateway's own use.
const SPARE_FILES: u64 = 128;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// It also ends an idle connection, so it outlasts the minute for which proxies tend to reuse one.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
const TURNED_AWAY_TIMEOUT: Duration = Duration::from_secs(2);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// The address that `host` stands for, IPv4 by preference.
pub(crate) async fn resolve(host: &str) -> io::Result<IpAddr> {
    let addresses = lookup_host((host.trim_matches(['[', ']']), 0)).await?;
    addresses
        .map(|address| address.ip())
        .min_by_key(IpAddr::is_ipv6)
        .ok_or(ErrorKind::AddrNotAvailable.into())
}

pub(crate) struct Listener {
    tcp: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    /// Takes `port`, or the first free one of those that follow it.
    pub(crate) fn bind(ip: IpAddr, mut port: u16, tls: Option<TlsAcceptor>) -> io::Result<Self> {
        let last = port.saturating_add(FURTHER_PORTS);
        loop {
            match listen(SocketAddr::new(ip, port)) {
                Err(error) if error.kind() == ErrorKind::AddrInUse && port < last => port += 1,
                outcome => return outcome.map(|tcp| Self { tcp, tls }),
            }
        }
    }

    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub(crate) async fn serve(self, edge: Arc<Edge>, shutdown: &CancellationToken) {
        let places = Arc::new(Semaphore::new(connection_limit()));
        let places_outside = Arc::new(Semaphore::new(MAX_TURNED_AWAY));
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                accepted = self.tcp.accept() => accepted,
                Some(_) = connections.join_next() => continue,
                () = shutdown.cancelled() => break,
            };
            let (stream, peer) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            let (place, edge) = match places.clone().try_acquire_owned() {
                Ok(place) => (Ok(place), Some(edge.clone())),
                Err(_) => (places_outside.clone().try_acquire_owned(), None),
            };
            let Ok(place) = place else { continue };
            let line = Arc::new(Line::new(stream));
            let socket = Socket::new(line.clone(), place, shutdown.clone());
            let peer = Peer(SocketAddr::new(peer.ip().to_canonical(), peer.port()));
            let line = self.tls.is_none().then_some(line);
            let connection = Connection { edge, peer, line, stopping: shutdown.clone() };
            match &self.tls {
                Some(tls) => connections.spawn(connection.serve_tls(tls.accept(socket))),
                None => connections.spawn(connection.serve(socket)),
            };
        }
        drop(self.tcp);
        let _ = timeout(DRAIN_TIMEOUT, async { while connections.join_next().await.is_some() {} }).await;
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Raises the limit on open files as far as is of use, and says how many connections fit in it.
fn connection_limit() -> usize {
    let wanted = MAX_CONNECTIONS + SPARE_FILES;
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = Some(maximum.map_or(wanted, |maximum| maximum.min(wanted)));
    // Some systems refuse, and then the limit stays what it was.
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    let files = getrlimit(Resource::Nofile).current.map_or(wanted, |files| files.min(wanted));
    files.saturating_sub(SPARE_FILES).max(1) as usize
}

struct Connection {
    /// Absent if the connection is beyond the limit.
    edge: Option<Arc<Edge>>,
    peer: Peer,
    /// Absent under TLS.
    line: Option<Arc<Line>>,
    stopping: CancellationToken,
}

impl Connection {
    async fn serve_tls(self, handshake: tokio_rustls::Accept<Socket>) {
        match self.stopping.run_until_cancelled(timeout(HANDSHAKE_TIMEOUT, handshake)).await {
            Some(Ok(Ok(stream))) => self.serve(stream).await,
            _ => tracing::debug!(peer = %self.peer.0, "a TLS handshake did not complete"),
        }
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let patience = if self.edge.is_some() { HEADER_TIMEOUT } else { TURNED_AWAY_TIMEOUT };
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.answer(request).await) });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(patience)
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades()
        );
        let outcome = tokio::select! {
            biased;
            outcome = connection.as_mut() => outcome,
            () = self.stopping.cancelled() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = outcome {
            tracing::debug!(peer = %self.peer.0, %error, "a connection ended badly");
        }
    }

    async fn answer(&self, mut request: Request<Incoming>) -> Response {
        let Some(edge) = &self.edge else {
            let error = Error::new(Code::Internal, "the gateway has too many connections; try again later");
            return (StatusCode::SERVICE_UNAVAILABLE, [(CONNECTION, "close")], error).into_response();
        };
        request.extensions_mut().insert(self.peer);
        if let Some(line) = &self.line {
            request.extensions_mut().insert(line.clone());
        }
        edge.answer(request.map(Body::new)).await
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[tokio::test]
    async fn a_taken_port_gives_way_to_a_following_one() {
        let first = Listener::bind(Ipv4Addr::LOCALHOST.into(), 0, None).unwrap();
        let taken = first.address().unwrap().port();
        let second = Listener::bind(Ipv4Addr::LOCALHOST.into(), taken, None).unwrap();
        assert!((1..=FURTHER_PORTS).contains(&(second.address().unwrap().port() - taken)));
    }
}
