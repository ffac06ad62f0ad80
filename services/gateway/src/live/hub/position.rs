//! How far a hub has followed its session: just enough to ask for what it missed.

use std::collections::HashMap;

use myelin_proto::{AgentTimeline, EVERY_AGENT, Event, SessionState, event::Kind};

use crate::dialect::v1::control::Cursor;

#[derive(Debug, Default)]
pub(super) struct Position {
    pub epoch: String,
    pub seq: u64,
    agents: HashMap<String, AgentPosition>,
}

#[derive(Debug, Default)]
struct AgentPosition {
    /// The running turn, or else the next.
    turn: u32,
    /// The model's output has been shown, but has not been stored. A crash would erase it.
    unsaved: bool,
}

impl AgentPosition {
    fn of(timeline: &AgentTimeline) -> Self {
        Self {
            turn: timeline.running_turn().map_or(timeline.turn_count, |turn| turn.number),
            unsaved: timeline
                .running_step()
                .is_some_and(|step| step.reply.is_none() && !step.frames.is_empty()),
        }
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
            agents: agents.collect(),
        }
    }

    pub(super) fn advance(&mut self, event: &Event) {
        self.seq = event.seq;
        let Some(kind) = &event.kind else { return };
        let Some(agent) = self.agents.get_mut(&event.agent_id) else {
            self.agents.insert(event.agent_id.clone(), AgentPosition::default());
            return;
        };
        match kind {
            Kind::TextDelta(_) | Kind::ToolInputDelta(_) => agent.unsaved = true,
            Kind::ReplyRecorded(_) => agent.unsaved = false,
            Kind::TurnEnded(ended) => *agent = AgentPosition { turn: ended.turn + 1, unsaved: false },
            Kind::ToolProgressed(_)
            | Kind::SessionCreated(_)
            | Kind::SessionUpdated(_)
            | Kind::ArchiveChanged(_)
            | Kind::SettingsChanged(_)
            | Kind::ActivityChanged(_)
            | Kind::AgentCreated(_)
            | Kind::PromptSubmitted(_)
            | Kind::PromptWithdrawn(_)
            | Kind::TurnStarted(_)
            | Kind::TurnResumed(_)
            | Kind::StepStarted(_)
            | Kind::StepEnded(_)
            | Kind::InteractionOpened(_)
            | Kind::InteractionSettled(_)
            | Kind::ToolStarted(_)
            | Kind::ToolFinished(_)
            | Kind::TaskStarted(_)
            | Kind::TaskEnded(_)
            | Kind::TodosReplaced(_) => {}
        }
    }

    pub(super) fn cursor(&self) -> Cursor {
        Cursor { seq: self.seq, epoch: Some(self.epoch.clone()) }
    }

    /// Whether the cursor names a place in this log.
    pub(super) fn has_passed(&self, cursor: &Cursor) -> bool {
        cursor.seq <= self.seq && cursor.epoch.as_ref().is_none_or(|epoch| *epoch == self.epoch)
    }

    /// For each agent, the first turn that may have changed since.
    pub(super) fn open_turns(&self) -> HashMap<String, u32> {
        let known = self.agents.iter().map(|(id, agent)| (id.clone(), agent.turn));
        known.chain([(EVERY_AGENT.to_owned(), 0)]).collect()
    }

    pub(super) fn unsaved_turn(&self, agent_id: &str) -> Option<u32> {
        self.agents.get(agent_id).filter(|agent| agent.unsaved).map(|agent| agent.turn)
    }

    /// Whether a later state holds every turn that may have changed since.
    pub(super) fn is_continued_by(&self, state: &SessionState) -> bool {
        state.agents.iter().all(|timeline| {
            let first_held = timeline.turns.first().map_or(timeline.turn_count, |turn| turn.number);
            first_held <= self.agents.get(timeline.id()).map_or(0, |agent| agent.turn)
        })
    }
}
