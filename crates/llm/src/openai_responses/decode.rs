//! Turns Responses events into pieces.
//!
//! An item's content comes as deltas and then again whole. Some servers send only the whole, so that is
//! used for any item that had no deltas.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::dialect::{Dialect, Stage};
use crate::json::{Text, garbled, if_readable, non_empty, text};
use crate::output::Batch;
use crate::signature::Signer;
use crate::{Completion, Error, Finish, Usage};

#[derive(Default)]
pub(crate) struct Decoder {
    signer: Signer,
    stage: Stage,
    /// The items that have begun, by output index.
    items: HashMap<u64, Progress>,
    calls: usize,
    finish: Option<Finish>,
    refused: bool,
    usage: Option<Usage>,
}

#[derive(Default)]
struct Progress {
    call: Option<usize>,
    has_content: bool,
    is_done: bool,
}

impl Dialect for Decoder {
    fn event(&mut self, data: &str, out: &mut Batch) -> Result<(), Error> {
        if data == "[DONE]" {
            return Ok(());
        }
        let event: Event<'_> = serde_json::from_str(data).map_err(garbled)?;
        let index = event.output_index.unwrap_or(0);
        match text(&event.kind).trim_start_matches("response.") {
            "output_text.delta" => out.text(self.delta(index, &event.delta)),
            "refusal.delta" => {
                self.refused = true;
                out.text(self.delta(index, &event.delta));
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
                out.thinking(self.delta(index, &event.delta));
            }
            "reasoning_summary_part.added" if event.summary_index > Some(0) => out.thinking("\n\n"),
            "function_call_arguments.delta" => {
                if let Some(call) = self.items.get(&index).and_then(|item| item.call) {
                    out.call_arguments(call, self.delta(index, &event.delta));
                }
            }
            "output_item.added" => {
                let call = read::<Item<'_>>(event.item)?.start_call(&mut self.calls, out);
                self.items.insert(index, Progress { call, ..Progress::default() });
            }
            "output_item.done" => self.item_done(index, event.item, out)?,
            "completed" | "incomplete" | "failed" | "done" => self.end(read(event.response)?, out)?,
            kind if kind == "error" || event.error.is_some() => return Err(Error::reported(None, data)),
            _ => {}
        }
        Ok(())
    }

    fn document(&mut self, body: &str, out: &mut Batch) -> Option<Result<(), Error>> {
        let response: Response<'_> = serde_json::from_str(body).ok()?;
        (response.output.is_some() || response.error.is_some()).then(|| self.end(response, out))
    }

    fn stage(&self) -> Stage {
        self.stage
    }

    fn complete(&mut self, _: &mut Batch) -> Result<Completion, Error> {
        Ok(Completion { finish: Finish::settle(self.finish, self.calls, self.refused), usage: self.usage })
    }
}

impl Decoder {
    pub(crate) fn new(signer: Signer) -> Self {
        Self { signer, ..Self::default() }
    }

    fn delta<'a>(&mut self, index: u64, delta: &'a Option<Text<'_>>) -> &'a str {
        self.items.entry(index).or_default().has_content |= !text(delta).is_empty();
        text(delta)
    }

    fn item_done(&mut self, index: u64, item: Option<&RawValue>, out: &mut Batch) -> Result<(), Error> {
        let item: Item<'_> = read(item)?;
        let done = Progress { is_done: true, ..Progress::default() };
        let progress = self.items.insert(index, done).unwrap_or_default();
        let call = progress.call.or_else(|| item.start_call(&mut self.calls, out));
        let parts = item.summary.iter().chain(&item.content).flatten();
        match (text(&item.kind), call) {
            _ if progress.has_content => {}
            (_, Some(call)) => out.call_arguments(call, text(&item.arguments)),
            ("reasoning", _) => {
                out.thinking(&parts.map(|part| text(&part.text)).collect::<Vec<_>>().join("\n\n"))
            }
            ("message", _) => {
                for part in parts {
                    self.refused |= part.refusal.is_some();
                    out.text(text(&part.text));
                    out.text(text(&part.refusal));
                }
            }
            ("function_call", _) => {
                return Err(Error::connection("the reply holds a tool call without a name"));
            }
            _ => {}
        }
        if let Some(encrypted) = non_empty(text(&item.encrypted_content)) {
            out.thinking_signature(self.signer.mark(encrypted));
        }
        Ok(())
    }

    fn end(&mut self, response: Response<'_>, out: &mut Batch) -> Result<(), Error> {
        if response.error.is_some() || matches!(text(&response.status), "failed" | "cancelled") {
            let report = response.error.map_or("the provider gave up on the reply", RawValue::get);
            return Err(Error::reported(None, report));
        }
        // A server's list need not match the indexes that it streamed, so only items known to be open are
        // taken from it, unless nothing was streamed.
        let streamed = !self.items.is_empty();
        for (index, item) in (0..).zip(response.output.into_iter().flatten()) {
            if self.items.get(&index).map_or(!streamed, |progress| !progress.is_done) {
                self.item_done(index, Some(item), out)?;
            }
        }
        self.finish = match response.incomplete_details.as_ref().map(|details| text(&details.reason)) {
            Some("content_filter") => Some(Finish::Filtered),
            _ => (text(&response.status) == "incomplete").then_some(Finish::Length),
        };
        self.usage = if_readable::<Counts>(response.usage).map(Usage::from);
        self.stage = Stage::Closed;
        Ok(())
    }
}

/// Reads a part of an event only once its type is known, as other events use the same names.
fn read<'a, T: Deserialize<'a>>(json: Option<&'a RawValue>) -> Result<T, Error> {
    serde_json::from_str(json.map_or("{}", RawValue::get)).map_err(garbled)
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Option<Text<'a>>,
    output_index: Option<u64>,
    summary_index: Option<u64>,
    delta: Option<Text<'a>>,
    item: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    status: Option<Text<'a>>,
    output: Option<Vec<&'a RawValue>>,
    incomplete_details: Option<Incomplete<'a>>,
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Incomplete<'a> {
    #[serde(borrow)]
    reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(rename = "type", borrow)]
    kind: Option<Text<'a>>,
    call_id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    arguments: Option<Text<'a>>,
    content: Option<Vec<Part<'a>>>,
    summary: Option<Vec<Part<'a>>>,
    encrypted_content: Option<Text<'a>>,
}

impl Item<'_> {
    /// Announces the item if it is a call that has its name, and returns its number.
    fn start_call(&self, calls: &mut usize, out: &mut Batch) -> Option<usize> {
        let name = non_empty(text(&self.name)).filter(|_| text(&self.kind) == "function_call")?;
        Some(out.next_call(calls, text(&self.call_id), name))
    }
}

#[derive(Deserialize)]
struct Part<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    refusal: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: u64,
    output_tokens: u64,
    input_tokens_details: Option<InputDetails>,
}

#[derive(Default, Deserialize)]
struct InputDetails {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl From<Counts> for Usage {
    fn from(counts: Counts) -> Self {
        let details = counts.input_tokens_details.unwrap_or_default();
        let cache_read = details.cached_tokens.unwrap_or(0);
        let cache_write = details.cache_write_tokens.unwrap_or(0);
        let input = counts.input_tokens.saturating_sub(cache_read).saturating_sub(cache_write);
        Self { input, output: counts.output_tokens, cache_read, cache_write }
    }
}
