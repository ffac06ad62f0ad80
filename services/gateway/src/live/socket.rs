//! One WebSocket: writing out its outbox, reading its frames, the heartbeat and the close.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{FutureExt, SinkExt, StreamExt, future::BoxFuture};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use myelin_listener::Line;
use tokio::{
    io::AsyncWriteExt,
    time::{Instant, Interval, MissedTickBehavior},
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Error, Message,
        protocol::{
            CloseFrame, Role, WebSocketConfig,
            frame::{
                Frame,
                coding::{CloseCode, Data, OpCode},
            },
        },
    },
};

use super::{
    connection::Protocol,
    encode,
    outbox::{Ending, Outbox, PIECE_SIZE},
};
use crate::{dialect::v1::control::Signal, model::Time};

pub(super) const HEARTBEAT_MS: u64 = 10_000;
const MAX_FRAME_SIZE: usize = 1 << 20;
/// The buffer is resident for every idle socket, and clients send little.
const READ_BUFFER_SIZE: usize = 512;
/// Frames that are waiting go out in writes of about this size.
const WRITE_BATCH_SIZE: usize = 32 << 10;
/// How long a close may take.
const CLOSE_PATIENCE: Duration = Duration::from_secs(3);
/// A reader that overflowed has to work through the kernel's buffers before it learns why it was closed.
const OVERFLOW_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Socket {
    stream: WebSocketStream<TokioIo<Upgraded>>,
    line: Option<Arc<Line>>,
    /// The outbox was lent the line, and has not been asked for it yet.
    lending: bool,
    outbox: Arc<Outbox>,
    protocol: Protocol,
    heartbeat: Interval,
    /// Heartbeats since the last sign of life.
    silent_beats: u8,
    ping_due: bool,
    unflushed: bool,
    /// The last write found the kernel's buffer full.
    blocked: bool,
}

