//! WebSocket v3 and the history: flat messages, each of which replaces the entity with its id.

pub(crate) mod control;
mod entities;
mod history;
mod state;
mod stream;
mod system;
mod turns;
mod users;

use myelin_proto as proto;
use serde::Serialize;
use utoipa::ToSchema;

use self::{
    entities::{Interaction, Task},
    state::{AgentState, SessionState},
    system::System,
    turns::{Step, Text, ToolCall, Turn},
    users::User,
};
pub(crate) use self::{
    history::{Gap, History},
    stream::{catch_up, news, of_update, present},
};
use super::{ids::Id, words::ToolProgress};
use crate::model::{Config, Session, Time, Todo, Workspace};

#[derive(Serialize, ToSchema)]
#[schema(as = v3::Message)]
pub(crate) struct Message<'a> {
    #[serde(flatten)]
    body: Body<'a>,
    /// Absent from the messages that go to every connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<&'a str>,
    timestamp: i64,
}

impl Message<'_> {
    pub(crate) fn name(&self) -> &'static str {
        self.body.name()
    }
}

typed_objects! {
    #[schema(as = v3::Body)]
    enum Body<'a> in "snake_case" {
        "turn" => Turn(Turn<'a>),
        "user" => User(User<'a>),
        "step" => Step(Step<'a>),
        "assistant" => Assistant(Text<'a>),
        "assistant.delta" => AssistantDelta { message_id: Id<'a>, text: &'a str },
        "thinking" => Thinking(Text<'a>),
        "thinking.delta" => ThinkingDelta { message_id: Id<'a>, text: &'a str },
        "tool_call" => ToolCall(ToolCall<'a>),
        "tool_call.delta" => ToolCallDelta { tool_call_id: &'a str, input_text: &'a str },
        "tool.progress" => ToolProgress { tool_call_id: &'a str, progress: ToolProgress<'a> },
        "interaction" => Interaction(Interaction<'a>),
        "task" => Task(Task<'a>),
        "todo" => Todo { todo_id: &'static str, items: Vec<Todo<'a>>, updated_at: Time },
        "system" => System(System<'a>),
        "agent.state" => AgentState(AgentState<'a>),
        "session.state" => SessionState(SessionState<'a>),
        "session" => Session {
            subtype: &'static str,
            session: Session<'a>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            changed_fields: Vec<&'static str>,
        },
        "config" => Config { config: Config<'a>, changed_fields: &'a [String] },
        "config.warning" => ConfigWarning { warnings: Vec<&'a str> },
        "workspace" => Workspace { subtype: &'static str, workspace: Workspace<'a> },
    }
}

/// Makes the messages of one agent.
#[derive(Clone, Copy)]
struct Author<'a> {
    session_id: &'a str,
    agent_id: &'a str,
}

impl<'a> Author<'a> {
    fn new(state: &'a proto::SessionState, timeline: &'a proto::AgentTimeline) -> Self {
        Self { session_id: session_id(state), agent_id: timeline.id() }
    }

    fn says(self, timestamp: i64, body: Body<'a>) -> Message<'a> {
        Message { body, session_id: Some(self.session_id), agent_id: Some(self.agent_id), timestamp }
    }
}

fn session_id(state: &proto::SessionState) -> &str {
    state.session.as_ref().map_or("", |session| &session.id)
}
