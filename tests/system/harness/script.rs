//! What the scripted model says, and when.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;

use super::within;

/// The answer to one request.
#[derive(Clone, Default)]
pub struct Reply {
    pub(super) parts: Vec<Part>,
    /// An HTTP error in place of a stream.
    pub(super) refusal: Option<(u16, String)>,
    /// What the first requests for this reply get in its place.
    pub(super) false_starts: Vec<Reply>,
    pub(super) prompt_tokens: Option<u64>,
    pub(super) finish_reason: Option<&'static str>,
}

#[derive(Clone)]
pub(super) enum Part {
    Thinking(String),
    Text(String),
    Call(Call),
    Wait(Gate),
    Pause(Duration),
    Cut,
}

impl Reply {
    pub fn saying(text: impl Into<String>) -> Self {
        Self::default().say(text)
    }

    pub fn calling(call: Call) -> Self {
        Self::default().call(call)
    }

    pub fn refusing(status: u16, message: impl Into<String>) -> Self {
        Self { refusal: Some((status, message.into())), ..Self::default() }
    }

    pub fn think(self, text: impl Into<String>) -> Self {
        self.with(Part::Thinking(text.into()))
    }

    pub fn say(self, text: impl Into<String>) -> Self {
        self.with(Part::Text(text.into()))
    }

    pub fn call(self, call: Call) -> Self {
        self.with(Part::Call(call))
    }

    pub fn wait(self, gate: &Gate) -> Self {
        self.with(Part::Wait(gate.clone()))
    }

    /// Reports that the request held this many tokens.
    pub fn counting(self, prompt_tokens: u64) -> Self {
        Self { prompt_tokens: Some(prompt_tokens), ..self }
    }

    pub fn at_output_limit(self) -> Self {
        Self { finish_reason: Some("length"), ..self }
    }

    /// Spreads a reply over time, so that random events can fall inside it.
    pub fn pause(self, duration: Duration) -> Self {
        self.with(Part::Pause(duration))
    }

    /// Drops the connection.
    pub fn cut(self) -> Self {
        self.with(Part::Cut)
    }

    /// Gives `attempt` once before this reply is given.
    pub fn after(mut self, attempt: Reply) -> Self {
        self.false_starts.push(attempt);
        self
    }

    fn with(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }
}

#[derive(Clone)]
pub struct Call {
    pub(super) id: CallId,
    pub(super) name: String,
    pub(super) arguments: String,
    pub(super) signature: Option<String>,
}

#[derive(Clone)]
pub(super) enum CallId {
    Fresh,
    Given(Option<String>),
}

impl Call {
    /// `arguments` need not be JSON.
    pub fn new(name: &str, arguments: impl ToString) -> Self {
        Self { id: CallId::Fresh, name: name.to_owned(), arguments: arguments.to_string(), signature: None }
    }

    pub fn bash(command: impl AsRef<str>) -> Self {
        Self::new("Bash", json!({"command": command.as_ref()}))
    }

    pub fn read(path: impl Into<Value>) -> Self {
        Self::new("Read", json!({"path": path.into()}))
    }

    pub fn write(path: &str, content: &str) -> Self {
        Self::new("Write", json!({"path": path, "content": content}))
    }

    pub fn edit(path: &str, old: &str, new: &str) -> Self {
        Self::new("Edit", json!({"path": path, "old_string": old, "new_string": new}))
    }

    /// The subagent follows the script of `prompt`.
    pub fn subagent(prompt: &str) -> Self {
        Self::new("Agent", json!({"prompt": prompt, "description": "A side task"}))
    }

    /// Offers "Red" and "Blue".
    pub fn question() -> Self {
        let question = json!({"question": "Which colour?", "options": [{"label": "Red"}, {"label": "Blue"}]});
        Self::new("AskUserQuestion", json!({"questions": [question]}))
    }

    /// As Gemini signs calls on its OpenAI-compatible endpoint.
    pub fn signed(self, signature: &str) -> Self {
        Self { signature: Some(signature.to_owned()), ..self }
    }

    /// Sends this id, or none, in place of a new one.
    pub fn with_id(self, id: Option<&str>) -> Self {
        Self { id: CallId::Given(id.map(str::to_owned)), ..self }
    }
}

/// Holds replies at a point in their script until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(watch::Sender<GateState>);

#[derive(Default)]
struct GateState {
    arrivals: usize,
    open: bool,
}

impl Gate {
    pub fn open(&self) {
        self.0.send_modify(|state| state.open = true);
    }

    /// Waits until `count` replies in all have come this far.
    pub async fn reached(&self, count: usize) {
        let mut state = self.0.subscribe();
        within("a reply to reach its gate", state.wait_for(|state| state.arrivals >= count)).await.unwrap();
    }

    pub(super) async fn pass(&self) {
        self.0.send_modify(|state| state.arrivals += 1);
        self.0.subscribe().wait_for(|state| state.open).await.unwrap();
    }
}
