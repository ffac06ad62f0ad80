//! What the two ends must agree on below HTTP: the bytes in a WebSocket, and flow control.

use std::{future::ready, io, pin::Pin, time::Duration};

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt, TryStreamExt};
use hyper::rt::Executor;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        protocol::{Role, WebSocketConfig},
    },
};
use tokio_util::{
    io::{CopyToBytes, SinkWriter, StreamReader},
    sync::CancellationToken,
};

/// The most requests and sockets that one tunnel carries at a time.
pub const MAX_STREAMS: u32 = 256;
/// The most that the far end holds for one stream, and so the most that a download puts ahead of a token.
pub(crate) const STREAM_WINDOW: u32 = 256 << 10;
/// More than all streams together can fill, so those whose readers have stalled never hold up the rest.
pub(crate) const CONNECTION_WINDOW: u32 = 2 * MAX_STREAMS * STREAM_WINDOW;
/// As HTTP/2 counts it. A head far beyond its peer's limit ends the whole connection.
pub(crate) const MAX_HEAD_SIZE: u32 = 64 << 10;
/// Pings keep a proxy from closing a quiet tunnel, and find a dead one.
pub(crate) const PING_EVERY: Duration = Duration::from_secs(15);
pub(crate) const PING_PATIENCE: Duration = Duration::from_secs(20);

const BUFFER_SIZE: usize = 32 << 10;
/// A message holds one write, which is at most an HTTP/2 frame of 16 KiB and a few small ones.
const MAX_MESSAGE_SIZE: usize = 256 << 10;

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

pub(crate) type Pipe = TokioIo<Box<dyn Io>>;

/// The binary messages of a WebSocket whose handshake is done, as a stream of bytes.
pub(crate) async fn pipe(upgraded: impl Io, role: Role) -> Pipe {
    let config = WebSocketConfig::default()
        .read_buffer_size(BUFFER_SIZE)
        .write_buffer_size(BUFFER_SIZE)
        .max_frame_size(Some(MAX_MESSAGE_SIZE))
        .max_message_size(Some(MAX_MESSAGE_SIZE));
    let mut messages = WebSocketStream::from_raw_socket(upgraded, role, Some(config)).await.peekable();
    // An HTTP/2 server sends no ping until it has the preface, so the wait for that belongs to the dial.
    if role == Role::Client {
        Pin::new(&mut messages).peek().await;
    }
    let chunks = messages
        .try_filter_map(|message| ready(Ok(message.is_binary().then(|| message.into_data()))))
        .map_err(io::Error::other)
        .sink_map_err(io::Error::other)
        .with(|bytes: Bytes| ready(io::Result::Ok(Message::Binary(bytes))));
    TokioIo::new(Box::new(SinkWriter::new(StreamReader::new(CopyToBytes::new(chunks)))))
}

/// Runs a tunnel's tasks, and ends them all when the token is cancelled.
#[derive(Clone)]
pub(crate) struct Tasks(pub CancellationToken);

impl<F: Future<Output: Send> + Send + 'static> Executor<F> for Tasks {
    fn execute(&self, task: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}
