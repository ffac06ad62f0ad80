//! The plans that an agent has put up for review.

use myelin_proto::{
    self as proto, AgentTimeline, GetTimelineRequest, InteractionState, get_timeline_request::Cursor,
    interaction, tool_display,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::{Caller, Need},
    dialect::ids::Id,
    envelope::Reply,
    error::{Code, Error},
    model::PlanReview,
    rest::{
        extract::{Path, Query},
        fields::AgentId,
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/sessions/{session_id}/transcript/plan", list)
            .needs(Need::Viewer)
            .summary("An agent's plans and their reviews, oldest first"),
    ]
}

#[derive(Deserialize, ToSchema)]
struct PlanQuery {
    agent_id: AgentId,
    /// Only the plan of this call.
    tool_call_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct PlanList<'a> {
    agent_id: &'a str,
    plans: Vec<PlanItem<'a>>,
}

#[derive(Serialize, ToSchema)]
struct PlanItem<'a> {
    tool_call_id: &'a str,
    turn_id: Id<'static>,
    /// `interaction` if a person was asked, and otherwise `display`.
    source: &'static str,
    #[serde(flatten)]
    plan: PlanReview<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    review: Option<PlanVerdict<'a>>,
}

#[derive(Serialize, ToSchema)]
struct PlanVerdict<'a> {
    /// `pending`, `approved`, `rejected` or `cancelled`.
    state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    selected_option: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    feedback: Option<&'a str>,
}

impl<'a> From<&'a proto::Interaction> for PlanVerdict<'a> {
    fn from(asked: &'a proto::Interaction) -> Self {
        let response = match &asked.kind {
            Some(interaction::Kind::Approval(approval)) => approval.response.as_ref(),
            _ => None,
        };
        Self {
            state: match asked.state() {
                InteractionState::Pending => "pending",
                InteractionState::Approved => "approved",
                InteractionState::Rejected => "rejected",
                _ => "cancelled",
            },
            selected_option: response.and_then(|response| response.selected_label.as_deref()),
            feedback: response.and_then(|response| response.feedback.as_deref()),
        }
    }
}

/// What is kept of a page of turns.
struct Found {
    turn: u32,
    tool_call_id: String,
    plan: tool_display::PlanReview,
    review: Option<proto::Interaction>,
}

fn plans_in(timeline: &AgentTimeline) -> impl Iterator<Item = Found> {
    let steps = timeline.turns.iter().flat_map(|turn| &turn.steps);
    steps.flat_map(|step| step.tool_calls().map(|call| (step.turn, call))).filter_map(|(turn, call)| {
        let tool_display::Kind::PlanReview(plan) = call.plan.as_ref()?.display.as_ref()?.kind.as_ref()?
        else {
            return None;
        };
        let review = timeline.interactions.iter().find(|asked| Some(&asked.id) == call.approval_id.as_ref());
        Some(Found { turn, tool_call_id: call.id.clone(), plan: plan.clone(), review: review.cloned() })
    })
}

async fn list(
    caller: Caller,
    Path(session_id): Path<String>,
    Query(PlanQuery { agent_id: AgentId(agent_id), tool_call_id }): Query<PlanQuery>,
) -> Outcome<PlanList<'static>> {
    let mut found = Vec::new();
    let read = async |turn: Option<u32>| {
        let request = GetTimelineRequest {
            session_id: session_id.clone(),
            agent_id: Some(agent_id.clone()),
            page_size: turn.is_some().into(),
            cursor: turn.map(Cursor::FromTurn),
            ..GetTimelineRequest::default()
        };
        let state =
            caller.engine.sessions().get_timeline(request).await?.into_inner().state.unwrap_or_default();
        Ok::<_, Error>(state.agents.into_iter().find(|agent| agent.id() == agent_id).unwrap_or_default())
    };
    for turn in read(None).await?.plan_turns {
        found.extend(plans_in(&read(Some(turn)).await?));
    }
    if let Some(id) = tool_call_id {
        found.retain(|plan| plan.tool_call_id == id);
        if found.is_empty() {
            return Err(Error::new(Code::ToolCallNotFound, format!("no tool call {id:?} holds a plan")));
        }
    }
    let plans = found.iter().map(|found| PlanItem {
        tool_call_id: &found.tool_call_id,
        turn_id: Id::Turn(found.turn),
        source: if found.review.is_some() { "interaction" } else { "display" },
        plan: (&found.plan).into(),
        review: found.review.as_ref().map(PlanVerdict::from),
    });
    Ok(Reply::new(PlanList { agent_id: &agent_id, plans: plans.collect() }))
}
