//! Compaction: when an agent's context is summarised, and how much of it.

use myelin_proto::{
    AgentTimeline, ApiError, CompactionEnded, CompactionStarted, ErrorReason, Failure, FailureKind,
    MAIN_AGENT, Point, Step, compaction_ended::Completed, event::Kind, step_end,
};
use prost::Message;

use super::{Action, Core, JobKind};
use crate::limits;

/// The part of the window that is kept free for the next reply and tool results: a fifth, up to this.
const MAX_RESERVE_TOKENS: u64 = 50_000;

fn context_start(agent: &AgentTimeline) -> Point {
    agent.summary.as_ref().and_then(|summary| summary.until).unwrap_or_default()
}

fn context_tokens(agent: &AgentTimeline) -> u64 {
    agent.agent.as_ref().map_or(0, |agent| agent.context_tokens).saturating_add(agent.uncounted_tokens)
}

fn overflowed(step: &Step) -> bool {
    matches!(step.end_kind(), Some(step_end::Kind::Retried(retry))
        if retry.failure.as_ref().is_some_and(|failure| failure.kind() == FailureKind::ContextOverflow))
}

impl Core {
    pub(crate) fn compact(&mut self, instruction: Option<String>) -> Result<(), ApiError> {
        limits::check_length("instruction", instruction.as_deref().unwrap_or(""), limits::ANSWER_BYTES)?;
        self.check_unoccupied().map_err(|busy| ApiError::new(ErrorReason::NothingToCompact, busy.message))?;
        let main = self.agent(MAIN_AGENT).filter(|main| context_start(main).turn < main.turn_count);
        let main =
            main.ok_or_else(|| ApiError::new(ErrorReason::NothingToCompact, "there is nothing to compact"))?;
        let until = Point { turn: main.turn_count, step: 0 };
        self.start_compaction(MAIN_AGENT, CompactionStarted { manual: true, instruction }, until);
        Ok(())
    }

    /// Says whether the step that has just started compacts before it calls the model.
    pub(super) fn compact_if_full(&mut self, agent_id: &str) -> bool {
        let Some(agent) = self.agent(agent_id) else { return false };
        let window =
            self.agent_under_terms(agent_id).settings.map_or(0, |settings| settings.max_context_tokens);
        let is_full = window > 0 && context_tokens(agent) >= window - (window / 5).min(MAX_RESERVE_TOKENS);
        let did_overflow =
            agent.running_turn().and_then(|turn| turn.steps.iter().nth_back(1)).is_some_and(overflowed);
        // A context that is full of what cannot be summarised would otherwise be compacted at every step.
        let least_gain = if did_overflow { 0 } else { window / 10 };
        let until = (is_full || did_overflow).then(|| self.compaction_point(agent_id, least_gain)).flatten();
        until.map(|until| self.start_compaction(agent_id, CompactionStarted::default(), until)).is_some()
    }

    /// How far a compaction in the running turn would go, if there is anything for it to summarise. The turn
    /// is kept word for word unless it is most of the context, and then so is its last step, whose results
    /// the model has yet to see, unless that is most of what could go. Steps must free `least_gain` tokens.
    pub(super) fn compaction_point(&self, agent_id: &str, least_gain: u64) -> Option<Point> {
        let agent = self.agent(agent_id)?;
        let (turn, start) = (agent.running_turn()?, context_start(agent));
        let before = |step: u32| Point { turn: turn.number, step };
        let before_turn = (start.turn < turn.number).then_some(before(0));
        let steps =
            turn.steps.iter().filter(|step| step.has_message() && !before(step.number).is_before(start));
        let sizes: Vec<(u32, u64)> = steps.map(|step| (step.number, step.encoded_len() as u64 / 4)).collect();
        let total: u64 = sizes.iter().map(|(_, tokens)| tokens).sum();
        let within_turn = sizes.last().and_then(|&(last, tokens)| {
            let (step, gain) = if tokens <= total / 2 { (last, total - tokens) } else { (last + 1, total) };
            (gain >= least_gain).then_some(before(step))
        });
        if total > context_tokens(agent) / 2 {
            within_turn.or(before_turn)
        } else {
            before_turn.or(within_turn)
        }
    }

    fn start_compaction(&mut self, agent_id: &str, started: CompactionStarted, until: Point) {
        self.record(agent_id, Kind::CompactionStarted(started));
        let job = self.add_job(agent_id, JobKind::Compaction);
        self.actions.push(Action::Compact { job, agent_id: agent_id.to_owned(), until });
    }

    pub(super) fn finish_compaction(&mut self, agent_id: &str, outcome: Result<Box<Completed>, Failure>) {
        let Some(agent) = self.agent(agent_id) else { return };
        let (in_turn, tokens_before, turn_count) =
            (agent.running_turn().is_some(), context_tokens(agent), agent.turn_count);
        match outcome {
            Ok(mut completed) => {
                completed.tokens_before = tokens_before;
                completed.summary.get_or_insert_default().turn_count = turn_count;
                self.record(agent_id, Kind::CompactionEnded(CompactionEnded { completed: Some(*completed) }));
                if in_turn {
                    self.call_model(agent_id);
                }
            }
            Err(failure) => {
                self.drop_compaction(agent_id);
                let message = format!("the context could not be summarised: {}", failure.message);
                let failure = Failure { kind: FailureKind::CompactionFailed.into(), message, ..failure };
                if in_turn {
                    self.fail_turn(agent_id, failure)
                } else {
                    self.record(agent_id, Kind::FailureNoted(failure))
                }
            }
        }
    }

    /// Ends the agent's compaction, if one runs, with the context as it was.
    pub(super) fn drop_compaction(&mut self, agent_id: &str) {
        if self.agent(agent_id).is_some_and(|agent| agent.compaction.is_some()) {
            self.record(agent_id, Kind::CompactionEnded(CompactionEnded { completed: None }));
        }
    }
}
