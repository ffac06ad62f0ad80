//! Passes a command's output on to viewers at a bounded rate, skipping what does not fit.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use crate::text::head;
use crate::{Progress, Stream};

const INTERVAL: Duration = Duration::from_millis(50);
/// Viewers are sent the whole call again with each message, so a longer command waits that much longer.
const COMMAND_BYTES_PER_INTERVAL: usize = 4 << 10;
const MESSAGE_BYTES: usize = 16 << 10;
/// How long a finished command waits for room for its last messages.
const LAST_WAIT: Duration = Duration::from_millis(250);
const SKIP_MARK: &str = "\n[…]\n";

pub(super) struct Throttle {
    sender: mpsc::Sender<Progress>,
    /// At most one message per stream, oldest first.
    waiting: Vec<Waiting>,
    interval: Duration,
    next_send: Instant,
}

struct Waiting {
    progress: Progress,
    is_full: bool,
}

impl Throttle {
    pub(super) fn new(sender: mpsc::Sender<Progress>, command: &str) -> Self {
        let interval = INTERVAL * command.len().div_ceil(COMMAND_BYTES_PER_INTERVAL) as u32;
        Self { sender, waiting: Vec::new(), interval, next_send: Instant::now() }
    }

    pub(super) fn push(&mut self, stream: Stream, text: &str) {
        if text.is_empty() {
            return;
        }
        let index = self.waiting.iter().position(|waiting| waiting.progress.stream == stream);
        let Waiting { progress, is_full } = match index {
            Some(index) => &mut self.waiting[index],
            None => self
                .waiting
                .push_mut(Waiting { progress: Progress { stream, text: String::new() }, is_full: false }),
        };
        if !*is_full {
            let fitting = head(text, MESSAGE_BYTES - progress.text.len());
            *is_full = fitting.len() < text.len();
            progress.text.extend([fitting, if *is_full { SKIP_MARK } else { "" }]);
        }
        if Instant::now() >= self.next_send {
            self.send();
        }
    }

    /// Resolves when it is time to call `send`.
    pub(super) async fn due(&self) {
        if self.waiting.is_empty() {
            std::future::pending().await
        }
        sleep_until(self.next_send).await;
    }

    /// Sends the oldest waiting message if the receiver has room.
    pub(super) fn send(&mut self) {
        self.next_send = Instant::now() + self.interval;
        if !self.waiting.is_empty()
            && let Ok(permit) = self.sender.try_reserve()
        {
            permit.send(self.waiting.remove(0).progress);
        }
    }

    pub(super) async fn finish(self) {
        for waiting in self.waiting {
            let _ = timeout(LAST_WAIT, self.sender.send(waiting.progress)).await;
        }
    }
}
