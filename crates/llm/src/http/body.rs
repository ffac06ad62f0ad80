//! A response body, read under an idle deadline and a size limit.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{Fuse, Stream, StreamExt};
use tokio::time::{Instant, Sleep, sleep, timeout};

use super::root_cause;
use crate::Error;

/// A stream wraps each token in some hundred bytes, so this is far above the limit on the answer itself.
const MAX_BODY_BYTES: usize = 256 << 20;
/// How long an error response may take over its text. Its status has already said what matters.
const EXCERPT_PATIENCE: Duration = Duration::from_secs(5);
/// A chunk that took longer than this to come is taken to be alone.
const BURST_GAP: Duration = Duration::from_micros(250);

type Chunks = Pin<Box<dyn Stream<Item = reqwest::Result<Bytes>> + Send + Sync>>;
/// A chunk, or `None` at the end of the body.
type Read = Result<Option<Bytes>, Error>;

pub(crate) struct Body {
    chunks: Fuse<Chunks>,
    received: usize,
    idle_timeout: Duration,
    waiting_since: Option<Instant>,
    /// The last chunk came with next to no wait, so more are probably right behind it.
    in_burst: bool,
    /// Never due after the real deadline. It is moved only when it fires early, not for each chunk.
    timer: Pin<Box<Sleep>>,
}

impl Body {
    pub(super) fn new(response: reqwest::Response, idle_timeout: Duration) -> Self {
        let chunks: Chunks = Box::pin(response.bytes_stream());
        let timer = Box::pin(sleep(idle_timeout));
        Self { chunks: chunks.fuse(), received: 0, idle_timeout, waiting_since: None, in_burst: false, timer }
    }

    /// Waits for the next chunk, for at most the idle timeout.
    pub(crate) async fn next(&mut self) -> Read {
        poll_fn(|cx| match self.poll_chunk(cx) {
            Poll::Pending => self.poll_idle(cx).map(Err),
            read => read,
        })
        .await
    }

    /// The next chunk, if it has already reached this machine.
    ///
    /// The connection's task hands over one chunk at a time however many it holds, so in a burst it
    /// is given a turn first. Not otherwise: a turn wakes a second worker thread, for every paced token.
    pub(crate) async fn next_if_arrived(&mut self) -> Option<Read> {
        let mut turn = pin!(tokio::task::yield_now());
        poll_fn(|cx| match self.poll_chunk(cx) {
            Poll::Ready(read) => Poll::Ready(Some(read)),
            Poll::Pending if self.in_burst => turn.as_mut().poll(cx).map(|()| None),
            Poll::Pending => Poll::Ready(None),
        })
        .await
    }

    /// The next chunk, unless `limit` passes first.
    pub(crate) async fn next_before(&mut self, mut limit: Pin<&mut Sleep>) -> Option<Read> {
        poll_fn(|cx| match self.poll_chunk(cx) {
            Poll::Ready(read) => Poll::Ready(Some(read)),
            Poll::Pending => limit.as_mut().poll(cx).map(|()| None),
        })
        .await
    }

    pub(crate) fn shorten_idle_timeout(&mut self, limit: Duration) {
        if limit < self.idle_timeout {
            self.idle_timeout = limit;
            self.timer.set(sleep(limit));
        }
    }

    /// Discards the rest of the body, giving up after `patience`.
    pub(crate) async fn drain(&mut self, patience: Duration) {
        let _ = timeout(patience, async { while let Ok(Some(_)) = self.next().await {} }).await;
    }

    /// The start of the body: about `limit` bytes, or as much as can be had.
    pub(super) async fn excerpt(mut self, limit: usize) -> Vec<u8> {
        let mut excerpt = Vec::new();
        let read = async {
            while excerpt.len() < limit
                && let Ok(Some(chunk)) = self.next().await
            {
                excerpt.extend_from_slice(&chunk);
            }
        };
        let _ = timeout(EXCERPT_PATIENCE, read).await;
        excerpt
    }

    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Read> {
        let chunk = ready!(self.chunks.poll_next_unpin(cx))
            .transpose()
            .map_err(|error| Error::connection(format!("the reply was cut off: {}", root_cause(error))))?;
        self.in_burst = self.waiting_since.take().is_none_or(|since| since.elapsed() < BURST_GAP);
        self.received += chunk.as_ref().map_or(0, Bytes::len);
        if self.received > MAX_BODY_BYTES {
            let message = format!("the reply's stream is longer than {} MiB", MAX_BODY_BYTES >> 20);
            return Poll::Ready(Err(Error::rejected(message)));
        }
        Poll::Ready(Ok(chunk))
    }

    fn poll_idle(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        let since = *self.waiting_since.get_or_insert_with(Instant::now);
        loop {
            ready!(self.timer.as_mut().poll(cx));
            let left = self.idle_timeout.saturating_sub(since.elapsed());
            if left.is_zero() {
                return Poll::Ready(silence(self.idle_timeout));
            }
            self.timer.set(sleep(left));
        }
    }
}

pub(super) fn silence(idle_timeout: Duration) -> Error {
    Error::connection(format!("the provider sent nothing for {idle_timeout:?}"))
}
