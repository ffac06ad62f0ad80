//! What a session and its agents are doing, read off the state.

use myelin_proto::{
    Activity, AgentTimeline, Interaction, InteractionKind, MAIN_AGENT, Phase, SessionState, ToolCallState,
    TurnState, phase, step_end,
};

pub(crate) fn of_session(state: &SessionState) -> Activity {
    let main = state.agent(MAIN_AGENT);
    let last_turn = match main.and_then(phase_kind) {
        Some(phase::Kind::Ended(ended)) => ended.state(),
        _ => TurnState::Unspecified,
    };
    // Approvals sort before questions.
    let pending = state.pending_interactions().map(Interaction::category).min();
    Activity {
        busy: state.agents.iter().any(AgentTimeline::is_busy),
        compacting: main.is_some_and(|main| main.compaction.is_some()),
        main_turn_active: main.and_then(AgentTimeline::running_turn).is_some(),
        pending_interaction: pending.unwrap_or(InteractionKind::Unspecified).into(),
        last_turn: last_turn.into(),
    }
}

/// The phase of an agent's running turn. There is none for the instants between one thing and the next,
/// through which the previous phase stands.
pub(crate) fn of_agent(timeline: &AgentTimeline, since_ms: i64) -> Option<Phase> {
    let turn = timeline.running_turn()?;
    let phase = |step, kind| Some(Phase { turn: turn.number, step, since_ms, kind: Some(kind) });
    let thinking = phase::Kind::Thinking(phase::Thinking {});
    let Some(step) = turn.steps.last() else { return phase(1, thinking) };
    match step.end_kind() {
        Some(step_end::Kind::Retried(retry)) => {
            return phase(step.number, phase::Kind::Retrying(retry.clone()));
        }
        Some(_) => return None,
        None if step.reply.is_none() => return phase(step.number, thinking),
        None => {}
    }
    if timeline.interactions.iter().any(|open| open.category() == InteractionKind::Approval) {
        return phase(step.number, phase::Kind::AwaitingApproval(phase::AwaitingApproval {}));
    }
    let call = step.tool_calls().find(|call| call.state() == ToolCallState::Running)?;
    let acting = phase::Acting { tool_call_id: call.id.clone(), tool_name: call.name.clone() };
    phase(step.number, phase::Kind::Acting(acting))
}

fn phase_kind(timeline: &AgentTimeline) -> Option<&phase::Kind> {
    timeline.agent.as_ref()?.phase.as_ref()?.kind.as_ref()
}
