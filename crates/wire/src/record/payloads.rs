//! The payloads of the larger events, and of requests.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{DisplayBlock, Message, nullable};

/// The failed attempt's output is void, and no `StepBegin` follows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepRetry {
    pub n: u32,
    pub next_attempt: u32,
    pub max_attempts: u32,
    pub wait_s: f64,
    pub error_type: String,
    pub status_code: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "function")]
pub struct ToolCall {
    pub id: String,
    pub function: Function,
    pub extras: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    /// JSON text, or its start.
    pub arguments: Option<String>,
}

/// What is absent has not changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StatusUpdate {
    /// From 0 to 1.
    pub context_usage: Option<f64>,
    pub context_tokens: Option<u64>,
    pub max_context_tokens: Option<u64>,
    /// Of one step.
    pub token_usage: Option<TokenUsage>,
    pub message_id: Option<String>,
    pub plan_mode: Option<bool>,
    pub mcp_status: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TokenUsage {
    pub input_other: u64,
    pub output: u64,
    pub input_cache_read: u64,
    pub input_cache_creation: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalResponse {
    pub request_id: String,
    pub response: Verdict,
    #[serde(default)]
    pub feedback: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approve,
    ApproveForSession,
    #[default]
    Reject,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubagentEvent {
    #[serde(alias = "task_tool_call_id")]
    pub parent_tool_call_id: Option<String>,
    pub agent_id: Option<String>,
    pub subagent_type: Option<String>,
    pub event: Box<Message>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HookTriggered {
    pub event: String,
    pub target: String,
    pub hook_count: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HookResolved {
    pub event: String,
    pub target: String,
    pub action: HookAction,
    pub reason: String,
    pub duration_ms: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HookAction {
    #[default]
    Allow,
    Block,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notification {
    pub id: String,
    pub category: String,
    pub r#type: String,
    pub source_kind: String,
    pub source_id: String,
    pub title: String,
    pub body: String,
    pub severity: String,
    /// Seconds since the Unix epoch.
    pub created_at: f64,
    pub payload: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApprovalRequest {
    pub id: String,
    pub tool_call_id: String,
    /// The tool's name.
    pub sender: String,
    pub action: String,
    pub description: String,
    pub source_kind: Option<String>,
    pub source_id: Option<String>,
    pub agent_id: Option<String>,
    pub subagent_type: Option<String>,
    pub source_description: Option<String>,
    pub display: Vec<DisplayBlock>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuestionRequest {
    pub id: String,
    pub tool_call_id: String,
    pub questions: Vec<Question>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    pub question: String,
    #[serde(deserialize_with = "nullable")]
    pub header: String,
    pub options: Vec<QuestionOption>,
    pub multi_select: bool,
    pub body: String,
    pub other_label: String,
    pub other_description: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuestionOption {
    pub label: String,
    #[serde(default, deserialize_with = "nullable")]
    pub description: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCallRequest {
    /// The tool call's.
    pub id: String,
    pub name: String,
    pub arguments: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HookRequest {
    pub id: String,
    pub subscription_id: String,
    pub event: String,
    pub target: String,
    pub input_data: Map<String, Value>,
}
