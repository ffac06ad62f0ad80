//! A hub's members and those about to join, kept in step with the engine's stream. All of it is synchronous.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    mem,
    sync::Arc,
};

use bytes::Bytes;
use myelin_proto::{ApiError, EVERY_AGENT, ErrorReason, SessionState, Snapshot, Update, WatchSessionRequest};
use tokio::sync::mpsc;
use ulid::Ulid;

use super::{
    join::{EventWish, Join, Wish},
    position::Position,
    render::{self, SnapshotFrames, UpdateFrames},
    unreachable_engine,
};
use crate::{
    dialect::{v1::control::ResyncReason, v3::control::Control},
    error::Code,
    live::{
        encode,
        outbox::{Ending, Outbox},
        view::View,
    },
};

/// As many as the engine holds notices.
const MAX_EXPECTED: usize = 1024;
/// Further members are left to their own tasks, so that a hub holds its thread for milliseconds at most.
const MAX_DIRECT_WRITES: usize = 1024;

struct Member {
    outbox: Arc<Outbox>,
    view: View,
    /// It has, or will get from this hub, every event with a higher number.
    began: u64,
}

type Members = HashMap<Ulid, Member>;

/// The request that is in flight.
enum Asked {
    /// What the members missed while there was no stream.
    CatchUp,
    /// For all those who want the same snapshot.
    Joins(Vec<Join>),
}

pub(in crate::live) struct Audience {
    session_id: String,
    members: Members,
    /// Absent before the first snapshot.
    position: Option<Position>,
    /// Absent while there is no stream.
    requests: Option<mpsc::Sender<WatchSessionRequest>>,
    /// The present stream has had a snapshot, so `position` is current.
    following: bool,
    asked: Option<Asked>,
    waiting: Vec<Join>,
    /// Global events that other connections have had and that this hub has yet to reach, with their numbers.
    /// A member that leaves first is given them.
    expected: VecDeque<(u64, Bytes)>,
}

impl Audience {
    pub(super) fn new(session_id: &str) -> Self {
        Self {
            session_id: session_id.to_owned(),
            members: Members::new(),
            position: None,
            requests: None,
            following: false,
            asked: None,
            waiting: Vec::new(),
            expected: VecDeque::new(),
        }
    }

    pub(super) fn view(&self, id: Ulid) -> Option<&View> {
        self.members.get(&id).map(|member| &member.view)
    }

    pub(super) fn resync(&self, reason: ResyncReason) -> Option<Bytes> {
        Some(render::resync(&self.session_id, self.position.as_ref()?, reason))
    }

