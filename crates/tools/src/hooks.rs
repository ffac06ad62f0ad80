//! Hooks: the user's commands, run at points in a session's life, some of which they can block.

use std::io;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::join_all;
use regex::Regex;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::Workspace;
use crate::sandbox::{Exit, Extras};
use crate::text::{abridge, one_line};

pub const LONGEST_TIMEOUT_SECONDS: u64 = 600;
const KEPT_OUTPUT_BYTES: u64 = 256 << 10;
const LONGEST_REASON_BYTES: usize = 16 << 10;
/// How long output may trail the exit when a background process keeps the pipes open.
const LINGER: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum Event {
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    UserPromptSubmit,
    Stop,
    StopFailure,
    SubagentStart,
    SubagentStop,
    PreCompact,
    PostCompact,
    Notification,
    SessionStart,
    SessionEnd,
}

impl Event {
    pub const ALL: [Self; 13] = [
        Self::PreToolUse,
        Self::PostToolUse,
        Self::PostToolUseFailure,
        Self::UserPromptSubmit,
        Self::Stop,
        Self::StopFailure,
        Self::SubagentStart,
        Self::SubagentStop,
        Self::PreCompact,
        Self::PostCompact,
        Self::Notification,
        Self::SessionStart,
        Self::SessionEnd,
    ];

    /// What is shown of the reason that a hook gave.
    pub fn explain_block(self, reason: &str) -> String {
        match reason.trim() {
            "" => format!("Blocked by a {} hook.", self.name()),
            reason => abridge(reason, LONGEST_REASON_BYTES).into_owned(),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::PreToolUse => "PreToolUse",
            Self::PostToolUse => "PostToolUse",
            Self::PostToolUseFailure => "PostToolUseFailure",
            Self::UserPromptSubmit => "UserPromptSubmit",
            Self::Stop => "Stop",
            Self::StopFailure => "StopFailure",
            Self::SubagentStart => "SubagentStart",
            Self::SubagentStop => "SubagentStop",
            Self::PreCompact => "PreCompact",
            Self::PostCompact => "PostCompact",
            Self::Notification => "Notification",
            Self::SessionStart => "SessionStart",
            Self::SessionEnd => "SessionEnd",
        }
    }
}

/// One `[[hooks]]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    event: Event,
    #[serde(default, deserialize_with = "matcher")]
    matcher: Option<Regex>,
    command: String,
    #[serde(default = "default_timeout", deserialize_with = "seconds")]
    timeout: Duration,
    #[serde(default)]
    fail_mode: FailMode,
    #[serde(skip)]
    in_project: bool,
}

/// Whether a hook that gives no verdict allows or blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum FailMode {
    #[default]
    Open,
    Closed,
}

fn matcher<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Regex>, D::Error> {
    let pattern = String::deserialize(deserializer)?;
    Regex::new(&pattern).map(Some).map_err(|error| D::Error::custom(format!("matcher: {error}")))
}

pub fn default_timeout() -> Duration {
    Duration::from_secs(30)
}

fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    match u64::deserialize(deserializer)? {
        seconds @ 1..=LONGEST_TIMEOUT_SECONDS => Ok(Duration::from_secs(seconds)),
        _ => Err(D::Error::custom(format!("timeout: must be 1 to {LONGEST_TIMEOUT_SECONDS} seconds"))),
    }
}

impl Hook {
    pub fn event(&self) -> Event {
        self.event
    }

    /// Whether the hook is for `event`, and its matcher is found anywhere in `target`.
    pub fn matches(&self, event: Event, target: &str) -> bool {
        self.event == event && self.matcher.as_ref().is_none_or(|matcher| matcher.is_match(target))
    }

    /// The reason if the hook blocks, or why it gave no verdict.
    async fn verdict(&self, input: &str, workspace: &Workspace) -> Result<Option<String>, String> {
        let finished = timeout(self.timeout, self.execute(input, workspace)).await;
        let (exit, stdout, stderr) =
            finished.map_err(|_| format!("it timed out after {} s", self.timeout.as_secs()))??;
        let stderr = String::from_utf8_lossy(&stderr);
        match exit {
            Exit::Code(0) => Ok(denial(&stdout)),
            Exit::Code(2) => Ok(Some(stderr.into_owned())),
            Exit::Code(code) => Err(format!("it exited with code {code}: {}", one_line(&stderr))),
            Exit::Signal(signal) => Err(format!("it was killed by signal {signal}")),
        }
    }

