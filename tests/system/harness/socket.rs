//! A WebSocket client that keeps every frame it is sent, and answers heartbeats.

use futures_util::{SinkExt, StreamExt};
use reqwest::{Method, StatusCode, Upgraded};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, handshake::client::generate_key, protocol::Role},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Api, within};

pub const V1: &str = "/api/v1/ws";
pub const V3: &str = "/api/v3/ws";

pub struct Socket {
    outgoing: mpsc::Sender<Message>,
    /// Closes with the connection.
    frames: watch::Receiver<Vec<Value>>,
    taken: usize,
    requests: u64,
    is_v1: bool,
    _pump: AbortOnDropHandle<()>,
}

impl Socket {
    pub async fn open(api: &Api, path: &str) -> Self {
        Self::try_open(api, path).await.unwrap()
    }

    /// The error has the status of a refusal, and none if the gateway is down.
    pub async fn try_open(api: &Api, path: &str) -> Result<Self, Option<StatusCode>> {
        let stream = Self::upgrade(api, path).await?;
        let ((outgoing, to_send), (received, frames)) = (mpsc::channel(16), watch::channel(Vec::new()));
        let pump = AbortOnDropHandle::new(tokio::spawn(pump(stream, to_send, received)));
        Ok(Self { outgoing, frames, taken: 0, requests: 0, is_v1: path == V1, _pump: pump })
    }

    /// A bare connection, which reads only when the test does.
    pub async fn upgrade(api: &Api, path: &str) -> Result<WebSocketStream<Upgraded>, Option<StatusCode>> {
        let request = (api.request(Method::GET, path).await)
            .header("connection", "upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", generate_key());
        let response = request.send().await.map_err(|_| None)?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(Some(response.status()));
        }
        let connection = response.upgrade().await.map_err(|_| None)?;
        Ok(WebSocketStream::from_raw_socket(connection, Role::Client, None).await)
    }

    /// Whatever is sent after the connection has closed is lost.
    pub async fn send(&self, text: impl ToString) {
        let _ = self.outgoing.send(Message::text(text.to_string())).await;
    }

    /// Sends a request in the socket's dialect. Returns its ack, or `None` if the connection closes first.
    pub async fn request(&mut self, kind: &str, mut payload: Value) -> Option<Value> {
        self.requests += 1;
        let id = if self.is_v1 { json!(self.requests.to_string()) } else { json!(self.requests) };
        if self.is_v1 {
            payload = json!({"payload": payload});
        }
        (payload["type"], payload["id"]) = (kind.into(), id.clone());
        self.send(payload).await;
        self.find(|frame| frame["type"] == "ack" && frame["id"] == id).await
    }

    /// The first frame, past or future, that is wanted. `None` if the connection closes without one.
    pub async fn find(&self, wanted: impl Fn(&Value) -> bool) -> Option<Value> {
        let mut frames = self.frames.clone();
        let frames = within("a frame", frames.wait_for(|frames| frames.iter().any(&wanted))).await.ok()?;
        frames.iter().find(|frame| wanted(frame)).cloned()
    }

    pub async fn first(&self, kind: &str) -> Value {
        let frame = self.find(|frame| frame["type"] == kind).await;
        frame.unwrap_or_else(|| panic!("the socket closed before any {kind}"))
    }

    /// The frames that came since the last call.
    pub fn take(&mut self) -> Vec<Value> {
        let new = self.frames.borrow()[self.taken..].to_vec();
        self.taken += new.len();
        new
    }

    pub fn is_open(&self) -> bool {
        self.frames.has_changed().is_ok()
    }

    pub async fn closed(&self) {
        self.find(|_| false).await;
    }
}

async fn pump(
    mut stream: WebSocketStream<Upgraded>,
    mut outgoing: mpsc::Receiver<Message>,
    frames: watch::Sender<Vec<Value>>,
) {
    loop {
        let message = tokio::select! {
            Some(message) = outgoing.recv() => message,
            received = stream.next() => {
                let Some(Ok(received)) = received else { return };
                let Message::Text(text) = received else { continue };
                let frame: Value = serde_json::from_str(&text).unwrap();
                if frame["type"] != "ping" {
                    frames.send_modify(|frames| frames.push(frame));
                    continue;
                }
                Message::text(json!({"type": "pong", "payload": frame["payload"]}).to_string())
            }
        };
        // A broken connection shows at the next read, after whatever the server had still sent.
        let _ = stream.send(message).await;
    }
}
