//! The hooks that only hear of things. They run after the commit, and nothing waits for them.

use myelin_proto::{
    ContentPart, Event, InteractionKind, Item, Origin, SessionState, ToolCall, event::Kind, item,
    turn_ended::Cause,
};
use myelin_tools::hooks;
use serde_json::{Value, json};

use crate::site::Site;

/// A hook's event, the target that its matcher is tried on, and the details.
pub(super) type Observation = (hooks::Event, String, Value);

pub(super) fn session_start(state: &SessionState) -> Observation {
    let is_new = state.session.as_ref().is_some_and(|session| session.turn_count <= 1);
    let source = if is_new { "startup" } else { "resume" };
    (hooks::Event::SessionStart, source.into(), json!({"source": source}))
}

/// `state` and `settled` are what the event's round led to.
pub(super) fn observe(event: &Event, state: &SessionState, settled: &[Item]) -> Option<Observation> {
    let agent = state.agent(&event.agent_id)?;
    let profile = || Some(agent.agent.as_ref()?.delegation.as_ref()?.profile.clone());
    let notification = |kind: &str, title: &str, body: &str| {
        let details = json!({"sink": "user", "notification_type": kind, "title": title, "body": body, "severity": "info"});
        (hooks::Event::Notification, kind.to_owned(), details)
    };
    Some(match event.kind.as_ref()? {
        Kind::ToolFinished(finished) => {
            let finished_turns =
                settled.iter().filter(|item| item.agent_id == event.agent_id).filter_map(|item| match &item
                    .kind
                {
                    Some(item::Kind::FinishedTurn(turn)) => Some(turn),
                    _ => None,
                });
            let steps = agent.turns.iter().chain(finished_turns).flat_map(|turn| turn.steps.iter().rev());
            after_tool(
                steps.flat_map(|step| step.tool_calls()).find(|call| call.id == finished.tool_call_id)?,
                finished.is_error,
            )
        }
        Kind::TurnStarted(started) if started.origin() == Origin::ParentAgent => (
            hooks::Event::SubagentStart,
            profile()?,
            json!({"agent_name": profile(), "prompt": ContentPart::join_text(&started.input)}),
        ),
        Kind::TaskEnded(task) => match task.subagent() {
            Some(child) => (
                hooks::Event::SubagentStop,
                child.profile.clone(),
                json!({"agent_name": child.profile, "response": task.outcome}),
            ),
            None => notification("task.completed", "A background task has ended", &task.description),
        },
        Kind::TurnEnded(ended) => {
            let Some(Cause::Failure(failure)) = &ended.cause else { return None };
            let kind = failure.kind().as_str_name().trim_start_matches("FAILURE_KIND_").to_lowercase();
            (
                hooks::Event::StopFailure,
                kind.clone(),
                json!({"error_type": kind, "error_message": failure.message}),
            )
        }
        Kind::CompactionStarted(started) => {
            let tokens = agent.agent.as_ref()?.context_tokens;
            (
                hooks::Event::PreCompact,
                trigger(started.manual).into(),
                json!({"trigger": trigger(started.manual), "token_count": tokens}),
            )
        }
        Kind::CompactionEnded(ended) => {
            let completed = ended.completed.as_ref()?;
            let summary = completed.summary.as_ref()?;
            let trigger = trigger(summary.until?.turn == summary.turn_count);
            (
                hooks::Event::PostCompact,
                trigger.into(),
                json!({"trigger": trigger, "estimated_token_count": completed.tokens_after}),
            )
        }
        Kind::InteractionOpened(opened) if opened.category() == InteractionKind::Approval => {
            notification("permission_prompt", "An approval is waiting", &opened.id)
        }
        Kind::InteractionOpened(opened) => notification("question", "A question is waiting", &opened.id),
        Kind::ArchiveChanged(changed) if changed.archived => {
            (hooks::Event::SessionEnd, "archive".into(), json!({"reason": "archive"}))
        }
        _ => return None,
    })
}

fn trigger(manual: bool) -> &'static str {
    if manual { "manual" } else { "auto" }
}

fn after_tool(call: &ToolCall, failed: bool) -> Observation {
    let (event, field) = if failed {
        (hooks::Event::PostToolUseFailure, "error")
    } else {
        (hooks::Event::PostToolUse, "tool_output")
    };
    let input: Value = serde_json::from_str(call.input_json()).unwrap_or_default();
    (
        event,
        call.name.clone(),
        json!({"tool_name": call.name, "tool_input": input, "tool_call_id": call.id, field: call.output}),
    )
}

/// Runs the hooks for each observation, in order.
pub(super) fn dispatch(site: Site, observations: Vec<Observation>) {
    if observations.is_empty() {
        return;
    }
    let engine = site.engine.clone();
    let Ok(permit) = engine.observers.clone().try_acquire_owned() else {
        return tracing::warn!("skipping hooks, because too many are running");
    };
    let holds = (permit, engine.work.hold(), engine.demand.hold());
    engine.tasks.spawn(engine.stopping.clone().run_until_cancelled_owned(async move {
        let _holds = holds;
        for (event, target, details) in observations {
            site.run_current_hooks(event, &target, || details).await;
        }
    }));
}
