//! A connection's wish to subscribe or to change its view, and what that needs from the engine.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use myelin_proto::WatchSessionRequest;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use ulid::Ulid;

use super::position::Position;
use crate::{
    dialect::v1::control::{Ack, AckPayload, Cursor, Subscriptions},
    error::{Code, Error},
    live::{
        encode,
        outbox::Outbox,
        view::{EntityView, EventView, Grades},
    },
};

pub(super) struct Join {
    pub id: Ulid,
    pub outbox: Arc<Outbox>,
    pub wish: Wish,
    pub done: oneshot::Sender<Result<(), Error>>,
    /// The session's global events that came while it waited, with their numbers. Sent at once, one could
    /// run ahead of the replay, and a client that took it for its cursor would skip those before it.
    pub held: Vec<(u64, Bytes)>,
}

impl Join {
    pub(super) fn new(
        id: Ulid,
        outbox: Arc<Outbox>,
        wish: Wish,
    ) -> (Self, oneshot::Receiver<Result<(), Error>>) {
        let (done, outcome) = oneshot::channel();
        (Self { id, outbox, wish, done, held: Vec::new() }, outcome)
    }

    pub(super) fn refuse(self, error: Error) {
        self.outbox.extend(self.held.into_iter().map(|(_, frame)| frame));
        self.done.send(Err(error)).ok();
    }
}

pub(in crate::live) enum Wish {
    V1 { wish: EventWish, receipt: Arc<Receipt> },
    V3 { view: EntityView, request_id: i64 },
}

#[derive(Default)]
pub(in crate::live) struct EventWish {
    pub view: EventView,
    /// The grades that the connection has had until now.
    pub earlier: Grades,
    pub cursor: Option<Cursor>,
    /// The last transcript batch that it has of each agent.
    pub since: BTreeMap<String, u64>,
}

impl EventWish {
    /// Whether it may be owed a reset or batches.
    fn needs_transcripts(&self) -> bool {
        let resumes = self.cursor.is_some() || !self.since.is_empty();
        self.view.grades.rise_above(&self.earlier) || (resumes && self.view.grades.graded().next().is_some())
    }
}

impl Wish {
    /// Whether a hub at this position can grant it without asking the engine.
    pub(super) fn is_met_at(&self, position: &Position) -> bool {
        let Self::V1 { wish, .. } = self else { return false };
        let at_head = |cursor: &Cursor| cursor.seq == position.seq && position.has_passed(cursor);
        wish.cursor.as_ref().is_none_or(at_head) && !wish.needs_transcripts()
    }

    pub(super) fn request(&self) -> WatchSessionRequest {
        let mut request = WatchSessionRequest::default();
        if let Self::V1 { wish, .. } = self {
            request.after_seq = wish.cursor.as_ref().map(|cursor| cursor.seq);
            if wish.needs_transcripts() {
                request.after_batch = wish.since.clone().into_iter().collect();
                request.recent_of = wish.view.grades.graded().cloned().collect();
            }
        }
        request
    }
}

/// The ack of a v1 frame that names any number of sessions. Whoever settles the last of them sends it. That
/// is usually a hub, so no live frame of that session comes between its replay and the ack.
pub(in crate::live) struct Receipt {
    request_id: String,
    is_hello: bool,
    outbox: Arc<Outbox>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    unsettled: usize,
    sessions: Subscriptions,
    failure: Option<Error>,
}

impl Receipt {
    pub(in crate::live) fn new(
        request_id: &str,
        is_hello: bool,
        sessions: usize,
        outbox: Arc<Outbox>,
    ) -> Arc<Self> {
        let tally = Mutex::new(Tally { unsettled: sessions + 1, ..Tally::default() });
        let receipt = Self { request_id: request_id.to_owned(), is_hello, outbox, tally };
        // A frame that names no session is acknowledged here.
        receipt.settle(|_| {});
        Arc::new(receipt)
    }

    pub(super) fn accept(&self, session_id: &str, cursor: Cursor, must_resync: bool) {
        self.settle(|tally| {
            tally.sessions.accepted.push(session_id.to_owned());
            tally.sessions.resync_required.extend(must_resync.then(|| session_id.to_owned()));
            tally.sessions.cursors.insert(session_id.to_owned(), cursor);
        });
    }

    pub(in crate::live) fn refuse(&self, session_id: &str, error: Error) {
        self.settle(|tally| match error.kind {
            Code::SessionNotFound => tally.sessions.not_found.push(session_id.to_owned()),
            _ => tally.failure = Some(error),
        });
    }

    fn settle(&self, record: impl FnOnce(&mut Tally)) {
        let mut tally = self.tally.lock();
        record(&mut tally);
        tally.unsettled -= 1;
        if tally.unsettled > 0 {
            return;
        }
        let Tally { sessions, failure, .. } = &*tally;
        let payload = if self.is_hello { sessions.as_hello() } else { AckPayload::Subscriptions(sessions) };
        let ack = Ack::success(&self.request_id, payload);
        self.outbox.push(encode(&match failure {
            Some(error) => ack.failed(error.code(), &error.message),
            None => ack,
        }));
    }
}
