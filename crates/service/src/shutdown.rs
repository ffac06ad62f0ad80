//! The signals that ask a process to stop.

use std::future::pending;
use std::{fs, io};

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
    /// Absent under `nohup`.
    hangup: Option<Signal>,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            terminate: unix::signal(SignalKind::terminate())?,
            interrupt: unix::signal(SignalKind::interrupt())?,
            hangup: (!hangup_is_ignored()).then(|| unix::signal(SignalKind::hangup())).transpose()?,
        })
    }

    /// Waits for the next signal. Dropping the future loses none.
    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
            Some(()) = async { self.hangup.as_mut()?.recv().await } => {}
        }
    }
}

/// Listening for a signal overrides the starter's wish to ignore it. Only Linux reveals that wish to safe code.
fn hangup_is_ignored() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask =
        status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (SignalKind::hangup().as_raw_value() - 1)) != 0)
}
