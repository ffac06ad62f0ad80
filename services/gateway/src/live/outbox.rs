//! The frames that wait to be written to one socket, bounded in bytes.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use bytes::Bytes;
use myelin_listener::{Line, Offer};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_tungstenite::tungstenite::protocol::frame::{
    FrameHeader,
    coding::{Data, OpCode},
};

/// A reader with more than this waiting must keep reading.
const SOFT_LIMIT: usize = 4 << 20;
/// For how long it may read nothing.
const STALL_LIMIT: Duration = Duration::from_secs(5);
/// No reader has more than this waiting, except for one frame that came to an empty outbox.
const HARD_LIMIT: usize = 64 << 20;
/// Longer frames leave in fragments. That keeps the socket's own buffer small, and shows a slow reader's
/// progress through a large frame.
pub(super) const PIECE_SIZE: usize = 64 << 10;
/// Room for this many frames is kept when the queue is empty.
const IDLE_CAPACITY: usize = 16;

/// Why a connection ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// The reader fell too far behind.
    Overflow,
    /// It did not answer the heartbeat.
    Silent,
    /// Its credential stopped being valid.
    Revoked,
    /// Its hello held a wrong token.
    Refused,
    /// It sent a frame over the limit.
    TooLarge,
    Shutdown,
    /// It closed the socket, or the socket broke.
    Gone,
}

/// A frame, or a fragment of one.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub bytes: Bytes,
    pub first: bool,
    pub last: bool,
}

#[derive(Default)]
pub(super) struct Outbox(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    frames: VecDeque<Bytes>,
    bytes: usize,
    /// Part of the front frame has left, so the rest must follow.
    begun: bool,
    /// Since when the queue has been over the soft limit with nothing taken from it.
    stalled_since: Option<Instant>,
    ending: Option<Ending>,
    writer: Option<Waker>,
    /// Present while the writer sleeps with everything flushed.
    line: Option<Arc<Line>>,
}

impl Outbox {
    pub(super) fn push(&self, frame: Bytes) {
        self.extend([frame]);
    }

    /// Never waits. A closed outbox takes nothing, and one that overflows closes.
    pub(super) fn extend(&self, frames: impl IntoIterator<Item = Bytes>) {
        self.change(|queue| {
            for frame in frames {
                if queue.bytes > 0 && queue.bytes + frame.len() > HARD_LIMIT {
                    queue.close(Ending::Overflow);
                }
                if queue.ending.is_some() {
                    return;
                }
                queue.append(frame);
            }
            queue.check_stall();
        });
    }

    /// Like `extend`, but writes to an idle socket at once, which costs less than waking its task.
    pub(super) fn deliver(&self, frames: &mut Vec<Bytes>, scratch: &mut Vec<u8>) {
        let mut queue = self.0.lock();
        let offer = queue.offer(frames, scratch);
        let writer = queue.writer.take_if(|_| offer == Offer::Begun);
        drop(queue);
        if offer == Offer::Declined {
            self.extend(frames.drain(..));
        }
        frames.clear();
        if let Some(writer) = writer {
            writer.wake();
        }
    }

    pub(super) fn lend(&self, line: Arc<Line>) {
        let mut queue = self.0.lock();
        queue.line = queue.ending.is_none().then_some(line);
    }

    pub(super) fn reclaim(&self) {
        self.0.lock().line = None;
    }

    /// How many bytes wait.
    pub(super) fn backlog(&self) -> usize {
        self.0.lock().bytes
    }

    /// Catches a stall while no frames come.
    pub(super) fn check_stall(&self) {
        self.change(Queue::check_stall);
    }

    /// The first ending given stands.
    pub(super) fn close(&self, ending: Ending) {
        self.change(|queue| queue.close(ending));
    }

    /// Queues a frame that explains the ending.
    pub(super) fn push_farewell(&self, frame: Bytes) {
        self.0.lock().append(frame);
    }

    /// Also wakes the task when there is a frame again. Call it before taking any.
    pub(super) fn poll_ending(&self, cx: &Context<'_>) -> Poll<Ending> {
        let mut queue = self.0.lock();
        if let Some(ending) = queue.ending {
            return Poll::Ready(ending);
        }
        queue.writer.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
        Poll::Pending
    }

