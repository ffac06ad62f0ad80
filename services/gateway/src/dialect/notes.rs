//! The payloads of markers, which the transcript and v3 share.

use myelin_proto as proto;
use serde::Serialize;
use utoipa::ToSchema;

use super::words::failure_code;

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
pub(crate) struct Notice<'a> {
    /// `error` or `warning`.
    level: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<&'static str>,
    message: &'a str,
}

impl<'a> From<&'a proto::Failure> for Notice<'a> {
    fn from(failure: &'a proto::Failure) -> Self {
        Self { level: "error", code: Some(failure_code(failure)), message: &failure.message }
    }
}

impl<'a> From<&'a proto::Note> for Notice<'a> {
    fn from(warning: &'a proto::Note) -> Self {
        Self { level: "warning", code: None, message: &warning.text }
    }
}

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
pub(crate) struct CompactionNote<'a> {
    /// Always `completed`.
    phase: &'static str,
    /// The summary.
    text: &'a str,
}

impl<'a> From<&'a proto::Summary> for CompactionNote<'a> {
    fn from(summary: &'a proto::Summary) -> Self {
        Self { phase: "completed", text: &summary.text }
    }
}

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
pub(crate) struct HookNote<'a> {
    event: &'a str,
    content: &'a str,
    blocked: bool,
}

impl<'a> From<&'a proto::HookResult> for HookNote<'a> {
    fn from(result: &'a proto::HookResult) -> Self {
        Self { event: &result.event, content: &result.reason, blocked: true }
    }
}
