//! What the follower and the queries know of each other.

use std::time::Duration;

use myelin_proto::IndexState;
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};

use crate::index::Snapshot;

/// How long a query waits for changes that have arrived to be committed.
const COMMIT_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Shared {
    pub(crate) status: watch::Sender<Status>,
    /// A query is waiting for a commit.
    pub(crate) wanted: Notify,
    /// A query could not read the index.
    pub(crate) suspect: Notify,
}

#[derive(Clone, Default)]
pub(crate) struct Status {
    pub(crate) snapshot: Option<Snapshot>,
    pub(crate) phase: Phase,
    /// How many responses have brought changes, and how many of those are in the snapshot.
    pub(crate) received: u64,
    pub(crate) committed: u64,
    pub(crate) degraded: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Phase {
    /// It is not known yet how far behind the index is.
    #[default]
    Connecting,
    Building {
        total_sessions: u64,
    },
    Following,
}

impl Shared {
    /// The index with all that had arrived when this was called, unless that takes too long.
    pub(crate) async fn fresh(&self) -> (Option<Snapshot>, IndexState) {
        let mut status = self.status.subscribe();
        let Status { received: arrived, committed, phase, .. } = *status.borrow();
        if phase == Phase::Following && committed < arrived {
            self.wanted.notify_one();
        }
        let is_settled = |status: &Status| match status.phase {
            _ if status.degraded.is_some() => true,
            Phase::Connecting => false,
            Phase::Building { .. } => true,
            Phase::Following => status.committed >= arrived,
        };
        let _ = timeout(COMMIT_PATIENCE, status.wait_for(is_settled)).await;
        let status = status.borrow();
        (status.snapshot.clone(), IndexState { stale: status.committed < arrived, ..status.state() })
    }
}

impl Status {
    pub(crate) fn state(&self) -> IndexState {
        let indexed_sessions = self.snapshot.as_ref().map_or(0, Snapshot::sessions);
        IndexState {
            building: self.phase != Phase::Following,
            indexed_sessions,
            total_sessions: match self.phase {
                Phase::Building { total_sessions } => total_sessions.max(indexed_sessions),
                Phase::Connecting | Phase::Following => indexed_sessions,
            },
            documents: self.snapshot.as_ref().map_or(0, Snapshot::documents),
            stale: false,
            degraded: self.degraded.clone(),
        }
    }
}
