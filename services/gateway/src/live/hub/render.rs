//! Turns updates and snapshots into each member's frames. A frame is encoded only if some member wants
//! it, and then once for all of them.

use std::cell::OnceCell;

use bytes::Bytes;
use myelin_proto::{self as proto, event::Kind};

use super::{join::EventWish, position::Position};
use crate::{
    dialect::{
        transcript::{Grade, Payload},
        v1::{
            self, Stamp,
            control::{Cursor, ResyncReason, Signal},
        },
        v3,
    },
    live::{
        Lazy, encode,
        view::{EntityView, EventView, View, entry_for},
    },
    model::Time,
};

type Events<'a> = Vec<Lazy<v1::Labelled<'a>>>;
type Messages<'a> = Vec<Lazy<v3::Message<'a>>>;

fn lazily<T>(frames: impl IntoIterator<Item = T>) -> Vec<Lazy<T>> {
    frames.into_iter().map(Lazy::from).collect()
}

fn add_events<'a>(
    out: &mut Vec<Bytes>,
    view: &EventView,
    events: impl IntoIterator<Item = &'a Lazy<v1::Labelled<'a>>>,
) {
    let admitted = events.into_iter().filter(|event| view.admits(event.value.class, event.value.agent_id));
    out.extend(admitted.map(Lazy::bytes));
}

fn add_messages(out: &mut Vec<Bytes>, view: &EntityView, messages: &Messages<'_>) {
    let admitted =
        messages.iter().filter(|message| view.admits(message.value.name(), message.value.agent_id));
    out.extend(admitted.map(Lazy::bytes));
}

pub(super) fn resync(session_id: &str, position: &Position, reason: ResyncReason) -> Bytes {
    let signal =
        Signal::ResyncRequired { session_id, reason, current_seq: position.seq, epoch: &position.epoch };
    encode(&signal.at(Time::now()))
}

pub(super) struct UpdateFrames<'a> {
    stamp: Stamp<'a>,
    event: &'a proto::Event,
    update: &'a proto::Update,
    events: OnceCell<Events<'a>>,
    blank: OnceCell<Bytes>,
    /// By grade.
    ops: [OnceCell<Option<Bytes>>; 4],
    messages: OnceCell<Messages<'a>>,
}

impl<'a> UpdateFrames<'a> {
    pub(super) fn new(session_id: &'a str, epoch: &'a str, update: &'a proto::Update) -> Option<Self> {
        let event = update.event.as_ref()?;
        Some(Self {
            stamp: Stamp::of(session_id, epoch, event),
            event,
            update,
            events: OnceCell::new(),
            blank: OnceCell::new(),
            ops: Default::default(),
            messages: OnceCell::new(),
        })
    }

    pub(super) fn add_to(&self, out: &mut Vec<Bytes>, view: &View) {
        match view {
            View::V1(view) => {
                add_events(out, view, self.events.get_or_init(|| self.events()));
                self.add_transcript(out, view.grades.of(&self.event.agent_id));
            }
            View::V3(view) => {
                let messages = || lazily(v3::of_update(self.stamp.session_id, self.update));
                add_messages(out, view, self.messages.get_or_init(messages));
            }
        }
    }

    fn events(&self) -> Events<'a> {
        let statuses = self.update.changes.iter().filter_map(|change| match &change.kind {
            Some(proto::change::Kind::Agent(agent)) => Some(self.stamp.status(agent)),
            _ => None,
        });
        lazily(v1::frames(self.stamp.session_id, self.stamp.epoch, self.event).into_iter().chain(statuses))
    }

    fn add_transcript(&self, out: &mut Vec<Bytes>, grade: Grade) {
        let Self { stamp, event, update, .. } = *self;
        if grade == Grade::Off {
            return;
        }
        if matches!(event.kind, Some(Kind::AgentCreated(_))) {
            out.push(self.blank.get_or_init(|| encode(&stamp.transcript(Payload::blank(event)))).clone());
        }
        let ops = self.ops[grade as usize].get_or_init(|| {
            let ops = Payload::ops(stamp.session_id, &event.agent_id, event.batch, &update.changes, grade)?;
            Some(encode(&stamp.transcript(ops)))
        });
        out.extend(ops.clone());
    }
}

