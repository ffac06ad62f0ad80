//! What a transcript keeps beside its turns, by id.

use std::collections::BTreeMap;

use myelin_proto::{self as proto, interaction};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    dialect::{
        ids::TODO_ID,
        status::{AgentStatus, TokenUsage},
        tasks::{TaskState, task_kind, task_outcome},
        words::{InteractionState, Modes, Verdict, answers},
    },
    model::{ApprovalItem, ContentPart, Display, QuestionItem, Time, Todo, content},
};

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = transcript::PromptStatus)]
pub(crate) enum PromptStatus {
    Queued,
    Running,
    Completed,
    Failed,
    Aborted,
    Blocked,
}

impl From<proto::PromptState> for PromptStatus {
    fn from(state: proto::PromptState) -> Self {
        match state {
            proto::PromptState::Queued => Self::Queued,
            proto::PromptState::Unspecified | proto::PromptState::Running => Self::Running,
            proto::PromptState::Completed => Self::Completed,
            proto::PromptState::Failed => Self::Failed,
            proto::PromptState::Aborted => Self::Aborted,
            proto::PromptState::Blocked => Self::Blocked,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = transcript::Prompt)]
pub(crate) struct Prompt<'a> {
    prompt_id: &'a str,
    user_message_id: &'a str,
    status: PromptStatus,
    content: Vec<ContentPart<'a>>,
    created_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    finished_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    steered_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    submitted_by: Option<&'a str>,
}

impl<'a> From<&'a proto::Prompt> for Prompt<'a> {
    fn from(prompt: &'a proto::Prompt) -> Self {
        Self {
            prompt_id: &prompt.id,
            user_message_id: &prompt.id,
            status: prompt.state().into(),
            content: content(&prompt.content),
            created_at: Time(prompt.created_at_ms),
            finished_at: prompt.finished_at_ms.map(Time),
            steered_at: prompt.finished_at_ms.filter(|_| prompt.steered).map(Time),
            submitted_by: prompt.submitted_by.as_deref(),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = transcript::Interaction)]
pub(crate) struct Interaction<'a> {
    interaction_id: &'a str,
    tool_call_id: &'a str,
    state: InteractionState,
    #[serde(flatten)]
    exchange: Exchange<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resolved_by: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "interactionKind", rename_all = "snake_case")]
#[schema(as = transcript::Exchange)]
enum Exchange<'a> {
    Approval {
        request: ApprovalRequest<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        response: Option<Verdict<'a>>,
    },
    Question {
        request: QuestionItem<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        response: Option<Answers<'a>>,
    },
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = transcript::ApprovalRequest)]
struct ApprovalRequest<'a> {
    id: &'a str,
    agent_id: &'a str,
    turn_id: u32,
    tool_call_id: &'a str,
    tool_name: &'a str,
    action: &'a str,
    display: Display<'a>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = transcript::Answers)]
struct Answers<'a> {
    answers: BTreeMap<&'a str, String>,
}

impl<'a> Interaction<'a> {
    pub(super) fn new(session_id: &'a str, interaction: &'a proto::Interaction) -> Option<Self> {
        let exchange = match interaction.kind.as_ref()? {
            interaction::Kind::Approval(approval) => {
                let item = ApprovalItem::new(session_id, interaction)?;
                let request = ApprovalRequest {
                    id: item.approval_id,
                    agent_id: &interaction.agent_id,
                    turn_id: item.turn_id,
                    tool_call_id: item.tool_call_id,
                    tool_name: item.tool_name,
                    action: item.action,
                    display: item.tool_input_display,
                };
                let response = approval.response.as_ref().map(|given| Verdict::new(interaction, Some(given)));
                Exchange::Approval { request, response }
            }
            interaction::Kind::Questionnaire(asked) => Exchange::Question {
                request: QuestionItem::new(session_id, interaction)?,
                response: asked.response.as_ref().map(|_| Answers { answers: answers(asked) }),
            },
        };
        Some(Self {
            interaction_id: &interaction.id,
            tool_call_id: &interaction.tool_call_id,
            state: interaction.state().into(),
            exchange,
            resolved_by: interaction.settled_by.as_deref(),
        })
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = transcript::Task)]
pub(crate) struct Task<'a> {
    task_id: &'a str,
    kind: &'static str,
    state: TaskState,
    detached: bool,
    description: &'a str,
    output_tail: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking_effort: Option<&'a str>,
    started_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_summary: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<TokenUsage>,
}

impl<'a> From<&'a proto::Task> for Task<'a> {
    fn from(task: &'a proto::Task) -> Self {
        let (child, (result_summary, error)) = (task.subagent(), task_outcome(task));
        Self {
            task_id: &task.id,
            kind: task_kind(task),
            state: task.state().into(),
            detached: task.detached,
            description: &task.description,
            output_tail: &task.output_tail,
            agent_id: child.map(|child| child.agent_id.as_str()),
            model: child.map(|child| child.model.as_str()),
            thinking_effort: child.map(|child| child.thinking.as_str()),
            started_at: Time(task.started_at_ms),
            ended_at: task.ended_at_ms.map(Time),
            result_summary,
            error,
            usage: child.and_then(|child| child.usage).map(Into::into),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = transcript::TodoList)]
pub(crate) struct TodoList<'a> {
    todo_id: &'static str,
    items: Vec<Todo<'a>>,
    updated_at: Time,
}

impl<'a> From<&'a proto::TodoList> for TodoList<'a> {
    fn from(list: &'a proto::TodoList) -> Self {
        let items = list.items.iter().map(Todo::from).collect();
        Self { todo_id: TODO_ID, items, updated_at: Time(list.updated_at_ms) }
    }
}

/// Empty for an agent that does not exist.
#[derive(Default, Serialize, ToSchema)]
#[schema(as = transcript::Meta)]
pub(crate) struct Meta<'a> {
    /// `idle` or `turn`.
    #[serde(skip_serializing_if = "Option::is_none")]
    activity: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<AgentStatus<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    modes: Option<Modes>,
}

impl<'a> Meta<'a> {
    /// What to merge into an earlier state, whose modes may have to be turned off.
    pub(super) fn patch(agent: &'a proto::Agent) -> Self {
        let activity = if agent.is_in_turn() { "turn" } else { "idle" };
        Self { activity: Some(activity), agent: Some(agent.into()), modes: Some(Modes::of(agent)) }
    }

    pub(super) fn whole(agent: &'a proto::Agent) -> Self {
        let patch = Self::patch(agent);
        Self { modes: patch.modes.filter(Modes::any_on), ..patch }
    }
}
