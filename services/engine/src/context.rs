//! What the model is told: its instructions, and the conversation as derived from turns.
//!
//! Every request goes through here, so what holds here holds for all: each call has exactly one result
//! and valid JSON arguments, no assistant message is empty, and what was sent once is sent the same again.

use std::sync::Arc;

use myelin_llm::{Message, ToolCall};
use myelin_proto::{ContentPart, Step, TextKind, ToolCallState, Turn, TurnState};

use crate::toolbox::Profile;

const INTERRUPTED: &str = "<system-reminder>The turn above was stopped before it finished.</system-reminder>";

pub(crate) fn system_prompt(profile: Profile, cwd: &str) -> String {
    let role = match profile {
        Profile::Main => include_str!("prompts/main.md"),
        Profile::Coder | Profile::Explore => include_str!("prompts/subagent.md"),
    };
    let (habits, system) = (include_str!("prompts/habits.md"), std::env::consts::OS);
    format!("{role}\n{habits}\nThe system is {system}. The project, and your working directory, is {cwd}")
}

/// An agent's conversation so far.
#[derive(Clone, Default)]
pub(crate) struct Context {
    pub(crate) messages: Vec<Arc<Message>>,
    /// The ids of calls in replies that were cut short, which clients have seen and the model is not told of.
    discarded_calls: Vec<String>,
    /// The number of the last turn added.
    last_turn: Option<u32>,
}

impl Context {
    pub(crate) fn append_turn(&mut self, turn: &Turn) {
        // A turn whose end the log has lost is ended again, and so stored twice.
        if self.last_turn.replace(turn.number) == Some(turn.number) {
            return;
        }
        self.messages.push(Arc::new(Message::User { text: ContentPart::join_text(&turn.input) }));
        for step in &turn.steps {
            append_step(&mut self.messages, step);
            let discarded = step.tool_calls().filter(|call| call.state() == ToolCallState::Discarded);
            self.discarded_calls.extend(discarded.map(|call| call.id.clone()));
        }
        if turn.state() == TurnState::Cancelled {
            self.messages.push(Arc::new(Message::User { text: INTERRUPTED.into() }));
        }
    }

    pub(crate) fn has_call(&self, id: &str) -> bool {
        let answers_it =
            |message: &Arc<Message>| matches!(&**message, Message::Tool { call_id, .. } if call_id == id);
        self.messages.iter().any(answers_it) || self.discarded_calls.iter().any(|known| known == id)
    }
}

fn append_step(messages: &mut Vec<Arc<Message>>, step: &Step) {
    let calls = step.kept_calls().map(|call| ToolCall {
        id: call.id.clone(),
        name: call.name.clone(),
        arguments: call.input_json().to_owned(),
        signature: call.signature.clone(),
    });
    let (text, calls): (String, Vec<ToolCall>) = (step.text(TextKind::Answer), calls.collect());
    if text.trim().is_empty() && calls.is_empty() {
        return;
    }
    messages.push(Arc::new(Message::Assistant { thinking: step.text(TextKind::Thinking), text, calls }));
    messages.extend(step.kept_calls().map(|call| {
        let is_error = call.state() != ToolCallState::Done;
        Arc::new(Message::Tool { call_id: call.id.clone(), output: call.output.clone(), is_error })
    }));
}
