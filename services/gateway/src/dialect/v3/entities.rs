//! The messages for interactions, tasks and todos.

use std::collections::BTreeMap;

use myelin_proto::{self as proto, interaction};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Author, Body, Message, state::Usage};
use crate::{
    dialect::{
        ids::{Id, TODO_ID},
        tasks::{TaskState, task_kind, task_outcome},
        words::{InteractionState, Verdict},
    },
    model::{Answer, ApprovalItem, Display, Question, Time, Todo},
};

/// The ways of answering that v3 has a word for.
const ANSWER_METHODS: [&str; 4] = ["enter", "space", "number_key", "click"];

#[derive(Serialize, ToSchema)]
#[schema(as = v3::Interaction)]
pub(crate) struct Interaction<'a> {
    interaction_id: &'a str,
    /// It goes when this turn is removed.
    turn_id: Id<'a>,
    tool_call_id: &'a str,
    status: InteractionState,
    #[serde(flatten)]
    exchange: Exchange<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resolved_by: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schema(as = v3::Exchange)]
enum Exchange<'a> {
    Approval {
        request: ApprovalRequest<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        response: Option<Verdict<'a>>,
    },
    Question {
        request: Questions<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        response: Option<Answers<'a>>,
    },
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::ApprovalRequest)]
struct ApprovalRequest<'a> {
    tool_name: &'a str,
    action: &'a str,
    tool_input_display: Display<'a>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::Questions)]
struct Questions<'a> {
    questions: Vec<Question<'a>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::Answers)]
struct Answers<'a> {
    /// By question id.
    answers: BTreeMap<&'a str, Answer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'a str>,
}

impl<'a> From<&'a proto::QuestionResponse> for Answers<'a> {
    fn from(response: &'a proto::QuestionResponse) -> Self {
        Self {
            answers: response
                .answers
                .iter()
                .map(|answer| (answer.question_id.as_str(), answer.into()))
                .collect(),
            method: response.method.as_deref().filter(|method| ANSWER_METHODS.contains(method)),
            note: response.note.as_deref(),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::Task)]
pub(crate) struct Task<'a> {
    task_id: &'a str,
    kind: &'static str,
    status: TaskState,
    detached: bool,
    description: &'a str,
    output_tail: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    child_agent_id: Option<&'a str>,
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
    usage: Option<Usage>,
}

impl<'a> Author<'a> {
    pub(super) fn interaction(self, interaction: &'a proto::Interaction) -> Option<Message<'a>> {
        let exchange = match interaction.kind.as_ref()? {
            interaction::Kind::Approval(approval) => {
                let ApprovalItem { tool_name, action, tool_input_display, .. } =
                    ApprovalItem::new(self.session_id, interaction)?;
                Exchange::Approval {
                    request: ApprovalRequest { tool_name, action, tool_input_display },
                    response: approval.response.as_ref().map(|given| Verdict::new(interaction, Some(given))),
                }
            }
            interaction::Kind::Questionnaire(asked) => Exchange::Question {
                request: Questions { questions: asked.questions.iter().map(Question::from).collect() },
                response: asked.response.as_ref().map(Answers::from),
            },
        };
        let body = Interaction {
            interaction_id: &interaction.id,
            turn_id: Id::Turn(interaction.turn),
            tool_call_id: &interaction.tool_call_id,
            status: interaction.state().into(),
            exchange,
            resolved_by: interaction.settled_by.as_deref(),
        };
        Some(
            self.says(
                interaction.settled_at_ms.unwrap_or(interaction.created_at_ms),
                Body::Interaction(body),
            ),
        )
    }

    pub(super) fn task(self, task: &'a proto::Task) -> Message<'a> {
        let (child, (result_summary, error)) = (task.subagent(), task_outcome(task));
        let body = Task {
            task_id: &task.id,
            kind: task_kind(task),
            status: task.state().into(),
            detached: task.detached,
            description: &task.description,
            output_tail: &task.output_tail,
            child_agent_id: child.map(|child| child.agent_id.as_str()),
            model: child.map(|child| child.model.as_str()),
            thinking_effort: child.map(|child| child.thinking.as_str()),
            started_at: Time(task.started_at_ms),
            ended_at: task.ended_at_ms.map(Time),
            result_summary,
            error,
            usage: child.and_then(|child| child.usage).map(Into::into),
        };
        self.says(task.ended_at_ms.unwrap_or(task.started_at_ms), Body::Task(body))
    }

    pub(super) fn todos(self, list: &'a proto::TodoList) -> Message<'a> {
        let items = list.items.iter().map(Todo::from).collect();
        self.says(
            list.updated_at_ms,
            Body::Todo { todo_id: TODO_ID, items, updated_at: Time(list.updated_at_ms) },
        )
    }
}