    /// Takes over the delivery of one of the session's global events for those who get it in order from
    /// here. The test that it returns says who they are.
    pub(in crate::live) fn claim(&mut self, seq: u64, frame: &Bytes) -> impl Fn(Ulid) -> bool + use<'_> {
        let reached = self.position.as_ref().map_or(0, |position| position.seq);
        self.expected.retain(|(earlier, _)| *earlier > reached);
        if seq > reached {
            if self.expected.len() == MAX_EXPECTED {
                self.expected.pop_front();
            }
            self.expected.push_back((seq, frame.clone()));
        }
        let asked = match &mut self.asked {
            Some(Asked::Joins(joins)) => joins.as_mut_slice(),
            Some(Asked::CatchUp) | None => &mut [],
        };
        let (members, mut joining) = (&self.members, HashSet::new());
        for join in asked.iter_mut().chain(&mut self.waiting) {
            if matches!(join.wish, Wish::V1 { .. }) && !members.contains_key(&join.id) {
                join.held.push((seq, frame.clone()));
                joining.insert(join.id);
            }
        }
        move |id| members.get(&id).map_or_else(|| joining.contains(&id), |member| seq > member.began)
    }

    /// Whether no connection can have had an event that the hub has yet to reach.
    fn is_current(&self) -> bool {
        let last_news = self.expected.back().map_or(0, |(seq, _)| *seq);
        self.following && self.position.as_ref().is_some_and(|position| position.seq >= last_news)
    }

    pub(super) fn join(&mut self, join: Join) {
        let may_skip_engine = self.is_current() || self.members.contains_key(&join.id);
        match &self.position {
            Some(position) if may_skip_engine && join.wish.is_met_at(position) => {
                admit(&mut self.members, &self.session_id, position, join, None);
            }
            _ => {
                self.waiting.push(join);
                self.ask_next();
            }
        }
    }

    /// Refuses the connection's join, unless it has been granted.
    pub(super) fn give_up(&mut self, id: Ulid) {
        let mut joins: Vec<_> = self.waiting.extract_if(.., |join| join.id == id).collect();
        if let Some(Asked::Joins(asked)) = &mut self.asked {
            joins.extend(asked.extract_if(.., |join| join.id == id));
        }
        for join in joins {
            join.refuse(unreachable_engine());
        }
    }

    pub(super) fn leave(&mut self, id: Ulid) {
        self.give_up(id);
        if let (Some(Member { outbox, view: View::V1(_), .. }), Some(position)) =
            (self.members.remove(&id), &self.position)
        {
            let owed = self.expected.iter().filter(|(seq, _)| *seq > position.seq);
            outbox.extend(owed.map(|(_, frame)| frame.clone()));
        }
    }

    pub(super) fn connected(&mut self, requests: mpsc::Sender<WatchSessionRequest>) {
        self.requests = Some(requests);
        match &self.position {
            Some(position) if !self.members.is_empty() => {
                self.ask(catch_up_request(&self.members, position), Asked::CatchUp);
            }
            _ => self.ask_next(),
        }
    }

    pub(super) fn disconnected(&mut self, error: ApiError) {
        (self.requests, self.following) = (None, false);
        if let Some(Asked::Joins(joins)) = self.asked.take() {
            self.waiting.splice(..0, joins);
        }
        let session = self.session_id.as_str();
        match error.reason {
            // The engine stopped, the token was rotated, or this hub fell behind.
            ErrorReason::Unavailable | ErrorReason::Unauthenticated | ErrorReason::LimitReached => {
                tracing::debug!(session, %error, "lost a session's stream");
                return;
            }
            ErrorReason::SessionNotFound => self.dismiss_members(),
            _ => tracing::warn!(session, %error, "cannot watch a session"),
        }
        for join in self.waiting.drain(..) {
            join.refuse(error.clone().into());
        }
    }

    pub(in crate::live) fn dismiss_members(&mut self) {
        let resync = self.resync(ResyncReason::SessionRecreated);
        let msg = &format!("session {} no longer exists", self.session_id);
        for (_, member) in self.members.drain() {
            member.outbox.extend(match member.view {
                View::V1(_) => resync.clone(),
                View::V3(_) => Some(encode(&Control::Error { code: Code::SessionNotFound as u32, msg })),
            });
        }
    }

    /// Each member gets all its frames at once, so that they leave in one write.
    pub(super) fn publish(&mut self, updates: &[Update]) {
        let Some(position) = &mut self.position else { return };
        for event in updates.iter().filter_map(|update| update.event.as_ref()) {
            position.advance(event);
        }
        let frames = |update| UpdateFrames::new(&self.session_id, &position.epoch, update);
        let updates: Vec<_> = updates.iter().filter_map(frames).collect();
        let (mut out, mut scratch) = (Vec::new(), Vec::new());
        for (index, member) in self.members.values().enumerate() {
            for update in &updates {
                update.add_to(&mut out, &member.view);
            }
            if out.is_empty() {
                continue;
            }
            if index < MAX_DIRECT_WRITES {
                member.outbox.deliver(&mut out, &mut scratch);
            } else {
                member.outbox.extend(out.drain(..));
            }
        }
    }

    pub(super) fn answer(&mut self, snapshot: &Snapshot) {
        let blank = SessionState::default();
        let state = snapshot.state.as_ref().unwrap_or(&blank);
        let position = Position::of(state);
        let frames = SnapshotFrames::new(&self.session_id, &position, snapshot, state);
        match (self.asked.take(), &self.position) {
            (Some(Asked::Joins(joins)), _) => {
                for join in joins {
                    admit(&mut self.members, &self.session_id, &position, join, Some(&frames));
                }
            }
            (Some(Asked::CatchUp), Some(lost_at)) => {
                let same_log = position.has_passed(&lost_at.cursor());
                if !same_log {
                    self.expected.clear();
                }
                let continued = same_log && lost_at.is_continued_by(state);
                for member in self.members.values_mut() {
                    member.catch_up(&frames, lost_at, &position, continued);
                }
            }
            _ => {}
        }
        drop(frames);
        (self.position, self.following) = (Some(position), true);
        self.ask_next();
    }

    fn ask_next(&mut self) {
        if self.asked.is_some() || self.requests.is_none() {
            return;
        }
        let Some(request) = self.waiting.first().map(|join| join.wish.request()) else { return };
        let joins = self.waiting.extract_if(.., |join| join.wish.request() == request).collect();
        self.ask(request, Asked::Joins(joins));
    }

    fn ask(&mut self, request: WatchSessionRequest, asked: Asked) {
        self.asked = Some(asked);
        if let Some(requests) = &self.requests {
            // This fails only on a stream that has ended, and `disconnected` then queues the joins again.
            requests.try_send(WatchSessionRequest { session_id: self.session_id.clone(), ..request }).ok();
        }
    }
}

