//! From a session's durable events to Wire's merged stream. `wire.jsonl`, `replay` and export are this and
//! nothing else, and the live stream is this with the text cut into pieces.

mod agent;
mod content;
mod display;
mod interactions;
mod log;

use std::collections::HashMap;

use myelin_proto::event::Kind;
use myelin_proto::{Event, MAIN_AGENT, Prompt, TextKind};

use self::agent::Agent;
pub use self::content::Files;
pub(crate) use self::interactions::{
    APPROVE, REJECT, REJECT_AND_EXIT, approval_response, plan_review, question_request,
};
pub use self::log::{Reader, jsonl, records};
pub(crate) use self::log::{undone_turns, write_line};
use crate::record::{ContentPart, Function, Input, Message, StatusUpdate, SubagentEvent, ToolCall};

/// The key in a prompt's metadata for the slash command that it stands for.
pub(crate) const COMMAND_KEY: &str = "slash_command";

/// Must be given a session's events in order, from the first.
#[derive(Default)]
pub struct Renderer {
    cwd: String,
    agents: HashMap<String, Agent>,
}

impl Renderer {
    pub fn plan_mode(&self) -> bool {
        self.agents.get(MAIN_AGENT).is_some_and(|main| main.settings.plan_mode)
    }

    /// The number of the main agent's latest step.
    pub(crate) fn step(&self) -> u32 {
        self.agents.get(MAIN_AGENT).map_or(0, |main| main.step)
    }

    /// `None` between turns, and empty in one that nobody asked for.
    pub(crate) fn running_prompt(&self) -> Option<&str> {
        self.agents.get(MAIN_AGENT)?.prompt_id.as_deref()
    }

    /// A compaction that was asked for is shown as a turn too.
    pub(crate) fn is_in_turn(&self) -> bool {
        self.agents.get(MAIN_AGENT).is_some_and(Agent::is_in_turn)
    }

    /// For the prompt that a hook has just blocked. The record leaves it out if it came during a turn.
    pub(crate) fn blocked_turn(&self, prompt: &Prompt) -> Vec<Message> {
        self.agents
            .get(MAIN_AGENT)
            .map(|main| main.blocked_turn(prompt, &Files::default()))
            .unwrap_or_default()
    }

    /// `files` holds what [`Files::needed_by`] names, as far as it could be had.
    pub fn render(&mut self, event: &Event, files: &Files) -> Vec<Message> {
        let Some(kind) = &event.kind else { return Vec::new() };
        match kind {
            Kind::SessionCreated(session) => self.cwd.clone_from(&session.cwd),
            Kind::TaskStarted(task) | Kind::TaskDetached(task) => {
                if let Some(child) = task.subagent() {
                    self.agents.entry(child.agent_id.clone()).or_default().task = Some(task.clone());
                }
            }
            _ => {}
        }
        let agent = self.agents.entry(event.agent_id.clone()).or_default();
        let messages = agent.render(kind, &self.cwd, files);
        if event.agent_id == MAIN_AGENT {
            return messages;
        }
        let wrap = |message: Message| {
            if message.request_id().is_some() {
                return Some(message);
            }
            let task = agent.task.as_ref().filter(|task| !task.detached)?;
            Some(Message::SubagentEvent(SubagentEvent {
                parent_tool_call_id: Some(task.tool_call_id.clone()),
                agent_id: Some(event.agent_id.clone()),
                subagent_type: task.subagent().map(|child| child.profile.clone()),
                event: Box::new(message),
            }))
        };
        messages.into_iter().filter_map(wrap).collect()
    }
}

/// A turn without steps, which is how Wire shows a command and its output.
pub(crate) fn bare_turn(user_input: Input, output: impl IntoIterator<Item = Message>) -> Vec<Message> {
    [Message::TurnBegin { user_input }].into_iter().chain(output).chain([Message::TurnEnd {}]).collect()
}

pub(crate) fn plan_status(plan_mode: bool) -> Message {
    Message::StatusUpdate(StatusUpdate { plan_mode: Some(plan_mode), ..StatusUpdate::default() })
}

pub(crate) fn piece(kind: TextKind, text: String) -> Message {
    match kind {
        TextKind::Thinking => Message::ContentPart(ContentPart::Think { think: text, encrypted: None }),
        TextKind::Answer | TextKind::Unspecified => Message::text(text),
    }
}

pub(crate) fn tool_call(id: &str, name: &str, arguments: &str) -> Message {
    let function = Function { name: name.to_owned(), arguments: Some(arguments.to_owned()) };
    Message::ToolCall(ToolCall { id: id.to_owned(), function, extras: None })
}

fn word(enum_name: &str, prefix: &str) -> String {
    enum_name.trim_start_matches(prefix).to_lowercase()
}

fn seconds(at_ms: i64) -> f64 {
    at_ms as f64 / 1000.0
}
