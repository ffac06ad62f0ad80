//! Calls that act on the workspace: what they would do, and doing it.

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::Workspace;

/// What a call would do, for deciding whether to ask and for showing the question.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// One line, such as `Running: echo hi`.
    pub action: String,
    pub display: Display,
    pub risk: Risk,
    /// What an approval for the whole session remembers: the command with its folder, or the resolved path.
    pub subject: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Risk {
    /// Reads the workspace or the session's folder.
    Read,
    /// Reads outside the workspace, or a file that looks like a credential.
    SensitiveRead,
    Edit,
    Command,
}

/// The details that a person needs to judge a call. Paths are resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Display {
    Command { command: String, cwd: String, description: Option<String> },
    Read { path: String },
    Write { path: String, content: String },
    Edit { path: String, before: String, after: String },
    Glob { path: String, pattern: String },
    Grep { path: String, pattern: String },
}

/// The caller's hold on a running call.
#[derive(Debug)]
pub struct Control {
    pub cancel: CancellationToken,
    /// A command's output as it comes. What does not fit is skipped; the command never waits.
    pub progress: mpsc::Sender<Progress>,
    /// Whether a person approved this very call.
    pub approved: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub stream: Stream,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// The answer for the model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub output: String,
    pub is_error: bool,
}

//CALL
#[derive(Debug)]
pub struct LocalCall {}

impl LocalCall {
    pub fn plan(&self, _: &Workspace) -> Result<Plan, String> {
        Err("Workspace tools are not built.".into())
    }

    pub async fn run(self, _: Workspace, _: Control) -> Outcome {
        Outcome { output: "Workspace tools are not built.".into(), is_error: true }
    }
}
