//! How far a hub has followed its session: just enough to ask for what it missed.

use std::collections::{HashMap, HashSet};

use myelin_proto::{AgentTimeline, EVERY_AGENT, Event, SessionState, event::Kind};

use crate::dialect::{v1::control::Cursor, v3::Gap};

/// The keys of undo and clear in `AgentTimeline.marker_counts`.
const REMOVAL_MARKERS: [u32; 2] = [13, 14];

#[derive(Debug, Default)]
pub(super) struct Position {
    pub epoch: String,
    pub seq: u64,
    /// See `Event.position`.
    event: u64,
    agents: HashMap<String, AgentPosition>,
}

#[derive(Debug, Default)]
struct AgentPosition {
    /// The running turn, or else the next.
    turn: u32,
    /// The model's output has been shown, but has not been stored. A crash would erase it.
    unsaved: bool,
    /// How many times turns have been removed.
    removals: u32,
    running_tasks: HashSet<String>,
}

fn removals(timeline: &AgentTimeline) -> u32 {
    REMOVAL_MARKERS.iter().filter_map(|kind| timeline.marker_counts.get(kind)).sum()
}

impl AgentPosition {
    fn of(timeline: &AgentTimeline) -> Self {
        let running = timeline.tasks.iter().filter(|task| task.ended_at_ms.is_none());
        Self {
            turn: timeline.running_turn().map_or(timeline.turn_count, |turn| turn.number),
            unsaved: timeline
                .running_step()
                .is_some_and(|step| step.reply.is_none() && !step.frames.is_empty()),
            removals: removals(timeline),
            running_tasks: running.map(|task| task.id.clone()).collect(),
        }
    }

    /// A marker that comes between two turns is stored with the earlier one.
    fn first_needed(&self) -> u32 {
        self.turn.saturating_sub(1)
    }

    fn is_continued_by(&self, timeline: &AgentTimeline) -> bool {
        let first_held = timeline.turns.first().map_or(timeline.turn_count, |turn| turn.number);
        first_held <= self.first_needed()
            && removals(timeline) == self.removals
            && self.running_tasks.iter().all(|id| timeline.tasks.iter().any(|task| task.id == *id))
    }
}

impl Position {
    pub(super) fn of(state: &SessionState) -> Self {
        let session = state.session.as_ref();
        let agents =
            state.agents.iter().map(|timeline| (timeline.id().to_owned(), AgentPosition::of(timeline)));
        Self {
            epoch: session.map(|session| session.epoch.clone()).unwrap_or_default(),
            seq: session.map_or(0, |session| session.last_seq),
            event: state.position,
            agents: agents.collect(),
        }
    }

    pub(super) fn advance(&mut self, event: &Event) {
        (self.seq, self.event) = (event.seq, event.position);
        let Some(kind) = &event.kind else { return };
        let Some(agent) = self.agents.get_mut(&event.agent_id) else {
            self.agents.insert(event.agent_id.clone(), AgentPosition::default());
            return;
        };
        match kind {
            Kind::TextDelta(_) | Kind::ToolInputDelta(_) => agent.unsaved = true,
            Kind::ReplyRecorded(_) => agent.unsaved = false,
            Kind::TurnEnded(ended) => (agent.turn, agent.unsaved) = (ended.turn + 1, false),
            Kind::TurnsRemoved(removed) => {
                agent.turn = removed.removal.as_ref().map_or(agent.turn, |removal| removal.from_turn);
                agent.removals += 1;
            }
            Kind::TaskStarted(task) => {
                agent.running_tasks.insert(task.id.clone());
            }
            Kind::TaskEnded(task) => {
                agent.running_tasks.remove(&task.id);
            }
            _ => {}
        }
    }

    pub(super) fn cursor(&self) -> Cursor {
        Cursor { seq: self.seq, epoch: Some(self.epoch.clone()) }
    }

    /// Whether the cursor names a place in this log.
    pub(super) fn has_passed(&self, cursor: &Cursor) -> bool {
        cursor.seq <= self.seq && cursor.epoch.as_ref().is_none_or(|epoch| *epoch == self.epoch)
    }

    /// For each agent, the first turn that may have changed or gained a marker since.
    pub(super) fn open_turns(&self) -> HashMap<String, u32> {
        let known = self.agents.iter().map(|(id, agent)| (id.clone(), agent.first_needed()));
        known.chain([(EVERY_AGENT.to_owned(), 0)]).collect()
    }

    pub(super) fn gap(&self, agent_id: &str) -> Gap {
        let gap =
            |agent: &AgentPosition| Gap { position: self.event, turn: agent.turn, unsaved: agent.unsaved };
        self.agents.get(agent_id).map(gap).unwrap_or_default()
    }

    /// Whether a later state holds all that has changed since. It does not if turns were removed.
    pub(super) fn is_continued_by(&self, state: &SessionState) -> bool {
        let new = AgentPosition::default();
        state
            .agents
            .iter()
            .all(|timeline| self.agents.get(timeline.id()).unwrap_or(&new).is_continued_by(timeline))
    }
}
