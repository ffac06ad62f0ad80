//! The agent loop: from a prompt through steps to the end of a turn.

use myelin_proto::{
    AgentTimeline, CancelReason, Failure, FailureKind, Finish, StepEnd, StepEnded, StepStarted, TextKind,
    TurnEnded, TurnStarted, event::Kind, step_end, turn_ended::Cause,
};

use super::{Action, Core, JobKind, reply::CutText};

impl Core {
    /// Moves agents on until each waits for a job, a person or a prompt.
    pub(super) fn advance(&mut self) {
        while std::mem::take(&mut self.stirred) {
            self.release_stranded_turns();
            for agent_id in self.agent_ids(|agent| {
                !agent.prompts.is_empty() || agent.is_occupied() || !agent.unannounced.is_empty()
            }) {
                self.advance_agent(&agent_id);
            }
        }
    }

    fn advance_agent(&mut self, agent_id: &str) {
        let Some(agent) = self.agent(agent_id) else { return };
        match (agent.running_turn(), agent.running_step()) {
            (None, _) if agent.queue_held || agent.compaction.is_some() => {}
            (None, _) if agent.prompts.is_empty() => self.start_notice_turn(agent_id),
            (None, _) => self.start_turn(agent_id),
            (Some(_), None) => self.start_step(agent_id),
            (Some(_), Some(step)) if step.reply.is_none() => {}
            (Some(_), Some(step)) if step.tool_calls().all(|call| call.is_over()) => {
                self.complete_step(agent_id)
            }
            (Some(_), Some(_)) => self.advance_calls(agent_id),
        }
    }

    /// Whether the agent may call the model or run a tool now.
    pub(super) fn may_start_work(&self, agent_id: &str) -> bool {
        !self.paused && (self.binding(agent_id).is_none() || self.client_of(agent_id).is_some())
    }

    /// Gives the agent's oldest prompt its turn.
    pub(super) fn start_turn(&mut self, agent_id: &str) {
        let Some(agent) = self.agent(agent_id) else { return };
        let Some(prompt) = agent.prompts.first() else { return };
        let started = TurnStarted {
            turn: agent.turn_count,
            prompt_id: prompt.id.clone(),
            origin: prompt.origin,
            input: prompt.content.clone(),
            notice: None,
        };
        self.record(agent_id, Kind::TurnStarted(started));
    }

    fn start_step(&mut self, agent_id: &str) {
        let backing_off =
            self.jobs.values().any(|job| job.agent_id == agent_id && matches!(job.kind, JobKind::Backoff));
        if backing_off || !self.may_start_work(agent_id) {
            return;
        }
        let Some(turn) = self.agent(agent_id).and_then(AgentTimeline::running_turn) else { return };
        let max_steps = self.max_steps(agent_id);
        if turn.steps.iter().filter(|step| step.reply.is_some()).count() >= max_steps {
            let message =
                format!("the turn reached its limit of {max_steps} steps (loop_control.max_steps_per_turn)");
            return self
                .end_turn(agent_id, Some(Cause::Failure(Failure::new(FailureKind::MaxSteps, message))));
        }
        let step = turn.steps.last().map_or(0, |step| step.number) + 1;
        let started = StepStarted { turn: turn.number, step, reminder: self.plan_reminder(agent_id, step) };
        self.record(agent_id, Kind::StepStarted(started));
        self.announce_tasks(agent_id);
        if !self.compact_if_full(agent_id) {
            self.call_model(agent_id);
        }
    }

    pub(super) fn call_model(&mut self, agent_id: &str) {
        let job = self.add_job(agent_id, JobKind::Model);
        self.actions.push(Action::CallModel { job, agent_id: agent_id.to_owned() });
    }

    fn complete_step(&mut self, agent_id: &str) {
        let Some(step) = self.agent(agent_id).and_then(AgentTimeline::running_step) else { return };
        let wants_no_more =
            step.tool_calls().next().is_none() || step.tool_calls().any(|call| call.ends_turn);
        let is_last = wants_no_more && step.inputs().all(|input| input.leads());
        let filtered = step.reply.as_ref().is_some_and(|reply| reply.finish() == Finish::Filtered);
        let failure = (is_last && filtered)
            .then(|| Failure::new(FailureKind::ProviderFiltered, "the provider's filter stopped the reply"));
        if failure.as_ref().is_some_and(|failure| self.retry_without_suspects(agent_id, failure)) {
            return;
        }
        self.end_step(agent_id, step_end::Kind::Completed(step_end::Completed {}));
        if is_last {
            self.end_turn(agent_id, failure.map(Cause::Failure));
        }
    }

    pub(super) fn end_step(&mut self, agent_id: &str, kind: step_end::Kind) {
        let Some(step) = self.agent(agent_id).and_then(AgentTimeline::running_step) else { return };
        let end = Some(StepEnd { kind: Some(kind) });
        let ended = StepEnded { turn: step.turn, step: step.number, end, reply: step.reply.clone() };
        self.record(agent_id, Kind::StepEnded(ended));
    }

    pub(super) fn end_turn(&mut self, agent_id: &str, cause: Option<Cause>) {
        let Some(turn) = self.agent(agent_id).and_then(AgentTimeline::running_turn) else { return };
        let answer = turn.steps.last().map(|step| step.text(TextKind::Answer)).unwrap_or_default();
        let ended = TurnEnded {
            turn: turn.number,
            prompt_id: turn.prompt_id.clone(),
            duration_ms: u64::try_from(self.now_ms - turn.started_at_ms).unwrap_or(0),
            cause,
        };
        self.record(agent_id, Kind::TurnEnded(ended.clone()));
        self.report_to_parent(agent_id, &ended, answer);
    }

    /// Stops an agent's turn with all that it waits for. The text streamed so far is kept, and background
    /// tasks go on.
    pub(super) fn cancel_turn(&mut self, agent_id: &str, reason: CancelReason) {
        self.release_delta();
        self.cancel_jobs(|job| job.agent_id == agent_id && !matches!(job.kind, JobKind::Task { .. }));
        self.drop_compaction(agent_id);
        self.cut_reply(agent_id, CutText::Keep);
        self.withdraw_interactions(agent_id);
        self.cancel_subagents(agent_id, reason);
        self.abort_calls(agent_id);
        self.end_step(agent_id, step_end::Kind::Aborted(step_end::Aborted {}));
        self.end_turn(agent_id, Some(Cause::Cancelled(reason.into())));
    }
}