    pub(super) fn take(&self) -> Option<Piece> {
        let queue = &mut *self.0.lock();
        let front = queue.frames.front_mut()?;
        let (first, last) = (!queue.begun, front.len() <= PIECE_SIZE);
        let bytes = if last { queue.frames.pop_front()? } else { front.split_to(PIECE_SIZE) };
        queue.begun = !last;
        queue.bytes -= bytes.len();
        queue.stalled_since = None;
        if queue.frames.is_empty() {
            queue.frames.shrink_to(IDLE_CAPACITY);
        }
        Some(Piece { bytes, first, last })
    }

    /// A writer that has frames waiting is woken by its socket, and needs to hear only of an ending.
    fn change(&self, change: impl FnOnce(&mut Queue)) {
        let mut queue = self.0.lock();
        let was_empty = queue.frames.is_empty();
        change(&mut queue);
        let wake = queue.ending.is_some() || (was_empty && !queue.frames.is_empty());
        let writer = queue.writer.take_if(|_| wake);
        drop(queue);
        if let Some(writer) = writer {
            writer.wake();
        }
    }
}

impl Queue {
    fn offer(&mut self, frames: &[Bytes], wire: &mut Vec<u8>) -> Offer {
        let fits = self.frames.is_empty() && frames.iter().map(Bytes::len).sum::<usize>() <= PIECE_SIZE;
        let Some(line) = self.line.as_ref().filter(|_| fits) else { return Offer::Declined };
        let header = FrameHeader { opcode: OpCode::Data(Data::Text), ..FrameHeader::default() };
        wire.clear();
        for frame in frames.iter().filter(|frame| !frame.is_empty()) {
            if header.format(frame.len() as u64, wire).is_err() {
                return Offer::Declined;
            }
            wire.extend_from_slice(frame);
        }
        let offer = line.offer(wire);
        if offer == Offer::Begun {
            self.line = None;
        }
        offer
    }

    fn append(&mut self, frame: Bytes) {
        if !frame.is_empty() {
            self.bytes += frame.len();
            self.frames.push_back(frame);
        }
    }

    fn check_stall(&mut self) {
        if self.bytes > SOFT_LIMIT
            && self.stalled_since.get_or_insert_with(Instant::now).elapsed() > STALL_LIMIT
        {
            self.close(Ending::Overflow);
        }
    }

