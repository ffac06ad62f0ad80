//! What a v3 subscriber is sent: on joining, live, and after the gateway lost sight of the session.

use myelin_proto::{self as proto, MAIN_AGENT, change, event::Kind, watch_server_response::Kind as Notice};

use super::{
    Author, Body, Message,
    history::{Gap, Purpose, Walk},
    session_id,
    state::session_state,
    users::never_ran,
};
use crate::dialect::ids::Id;

pub(crate) fn of_update<'a>(session_id: &'a str, update: &'a proto::Update) -> Vec<Message<'a>> {
    let Some(event) = &update.event else { return Vec::new() };
    let author = Author { session_id, agent_id: &event.agent_id };
    let mut messages = Vec::with_capacity(update.changes.len());
    if let Some(body) = event.kind.as_ref().and_then(tool_news) {
        messages.push(author.says(event.at_ms, body));
    } else {
        let changes = update.changes.iter().filter_map(|change| change.kind.as_ref());
        for change in changes {
            messages.extend(author.change(change, event.at_ms));
            if let change::Kind::Turn(turn) = change
                && turn.ended_at_ms.is_none()
            {
                messages.extend(author.turn_input(turn));
            }
        }
    }
    if let Some(status) = &update.status {
        messages.push(session_state(session_id, status.activity, status.main_agent.as_ref(), event.at_ms));
    }
    messages
}

/// Where the fold repeats a growing tool call, v3 sends only what is new.
fn tool_news(event: &Kind) -> Option<Body<'_>> {
    match event {
        Kind::ToolInputDelta(delta) if !delta.text.is_empty() => {
            Some(Body::ToolCallDelta { tool_call_id: &delta.tool_call_id, input_text: &delta.text })
        }
        Kind::ToolProgressed(progressed) => Some(Body::ToolProgress {
            tool_call_id: &progressed.tool_call_id,
            progress: progressed.progress.as_ref()?.into(),
        }),
        _ => None,
    }
}

impl<'a> Author<'a> {
    fn change(self, change: &'a change::Kind, at_ms: i64) -> Option<Message<'a>> {
        match change {
            change::Kind::Turn(turn) => Some(self.turn(turn)),
            change::Kind::Step(step) => Some(self.step(step)),
            change::Kind::Frame(put) => self.frame(put.turn, put.step, put.frame.as_ref()?, at_ms),
            change::Kind::Append(append) => {
                let (message_id, text) =
                    (Id::TextMessage(append.turn, append.step, append.block), &append.text);
                let body = match append.kind() {
                    proto::TextKind::Unspecified | proto::TextKind::Answer => {
                        Body::AssistantDelta { message_id, text }
                    }
                    proto::TextKind::Thinking => Body::ThinkingDelta { message_id, text },
                };
                Some(self.says(at_ms, body))
            }
            // A message that was read does not change when its turn ends.
            change::Kind::Prompt(prompt) => {
                (prompt.finished_at_ms.is_none() || prompt.steered || never_ran(prompt))
                    .then(|| self.user(prompt))
            }
            change::Kind::Interaction(interaction) => self.interaction(interaction),
            change::Kind::Task(task) => Some(self.task(task)),
            change::Kind::Todos(list) => Some(self.todos(list)),
            change::Kind::Marker(marker) => self.marker(marker),
            change::Kind::Agent(agent) => Some(self.agent_state(agent, at_ms)),
        }
    }
}

fn states(state: &proto::SessionState, now_ms: i64) -> impl Iterator<Item = Message<'_>> {
    let activity = state.session.as_ref().and_then(|session| session.activity);
    let main = state.agent(MAIN_AGENT).and_then(|timeline| timeline.agent.as_ref());
    let agents = state.agents.iter().filter_map(move |timeline| {
        Some(Author::new(state, timeline).agent_state(timeline.agent.as_ref()?, now_ms))
    });
    std::iter::once(session_state(session_id(state), activity, main, now_ms)).chain(agents)
}

