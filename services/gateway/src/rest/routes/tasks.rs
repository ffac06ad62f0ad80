//! The main agent's commands and subagents.

use myelin_proto::{
    self as proto, CancelTaskRequest, DetachTaskRequest, GetTaskRequest, ListTasksRequest, TaskState,
    task::Kind,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::{Caller, Need},
    envelope::Reply,
    model::{Time, non_empty},
    rest::{
        extract::{Path, Query},
        route::{Outcome, Route},
    },
};

const DEFAULT_OUTPUT_BYTES: usize = 32 << 10;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/sessions/{session_id}/tasks", list)
            .needs(Need::Viewer)
            .summary("Running tasks, and those of the last 100 turns"),
        Route::get("/api/v1/sessions/{session_id}/tasks/{task_id}", read)
            .needs(Need::Viewer)
            .summary("Get a task"),
        Route::post("/api/v1/sessions/{session_id}/tasks/{task_id}:cancel", cancel)
            .needs(Need::Operator)
            .summary("Stop a task"),
        Route::post("/api/v1/sessions/{session_id}/tasks/{task_id}:detach", detach)
            .needs(Need::Operator)
            .summary("Let the turn go on without waiting for a task"),
    ]
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum TaskStatus {
    Running,
    Completed,
    Failed,
    Cancelled,
}

impl From<TaskState> for TaskStatus {
    fn from(state: TaskState) -> Self {
        match state {
            TaskState::Unspecified | TaskState::Running => Self::Running,
            TaskState::Completed => Self::Completed,
            TaskState::Failed | TaskState::TimedOut | TaskState::Lost => Self::Failed,
            TaskState::Killed => Self::Cancelled,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct TaskItem<'a> {
    id: &'a str,
    session_id: &'a str,
    #[serde(flatten)]
    work: Option<TaskWork<'a>>,
    description: &'a str,
    status: TaskStatus,
    parent_tool_call_id: &'a str,
    run_in_background: bool,
    created_at: Time,
    started_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    completed_at: Option<Time>,
    /// The end of a command's output, or of a subagent's answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    output_preview: Option<&'a str>,
    /// The length of `output_preview`.
    #[serde(skip_serializing_if = "Option::is_none")]
    output_bytes: Option<usize>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum TaskWork<'a> {
    Bash { command: &'a str },
    Subagent { agent_id: &'a str, subagent_type: &'a str, model: &'a str, thinking_effort: &'a str },
}

impl<'a> TaskItem<'a> {
    fn new(session_id: &'a str, task: &'a proto::Task, output_preview: Option<&'a str>) -> Self {
        let work = task.kind.as_ref().map(|kind| match kind {
            Kind::Process(process) => TaskWork::Bash { command: &process.command },
            Kind::Subagent(child) => TaskWork::Subagent {
                agent_id: &child.agent_id,
                subagent_type: &child.profile,
                model: &child.model,
                thinking_effort: &child.thinking,
            },
        });
        Self {
            id: &task.id,
            session_id,
            work,
            description: &task.description,
            status: task.state().into(),
            parent_tool_call_id: &task.tool_call_id,
            run_in_background: task.detached,
            created_at: Time(task.started_at_ms),
            started_at: Time(task.started_at_ms),
            completed_at: task.ended_at_ms.map(Time),
            output_preview,
            output_bytes: output_preview.map(str::len),
        }
    }
}

#[derive(Deserialize, ToSchema)]
struct TaskFilter {
    status: Option<TaskStatus>,
}

#[derive(Serialize, ToSchema)]
struct TaskList<'a> {
    items: Vec<TaskItem<'a>>,
}

async fn list(
    caller: Caller,
    Path(session_id): Path<String>,
    Query(filter): Query<TaskFilter>,
) -> Outcome<TaskList<'static>> {
    let request = ListTasksRequest { session_id: session_id.clone() };
    let tasks = caller.engine.tasks().list_tasks(request).await?.into_inner().tasks;
    let items = tasks.iter().map(|task| TaskItem::new(&session_id, task, None));
    let items = items.filter(|item| filter.status.is_none_or(|status| item.status == status)).collect();
    Ok(Reply::new(TaskList { items }))
}

#[derive(Deserialize, ToSchema)]
struct TaskQuery {
    #[serde(default)]
    with_output: bool,
    #[schema(default = 32768)]
    output_bytes: Option<usize>,
}

async fn read(
    caller: Caller,
    Path((session_id, task_id)): Path<(String, String)>,
    Query(query): Query<TaskQuery>,
) -> Outcome<TaskItem<'static>> {
    let request = GetTaskRequest { session_id: session_id.clone(), task_id };
    let task = caller.engine.tasks().get_task(request).await?.into_inner().task.unwrap_or_default();
    let output = non_empty(&task.outcome).unwrap_or(&task.output_tail);
    let start = output.len().saturating_sub(query.output_bytes.unwrap_or(DEFAULT_OUTPUT_BYTES));
    let tail = query.with_output.then(|| &output[output.ceil_char_boundary(start)..]);
    Ok(Reply::new(TaskItem::new(&session_id, &task, tail)))
}

#[derive(Serialize, ToSchema)]
struct Cancelled {
    cancelled: bool,
}

async fn cancel(caller: Caller, Path((session_id, task_id)): Path<(String, String)>) -> Outcome<Cancelled> {
    caller.engine.tasks().cancel_task(CancelTaskRequest { session_id, task_id }).await?;
    Ok(Reply::new(Cancelled { cancelled: true }))
}

#[derive(Serialize, ToSchema)]
struct Detached {
    /// False if it was in the background already.
    detached: bool,
    status: TaskStatus,
}

async fn detach(caller: Caller, Path((session_id, task_id)): Path<(String, String)>) -> Outcome<Detached> {
    let outcome = caller.engine.tasks().detach_task(DetachTaskRequest { session_id, task_id }).await?;
    Ok(Reply::new(Detached { detached: outcome.into_inner().detached, status: TaskStatus::Running }))
}
