//! The end that is dialled, and then sends requests.

use std::{future::pending, net::IpAddr, sync::Arc, time::Duration};

use axum::{
    body::{Body, HttpBody},
    http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri, Version, header::*},
    response::Response,
};
use hyper::{
    client::conn::http2,
    ext::Protocol,
    rt::Executor,
    upgrade::{self, OnUpgrade},
};
use hyper_util::rt::{TokioIo, TokioTimer};
use myelin_listener::FORWARDED_FOR;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy, sink, split},
    sync::OwnedSemaphorePermit,
    time::sleep,
};
use tokio_tungstenite::tungstenite::{handshake::server::create_response_with_body, protocol::Role};
use tokio_util::sync::CancellationToken;

use crate::{
    Addressing, DEVICE_SECRET, DeviceId, RELAY_DOMAIN, RelayCredential, SUBPROTOCOL,
    bodies::{Download, Place, upload},
    transport::*,
};

/// How long a device has to finish once a socket's client has.
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);
/// What HTTP/2 adds to the size of each header.
const HEADER_OVERHEAD: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("send the relay's credential as `Authorization: Bearer <credential>`")]
    Credential,
    #[error("this path is for devices that run the relay's version of Myelin")]
    NotADevice,
    #[error("the relay forwards only requests for a path")]
    NotForwardable,
    #[error("the request's headers are too large")]
    HeadTooLarge,
    #[error("the device did not answer: {0}")]
    Lost(#[from] hyper::Error),
}

/// A device that has shown both secrets.
pub struct Registration {
    pub device: DeviceId,
    upgrade: OnUpgrade,
}

impl Registration {
    /// Also gives the response that admits the device.
    pub fn read(
        mut request: Request<Body>,
        credential: &RelayCredential,
        addressing: &Addressing,
    ) -> Result<(Self, Response), Error> {
        let headers = request.headers();
        if !credential.is_borne_by(headers) {
            return Err(Error::Credential);
        }
        let same_version = headers.get(SEC_WEBSOCKET_PROTOCOL) == Some(&SUBPROTOCOL);
        let secret = headers.get(DEVICE_SECRET).filter(|_| same_version).ok_or(Error::NotADevice)?;
        let device = DeviceId::of(secret.as_bytes());
        let mut response = create_response_with_body(&request, Body::empty).map_err(|_| Error::NotADevice)?;
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, SUBPROTOCOL);
        if let Addressing::Subdomains(domain) = addressing {
            response.headers_mut().extend(HeaderValue::from_str(&domain.0).map(|name| (RELAY_DOMAIN, name)));
        }
        Ok((Self { device, upgrade: upgrade::on(&mut request) }, response))
    }

    /// The future drives the tunnel, and ends when the device is lost. `closed` ends all else that it runs.
    pub async fn open(
        self,
        closed: CancellationToken,
    ) -> hyper::Result<(Tunnel, impl Future<Output = hyper::Result<()>>)> {
        let tasks = Tasks(closed);
        let pipe = pipe(TokioIo::new(self.upgrade.await?), Role::Server).await;
        let (sender, connection) = http2::Builder::new(tasks.clone())
            .timer(TokioTimer::new())
            .max_header_list_size(MAX_HEAD_SIZE)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PING_PATIENCE)
            .keep_alive_while_idle(true)
            .handshake(pipe)
            .await?;
        Ok((Tunnel { sender, tasks }, connection))
    }
}

pub struct Tunnel {
    sender: http2::SendRequest<Body>,
    tasks: Tasks,
}

impl Tunnel {
    /// `place` is held until both bodies have been sent, or the socket has closed.
    pub async fn forward(
        &self,
        mut request: Request<Body>,
        client: IpAddr,
        place: OwnedSemaphorePermit,
    ) -> Result<Response, Error> {
        let client_socket = wants_socket(&request).then(|| upgrade::on(&mut request));
        let place = Arc::new(place);
        let mut request = for_device(request, client)?.map(|body| upload(body, place.clone()));
        if client_socket.is_some() {
            *request.method_mut() = Method::CONNECT;
            request.extensions_mut().insert(Protocol::from_static("websocket"));
        }
        let mut response = self.sender.clone().send_request(request).await?;
        *response.version_mut() = Version::HTTP_11;
        let Some(client_socket) = client_socket.filter(|_| response.status() == StatusCode::OK) else {
            let tasks = self.tasks.clone();
            return Ok(response.map(|body| Body::new(Download { body: Body::new(body), place, tasks })));
        };
        self.tasks.execute(splice(client_socket, upgrade::on(&mut response), place));
        *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("upgrade"));
        response.headers_mut().insert(UPGRADE, HeaderValue::from_static("websocket"));
        Ok(response.map(|_| Body::empty()))
    }
}

