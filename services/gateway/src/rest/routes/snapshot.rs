//! All that a client needs to draw a session before it subscribes to its events.

use myelin_proto::{
    self as proto, AgentTimeline, MAIN_AGENT, OutputStream, TextKind, ToolCall, ToolCallState,
};
use serde::Serialize;
use utoipa::ToSchema;

use super::{interactions::pending, tasks::TaskStatus};
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    model::{ApprovalItem, Display, QuestionItem, RawJson, Session, Time, non_empty},
    rest::{
        conversation::{Conversation, MessagePage, Selection},
        extract::Path,
        route::{Outcome, Route},
    },
};

const MESSAGES: usize = 100;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/sessions/{session_id}/snapshot", read)
            .needs(Need::Viewer)
            .summary("The session at one instant, and the cursor to subscribe from"),
    ]
}

#[derive(Serialize, ToSchema)]
struct SessionSnapshot<'a> {
    as_of_seq: u64,
    epoch: &'a str,
    session: Session<'a>,
    /// The last 100, oldest first.
    messages: MessagePage<'a>,
    #[schema(required)]
    in_flight_turn: Option<InFlightTurn<'a>>,
    /// The foreground subagents of the main agent's latest turn.
    subagents: Vec<SubagentItem<'a>>,
    pending_approvals: Vec<ApprovalItem<'a>>,
    pending_questions: Vec<QuestionItem<'a>>,
}

async fn read(caller: Caller, Path(session_id): Path<String>) -> Outcome<SessionSnapshot<'static>> {
    let selection = Selection { limit: MESSAGES, ..Selection::default() };
    let mut conversation = Conversation::new(&caller.engine, &session_id);
    conversation.fill(&selection).await?;
    let (state, session) = conversation.state()?;
    let main = state.agent(MAIN_AGENT);
    let mut messages = conversation.page(&selection);
    messages.items.reverse();
    Ok(Reply::new(SessionSnapshot {
        as_of_seq: session.last_seq,
        epoch: &session.epoch,
        session: session.into(),
        messages,
        in_flight_turn: main.and_then(InFlightTurn::of),
        subagents: main.map(|main| subagents(&session_id, main)).unwrap_or_default(),
        pending_approvals: pending(&session_id, state, ApprovalItem::new),
        pending_questions: pending(&session_id, state, QuestionItem::new),
    }))
}

/// Its texts are those of the running step, which later deltas continue by `offset`.
#[derive(Serialize, ToSchema)]
struct InFlightTurn<'a> {
    turn_id: u32,
    assistant_text: String,
    thinking_text: String,
    running_tools: Vec<RunningTool<'a>>,
    /// Absent in a turn that a task's end started.
    #[serde(skip_serializing_if = "Option::is_none")]
    current_prompt_id: Option<&'a str>,
}

impl<'a> InFlightTurn<'a> {
    fn of(timeline: &'a AgentTimeline) -> Option<Self> {
        let (turn, step) = (timeline.running_turn()?, timeline.running_step());
        let text = |kind| step.map(|step| step.text(kind)).unwrap_or_default();
        let calls = step.into_iter().flat_map(proto::Step::tool_calls);
        let running = calls.filter(|call| call.state() == ToolCallState::Running);
        Some(Self {
            turn_id: turn.number,
            assistant_text: text(TextKind::Answer),
            thinking_text: text(TextKind::Thinking),
            running_tools: running.map(RunningTool::from).collect(),
            current_prompt_id: non_empty(&turn.prompt_id),
        })
    }
}

#[derive(Serialize, ToSchema)]
struct RunningTool<'a> {
    tool_call_id: &'a str,
    name: &'a str,
    args: RawJson<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    display: Option<Display<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_progress: Option<LastProgress<'a>>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum LastProgress<'a> {
    Stdout { text: &'a str },
    Stderr { text: &'a str },
}

impl<'a> From<&'a ToolCall> for RunningTool<'a> {
    fn from(call: &'a ToolCall) -> Self {
        Self {
            tool_call_id: &call.id,
            name: &call.name,
            args: RawJson(call.input_json()),
            description: call.plan.as_ref().and_then(|plan| non_empty(&plan.action)),
            display: call.plan.as_ref().and_then(Display::of),
            last_progress: call.progress.as_ref().map(|progress| match progress.stream() {
                OutputStream::Stderr => LastProgress::Stderr { text: &progress.text },
                OutputStream::Stdout | OutputStream::Unspecified => {
                    LastProgress::Stdout { text: &progress.text }
                }
            }),
        }
    }
}

#[derive(Serialize, ToSchema)]
struct SubagentItem<'a> {
    /// The agent's id.
    id: &'a str,
    session_id: &'a str,
    kind: &'static str,
    description: &'a str,
    status: TaskStatus,
    /// `working`, `completed` or `failed`.
    subagent_phase: &'static str,
    subagent_type: &'a str,
    parent_tool_call_id: &'a str,
    run_in_background: bool,
    model: &'a str,
    thinking_effort: &'a str,
    created_at: Time,
    started_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    completed_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_preview: Option<&'a str>,
}

fn subagents<'a>(session_id: &'a str, main: &'a AgentTimeline) -> Vec<SubagentItem<'a>> {
    let Some(latest) = main.turns.last() else { return Vec::new() };
    // A task outlasts an undo of its turn, whose number is then used again.
    let tasks = main
        .tasks
        .iter()
        .filter(|task| task.turn == latest.number && task.started_at_ms >= latest.started_at_ms);
    tasks.filter_map(|task| SubagentItem::new(session_id, task)).collect()
}

impl<'a> SubagentItem<'a> {
    fn new(session_id: &'a str, task: &'a proto::Task) -> Option<Self> {
        let subagent = task.subagent().filter(|_| !task.detached)?;
        let status = task.state().into();
        let subagent_phase = match status {
            TaskStatus::Running => "working",
            TaskStatus::Completed => "completed",
            TaskStatus::Failed | TaskStatus::Cancelled => "failed",
        };
        Some(Self {
            id: &subagent.agent_id,
            session_id,
            kind: "subagent",
            description: &task.description,
            status,
            subagent_phase,
            subagent_type: &subagent.profile,
            parent_tool_call_id: &task.tool_call_id,
            run_in_background: false,
            model: &subagent.model,
            thinking_effort: &subagent.thinking,
            created_at: Time(task.started_at_ms),
            started_at: Time(task.started_at_ms),
            completed_at: task.ended_at_ms.map(Time),
            output_preview: non_empty(&task.outcome),
        })
    }
}
