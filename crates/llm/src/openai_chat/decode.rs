//! Turns chat chunks into pieces, and works out how the answer finished.

use super::calls::{Calls, Fragment};
use super::chunk::{CallDelta, Chunk, Delta, Loose};
use super::usage;
use crate::dialect::{Dialect, Stage};
use crate::json::{garbled, text};
use crate::output::Batch;
use crate::signature::Signer;
use crate::{Completion, Error, ErrorKind, Finish, Usage};

#[derive(Default)]
pub(crate) struct Decoder {
    signer: Signer,
    stage: Stage,
    calls: Calls,
    finish: Option<Finish>,
    refused: bool,
    usage: Option<Usage>,
}

impl Dialect for Decoder {
    fn event(&mut self, data: &str, out: &mut Batch) -> Result<(), Error> {
        if data == "[DONE]" {
            self.stage = Stage::Closed;
            return Ok(());
        }
        self.chunk(serde_json::from_str(data).map_err(garbled)?, data, out)
    }

    fn document(&mut self, body: &str, out: &mut Batch) -> Option<Result<(), Error>> {
        let chunk: Chunk<'_> = serde_json::from_str(body).ok()?;
        if chunk.choices.is_none() && !is_report(&chunk) {
            return None;
        }
        let result = self.chunk(chunk, body, out);
        self.stage = Stage::Closed;
        Some(result)
    }

    fn stage(&self) -> Stage {
        self.stage
    }

    fn complete(&mut self, out: &mut Batch) -> Result<Completion, Error> {
        let calls = self.calls.complete(out)?;
        Ok(Completion { finish: Finish::settle(self.finish, calls, self.refused), usage: self.usage })
    }
}

impl Decoder {
    pub(crate) fn new(signer: Signer) -> Self {
        Self { signer, ..Self::default() }
    }

    fn chunk(&mut self, chunk: Chunk<'_>, json: &str, out: &mut Batch) -> Result<(), Error> {
        if is_report(&chunk) {
            return Err(Error::reported(None, json));
        }
        self.usage = chunk.usage.and_then(usage::parse).or(self.usage);
        // Only one choice is ever asked for.
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        if let Some(error) = choice.error {
            return Err(Error::reported(None, error.get()));
        }
        if chunk.usage.is_none() {
            self.usage = choice.usage.and_then(usage::parse).or(self.usage);
        }
        if let Some(delta) = choice.delta.or_else(|| choice.message.map(|message| *message)) {
            self.delta(delta, out)?;
        }
        let reason = text(&choice.finish_reason);
        if !reason.is_empty() {
            // A trailing chunk that says `stop` must not hide that the answer was cut short.
            self.finish = self.finish.filter(|known| *known != Finish::Stop).or(Some(finish(reason)?));
            self.stage = Stage::Answered;
        }
        Ok(())
    }

    fn delta(&mut self, delta: Delta<'_>, out: &mut Batch) -> Result<(), Error> {
        for reasoning in [delta.reasoning_content, delta.reasoning].into_iter().flatten() {
            if thinking(reasoning, out).map_err(garbled)? {
                break;
            }
        }
        if let Some(content) = delta.content {
            self.content(content, out).map_err(garbled)?;
        }
        self.refusal(text(&delta.refusal), out);
        delta.tool_calls.into_iter().flatten().try_for_each(|call| self.call(call, out))
    }

    fn content(&mut self, content: Loose<'_>, out: &mut Batch) -> serde_json::Result<()> {
        if content.is_string() {
            out.text(&content.text()?);
            return Ok(());
        }
        for part in content.parts()? {
            if let Some(thought) = part.thinking {
                thinking(thought, out)?;
            }
            out.text(text(&part.text));
            self.refusal(text(&part.refusal), out);
        }
        Ok(())
    }

    fn refusal(&mut self, refusal: &str, out: &mut Batch) {
        self.refused |= !refusal.is_empty();
        out.text(refusal);
    }

    fn call(&mut self, call: CallDelta<'_>, out: &mut Batch) -> Result<(), Error> {
        let function = call.function.unwrap_or_default();
        let id = call.id.map(Loose::text).transpose().map_err(garbled)?;
        let arguments = function.arguments.map(Loose::text).transpose().map_err(garbled)?;
        let signature = call.extra_content.and_then(|extra| extra.google?.thought_signature);
        let fragment = Fragment {
            index: call.index,
            id: id.as_deref().filter(|id| !id.is_empty()),
            name: text(&function.name),
            arguments: arguments.as_deref().unwrap_or_default(),
            signature: signature.filter(|it| !it.is_empty()).map(|it| self.signer.mark(&it)),
        };
        self.calls.add(fragment, out)
    }
}

fn is_report(chunk: &Chunk<'_>) -> bool {
    chunk.error.is_some_and(|error| !matches!(error.get(), "false" | "\"\"" | "{}"))
        || text(&chunk.object) == "error"
}

/// Adds reasoning given as a string or as parts, and returns whether there was any.
fn thinking(value: Loose<'_>, out: &mut Batch) -> serde_json::Result<bool> {
    let thought = if value.is_string() {
        value.text()?
    } else {
        value.parts()?.iter().map(|part| text(&part.text)).collect()
    };
    out.thinking(&thought);
    Ok(!thought.is_empty())
}

fn finish(reason: &str) -> Result<Finish, Error> {
    match reason.to_ascii_lowercase().as_str() {
        "length" | "max_tokens" | "model_length" | "model_context_window_exceeded" => Ok(Finish::Length),
        "content_filter" | "safety" | "sensitive" | "refusal" => Ok(Finish::Filtered),
        "error" | "abort" | "network_error" | "insufficient_system_resource" => {
            Err(Error::new(ErrorKind::Overloaded, format!("the provider gave up on the reply: {reason}")))
        }
        _ => Ok(Finish::Stop),
    }
}
