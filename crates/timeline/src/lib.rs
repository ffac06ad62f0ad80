//! The fold from a session's events to its timeline. It does no I/O and reads no clock.
//!
//! A [`Timeline`] holds only what is still open. Whatever settles leaves it as an [`Item`], for the
//! caller to store, and [`attach`] puts stored items back for a read. Folding the durable events alone
//! gives the same state and items as folding them among the volatile ones, once each reply is recorded.

mod activity;
mod agent;
mod context;
mod frames;
mod items;
mod markers;
mod numbering;
mod session;
mod tasks;
mod turns;

use std::collections::HashMap;

use myelin_proto::{
    AgentTimeline, Event, Item, MAIN_AGENT, Session, SessionState, Settings, Update, event::Kind,
};

use crate::agent::AgentFold;
pub use crate::{context::estimate_tokens, items::attach};

#[derive(Debug, Default, Clone)]
pub struct Timeline {
    state: SessionState,
    /// Where each agent is in `state.agents`.
    places: HashMap<String, usize>,
    settled: Vec<Item>,
}

impl From<SessionState> for Timeline {
    fn from(state: SessionState) -> Self {
        let places = state.agents.iter().zip(0..).map(|(agent, at)| (agent.id().to_owned(), at)).collect();
        Self { state, places, settled: Vec::new() }
    }
}

impl Timeline {
    pub fn state(&self) -> &SessionState {
        &self.state
    }

    /// A blank one before the session's first event.
    pub fn session(&self) -> &Session {
        static BLANK: std::sync::LazyLock<Session> = std::sync::LazyLock::new(Session::default);
        self.state.session.as_ref().unwrap_or(&BLANK)
    }

    pub fn settings(&self) -> Settings {
        self.session().settings.clone().unwrap_or_default()
    }

    pub fn agent(&self, id: &str) -> Option<&AgentTimeline> {
        self.state.agents.get(*self.places.get(id)?)
    }

    /// Numbers a new event and folds it in.
    pub fn record(&mut self, agent_id: &str, at_ms: i64, mut kind: Kind) -> Update {
        let span = numbering::span(&kind);
        let position = self.state.position + 1 + numbering::gap(&kind);
        numbering::place(&mut kind, position, self.agent(agent_id));
        // A fork goes on with its original's log, but numbers its own events from 1.
        let last_seq = if matches!(kind, Kind::SessionCreated(_)) { 0 } else { self.session().last_seq };
        let seq = last_seq + u64::from(span);
        let mut event =
            Event { position, seq, span, batch: 0, at_ms, agent_id: agent_id.to_owned(), kind: Some(kind) };

        let status_before = (!event.is_volatile()).then(|| self.state.status());
        let mut update = self.fold(&event);
        if let Some(timeline) = self.agent_mut(agent_id).filter(|_| !update.changes.is_empty()) {
            timeline.batch += 1;
            event.batch = timeline.batch;
        }
        if let Some(before) = status_before {
            update.status = Some(self.state.status()).filter(|status| *status != before).map(Box::new);
        }
        update.event = Some(event);
        update
    }

    /// Folds in an event that was numbered before. One that does not fit, because those before it were
    /// lost, adds nothing.
    pub fn replay(&mut self, event: &Event) {
        self.fold(event);
        if let Some(timeline) = self.agent_mut(&event.agent_id) {
            timeline.batch = timeline.batch.max(event.batch);
        }
    }

    /// Records the session's activity if it is not what was last recorded. Call it once a group of
    /// events is complete, so that nobody hears of the instant between two turns.
    pub fn record_activity(&mut self, at_ms: i64) -> Option<Update> {
        let activity = activity::of_session(&self.state);
        (activity != self.session().activity.unwrap_or_default())
            .then(|| self.record(MAIN_AGENT, at_ms, Kind::ActivityChanged(activity)))
    }

    /// Moves past every number that events lost from the log may have taken.
    pub fn skip_lost_events(&mut self, last_position: u64, last_seq: u64) {
        self.state.position = self.state.position.max(last_position) + numbering::CRASH_GAP;
        let session = self.state.session.get_or_insert_default();
        session.last_seq = session.last_seq.max(last_seq);
        for timeline in &mut self.state.agents {
            timeline.batch += numbering::CRASH_GAP;
        }
    }

    /// The items that have settled since [`Self::take_settled`] was last called.
    pub fn settled(&self) -> &[Item] {
        &self.settled
    }

    pub fn take_settled(&mut self) -> Vec<Item> {
        std::mem::take(&mut self.settled)
    }

    fn agent_mut(&mut self, id: &str) -> Option<&mut AgentTimeline> {
        self.state.agents.get_mut(*self.places.get(id)?)
    }

    fn fold(&mut self, event: &Event) -> Update {
        let mut update = Update::default();
        let Some(kind) = &event.kind else { return update };
        if matches!(kind, Kind::AgentCreated(_)) && !self.places.contains_key(&event.agent_id) {
            self.places.insert(event.agent_id.clone(), self.state.agents.len());
            self.state.agents.push(AgentTimeline::default());
        }
        if let Some(timeline) = self.places.get(&event.agent_id).and_then(|at| self.state.agents.get_mut(*at))
        {
            timeline.batch += numbering::gap(kind);
            AgentFold { timeline, event, changes: &mut update.changes, settled: &mut self.settled }
                .apply(kind);
        }
        session::apply(&mut self.state, event, kind);
        update
    }
}

#[cfg(test)]
mod tests;
