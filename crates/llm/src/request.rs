//! What a caller asks of a model, in no provider's terms.

use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;
use serde_json::value::RawValue;

/// The protocol that a provider speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// OpenAI's Chat Completions, and the many servers that imitate it.
    OpenAiChat,
    /// Moonshot's variant of Chat Completions.
    KimiChat,
    OpenAiResponses,
    /// Anthropic's Messages.
    Anthropic,
    /// Google's `generateContent`.
    Gemini,
}

/// A model and the way to reach it.
#[derive(Clone, Debug)]
pub struct Model {
    pub api: Api,
    /// The API's root, such as `https://api.openai.com/v1`, with or without the version. A query string is kept.
    pub base_url: String,
    pub api_key: Option<SecretString>,
    /// The provider's name for the model.
    pub name: String,
    /// Sent with every call, in place of any default header of the same name.
    pub headers: Vec<(String, SecretString)>,
    pub max_output_tokens: Option<u32>,
    /// How long the provider may send nothing at all before the call fails.
    pub idle_timeout: Duration,
    pub abilities: Abilities,
}

/// What the configuration says that a model can do. `None` leaves it to the adapter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Abilities {
    pub thinking: Option<bool>,
    pub images: Option<bool>,
}

/// Content for the model to read. Media that it cannot take is sent as a short note.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(String),
    Media { media_type: String, base64: Arc<str> },
    MediaUrl { url: String, is_video: bool },
}

/// Content that a model wrote, in the order in which it came.
#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    Thinking { text: String, signature: Option<String> },
    Text(String),
    Call(ToolCall),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User { parts: Vec<Part> },
    Assistant { blocks: Vec<Block> },
    Tool { call_id: String, name: String, parts: Vec<Part>, is_error: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The text of a JSON object. Providers parse it, so the caller must not pass anything else.
    pub arguments: String,
    /// Opaque proof of the model's reasoning, which the provider wants back unchanged.
    pub signature: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct ToolSpec<'a> {
    pub name: &'a str,
    pub description: &'a str,
    /// A JSON Schema for the arguments.
    pub parameters: &'a RawValue,
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Arc<Message>],
    pub tools: &'a [ToolSpec<'a>],
    /// `on`, `off`, or an effort such as `low`, `medium` or `high`.
    pub thinking: Option<&'a str>,
    /// A further cap: the lower of this and the model's holds, and thinking has to fit inside it.
    pub max_output_tokens: Option<u32>,
    /// The same for all requests that share a prefix, so that they reach the same cache.
    pub cache_key: &'a str,
}
