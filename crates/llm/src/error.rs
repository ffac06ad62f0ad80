//! Why a model call failed, and how a provider's own words map onto that.

use std::time::Duration;

use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// One line of bounded length, free of credentials: the status, if any, then the provider's text.
    pub message: String,
    /// The HTTP status, or the one that an error inside a stream claims.
    pub status: Option<u16>,
    /// How long the provider asks us to wait. It is not capped.
    pub retry_after: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    RateLimit,
    /// The provider failed or timed out on its side.
    Overloaded,
    /// No connection, or a reply that was cut, garbled, empty or silent for too long.
    Connection,
    Auth,
    /// The request does not fit the model's context window.
    ContextOverflow,
    /// Any other refusal, an exhausted quota, a URL that is no model endpoint, or an oversized reply.
    Rejected,
}

impl Error {
    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::RateLimit | ErrorKind::Overloaded | ErrorKind::Connection)
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), status: None, retry_after: None }
    }

    pub(crate) fn connection(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Connection, message)
    }

    pub(crate) fn rejected(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Rejected, message)
    }

    /// Reads a provider's report of a failure: an error response, or without `status` an event in a stream.
    pub(crate) fn reported(status: Option<u16>, body: &str) -> Self {
        let json = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
        // Gemini wraps its report in an array.
        let report = json.get(0).unwrap_or(&json);
        let report = report.get("error").filter(|error| error.is_object()).unwrap_or(report);
        let status = status.or_else(|| claimed_status(report));
        let message = describe(report);
        let labels = ["code", "type", "status"].map(|key| report[key].as_str().unwrap_or_default());
        let kind = classify(status, &format!("{} {message}", labels.join(" ")).to_lowercase());
        Self { kind, message, status, retry_after: retry_delay(report) }
    }
}

fn claimed_status(report: &Value) -> Option<u16> {
    ["code", "status", "status_code"].into_iter().find_map(|key| {
        let code = report[key].as_u64().or_else(|| report[key].as_str()?.parse().ok())?;
        u16::try_from(code).ok().filter(|code| (400..600).contains(code))
    })
}

/// Google's `RetryInfo`, whose delay reads like `1.5s`.
fn retry_delay(report: &Value) -> Option<Duration> {
    let delay = report["details"].as_array()?.iter().find_map(|detail| detail["retryDelay"].as_str())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()
}

fn describe(report: &Value) -> String {
    let text = [report, &report["message"], &report["error"], &report["detail"]]
        .into_iter()
        .find_map(Value::as_str)
        .map_or_else(|| report.to_string(), str::to_owned);
    // OpenRouter's own message says only that the provider behind it failed.
    match report["metadata"]["raw"].as_str() {
        Some(cause) => format!("{text}: {cause}"),
        None => text,
    }
}

/// Not the bare word "quota", which Gemini also uses for limits that lift within a minute.
const OUT_OF_CREDIT: &[&str] = &[
    "insufficient_quota",
    "exceeded_current_quota",
    "insufficient balance",
    "credit balance",
    "billing_error",
];

const OVERFLOW: &[&str] = &[
    "context_length",
    "context length",
    "context_size",
    "context size",
    "context_window",
    "context window",
    "context limit",
    "token limit",
    "too many tokens",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "maximum prompt length",
    "maximum model length",
    "input token count",
    "reduce the length of the messages",
];

/// `text` is the report's codes and message, in lower case.
fn classify(status: Option<u16>, text: &str) -> ErrorKind {
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    match status {
        _ if mentions(OUT_OF_CREDIT) => ErrorKind::Rejected,
        Some(401 | 403) => ErrorKind::Auth,
        // Ahead of overflow, because a rate limit also speaks of tokens.
        Some(429) => ErrorKind::RateLimit,
        None if mentions(&["rate_limit", "rate limit"]) => ErrorKind::RateLimit,
        Some(413) => ErrorKind::ContextOverflow,
        Some(400 | 422 | 500) | None if mentions(OVERFLOW) => ErrorKind::ContextOverflow,
        Some(408 | 500..) => ErrorKind::Overloaded,
        Some(400) | None if mentions(&["authentication", "invalid_api_key", "api key not valid"]) => {
            ErrorKind::Auth
        }
        Some(_) => ErrorKind::Rejected,
        None if mentions(&["permission_error"]) => ErrorKind::Auth,
        None if mentions(&["invalid_", "image_", "_policy", "not_found", "content_filter"]) => {
            ErrorKind::Rejected
        }
        // The request had been accepted, so the fault is most likely the provider's.
        None => ErrorKind::Overloaded,
    }
}
