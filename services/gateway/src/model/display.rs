//! How a client should draw a tool call.

use myelin_proto::{self as proto, tool_display::Kind};
use serde::Serialize;
use utoipa::ToSchema;

use super::{RawJson, non_empty};

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schema(as = ToolDisplay)]
pub(crate) enum Display<'a> {
    Command {
        command: &'a str,
        cwd: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        description: Option<&'a str>,
        language: &'static str,
    },
    FileIo(FileIo<'a>),
    AgentCall {
        agent_name: &'a str,
        prompt: &'a str,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        background: bool,
    },
    TodoList {
        items: Vec<Todo<'a>>,
    },
    UrlFetch {
        url: &'a str,
    },
    SkillCall {
        skill_name: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        args: Option<&'a str>,
    },
    PlanReview(PlanReview<'a>),
    /// For a call that has no view of its own.
    Generic {
        summary: &'a str,
        /// The arguments.
        #[serde(skip_serializing_if = "Option::is_none")]
        detail: Option<RawJson<'a>>,
    },
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub(crate) enum FileIo<'a> {
    Read { path: &'a str },
    Write { path: &'a str, content: &'a str },
    Edit { path: &'a str, before: &'a str, after: &'a str },
    Glob { path: &'a str, detail: &'a str },
    Grep { path: &'a str, detail: &'a str },
}

impl<'a> Display<'a> {
    pub(crate) fn of(plan: &'a proto::ToolPlan) -> Option<Self> {
        Some(match plan.display.as_ref()?.kind.as_ref()? {
            Kind::Command(run) => Self::Command {
                command: &run.command,
                cwd: &run.cwd,
                description: run.description.as_deref(),
                language: "bash",
            },
            Kind::Read(read) => Self::FileIo(FileIo::Read { path: &read.path }),
            Kind::Write(write) => Self::FileIo(FileIo::Write { path: &write.path, content: &write.content }),
            Kind::Edit(edit) => {
                Self::FileIo(FileIo::Edit { path: &edit.path, before: &edit.before, after: &edit.after })
            }
            Kind::Glob(search) => Self::FileIo(FileIo::Glob { path: &search.path, detail: &search.pattern }),
            Kind::Grep(search) => Self::FileIo(FileIo::Grep { path: &search.path, detail: &search.pattern }),
            Kind::Delegate(task) => Self::AgentCall {
                agent_name: &task.profile,
                prompt: &task.prompt,
                background: task.background,
            },
            Kind::Todos(todos) => Self::TodoList { items: todos.items.iter().map(Todo::from).collect() },
            Kind::Fetch(fetch) => Self::UrlFetch { url: &fetch.url },
            Kind::Skill(skill) => {
                Self::SkillCall { skill_name: &skill.name, args: non_empty(&skill.arguments) }
            }
            Kind::PlanReview(review) => Self::PlanReview(review.into()),
            Kind::External(call) => {
                Self::Generic { summary: &plan.action, detail: non_empty(&call.input_json).map(RawJson) }
            }
        })
    }
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub(crate) struct PlanReview<'a> {
    plan: &'a str,
    path: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    options: Vec<PlanOption<'a>>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
struct PlanOption<'a> {
    label: &'a str,
    description: &'a str,
}

impl<'a> From<&'a proto::tool_display::PlanReview> for PlanReview<'a> {
    fn from(review: &'a proto::tool_display::PlanReview) -> Self {
        let options = review
            .options
            .iter()
            .map(|option| PlanOption { label: &option.label, description: &option.description });
        Self { plan: &review.plan, path: &review.path, options: options.collect() }
    }
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub(crate) struct Todo<'a> {
    title: &'a str,
    status: TodoStatus,
}

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TodoStatus {
    Pending,
    InProgress,
    Done,
}

impl<'a> From<&'a proto::Todo> for Todo<'a> {
    fn from(todo: &'a proto::Todo) -> Self {
        let status = match todo.status() {
            proto::TodoStatus::Unspecified | proto::TodoStatus::Pending => TodoStatus::Pending,
            proto::TodoStatus::InProgress => TodoStatus::InProgress,
            proto::TodoStatus::Done => TodoStatus::Done,
        };
        Self { title: &todo.title, status }
    }
}
