//! Bash: runs a command in the sandbox and follows its output.

mod capture;
mod overflow;
mod progress;

use std::io;
use std::num::NonZeroU64;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use self::capture::Capture;
use crate::call::{Arguments, refuse_background, require_text};
use crate::local::{CANCELLED, LocalTool};
use crate::sandbox::{Exit, GRACE, Process};
use crate::text::{one_line, push_note};
use crate::{Call, Control, Display, LocalCall, Plan, Risk, Workspace};

const DEFAULT_TIMEOUT_SECONDS: u64 = 60;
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
    /// In seconds. Default 60.
    timeout: Option<NonZeroU64>,
    /// What the command does, in a few words for the user.
    description: Option<String>,
    #[schemars(skip)]
    run_in_background: Option<bool>,
    #[schemars(skip)]
    disable_timeout: Option<bool>,
}

impl Arguments for Bash {
    const NAME: &str = "Bash";
    const DESCRIPTION: &str = "Run a command in a fresh bash with no input or terminal, and get its output. \
        A process started with & keeps running for later calls; redirect its output to a file to see it. \
        Prefer Read, Edit, Write, Glob and Grep for files.";

    fn into_call(self) -> Result<Call, String> {
        refuse_background("run_in_background", self.run_in_background)?;
        refuse_background("disable_timeout", self.disable_timeout)?;
        require_text("command", &self.command)?;
        if self.command.len() > LONGEST_COMMAND_BYTES {
            return Err("command: must be under 128 KiB; Write a script and run that".into());
        }
        if self.command.contains('\0') {
            return Err("command: must not contain a NUL character".into());
        }
        if self.timeout_seconds() > LONGEST_TIMEOUT_SECONDS {
            return Err(format!("timeout: is in seconds, and at most {LONGEST_TIMEOUT_SECONDS}"));
        }
        Ok(LocalTool::Bash(Arc::new(self)).into())
    }
}

/// Why a command's output stopped being followed.
enum Ending {
    Exit(io::Result<Exit>),
    TimedOut,
    Cancelled,
}

impl Bash {
    pub(crate) fn cwd(&self) -> &str {
        self.cwd.as_deref().unwrap_or(".")
    }

    fn timeout_seconds(&self) -> u64 {
        self.timeout.map_or(DEFAULT_TIMEOUT_SECONDS, NonZeroU64::get)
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
    ) -> Result<String, String> {
        let Control { cancel, progress, approved } = control;
        let arguments = vec!["-c".to_owned(), self.command.clone()];
        let start = workspace.spawn("bash", arguments, move |workspace| call.target(workspace), approved);
        let mut process = cancel.run_until_cancelled(start).await.ok_or(CANCELLED)??;
        let mut capture = Capture::new(&mut process, workspace.session_dir.clone(), progress)?;

        let mut deadline = pin!(sleep(Duration::from_secs(self.timeout_seconds())));
        let ending = loop {
            tokio::select! {
                exit = process.exit() => break Ending::Exit(exit),
                () = cancel.cancelled() => break Ending::Cancelled,
                () = &mut deadline => break Ending::TimedOut,
                event = capture.next_event() => capture.handle(event).await,
            }
        };
        if !matches!(ending, Ending::Exit(_)) {
            stop(&mut process, &mut capture).await;
        }
        let (mut output, pipes) = capture.finish(Instant::now() + LINGER).await;
        workspace.sandbox.keep_leftovers(process, pipes.discard());

        let problem = match ending {
            Ending::Exit(Ok(Exit::Code(0))) if output.is_empty() => return Ok("[No output.]".into()),
            Ending::Exit(Ok(Exit::Code(0))) => return Ok(output),
            Ending::Exit(Ok(Exit::Code(code))) => format!("The command failed with exit code {code}."),
            Ending::Exit(Ok(Exit::Signal(signal))) => format!("The command was killed by signal {signal}."),
            Ending::Exit(Err(error)) => format!("The command could not be run: {error}."),
            Ending::TimedOut => format!("The command timed out after {} s.", self.timeout_seconds()),
            Ending::Cancelled => CANCELLED.into(),
        };
        push_note(&mut output, &problem);
        Err(output)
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
