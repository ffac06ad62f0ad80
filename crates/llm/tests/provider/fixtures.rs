//! Short ways to write histories.

use std::sync::{Arc, LazyLock};

use myelin_llm::{Block, Message, Part, Request, ToolCall, ToolSpec};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

pub(crate) type History = Vec<Arc<Message>>;

static SCHEMA: LazyLock<Box<RawValue>> = LazyLock::new(|| {
    to_raw_value(&json!({"type": "object", "properties": {"path": {"type": "string"}}})).unwrap()
});
static TOOLS: LazyLock<[ToolSpec<'static>; 2]> =
    LazyLock::new(|| ["read", "list"].map(|name| ToolSpec { name, description: "d", parameters: &SCHEMA }));

/// A request with a system prompt, tools and thinking.
pub(crate) fn request(messages: &[Arc<Message>]) -> Request<'_> {
    Request {
        system: "be brief",
        messages,
        tools: &*TOOLS,
        thinking: Some("high"),
        max_output_tokens: None,
        cache_key: "s1",
    }
}

pub(crate) fn text(text: &str) -> Part {
    Part::Text(text.into())
}

pub(crate) fn media(media_type: &str) -> Part {
    Part::Media { media_type: media_type.into(), base64: "QUJD".into() }
}

pub(crate) fn user(parts: impl Into<Vec<Part>>) -> Arc<Message> {
    Arc::new(Message::User { parts: parts.into() })
}

pub(crate) fn assistant(blocks: impl Into<Vec<Block>>) -> Arc<Message> {
    Arc::new(Message::Assistant { blocks: blocks.into() })
}

pub(crate) fn result(id: &str, parts: impl Into<Vec<Part>>, is_error: bool) -> Arc<Message> {
    Arc::new(Message::Tool { call_id: id.into(), name: "read".into(), parts: parts.into(), is_error })
}

pub(crate) fn call(id: &str, name: &str, arguments: &str) -> Block {
    Block::Call(ToolCall { id: id.into(), name: name.into(), arguments: arguments.into(), signature: None })
}

pub(crate) fn thought(text: &str, signature: Option<&str>) -> Block {
    Block::Thinking { text: text.into(), signature: signature.map(Into::into) }
}

/// Adds an answer, and a result for each of its calls.
pub(crate) fn add_step(history: &mut History, blocks: Vec<Block>) {
    history.push(assistant(blocks.clone()));
    for block in blocks {
        if let Block::Call(call) = block {
            history.push(result(&call.id, [text("done")], false));
        }
    }
}
