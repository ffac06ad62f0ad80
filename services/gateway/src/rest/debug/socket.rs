//! The engine's events over a WebSocket. Each socket has a stream of its own, opened with its own credential,
//! so a slow reader misses events and a revoked one is closed.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use myelin_proto::{WatchEventsRequest, WatchEventsResponse};
use prost_reflect::{DynamicMessage, ReflectMessage};
use serde_json::json;
use tokio::time::{Instant, interval_at, timeout, timeout_at};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        protocol::{CloseFrame, Role, WebSocketConfig, frame::coding::CloseCode},
    },
};
use tonic::Streaming;

use super::{DESCRIPTORS, to_json};
use crate::{access::Caller, error::Error, live, rest::App};

const PING_EVERY: Duration = Duration::from_secs(10);
const PONG_PATIENCE: Duration = Duration::from_secs(20);
const CLOSE_PATIENCE: Duration = Duration::from_secs(1);
/// What a client sends is not even read.
const MAX_MESSAGE: usize = 4096;

type Socket = WebSocketStream<TokioIo<Upgraded>>;

pub(super) async fn accept(State(app): State<Arc<App>>, caller: Caller, mut request: Request) -> Response {
    let response = live::handshake(&request);
    if !response.status().is_informational() {
        return response;
    }
    // Before the answer, so that the client misses nothing that it causes afterwards.
    match caller.engine.debug().watch_events(WatchEventsRequest {}).await {
        Ok(events) => app.live.spawn_socket(serve(hyper::upgrade::on(&mut request), events.into_inner())),
        Err(status) => return Error::from(status).into_response(),
    }
    response
}

async fn serve(upgrade: OnUpgrade, events: Streaming<WatchEventsResponse>) {
    let Ok(io) = upgrade.await else { return };
    let config =
        WebSocketConfig::default().max_frame_size(Some(MAX_MESSAGE)).max_message_size(Some(MAX_MESSAGE));
    let mut socket = Socket::from_raw_socket(TokioIo::new(io), Role::Server, Some(config)).await;
    if let Some((code, reason)) = relay(&mut socket, events).await {
        let _ = timeout(CLOSE_PATIENCE, socket.close(Some(CloseFrame { code, reason: reason.into() }))).await;
    }
}

/// Gives the reason for closing, unless the client has gone.
async fn relay(
    socket: &mut Socket,
    mut events: Streaming<WatchEventsResponse>,
) -> Option<(CloseCode, &'static str)> {
    let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
    let mut deadline = Instant::now() + PONG_PATIENCE;
    loop {
        let exchange = async {
            let message = tokio::select! {
                biased;
                received = socket.next() => return Ok(received.and_then(Result::ok).ok_or(None)?.is_pong()),
                _ = pings.tick() => Some(Message::Ping(Default::default())),
                heard = events.message() => match heard {
                    Ok(Some(heard)) => frame(&heard),
                    _ => return Err(Some((CloseCode::Away, "the engine stopped, or the token was revoked"))),
                },
            };
            if let Some(message) = message {
                socket.send(message).await.or(Err(None))?;
            }
            Ok(false)
        };
        match timeout_at(deadline, exchange).await {
            Ok(Ok(true)) => deadline = Instant::now() + PONG_PATIENCE,
            Ok(Ok(false)) if Instant::now() < deadline => {}
            Ok(Err(ending)) => return ending,
            Ok(Ok(false)) | Err(_) => return Some((CloseCode::Normal, "no answer to the ping")),
        }
    }
}

/// Its `type` is the name of the event's kind.
fn frame(heard: &WatchEventsResponse) -> Option<Message> {
    let event = heard.event.as_ref()?;
    let mut reflected = DynamicMessage::new(DESCRIPTORS.get_message_by_name("myelin.v1.Event")?);
    reflected.transcode_from(event).ok()?;
    let kinds = reflected.descriptor().oneofs().find(|oneof| oneof.name() == "kind")?;
    let kind = kinds.fields().find(|field| reflected.has_field(field))?;
    let frame = json!({
        "type": kind.name(),
        "timestamp": event.at_ms,
        "session_id": heard.session_id,
        "event": to_json(&reflected).ok()?,
    });
    Some(Message::text(frame.to_string()))
}
