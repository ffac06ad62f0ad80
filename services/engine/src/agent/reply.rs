//! The model's reply: its deltas, its end, and retries when it fails.

use std::time::Duration;

use myelin_proto::{
    AgentTimeline, ContentPart, Failure, FailureKind, Frame, Input, Origin, Reply, ReplyRecorded, Retry,
    Segment, TextDelta, TextKind, ToolCall, ToolCallState, ToolInputDelta, ToolPlan, event::Kind, frame,
    step_end, turn_ended::Cause,
};

use super::{Action, Core, JobKind};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(32);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

pub(crate) struct ModelReply {
    pub(crate) reply: Reply,
    /// In the order in which the calls were opened.
    pub(crate) calls: Vec<PlannedCall>,
    pub(crate) segments: Vec<Segment>,
    /// What a `Stop` hook wants done before the turn may end.
    pub(crate) objection: Option<String>,
}

pub(crate) struct PlannedCall {
    pub(crate) input_is_json: bool,
    pub(crate) plan: ToolPlan,
    pub(crate) signature: Option<String>,
}

pub(crate) struct ModelFailure {
    pub(crate) failure: Failure,
    pub(crate) retry_after: Option<Duration>,
}

/// What becomes of the text of a reply that was cut short.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CutText {
    Keep,
    /// The model will be asked again, and its text must not appear twice.
    Void,
}

impl Core {
    pub(super) fn stream_text(&mut self, agent_id: String, kind: TextKind, text: String) {
        match &mut self.held {
            Some((holder, Kind::TextDelta(held))) if *holder == agent_id && held.kind() == kind => {
                held.text += &text
            }
            _ => {
                let delta =
                    TextDelta { turn: self.turn_number(&agent_id), kind: kind.into(), text, offset: 0 };
                self.release_delta();
                self.held = Some((agent_id, Kind::TextDelta(delta)));
            }
        }
    }

    pub(super) fn stream_tool_input(&mut self, agent_id: String, id: String, name: String, text: String) {
        match &mut self.held {
            // The empty delta that opens a call stays by itself.
            Some((holder, Kind::ToolInputDelta(held)))
                if *holder == agent_id && held.tool_call_id == id && !held.text.is_empty() =>
            {
                held.text += &text;
            }
            _ => {
                let delta = ToolInputDelta {
                    turn: self.turn_number(&agent_id),
                    tool_call_id: id,
                    tool_name: name,
                    text,
                };
                self.release_delta();
                self.held = Some((agent_id, Kind::ToolInputDelta(delta)));
            }
        }
    }

    pub(super) fn accept_reply(
        &mut self,
        agent_id: &str,
        ModelReply { reply, calls, segments, objection }: ModelReply,
    ) {
        let mut calls = calls.into_iter();
        let frames = self.close_frames(agent_id, CutText::Keep, |call| {
            let Some(planned) = calls.next() else { return };
            call.set_state(ToolCallState::Waiting);
            call.input_is_json = planned.input_is_json;
            call.plan = Some(planned.plan);
            call.signature = planned.signature;
        });
        self.record(agent_id, Kind::ReplyRecorded(ReplyRecorded { frames, reply: Some(reply), segments }));
        if let Some(reason) = objection {
            let content = vec![ContentPart::text(reason)];
            self.add_input(agent_id, Input { origin: Origin::Hook.into(), content, ..Input::default() });
        }
    }

    /// Makes durable what had streamed of a reply that will not be finished.
    pub(super) fn cut_reply(&mut self, agent_id: &str, text: CutText) {
        let now_ms = self.now_ms;
        let frames = self.close_frames(agent_id, text, |call| {
            call.set_state(ToolCallState::Discarded);
            call.output = "The reply was cut short, so this call did not run.".into();
            call.ended_at_ms = Some(now_ms);
        });
        if !frames.is_empty() {
            self.record(agent_id, Kind::ReplyRecorded(ReplyRecorded { frames, ..ReplyRecorded::default() }));
        }
    }

