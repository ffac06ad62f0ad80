//! The agent's built-in tools, and the sandbox that keeps them away from the server's secrets.
//!
//! A model's call goes through three steps: [`Call::parse`] checks its arguments, [`LocalCall::plan`] says
//! what it would do so that the caller can decide whether to ask, and [`LocalCall::run`] does it.

mod call;
mod environment;
mod files;
mod guard;
mod local;
mod sandbox;
mod shell;
mod spec;
mod text;
mod workspace;

pub use call::{AgentCall, Call, Question, QuestionOption, Todo, TodoStatus};
pub use environment::Environment;
pub use local::{Control, Display, LocalCall, Outcome, Plan, Progress, Risk, Stream};
pub use sandbox::{LAUNCH_SUBCOMMAND, Sandbox, SandboxMode, SandboxSettings, launch, shield_process};
pub use spec::{Spec, specs};
pub use workspace::Workspace;
