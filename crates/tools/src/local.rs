//! Calls that act on the workspace: what they would do, and doing it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::fetch::Fetch;
use crate::files::{self, FileTool};
use crate::guard::Access;
use crate::rules::Fence;
use crate::shell::Bash;
use crate::text::one_line;
use crate::{Call, Outcome, Workspace};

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
    /// Reads the workspace, the session's folder or a public URL.
    Read,
    /// Reads outside the workspace, a file that looks like a credential, or a non-public URL.
    SensitiveRead,
    Edit,
    /// Writes the plan file, which never needs asking.
    PlanEdit,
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
    Fetch { url: String },
}

/// The caller's hold on a running call.
#[derive(Debug)]
pub struct Control {
    pub cancel: CancellationToken,
    /// A command's output as it comes. What does not fit is skipped; the command never waits.
    pub progress: mpsc::Sender<Progress>,
    /// Whether a person approved this very call.
    pub approved: bool,
    /// Fires when a foreground command is sent to the background, whose timeout it then gets.
    pub detached: CancellationToken,
    /// Whether the session never asks, or a rule allowed the call.
    pub unattended: bool,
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

/// What the caller needs to run a Bash call as a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shell<'a> {
    pub command: &'a str,
    pub description: Option<&'a str>,
    pub background: bool,
}

/// A call that reads or changes files, runs a command or fetches a page.
#[derive(Clone, Debug)]
pub struct LocalCall {
    pub(crate) tool: LocalTool,
    /// Where the path led when the call was judged. A link that moves afterwards must not redirect it.
    planned: OnceLock<String>,
    pub(crate) fence: Fence,
}

#[derive(Clone, Debug)]
pub(crate) enum LocalTool {
    File(Arc<dyn FileTool>),
    Bash(Arc<Bash>),
    Fetch(Arc<Fetch>),
}

impl From<LocalTool> for Call {
    fn from(tool: LocalTool) -> Self {
        Call::Local(LocalCall { tool, planned: OnceLock::new(), fence: Fence::default() })
    }
}

impl LocalCall {
    /// The command, if this is a call of Bash.
    pub fn shell(&self) -> Option<Shell<'_>> {
        match &self.tool {
            LocalTool::Bash(bash) => Some(bash.shell()),
            _ => None,
        }
    }

    /// Says what the call would do, or why it is refused whoever approves. Blocks to resolve names.
    pub fn plan(&self, workspace: &Workspace) -> Result<Plan, String> {
        let tool = match &self.tool {
            LocalTool::Bash(bash) => return Ok(bash.plan(self.target(workspace)?.display().to_string())),
            LocalTool::Fetch(fetch) => return Ok(fetch.plan()),
            LocalTool::File(tool) => tool,
        };
        let target = self.target(workspace)?;
        let path = target.display().to_string();
        let risk = match tool.access() {
            Access::Write if target == workspace.plan_file() => Risk::PlanEdit,
            Access::Write => Risk::Edit,
            Access::Read if workspace.is_ordinary(&target) => Risk::Read,
            Access::Read => Risk::SensitiveRead,
        };
        let (verb, display) = tool.describe(path.clone());
        let action = one_line(&format!("{verb} {}", workspace.shorten(&target)));
        Ok(Plan { action, display, risk, subject: path })
    }

    /// For a call that was parsed again since it was planned: `shown` is the path or folder in that plan's
    /// display, and the call fails if it now leads anywhere else.
    pub fn expecting(self, shown: &str) -> Self {
        Self { planned: OnceLock::from(shown.to_owned()), ..self }
    }

    /// Carries the call out. Dropping the future stops it as cancelling does, without waiting.
    pub async fn run(self, workspace: Workspace, control: Control) -> Outcome {
        let result = match self.tool.clone() {
            LocalTool::File(tool) => files::run(tool, self, workspace, &control.cancel).await,
            LocalTool::Bash(bash) => bash.run(self, workspace, control).await,
            LocalTool::Fetch(fetch) => fetch.run(&self.fence, control).await,
        };
        result.unwrap_or_else(Outcome::failure)
    }

    /// The guarded path that the call acts on: its file, or its command's folder.
    pub(crate) fn target(&self, workspace: &Workspace) -> Result<PathBuf, String> {
        let (path, access) = match &self.tool {
            LocalTool::File(tool) => (tool.path(), tool.access()),
            LocalTool::Bash(bash) => (bash.cwd(), Access::Read),
            LocalTool::Fetch(_) => (".", Access::Read),
        };
        let target = workspace.resolve(path, access)?;
        if *self.planned.get_or_init(|| target.display().to_string()) != target.to_string_lossy() {
            return Err(format!("{path} leads somewhere else than when the call was checked. Call again."));
        }
        Ok(target)
    }
}

pub(crate) const CANCELLED: &str = "Cancelled.";

/// Runs file system work off the async runtime.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| format!("The tool failed: {error}"))?
}