    async fn execute(&self, input: &str, workspace: &Workspace) -> Result<(Exit, Vec<u8>, Vec<u8>), String> {
        let (extras, mut stdin) = Extras::with_input(Vec::new())?;
        let arguments = vec!["-c".to_owned(), self.command.clone()];
        let root = |workspace: &Workspace| Ok(workspace.root.clone());
        // The agent can write a project's hooks, so those do not count as approved by a person.
        let mut process = workspace.spawn_with("bash", arguments, root, !self.in_project, extras).await?;
        let (mut stdout, mut stderr) = process.take_output().ok_or("it has no output pipes")?;
        let (mut printed, mut complained) = (Vec::new(), Vec::new());
        let exit = {
            let mut reading = pin!(async {
                tokio::join!(keep(&mut stdout, &mut printed), keep(&mut stderr, &mut complained))
            });
            // A hook need not read its input, so neither a failed nor a stalled write matters.
            let writing = async move {
                let _ = stdin.write_all(input.as_bytes()).await;
                drop(stdin);
                std::future::pending().await
            };
            let mut exit = pin!(async {
                tokio::select! { exit = process.exit() => exit, never = writing => never }
            });
            tokio::select! {
                _ = &mut reading => exit.await,
                exit = &mut exit => {
                    let _ = timeout(LINGER, reading).await;
                    exit
                }
            }
        };
        let drain = async move { _ = tokio::join!(discard(stdout), discard(stderr)) };
        workspace.sandbox.keep_leftovers(&workspace.session_dir, process, drain);
        Ok((exit.map_err(|error| error.to_string())?, printed, complained))
    }
}

async fn keep(pipe: &mut (impl AsyncRead + Unpin), kept: &mut Vec<u8>) -> io::Result<u64> {
    pipe.take(KEPT_OUTPUT_BYTES).read_to_end(kept).await?;
    discard(pipe).await
}

async fn discard(mut pipe: impl AsyncRead + Unpin) -> io::Result<u64> {
    tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await
}

/// The reason, if `stdout` is the JSON that denies.
fn denial(stdout: &[u8]) -> Option<String> {
    let output: serde_json::Value = serde_json::from_slice(stdout).ok()?;
    let output = &output["hookSpecificOutput"];
    (output["permissionDecision"] == "deny")
        .then(|| output["permissionDecisionReason"].as_str().unwrap_or_default().to_owned())
}

const PROJECT_FILES: [&str; 2] = [".myelin/config.toml", ".kimi-code/config.toml"];
/// The author of a project's file would believe that these protect them.
const USER_ONLY_KEYS: [&str; 2] = ["permission", "sandbox"];

#[derive(Default, Deserialize)]
struct ProjectFile {
    #[serde(default)]
    hooks: Vec<Hook>,
    #[serde(flatten)]
    other: toml::Table,
}

/// The hooks in a project's configuration, which must run only once it is trusted, and what is wrong with
/// its files. Blocks.
pub fn of_project(workspace: &Workspace) -> (Vec<Hook>, Vec<String>) {
    let (mut hooks, mut problems) = (Vec::new(), Vec::new());
    for path in PROJECT_FILES.map(|name| workspace.root.join(name)) {
        let read = workspace.read_text(&path).and_then(|text| parse(&path, &text.unwrap_or_default()));
        let file = read.map_err(|problem| problems.push(problem)).unwrap_or_default();
        hooks.extend(file.hooks.into_iter().map(|hook| Hook { in_project: true, ..hook }));
        for key in USER_ONLY_KEYS.into_iter().filter(|key| file.other.contains_key(*key)) {
            problems.push(format!(
                "{}: {key} has no effect here, only in the user's config.toml",
                path.display()
            ));
        }
    }
    (hooks, problems)
}

/// A file that does not parse may be meant to hold some. Blocks.
pub(crate) fn project_has_any(workspace: &Workspace) -> bool {
    PROJECT_FILES.map(|name| workspace.root.join(name)).iter().any(|path| {
        let text = workspace.read_text(path).ok().flatten();
        text.is_some_and(|text| !parse(path, &text).is_ok_and(|file| file.hooks.is_empty()))
    })
}

fn parse(path: &Path, text: &str) -> Result<ProjectFile, String> {
    // The error's own display would quote the line, which may hold a key.
    toml::from_str(text).map_err(|error| {
        let before = text.bytes().take(error.span().unwrap_or_default().start);
        let line = 1 + before.filter(|byte| *byte == b'\n').count();
        format!("{}, line {line}: {}", path.display(), error.message())
    })
}

/// Runs the hooks together, each command once, and gives the reason of the first that blocks.
///
/// Dropping the future ends them.
pub async fn run(hooks: &[&Hook], input_json: &str, workspace: &Workspace) -> Option<String> {
    let mut runs = Vec::new();
    for (index, &hook) in hooks.iter().enumerate() {
        if hooks[..index].iter().any(|earlier| earlier.command == hook.command) {
            continue;
        }
        let fails_closed =
            hooks.iter().any(|twin| twin.command == hook.command && twin.fail_mode == FailMode::Closed);
        runs.push(async move {
            let event = hook.event.name();
            let reason = hook.verdict(input_json, workspace).await.unwrap_or_else(|cause| {
                tracing::warn!(event, cause, "a hook failed");
                fails_closed.then(|| format!("Blocked because a {event} hook failed: {cause}"))
            })?;
            Some(hook.event.explain_block(&reason))
        });
    }
    join_all(runs).await.into_iter().flatten().next()
}
