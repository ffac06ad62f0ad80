//! Counting what is going on, for whoever waits for there to be nothing.

use std::time::Duration;

use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Gauge(watch::Sender<usize>);

/// Counts until it is dropped.
pub(crate) struct Hold(watch::Sender<usize>);

impl Gauge {
    pub(crate) fn hold(&self) -> Hold {
        self.0.send_modify(|count| *count += 1);
        Hold(self.0.clone())
    }

    /// Returns once nothing has been held for `period`.
    pub(crate) async fn idle_for(&self, period: Duration) {
        let mut count = self.0.subscribe();
        loop {
            let _ = count.wait_for(|count| *count == 0).await;
            if tokio::time::timeout(period, count.changed()).await.is_err() {
                return;
            }
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}
