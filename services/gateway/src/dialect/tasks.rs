//! What every dialect says of a task, and of the news that one has ended.

use myelin_proto as proto;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TaskState {
    Running,
    Completed,
    Failed,
    Killed,
    TimedOut,
    Lost,
}

impl From<proto::TaskState> for TaskState {
    fn from(state: proto::TaskState) -> Self {
        use proto::TaskState::*;
        match state {
            Unspecified | Running => Self::Running,
            Completed => Self::Completed,
            Failed => Self::Failed,
            Killed => Self::Killed,
            TimedOut => Self::TimedOut,
            Lost => Self::Lost,
        }
    }
}

impl TaskState {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Killed => "killed",
            Self::TimedOut => "timed_out",
            Self::Lost => "lost",
        }
    }
}

pub(super) fn task_kind(task: &proto::Task) -> &'static str {
    if task.subagent().is_some() { "subagent" } else { "shell" }
}

/// A subagent's result or its error. A command has only its output.
pub(super) fn task_outcome(task: &proto::Task) -> (Option<&str>, Option<&str>) {
    let outcome = task.subagent().map(|_| task.outcome.as_str());
    match task.state().into() {
        TaskState::Running => (None, None),
        TaskState::Completed => (outcome, None),
        TaskState::Failed | TaskState::Killed | TaskState::TimedOut | TaskState::Lost => (None, outcome),
    }
}

/// A task's notice in words for people.
#[derive(Serialize, ToSchema)]
pub(crate) struct Headline<'a> {
    title: &'static str,
    body: &'a str,
    /// `info` or `warning`.
    severity: &'static str,
}

impl<'a> From<&'a proto::TaskNotice> for Headline<'a> {
    fn from(notice: &'a proto::TaskNotice) -> Self {
        let (title, severity) = match notice.state().into() {
            TaskState::Running | TaskState::Completed => ("A background task completed", "info"),
            TaskState::Killed => ("A background task was stopped", "info"),
            TaskState::Failed => ("A background task failed", "warning"),
            TaskState::TimedOut => ("A background task ran out of time", "warning"),
            TaskState::Lost => ("A background task was lost when the engine stopped", "warning"),
        };
        Self { title, body: &notice.description, severity }
    }
}
