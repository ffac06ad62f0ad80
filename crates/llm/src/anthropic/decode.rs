//! Turns Messages events into pieces. Event and block types that it does not know are skipped.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::REDACTED;
use crate::dialect::{Dialect, Stage};
use crate::json::{Text, garbled, if_readable, non_empty, text};
use crate::output::Batch;
use crate::signature::Signer;
use crate::{Completion, Error, Finish, Usage};

#[derive(Default)]
pub(crate) struct Decoder {
    signer: Signer,
    stage: Stage,
    open: BTreeMap<u64, Open>,
    calls: usize,
    finish: Option<Finish>,
    usage: Usage,
}

/// A block that has something left to give when it stops.
enum Open {
    Thinking {
        signature: String,
    },
    /// `input` is what came with the block's start, which counts only if no delta follows.
    Call {
        call: usize,
        input: String,
    },
}

impl Dialect for Decoder {
    fn event(&mut self, data: &str, out: &mut Batch) -> Result<(), Error> {
        if data == "[DONE]" {
            return Ok(());
        }
        let event: Event<'_> = serde_json::from_str(data).map_err(garbled)?;
        let (index, delta) = (event.index.unwrap_or(0), event.delta.unwrap_or_default());
        match text(&event.kind) {
            "content_block_delta" => self.delta(index, &delta, out),
            "content_block_start" => self.start(index, &event.content_block.unwrap_or_default(), out)?,
            "content_block_stop" => self.stop(index, out),
            "message_start" => self.count(if_readable::<Message<'_>>(event.message).and_then(|it| it.usage)),
            "message_delta" => {
                self.count(event.usage);
                self.stop_reason(text(&delta.stop_reason));
            }
            "message_stop" => self.stage = Stage::Closed,
            kind if kind == "error" || event.error.is_some() => return Err(Error::reported(None, data)),
            _ => {}
        }
        Ok(())
    }

    fn document(&mut self, body: &str, out: &mut Batch) -> Option<Result<(), Error>> {
        let message: Message<'_> = serde_json::from_str(body).ok()?;
        if message.error.is_some() {
            return Some(Err(Error::reported(None, body)));
        }
        let result = message.content?.iter().try_for_each(|block| self.start(0, block, out));
        self.count(message.usage);
        self.stop_reason(text(&message.stop_reason));
        self.stage = Stage::Closed;
        Some(result)
    }

    fn stage(&self) -> Stage {
        self.stage
    }

    fn complete(&mut self, out: &mut Batch) -> Result<Completion, Error> {
        while let Some((&index, _)) = self.open.first_key_value() {
            self.stop(index, out);
        }
        let usage = (self.usage != Usage::default()).then_some(self.usage);
        Ok(Completion { finish: Finish::settle(self.finish, self.calls, false), usage })
    }
}

impl Decoder {
    pub(crate) fn new(signer: Signer) -> Self {
        Self { signer, ..Self::default() }
    }

    fn start(&mut self, index: u64, block: &Block<'_>, out: &mut Batch) -> Result<(), Error> {
        self.stop(index, out);
        match text(&block.kind) {
            "text" => out.text(text(&block.text)),
            "thinking" => {
                out.thinking(text(&block.thinking));
                self.open.insert(index, Open::Thinking { signature: text(&block.signature).to_owned() });
            }
            "redacted_thinking" => out.thinking_signature(self.signer.mark(REDACTED) + text(&block.data)),
            "tool_use" => {
                let name = non_empty(text(&block.name))
                    .ok_or_else(|| Error::connection("the reply holds a tool call without a name"))?;
                let call = out.next_call(&mut self.calls, text(&block.id), name);
                let input = block.input.map_or("", RawValue::get).to_owned();
                self.open.insert(index, Open::Call { call, input });
            }
            _ => {}
        }
        Ok(())
    }

    fn delta(&mut self, index: u64, delta: &Block<'_>, out: &mut Batch) {
        out.text(text(&delta.text));
        out.thinking(text(&delta.thinking));
        if delta.signature.is_some()
            && let Some(Open::Thinking { signature }) = self.open.get_mut(&index)
        {
            signature.push_str(text(&delta.signature));
        }
        if let Some(json) = non_empty(text(&delta.partial_json))
            && let Some(Open::Call { call, input }) = self.open.get_mut(&index)
        {
            input.clear();
            out.call_arguments(*call, json);
        }
    }

    fn stop(&mut self, index: u64, out: &mut Batch) {
        match self.open.remove(&index) {
            // Even an empty one: other vendors leave their thinking unsigned, and still need it back.
            Some(Open::Thinking { signature }) => out.thinking_signature(self.signer.mark(&signature)),
            Some(Open::Call { call, input }) => out.call_arguments(call, &input),
            None => {}
        }
    }

    fn stop_reason(&mut self, reason: &str) {
        self.finish = Some(match reason {
            "" => return,
            "max_tokens" | "model_context_window_exceeded" => Finish::Length,
            "refusal" => Finish::Filtered,
            _ => Finish::Stop,
        });
        self.stage = Stage::Answered;
    }

    /// Counts are running totals, and each report may leave out or zero some.
    fn count(&mut self, json: Option<&RawValue>) {
        let Some(counts) = if_readable::<Counts>(json) else { return };
        for (total, reported) in [
            (&mut self.usage.input, counts.input_tokens),
            (&mut self.usage.output, counts.output_tokens),
            (&mut self.usage.cache_read, counts.cache_read_input_tokens),
            (&mut self.usage.cache_write, counts.cache_creation_input_tokens),
        ] {
            *total = reported.filter(|count| *count > 0).unwrap_or(*total);
        }
    }
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Option<Text<'a>>,
    index: Option<u64>,
    delta: Option<Block<'a>>,
    content_block: Option<Box<Block<'a>>>,
    message: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: Option<Vec<Block<'a>>>,
    stop_reason: Option<Text<'a>>,
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

/// The fields of every kind of block and delta.
#[derive(Default, Deserialize)]
struct Block<'a> {
    #[serde(rename = "type", borrow)]
    kind: Option<Text<'a>>,
    text: Option<Text<'a>>,
    thinking: Option<Text<'a>>,
    signature: Option<Text<'a>>,
    data: Option<Text<'a>>,
    id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    input: Option<&'a RawValue>,
    partial_json: Option<Text<'a>>,
    stop_reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}
