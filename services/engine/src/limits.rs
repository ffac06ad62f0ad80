//! The engine's limits, each set well above real use.

use myelin_proto::ApiError;

pub(crate) const REQUEST_BYTES: usize = 20 << 20;
pub(crate) const TITLE_BYTES: usize = 4 << 10;
pub(crate) const METADATA_BYTES: usize = 64 << 10;
/// Feedback on an approval, or a free-text answer.
pub(crate) const ANSWER_BYTES: usize = 256 << 10;
const NAME_BYTES: usize = 256;

/// For each agent.
pub(crate) const QUEUED_PROMPTS: usize = 256;
pub(crate) const QUEUED_BYTES: usize = 64 << 20;
/// For each step. Further calls wait.
pub(crate) const CONCURRENT_CALLS: usize = 64;

/// For each session.
pub(crate) const BACKGROUND_TASKS: usize = 64;
/// Batches of hooks that nothing waits for, in the whole engine.
pub(crate) const OBSERVERS: usize = 1024;

/// All of a prompt's attachments together.
pub(crate) const ATTACHMENT_BYTES: u64 = 100 << 20;
pub(crate) const UPLOAD_BYTES: u64 = 1 << 30;

/// A page ends with the turn that passes this, and a replay that passes it is refused.
pub(crate) const READ_BYTES: usize = 32 << 20;

pub(crate) fn check_length(field: &str, text: &str, max_bytes: usize) -> Result<(), ApiError> {
    if text.len() > max_bytes {
        return Err(ApiError::invalid(field, format!("must be at most {max_bytes} bytes")));
    }
    Ok(())
}

/// For ids and names that a caller chooses.
pub(crate) fn check_name(field: &str, name: &str) -> Result<(), ApiError> {
    check_length(field, name, NAME_BYTES)?;
    if name.is_empty() || name.contains(char::is_control) {
        return Err(ApiError::invalid(field, "must not be empty or hold control characters"));
    }
    Ok(())
}