pub(super) struct SnapshotFrames<'a> {
    stamp: Stamp<'a>,
    position: &'a Position,
    snapshot: &'a proto::Snapshot,
    state: &'a proto::SessionState,
    replay: OnceCell<Events<'a>>,
    statuses: OnceCell<Events<'a>>,
    /// In the order of `state.agents`.
    resets: Vec<OnceCell<Bytes>>,
    present: OnceCell<Messages<'a>>,
    catch_up: OnceCell<Messages<'a>>,
}

impl<'a> SnapshotFrames<'a> {
    pub(super) fn new(
        session_id: &'a str,
        position: &'a Position,
        snapshot: &'a proto::Snapshot,
        state: &'a proto::SessionState,
    ) -> Self {
        Self {
            stamp: Stamp { session_id, epoch: &position.epoch, seq: position.seq, at_ms: Time::now().0 },
            position,
            snapshot,
            state,
            replay: OnceCell::new(),
            statuses: OnceCell::new(),
            resets: vec![OnceCell::new(); state.agents.len()],
            present: OnceCell::new(),
            catch_up: OnceCell::new(),
        }
    }

    /// What a v1 wish is owed. False if its cursor was of no use, so that it was told to resync.
    pub(super) fn add_v1(&self, out: &mut Vec<Bytes>, wish: &EventWish) -> bool {
        let replayed = wish.cursor.as_ref().map_or(Ok(()), |cursor| self.add_replay(out, &wish.view, cursor));
        if let Err(reason) = replayed {
            out.push(resync(self.stamp.session_id, self.position, reason));
        }
        self.add_transcripts(out, wish);
        replayed.is_ok()
    }

    fn add_replay(
        &self,
        out: &mut Vec<Bytes>,
        view: &EventView,
        cursor: &Cursor,
    ) -> Result<(), ResyncReason> {
        if !self.position.has_passed(cursor) {
            return Err(ResyncReason::EpochChanged);
        }
        if cursor.seq < self.position.seq {
            let missed = &self.snapshot.replay.as_ref().ok_or(ResyncReason::BufferOverflow)?.events;
            let frames = |event| v1::frames(self.stamp.session_id, self.stamp.epoch, event);
            let replay = self.replay.get_or_init(|| lazily(missed.iter().flat_map(frames)));
            add_events(out, view, replay.iter().filter(|event| event.value.frame.seq > cursor.seq));
        }
        Ok(())
    }

    fn add_transcripts(&self, out: &mut Vec<Bytes>, wish: &EventWish) {
        let stamp = self.stamp;
        for (timeline, reset) in self.state.agents.iter().zip(&self.resets) {
            let agent_id = timeline.id();
            let grade = wish.view.grades.of(agent_id);
            if grade == Grade::Off {
                continue;
            }
            let resumes = entry_for(&wish.since, agent_id).is_some();
            if let Some(missed) = self.snapshot.batches.get(agent_id).filter(|_| resumes) {
                let ops = missed.batches.iter().filter_map(|batch| {
                    Payload::ops(stamp.session_id, agent_id, batch.number, &batch.changes, grade)
                });
                out.extend(ops.map(|ops| encode(&stamp.transcript(ops))));
            } else if resumes || wish.cursor.is_some() || grade > wish.earlier.of(agent_id) {
                let frame = || encode(&stamp.transcript(Payload::reset(stamp.session_id, timeline)));
                out.push(reset.get_or_init(frame).clone());
            }
        }
    }

    /// Status updates are volatile, so a replay does not hold those that were missed.
    pub(super) fn add_statuses(&self, out: &mut Vec<Bytes>, view: &EventView) {
        let agents = self.state.agents.iter().filter_map(|timeline| timeline.agent.as_ref());
        add_events(
            out,
            view,
            self.statuses.get_or_init(|| lazily(agents.map(|agent| self.stamp.status(agent)))),
        );
    }

    pub(super) fn add_present(&self, out: &mut Vec<Bytes>, view: &EntityView) {
        add_messages(
            out,
            view,
            self.present.get_or_init(|| lazily(v3::present(self.state, self.stamp.at_ms))),
        );
    }

    pub(super) fn add_catch_up(&self, out: &mut Vec<Bytes>, view: &EntityView, lost_at: &Position) {
        let messages =
            || lazily(v3::catch_up(self.state, |agent_id| lost_at.gap(agent_id), self.stamp.at_ms));
        add_messages(out, view, self.catch_up.get_or_init(messages));
    }
}
