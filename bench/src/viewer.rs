//! A WebSocket that follows one session, reads all the time, and keeps a tally.

use std::{convert::Infallible, time::Instant};

use anyhow::{Context, Result, anyhow, bail};
use futures_util::{SinkExt, StreamExt};
use tokio::{net::TcpStream, sync::watch};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async_with_config,
    tungstenite::{Message, client::IntoClientRequest, protocol::WebSocketConfig},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    api::{Api, Session},
    bench::within,
    frames::{self, Dialect, Event},
};

/// The library's default is 128 KiB, which it clears before every read.
const READ_BUFFER_BYTES: usize = 8 << 10;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

pub(crate) struct Viewer {
    pub(crate) session: Session,
    seen: watch::Receiver<Seen>,
    _reading: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub(crate) struct Seen {
    /// Of all frames.
    pub(crate) bytes: usize,
    pub(crate) turns_ended: usize,
    /// Of the latest turn.
    pub(crate) text: String,
    /// For each piece of `text`, where it ends and when it came.
    pub(crate) arrivals: Vec<(usize, Instant)>,
    pub(crate) sessions_announced: usize,
    pub(crate) last_announced_at: Option<Instant>,
    is_subscribed: bool,
    is_in_turn: bool,
    failure: Option<String>,
}

impl Viewer {
    pub(crate) async fn join(api: &Api, session: Session, dialect: Dialect) -> Result<Self> {
        let mut request = (api.base.replacen("http", "ws", 1) + dialect.path()).into_client_request()?;
        request.headers_mut().insert("authorization", format!("Bearer {}", api.token).parse()?);
        let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES).max_frame_size(None);
        let connecting = connect_async_with_config(request, Some(config), true);
        let (mut socket, _) = within("a socket", connecting).await?.context("cannot open a socket")?;
        socket.send(Message::text(dialect.subscription(&session.id).to_string())).await?;

        let (tally, seen) = watch::channel(Seen::default());
        let reading = tokio::spawn(async move {
            let Err(error) = read(socket, &tally).await;
            tally.send_modify(|seen| seen.failure = Some(error.to_string()));
        });
        let viewer = Self { session, seen, _reading: AbortOnDropHandle::new(reading) };
        viewer.until("a subscription", |seen| seen.is_subscribed).await?;
        Ok(viewer)
    }

    /// The socket is not read while this is held.
    pub(crate) fn seen(&self) -> watch::Ref<'_, Seen> {
        self.seen.borrow()
    }

    pub(crate) async fn until(&self, what: &str, holds: impl Fn(&Seen) -> bool) -> Result<()> {
        let mut seen = self.seen.clone();
        let seen = within(what, seen.wait_for(|seen| seen.failure.is_some() || holds(seen))).await??;
        seen.failure.as_ref().map_or(Ok(()), |failure| Err(anyhow!("while waiting for {what}: {failure}")))
    }

    pub(crate) async fn until_turns(&self, count: usize) -> Result<()> {
        self.until("the end of a turn", |seen| seen.turns_ended >= count).await
    }
}

async fn read(mut socket: Socket, tally: &watch::Sender<Seen>) -> Result<Infallible> {
    loop {
        let text = match socket.next().await.context("the socket ended")?? {
            Message::Text(text) => text,
            Message::Close(reason) => bail!("the server closed the socket: {reason:?}"),
            _ => continue,
        };
        let events = frames::read(&text)?;
        if let [Event::Ping(answer)] = &events[..] {
            socket.send(Message::text(answer)).await?;
        }
        tally.send_if_modified(|seen| {
            seen.bytes += text.len();
            events.iter().for_each(|event| seen.add(event));
            !events.is_empty()
        });
    }
}

impl Seen {
    fn add(&mut self, event: &Event<'_>) {
        match event {
            Event::Subscribed => self.is_subscribed = true,
            Event::SessionCreated => {
                self.sessions_announced += 1;
                self.last_announced_at = Some(Instant::now());
            }
            Event::Text(text) => {
                self.text.push_str(text);
                self.arrivals.push((self.text.len(), Instant::now()));
            }
            // The transcript and v3 may repeat a turn in the same state.
            Event::TurnStarted if !self.is_in_turn => {
                self.is_in_turn = true;
                self.text.clear();
                self.arrivals.clear();
            }
            Event::TurnEnded if self.is_in_turn => {
                self.is_in_turn = false;
                self.turns_ended += 1;
            }
            Event::TurnStarted | Event::TurnEnded | Event::Ping(_) => {}
        }
    }
}
