//! What an event does to the session as a whole.

use myelin_proto::{Decision, Event, MAIN_AGENT, Point, Session, SessionState, event::Kind, interaction};

/// Runs after the event has been folded into its agent.
pub(crate) fn apply(state: &mut SessionState, event: &Event, kind: &Kind) {
    state.position = event.position;
    if kind.is_volatile() {
        return;
    }
    let session = state.session.get_or_insert_default();
    match kind {
        Kind::SessionCreated(created) => {
            *session = Session::clone(created);
            state.grants.clear();
        }
        Kind::CompactionEnded(ended) => {
            let usage = ended.completed.as_ref().and_then(|completed| completed.reply.as_ref()?.usage);
            *session.usage.get_or_insert_default() += usage.unwrap_or_default();
        }
        Kind::TurnsRemoved(removed) => {
            session.message_count = removed.message_count;
            // The numbers will be used again, for turns that a side agent never saw.
            let end =
                Point { turn: removed.removal.as_ref().map_or(0, |removal| removal.from_turn), step: 0 };
            for branch in
                state.agents.iter_mut().filter_map(|timeline| timeline.agent.as_mut()?.branch.as_mut())
            {
                branch.until = branch.until.filter(|until| until.is_before(end)).or(Some(end));
                branch.summary.take_if(|_| removed.clear);
            }
        }
        Kind::SessionUpdated(updated) => {
            if let Some(title) = &updated.title {
                session.title.clone_from(title);
                session.custom_title = updated.custom_title;
            }
            if let Some(metadata) = &updated.metadata_json {
                session.metadata_json.clone_from(metadata);
            }
            if updated.last_prompt.is_some() {
                session.last_prompt.clone_from(&updated.last_prompt);
            }
            session.updated_at_ms = event.at_ms;
        }
        Kind::ArchiveChanged(changed) => session.archived_at_ms = changed.archived.then_some(event.at_ms),
        Kind::ActivityChanged(activity) => session.activity = Some(*activity),
        Kind::ReplyRecorded(recorded) => {
            let usage = recorded.reply.as_ref().and_then(|reply| reply.usage);
            *session.usage.get_or_insert_default() += usage.unwrap_or_default();
        }
        Kind::InteractionSettled(settled) => {
            if let Some(interaction::Kind::Approval(approval)) = &settled.kind
                && let (Some(plan), Some(response)) = (&approval.plan, &approval.response)
                && response.for_session
                && response.decision() == Decision::Approved
                && !state.grants.contains(&plan.grant_key)
            {
                state.grants.push(plan.grant_key.clone());
            }
        }
        _ => {}
    }
    session.last_seq = event.seq;

    let Some(main) = state.agents.first().filter(|_| event.agent_id == MAIN_AGENT) else { return };
    let adds_message = match kind {
        Kind::TurnStarted(_) | Kind::ToolFinished(_) | Kind::InputAdded(_) => true,
        Kind::CompactionEnded(ended) => ended.completed.is_some(),
        Kind::ReplyRecorded(_) => main.running_step().is_some_and(|step| step.has_message()),
        _ => false,
    };
    session.message_count += u64::from(adds_message);
    session.turn_count = main.turn_count;
    session.current_prompt_id = main.running_prompt().map(|prompt| prompt.id.clone());
    if let Some(agent) = &main.agent {
        session.context_tokens = agent.context_tokens;
        session.settings.clone_from(&agent.settings);
    }
}
