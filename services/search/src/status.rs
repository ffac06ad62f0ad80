//! What the follower and the queries know of each other.

use std::{sync::Arc, time::Duration};

use myelin_proto::IndexState;
use myelin_service::telemetry::metrics;
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};

use crate::index::Snapshot;

/// How long a query waits for earlier changes to arrive and be committed.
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
    /// The feed's numbers for the last change that has arrived, and for the last that is in the snapshot.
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
    pub(crate) fn publish_metrics(self: &Arc<Self>) {
        let gauge = |name, description, read: fn(&Status) -> u64| {
            let shared = Arc::downgrade(self);
            metrics::gauge(name, description, move || Some(read(&shared.upgrade()?.status.borrow().clone())));
        };
        gauge("myelin.index.following", "1 while the index keeps up with the engine's feed", |status| {
            (status.phase == Phase::Following).into()
        });
        gauge("myelin.index.lag", "Changes that have arrived and are not in the index yet", |status| {
            status.received.saturating_sub(status.committed)
        });
        gauge("myelin.index.documents", "Passages in the index", |status| status.state().documents);
    }

    /// The index with every change up to the number `head`, or else marked as stale.
    pub(crate) async fn fresh(&self, head: u64) -> (Option<Snapshot>, IndexState) {
        let mut status = self.status.subscribe();
        let is_settled = |status: &Status| match status.phase {
            _ if status.degraded.is_some() => true,
            Phase::Connecting => false,
            Phase::Building { .. } => true,
            Phase::Following => {
                if status.committed < head && head <= status.received {
                    self.wanted.notify_one();
                }
                status.committed >= head
            }
        };
        let _ = timeout(COMMIT_PATIENCE, status.wait_for(is_settled)).await;
        let status = status.borrow();
        (status.snapshot.clone(), IndexState { stale: status.committed < head, ..status.state() })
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
