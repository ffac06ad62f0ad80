//! The agent's built-in tools, and the sandbox that keeps them away from the server's secrets.
//!
//! A model's call goes through three steps: [`Call::parse`] checks its arguments, [`LocalCall::plan`] says
//! what it would do so that the caller can decide whether to ask, and [`LocalCall::run`] does it.

mod call;
mod environment;
pub mod explorer;
mod fetch;
mod files;
mod guard;
pub mod hooks;
pub mod instructions;
mod local;
pub mod mcp;
mod media;
mod outcome;
mod rules;
mod sandbox;
mod session_calls;
mod shell;
pub mod skills;
mod spec;
pub mod terminal;
mod text;
mod text_file;
pub mod trust;
mod workspace;

pub use call::{AgentCall, Call, Question, QuestionOption, Todo, TodoStatus};
pub use environment::Environment;
pub use local::{Control, Display, LocalCall, Plan, Progress, Risk, Shell, Stream};
pub use media::{fit_image, sniff_media_type};
pub use outcome::{Exit, FileChange, Media, Outcome, Version};
pub use rules::{Rule, Verdict, judge};
pub use sandbox::{LAUNCH_SUBCOMMAND, Sandbox, SandboxMode, SandboxSettings, launch, shield_process};
pub use spec::{Spec, specs};
pub use workspace::{Workspace, plan_file};
