//! Turns any history, whichever models wrote it, into one that the strictest provider accepts.
//!
//! Turns alternate, and begin and end with the user. No turn is empty. Each call has a valid, unique id
//! and exactly one result, in the next turn and in the order of the calls. How a turn is rendered depends
//! only on what precedes it, so the prefix that providers cache stays the same as the history grows.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::value::RawValue;

use super::{Content, MediaRules, Prompt};
use crate::concession::Concession;
use crate::signature::Signer;
use crate::{Block, Message, Part, ToolCall};

const MAX_NAME_BYTES: usize = 64;

/// Where APIs differ in the history that they take.
pub(crate) struct Rules {
    pub(crate) media: MediaRules,
    pub(crate) is_valid_id: fn(&str) -> bool,
    /// If no tools are offered, earlier calls and results have to be retold as text.
    pub(crate) calls_need_tools: bool,
}

pub(crate) enum Turn<'a> {
    User { results: Vec<CallResult<'a>>, messages: Vec<Vec<Content<'a>>> },
    Assistant(Vec<Step<'a>>),
}

/// Signatures here are the provider's own, and only those that this model issued.
pub(crate) enum Step<'a> {
    Thinking { text: &'a str, signature: Option<&'a str> },
    Text(Cow<'a, str>),
    Call(Call<'a>),
}

pub(crate) struct Call<'a> {
    pub(crate) id: Cow<'a, str>,
    pub(crate) name: Cow<'a, str>,
    pub(crate) arguments: &'a RawValue,
    pub(crate) signature: Option<&'a str>,
}

pub(crate) struct CallResult<'a> {
    pub(crate) id: Cow<'a, str>,
    pub(crate) name: Cow<'a, str>,
    /// Never empty.
    pub(crate) content: Vec<Content<'a>>,
    pub(crate) is_error: bool,
    /// The id that the history uses for the call, until its result is found.
    awaits: Option<&'a str>,
}

impl<'a> Prompt<'a> {
    pub(crate) fn turns(&self, rules: &Rules) -> Vec<Turn<'a>> {
        let messages = self.request.messages;
        let media_from = if self.model.abilities.images == Some(false) || self.concedes(Concession::NoMedia) {
            messages.len()
        } else if self.concedes(Concession::NoOldMedia) {
            messages.iter().rposition(|message| matches!(**message, Message::Assistant { .. })).unwrap_or(0)
        } else {
            0
        };
        let retells = rules.calls_need_tools && self.request.tools.is_empty();
        let mut builder = Builder {
            turns: Vec::with_capacity(messages.len() + 1),
            ids: HashSet::new(),
            is_valid_id: rules.is_valid_id,
            signer: Signer::of(self.model),
            retells,
            keeps_reasoning: !self.concedes(Concession::NoPastReasoning),
        };
        for (position, message) in messages.iter().enumerate() {
            let media = (position >= media_from).then_some(&rules.media);
            match &**message {
                Message::User { parts } => builder.user(content(parts, media, "(empty message)")),
                Message::Assistant { blocks } => builder.assistant(blocks),
                Message::Tool { call_id, name, parts, is_error } => {
                    builder.result(call_id, name, content(parts, media, "(no output)"), *is_error);
                }
            }
        }
        if let Some(Turn::Assistant(_)) = builder.turns.last() {
            builder.user(vec![Content::Text("Continue.".into())]);
        }
        builder.turns
    }
}

fn content<'a>(parts: &'a [Part], media: Option<&MediaRules>, if_blank: &'a str) -> Vec<Content<'a>> {
    let mut content: Vec<_> = parts.iter().filter_map(|part| Content::of(part, media)).collect();
    if content.is_empty() {
        content.push(Content::Text(if_blank.into()));
    }
    content
}

struct Builder<'a> {
    turns: Vec<Turn<'a>>,
    ids: HashSet<Cow<'a, str>>,
    is_valid_id: fn(&str) -> bool,
    signer: Signer,
    retells: bool,
    keeps_reasoning: bool,
}

impl<'a> Builder<'a> {
    fn user(&mut self, content: Vec<Content<'a>>) {
        match self.turns.last_mut() {
            Some(Turn::User { messages, .. }) => messages.push(content),
            _ => self.turns.push(Turn::User { results: Vec::new(), messages: vec![content] }),
        }
    }