impl Socket {
    pub(super) async fn new(
        io: Upgraded,
        line: Option<Arc<Line>>,
        protocol: Protocol,
        outbox: Arc<Outbox>,
    ) -> Self {
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_SIZE)
            .write_buffer_size(WRITE_BATCH_SIZE)
            .max_write_buffer_size(2 * (WRITE_BATCH_SIZE + PIECE_SIZE))
            .max_frame_size(Some(MAX_FRAME_SIZE))
            .max_message_size(Some(MAX_FRAME_SIZE));
        let stream = WebSocketStream::from_raw_socket(TokioIo::new(io), Role::Server, Some(config)).await;
        let period = Duration::from_millis(HEARTBEAT_MS);
        let mut heartbeat = tokio::time::interval_at(Instant::now() + period, period);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            stream,
            line,
            lending: false,
            outbox,
            protocol,
            heartbeat,
            silent_beats: 0,
            ping_due: false,
            unflushed: false,
            blocked: false,
        }
    }

    /// Keeps writing until the client sends a frame.
    pub(super) async fn receive(&mut self) -> Result<Bytes, Ending> {
        poll_fn(|cx| {
            loop {
                if let Poll::Ready(ending) = self.poll_upkeep(cx) {
                    return Poll::Ready(Err(ending));
                }
                let Poll::Ready(received) = self.stream.poll_next_unpin(cx) else {
                    self.lend_line();
                    return Poll::Pending;
                };
                self.silent_beats = 0;
                match received {
                    Some(Ok(data @ (Message::Text(_) | Message::Binary(_)))) => {
                        return Poll::Ready(Ok(data.into_data()));
                    }
                    // The library has queued the answer.
                    Some(Ok(Message::Ping(_))) => self.unflushed = true,
                    Some(Ok(Message::Pong(_) | Message::Frame(_))) => {}
                    Some(Err(Error::Capacity(_))) => self.outbox.close(Ending::TooLarge),
                    Some(Ok(Message::Close(_)) | Err(_)) | None => self.outbox.close(Ending::Gone),
                }
            }
        })
        .await
    }

    /// Keeps writing until `work` is done. Nothing is read meanwhile, so frames are answered in order.
    pub(super) async fn wait_for(&mut self, mut work: BoxFuture<'_, ()>) -> Result<(), Ending> {
        poll_fn(|cx| {
            self.silent_beats = 0;
            match work.poll_unpin(cx) {
                Poll::Ready(()) => Poll::Ready(Ok(())),
                Poll::Pending => self.poll_upkeep(cx).map(Err),
            }
        })
        .await
    }

    /// Lets hubs write while this task sleeps, provided that it has no frame half written.
    fn lend_line(&mut self) {
        if let Some(line) = self.line.as_ref().filter(|_| !self.unflushed && !self.blocked) {
            self.outbox.lend(line.clone());
            self.lending = true;
        }
    }

    fn poll_upkeep(&mut self, cx: &mut Context<'_>) -> Poll<Ending> {
        if std::mem::take(&mut self.lending) {
            self.outbox.reclaim();
            // A hub may have left the rest of a write with the line.
            self.unflushed = true;
        }
        while self.heartbeat.poll_tick(cx).is_ready() {
            self.beat();
        }
        if let Poll::Ready(ending) = self.outbox.poll_ending(cx) {
            return Poll::Ready(ending);
        }
        match self.poll_write(cx) {
            Poll::Ready(Err(_)) => Poll::Ready(Ending::Gone),
            Poll::Ready(Ok(())) => Poll::Pending,
            Poll::Pending => {
                self.blocked = true;
                Poll::Pending
            }
        }
    }

    fn beat(&mut self) {
        self.outbox.check_stall();
        self.silent_beats = self.silent_beats.saturating_add(1);
        match (self.protocol, self.silent_beats) {
            (Protocol::V1, ..=2) => {
                let now = Time::now();
                self.outbox.push(encode(&Signal::Ping { nonce: now.0.to_string() }.at(now)));
            }
            (Protocol::V3, ..=1) => self.ping_due = true,
            _ => self.outbox.close(Ending::Silent),
        }
    }

    /// Feeds the socket all that waits, and flushes once.
    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        loop {
            // A flush that is under way finishes first, or the socket's buffer would grow behind it.
            if self.blocked {
                ready!(self.stream.poll_flush_unpin(cx))?;
                // The peer has read. Its answer to a ping may be held up by our own backlog.
                (self.blocked, self.silent_beats) = (false, 0);
            }
            ready!(self.stream.poll_ready_unpin(cx))?;
            let Some(message) = self.next_message() else { break };
            self.stream.start_send_unpin(message)?;
            self.unflushed = true;
        }
        if self.unflushed {
            ready!(self.stream.poll_flush_unpin(cx))?;
            self.unflushed = false;
        }
        Poll::Ready(Ok(()))
    }

    fn next_message(&mut self) -> Option<Message> {
        if std::mem::take(&mut self.ping_due) {
            return Some(Message::Ping(Bytes::new()));
        }
        let piece = self.outbox.take()?;
        let kind = if piece.first { Data::Text } else { Data::Continue };
        Some(Message::Frame(Frame::message(piece.bytes, OpCode::Data(kind), piece.last)))
    }

    pub(super) async fn close(&mut self, ending: Ending) {
        let (code, reason) = match (ending, self.protocol) {
            (Ending::Silent, Protocol::V3) => return,
            (Ending::Silent, Protocol::V1) => (CloseCode::Away, "no answer to the heartbeat"),
            (Ending::Overflow, _) => (CloseCode::Policy, "too far behind"),
            (Ending::Revoked | Ending::Refused, _) => (CloseCode::Policy, "the token is not valid"),
            (Ending::TooLarge, _) => (CloseCode::Size, "a frame may hold at most 1 MiB"),
            (Ending::Shutdown, _) => (CloseCode::Away, "the server is shutting down"),
            (Ending::Gone, _) => {
                // Sends the answer to the peer's close frame, if there was one.
                tokio::time::timeout(CLOSE_PATIENCE, self.stream.flush()).await.ok();
                return;
            }
        };
        let patience = if ending == Ending::Overflow { OVERFLOW_PATIENCE } else { CLOSE_PATIENCE };
        let frame = CloseFrame { code, reason: reason.into() };
        let outcome = tokio::time::timeout(patience, self.finish(frame)).await;
        tracing::debug!(?ending, clean = matches!(outcome, Ok(Ok(()))), "closed a socket");
    }

    async fn finish(&mut self, frame: CloseFrame) -> Result<(), Error> {
        poll_fn(|cx| self.poll_write(cx)).await?;
        self.stream.close(Some(frame)).await?;
        // Dropping a socket with unread input resets it, and the peer may then lose our last frames.
        let io = self.stream.get_mut();
        io.shutdown().await?;
        tokio::io::copy(io, &mut tokio::io::sink()).await?;
        Ok(())
    }
}
