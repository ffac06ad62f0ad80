//! The end that dials, and then serves.

use std::{convert::Infallible, error::Error, iter, net::Ipv4Addr, pin::pin, sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::{HeaderValue, Method, Request, StatusCode, Version, header::*},
    response::Response,
};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::TokioTimer;
use myelin_listener::{FORWARDED_FOR, Handler, Peer};
use reqwest::{Client, redirect::Policy};
use secrecy::{ExposeSecret, SecretString};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::{handshake::client::generate_key, protocol::Role};
use tokio_util::sync::CancellationToken;
use url::{Position, Url};

use crate::{
    Addressing, DEVICE_SECRET, DeviceId, PATH, RELAY_DOMAIN, RelayCredential, RelayUrl, SUBPROTOCOL,
    identity::device_secret, transport::*,
};

const DIAL_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a tunnel that is closing waits for the requests in flight.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// A browser that leaves a page cancels many requests at once, which HTTP/2 would take for an attack.
const MAX_CANCELLED: usize = 4 * MAX_STREAMS as usize;

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("cannot reach it: {0}")]
    Unreachable(String),
    #[error("it refused the credential in {}", RelayCredential::VARIABLE)]
    Credential,
    #[error("it has as many devices as it allows")]
    Full,
    #[error("it answered with HTTP {0}, as no relay of this version does")]
    NotARelay(StatusCode),
}

impl From<reqwest::Error> for DialError {
    fn from(error: reqwest::Error) -> Self {
        let causes = iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        Self::Unreachable(causes.last().map(ToString::to_string).unwrap_or_default())
    }
}

pub struct Dialer {
    http: Client,
    relay: RelayUrl,
    credential: RelayCredential,
    secret: SecretString,
}

impl Dialer {
    /// `key` is the device's own, and is never sent. Blocks, to read the system's certificates.
    pub fn new(relay: RelayUrl, credential: RelayCredential, key: &SecretString) -> Result<Self, DialError> {
        // A redirect would take the device's secret elsewhere.
        let mut http = Client::builder().http1_only().redirect(Policy::none());
        if relay.is_loopback() {
            http = http.no_proxy();
        }
        if !relay.has_tls() {
            http = http.tls_certs_only([]);
        }
        Ok(Self { http: http.build()?, secret: device_secret(key, &relay), relay, credential })
    }

    pub fn relay(&self) -> &RelayUrl {
        &self.relay
    }

    pub fn device(&self) -> DeviceId {
        DeviceId::of(self.secret.expose_secret().as_bytes())
    }

    /// Once this returns, the relay holds the device's requests for [`Tunnel::serve`].
    pub async fn dial(&self) -> Result<Tunnel, DialError> {
        let silent = |_| Err(DialError::Unreachable(format!("no answer within {DIAL_TIMEOUT:?}")));
        timeout(DIAL_TIMEOUT, self.register()).await.unwrap_or_else(silent)
    }

    async fn register(&self) -> Result<Tunnel, DialError> {
        let request = (self.http.get(self.relay.with_path(PATH)))
            .bearer_auth(self.credential.0.expose_secret())
            .header(DEVICE_SECRET, self.secret.expose_secret())
            .header(CONNECTION, "upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, "13")
            .header(SEC_WEBSOCKET_KEY, generate_key())
            .header(SEC_WEBSOCKET_PROTOCOL, SUBPROTOCOL);
        let response = request.send().await?;
        let (status, headers) = (response.status(), response.headers());
        match status {
            StatusCode::SWITCHING_PROTOCOLS if headers.get(SEC_WEBSOCKET_PROTOCOL) == Some(&SUBPROTOCOL) => {}
            StatusCode::UNAUTHORIZED => return Err(DialError::Credential),
            StatusCode::TOO_MANY_REQUESTS => return Err(DialError::Full),
            _ if status.is_server_error() => return Err(DialError::Unreachable(format!("HTTP {status}"))),
            _ => return Err(DialError::NotARelay(status)),
        }
        let addressing = match headers.get(RELAY_DOMAIN) {
            Some(name) => name.to_str().ok().and_then(|name| name.parse().ok()).map(Addressing::Subdomains),
            None => Some(Addressing::Paths),
        };
        let address = addressing.and_then(|addressing| addressing.address(self.device(), &self.relay));
        let address = address.ok_or(DialError::NotARelay(status))?;
        let pipe = pipe(response.upgrade().await?, Role::Client).await;
        Ok(Tunnel { address, pipe })
    }
}

pub struct Tunnel {
    address: Url,
    pipe: Pipe,
}

impl Tunnel {
    /// Where clients find the device.
    pub fn address(&self) -> &Url {
        &self.address
    }

    /// Shows `handler` each request as HTTP/1.1 to the device's address, until `stop` or the relay is lost.
    pub async fn serve(self, handler: Arc<impl Handler>, stop: &CancellationToken) -> hyper::Result<()> {
        let tasks = CancellationToken::new();
        let _end_tasks = tasks.drop_guard_ref();
        let host = HeaderValue::from_str(&self.address[Position::BeforeHost..Position::AfterPort]).ok();
        let service = service_fn(|request| answer(handler.clone(), host.clone(), request));
        let mut connection = pin!(
            http2::Builder::new(Tasks(tasks.clone()))
                .timer(TokioTimer::new())
                .enable_connect_protocol()
                .max_concurrent_streams(MAX_STREAMS)
                .max_pending_accept_reset_streams(MAX_CANCELLED)
                .max_header_list_size(MAX_HEAD_SIZE)
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(CONNECTION_WINDOW)
                .keep_alive_interval(PING_EVERY)
                .keep_alive_timeout(PING_PATIENCE)
                .serve_connection(self.pipe, service)
        );
        if let Some(outcome) = stop.run_until_cancelled(connection.as_mut()).await {
            return outcome;
        }
        connection.as_mut().graceful_shutdown();
        timeout(DRAIN_TIMEOUT, connection).await.unwrap_or(Ok(()))
    }
}

async fn answer(
    handler: Arc<impl Handler>,
    host: Option<HeaderValue>,
    request: Request<Incoming>,
) -> Result<Response, Infallible> {
    let (mut head, body) = request.into_parts();
    let method = head.method.clone();
    if method == Method::CONNECT {
        head.method = Method::GET;
        head.headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
        head.headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    }
    head.version = Version::HTTP_11;
    head.uri = head.uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
    if let Some(host) = host {
        head.headers.insert(HOST, host);
    }
    let client = head.headers.get(FORWARDED_FOR).and_then(|address| address.to_str().ok()?.parse().ok());
    let peer = Peer { address: client.unwrap_or(Ipv4Addr::UNSPECIFIED.into()), forwarded: true };

    let mut response = handler.answer(Request::from_parts(head, Body::new(body)), peer).await;
    match (method, response.status()) {
        (Method::CONNECT, StatusCode::SWITCHING_PROTOCOLS) => *response.status_mut() = StatusCode::OK,
        // To a CONNECT, any success would mean that a socket is open.
        (Method::CONNECT, status) if status.is_success() => *response.status_mut() = StatusCode::BAD_REQUEST,
        (Method::HEAD, _) => *response.body_mut() = Body::empty(),
        _ => {}
    }
    Ok(response)
}
