//! An actor's dealings with the store: committing, and recovering from a crash or a failed commit.

use myelin_proto::{AgentTimeline, ApiError, Event, Item, MAIN_AGENT, SessionState, item};
use myelin_store::Commit;
use prost::Message;
use ulid::Ulid;

use super::{
    actor::Actor,
    journal::Journal,
    restore::{self, Restored},
};
use crate::{notices, now_ms, storage_failed};

/// How much of the queue checkpoints copy for each turn, on average.
const QUEUE_BYTES_A_TURN: usize = 512 << 10;

/// What the store has of the session.
pub(super) struct Stored {
    /// Names this loading of the session. What was never stored is lost with it, and its positions are used again.
    load: Ulid,
    position: u64,
    pub(super) touched_at_ms: i64,
    pub(super) repair: Option<Repair>,
}

/// What must be recorded before the session can change.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repair {
    ResumeTurns,
    SkipDamage,
}

impl From<&Restored> for Stored {
    fn from(restored: &Restored) -> Self {
        let is_busy = restored.timeline.state().agents.iter().any(|agent| agent.is_busy());
        let repair =
            if restored.damaged { Some(Repair::SkipDamage) } else { is_busy.then_some(Repair::ResumeTurns) };
        let Restored { position, touched_at_ms, .. } = *restored;
        Self { load: Ulid::generate(), position, touched_at_ms, repair }
    }
}

/// A checkpoint is small between turns, and spares a later load all the log before it. One for each subagent's
/// turn would copy all the other subagents, and the turn that they work for. It also copies the queue, so the
/// longer that is, the more turns pass between two.
fn is_checkpoint_due(state: &SessionState, items: &[Item]) -> bool {
    let ends_main_turn =
        |item: &Item| item.agent_id == MAIN_AGENT && matches!(item.kind, Some(item::Kind::FinishedTurn(_)));
    let is_on_time = |main: &AgentTimeline| {
        let queued: usize = main.prompts.iter().map(Message::encoded_len).sum();
        (main.turn_count as usize).is_multiple_of(queued.div_ceil(QUEUE_BYTES_A_TURN).next_power_of_two())
    };
    items.iter().any(ends_main_turn) && state.agent(MAIN_AGENT).is_some_and(is_on_time)
}

impl Actor {
    pub(super) fn stored_position(&self) -> u64 {
        self.stored.position
    }

    /// Two reads at one revision give the same.
    pub(super) fn revision(&self) -> String {
        format!("{}.{}", self.stored.load, self.core.timeline().state().position)
    }

    pub(super) async fn commit(&mut self, events: &[&Event], items: &[Item]) -> Result<(), ApiError> {
        let (state, at_ms) = (self.core.timeline().state(), now_ms());
        let checkpoint = self.stored.repair == Some(Repair::SkipDamage) || is_checkpoint_due(state, items);
        let notices = notices::of_events(events, self.core.timeline().session());
        let commit = Commit {
            notices: &notices,
            after: self.stored.position,
            copy_of: None,
            state,
            events,
            items,
            checkpoint,
            at_ms,
        };
        let stored = crate::metrics::observe_commit(self.engine.store.commit(commit), events);
        stored.await.map_err(storage_failed).inspect_err(|error| {
            if self.stored.repair.is_none() {
                tracing::error!(session = self.session_id, %error, "a commit failed");
            }
        })?;
        (self.stored.position, self.stored.touched_at_ms) = (state.position, at_ms);
        self.engine.announce_committed(notices);
        // An engine that froze after its commit must not start a tool that its successor has given up on.
        if self.engine.cluster.as_ref().is_some_and(|cluster| !cluster.has_lease()) {
            return Err(storage_failed(myelin_store::Error::Fenced));
        }
        Ok(())
    }

    /// Treats a failed commit as a crash: what was not stored never happened.
    pub(super) async fn reload(&mut self) -> Result<(), ApiError> {
        self.jobs.cancel_all();
        self.jobs.lenders.reach(0);
        (self.demand, self.work) = (None, None);
        self.journal = Journal::default();
        // While a repair keeps failing, watchers have seen only what is stored.
        if self.stored.repair.is_none() {
            self.watchers.disconnect();
        }
        let restored = restore::load(&self.engine.store, &self.session_id).await?;
        self.stored = Stored::from(&restored);
        self.core.reset(restored.timeline);
        Ok(())
    }

    /// Gives the store's refusal if a repair is still due.
    pub(super) async fn try_repair(&mut self) -> Result<Option<ApiError>, ApiError> {
        let Some(repair) = self.stored.repair else { return Ok(None) };
        self.core.begin_round(self.engine.config.current(), now_ms());
        match repair {
            Repair::ResumeTurns => self.core.recover(self.stored.touched_at_ms),
            Repair::SkipDamage => self.core.recover_from_damage(),
        }
        if let Err(failure) = self.finish_round(false).await {
            return self.reload().await.map(|()| Some(failure));
        }
        self.stored.repair = None;
        // Batch numbers have jumped, which a watcher must learn from a snapshot.
        self.watchers.disconnect();
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use myelin_proto::{Agent, Prompt, Turn};

    use super::*;

    #[test]
    fn a_long_queue_is_not_copied_at_every_turn() {
        let kind = Some(item::Kind::FinishedTurn(Turn::default()));
        let ended = [Item { agent_id: MAIN_AGENT.into(), kind, ..Item::default() }];
        let checkpoints_in_256_turns = |queued| {
            let states = (1..=256).map(|turn_count| {
                let agent = Some(Agent { id: MAIN_AGENT.into(), ..Agent::default() });
                let prompts = vec![Prompt { id: "x".repeat(20_000), ..Prompt::default() }; queued];
                let agents = vec![AgentTimeline { agent, turn_count, prompts, ..AgentTimeline::default() }];
                SessionState { agents, ..SessionState::default() }
            });
            states.filter(|state| is_checkpoint_due(state, &ended)).count()
        };
        assert_eq!([0, 20, 30, 256].map(checkpoints_in_256_turns), [256, 256, 128, 16]);
    }
}