    fn assistant(&mut self, blocks: &'a [Block]) {
        let (mut steps, mut results) = (Vec::with_capacity(blocks.len()), Vec::new());
        for block in blocks {
            match block {
                Block::Thinking { text, signature } if self.keeps_reasoning => {
                    steps.push(Step::Thinking { text, signature: self.signer.own(signature.as_deref()) });
                }
                Block::Text(text) if !text.trim().is_empty() => steps.push(Step::Text(text.into())),
                Block::Thinking { .. } | Block::Text(_) => {}
                Block::Call(ToolCall { name, arguments, .. }) if self.retells => {
                    steps.push(Step::Text(format!("[Called the tool {name} with {arguments}]").into()));
                }
                Block::Call(stored) => {
                    let call = self.call(stored);
                    results.push(CallResult {
                        id: call.id.clone(),
                        name: call.name.clone(),
                        content: Vec::new(),
                        is_error: true,
                        awaits: Some(&stored.id),
                    });
                    steps.push(Step::Call(call));
                }
            }
        }
        if without_trailing_thinking(&steps).is_empty() {
            return;
        }
        if self.turns.is_empty() {
            self.user(vec![Content::Text("(start of the conversation)".into())]);
        }
        match self.turns.last_mut() {
            Some(Turn::Assistant(earlier)) => earlier.append(&mut steps),
            _ => self.turns.push(Turn::Assistant(steps)),
        }
        if !results.is_empty() {
            for result in &mut results {
                result.content.push(Content::Text("The call was interrupted and has no result.".into()));
            }
            self.turns.push(Turn::User { results, messages: Vec::new() });
        }
    }

    fn call(&mut self, call: &'a ToolCall) -> Call<'a> {
        let mut id = Cow::Borrowed(call.id.as_str());
        let mut number = self.ids.len();
        let mut is_valid = (self.is_valid_id)(&id);
        while !(is_valid && self.ids.insert(id.clone())) {
            // Nine letters and digits, which is the one form that every provider takes.
            (id, is_valid) = (format!("c{number:08}").into(), true);
            number += 1;
        }
        Call {
            id,
            name: valid_name(&call.name),
            arguments: object(&call.arguments).or_else(|| object("{}")).unwrap_or(RawValue::NULL),
            signature: self.signer.own(call.signature.as_deref()).filter(|_| self.keeps_reasoning),
        }
    }

    fn result(&mut self, call_id: &str, name: &str, mut content: Vec<Content<'a>>, is_error: bool) {
        if let Some(Turn::User { results, .. }) = self.turns.last_mut()
            && let Some(result) = results.iter_mut().find(|result| result.awaits == Some(call_id))
        {
            (result.content, result.is_error, result.awaits) = (content, is_error, None);
            return;
        }
        let outcome = if is_error { "Error from" } else { "Result of" };
        content.insert(0, Content::Text(format!("[{outcome} the tool {name}]").into()));
        self.user(content);
    }
}

fn object(json: &str) -> Option<&RawValue> {
    serde_json::from_str::<&RawValue>(json).ok().filter(|value| value.get().starts_with('{'))
}

/// A model may have called a tool by a name that its provider does not take back.
fn valid_name(name: &str) -> Cow<'_, str> {
    if is_plain_id(name) {
        return name.into();
    }
    let plain = name.chars().take(MAX_NAME_BYTES).map(|c| if is_plain(c) { c } else { '_' });
    if name.is_empty() { "_".into() } else { plain.collect() }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// Whether `id` matches `[A-Za-z0-9_-]{1,64}`.
pub(crate) fn is_plain_id(id: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&id.len()) && id.chars().all(is_plain)
}

/// Anthropic and OpenAI refuse reasoning that led to nothing.
pub(crate) fn without_trailing_thinking<'s, 'a>(steps: &'s [Step<'a>]) -> &'s [Step<'a>] {
    let last = steps.iter().rposition(|step| !matches!(step, Step::Thinking { .. }));
    &steps[..last.map_or(0, |last| last + 1)]
}
