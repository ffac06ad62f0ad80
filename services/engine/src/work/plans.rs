//! Working out what each call of a reply would do, and whether rules and hooks let it.

use futures_util::future::join_all;
use myelin_proto::ToolRisk;
use myelin_tools::hooks::Event;
use serde_json::{Map, Value, json};

use crate::{agent::PlannedCall, blocking, site::Site, toolbox};

#[derive(Clone)]
pub(super) struct Call {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) arguments: String,
    pub(super) signature: Option<String>,
}

pub(super) async fn plan(site: &Site, calls: Vec<Call>, offered: Vec<String>) -> Vec<PlannedCall> {
    if calls.is_empty() {
        return Vec::new();
    }
    let surroundings = site.surroundings().await;
    let (workspace, config) = (surroundings.workspace.clone(), site.engine.config.current());
    let mcp_tools = surroundings.mcp_tools.clone();
    let mut planned = blocking(move || {
        let planned = calls.into_iter().map(|call| {
            let arguments = if call.arguments.is_empty() { "{}" } else { &call.arguments };
            // Parsed in full, since what is passed on as JSON must not trip a stricter or shallower parser.
            let input = serde_json::from_str::<Map<String, Value>>(arguments).ok();
            let mut plan = toolbox::plan(&call.name, arguments, &offered, config.rules(), &workspace);
            if !toolbox::is_built_in(&call.name) && mcp_tools.iter().all(|tool| tool.name != call.name) {
                // Its lender is there to refuse it, so it needs nobody's approval.
                plan.lent = plan.refusal.is_none();
                plan.set_risk(ToolRisk::None);
            }
            if input.is_none() {
                plan.refusal.get_or_insert_with(|| "The arguments are not a JSON object.".into());
            }
            (call, input, plan)
        });
        planned.collect::<Vec<_>>()
    })
    .await;

    // The plan that a person would be shown was read before this reply's own edits of it.
    if planned.iter().any(|(_, _, plan)| plan.risk() == ToolRisk::PlanEdit) {
        for (_, _, plan) in planned.iter_mut().filter(|(_, _, plan)| plan.risk() == ToolRisk::PlanReview) {
            plan.refusal = Some("Call ExitPlanMode in a reply of its own, once the plan is written.".into());
        }
    }
    let checked = planned.into_iter().map(|(call, input, mut plan)| async move {
        let input_is_json = input.is_some();
        if plan.refusal.is_none() {
            let details = || json!({"tool_name": call.name, "tool_input": input, "tool_call_id": call.id});
            let blocked = site.run_hooks(&surroundings.hooks, Event::PreToolUse, &call.name, details).await;
            plan.refusal = blocked.map(|reason| format!("A hook blocked this call: {reason}"));
        }
        PlannedCall { input_is_json, plan, signature: call.signature }
    });
    join_all(checked).await
}
