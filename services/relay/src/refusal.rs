//! The answers that come from the relay itself.

use axum::{
    Json,
    http::{HeaderMap, HeaderValue, StatusCode, header::*},
    response::{IntoResponse, Response},
};
use myelin_tunnel::relay::Error;
use serde::Serialize;
use ulid::Ulid;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    /// Also for a device that never was, since the relay remembers none.
    #[error("the device is offline; run `myelin up --remote-control` on it")]
    Offline,
    #[error("this is a Myelin relay, and no device has this address")]
    NoSuchAddress,
    #[error("the relay has as many devices as it allows")]
    TooManyDevices,
    #[error("the device has as many requests and sockets open as the relay allows")]
    TooManyRequests,
    #[error("the relay has too many connections; try again later")]
    Overloaded,
    #[error(transparent)]
    Tunnel(#[from] Error),
}

#[derive(Clone, Copy)]
pub(crate) enum Reader {
    Person,
    Program,
}

impl Reader {
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let wants_page = headers.get(ACCEPT).is_some_and(|kinds| kinds.as_bytes().starts_with(b"text/html"));
        if wants_page { Self::Person } else { Self::Program }
    }
}

/// The shape of a gateway's failures, so that its clients can show the relay's too.
#[derive(Serialize)]
struct Envelope {
    code: u32,
    msg: String,
    data: (),
    request_id: String,
}

impl Refusal {
    pub(crate) fn tell(self, reader: Reader) -> Response {
        let (status, code) = match self {
            Self::Offline | Self::Overloaded => (StatusCode::SERVICE_UNAVAILABLE, 50001),
            Self::NoSuchAddress => (StatusCode::NOT_FOUND, 40001),
            Self::TooManyDevices | Self::TooManyRequests => (StatusCode::TOO_MANY_REQUESTS, 42901),
            Self::Tunnel(Error::Credential) => (StatusCode::UNAUTHORIZED, 40101),
            Self::Tunnel(Error::NotADevice | Error::NotForwardable) => (StatusCode::BAD_REQUEST, 40001),
            Self::Tunnel(Error::HeadTooLarge) => (StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, 40001),
            Self::Tunnel(Error::Lost(_)) => (StatusCode::BAD_GATEWAY, 50001),
        };
        let mut headers = HeaderMap::from_iter([(CACHE_CONTROL, HeaderValue::from_static("no-store"))]);
        if matches!(status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS) {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("5"));
        }
        let msg = self.to_string();
        match reader {
            Reader::Person => (status, headers, msg).into_response(),
            Reader::Program => {
                let envelope = Envelope { code, msg, data: (), request_id: Ulid::generate().to_string() };
                (status, headers, Json(envelope)).into_response()
            }
        }
    }
}
