//! Why a request failed, and the envelope code that says so.

use axum::http::StatusCode;
use myelin_proto::{ApiError, ErrorReason};

/// The envelope's `code`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Code {
    Success = 0,
    Invalid = 40001,
    Malformed = 40002,
    Unauthenticated = 40101,
    NoModel = 40110,
    UnknownModel = 40113,
    SiteNotAllowed = 40301,
    Forbidden = 40302,
    SessionNotFound = 40401,
    PromptNotFound = 40402,
    MessageNotFound = 40403,
    ApprovalNotFound = 40404,
    QuestionNotFound = 40405,
    TaskNotFound = 40406,
    FileNotFound = 40407,
    McpServerNotFound = 40408,
    PathNotFound = 40409,
    WorkspaceNotFound = 40410,
    PathDenied = 40411,
    ProviderNotFound = 40412,
    ModelNotFound = 40413,
    TerminalNotFound = 40414,
    SkillNotFound = 40415,
    ToolCallNotFound = 40416,
    CatalogueEntryNotFound = 40417,
    CapabilityNotFound = 40418,
    PluginNotFound = 40419,
    RuntimeNotFound = 40420,
    SessionBusy = 40901,
    AlreadySettled = 40902,
    TaskFinished = 40904,
    PathIsFolder = 40906,
    FileIsBinary = 40907,
    GitUnavailable = 40908,
    Dismissed = 40909,
    CannotCompact = 40910,
    CannotUndo = 40911,
    SkillNotForUsers = 40912,
    PathExists = 40919,
    ProviderExists = 40921,
    PageTokenMismatch = 40922,
    TitleUnavailable = 40923,
    PromptIdInUse = 40927,
    RemoteControlTaken = 40928,
    BodyTooLarge = 41301,
    PathEscapes = 41304,
    Banned = 42901,
    Internal = 50001,
    StorageFailed = 50003,
}

impl Code {
    /// Only the guards speak through the HTTP status.
    pub(crate) fn status(self) -> StatusCode {
        match self {
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::SiteNotAllowed | Self::Forbidden => StatusCode::FORBIDDEN,
            Self::BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Banned => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::OK,
        }
    }
}

impl From<ErrorReason> for Code {
    fn from(reason: ErrorReason) -> Self {
        use ErrorReason::*;
        match reason {
            Unspecified | Internal | Unavailable => Self::Internal,
            StorageFailed => Self::StorageFailed,
            InvalidArgument | ModelLacksCapability | Unsupported | LimitReached | TokenNotFound => {
                Self::Invalid
            }
            Unauthenticated => Self::Unauthenticated,
            Forbidden => Self::Forbidden,
            SessionNotFound | AgentNotFound => Self::SessionNotFound,
            PromptNotFound => Self::PromptNotFound,
            ApprovalNotFound => Self::ApprovalNotFound,
            QuestionNotFound => Self::QuestionNotFound,
            WorkspaceNotFound => Self::WorkspaceNotFound,
            PathNotFound => Self::PathNotFound,
            PathEscapes => Self::PathEscapes,
            PathDenied => Self::PathDenied,
            PathExists => Self::PathExists,
            PathIsFolder => Self::PathIsFolder,
            GitUnavailable => Self::GitUnavailable,
            TerminalNotFound => Self::TerminalNotFound,
            PromptIdInUse => Self::PromptIdInUse,
            AlreadySettled => Self::AlreadySettled,
            NoModel => Self::NoModel,
            UnknownModel => Self::UnknownModel,
            SessionBusy => Self::SessionBusy,
            TaskNotFound => Self::TaskNotFound,
            TaskFinished => Self::TaskFinished,
            NothingToCompact => Self::CannotCompact,
            TitleUnavailable => Self::TitleUnavailable,
            SkillNotFound => Self::SkillNotFound,
            SkillNotForUsers => Self::SkillNotForUsers,
            ProviderNotFound => Self::ProviderNotFound,
            ProviderExists => Self::ProviderExists,
            ModelNotFound => Self::ModelNotFound,
            McpServerNotFound => Self::McpServerNotFound,
            FileNotFound => Self::FileNotFound,
            FileTooLarge => Self::BodyTooLarge,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Error {
    pub kind: Code,
    pub message: String,
    /// The request's field that is to blame, as a dotted path.
    pub field: Option<String>,
}

impl Error {
    pub(crate) fn new(kind: Code, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), field: None }
    }

    pub(crate) fn invalid(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { kind: Code::Invalid, message: message.into(), field: Some(field.into()) }
    }

    /// The request's `field` asks for a `feature` of the protocol that Myelin lacks.
    pub(crate) fn unsupported(field: impl Into<String>, feature: &str) -> Self {
        Self::invalid(field, format!("Myelin does not support {feature}"))
    }

    pub(crate) fn code(&self) -> u32 {
        self.kind as u32
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self { kind: error.reason.into(), message: error.message, field: error.field }
    }
}

impl From<tonic::Status> for Error {
    fn from(status: tonic::Status) -> Self {
        ApiError::from(status).into()
    }
}
