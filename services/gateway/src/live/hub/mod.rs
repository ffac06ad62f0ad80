//! One hub for each watched session: one stream from the engine, shared by all its subscribers.
//!
//! Joining is in-band. A subscriber that needs state puts a request on the stream, and the hub seats it
//! when the engine's snapshot comes back. The snapshot covers exactly the updates before it, so nothing
//! is buffered, missed or doubled.

mod audience;
mod join;
mod position;
mod render;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::poll_immediate;
use myelin_proto::{
    ApiError, ErrorReason, Update, Updates, WatchSessionResponse, watch_session_response::Kind,
};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Status, Streaming};
use ulid::Ulid;

pub(super) use self::join::{EventWish, Receipt, Wish};
use self::{audience::Audience, join::Join};
use super::{
    Backoff,
    outbox::Outbox,
    view::{EventView, View},
};
use crate::{
    dialect::v1::control::ResyncReason,
    engine::Upstream,
    error::{Code, Error},
};

/// How long a subscription waits for an engine that is away.
const JOIN_PATIENCE: Duration = Duration::from_secs(10);

/// How many waiting responses a hub that is behind takes at once.
const MAX_GATHERED: usize = 256;

pub(super) struct Hubs {
    upstream: Upstream,
    by_session: Mutex<HashMap<String, Weak<Hub>>>,
}

impl Hubs {
    pub(super) fn new(upstream: Upstream) -> Arc<Self> {
        Arc::new(Self { upstream, by_session: Mutex::default() })
    }

    pub(super) fn find(&self, session_id: &str) -> Option<Arc<Hub>> {
        self.by_session.lock().get(session_id)?.upgrade()
    }

    /// Starts the session's hub if it has none.
    pub(super) fn seat(self: &Arc<Self>, session_id: &str, id: Ulid, outbox: Arc<Outbox>) -> Seat {
        let mut by_session = self.by_session.lock();
        let hub = by_session.get(session_id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let stage =
                Arc::new(Stage { audience: Mutex::new(Audience::new(session_id)), joined: Notify::new() });
            let follower = AbortOnDropHandle::new(tokio::spawn(follow(stage.clone(), self.upstream.clone())));
            let hub = Arc::new(Hub {
                session_id: session_id.into(),
                hubs: self.clone(),
                stage,
                _follower: follower,
            });
            by_session.insert(session_id.into(), Arc::downgrade(&hub));
            hub
        });
        Seat { hub, id, outbox }
    }
}

/// Lives for as long as someone has a seat.
pub(super) struct Hub {
    session_id: String,
    hubs: Arc<Hubs>,
    stage: Arc<Stage>,
    _follower: AbortOnDropHandle<()>,
}

/// What a hub shares with the task that follows the engine.
struct Stage {
    audience: Mutex<Audience>,
    joined: Notify,
}

impl Hub {
    pub(super) fn audience(&self) -> MutexGuard<'_, Audience> {
        self.stage.audience.lock()
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        let mut by_session = self.hubs.by_session.lock();
        // A new hub may have taken the entry already.
        if by_session.get(&self.session_id).is_some_and(|hub| hub.strong_count() == 0) {
            by_session.remove(&self.session_id);
        }
    }
}

/// A connection's place at a hub. It gets frames once it has joined, and until it is dropped.
pub(super) struct Seat {
    hub: Arc<Hub>,
    id: Ulid,
    outbox: Arc<Outbox>,
}

impl Seat {
    /// Subscribes, or changes the view. On success the replay and the ack are in the outbox. On failure
    /// the view is as it was.
    pub(super) async fn join(&self, wish: Wish) -> Result<(), Error> {
        let (join, mut outcome) = Join::new(self.id, self.outbox.clone(), wish);
        self.hub.audience().join(join);
        self.hub.stage.joined.notify_one();
        let outcome = match tokio::time::timeout(JOIN_PATIENCE, &mut outcome).await {
            Ok(outcome) => outcome,
            Err(_) => {
                self.hub.audience().give_up(self.id);
                outcome.await
            }
        };
        outcome.unwrap_or_else(|_| Err(unreachable_engine()))
    }

    pub(super) fn has_joined(&self) -> bool {
        self.hub.audience().view(self.id).is_some()
    }

    /// A blank one before a v1 connection has joined.
    pub(super) fn event_view(&self) -> EventView {
        match self.hub.audience().view(self.id) {
            Some(View::V1(view)) => view.clone(),
            Some(View::V3(_)) | None => EventView::default(),
        }
    }

    /// Tells a v1 connection whose outbox overflowed where the session stands.
    pub(super) fn demand_resync(&self) {
        if let Some(frame) = self.hub.audience().resync(ResyncReason::BufferOverflow) {
            self.outbox.push_farewell(frame);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.hub.audience().leave(self.id);
    }
}

fn unreachable_engine() -> Error {
    Error::new(Code::Internal, "the engine cannot be reached; try again")
}

async fn follow(stage: Arc<Stage>, upstream: Upstream) {
    let mut backoff = Backoff::default();
    loop {
        let Err(error) = watch(&stage, &upstream, &mut backoff).await;
        let vanished = error.reason == ErrorReason::SessionNotFound;
        stage.audience.lock().disconnected(error);
        if vanished {
            stage.joined.notified().await;
        } else {
            backoff.pause().await;
        }
    }
}

async fn watch(
    stage: &Stage,
    upstream: &Upstream,
    backoff: &mut Backoff,
) -> Result<std::convert::Infallible, ApiError> {
    let unavailable = |message: String| ApiError::new(ErrorReason::Unavailable, message);
    let engine = upstream.as_gateway().await.map_err(|error| unavailable(error.message))?;
    // The audience has one request in flight at a time.
    let (requests, outgoing) = mpsc::channel(1);
    stage.audience.lock().connected(requests);
    let mut responses = engine.sessions().watch_session(ReceiverStream::new(outgoing)).await?.into_inner();
    let mut next = responses.message().await;
    while let Some(response) = next? {
        let ahead = match response.kind {
            Some(Kind::Updates(Updates { mut updates })) => {
                let ahead = gather(&mut responses, &mut updates).await;
                stage.audience.lock().publish(&updates);
                ahead
            }
            Some(Kind::Snapshot(snapshot)) => {
                *backoff = Backoff::default();
                stage.audience.lock().answer(&snapshot);
                None
            }
            None => None,
        };
        next = if let Some(ahead) = ahead { ahead } else { responses.message().await };
    }
    Err(unavailable("the engine ended the stream".into()))
}

/// Adds the updates that have arrived too, so that they share one write to each member. If something else has
/// arrived behind them, it returns that.
async fn gather(
    responses: &mut Streaming<WatchSessionResponse>,
    updates: &mut Vec<Update>,
) -> Option<Result<Option<WatchSessionResponse>, Status>> {
    for _ in 1..MAX_GATHERED {
        match poll_immediate(responses.message()).await? {
            Ok(Some(WatchSessionResponse { kind: Some(Kind::Updates(more)) })) => {
                updates.extend(more.updates)
            }
            other => return Some(other),
        }
    }
    None
}
