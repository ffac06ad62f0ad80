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
pub(crate) const LENT_TOOLS: usize = 64;
/// For each lender.
pub(crate) const LENT_HOOKS: usize = 256;
/// The output of a lent tool, which joins the model's context.
pub(crate) const LENT_OUTPUT_BYTES: usize = 1 << 20;
/// Batches of hooks that nothing waits for, in the whole engine.
pub(crate) const OBSERVERS: usize = 1024;

/// All of a prompt's attachments together.
pub(crate) const ATTACHMENT_BYTES: u64 = 100 << 20;
pub(crate) const UPLOAD_BYTES: u64 = 1 << 30;

/// `config.toml` or `mcp.json`, after an edit.
pub(crate) const SETTINGS_FILE_BYTES: usize = 1 << 20;
pub(crate) const PROVIDER_MODELS: usize = 1024;
pub(crate) const PREFERENCE_BYTES: usize = 1 << 20;

/// A page ends with the turn that passes this, and a replay that passes it is refused.
pub(crate) const READ_BYTES: usize = 32 << 20;

pub(crate) fn check_length(field: &str, text: &str, max_bytes: usize) -> Result<(), ApiError> {
    if text.len() > max_bytes {
        return Err(ApiError::invalid(field, format!("must be at most {max_bytes} bytes")));
    }
    Ok(())
}

pub(crate) fn check_items<T>(field: &str, items: &[T], most: usize) -> Result<(), ApiError> {
    if items.len() > most {
        return Err(ApiError::invalid(field, format!("must have at most {most} items")));
    }
    Ok(())
}

/// A number from 1 to `most` that a caller may choose.
pub(crate) fn count(field: &str, given: Option<u32>, default: u32, most: u32) -> Result<u32, ApiError> {
    Some(given.unwrap_or(default))
        .filter(|count| (1..=most).contains(count))
        .ok_or_else(|| ApiError::invalid(field, format!("must be from 1 to {most}")))
}

/// For ids and names that a caller chooses.
pub(crate) fn check_name(field: &str, name: &str) -> Result<(), ApiError> {
    check_length(field, name, NAME_BYTES)?;
    if name.is_empty() || name.contains(char::is_control) {
        return Err(ApiError::invalid(field, "must not be empty or hold control characters"));
    }
    Ok(())
}

/// A session's id becomes the name of a folder, beside those that are named after workspaces.
pub(crate) fn check_session_id(id: &str) -> Result<(), ApiError> {
    if !is_plain_name(id, 128) || id.starts_with("wd_") {
        let rule =
            "a session's id must be 1 to 128 letters, digits, \"-\" and \"_\", and not begin with \"wd_\"";
        return Err(ApiError::invalid("session_id", rule));
    }
    Ok(())
}

pub(crate) fn is_plain_name(name: &str, max_bytes: usize) -> bool {
    (1..=max_bytes).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}
