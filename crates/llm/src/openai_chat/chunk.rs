//! The JSON of an answer, borrowed from the event that carries it. Any field may be missing or null.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json::Text;

/// One event of a stream, or a whole answer that was not streamed.
#[derive(Deserialize)]
pub(super) struct Chunk<'a> {
    #[serde(borrow)]
    pub(super) choices: Option<Vec<Choice<'a>>>,
    pub(super) usage: Option<&'a RawValue>,
    pub(super) error: Option<&'a RawValue>,
    /// `error` where vLLM or SGLang puts a report at the top level.
    pub(super) object: Option<Text<'a>>,
}

#[derive(Deserialize)]
pub(super) struct Choice<'a> {
    #[serde(borrow)]
    pub(super) delta: Option<Delta<'a>>,
    /// In place of `delta` when the answer is not streamed.
    pub(super) message: Option<Box<Delta<'a>>>,
    pub(super) finish_reason: Option<Text<'a>>,
    /// Where Moonshot puts it.
    pub(super) usage: Option<&'a RawValue>,
    pub(super) error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub(super) struct Delta<'a> {
    /// A string, or an array of [`Part`]s.
    #[serde(borrow)]
    pub(super) content: Option<Loose<'a>>,
    pub(super) reasoning_content: Option<Loose<'a>>,
    /// Not an alias of the field above, since some servers send both.
    pub(super) reasoning: Option<Loose<'a>>,
    pub(super) refusal: Option<Text<'a>>,
    pub(super) tool_calls: Option<Vec<CallDelta<'a>>>,
}

#[derive(Deserialize)]
pub(super) struct Part<'a> {
    #[serde(borrow)]
    pub(super) text: Option<Text<'a>>,
    /// A string or, from Mistral, more parts.
    pub(super) thinking: Option<Loose<'a>>,
    pub(super) refusal: Option<Text<'a>>,
}

#[derive(Deserialize)]
pub(super) struct CallDelta<'a> {
    pub(super) index: Option<i64>,
    #[serde(borrow)]
    pub(super) id: Option<Loose<'a>>,
    pub(super) function: Option<FunctionDelta<'a>>,
    pub(super) extra_content: Option<ExtraContent>,
}

#[derive(Default, Deserialize)]
pub(super) struct FunctionDelta<'a> {
    #[serde(borrow)]
    pub(super) name: Option<Text<'a>>,
    /// A piece of JSON text, or the whole object.
    pub(super) arguments: Option<Loose<'a>>,
}

#[derive(Deserialize)]
pub(super) struct ExtraContent {
    pub(super) google: Option<Google>,
}

#[derive(Deserialize)]
pub(super) struct Google {
    pub(super) thought_signature: Option<String>,
}

/// A value that should be a string and, from some servers, is not.
#[derive(Clone, Copy, Deserialize)]
pub(super) struct Loose<'a>(#[serde(borrow)] &'a RawValue);

impl<'a> Loose<'a> {
    pub(super) fn is_string(self) -> bool {
        self.0.get().starts_with('"')
    }

    /// The string itself, or the JSON text of any other value.
    pub(super) fn text(self) -> serde_json::Result<Cow<'a, str>> {
        let json = self.0.get();
        if self.is_string() { serde_json::from_str(json).map(|Text(text)| text) } else { Ok(json.into()) }
    }

    /// The parts of an array, or a lone part.
    pub(super) fn parts(self) -> serde_json::Result<Vec<Part<'a>>> {
        let json = self.0.get();
        if json.starts_with('[') { serde_json::from_str(json) } else { Ok(vec![serde_json::from_str(json)?]) }
    }
}
