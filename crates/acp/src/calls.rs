//! How a tool call looks in the editor.

use std::path::Path;

use agent_client_protocol::v1::schema::{
    Diff, ToolCallContent, ToolCallId, ToolCallLocation, ToolCallStatus, ToolCallUpdateFields, ToolKind,
};
use myelin_proto::tool_display::Kind;
use myelin_proto::{ToolCall, ToolCallState, ToolPlan};

/// Unique in the session, and the same however often it is loaded.
pub(crate) fn id(agent_id: &str, turn: u32, call_id: &str) -> ToolCallId {
    format!("{agent_id}/{turn}/{call_id}").into()
}

pub(crate) fn display(plan: Option<&ToolPlan>) -> Option<&Kind> {
    plan?.display.as_ref()?.kind.as_ref()
}

pub(crate) fn status(state: ToolCallState) -> ToolCallStatus {
    match state {
        ToolCallState::Unspecified | ToolCallState::Streaming | ToolCallState::Waiting => {
            ToolCallStatus::Pending
        }
        ToolCallState::Running => ToolCallStatus::InProgress,
        ToolCallState::Done => ToolCallStatus::Completed,
        ToolCallState::Failed | ToolCallState::Discarded => ToolCallStatus::Failed,
    }
}

/// The title, kind and location.
pub(crate) fn heading(name: &str, plan: Option<&ToolPlan>, cwd: &Path) -> ToolCallUpdateFields {
    let action = plan.map(|plan| plan.action.as_str()).filter(|action| !action.is_empty()).unwrap_or(name);
    let (kind, title, path) = match display(plan) {
        Some(Kind::Command(run)) => (ToolKind::Execute, run.command.as_str(), None),
        Some(Kind::Read(read)) => (ToolKind::Read, action, Some(&read.path)),
        Some(Kind::Write(write)) => (ToolKind::Edit, action, Some(&write.path)),
        Some(Kind::Edit(edit)) => (ToolKind::Edit, action, Some(&edit.path)),
        Some(Kind::Glob(_) | Kind::Grep(_)) => (ToolKind::Search, action, None),
        Some(Kind::Fetch(_)) => (ToolKind::Fetch, action, None),
        Some(Kind::Todos(_)) => (ToolKind::Think, action, None),
        Some(Kind::PlanReview(_)) => (ToolKind::SwitchMode, action, None),
        Some(Kind::Delegate(_) | Kind::Skill(_) | Kind::External(_)) | None => {
            (ToolKind::Other, action, None)
        }
    };
    let locations = path.map(|path| vec![ToolCallLocation::new(cwd.join(path))]);
    ToolCallUpdateFields::new().title(title).kind(kind).locations(locations)
}

/// The change as the call's arguments tell it.
pub(crate) fn intended_diff(plan: Option<&ToolPlan>, cwd: &Path) -> Option<Diff> {
    match display(plan)? {
        Kind::Write(write) => Some(Diff::new(cwd.join(&write.path), &write.content)),
        Kind::Edit(edit) => Some(Diff::new(cwd.join(&edit.path), &edit.after).old_text(edit.before.clone())),
        _ => None,
    }
}

pub(crate) fn result(call: &ToolCall, cwd: &Path) -> Vec<ToolCallContent> {
    let is_done = call.state() == ToolCallState::Done;
    match (intended_diff(call.plan.as_ref(), cwd), display(call.plan.as_ref())) {
        (Some(diff), _) if is_done => vec![diff.into()],
        (_, Some(Kind::PlanReview(review))) => vec![review.plan.as_str().into(), call.output.as_str().into()],
        _ if call.output.is_empty() => Vec::new(),
        (_, Some(Kind::Delegate(_))) => vec![call.output.as_str().into()],
        _ => vec![fenced(&call.output).into()],
    }
}

/// Editors read text as Markdown. No text can close this block early.
pub(crate) fn fenced(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.strip_suffix('\n').unwrap_or(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fence_is_longer_than_any_inside_it() {
        assert_eq!(fenced("a\n"), "```\na\n```");
        assert_eq!(fenced("````\n![](x)"), "`````\n````\n![](x)\n`````");
    }
}
