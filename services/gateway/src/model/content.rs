//! The parts of a prompt or a message.

use myelin_proto as proto;
use serde::Serialize;
use utoipa::ToSchema;

use super::RawJson;

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum ContentPart<'a> {
    Text {
        text: &'a str,
    },
    Thinking {
        thinking: &'a str,
    },
    ToolUse {
        tool_call_id: &'a str,
        tool_name: &'a str,
        input: RawJson<'a>,
    },
    ToolResult {
        tool_call_id: &'a str,
        output: &'a str,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
}

pub(crate) fn content(parts: &[proto::ContentPart]) -> Vec<ContentPart<'_>> {
    let kinds = parts.iter().filter_map(|part| part.kind.as_ref());
    kinds.map(|proto::content_part::Kind::Text(text)| ContentPart::Text { text }).collect()
}