    /// The frames of the reply that is streaming, if one is, in their final form.
    fn close_frames(
        &self,
        agent_id: &str,
        text: CutText,
        mut close_call: impl FnMut(&mut ToolCall),
    ) -> Vec<Frame> {
        let step = self.agent(agent_id).and_then(AgentTimeline::running_step);
        let mut frames =
            step.filter(|step| step.reply.is_none()).map(|step| step.frames.clone()).unwrap_or_default();
        for kind in frames.iter_mut().filter_map(|frame| frame.kind.as_mut()) {
            match kind {
                frame::Kind::Text(block) => {
                    block.complete = true;
                    if text == CutText::Void {
                        (block.text, block.utf16_length) = (String::new(), 0);
                    }
                }
                frame::Kind::ToolCall(call) => {
                    call.input_sent = call.input_text.len() as u64;
                    close_call(call);
                }
                frame::Kind::Input(_) => {}
            }
        }
        frames
    }

    pub(super) fn handle_model_failure(
        &mut self,
        agent_id: &str,
        ModelFailure { failure, retry_after }: ModelFailure,
    ) {
        let (failed_attempt, max_attempts) =
            (self.earlier_attempts(agent_id) + 1, self.max_attempts(agent_id));
        // The next step compacts first.
        let can_shrink =
            failure.kind() == FailureKind::ContextOverflow && self.compaction_point(agent_id, 0).is_some();
        if !can_shrink && self.retry_without_suspects(agent_id, &failure) {
            return;
        }
        if !can_shrink && (!failure.transient || failed_attempt >= max_attempts) {
            return self.fail_turn(agent_id, failure);
        }
        let delay = backoff(failed_attempt).max(retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER));
        let delay = if can_shrink { Duration::ZERO } else { delay };
        let delay_ms = u64::try_from(delay.as_millis()).unwrap_or(u64::MAX);
        self.cut_reply(agent_id, CutText::Void);
        let retry =
            Retry { failed_attempt, max_attempts, delay_ms, failure: Some(failure), without_suspects: false };
        self.end_step(agent_id, step_end::Kind::Retried(retry));
        if !self.paused {
            let job = self.add_job(agent_id, JobKind::Backoff);
            self.actions.push(Action::Sleep { job, delay });
        }
    }

    /// Input that got an earlier turn refused is still in the context. Only asking without it tells whether
    /// it was to blame, or something like an unpaid bill was.
    pub(super) fn retry_without_suspects(&mut self, agent_id: &str, failure: &Failure) -> bool {
        let is_untested =
            |agent: &AgentTimeline| !agent.suspect_turns.is_empty() && !agent.is_testing_suspects();
        if !failure.is_refusal() || !self.agent(agent_id).is_some_and(is_untested) {
            return false;
        }
        let failed_attempt = self.earlier_attempts(agent_id) + 1;
        let retry = Retry {
            failed_attempt,
            max_attempts: failed_attempt + 1,
            delay_ms: 0,
            failure: Some(failure.clone()),
            without_suspects: true,
        };
        self.cut_reply(agent_id, CutText::Void);
        self.end_step(agent_id, step_end::Kind::Retried(retry));
        true
    }

    pub(super) fn fail_turn(&mut self, agent_id: &str, failure: Failure) {
        self.cut_reply(agent_id, CutText::Keep);
        self.end_step(agent_id, step_end::Kind::Failed(failure.clone()));
        self.end_turn(agent_id, Some(Cause::Failure(failure)));
    }

    /// How many attempts in a row failed before the running step.
    fn earlier_attempts(&self, agent_id: &str) -> u32 {
        let turn = self.agent(agent_id).and_then(AgentTimeline::running_turn);
        match turn.and_then(|turn| turn.steps.iter().nth_back(1)?.end_kind()) {
            Some(step_end::Kind::Retried(retry)) => retry.failed_attempt,
            _ => 0,
        }
    }
}

/// The jitter keeps sessions that failed together from returning together.
pub(crate) fn backoff(failed_attempt: u32) -> Duration {
    let doubled = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(failed_attempt - 1));
    doubled.min(LONGEST_BACKOFF).mul_f64(rand::random_range(1.0..1.25))
}