    fn close(&mut self, ending: Ending) {
        if self.ending.is_some() {
            return;
        }
        (self.ending, self.line) = (Some(ending), None);
        if !matches!(ending, Ending::Refused | Ending::TooLarge | Ending::Shutdown) {
            self.frames.truncate(self.begun.into());
            self.frames.shrink_to_fit();
            self.bytes = self.frames.front().map_or(0, Bytes::len);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        iter,
        sync::atomic::{AtomicUsize, Ordering},
        task::Wake,
    };

    use tokio::{
        io::AsyncReadExt,
        net::{TcpListener, TcpStream},
    };

    use super::*;

    fn frame(size: usize) -> Bytes {
        vec![b'x'; size].into()
    }

    fn ending(outbox: &Outbox) -> Poll<Ending> {
        outbox.poll_ending(&Context::from_waker(Waker::noop()))
    }

    fn drain(outbox: &Outbox) -> Vec<(usize, bool, bool)> {
        iter::from_fn(|| outbox.take()).map(|piece| (piece.bytes.len(), piece.first, piece.last)).collect()
    }

    /// Makes a stall that has begun look older than the limit.
    fn age(outbox: &Outbox) {
        if let Some(since) = &mut outbox.0.lock().stalled_since {
            *since -= STALL_LIMIT * 2;
        }
    }

    #[test]
    fn a_long_frame_leaves_in_fragments_and_in_order() {
        let outbox = Outbox::default();
        outbox.extend([frame(3), frame(2 * PIECE_SIZE + 1), frame(PIECE_SIZE)]);
        let long = [(PIECE_SIZE, true, false), (PIECE_SIZE, false, false), (1, false, true)];
        assert_eq!(drain(&outbox), [&[(3, true, true)][..], &long, &[(PIECE_SIZE, true, true)]].concat());
    }

    #[test]
    fn a_reader_that_makes_progress_survives_a_large_backlog() {
        let outbox = Outbox::default();
        for large in iter::repeat_n(frame(8 << 20), 5) {
            outbox.push(large);
            age(&outbox);
            outbox.take();
        }
        outbox.check_stall();
        assert_eq!(ending(&outbox), Poll::Pending);
    }

    #[test]
    fn a_stall_matters_only_over_the_soft_limit() {
        for (size, expected) in [(SOFT_LIMIT, Poll::Pending), (SOFT_LIMIT + 1, Poll::Ready(Ending::Overflow))]
        {
            let outbox = Outbox::default();
            outbox.push(frame(size));
            age(&outbox);
            outbox.check_stall();
            assert_eq!(ending(&outbox), expected);
        }
    }

    #[test]
    fn an_overflow_keeps_only_the_rest_of_the_frame_that_has_begun() {
        let outbox = Outbox::default();
        outbox.extend([frame(PIECE_SIZE + 7), frame(5)]);
        outbox.take();
        outbox.extend(iter::repeat_n(frame(1 << 20), HARD_LIMIT >> 20));
        outbox.push(frame(9));
        outbox.push_farewell(frame(2));
        assert_eq!(ending(&outbox), Poll::Ready(Ending::Overflow));
        assert_eq!(drain(&outbox), [(7, false, true), (2, true, true)]);
    }

    #[test]
    fn an_empty_outbox_takes_a_frame_of_any_size() {
        let outbox = Outbox::default();
        outbox.push(frame(HARD_LIMIT + 1));
        assert_eq!(ending(&outbox), Poll::Pending);
    }

    #[test]
    fn a_revoked_reader_gets_nothing_more_but_a_shutdown_delivers_what_waits() {
        for (why, delivered) in [(Ending::Revoked, 0), (Ending::Shutdown, 1)] {
            let outbox = Outbox::default();
            outbox.push(frame(1));
            outbox.close(why);
            outbox.close(Ending::Gone);
            assert_eq!((ending(&outbox), drain(&outbox).len()), (Poll::Ready(why), delivered));
        }
    }

    #[tokio::test]
    async fn a_delivery_skips_the_queue_only_while_it_is_empty_open_and_lent_the_line() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let line = Arc::new(Line::new(listener.accept().await.unwrap().0));
        let outbox = Outbox::default();
        let deliver = |size| outbox.deliver(&mut vec![frame(size)], &mut Vec::new());
        outbox.lend(line.clone());
        deliver(1);
        outbox.push(frame(2));
        deliver(3);
        assert_eq!(drain(&outbox), [(2, true, true), (3, true, true)]);
        outbox.reclaim();
        deliver(4);
        assert_eq!(drain(&outbox), [(4, true, true)]);
        outbox.lend(line.clone());
        outbox.close(Ending::Revoked);
        deliver(5);
        outbox.lend(line);
        deliver(6);

        let mut received = Vec::new();
        client.read_to_end(&mut received).await.unwrap();
        assert_eq!(received, [0x81, 1, b'x']);
    }

    #[test]
    fn the_writer_is_woken_by_the_first_frame_and_by_the_ending() {
        struct Count(AtomicUsize);
        impl Wake for Count {
            fn wake(self: Arc<Self>) {
                self.0.fetch_add(1, Ordering::Relaxed);
            }
        }
        let count = Arc::new(Count(AtomicUsize::new(0)));
        let (outbox, waker) = (Outbox::default(), Waker::from(count.clone()));
        let wakes_after = |change: &dyn Fn()| {
            assert!(outbox.poll_ending(&Context::from_waker(&waker)).is_pending());
            change();
            count.0.load(Ordering::Relaxed)
        };
        assert_eq!(wakes_after(&|| outbox.push(frame(1))), 1);
        assert_eq!(wakes_after(&|| outbox.push(frame(1))), 1);
        assert_eq!(wakes_after(&|| outbox.close(Ending::Silent)), 2);
    }
}
