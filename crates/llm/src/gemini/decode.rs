//! Turns Gemini's chunks into pieces. A call comes whole, and nothing marks the end but a finish reason.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::dialect::{Dialect, Stage};
use crate::json::{Text, garbled, if_readable, non_empty, text};
use crate::output::Batch;
use crate::signature::Signer;
use crate::{Completion, Error, ErrorKind, Finish, Usage};

#[derive(Default)]
pub(crate) struct Decoder {
    signer: Signer,
    calls: usize,
    has_text: bool,
    /// A signature that came in the middle of the text, held so as not to split it.
    late_signature: Option<String>,
    finish: Option<Finish>,
    usage: Option<Usage>,
}

impl Dialect for Decoder {
    fn event(&mut self, data: &str, out: &mut Batch) -> Result<(), Error> {
        if data == "[DONE]" {
            return Ok(());
        }
        self.chunk(serde_json::from_str(data).map_err(garbled)?, out)
    }

    /// A proxy that drops `alt=sse` answers with an array of chunks.
    fn document(&mut self, body: &str, out: &mut Batch) -> Option<Result<(), Error>> {
        let chunks: Vec<Chunk<'_>> = if body.starts_with('[') {
            serde_json::from_str(body).ok()?
        } else {
            vec![serde_json::from_str(body).ok()?]
        };
        let is_ours =
            |it: &Chunk<'_>| it.candidates.is_some() || it.prompt_feedback.is_some() || it.error.is_some();
        chunks.iter().any(is_ours).then(|| chunks.into_iter().try_for_each(|chunk| self.chunk(chunk, out)))
    }

    fn stage(&self) -> Stage {
        if self.finish.is_some() { Stage::Answered } else { Stage::Answering }
    }

    fn complete(&mut self, out: &mut Batch) -> Result<Completion, Error> {
        if let Some(signature) = self.late_signature.take() {
            out.thinking_signature(signature);
        }
        Ok(Completion { finish: Finish::settle(self.finish, self.calls, false), usage: self.usage })
    }
}

impl Decoder {
    pub(crate) fn new(signer: Signer) -> Self {
        Self { signer, ..Self::default() }
    }

    fn chunk(&mut self, chunk: Chunk<'_>, out: &mut Batch) -> Result<(), Error> {
        if let Some(error) = chunk.error {
            return Err(Error::reported(None, error.get()));
        }
        let usage = if_readable::<Counts>(chunk.usage_metadata).map(Usage::from);
        self.usage = usage.filter(|usage| *usage != Usage::default()).or(self.usage);
        if chunk.prompt_feedback.is_some_and(|feedback| feedback.block_reason.is_some()) {
            self.finish = Some(Finish::Filtered);
        }
        let Some(candidate) = chunk.candidates.into_iter().flatten().next() else { return Ok(()) };
        for part in candidate.content.and_then(|content| content.parts).into_iter().flatten() {
            self.part(&part, out)?;
        }
        self.finish = finish(text(&candidate.finish_reason))?.or(self.finish);
        Ok(())
    }

    fn part(&mut self, part: &Part<'_>, out: &mut Batch) -> Result<(), Error> {
        let signature = non_empty(text(&part.thought_signature)).map(|it| self.signer.mark(it));
        let said = text(&part.text);
        if let Some(function) = &part.function_call {
            let name = non_empty(text(&function.name))
                .ok_or_else(|| Error::connection("the reply holds a tool call without a name"))?;
            let call = out.next_call(&mut self.calls, text(&function.id), name);
            out.call_arguments(call, function.args.map_or("{}", RawValue::get));
            signature.into_iter().for_each(|signature| out.call_signature(call, signature));
        } else if part.thought == Some(true) {
            out.thinking(said);
            signature.into_iter().for_each(|signature| out.thinking_signature(signature));
        } else {
            match signature {
                Some(signature) if self.has_text => self.late_signature = Some(signature),
                Some(signature) if !said.is_empty() => out.thinking_signature(signature),
                // A signature with no text to belong to must not make an empty reply look like an answer.
                _ => {}
            }
            self.has_text |= !said.is_empty();
            out.text(said);
        }
        Ok(())
    }
}

fn finish(reason: &str) -> Result<Option<Finish>, Error> {
    Ok(Some(match reason {
        "" | "FINISH_REASON_UNSPECIFIED" => return Ok(None),
        "STOP" => Finish::Stop,
        "MAX_TOKENS" | "CONTINUATION" => Finish::Length,
        "SAFETY" | "RECITATION" | "LANGUAGE" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" => {
            Finish::Filtered
        }
        "IMAGE_SAFETY" | "IMAGE_PROHIBITED_CONTENT" | "IMAGE_RECITATION" => Finish::Filtered,
        // Such as a malformed call, which another try usually avoids.
        _ => {
            return Err(Error::new(
                ErrorKind::Overloaded,
                format!("the provider gave up on the reply: {reason}"),
            ));
        }
    }))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    #[serde(borrow)]
    candidates: Option<Vec<Candidate<'a>>>,
    prompt_feedback: Option<Feedback<'a>>,
    usage_metadata: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback<'a> {
    #[serde(borrow)]
    block_reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    #[serde(borrow)]
    content: Option<Content<'a>>,
    finish_reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    parts: Option<Vec<Part<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    thought: Option<bool>,
    thought_signature: Option<Text<'a>>,
    function_call: Option<FunctionCall<'a>>,
}

#[derive(Deserialize)]
struct FunctionCall<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    args: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    #[serde(rename = "promptTokenCount")]
    prompt: u64,
    /// A part of the prompt.
    #[serde(rename = "cachedContentTokenCount")]
    cached: u64,
    #[serde(rename = "candidatesTokenCount")]
    answer: u64,
    #[serde(rename = "thoughtsTokenCount")]
    thoughts: u64,
}

impl From<Counts> for Usage {
    fn from(Counts { prompt, cached, answer, thoughts }: Counts) -> Self {
        let (input, output) = (prompt.saturating_sub(cached), answer.saturating_add(thoughts));
        Self { input, output, cache_read: cached, cache_write: 0 }
    }
}
