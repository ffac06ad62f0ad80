//! The body of a transcript: turns with their steps and frames.

use std::borrow::Cow;

use myelin_proto::{self as proto, frame};
use serde::Serialize;
use utoipa::ToSchema;

use super::{attachments, markers::MarkerItem};
use crate::{
    dialect::{
        ids::Id,
        status::{StepRetry, StepTiming, TokenUsage},
        words::{InterruptReason, StepOutcome, StepState, ToolContent, ToolState, finish_reason},
    },
    model::{Time, non_empty},
};

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[schema(as = transcript::Item)]
pub(crate) enum Item<'a> {
    Turn(TurnItem<'a>),
    Marker(MarkerItem<'a>),
}

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TurnState {
    Running,
    Completed,
    Failed,
    Cancelled,
}

impl From<proto::TurnState> for TurnState {
    fn from(state: proto::TurnState) -> Self {
        match state {
            proto::TurnState::Unspecified | proto::TurnState::Running => Self::Running,
            proto::TurnState::Completed => Self::Completed,
            proto::TurnState::Failed => Self::Failed,
            proto::TurnState::Cancelled => Self::Cancelled,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schema(as = transcript::TurnOrigin)]
pub(crate) enum TurnOrigin<'a> {
    User,
    #[serde(rename_all = "camelCase")]
    Task {
        task_id: &'a str,
    },
    Other,
}

impl<'a> TurnOrigin<'a> {
    pub(super) fn new(origin: proto::Origin, notice: Option<&'a proto::TaskNotice>) -> Self {
        match notice {
            Some(notice) => Self::Task { task_id: &notice.task_id },
            None if origin == proto::Origin::User => Self::User,
            None => Self::Other,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TurnItem<'a> {
    /// Always `turn`.
    kind: &'static str,
    turn_id: Id<'a>,
    ordinal: u32,
    state: TurnState,
    origin: TurnOrigin<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trigger_prompt_id: Option<&'a str>,
    /// Absent if a task's end began the turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attachment_ids: Vec<String>,
    started_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<TurnUsage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    /// Left out of an upsert.
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<StepItem<'a>>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = transcript::TurnUsage)]
struct TurnUsage {
    input_tokens: u64,
    output_tokens: u64,
    cached_tokens: u64,
}

impl<'a> TurnItem<'a> {
    pub(super) fn header(turn: &'a proto::Turn) -> Self {
        Self {
            kind: "turn",
            turn_id: Id::Turn(turn.number),
            ordinal: turn.number,
            state: turn.state().into(),
            origin: TurnOrigin::new(turn.origin(), turn.notice.as_ref()),
            trigger_prompt_id: non_empty(&turn.prompt_id),
            prompt: turn.notice.is_none().then(|| proto::ContentPart::join_text(&turn.input)),
            attachment_ids: attachments::ids(Id::Turn(turn.number), &turn.input),
            started_at: Time(turn.started_at_ms),
            ended_at: turn.ended_at_ms.map(Time),
            duration_ms: turn.duration_ms(),
            usage: turn.usage.map(|usage| TurnUsage {
                input_tokens: usage.total_input(),
                output_tokens: usage.output,
                cached_tokens: usage.cache_read,
            }),
            error: turn.failure.as_ref().map(|failure| failure.message.as_str()),
            steps: None,
        }
    }

    pub(super) fn whole(turn: &'a proto::Turn) -> Self {
        Self { steps: Some(turn.steps.iter().map(StepItem::whole).collect()), ..Self::header(turn) }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StepItem<'a> {
    /// Always `step`.
    kind: &'static str,
    step_id: Id<'a>,
    turn_id: Id<'a>,
    ordinal: u32,
    state: StepState,
    started_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<TokenUsage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    finish_reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timing: Option<StepTiming>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry: Option<StepRetry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_reason: Option<InterruptReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_message: Option<&'a str>,
    /// Left out of an upsert.
    #[serde(skip_serializing_if = "Option::is_none")]
    frames: Option<Vec<StepFrame<'a>>>,
}

impl<'a> StepItem<'a> {
    pub(super) fn header(step: &'a proto::Step) -> Self {
        let (outcome, reply) = (StepOutcome::of(step.end.as_ref()), step.reply.as_ref());
        Self {
            kind: "step",
            step_id: Id::Step(step.turn, step.number),
            turn_id: Id::Turn(step.turn),
            ordinal: step.number,
            state: outcome.state,
            started_at: Time(step.started_at_ms),
            ended_at: step.ended_at_ms.map(Time),
            usage: reply.and_then(|reply| reply.usage).map(Into::into),
            finish_reason: reply.and_then(finish_reason),
            timing: reply.map(Into::into),
            retry: outcome.retry.map(Into::into),
            end_reason: outcome.reason,
            end_message: outcome.message,
            frames: None,
        }
    }

    fn whole(step: &'a proto::Step) -> Self {
        let frames = step.frames.iter().filter_map(|frame| StepFrame::new(step.turn, step.number, frame));
        Self { frames: Some(frames.collect()), ..Self::header(step) }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum StepFrame<'a> {
    #[serde(rename_all = "camelCase")]
    Text {
        frame_id: Id<'a>,
        /// `assistant`, or `user` for input that came during the step.
        role: &'static str,
        text: Cow<'a, str>,
        #[serde(flatten)]
        source: InputSource<'a>,
    },
    #[serde(rename_all = "camelCase")]
    Thinking {
        frame_id: Id<'a>,
        text: &'a str,
    },
    Tool(Box<ToolFrame<'a>>),
}

/// Where a user's frame came from.
#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = transcript::InputSource)]
pub(crate) struct InputSource<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    prompt_ids: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attachment_ids: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    from_hook: bool,
}

impl<'a> From<&'a proto::Input> for InputSource<'a> {
    fn from(input: &'a proto::Input) -> Self {
        Self {
            prompt_ids: input.prompt_id.as_deref().into_iter().collect(),
            attachment_ids: attachments::ids(input.prompt_id(), &input.content),
            task_id: input.notice.as_ref().map(|notice| notice.task_id.as_str()),
            from_hook: input.origin() == proto::Origin::Hook,
        }
    }
}

impl<'a> StepFrame<'a> {
    pub(super) fn new(turn: u32, step: u32, frame: &'a proto::Frame) -> Option<Self> {
        Some(match frame.kind.as_ref()? {
            frame::Kind::Text(block) => {
                let (frame_id, text) = (Id::TextFrame(turn, step, block.number), &block.text);
                match block.kind() {
                    proto::TextKind::Unspecified | proto::TextKind::Answer => Self::Text {
                        frame_id,
                        role: "assistant",
                        text: text.into(),
                        source: InputSource::default(),
                    },
                    proto::TextKind::Thinking => Self::Thinking { frame_id, text },
                }
            }
            frame::Kind::Input(input) => Self::Text {
                frame_id: Id::TextFrame(turn, step, input.number),
                role: "user",
                text: proto::ContentPart::join_text(&input.content).into(),
                source: input.into(),
            },
            frame::Kind::ToolCall(call) => Self::Tool(Box::new(ToolFrame::new(turn, step, call))),
        })
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ToolFrame<'a> {
    frame_id: Id<'a>,
    tool_call_id: &'a str,
    state: ToolState,
    #[serde(flatten)]
    content: ToolContent<'a>,
    /// Until `input` takes its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    input_text: Option<&'a str>,
    /// An approval's id or a question's.
    #[serde(skip_serializing_if = "Option::is_none")]
    approval_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    agent_refs: Vec<AgentRef<'a>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = transcript::AgentRef)]
struct AgentRef<'a> {
    agent_id: &'a str,
    role: &'static str,
}

impl<'a> ToolFrame<'a> {
    fn new(turn: u32, step: u32, call: &'a proto::ToolCall) -> Self {
        // A page must not be ahead of the operations, which skip most of the arguments' growth.
        let input_text = match call.state() {
            proto::ToolCallState::Streaming => call.input_text.get(..call.input_sent as usize),
            _ => (!call.input_is_json).then_some(call.input_text.as_str()),
        };
        let child = call.child_agent_id.as_deref().map(|agent_id| AgentRef { agent_id, role: "child" });
        Self {
            frame_id: Id::ToolFrame(turn, step, &call.id),
            tool_call_id: &call.id,
            state: call.state().into(),
            content: call.into(),
            input_text,
            approval_id: call.approval_id.as_deref().or(call.question_id.as_deref()),
            task_id: call.task_id.as_deref(),
            agent_refs: child.into_iter().collect(),
        }
    }
}
