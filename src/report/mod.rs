//! What a client shows of a turn: a [`Tracker`] turns a session into [`Report`]s, which are then written
//! for people by a [`Terminal`] or for programs by [`json`].

pub(crate) mod json;
mod notes;
mod plan;
pub(crate) mod printable;
mod terminal;
mod tracker;

use myelin_proto::{Question, ToolPlan, Usage};
use serde::Serialize;

pub(crate) use self::terminal::Terminal;
pub(crate) use self::tracker::Tracker;

/// One thing to show. Its serialised form is the output of `--json`, which `docs/cli.md` describes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Report {
    Submitted {
        session_id: String,
        prompt_id: String,
        queued: bool,
    },
    Step {
        agent: String,
        number: u32,
    },
    Text {
        agent: String,
        text: String,
    },
    Thinking {
        agent: String,
        text: String,
    },
    /// The step's text is void, and the next step asks the model again.
    Retry {
        agent: String,
        reason: String,
        delay_ms: u64,
    },
    ToolStarted {
        agent: String,
        id: String,
        name: String,
        #[serde(serialize_with = "json::embedded")]
        input: String,
        #[serde(rename = "action", serialize_with = "json::action")]
        plan: ToolPlan,
    },
    ToolOutput {
        agent: String,
        id: String,
        text: String,
    },
    ToolFinished {
        agent: String,
        id: String,
        name: String,
        output: String,
        is_error: bool,
    },
    Approval {
        agent: String,
        id: String,
        tool: String,
        #[serde(flatten, serialize_with = "json::plan")]
        plan: ToolPlan,
    },
    Question {
        agent: String,
        id: String,
        #[serde(flatten, serialize_with = "json::question")]
        question: Question,
    },
    /// An approval or question no longer waits.
    Settled {
        id: String,
        state: String,
        /// The credential that answered, if that was not this client.
        elsewhere_by: Option<String>,
    },
    Notice {
        message: String,
    },
    /// Something went wrong, and the turn goes on.
    Warning {
        agent: String,
        message: String,
    },
    Result(Outcome),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Outcome {
    pub(crate) status: Ending,
    pub(crate) session_id: Option<String>,
    /// The main agent's text in its last step.
    pub(crate) text: String,
    pub(crate) error: Option<String>,
    #[serde(serialize_with = "json::usage")]
    pub(crate) usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Completed,
    Failed,
    Cancelled,
    /// A hook refused the prompt.
    Blocked,
    /// The turn could not be started, or followed to its end.
    Error,
}

/// The last word of a protobuf enum value's name, in lower case: `ROLE_ADMIN` gives `admin`.
pub(crate) fn name_of(value: &str) -> String {
    value.rsplit('_').next().unwrap_or(value).to_ascii_lowercase()
}
