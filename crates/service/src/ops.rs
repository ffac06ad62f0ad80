//! What an orchestrator asks of a process, over plain HTTP and without a token: whether it lives, whether
//! it is ready, and its metrics.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::blocking;
use crate::telemetry::metrics::{self, Held, Level};

pub const LISTEN_VARIABLE: &str = "MYELIN_OPS_LISTEN";
pub const LIVENESS_PATH: &str = "/livez";
pub const READINESS_PATH: &str = "/readyz";
const METRICS_PATH: &str = "/metrics";

const MAX_CONNECTIONS: usize = 64;
const CONNECTION_LIFE: Duration = Duration::from_secs(30);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

static READY: Level = Level::new();

/// The process is ready for as long as it keeps this, and has not been asked to stop.
pub fn ready() -> Held {
    READY.hold()
}

fn is_ready(shutdown: &CancellationToken) -> bool {
    READY.get() > 0 && !shutdown.is_cancelled()
}

/// Answers until it is dropped. It shares the role's runtime, so a role that is stuck does not seem alive.
pub async fn serve(listener: TcpListener, shutdown: CancellationToken) {
    metrics::gauge("myelin.ready", "1 while the process is ready", {
        let shutdown = shutdown.clone();
        move || Some(is_ready(&shutdown).into())
    });
    let mut connections: VecDeque<AbortOnDropHandle<()>> = VecDeque::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                connections.retain(|connection| !connection.is_finished());
                // The oldest gives way. Refusing the newest would let idle connections fail the probes.
                if connections.len() == MAX_CONNECTIONS {
                    connections.pop_front();
                }
                connections.push_back(AbortOnDropHandle::new(tokio::spawn(attend(stream, shutdown.clone()))));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection to the ops address");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn attend(stream: TcpStream, shutdown: CancellationToken) {
    let service = service_fn(|request| async { Ok::<_, Infallible>(answer(request, &shutdown).await) });
    let connection = hyper::server::conn::http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service);
    // A failure here is the caller's to report.
    let _ = timeout(CONNECTION_LIFE, connection).await;
}

async fn answer(request: Request<Incoming>, shutdown: &CancellationToken) -> Response<String> {
    let plain = |status, text: &str| respond(status, "text/plain; charset=utf-8", format!("{text}\n"));
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    match Some(request.uri().path()).filter(|_| is_read) {
        Some(LIVENESS_PATH) => plain(StatusCode::OK, "alive"),
        Some(READINESS_PATH) if is_ready(shutdown) => plain(StatusCode::OK, "ready"),
        Some(READINESS_PATH) if shutdown.is_cancelled() => plain(StatusCode::SERVICE_UNAVAILABLE, "stopping"),
        Some(READINESS_PATH) => plain(StatusCode::SERVICE_UNAVAILABLE, "not ready"),
        Some(METRICS_PATH) => match blocking(metrics::scrape).await {
            Ok(text) => respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", text),
            Err(error) => plain(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
        },
        _ => plain(StatusCode::NOT_FOUND, "this address answers GET /livez, /readyz and /metrics"),
    }
}

fn respond(status: StatusCode, media_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

/// The status with which the process that listens on `address` answers `path`.
pub async fn ask(address: SocketAddr, path: &str) -> io::Result<StatusCode> {
    let address = reachable(address);
    let request = Request::get(path).header(HOST, address.to_string()).body(String::new());
    let request = request.map_err(io::Error::other)?;
    let stream = TokioIo::new(TcpStream::connect(address).await?);
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(stream).await.map_err(io::Error::other)?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    Ok(sender.send_request(request).await.map_err(io::Error::other)?.status())
}

/// What listens on every address is reached on loopback.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wildcard_becomes_loopback() {
        for (listening, asked) in
            [("0.0.0.0:1", "127.0.0.1:1"), ("[::]:1", "[::1]:1"), ("192.0.2.1:1", "192.0.2.1:1")]
        {
            assert_eq!(reachable(listening.parse().unwrap()).to_string(), asked);
        }
    }
}