/// The replay for a new subscriber: whatever is open. Later deltas continue its text exactly.
pub(crate) fn present(state: &proto::SessionState, now_ms: i64) -> Vec<Message<'_>> {
    let mut messages: Vec<_> = states(state, now_ms).collect();
    for timeline in &state.agents {
        let author = Author::new(state, timeline);
        messages.extend(timeline.running_turn().map(|turn| author.turn(turn)));
        if let Some(step) = timeline.running_step() {
            messages.push(author.step(step));
            let frames = step.frames.iter();
            messages.extend(frames.filter_map(|frame| author.frame(step.turn, step.number, frame, now_ms)));
        }
        let pending =
            timeline.interactions.iter().filter(|asked| asked.state() == proto::InteractionState::Pending);
        messages.extend(pending.filter_map(|asked| author.interaction(asked)));
        let running = timeline.tasks.iter().filter(|task| task.state() == proto::TaskState::Running);
        messages.extend(running.map(|task| author.task(task)));
        messages.extend(author.standing(timeline));
    }
    messages
}

/// All that has changed since each agent's gap began, and then the states.
pub(crate) fn catch_up(
    state: &proto::SessionState,
    gap_of: impl Fn(&str) -> Gap,
    now_ms: i64,
) -> Vec<Message<'_>> {
    let mut messages = Vec::new();
    for timeline in &state.agents {
        let (author, gap) = (Author::new(state, timeline), gap_of(timeline.id()));
        messages.extend(gap.unsaved.then(|| author.retraction(gap.turn, now_ms)));
        messages.extend(Walk::through(author, timeline, Purpose::CatchUp(gap)).messages);
        messages.extend(author.standing(timeline));
    }
    messages.extend(states(state, now_ms));
    messages
}

/// The message that tells every connection of a notice.
pub(crate) fn news(notice: &proto::WatchServerResponse) -> Option<Message<'_>> {
    let body = match notice.kind.as_ref()? {
        Notice::Watching(_) | Notice::AccessChanged(_) => return None,
        Notice::WorkspaceCreated(workspace) => {
            Body::Workspace { subtype: "created", workspace: workspace.into() }
        }
        Notice::WorkspaceUpdated(workspace) => {
            Body::Workspace { subtype: "updated", workspace: workspace.into() }
        }
        Notice::WorkspaceRemoved(workspace) => {
            Body::Workspace { subtype: "deleted", workspace: workspace.into() }
        }
        Notice::SessionDeleted(session) => {
            Body::Session { subtype: "deleted", session: session.into(), changed_fields: Vec::new() }
        }
        Notice::ConfigChanged(changed) => Body::Config {
            config: crate::model::Config(&changed.config_json),
            changed_fields: &changed.changed_keys,
        },
        Notice::ConfigWarnings(all) => {
            Body::ConfigWarning { warnings: all.warnings.iter().map(|warning| &*warning.message).collect() }
        }
        Notice::Session(news) => {
            let (subtype, changed_fields) = session_change(news.event.as_ref()?.kind.as_ref()?)?;
            Body::Session { subtype, session: news.session.as_ref()?.into(), changed_fields }
        }
    };
    Some(Message { body, session_id: None, agent_id: None, timestamp: notice.at_ms })
}

fn session_change(event: &Kind) -> Option<(&'static str, Vec<&'static str>)> {
    Some(match event {
        Kind::SessionCreated(_) => ("created", Vec::new()),
        Kind::ArchiveChanged(changed) if changed.archived => ("archived", Vec::new()),
        Kind::ArchiveChanged(_) => ("updated", vec!["archived"]),
        Kind::SessionUpdated(updated) => {
            let fields = [
                ("title", &updated.title),
                ("last_prompt", &updated.last_prompt),
                ("metadata", &updated.metadata_json),
            ];
            ("updated", fields.iter().filter(|(_, value)| value.is_some()).map(|(name, _)| *name).collect())
        }
        Kind::ActivityChanged(_) => {
            ("updated", vec!["busy", "main_turn_active", "pending_interaction", "last_turn_reason"])
        }
        _ => return None,
    })
}
