//! The signals that ask a process to stop.

use std::future::pending;
use std::io;

use tokio::signal::unix::{self, Signal, SignalKind};

/// Waits for SIGTERM, SIGINT or SIGHUP.
pub async fn signal() {
    match Signals::listen() {
        Ok(mut signals) => signals.next().await,
        Err(error) => {
            tracing::warn!(%error, "cannot listen for signals");
            pending().await
        }
    }
}

/// Every SIGTERM, SIGINT and SIGHUP from the moment it is made, for a process that counts them.
#[derive(Debug)]
pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            terminate: unix::signal(SignalKind::terminate())?,
            interrupt: unix::signal(SignalKind::interrupt())?,
            hangup: unix::signal(SignalKind::hangup())?,
        })
    }

    /// Waits for the next signal. Dropping the future loses none.
    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
            _ = self.hangup.recv() => {}
        }
    }
}
