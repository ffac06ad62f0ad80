//! The one error of the API, and how it travels in a gRPC status.

use std::collections::HashMap;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::ErrorReason;

const DOMAIN: &str = "myelin";
/// A status travels in headers, of which gRPC clients may take as little as 8 KiB. It holds the message
/// three times, once percent-encoded.
const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_FIELD_BYTES: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub reason: ErrorReason,
    pub message: String,
    /// The request's field that is to blame, as a dotted path.
    pub field: Option<String>,
}

impl ApiError {
    pub fn new(reason: ErrorReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), field: None }
    }

    pub fn invalid(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(ErrorReason::InvalidArgument, message).at(field)
    }

    #[must_use]
    pub fn at(self, field: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..self }
    }
}

fn code_of(reason: ErrorReason) -> Code {
    use ErrorReason::*;
    match reason {
        Unspecified | Internal => Code::Internal,
        Unavailable | StorageFailed => Code::Unavailable,
        InvalidArgument => Code::InvalidArgument,
        Unsupported => Code::Unimplemented,
        LimitReached | FileTooLarge => Code::ResourceExhausted,
        Unauthenticated => Code::Unauthenticated,
        Forbidden | PathEscapes | PathDenied => Code::PermissionDenied,
        TerminalNotFound | SessionNotFound | AgentNotFound | PromptNotFound | ApprovalNotFound
        | QuestionNotFound | ProviderNotFound | ModelNotFound | McpServerNotFound | WorkspaceNotFound
        | PathNotFound | TokenNotFound | TaskNotFound | SkillNotFound | FileNotFound => Code::NotFound,
        PathExists | ProviderExists | PromptIdInUse => Code::AlreadyExists,
        PathIsFolder | GitUnavailable | AlreadySettled | NoModel | UnknownModel | ModelLacksCapability
        | SessionBusy | TaskFinished | NothingToCompact | TitleUnavailable | SkillNotForUsers => {
            Code::FailedPrecondition
        }
    }
}

/// Cuts from the middle, where a message quotes the caller's input.
fn shortened(mut text: String, most: usize) -> String {
    if text.len() > most {
        let middle = text.floor_char_boundary(most / 2)..text.ceil_char_boundary(text.len() - most / 2);
        text.replace_range(middle, "…");
    }
    text
}

impl From<ApiError> for Status {
    fn from(error: ApiError) -> Self {
        let message = shortened(error.message, MAX_MESSAGE_BYTES);
        let mut details = ErrorDetails::with_error_info(error.reason.as_str_name(), DOMAIN, HashMap::new());
        if let Some(field) = error.field {
            details.add_bad_request_violation(shortened(field, MAX_FIELD_BYTES), &message);
        }
        Status::with_error_details(code_of(error.reason), message, details)
    }
}

impl From<Status> for ApiError {
    fn from(status: Status) -> Self {
        let stated =
            status.get_details_error_info().and_then(|info| ErrorReason::from_str_name(&info.reason));
        // A status without a reason was made by the transport, not by the engine.
        let reason = stated.unwrap_or(match status.code() {
            Code::Unavailable | Code::Unknown | Code::Cancelled | Code::DeadlineExceeded => {
                ErrorReason::Unavailable
            }
            Code::OutOfRange | Code::ResourceExhausted => ErrorReason::LimitReached,
            _ => ErrorReason::Internal,
        });
        let violations = status.get_details_bad_request().map(|details| details.field_violations);
        let field = violations.into_iter().flatten().next().map(|violation| violation.field);
        Self { reason, message: status.message().to_owned(), field }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_survives_the_trip_through_a_status() {
        let error = ApiError::invalid("content", "must not be empty");
        let status = Status::from(error.clone());
        assert_eq!(status.code(), Code::InvalidArgument);
        assert_eq!(ApiError::from(status), error);
    }

    #[test]
    fn a_broken_connection_reads_as_unavailable() {
        assert_eq!(ApiError::from(Status::unknown("transport error")).reason, ErrorReason::Unavailable);
    }
}