/// Sends what the join is owed and its ack, and switches its view, all at one point of the stream.
fn admit(
    members: &mut Members,
    session_id: &str,
    position: &Position,
    join: Join,
    frames: Option<&SnapshotFrames>,
) {
    let Join { id, outbox, wish, done, held } = join;
    let mut out = Vec::new();
    let mut began = members.get(&id).map_or(position.seq, |member| member.began);
    let view = match wish {
        Wish::V1 { wish, receipt } => {
            let in_step = frames.is_none_or(|frames| frames.add_v1(&mut out, &wish));
            if let Some(cursor) = wish.cursor.filter(|_| in_step) {
                began = began.min(cursor.seq);
            }
            let not_replayed = held.into_iter().filter(|(seq, _)| *seq <= began).map(|(_, frame)| frame);
            outbox.extend(not_replayed.chain(out));
            receipt.accept(session_id, position.cursor(), !in_step);
            View::V1(wish.view)
        }
        Wish::V3 { view, request_id } => {
            out.push(encode(&Control::done(request_id)));
            if let Some(frames) = frames {
                frames.add_present(&mut out, &view);
            }
            outbox.extend(out);
            View::V3(view)
        }
    };
    members.insert(id, Member { outbox, view, began });
    done.send(Ok(())).ok();
}

fn catch_up_request(members: &Members, lost_at: &Position) -> WatchSessionRequest {
    // A v1 connection can change its view while the stream is down, but it cannot raise a grade.
    let mut request = WatchSessionRequest::default();
    let mut recent_of = BTreeSet::new();
    for member in members.values() {
        match &member.view {
            View::V1(view) => {
                request.after_seq = Some(lost_at.seq);
                recent_of.extend(view.grades.graded().map(String::as_str));
            }
            View::V3(_) if request.from_turn.is_empty() => {
                request.from_turn = lost_at.open_turns();
                // A prompt that was withdrawn meanwhile may go with an older turn.
                recent_of.insert(EVERY_AGENT);
            }
            View::V3(_) => {}
        }
    }
    WatchSessionRequest { recent_of: recent_of.into_iter().map(str::to_owned).collect(), ..request }
}

impl Member {
    /// `continued` says whether the snapshot holds all that has changed.
    fn catch_up(&mut self, frames: &SnapshotFrames, lost_at: &Position, now: &Position, continued: bool) {
        let mut out = Vec::new();
        match &mut self.view {
            View::V1(view) => {
                let wish = EventWish {
                    view: mem::take(view),
                    cursor: Some(lost_at.cursor()),
                    ..EventWish::default()
                };
                if !frames.add_v1(&mut out, &wish) {
                    self.began = now.seq;
                }
                *view = wish.view;
                frames.add_statuses(&mut out, view);
            }
            View::V3(view) if continued => frames.add_catch_up(&mut out, view, lost_at),
            // v3 has no other way to send a client back to the history.
            View::V3(_) => self.outbox.close(Ending::Overflow),
        }
        self.outbox.extend(out);
    }
}
