//! The messages that say what a session and its agents are doing.

use std::collections::BTreeMap;

use myelin_proto::{self as proto, phase};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Author, Body, Message};
use crate::{
    dialect::{status::usage_by_model, words::Modes},
    model::{PendingInteraction, PermissionMode, Time, non_empty},
};

#[derive(Serialize, ToSchema)]
#[schema(as = v3::Usage)]
pub(crate) struct Usage {
    input_other: u64,
    output: u64,
    input_cache_read: u64,
    input_cache_creation: u64,
}

impl From<proto::Usage> for Usage {
    fn from(usage: proto::Usage) -> Self {
        Self {
            input_other: usage.input,
            output: usage.output,
            input_cache_read: usage.cache_read,
            input_cache_creation: usage.cache_write,
        }
    }
}

/// The settings and the usage are the main agent's.
#[derive(Serialize, ToSchema)]
#[schema(as = v3::SessionState)]
pub(crate) struct SessionState<'a> {
    /// `idle`, `running` or `compacting`.
    status: &'static str,
    pending_interaction: PendingInteraction,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking_effort: Option<&'a str>,
    permission: PermissionMode,
    usage: UsageTotals<'a>,
    context_tokens: u64,
    /// 0 when it is not known.
    max_context_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    modes: Option<Modes>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::UsageTotals)]
struct UsageTotals<'a> {
    by_model: BTreeMap<&'a str, Usage>,
    current_turn: Usage,
    total: Usage,
}

pub(super) fn session_state<'a>(
    session_id: &'a str,
    activity: Option<proto::Activity>,
    main: Option<&'a proto::Agent>,
    timestamp: i64,
) -> Message<'a> {
    let activity = activity.unwrap_or_default();
    let settings = main.and_then(|agent| agent.settings.as_ref());
    let body = SessionState {
        status: match activity {
            proto::Activity { compacting: true, .. } => "compacting",
            proto::Activity { busy: true, .. } => "running",
            _ => "idle",
        },
        pending_interaction: activity.pending_interaction().into(),
        model: settings.and_then(|settings| non_empty(&settings.model)),
        thinking_effort: settings.and_then(|settings| non_empty(&settings.thinking)),
        permission: settings.map(|settings| settings.permission_mode().into()).unwrap_or_default(),
        usage: UsageTotals {
            by_model: main.map(usage_by_model).unwrap_or_default(),
            current_turn: main.and_then(|agent| agent.turn_usage).unwrap_or_default().into(),
            total: main.and_then(|agent| agent.total_usage).unwrap_or_default().into(),
        },
        context_tokens: main.map_or(0, |agent| agent.context_tokens),
        max_context_tokens: settings.map_or(0, |settings| settings.max_context_tokens),
        modes: main.map(Modes::of).filter(Modes::any_on),
    };
    Message { body: Body::SessionState(body), session_id: Some(session_id), agent_id: None, timestamp }
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::AgentState)]
pub(crate) struct AgentState<'a> {
    profile: Profile<'a>,
    origin: AgentOrigin<'a>,
    created_at: Time,
    #[serde(flatten)]
    course: Course,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::Profile)]
struct Profile<'a> {
    /// Empty for the main agent.
    kind: &'a str,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[schema(as = v3::AgentOrigin)]
enum AgentOrigin<'a> {
    Main,
    Btw,
    ToolAgent { tool_call_id: &'a str, parent_agent_id: &'a str },
}

/// Only a subagent ends.
#[derive(Serialize, ToSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
#[schema(as = v3::AgentCourse)]
enum Course {
    Idle,
    Running { turn: Doing },
    Completed { ended_at: Time },
    Failed { ended_at: Time },
    Interrupted { ended_at: Time },
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
#[schema(as = v3::Doing)]
enum Doing {
    Thinking,
    Acting,
    Retrying,
}

impl Course {
    fn of(agent: &proto::Agent) -> Option<Self> {
        let phase = agent.phase.as_ref()?;
        let ended_at = Time(phase.since_ms);
        Some(match phase.kind.as_ref()? {
            phase::Kind::Thinking(_) => Self::Running { turn: Doing::Thinking },
            phase::Kind::Acting(_) | phase::Kind::AwaitingApproval(_) => {
                Self::Running { turn: Doing::Acting }
            }
            phase::Kind::Retrying(_) => Self::Running { turn: Doing::Retrying },
            phase::Kind::Ended(_) if agent.delegation.is_none() => Self::Idle,
            phase::Kind::Ended(ended) => match ended.state() {
                proto::TurnState::Unspecified | proto::TurnState::Running => Self::Idle,
                proto::TurnState::Completed => Self::Completed { ended_at },
                proto::TurnState::Failed => Self::Failed { ended_at },
                proto::TurnState::Cancelled => Self::Interrupted { ended_at },
            },
        })
    }
}

impl<'a> Author<'a> {
    pub(super) fn agent_state(self, agent: &'a proto::Agent, at_ms: i64) -> Message<'a> {
        let delegation = agent.delegation.as_ref();
        let undelegated = if agent.branch.is_some() { AgentOrigin::Btw } else { AgentOrigin::Main };
        let body = AgentState {
            profile: Profile { kind: delegation.map_or("", |delegation| &delegation.profile) },
            origin: delegation.map_or(undelegated, |delegation| AgentOrigin::ToolAgent {
                tool_call_id: &delegation.tool_call_id,
                parent_agent_id: &delegation.parent_agent_id,
            }),
            created_at: Time(agent.created_at_ms),
            course: Course::of(agent).unwrap_or(Course::Idle),
        };
        self.says(at_ms, Body::AgentState(body))
    }
}
