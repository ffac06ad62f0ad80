//! Accepts connections and speaks HTTP/1.1 on them.

use std::{
    convert::Infallible,
    io::{self, ErrorKind},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use axum::{
    body::{Body, HttpBody},
    http::{HeaderValue, Request, header::CONNECTION},
    response::Response,
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket},
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::{Error, Flags, Line, Networks, Peer, is_loopback, socket::Socket, tls::load_tls};

const BACKLOG: u32 = 4096;
const MAX_CONNECTIONS: u64 = 65_536;
/// How many connections beyond the limit are told so at one time. Any more are just closed.
const MAX_TURNED_AWAY: usize = 64;
/// Descriptors that are left for those and for the process's own use.
const SPARE_FILES: u64 = 128;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// It also ends an idle connection, so it outlasts the minute for which proxies tend to reuse one.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
const TURNED_AWAY_TIMEOUT: Duration = Duration::from_secs(2);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// What a listener serves.
pub trait Handler: Send + Sync + 'static {
    /// A request that came straight over TCP has an `Arc` of its [`Line`] as an extension.
    fn answer(&self, request: Request<Body>, peer: Peer) -> impl Future<Output = Response> + Send;

    /// The answer on a connection that is beyond the limit.
    fn overloaded(&self, request: &Request<Body>) -> Response;
}

pub struct Listener {
    tcp: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    trusted_proxies: Arc<Networks>,
}

impl Listener {
    /// Takes the port of `address`, or the first free one of the `further_ports` that follow it.
    pub async fn bind(mut address: SocketAddr, further_ports: u16, flags: &Flags) -> Result<Self, Error> {
        let tls = match (&flags.tls_cert, &flags.tls_key) {
            (Some(certificate), Some(key)) => Some(load_tls(certificate, key).await?),
            _ => None,
        };
        if !is_loopback(address.ip()) && tls.is_none() && !flags.insecure_no_tls {
            return Err(Error::NeedsTls(address.ip()));
        }
        let last = address.port().saturating_add(further_ports);
        let (address, tcp) = loop {
            match listen(address) {
                Ok(bound) => break bound,
                Err(cause) if cause.kind() == ErrorKind::AddrInUse && address.port() < last => {
                    address.set_port(address.port() + 1);
                }
                Err(cause) => return Err(Error::Listen { address, cause }),
            }
        };
        Ok(Self { tcp, address, tls, trusted_proxies: Networks::union(&flags.trusted_proxies).into() })
    }

    /// Has the kernel end a connection whose client has taken nothing for this long. Only Linux can.
    pub fn drop_stalled_clients(&self, after: Duration) -> Result<(), Error> {
        // Accepted sockets inherit it.
        #[cfg(target_os = "linux")]
        rustix::net::sockopt::set_tcp_user_timeout(&self.tcp, after.as_millis().try_into().unwrap_or(0))
            .map_err(|cause| Error::Listen { address: self.address, cause: cause.into() })?;
        Ok(())
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where a client on this machine finds the listener.
    pub fn local_origin(&self) -> String {
        let ip = match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", SocketAddr::new(ip, self.address.port()))
    }

    /// Serves until `shutdown`, and then answers the requests in flight.
    pub async fn serve(self, handler: Arc<impl Handler>, shutdown: &CancellationToken) {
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
            let (place, admitted) = match places.clone().try_acquire_owned() {
                Ok(place) => (Ok(place), true),
                Err(_) => (places_outside.clone().try_acquire_owned(), false),
            };
            let Ok(place) = place else { continue };
            let line = Arc::new(Line::new(stream));
            let socket = Socket::new(line.clone(), place, shutdown.clone());
            let connection = Connection {
                handler: handler.clone(),
                admitted,
                peer,
                trusted_proxies: self.trusted_proxies.clone(),
                line: self.tls.is_none().then_some(line),
                stopping: shutdown.clone(),
            };
            match &self.tls {
                Some(tls) => connections.spawn(connection.serve_tls(tls.accept(socket))),
                None => connections.spawn(connection.serve(socket)),
            };
        }
        drop(self.tcp);
        let _ = timeout(DRAIN_TIMEOUT, async { while connections.join_next().await.is_some() {} }).await;
    }
}

fn listen(address: SocketAddr) -> io::Result<(SocketAddr, TcpListener)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok((socket.local_addr()?, socket.listen(BACKLOG)?))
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

struct Connection<H> {
    handler: Arc<H>,
    /// It is within the limit.
    admitted: bool,
    peer: SocketAddr,
    trusted_proxies: Arc<Networks>,
    /// Absent under TLS.
    line: Option<Arc<Line>>,
    stopping: CancellationToken,
}

impl<H: Handler> Connection<H> {
    async fn serve_tls(self, handshake: tokio_rustls::Accept<Socket>) {
        match self.stopping.run_until_cancelled(timeout(HANDSHAKE_TIMEOUT, handshake)).await {
            Some(Ok(Ok(stream))) => self.serve(stream).await,
            _ => tracing::debug!(peer = %self.peer, "a TLS handshake did not complete"),
        }
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let patience = if self.admitted { HEADER_TIMEOUT } else { TURNED_AWAY_TIMEOUT };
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
            tracing::debug!(peer = %self.peer, %error, "a connection ended badly");
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Response {
        let mut request = request.map(Body::new);
        let peer = Peer::find(self.peer.ip(), request.headers(), &self.trusted_proxies);
        if let Some(line) = &self.line {
            request.extensions_mut().insert(line.clone());
        }
        let has_body = !request.body().is_end_stream();
        let mut response = if self.admitted {
            self.handler.answer(request, peer).await
        } else {
            self.handler.overloaded(&request)
        };
        // A refusal leaves the body unread, which ends the connection. The client must not reuse it.
        if !self.admitted || (has_body && response.status().as_u16() >= 400) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_taken_port_gives_way_to_a_following_one_if_it_may() {
        let flags = Flags::default();
        let first = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), 0, &flags).await.unwrap();
        let taken = first.address();
        assert!(matches!(Listener::bind(taken, 0, &flags).await, Err(Error::Listen { .. })));
        let second = Listener::bind(taken, 100, &flags).await.unwrap();
        assert!((1..=100).contains(&(second.address().port() - taken.port())));
    }
}
