//! Bash: runs a command in the sandbox and follows its output.

mod capture;
pub(crate) mod overflow;
mod progress;

use std::io;
use std::num::NonZeroU64;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use self::capture::Capture;
use self::progress::Throttle;
use crate::call::{Arguments, require_text};
use crate::local::{CANCELLED, LocalTool};
use crate::sandbox::{Exit, GRACE, Process};
use crate::text::{one_line, push_note};
use crate::{Call, Control, Display, LocalCall, Outcome, Plan, Risk, Shell, Workspace};

const DEFAULT_TIMEOUT_SECONDS: u64 = 60;
const BACKGROUND_TIMEOUT_SECONDS: u64 = 600;
const LONGEST_TIMEOUT_SECONDS: u64 = 4 * 3600;
/// Linux refuses a longer argument.
const LONGEST_COMMAND_BYTES: usize = (128 << 10) - 1;
/// How long output may trail the shell's exit when a background process keeps the pipes open.
const LINGER: Duration = Duration::from_millis(100);

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Bash {
    command: String,
    /// Default: the workspace.
    cwd: Option<String>,
    /// In seconds. Default 60, or 600 in the background.
    timeout: Option<NonZeroU64>,
    /// What the command does, in a few words for the user.
    description: Option<String>,
    /// Return a task id at once. You are told when the command ends.
    run_in_background: Option<bool>,
    /// Let a background command, such as a server, run until it is stopped.
    disable_timeout: Option<bool>,
}

impl Arguments for Bash {
    const NAME: &str = "Bash";
    const DESCRIPTION: &str = "Run a command in a fresh bash with no input or terminal, and get its output. \
        Use run_in_background for servers and long jobs. \
        Prefer Read, Edit, Write, Glob and Grep for files.";

    fn into_call(self) -> Result<Call, String> {
        require_text("command", &self.command)?;
        if self.command.len() > LONGEST_COMMAND_BYTES {
            return Err("command: must be under 128 KiB; Write a script and run that".into());
        }
        if self.command.contains('\0') {
            return Err("command: must not contain a NUL character".into());
        }
        if self.timeout.is_some_and(|seconds| seconds.get() > LONGEST_TIMEOUT_SECONDS) {
            return Err(format!("timeout: is in seconds, and at most {LONGEST_TIMEOUT_SECONDS}"));
        }
        Ok(LocalTool::Bash(Arc::new(self)).into())
    }
}

/// Why a command's output stopped being followed.
enum Ending {
    Exit(io::Result<Exit>),
    TimedOut(Duration),
    Cancelled,
}

impl Bash {
    pub(crate) fn cwd(&self) -> &str {
        self.cwd.as_deref().unwrap_or(".")
    }

    pub(crate) fn shell(&self) -> Shell<'_> {
        let background = self.run_in_background == Some(true);
        Shell { command: &self.command, description: self.description.as_deref(), background }
    }

    /// Completes when the command has had its time.
    async fn expiry(&self, detached: CancellationToken) {
        let asked = self.timeout.map(NonZeroU64::get);
        let mut seconds = asked.unwrap_or(BACKGROUND_TIMEOUT_SECONDS);
        if !self.shell().background {
            let foreground = sleep(Duration::from_secs(asked.unwrap_or(DEFAULT_TIMEOUT_SECONDS)));
            if detached.run_until_cancelled(foreground).await.is_some() {
                return;
            }
            seconds = seconds.max(BACKGROUND_TIMEOUT_SECONDS);
        }
        match self.disable_timeout {
            Some(true) => std::future::pending().await,
            _ => sleep(Duration::from_secs(seconds)).await,
        }
    }

    pub(crate) fn plan(&self, cwd: String) -> Plan {
        let (command, description) = (self.command.clone(), self.description.clone());
        Plan {
            action: format!("Running: {}", one_line(&command)),
            // Quoted, so that no other folder and command spell the same subject.
            subject: format!("{cwd:?}: {command}"),
            display: Display::Command { command, cwd, description },
            risk: Risk::Command,
        }
    }

    pub(crate) async fn run(
        &self,
        call: LocalCall,
        workspace: Workspace,
        control: Control,
    ) -> Result<Outcome, String> {
        let Control { cancel, progress, approved, detached, .. } = control;
        let arguments = vec!["-c".to_owned(), self.command.clone()];
        let start = workspace.spawn("bash", arguments, move |workspace| call.target(workspace), approved);
        let mut process = cancel.run_until_cancelled(start).await.ok_or(CANCELLED)??;
        let throttle = Throttle::new(progress, &self.command);
        let mut capture = Capture::new(&mut process, workspace.session_dir.clone(), throttle)?;

        let started = Instant::now();
        let mut deadline = pin!(self.expiry(detached));
        let ending = loop {
            tokio::select! {
                exit = process.exit() => break Ending::Exit(exit),
                () = cancel.cancelled() => break Ending::Cancelled,
                () = &mut deadline => break Ending::TimedOut(started.elapsed()),
                event = capture.next_event() => capture.handle(event).await,
            }
        };
        if !matches!(ending, Ending::Exit(_)) {
            stop(&mut process, &mut capture).await;
        }
        let (mut output, pipes) = capture.finish(Instant::now() + LINGER).await;
        workspace.sandbox.keep_leftovers(&workspace.session_dir, process, pipes.discard());

        let exit = match ending {
            Ending::Exit(Ok(Exit::Code(code))) => Some(crate::Exit::Code(code)),
            Ending::Exit(Ok(Exit::Signal(signal))) => Some(crate::Exit::Code(128 + signal)),
            Ending::TimedOut(_) => Some(crate::Exit::TimedOut),
            Ending::Exit(Err(_)) | Ending::Cancelled => None,
        };
        let success = |output| Ok(Outcome { exit, ..Outcome::success(output) });
        let problem = match ending {
            Ending::Exit(Ok(Exit::Code(0))) if output.is_empty() => return success("[No output.]".into()),
            Ending::Exit(Ok(Exit::Code(0))) => return success(output),
            Ending::Exit(Ok(Exit::Code(code))) => format!("The command failed with exit code {code}."),
            Ending::Exit(Ok(Exit::Signal(signal))) => format!("The command was killed by signal {signal}."),
            Ending::Exit(Err(error)) => format!("The command could not be run: {error}."),
            Ending::TimedOut(time) => format!("The command timed out after {} s.", time.as_secs()),
            Ending::Cancelled => CANCELLED.into(),
        };
        push_note(&mut output, &problem);
        Ok(Outcome { exit, ..Outcome::failure(output) })
    }
}

/// Ends the command's processes, and keeps what they print on their way out.
async fn stop(process: &mut Process, capture: &mut Capture) {
    let mut ended = pin!(tokio::time::timeout(GRACE * 2, process.end()));
    loop {
        tokio::select! {
            _ = &mut ended => return,
            event = capture.next_event() => capture.handle(event).await,
        }
    }
}
