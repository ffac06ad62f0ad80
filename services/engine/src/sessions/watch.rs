//! Following a session. Snapshots travel in the same queue as updates, which makes every join exact.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use futures_util::{Stream, StreamExt, stream};
use myelin_proto::{
    ApiError, EVERY_AGENT, ErrorReason, MAX_PAGE_TURNS, MAX_REPLAY, Snapshot, Update, Updates,
    WatchSessionRequest, WatchSessionResponse, snapshot, watch_session_response::Kind,
};
use myelin_store::Direction;
use prost::Message;
use tokio::sync::mpsc;
use tonic::Streaming;

use super::{Handle, actor::Actor, stopped};
use crate::{limits, storage_failed};

/// A watcher with more than either of these waiting is dropped.
const QUEUE_ROUNDS: usize = 1 << 16;
const QUEUE_BYTES: usize = 128 << 20;

enum Queued {
    Updates {
        updates: Vec<Update>,
        bytes: usize,
    },
    /// It still lacks what the store must add.
    Snapshot(Box<(Snapshot, WatchSessionRequest)>),
}

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    overflowed: AtomicBool,
}

struct Watcher {
    queue: mpsc::Sender<Queued>,
    backlog: Arc<Backlog>,
}

impl Watcher {
    /// False if the watcher is gone or too far behind.
    fn offer(&self, queued: Queued) -> bool {
        let bytes = if let Queued::Updates { bytes, .. } = queued { bytes } else { 0 };
        let taken = self.backlog.bytes.fetch_add(bytes, Ordering::Relaxed) <= QUEUE_BYTES
            && self.queue.try_send(queued).is_ok();
        self.backlog.overflowed.store(!taken, Ordering::Relaxed);
        taken
    }
}

#[derive(Default)]
pub(super) struct Watchers(Vec<Watcher>);

impl Watchers {
    pub(super) fn publish(&mut self, mut updates: Vec<Update>) {
        if updates.is_empty() || self.0.is_empty() {
            return;
        }
        let (bytes, mut left) = (updates.iter().map(Message::encoded_len).sum(), self.0.len());
        self.0.retain(|watcher| {
            left -= 1;
            let updates = if left == 0 { std::mem::take(&mut updates) } else { updates.clone() };
            watcher.offer(Queued::Updates { updates, bytes })
        });
    }

    pub(super) fn prune(&mut self) {
        self.0.retain(|watcher| !watcher.queue.is_closed());
    }

    pub(super) fn disconnect(&mut self) {
        self.0.clear();
    }
}

fn for_agent<T: Copy>(map: &HashMap<String, T>, agent_id: &str) -> Option<T> {
    map.get(agent_id).or_else(|| map.get(EVERY_AGENT)).copied()
}

impl Actor {
    fn queue_snapshot(&mut self, backlog: &Arc<Backlog>, request: WatchSessionRequest) {
        let state = self.core.timeline().state();
        let batches = state.agents.iter().filter_map(|agent| {
            let batches = self.journal.after(agent, for_agent(&request.after_batch, agent.id())?)?;
            Some((agent.id().to_owned(), snapshot::Batches { batches }))
        });
        let snapshot = Snapshot { batches: batches.collect(), state: Some(state.clone()), replay: None };
        let at = self.watchers.0.iter().position(|watcher| Arc::ptr_eq(&watcher.backlog, backlog));
        if let Some(at) =
            at.filter(|at| !self.watchers.0[*at].offer(Queued::Snapshot(Box::new((snapshot, request)))))
        {
            self.watchers.0.swap_remove(at);
        }
    }
}

struct Watch {
    session: Handle,
    /// `None` once the caller has closed its side.
    requests: Option<Streaming<WatchSessionRequest>>,
    queue: mpsc::Receiver<Queued>,
    backlog: Arc<Backlog>,
    /// One snapshot is made at a time, so that requests cannot fill the queue.
    snapshot_due: bool,
}

pub(crate) async fn watch(
    session: Handle,
    first: WatchSessionRequest,
    requests: Streaming<WatchSessionRequest>,
) -> Result<impl Stream<Item = Result<WatchSessionResponse, ApiError>>, ApiError> {
    let ((sender, queue), backlog) = (mpsc::channel(QUEUE_ROUNDS), Arc::<Backlog>::default());
    let watcher = Watcher { queue: sender, backlog: backlog.clone() };
    let join = move |actor: &mut Actor| {
        let backlog = watcher.backlog.clone();
        actor.watchers.0.push(watcher);
        actor.queue_snapshot(&backlog, first);
    };
    session.visit(join).await?;
    let watch = Watch { session, requests: Some(requests), queue, backlog, snapshot_due: true };
    Ok(stream::try_unfold(watch, |mut watch| async move {
        let kind = watch.next().await?;
        Ok(Some((WatchSessionResponse { kind: Some(kind) }, watch)))
    }))
}

impl Watch {
    async fn next(&mut self) -> Result<Kind, ApiError> {
        loop {
            let queued = match self.requests.as_mut().filter(|_| !self.snapshot_due) {
                None => self.queue.recv().await,
                Some(requests) => tokio::select! {
                    queued = self.queue.recv() => queued,
                    request = requests.next() => {
                        self.take(request.transpose()?).await?;
                        continue;
                    }
                },
            };
            return match queued {
                Some(Queued::Updates { updates, bytes }) => {
                    self.backlog.bytes.fetch_sub(bytes, Ordering::Relaxed);
                    Ok(Kind::Updates(Updates { updates }))
                }
                Some(Queued::Snapshot(parts)) => {
                    self.snapshot_due = false;
                    Box::pin(complete(&self.session, parts.0, parts.1)).await.map(Kind::Snapshot)
                }
                None if self.backlog.overflowed.load(Ordering::Relaxed) => Err(ApiError::new(
                    ErrorReason::LimitReached,
                    "the watcher fell too far behind; watch again",
                )),
                None => Err(stopped()),
            };
        }
    }

    async fn take(&mut self, request: Option<WatchSessionRequest>) -> Result<(), ApiError> {
        let Some(request) = request else {
            self.requests = None;
            return Ok(());
        };
        self.snapshot_due = true;
        let backlog = self.backlog.clone();
        self.session.visit(move |actor| actor.queue_snapshot(&backlog, request)).await
    }
}

async fn complete(
    session: &Handle,
    mut snapshot: Snapshot,
    request: WatchSessionRequest,
) -> Result<Snapshot, ApiError> {
    let state = snapshot.state.get_or_insert_default();
    let (position, last_seq) = (state.position, state.session.as_ref().map_or(0, |session| session.last_seq));
    for agent in &mut state.agents {
        if let Some(from) = for_agent(&request.from_turn, agent.id()) {
            let turns = from.max(agent.turn_count.saturating_sub(MAX_PAGE_TURNS))..agent.turn_count.max(1);
            session.add_turns(agent, position, turns, Direction::NewestFirst).await?;
        }
        if request.recent_of.iter().any(|id| id == agent.id() || id == EVERY_AGENT) {
            session.add_recent(agent, position).await?;
        }
    }
    if let Some(after) = request
        .after_seq
        .filter(|after| last_seq.checked_sub(*after).is_some_and(|missed| missed <= MAX_REPLAY))
    {
        let events =
            session.engine.store.numbered_events(&session.session_id, after, last_seq, limits::READ_BYTES);
        snapshot.replay = events.await.map_err(storage_failed)?.map(|events| snapshot::Events { events });
    }
    Ok(snapshot)
}
