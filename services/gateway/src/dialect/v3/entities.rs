//! The messages for prompts, interactions, tasks, todos and notes.

use std::collections::BTreeMap;

use myelin_proto::{self as proto, content_part, interaction, marker, task};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Author, Body, Message, state::Usage};
use crate::{
    dialect::{
        ids::{Id, TODO_ID},
        words::{InteractionState, InterruptReason, Notice, TaskState, Verdict, task_outcome},
    },
    model::{Answer, ApprovalItem, Display, Question, Time, Todo},
};

/// The ways of answering that v3 has a word for.
const ANSWER_METHODS: [&str; 4] = ["enter", "space", "number_key", "click"];

#[derive(Serialize, ToSchema)]
#[schema(as = v3::User)]
pub(crate) struct User<'a> {
    message_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn_id: Option<Id<'a>>,
    /// `unread`, then `read` once it is in a turn.
    status: &'static str,
    text: Vec<Part<'a>>,
    /// It was taken out of the queue, and will stay unread.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    aborted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    submitted_by: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schema(as = v3::Part)]
enum Part<'a> {
    Text { text: &'a str, meta: PartMeta },
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::PartMeta)]
struct PartMeta {}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::Interaction)]
pub(crate) struct Interaction<'a> {
    interaction_id: &'a str,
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
    child_agent_id: &'a str,
    output_tail: &'a str,
    model: &'a str,
    thinking_effort: &'a str,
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

#[derive(Serialize, ToSchema)]
#[schema(as = v3::System)]
pub(crate) struct System<'a> {
    system_id: Id<'a>,
    #[serde(flatten)]
    note: Note<'a>,
    at: Time,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "subtype", content = "payload", rename_all = "snake_case")]
#[schema(as = v3::Note)]
enum Note<'a> {
    Interruption { turn_id: Id<'a>, reason: InterruptReason },
    Notice(Notice<'a>),
    Undo { removed_ids: Vec<Id<'a>> },
}

impl<'a> Author<'a> {
    pub(super) fn user(self, prompt: &'a proto::Prompt) -> Message<'a> {
        let parts = prompt.content.iter().filter_map(|part| part.kind.as_ref());
        let body = User {
            message_id: &prompt.id,
            turn_id: prompt.turn.map(Id::Turn),
            status: if prompt.turn.is_some() { "read" } else { "unread" },
            text: parts
                .map(|content_part::Kind::Text(text)| Part::Text { text, meta: PartMeta {} })
                .collect(),
            aborted: is_withdrawn(prompt),
            submitted_by: prompt.submitted_by.as_deref(),
        };
        self.says(prompt.created_at_ms, Body::User(body))
    }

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

    pub(super) fn task(self, task: &'a proto::Task) -> Option<Message<'a>> {
        let task::Kind::Subagent(child) = task.kind.as_ref()?;
        let (status, result_summary, error) = task_outcome(task);
        let body = Task {
            task_id: &task.id,
            kind: "subagent",
            status,
            detached: false,
            description: &task.description,
            child_agent_id: &child.agent_id,
            output_tail: "",
            model: &child.model,
            thinking_effort: &child.thinking,
            started_at: Time(task.started_at_ms),
            ended_at: task.ended_at_ms.map(Time),
            result_summary,
            error,
            usage: child.usage.map(Into::into),
        };
        Some(self.says(task.ended_at_ms.unwrap_or(task.started_at_ms), Body::Task(body)))
    }

    pub(super) fn todos(self, list: &'a proto::TodoList) -> Message<'a> {
        let items = list.items.iter().map(Todo::from).collect();
        self.says(
            list.updated_at_ms,
            Body::Todo { todo_id: TODO_ID, items, updated_at: Time(list.updated_at_ms) },
        )
    }

    pub(super) fn marker(self, marker: &'a proto::Marker) -> Option<Message<'a>> {
        let kind = marker.kind.as_ref()?;
        let note = match kind {
            marker::Kind::Interruption(reason) => Note::Interruption {
                turn_id: Id::Turn(marker.after_turn),
                reason: InterruptReason::of_cancel(*reason),
            },
            marker::Kind::Notice(failure) => Note::Notice(failure.into()),
        };
        Some(self.system(Id::of_marker(marker, kind), note, marker.at_ms))
    }

    /// Makes a client drop a turn. The message removes itself too, because the history has no such entity.
    /// Real system messages count from 1, so its id is none of theirs.
    pub(super) fn retraction(self, turn: u32, at_ms: i64) -> Message<'a> {
        let own_id = Id::System("undo", 0);
        self.system(own_id, Note::Undo { removed_ids: vec![Id::Turn(turn), own_id] }, at_ms)
    }

    fn system(self, system_id: Id<'a>, note: Note<'a>, at_ms: i64) -> Message<'a> {
        self.says(at_ms, Body::System(System { system_id, note, at: Time(at_ms) }))
    }
}

/// Whether the prompt was aborted while it was queued.
pub(super) fn is_withdrawn(prompt: &proto::Prompt) -> bool {
    prompt.turn.is_none() && prompt.state() == proto::PromptState::Aborted
}
