//! The routes that turn a request into a WebSocket.
//!
//! They use tungstenite directly, because axum's socket cannot send a message in fragments.

use std::sync::Arc;

use axum::{
    Extension, Router,
    body::Body,
    extract::{Request, State},
    http::{
        HeaderValue, StatusCode,
        header::{SEC_WEBSOCKET_PROTOCOL, USER_AGENT},
    },
    response::{IntoResponse, Response},
    routing::get,
};
use myelin_listener::Peer;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use super::{
    Live,
    connection::{self, Connection, Protocol},
};
use crate::access::{Caller, bearer_protocol};

const MAX_USER_AGENT_CHARS: usize = 256;

pub(crate) fn router(live: Live) -> Router {
    let route = |protocol| {
        get(move |State(live): State<Live>, caller, Extension(peer), request| async move {
            accept(&live, protocol, caller, peer, request)
        })
    };
    Router::new()
        .route("/api/v1/ws", route(Protocol::V1))
        .route("/api/v3/ws", route(Protocol::V3))
        .with_state(live)
}

fn accept(live: &Live, protocol: Protocol, caller: Caller, peer: Peer, mut request: Request) -> Response {
    let response = handshake(&request);
    if !response.status().is_informational() {
        return response;
    }
    let user_agent = request.headers().get(USER_AGENT).and_then(|value| value.to_str().ok());
    let user_agent = user_agent.map(|text| text.chars().take(MAX_USER_AGENT_CHARS).collect());
    let connection = Arc::new(Connection::new(protocol, caller, peer.address, user_agent));
    let upgrade = hyper::upgrade::on(&mut request);
    let line = request.extensions_mut().remove();
    live.shared.sockets.spawn(connection::serve(live.shared.clone(), connection, upgrade, line));
    response
}

/// The answer that switches protocols, or else a refusal.
pub(crate) fn handshake(request: &Request) -> Response {
    let mut response = match create_response_with_body(request, Body::empty) {
        Ok(response) => response,
        Err(error) => return (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
    };
    // A browser drops the socket unless the subprotocol that carried its token is selected.
    if let Some(Ok(mut offered)) = bearer_protocol(request.headers()).map(HeaderValue::from_bytes) {
        offered.set_sensitive(true);
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, offered);
    }
    response
}
