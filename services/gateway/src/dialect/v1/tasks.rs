//! The v1 events of subagents and background tasks.

use myelin_proto::{self as proto, task};
use serde::Serialize;
use utoipa::ToSchema;

use super::body::{Body, PromptOrigin};
use crate::dialect::tasks::{Headline, TaskState};

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TaskInfo<'a> {
    task_id: &'a str,
    description: &'a str,
    status: TaskState,
    detached: bool,
    started_at: i64,
    ended_at: Option<i64>,
    parent_tool_call_id: &'a str,
    #[serde(flatten)]
    work: TaskWork<'a>,
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum TaskWork<'a> {
    #[serde(rename_all = "camelCase")]
    Process {
        command: &'a str,
        /// Clients require the field. It is always 0: the process is on the engine's machine, not theirs.
        pid: u32,
        exit_code: Option<i32>,
    },
    #[serde(rename_all = "camelCase")]
    Agent { agent_id: &'a str, subagent_type: &'a str, model: &'a str, thinking_effort: &'a str },
}

impl<'a> TaskInfo<'a> {
    /// Nothing for a task in the foreground.
    fn of(task: &'a proto::Task) -> Option<Self> {
        let work = match task.kind.as_ref().filter(|_| task.detached)? {
            task::Kind::Process(process) => {
                TaskWork::Process { command: &process.command, pid: 0, exit_code: process.exit_code }
            }
            task::Kind::Subagent(child) => TaskWork::Agent {
                agent_id: &child.agent_id,
                subagent_type: &child.profile,
                model: &child.model,
                thinking_effort: &child.thinking,
            },
        };
        Some(Self {
            task_id: &task.id,
            description: &task.description,
            status: task.state().into(),
            detached: task.detached,
            started_at: task.started_at_ms,
            ended_at: task.ended_at_ms,
            parent_tool_call_id: &task.tool_call_id,
            work,
        })
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TaskNotified<'a> {
    notification_type: String,
    #[serde(flatten)]
    headline: Headline<'a>,
    source_kind: &'static str,
    source_id: &'a str,
}

pub(super) fn notified(notice: &proto::TaskNotice) -> Body<'_> {
    Body::TaskNotified(TaskNotified {
        notification_type: format!("task.{}", TaskState::from(notice.state()).name()),
        headline: notice.into(),
        source_kind: "background_task",
        source_id: &notice.task_id,
    })
}

pub(super) fn origin(notice: &proto::TaskNotice) -> PromptOrigin<'_> {
    let (task_id, status) = (&notice.task_id, TaskState::from(notice.state()));
    PromptOrigin::Task { task_id, status, notification_id: format!("task:{task_id}:{}", status.name()) }
}

pub(super) fn started<'a>(agent_id: &'a str, task: &'a proto::Task) -> Vec<Body<'a>> {
    let spawned = task.subagent().into_iter().flat_map(|child| {
        let spawned = Body::SubagentSpawned {
            subagent_id: &child.agent_id,
            subagent_name: &child.profile,
            parent_tool_call_id: &task.tool_call_id,
            parent_agent_id: agent_id,
            caller_agent_id: agent_id,
            description: &task.description,
            run_in_background: task.detached,
            model: &child.model,
            thinking_effort: &child.thinking,
            task_id: &task.id,
        };
        [spawned, Body::SubagentStarted { subagent_id: &child.agent_id }]
    });
    spawned.chain(detached(task)).collect()
}

pub(super) fn detached(task: &proto::Task) -> impl Iterator<Item = Body<'_>> {
    TaskInfo::of(task)
        .into_iter()
        .flat_map(|info| [Body::TaskStarted { info }, Body::BackgroundTaskStarted { info }])
}

pub(super) fn ended(task: &proto::Task) -> Vec<Body<'_>> {
    let subagent = task.subagent().map(|child| match task.state() {
        proto::TaskState::Completed => Body::SubagentCompleted {
            subagent_id: &child.agent_id,
            result_summary: &task.outcome,
            usage: child.usage.unwrap_or_default().into(),
            context_tokens: child.context_tokens,
        },
        _ => Body::SubagentFailed { subagent_id: &child.agent_id, error: &task.outcome },
    });
    let twins = |info| [Body::TaskTerminated { info }, Body::BackgroundTaskTerminated { info }];
    subagent.into_iter().chain(TaskInfo::of(task).into_iter().flat_map(twins)).collect()
}
