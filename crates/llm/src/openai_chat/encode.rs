//! The request body, borrowed from the caller's history.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::{Block, Message, Model, Part, Request, ToolCall, ToolSpec};

/// The name under which the output limit is sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LimitField {
    MaxTokens,
    MaxCompletionTokens,
}

#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    messages: Vec<ChatMessage<'a>>,
    /// OpenAI refuses an empty list.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    stream: bool,
    stream_options: StreamOptions,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'a str>,
}

impl<'a> Body<'a> {
    pub(super) fn new(model: &'a Model, request: Request<'a>, field: LimitField) -> Self {
        let system = (!request.system.is_empty()).then_some(ChatMessage::System { content: request.system });
        let history = request.messages.iter().map(|message| ChatMessage::from(&**message));
        Self {
            model: &model.name,
            messages: system.into_iter().chain(history).collect(),
            tools: request.tools.iter().map(Tool::from).collect(),
            stream: true,
            stream_options: StreamOptions { include_usage: true },
            max_tokens: model.max_output_tokens.filter(|_| field == LimitField::MaxTokens),
            max_completion_tokens: model.max_output_tokens.filter(|_| field != LimitField::MaxTokens),
            // The API has no switch for thinking that every server accepts.
            reasoning_effort: request.thinking.filter(|effort| !matches!(*effort, "" | "on" | "off")),
        }
    }
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum ChatMessage<'a> {
    System {
        content: &'a str,
    },
    User {
        content: String,
    },
    Assistant {
        /// May be null only beside calls.
        content: Option<String>,
        /// DeepSeek and Kimi require the reasoning that led to calls, and have no use for any other.
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: String,
    },
}

impl<'a> From<&'a Message> for ChatMessage<'a> {
    fn from(message: &'a Message) -> Self {
        let text = |parts: &[Part]| {
            let texts =
                parts.iter().map(|part| if let Part::Text(text) = part { text } else { "[media omitted]" });
            texts.collect::<Vec<_>>().join("\n")
        };
        match message {
            Message::User { parts } => Self::User { content: text(parts) },
            Message::Assistant { blocks } => {
                let (mut thinking, mut text, mut calls) = (String::new(), String::new(), Vec::new());
                for block in blocks {
                    match block {
                        Block::Thinking { text, .. } => thinking += text,
                        Block::Text(more) => text += more,
                        Block::Call(call) => calls.push(Call::from(call)),
                    }
                }
                Self::Assistant {
                    content: (!text.is_empty() || calls.is_empty()).then_some(text),
                    reasoning_content: (!thinking.is_empty() && !calls.is_empty()).then_some(thinking),
                    tool_calls: calls,
                }
            }
            Message::Tool { call_id, parts, .. } => {
                Self::Tool { tool_call_id: call_id, content: text(parts) }
            }
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Invocation<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<ExtraContent<'a>>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum ExtraContent<'a> {
    Google { thought_signature: &'a str },
}

impl<'a> From<&'a ToolCall> for Call<'a> {
    fn from(call: &'a ToolCall) -> Self {
        let signature = call.signature.as_deref();
        Self {
            id: &call.id,
            function: Invocation { name: &call.name, arguments: &call.arguments },
            extra_content: signature.map(|thought_signature| ExtraContent::Google { thought_signature }),
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", content = "function", rename_all = "lowercase")]
enum Tool<'a> {
    Function { name: &'a str, description: &'a str, parameters: &'a RawValue },
}

impl<'a> From<&ToolSpec<'a>> for Tool<'a> {
    fn from(&ToolSpec { name, description, parameters }: &ToolSpec<'a>) -> Self {
        Self::Function { name, description, parameters }
    }
}