fn wants_socket(request: &Request<Body>) -> bool {
    let protocol = request.headers().get(UPGRADE);
    request.method() == Method::GET
        && request.body().is_end_stream()
        && protocol.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

fn for_device(request: Request<Body>, client: IpAddr) -> Result<Request<Body>, Error> {
    let (mut head, body) = request.into_parts();
    let target = head.uri.path_and_query().filter(|target| target.as_str().starts_with('/'));
    let target = target.filter(|_| head.method != Method::CONNECT).ok_or(Error::NotForwardable)?;
    // The other half is left for what is added below.
    if head.method.as_str().len() + target.as_str().len() + size(&head.headers) > MAX_HEAD_SIZE as usize / 2 {
        return Err(Error::HeadTooLarge);
    }
    let uri = Uri::builder().scheme("http").authority("device").path_and_query(target.clone()).build();
    head.uri = uri.map_err(|_| Error::NotForwardable)?;
    head.version = Version::HTTP_2;
    head.extensions.clear();
    // hyper drops the other hop-by-hop headers. It would also drop any that `Connection` names, such as the next.
    for name in [CONNECTION, HOST, EXPECT, TE, PROXY_AUTHORIZATION] {
        head.headers.remove(name);
    }
    let client = HeaderValue::try_from(client.to_string()).map_err(|_| Error::NotForwardable)?;
    head.headers.insert(FORWARDED_FOR, client);
    Ok(Request::from_parts(head, body))
}

fn size(headers: &HeaderMap) -> usize {
    headers.iter().map(|(name, value)| name.as_str().len() + value.len() + HEADER_OVERHEAD).sum()
}

/// Ends with the device's side, since a client that has vanished never closes its own.
async fn splice(client: OnUpgrade, device: OnUpgrade, _place: Place) {
    let Ok((client, device)) = tokio::try_join!(client, device) else { return };
    let (from_client, to_client) = split(TokioIo::new(client));
    let (mut from_device, mut to_device) = split(TokioIo::new(device));
    let inbound = async {
        pour(from_client, &mut to_device).await;
        sleep(CLOSE_PATIENCE).await;
    };
    tokio::select! {
        () = pour(&mut from_device, to_client) => {}
        () = inbound => {}
    }
    // hyper keeps a stream until its last write has left. With both windows full and nobody reading, each end
    // would wait for the other, and the tunnel would be one stream short for good.
    let close = async {
        let _ = to_device.shutdown().await;
        pending().await
    };
    tokio::select! {
        () = pour(from_device, sink()) => {}
        () = close => {}
    }
}

/// A side that breaks is passed on as one that closes: the WebSocket inside tells them apart.
async fn pour(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    let _ = copy(&mut from, &mut to).await;
    let _ = to.shutdown().await;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forwarded(request: axum::http::request::Builder) -> Result<Request<Body>, Error> {
        for_device(request.body(Body::empty()).unwrap(), [192, 0, 2, 1].into())
    }

    #[test]
    fn a_client_can_neither_choose_nor_hide_its_address() {
        let request =
            Request::get("/a?b").header(FORWARDED_FOR, "127.0.0.1").header(CONNECTION, FORWARDED_FOR);
        let only_header = (FORWARDED_FOR, HeaderValue::from_static("192.0.2.1"));
        assert_eq!(*forwarded(request).unwrap().headers(), HeaderMap::from_iter([only_header]));
    }

    #[test]
    fn what_could_upset_the_tunnel_stays_out_of_it() {
        for request in [Request::connect("other.example:443"), Request::connect("/"), Request::options("*")] {
            assert!(matches!(forwarded(request), Err(Error::NotForwardable)));
        }
        let large = Request::get("/").header(COOKIE, "x".repeat(MAX_HEAD_SIZE as usize));
        assert!(matches!(forwarded(large), Err(Error::HeadTooLarge)));
    }
}
