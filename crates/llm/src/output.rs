//! What a model answers, in no provider's terms.

use crate::json::non_empty;

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// What has arrived since the last call. Never empty, and neighbours of one kind are merged.
    Pieces(Vec<Piece>),
    Done(Completion),
}

/// A part of the answer. In each, `call` counts the reply's `CallStart`s from 0.
#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Thinking(String),
    /// Closes the current thinking block, or stands for an empty one. Later thinking starts a new block.
    ThinkingSignature(String),
    Text(String),
    /// Some providers give no id, and some give several calls the same one.
    CallStart {
        id: Option<String>,
        name: String,
    },
    /// More of a call's arguments. Their sum is whatever the model wrote: maybe nothing, maybe not JSON.
    CallArguments {
        call: usize,
        text: String,
    },
    CallSignature {
        call: usize,
        signature: String,
    },
}

impl Piece {
    fn bytes(&self) -> usize {
        match self {
            Self::Thinking(text)
            | Self::ThinkingSignature(text)
            | Self::Text(text)
            | Self::CallArguments { text, .. }
            | Self::CallSignature { signature: text, .. } => text.len(),
            Self::CallStart { id, name } => id.as_ref().map_or(0, String::len) + name.len(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    pub finish: Finish,
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    Stop,
    ToolCalls,
    /// The answer was cut at a token limit.
    Length,
    /// The model refused, or the provider withheld the answer.
    Filtered,
}

impl Finish {
    /// Servers say `stop` after calls and `tool_calls` after none, so what arrived decides.
    pub(crate) fn settle(reported: Option<Self>, calls: usize, refused: bool) -> Self {
        match reported {
            Some(finish @ (Self::Length | Self::Filtered)) => finish,
            _ if calls > 0 => Self::ToolCalls,
            _ if refused => Self::Filtered,
            _ => Self::Stop,
        }
    }
}

/// Token counts. The three kinds of input do not overlap, and add up to the prompt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

/// Pieces not yet handed to the caller. Empty text is dropped and neighbours merge as they are added.
#[derive(Default)]
pub(crate) struct Batch(Vec<Piece>);

impl Batch {
    pub(crate) fn thinking(&mut self, more: &str) {
        match self.0.last_mut() {
            _ if more.is_empty() => {}
            Some(Piece::Thinking(text)) => text.push_str(more),
            _ => self.0.push(Piece::Thinking(more.to_owned())),
        }
    }

    pub(crate) fn thinking_signature(&mut self, signature: String) {
        self.0.push(Piece::ThinkingSignature(signature));
    }

    pub(crate) fn text(&mut self, more: &str) {
        match self.0.last_mut() {
            _ if more.is_empty() => {}
            Some(Piece::Text(text)) => text.push_str(more),
            _ => self.0.push(Piece::Text(more.to_owned())),
        }
    }

    pub(crate) fn call_start(&mut self, id: Option<String>, name: String) {
        self.0.push(Piece::CallStart { id, name });
    }

    /// Starts a call that comes after `calls` others, counts it and returns its number.
    pub(crate) fn next_call(&mut self, calls: &mut usize, id: &str, name: &str) -> usize {
        self.call_start(non_empty(id).map(str::to_owned), name.to_owned());
        *calls += 1;
        *calls - 1
    }

    pub(crate) fn call_arguments(&mut self, call: usize, more: &str) {
        match self.0.last_mut() {
            _ if more.is_empty() => {}
            Some(Piece::CallArguments { call: last, text }) if *last == call => text.push_str(more),
            _ => self.0.push(Piece::CallArguments { call, text: more.to_owned() }),
        }
    }

    pub(crate) fn call_signature(&mut self, call: usize, signature: String) {
        self.0.push(Piece::CallSignature { call, signature });
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.iter().map(Piece::bytes).sum()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn take(&mut self) -> Vec<Piece> {
        std::mem::take(&mut self.0)
    }
}
