//! Runs git in the sandbox, with every way that a repository has to run a program turned off.

use std::io;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::Workspace;
use crate::explorer::{Cause, Refusal};
use crate::sandbox::{Exit, Extras, Process};
use crate::text::one_line;

const PATIENCE: Duration = Duration::from_secs(20);
const MOST_OUTPUT_BYTES: usize = 8 << 20;
const MOST_COMPLAINT_BYTES: u64 = 4 << 10;

/// Without optional locks the index is not written, so a command that the user runs meanwhile finds no lock.
const OPTIONS: [&str; 7] = [
    "--no-optional-locks",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "core.hooksPath=/dev/null",
    "-c",
    "core.quotePath=false",
];
/// The variable that `--config-env` reads. Unlike `-c`, that option takes a key with `=` in it.
const EMPTY: &str = "MYELIN_EMPTY";
/// A partial clone would fetch what it lacks through a program that its config names.
const VARIABLES: [(&str, &str); 3] = [("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", ""), (EMPTY, "")];

pub(super) struct Git<'a> {
    workspace: &'a Workspace,
    options: Vec<String>,
}

pub(super) struct Output {
    pub(super) bytes: Vec<u8>,
    pub(super) truncated: bool,
    /// It exited with 0. The commands used here say no, or "they differ", with 1.
    pub(super) said_yes: bool,
}

pub(super) fn unavailable(reason: impl ToString) -> Refusal {
    Refusal::new(Cause::Git, reason.to_string())
}

impl Output {
    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    pub(super) fn whole(&self) -> Result<String, Refusal> {
        if self.truncated {
            return Err(unavailable(format!("git's answer is over {} MiB", MOST_OUTPUT_BYTES >> 20)));
        }
        Ok(self.text())
    }
}

impl<'a> Git<'a> {
    /// Fit only for commands that read no file of the work tree.
    pub(super) fn new(workspace: &'a Workspace) -> Self {
        Self { workspace, options: OPTIONS.map(String::from).into() }
    }

    /// Git has no switch for filters, so each setting of one is emptied by name.
    pub(super) async fn without_filters(&self) -> Result<Self, Refusal> {
        let keys =
            self.run(["config", "--null", "--name-only", "--get-regexp", r"^filter\."]).await?.whole()?;
        if keys.contains(char::REPLACEMENT_CHARACTER) {
            return Err(unavailable("the name of a git filter is not UTF-8, so it cannot be turned off"));
        }
        let mut git = Self::new(self.workspace);
        git.options.extend(keys.split_terminator('\0').map(|key| format!("--config-env={key}={EMPTY}")));
        Ok(git)
    }

    pub(super) async fn run(&self, arguments: impl AsRef<[&str]>) -> Result<Output, Refusal> {
        let arguments =
            self.options.iter().cloned().chain(arguments.as_ref().iter().map(|word| (*word).to_owned()));
        let extras =
            Extras::with_variables(VARIABLES.map(|(name, value)| (name.into(), value.into())).into());
        let root = |workspace: &Workspace| Ok(workspace.root.clone());
        let process = self.workspace.spawn_with("git", arguments.collect(), root, false, extras).await;
        match timeout(PATIENCE, collect(process.map_err(unavailable)?)).await {
            Ok(output) => output.map_err(unavailable),
            Err(_) => Err(unavailable(format!("git took over {} s", PATIENCE.as_secs()))),
        }
    }
}

async fn collect(mut process: Process) -> io::Result<Output> {
    let (stdout, mut stderr) = process.take_output().ok_or_else(|| io::Error::other("git has no output"))?;
    let (mut bytes, mut complaint) = (Vec::new(), Vec::new());
    // Once its output is dropped, git dies of its next write.
    let answer = async { stdout.take(MOST_OUTPUT_BYTES as u64 + 1).read_to_end(&mut bytes).await };
    let complaints = async {
        (&mut stderr).take(MOST_COMPLAINT_BYTES).read_to_end(&mut complaint).await?;
        tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await
    };
    tokio::try_join!(answer, complaints)?;
    let truncated = bytes.len() > MOST_OUTPUT_BYTES;
    bytes.truncate(MOST_OUTPUT_BYTES);
    match process.exit().await? {
        Exit::Code(0) => Ok(Output { bytes, truncated, said_yes: true }),
        exit if truncated || matches!(exit, Exit::Code(1)) => {
            Ok(Output { bytes, truncated, said_yes: false })
        }
        _ => Err(io::Error::other(format!("git failed: {}", one_line(&String::from_utf8_lossy(&complaint))))),
    }
}
