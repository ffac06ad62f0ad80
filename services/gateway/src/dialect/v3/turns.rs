//! The messages for a turn, its steps, and what the model wrote in them.

use myelin_proto::{self as proto, frame};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Author, Body, Message, state::Usage};
use crate::{
    dialect::{
        ids::Id,
        status::StepRetry,
        words::{InterruptReason, StepOutcome, StepState, ToolContent, ToolState, finish_reason},
    },
    model::Time,
};

#[derive(Serialize, ToSchema)]
#[schema(as = v3::Turn)]
pub(crate) struct Turn<'a> {
    turn_id: Id<'a>,
    ordinal: u32,
    /// `running`, then `completed` however it ends.
    status: &'static str,
    origin: TurnOrigin<'a>,
    user_message_id: Id<'a>,
    started_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<TurnUsage>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schema(as = v3::TurnOrigin)]
enum TurnOrigin<'a> {
    User,
    Task { task_id: &'a str },
    Other,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::TurnUsage)]
struct TurnUsage {
    input_tokens: u64,
    output_tokens: u64,
    cached_tokens: u64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::Step)]
pub(crate) struct Step<'a> {
    step_id: Id<'a>,
    turn_id: Id<'a>,
    ordinal: u32,
    status: StepState,
    started_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    finish_reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timing: Option<Timing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry: Option<Retry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_reason: Option<InterruptReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_message: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::Timing)]
struct Timing {
    llm_first_token_ms: u64,
    llm_stream_duration_ms: u64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::Retry)]
struct Retry<'a> {
    failed_attempt: u32,
    next_attempt: u32,
    max_attempts: u32,
    delay_ms: u64,
    error_name: &'static str,
    error_message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    status_code: Option<u32>,
}

impl<'a> From<&'a proto::Retry> for Retry<'a> {
    fn from(retry: &'a proto::Retry) -> Self {
        let retry = StepRetry::from(retry);
        Self {
            failed_attempt: retry.failed_attempt,
            next_attempt: retry.next_attempt,
            max_attempts: retry.max_attempts,
            delay_ms: retry.delay_ms,
            error_name: retry.error_name,
            error_message: retry.error_message,
            status_code: retry.status_code,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::Text)]
pub(crate) struct Text<'a> {
    message_id: Id<'a>,
    turn_id: Id<'a>,
    step_id: Id<'a>,
    /// `streaming`, then `completed`.
    status: &'static str,
    text: &'a str,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::ToolCall)]
pub(crate) struct ToolCall<'a> {
    tool_call_id: &'a str,
    turn_id: Id<'a>,
    step_id: Id<'a>,
    status: ToolState,
    #[serde(flatten)]
    content: ToolContent<'a>,
    /// Until `input` takes its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    input_text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    agent_refs: Vec<AgentRef<'a>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::AgentRef)]
struct AgentRef<'a> {
    agent_id: &'a str,
    role: &'static str,
}

impl<'a> Author<'a> {
    pub(super) fn turn(self, turn: &'a proto::Turn) -> Message<'a> {
        self.turn_ending(turn, turn.ended_at_ms)
    }

    /// The turn as it was before it ended.
    pub(super) fn turn_start(self, turn: &'a proto::Turn) -> Message<'a> {
        self.turn_ending(turn, None)
    }

    fn turn_ending(self, turn: &'a proto::Turn, ended_at_ms: Option<i64>) -> Message<'a> {
        let usage = ended_at_ms.and(turn.usage).map(|usage| TurnUsage {
            input_tokens: usage.total_input(),
            output_tokens: usage.output,
            cached_tokens: usage.cache_read,
        });
        let (origin, user_message_id) = match &turn.notice {
            Some(notice) => (TurnOrigin::Task { task_id: &notice.task_id }, Id::TurnInput(turn.number)),
            None if turn.origin() == proto::Origin::User => (TurnOrigin::User, Id::Prompt(&turn.prompt_id)),
            None => (TurnOrigin::Other, Id::Prompt(&turn.prompt_id)),
        };
        let body = Turn {
            turn_id: Id::Turn(turn.number),
            ordinal: turn.number,
            status: if ended_at_ms.is_some() { "completed" } else { "running" },
            origin,
            user_message_id,
            started_at: Time(turn.started_at_ms),
            ended_at: ended_at_ms.map(Time),
            duration_ms: ended_at_ms.and(turn.duration_ms()),
            usage,
        };
        self.says(ended_at_ms.unwrap_or(turn.started_at_ms), Body::Turn(body))
    }

    pub(super) fn step(self, step: &'a proto::Step) -> Message<'a> {
        let (outcome, reply) = (StepOutcome::of(step.end.as_ref()), step.reply.as_ref());
        let body = Step {
            step_id: Id::Step(step.turn, step.number),
            turn_id: Id::Turn(step.turn),
            ordinal: step.number,
            status: outcome.state,
            started_at: Time(step.started_at_ms),
            ended_at: step.ended_at_ms.map(Time),
            usage: reply.and_then(|reply| reply.usage).map(Into::into),
            finish_reason: reply.and_then(finish_reason),
            timing: reply.map(|reply| Timing {
                llm_first_token_ms: reply.first_token_ms,
                llm_stream_duration_ms: reply.stream_ms,
            }),
            retry: outcome.retry.map(Into::into),
            end_reason: outcome.reason,
            end_message: outcome.message,
        };
        self.says(step.ended_at_ms.unwrap_or(step.started_at_ms), Body::Step(body))
    }

    /// `at_ms` serves unless the frame has a time of its own.
    pub(super) fn frame(
        self,
        turn: u32,
        step: u32,
        frame: &'a proto::Frame,
        at_ms: i64,
    ) -> Option<Message<'a>> {
        let (turn_id, step_id) = (Id::Turn(turn), Id::Step(turn, step));
        Some(match frame.kind.as_ref()? {
            frame::Kind::Text(block) => {
                let message_id = Id::TextMessage(turn, step, block.number);
                let status = if block.complete { "completed" } else { "streaming" };
                let text = Text { message_id, turn_id, step_id, status, text: &block.text };
                let body = match block.kind() {
                    proto::TextKind::Unspecified | proto::TextKind::Answer => Body::Assistant(text),
                    proto::TextKind::Thinking => Body::Thinking(text),
                };
                self.says(at_ms, body)
            }
            frame::Kind::Input(input) => self.step_input(turn, step, input)?,
            frame::Kind::ToolCall(call) => {
                let child =
                    call.child_agent_id.as_deref().map(|agent_id| AgentRef { agent_id, role: "child" });
                let body = ToolCall {
                    tool_call_id: &call.id,
                    turn_id,
                    step_id,
                    status: call.state().into(),
                    content: call.into(),
                    input_text: (!call.input_is_json).then_some(&call.input_text),
                    approval_id: call.approval_id.as_deref(),
                    task_id: call.task_id.as_deref(),
                    agent_refs: child.into_iter().collect(),
                };
                self.says(call.ended_at_ms.unwrap_or(at_ms), Body::ToolCall(body))
            }
        })
    }
}
