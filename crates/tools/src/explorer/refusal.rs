//! Why an explorer did not do what it was asked.

use std::io::{self, ErrorKind};

#[derive(Clone, Debug)]
pub struct Refusal {
    pub cause: Cause,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The argument of this name is wrong.
    Invalid(&'static str),
    /// The path leads out of the root.
    Escapes,
    /// The guard or the system refuses the path.
    Denied,
    /// The file looks like a credential, and the explorer shows none.
    Credential,
    NotFound,
    Exists,
    IsFolder,
    /// There is no repository, or git failed.
    Git,
}

impl Refusal {
    pub(super) fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into() }
    }

    pub(super) fn invalid(field: &'static str, message: impl ToString) -> Self {
        Self::new(Cause::Invalid(field), message.to_string())
    }

    /// For what the system says of `path`.
    pub(super) fn at(path: &str) -> impl Fn(io::Error) -> Self {
        move |error| {
            let cause = match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => Cause::NotFound,
                ErrorKind::AlreadyExists => Cause::Exists,
                ErrorKind::IsADirectory => Cause::IsFolder,
                ErrorKind::InvalidFilename => Cause::Invalid("path"),
                _ => Cause::Denied,
            };
            Self::new(cause, format!("{path}: {error}"))
        }
    }
}
