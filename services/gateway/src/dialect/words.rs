//! The states and reasons that every dialect spells the same way.

use std::collections::BTreeMap;

use myelin_proto::{self as proto, step_end};
use serde::Serialize;
use utoipa::ToSchema;

use crate::model::{Display, RawJson};

pub(super) fn failure_code(failure: &proto::Failure) -> &'static str {
    use proto::FailureKind::*;
    match failure.kind() {
        Unspecified | Internal => "internal",
        ProviderRejected => "provider.api_error",
        ProviderRateLimit => "provider.rate_limit",
        ProviderOverloaded => "provider.overloaded",
        ProviderConnection => "provider.connection_error",
        ProviderAuth => "provider.auth_error",
        ProviderFiltered => "provider.filtered",
        ContextOverflow => "context.overflow",
        ModelNotConfigured => "model.not_configured",
        MaxSteps => "loop.max_steps_exceeded",
        CompactionFailed => "compaction.failed",
    }
}

pub(super) fn finish_reason(reply: &proto::Reply) -> Option<&'static str> {
    match reply.finish() {
        proto::Finish::Unspecified => None,
        proto::Finish::EndTurn => Some("end_turn"),
        proto::Finish::ToolUse => Some("tool_use"),
        proto::Finish::MaxTokens => Some("max_tokens"),
        proto::Finish::Filtered => Some("filtered"),
    }
}

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum InterruptReason {
    UserCancelled,
    Aborted,
    MaxSteps,
    Filtered,
    Error,
}

impl InterruptReason {
    /// Takes a `CancelReason`.
    pub(super) fn of_cancel(reason: i32) -> Self {
        match proto::CancelReason::try_from(reason).unwrap_or_default() {
            proto::CancelReason::User => Self::UserCancelled,
            proto::CancelReason::Unspecified | proto::CancelReason::Abandoned => Self::Aborted,
        }
    }

    pub(super) fn of_failure(failure: &proto::Failure) -> Self {
        match failure.kind() {
            proto::FailureKind::MaxSteps => Self::MaxSteps,
            proto::FailureKind::ProviderFiltered => Self::Filtered,
            _ => Self::Error,
        }
    }
}

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StepState {
    Running,
    Completed,
    Interrupted,
}

/// How a step ended, if it has.
pub(super) struct StepOutcome<'a> {
    pub state: StepState,
    pub reason: Option<InterruptReason>,
    pub message: Option<&'a str>,
    pub retry: Option<&'a proto::Retry>,
}

impl<'a> StepOutcome<'a> {
    pub(super) fn of(end: Option<&'a proto::StepEnd>) -> Self {
        let plain = |state| Self { state, reason: None, message: None, retry: None };
        let cut = |reason, message| Self { reason: Some(reason), message, ..plain(StepState::Interrupted) };
        match end.and_then(|end| end.kind.as_ref()) {
            None => plain(StepState::Running),
            Some(step_end::Kind::Completed(_)) => plain(StepState::Completed),
            Some(step_end::Kind::Aborted(_)) => cut(InterruptReason::Aborted, None),
            Some(step_end::Kind::Failed(failure)) => cut(InterruptReason::Error, Some(&failure.message)),
            Some(step_end::Kind::Crashed(_)) => {
                cut(InterruptReason::Error, Some("the engine stopped during the model call"))
            }
            Some(step_end::Kind::Retried(retry)) => {
                Self { retry: Some(retry), ..cut(InterruptReason::Error, None) }
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ToolState {
    Running,
    Done,
    Error,
}

impl From<proto::ToolCallState> for ToolState {
    fn from(state: proto::ToolCallState) -> Self {
        use proto::ToolCallState::*;
        match state {
            Unspecified | Streaming | Waiting | Running => Self::Running,
            Done => Self::Done,
            Failed | Discarded => Self::Error,
        }
    }
}

/// What goes into a tool call and comes out of it.
#[derive(Serialize, ToSchema)]
pub(crate) struct ToolContent<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<RawJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    display: Option<Display<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<ToolProgress<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

impl<'a> From<&'a proto::ToolCall> for ToolContent<'a> {
    fn from(call: &'a proto::ToolCall) -> Self {
        Self {
            name: &call.name,
            input: call.input_is_json.then(|| RawJson(call.input_json())),
            display: call.plan.as_ref().and_then(Display::of),
            progress: call.progress.as_ref().map(ToolProgress::from),
            output: call.is_over().then_some(&call.output),
            error: (ToolState::from(call.state()) == ToolState::Error).then_some(&call.output),
        }
    }
}

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum ToolProgress<'a> {
    Stdout { text: &'a str },
    Stderr { text: &'a str },
}

impl<'a> From<&'a proto::ToolProgress> for ToolProgress<'a> {
    fn from(progress: &'a proto::ToolProgress) -> Self {
        let text = &progress.text;
        match progress.stream() {
            proto::OutputStream::Unspecified | proto::OutputStream::Stdout => Self::Stdout { text },
            proto::OutputStream::Stderr => Self::Stderr { text },
        }
    }
}

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum InteractionState {
    Pending,
    Approved,
    Rejected,
    Answered,
    Dismissed,
    Cancelled,
}

impl From<proto::InteractionState> for InteractionState {
    fn from(state: proto::InteractionState) -> Self {
        use proto::InteractionState::*;
        match state {
            Unspecified | Pending => Self::Pending,
            Approved => Self::Approved,
            Rejected => Self::Rejected,
            Answered => Self::Answered,
            Dismissed => Self::Dismissed,
            Cancelled => Self::Cancelled,
        }
    }
}

/// What became of an approval.
#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[schema(as = ApprovalVerdict)]
pub(crate) struct Verdict<'a> {
    pub decision: InteractionState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feedback: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selected_label: Option<&'a str>,
}

impl<'a> Verdict<'a> {
    pub(super) fn new(
        interaction: &proto::Interaction,
        response: Option<&'a proto::ApprovalResponse>,
    ) -> Self {
        Self {
            decision: interaction.state().into(),
            scope: response.is_some_and(|response| response.for_session).then_some("session"),
            feedback: response.and_then(|response| response.feedback.as_deref()),
            selected_label: response.and_then(|response| response.selected_label.as_deref()),
        }
    }
}

/// From each question's text to its answer's.
pub(super) fn answers(questionnaire: &proto::Questionnaire) -> BTreeMap<&str, String> {
    questionnaire.answers_in_words().collect()
}

/// Stands for a mode that is on. Plan mode has nothing more to say.
#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
pub(crate) struct ModeOn {}

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
pub(crate) struct Modes {
    /// Null only in an operation, where it turns the mode off.
    plan: Option<ModeOn>,
}

impl Modes {
    pub(super) fn of(agent: &proto::Agent) -> Self {
        Self { plan: agent.settings.as_ref().filter(|settings| settings.plan_mode).map(|_| ModeOn {}) }
    }

    pub(super) fn any_on(&self) -> bool {
        self.plan.is_some()
    }
}
