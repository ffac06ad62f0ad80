//! The payloads of v1 events.

use std::{borrow::Cow, collections::BTreeMap};

use myelin_proto as proto;
use serde::Serialize;
use utoipa::ToSchema;

use super::tasks::{TaskInfo, TaskNotified};
use crate::{
    dialect::{
        ids::Id,
        status::{AgentStatus, StepRetry, StepTiming, TokenUsage},
        tasks::TaskState,
        transcript::PromptStatus,
        words::{InterruptReason, ToolProgress, Verdict, failure_code},
    },
    model::{
        ApprovalItem, Config, ContentPart, Display, PendingInteraction, QuestionItem, RawJson, Session, Time,
        TurnReason, Workspace,
    },
};

typed_objects! {
    #[schema(as = v1::Event)]
    enum Body<'a> in "camelCase" {
        "event.workspace.created" => WorkspaceCreated { workspace: Workspace<'a> },
        "event.workspace.updated" => WorkspaceUpdated { workspace: Workspace<'a> },
        "event.workspace.deleted" => WorkspaceDeleted {
            #[serde(rename = "workspace_id")]
            workspace_id: &'a str,
            root: &'a str,
        },
        "event.config.changed" => ConfigChanged { changed_fields: &'a [String], config: Config<'a> },
        "event.config.warning" => ConfigWarning { warnings: Vec<ConfigWarning<'a>> },
        "event.session.created" => SessionCreated { session: Session<'a> },
        "event.session.archived" => SessionArchived {
            #[serde(rename = "workspace_id")]
            workspace_id: &'a str,
        },
        "event.session.deleted" => SessionDeleted {
            #[serde(rename = "workspace_id")]
            workspace_id: &'a str,
        },
        "event.session.work_changed" => WorkChanged(WorkChanged),
        "session.meta.updated" => MetaUpdated {
            #[serde(skip_serializing_if = "Option::is_none")]
            title: Option<&'a str>,
            patch: MetaPatch<'a>,
        },
        "agent.created" => AgentCreated {},
        "agent.status.updated" => AgentStatus(AgentStatus<'a>),
        "prompt.submitted" => PromptSubmitted {
            prompt_id: &'a str,
            user_message_id: &'a str,
            status: PromptStatus,
            content: Vec<ContentPart<'a>>,
            created_at: Time,
            #[serde(skip_serializing_if = "Option::is_none")]
            submitted_by: Option<&'a str>,
        },
        "prompt.queued" => PromptQueued { prompt_id: &'a str, content: Vec<ContentPart<'a>>, queue_length: u32 },
        "prompt.started" => PromptStarted { prompt_id: &'a str },
        "prompt.completed" => PromptCompleted { prompt_id: &'a str, finished_at: Time, reason: PromptEnd },
        "prompt.aborted" => PromptAborted { prompt_id: &'a str, aborted_at: Time },
        "prompt.steered" => PromptSteered {
            active_prompt_id: &'a str,
            prompt_ids: Vec<&'a str>,
            content: Vec<ContentPart<'a>>,
            steered_at: Time,
        },
        "turn.started" => TurnStarted {
            turn_id: u32,
            origin: PromptOrigin<'a>,
            #[serde(skip_serializing_if = "Option::is_none")]
            prompt_id: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            prompt: Option<String>,
        },
        "turn.steer" => TurnSteered { turn_id: u32, input: Vec<ContentPart<'a>>, origin: PromptOrigin<'a> },
        "turn.ended" => TurnEnded {
            turn_id: u32,
            reason: TurnReason,
            duration_ms: u64,
            #[serde(skip_serializing_if = "Option::is_none")]
            error: Option<TurnError<'a>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            interrupt_reason: Option<InterruptReason>,
        },
        "error" => Error(TurnError<'a>),
        "turn.step.started" => StepStarted(StepPlace<'a>),
        "turn.step.completed" => StepCompleted {
            #[serde(flatten)]
            place: StepPlace<'a>,
            usage: TokenUsage,
            #[serde(skip_serializing_if = "Option::is_none")]
            finish_reason: Option<&'static str>,
            #[serde(flatten)]
            timing: StepTiming,
        },
        "turn.step.retrying" => StepRetrying {
            #[serde(flatten)]
            place: StepPlace<'a>,
            #[serde(flatten)]
            retry: StepRetry<'a>,
        },
        "turn.step.interrupted" => StepInterrupted {
            #[serde(flatten)]
            place: StepPlace<'a>,
            reason: InterruptReason,
            #[serde(skip_serializing_if = "Option::is_none")]
            message: Option<&'a str>,
        },
        "assistant.delta" => AssistantDelta { turn_id: u32, delta: &'a str },
        "thinking.delta" => ThinkingDelta { turn_id: u32, delta: &'a str },
        "tool.call.delta" => ToolDelta {
            turn_id: u32,
            tool_call_id: &'a str,
            name: &'a str,
            arguments_part: &'a str,
        },
        "tool.call.started" => ToolStarted {
            turn_id: u32,
            tool_call_id: &'a str,
            name: &'a str,
            args: RawJson<'a>,
            #[serde(skip_serializing_if = "Option::is_none")]
            description: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            display: Option<Display<'a>>,
        },
        "tool.progress" => ToolProgress { turn_id: u32, tool_call_id: &'a str, update: ToolProgress<'a> },
        "tool.result" => ToolResult {
            turn_id: u32,
            tool_call_id: &'a str,
            output: &'a str,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            is_error: bool,
        },
        "event.approval.requested" => ApprovalRequested(ApprovalItem<'a>),
        "event.approval.resolved" => ApprovalResolved(ApprovalResolved<'a>),
        "event.question.requested" => QuestionRequested(QuestionItem<'a>),
        "event.question.answered" => QuestionAnswered(QuestionAnswered<'a>),
        "event.question.dismissed" => QuestionDismissed(QuestionDismissed<'a>),
        "subagent.spawned" => SubagentSpawned {
            subagent_id: &'a str,
            subagent_name: &'a str,
            parent_tool_call_id: &'a str,
            parent_agent_id: &'a str,
            caller_agent_id: &'a str,
            description: &'a str,
            run_in_background: bool,
            model: &'a str,
            thinking_effort: &'a str,
            task_id: &'a str,
        },
        "subagent.started" => SubagentStarted { subagent_id: &'a str },
        "subagent.completed" => SubagentCompleted {
            subagent_id: &'a str,
            result_summary: &'a str,
            usage: TokenUsage,
            context_tokens: u64,
        },
        "subagent.failed" => SubagentFailed { subagent_id: &'a str, error: &'a str },
        "task.started" => TaskStarted { info: TaskInfo<'a> },
        "task.terminated" => TaskTerminated { info: TaskInfo<'a> },
        "background.task.started" => BackgroundTaskStarted { info: TaskInfo<'a> },
        "background.task.terminated" => BackgroundTaskTerminated { info: TaskInfo<'a> },
        "task.notified" => TaskNotified(TaskNotified<'a>),
        "compaction.started" => CompactionStarted {
            /// `manual` or `auto`.
            trigger: &'static str,
            #[serde(skip_serializing_if = "Option::is_none")]
            instruction: Option<&'a str>,
        },
        "compaction.completed" => CompactionCompleted { result: CompactionResult<'a> },
        "compaction.cancelled" => CompactionCancelled {},
        "context.undone" => ContextUndone { turns: u32, from_turn_id: u32 },
        "skill.activated" => SkillActivated {
            activation_id: String,
            skill_name: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            skill_args: Option<&'a str>,
            trigger: &'static str,
        },
        "hook.result" => HookResult {
            #[serde(skip_serializing_if = "Option::is_none")]
            turn_id: Option<u32>,
            hook_event: &'a str,
            content: Cow<'a, str>,
            blocked: bool,
        },
        "warning" => Warning { message: &'a str },
    }
}

/// Which of a connection's filters apply to an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    /// Goes to every connection.
    Global,
    /// Goes to all the session's subscribers.
    Lifecycle,
    /// Subject to the agent filter.
    Plain,
    /// Subject to the agent filter, and dropped where the agent's transcript is sent.
    Projected,
}

impl Body<'_> {
    pub(super) fn class(&self) -> Class {
        use Body::*;
        match self {
            WorkspaceCreated { .. }
            | WorkspaceUpdated { .. }
            | WorkspaceDeleted { .. }
            | ConfigChanged { .. }
            | ConfigWarning { .. }
            | SessionCreated { .. }
            | SessionDeleted { .. }
            | SessionArchived { .. }
            | WorkChanged(_)
            | MetaUpdated { .. } => Class::Global,
            AgentCreated {} => Class::Lifecycle,
            PromptQueued { .. } | ContextUndone { .. } => Class::Plain,
            AgentStatus(_)
            | PromptSubmitted { .. }
            | PromptStarted { .. }
            | PromptCompleted { .. }
            | PromptAborted { .. }
            | TurnStarted { .. }
            | TurnEnded { .. }
            | Error(_)
            | StepStarted(_)
            | StepCompleted { .. }
            | StepRetrying { .. }
            | StepInterrupted { .. }
            | AssistantDelta { .. }
            | ThinkingDelta { .. }
            | ToolDelta { .. }
            | ToolStarted { .. }
            | ToolProgress { .. }
            | ToolResult { .. }
            | ApprovalRequested(_)
            | ApprovalResolved(_)
            | QuestionRequested(_)
            | QuestionAnswered(_)
            | QuestionDismissed(_)
            | SubagentSpawned { .. }
            | SubagentStarted { .. }
            | SubagentCompleted { .. }
            | SubagentFailed { .. }
            | PromptSteered { .. }
            | TurnSteered { .. }
            | TaskStarted { .. }
            | TaskTerminated { .. }
            | BackgroundTaskStarted { .. }
            | BackgroundTaskTerminated { .. }
            | TaskNotified(_)
            | CompactionStarted { .. }
            | CompactionCompleted { .. }
            | CompactionCancelled {}
            | SkillActivated { .. }
            | HookResult { .. }
            | Warning { .. } => Class::Projected,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct WorkChanged {
    pub busy: bool,
    pub main_turn_active: bool,
    pub pending_interaction: PendingInteraction,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_turn_reason: Option<TurnReason>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MetaPatch<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_custom_title: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_prompt: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<RawJson<'a>>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum PromptOrigin<'a> {
    User,
    SystemTrigger {
        name: &'static str,
    },
    #[serde(rename_all = "camelCase")]
    Task {
        task_id: &'a str,
        status: TaskState,
        notification_id: String,
    },
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PromptEnd {
    Completed,
    Failed,
    Blocked,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CompactionResult<'a> {
    summary: &'a str,
    compacted_count: u64,
    tokens_before: u64,
    tokens_after: u64,
}

impl<'a> From<&'a proto::compaction_ended::Completed> for CompactionResult<'a> {
    fn from(completed: &'a proto::compaction_ended::Completed) -> Self {
        Self {
            summary: completed.summary.as_ref().map_or("", |summary| &summary.text),
            compacted_count: completed.message_count,
            tokens_before: completed.tokens_before,
            tokens_after: completed.tokens_after,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StepPlace<'a> {
    turn_id: u32,
    step: u32,
    step_id: Id<'a>,
}

impl StepPlace<'_> {
    pub(super) fn new(turn_id: u32, step: u32) -> Self {
        Self { turn_id, step, step_id: Id::Step(turn_id, step) }
    }
}

#[derive(Clone, Copy, Serialize, ToSchema)]
pub(crate) struct TurnError<'a> {
    code: &'static str,
    message: &'a str,
    retryable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<ProviderDetails>,
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ProviderDetails {
    status_code: u32,
}

impl<'a> From<&'a proto::Failure> for TurnError<'a> {
    fn from(failure: &'a proto::Failure) -> Self {
        Self {
            code: failure_code(failure),
            message: &failure.message,
            retryable: failure.transient,
            details: failure.http_status.map(|status_code| ProviderDetails { status_code }),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = v1::ApprovalResolved)]
pub(crate) struct ApprovalResolved<'a> {
    pub approval_id: &'a str,
    #[serde(flatten)]
    pub verdict: Verdict<'a>,
    pub resolved_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_by: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v1::QuestionAnswered)]
pub(crate) struct QuestionAnswered<'a> {
    pub question_id: &'a str,
    pub answers: BTreeMap<&'a str, String>,
    pub resolved_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_by: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v1::QuestionDismissed)]
pub(crate) struct QuestionDismissed<'a> {
    pub question_id: &'a str,
    pub dismissed_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_by: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ConfigWarning<'a> {
    pub message: &'a str,
}
