//! Usage, retries and an agent's status in the camel case that v1 events and the transcript share.

use std::collections::BTreeMap;

use myelin_proto::{self as proto, phase};
use serde::Serialize;
use utoipa::ToSchema;

use super::{ids::Id, words::failure_code};
use crate::model::{PermissionMode, TurnReason, non_empty};

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TokenUsage {
    input_other: u64,
    output: u64,
    input_cache_read: u64,
    input_cache_creation: u64,
}

impl From<proto::Usage> for TokenUsage {
    fn from(usage: proto::Usage) -> Self {
        Self {
            input_other: usage.input,
            output: usage.output,
            input_cache_read: usage.cache_read,
            input_cache_creation: usage.cache_write,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StepTiming {
    llm_first_token_latency_ms: u64,
    llm_stream_duration_ms: u64,
}

impl From<&proto::Reply> for StepTiming {
    fn from(reply: &proto::Reply) -> Self {
        Self { llm_first_token_latency_ms: reply.first_token_ms, llm_stream_duration_ms: reply.stream_ms }
    }
}

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StepRetry<'a> {
    pub failed_attempt: u32,
    pub next_attempt: u32,
    pub max_attempts: u32,
    pub delay_ms: u64,
    pub error_name: &'static str,
    pub error_message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_code: Option<u32>,
}

impl<'a> From<&'a proto::Retry> for StepRetry<'a> {
    fn from(retry: &'a proto::Retry) -> Self {
        let failure = retry.failure.as_ref();
        Self {
            failed_attempt: retry.failed_attempt,
            next_attempt: retry.failed_attempt.saturating_add(1),
            max_attempts: retry.max_attempts,
            delay_ms: retry.delay_ms,
            error_name: failure.map_or("", failure_code),
            error_message: failure.map_or("", |failure| &failure.message),
            status_code: failure.and_then(|failure| failure.http_status),
        }
    }
}

/// Clients merge this into what they have, so a field that was sent once is never left out later.
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AgentStatus<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking_effort: Option<&'a str>,
    permission: PermissionMode,
    plan_mode: bool,
    usage: AgentUsage<'a>,
    context_tokens: u64,
    /// 0 when it is not known.
    max_context_tokens: u64,
    phase: AgentPhase<'a>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct AgentUsage<'a> {
    by_model: BTreeMap<&'a str, TokenUsage>,
    current_turn: TokenUsage,
    total: TokenUsage,
}

/// In order of name, so that equal usage gives equal bytes.
pub(super) fn usage_by_model<U: From<proto::Usage>>(agent: &proto::Agent) -> BTreeMap<&str, U> {
    agent.usage_by_model.iter().map(|(model, usage)| (model.as_str(), U::from(*usage))).collect()
}

impl<'a> From<&'a proto::Agent> for AgentStatus<'a> {
    fn from(agent: &'a proto::Agent) -> Self {
        let settings = agent.settings.as_ref();
        Self {
            model: settings.and_then(|settings| non_empty(&settings.model)),
            thinking_effort: settings.and_then(|settings| non_empty(&settings.thinking)),
            permission: settings.map(|settings| settings.permission_mode().into()).unwrap_or_default(),
            plan_mode: settings.is_some_and(|settings| settings.plan_mode),
            usage: AgentUsage {
                by_model: usage_by_model(agent),
                current_turn: agent.turn_usage.unwrap_or_default().into(),
                total: agent.total_usage.unwrap_or_default().into(),
            },
            context_tokens: agent.context_tokens,
            max_context_tokens: settings.map_or(0, |settings| settings.max_context_tokens),
            phase: agent.phase.as_ref().and_then(AgentPhase::of).unwrap_or(AgentPhase::Idle),
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum AgentPhase<'a> {
    Idle,
    #[serde(rename_all = "camelCase")]
    Running {
        turn_id: u32,
        step: u32,
        step_id: Id<'a>,
        since: i64,
    },
    #[serde(rename_all = "camelCase")]
    ToolCall {
        turn_id: u32,
        step: u32,
        tool_call_id: &'a str,
        name: &'a str,
        since: i64,
    },
    #[serde(rename_all = "camelCase")]
    AwaitingApproval {
        turn_id: u32,
        step: u32,
        since: i64,
    },
    #[serde(rename_all = "camelCase")]
    Retrying {
        turn_id: u32,
        step: u32,
        step_id: Id<'a>,
        #[serde(flatten)]
        retry: StepRetry<'a>,
        since: i64,
    },
    #[serde(rename_all = "camelCase")]
    Ended {
        turn_id: u32,
        reason: TurnReason,
        duration_ms: u64,
        at: i64,
    },
}

impl<'a> AgentPhase<'a> {
    fn of(phase: &'a proto::Phase) -> Option<Self> {
        let (turn_id, step, since) = (phase.turn, phase.step, phase.since_ms);
        let step_id = Id::Step(turn_id, step);
        Some(match phase.kind.as_ref()? {
            phase::Kind::Thinking(_) => Self::Running { turn_id, step, step_id, since },
            phase::Kind::Acting(call) => Self::ToolCall {
                turn_id,
                step,
                tool_call_id: &call.tool_call_id,
                name: &call.tool_name,
                since,
            },
            phase::Kind::AwaitingApproval(_) => Self::AwaitingApproval { turn_id, step, since },
            phase::Kind::Retrying(retry) => {
                Self::Retrying { turn_id, step, step_id, retry: retry.into(), since }
            }
            phase::Kind::Ended(ended) => {
                let reason = TurnReason::of(ended.state())?;
                Self::Ended { turn_id, reason, duration_ms: ended.duration_ms, at: since }
            }
        })
    }
}
