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

pub(crate) fn append_turn(messages: &mut Vec<Arc<Message>>, turn: &Turn) {
    messages.push(Arc::new(Message::User { text: ContentPart::join_text(&turn.input) }));
    for step in &turn.steps {
        append_step(messages, step);
    }
    if turn.state() == TurnState::Cancelled {
        messages.push(Arc::new(Message::User { text: INTERRUPTED.into() }));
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
