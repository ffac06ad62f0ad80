//! Taking up turns that an engine left running.

use myelin_proto::{
    AgentTimeline, CancelReason, MAIN_AGENT, TaskState, ToolCallState, TurnResumed, event::Kind, step_end,
};

use super::{Core, reply::CutText};

/// Work cut off for longer than this, or this many times in a row, does not go on by itself.
const STALE_MS: i64 = 10 * 60 * 1000;
const MAX_CRASHES: u32 = 3;

const OUTCOME_UNKNOWN: &str = "The server stopped while this call ran, so its outcome is unknown. \
    It was not run again. Check what it did before you repeat it.";

fn is_in_turn(agent: &AgentTimeline) -> bool {
    agent.running_turn().is_some()
}

impl Core {
    /// `touched_at_ms` is when the last engine was last known to be running the session.
    pub(crate) fn recover(&mut self, touched_at_ms: i64) {
        for agent_id in self.agent_ids(AgentTimeline::is_busy) {
            self.close_cut_work(&agent_id);
        }
        self.end_commands(TaskState::Lost);
        let agents = &self.timeline.state().agents;
        if agents.iter().any(|agent| is_in_turn(agent) && agent.crashes >= MAX_CRASHES) {
            self.abandon_unattended_turns();
        }
        self.expire(touched_at_ms);
    }

    /// With events missing from the log nothing says which tools have run, so no turn may go on.
    pub(crate) fn recover_from_damage(&mut self) {
        self.record(MAIN_AGENT, Kind::TurnResumed(TurnResumed::default()));
        for agent_id in self.agent_ids(AgentTimeline::is_occupied) {
            self.cancel_turn(&agent_id, CancelReason::Abandoned);
        }
        self.end_commands(TaskState::Lost);
    }

    /// Gives up on turns that nothing has moved for too long, such as one whose client never came back.
    pub(crate) fn expire(&mut self, touched_at_ms: i64) {
        // Their grace may have run out.
        let has_stranded_turns = self.stranded().next().is_some();
        self.stirred |= has_stranded_turns;
        if !self.has_foreground_jobs() && self.now_ms - touched_at_ms > STALE_MS {
            self.abandon_unattended_turns();
        }
    }

    fn close_cut_work(&mut self, agent_id: &str) {
        let Some(agent) = self.agent(agent_id) else { return };
        let in_model_call = agent.running_step().is_some_and(|step| step.reply.is_none());
        let mut cut_calls = self.calls_in_state(agent_id, ToolCallState::Running);
        // A call that only waits, for a person or a subagent, has lost nothing.
        cut_calls.retain(|id| {
            agent.interactions.iter().all(|open| open.tool_call_id != *id)
                && agent.tasks.iter().all(|task| task.detached || task.tool_call_id != *id)
        });

        let work_lost = in_model_call || !cut_calls.is_empty();
        self.record(agent_id, Kind::TurnResumed(TurnResumed { work_lost }));
        self.drop_compaction(agent_id);
        if in_model_call {
            self.cut_reply(agent_id, CutText::Void);
            self.end_step(agent_id, step_end::Kind::Crashed(step_end::Crashed {}));
        }
        for call_id in cut_calls {
            self.finish_call(agent_id, &call_id, Err(OUTCOME_UNKNOWN.into()));
        }
    }

    /// Cancels every turn that is not waiting for a person, itself or through a subagent.
    fn abandon_unattended_turns(&mut self) {
        // Children come first, so that a parent left waiting for nothing goes too.
        for agent_id in self.agent_ids(is_in_turn).into_iter().rev() {
            if self.agent(&agent_id).is_some_and(|agent| {
                agent.interactions.is_empty() && agent.tasks.iter().all(|task| task.detached)
            }) {
                self.cancel_turn(&agent_id, CancelReason::Abandoned);
                self.withdraw_bound_prompts(&agent_id);
            }
        }
    }
}
