//! Wire's messages, and the lines of a `wire.jsonl`.
//!
//! Every field is written, with null or its default. Reading also takes the forms of older versions.

mod content;
mod payloads;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

pub use self::content::*;
pub use self::payloads::*;

pub const PROTOCOL_VERSION: &str = "1.10";
pub const FILE_NAME: &str = "wire.jsonl";

/// The first line of a file. Version 1.1 wrote none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Header {
    Metadata { protocol_version: String },
}

impl Default for Header {
    fn default() -> Self {
        Self::Metadata { protocol_version: PROTOCOL_VERSION.to_owned() }
    }
}

/// Every other line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Seconds since the Unix epoch.
    pub timestamp: f64,
    pub message: Message,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Line {
    Header(Header),
    Record(Box<Record>),
}

impl<'de> Deserialize<'de> for Line {
    /// Not derived, since that would hide what is wrong with a line.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let line = Value::Object(Map::deserialize(deserializer)?);
        if line["type"] == "metadata" {
            serde_json::from_value(line).map(Self::Header).map_err(D::Error::custom)
        } else {
            serde_json::from_value(line).map(Self::Record).map_err(D::Error::custom)
        }
    }
}

/// An event or a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", tag = "type", content = "payload")]
pub enum Message {
    TurnBegin {
        user_input: Input,
    },
    SteerInput {
        user_input: Input,
    },
    TurnEnd {},
    StepBegin {
        n: u32,
    },
    StepInterrupted {},
    StepRetry(StepRetry),
    CompactionBegin {},
    CompactionEnd {},
    ContentPart(ContentPart),
    ToolCall(ToolCall),
    /// Extends the latest `ToolCall`.
    ToolCallPart {
        arguments_part: Option<String>,
    },
    ToolResult {
        tool_call_id: String,
        return_value: ReturnValue,
    },
    StatusUpdate(StatusUpdate),
    #[serde(alias = "ApprovalRequestResolved")]
    ApprovalResponse(ApprovalResponse),
    SubagentEvent(SubagentEvent),
    HookTriggered(HookTriggered),
    HookResolved(HookResolved),
    PlanDisplay {
        content: String,
        file_path: String,
    },
    #[serde(rename = "MCPLoadingBegin")]
    McpLoadingBegin {},
    #[serde(rename = "MCPLoadingEnd")]
    McpLoadingEnd {},
    Notification(Notification),
    BtwBegin {
        id: String,
        question: String,
    },
    BtwEnd {
        id: String,
        response: Option<String>,
        error: Option<String>,
    },
    ApprovalRequest(ApprovalRequest),
    QuestionRequest(QuestionRequest),
    ToolCallRequest(ToolCallRequest),
    HookRequest(HookRequest),
}

impl Message {
    pub fn text(text: impl Into<String>) -> Self {
        Self::ContentPart(ContentPart::Text { text: text.into() })
    }

    /// `None` for an event.
    pub fn request_id(&self) -> Option<&str> {
        match self {
            Self::ApprovalRequest(ApprovalRequest { id, .. })
            | Self::QuestionRequest(QuestionRequest { id, .. })
            | Self::ToolCallRequest(ToolCallRequest { id, .. })
            | Self::HookRequest(HookRequest { id, .. }) => Some(id),
            _ => None,
        }
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Envelope {
            r#type: String,
            payload: Option<Map<String, Value>>,
        }

        let Envelope { r#type: mut kind, payload } = Envelope::deserialize(deserializer)?;
        let mut payload = payload.unwrap_or_default();
        // A null means the same as a field that an older version did not have.
        payload.retain(|_, value| !value.is_null());
        if kind == "TextPart" {
            kind = "ContentPart".into();
            payload.insert("type".into(), "text".into());
        }
        let message = Map::from_iter([("type".into(), kind.into()), ("payload".into(), payload.into())]);
        Self::deserialize(Value::Object(message)).map_err(D::Error::custom)
    }
}

/// Reads a null as the default.
pub(crate) fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn legacy_forms_are_written_back_in_todays() {
        let cases = [
            (json!({"type": "TurnEnd"}), json!({"type": "TurnEnd", "payload": {}})),
            (
                json!({"type": "TextPart", "payload": {"text": "hi"}}),
                json!({"type": "ContentPart", "payload": {"type": "text", "text": "hi"}}),
            ),
            (
                json!({"type": "ApprovalRequestResolved", "payload": {"request_id": "a", "response": "reject"}}),
                json!({"type": "ApprovalResponse", "payload": {"request_id": "a", "response": "reject", "feedback": ""}}),
            ),
            (
                json!({"type": "SubagentEvent", "payload": {"task_tool_call_id": "c", "event": {"type": "TurnEnd"}}}),
                json!({"type": "SubagentEvent", "payload": {
                    "parent_tool_call_id": "c", "agent_id": null, "subagent_type": null,
                    "event": {"type": "TurnEnd", "payload": {}},
                }}),
            ),
        ];
        for (old, new) in cases {
            assert_eq!(json!(serde_json::from_value::<Message>(old).unwrap()), new);
        }
    }

    #[test]
    fn a_bad_line_says_what_is_wrong_with_it() {
        let error = serde_json::from_str::<Line>(r#"{"timestamp": 1, "message": {"type": "StepBegin"}}"#);
        assert!(error.unwrap_err().to_string().contains("missing field `n`"));
    }
}
