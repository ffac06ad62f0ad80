//! Listing and answering approvals and questions.

use std::collections::BTreeMap;

use myelin_proto::{
    self as proto, AnswerQuestionRequest, ApprovalResponse, Interaction, QuestionResponse,
    ResolveApprovalRequest, SessionState,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::read_open_state;
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::Code,
    model::{Answer, ApprovalItem, QuestionItem, Time},
    rest::{
        extract::{Body, Path, Query},
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/sessions/{session_id}/approvals", approvals)
            .needs(Need::Viewer)
            .summary("List pending approvals"),
        Route::post("/api/v1/sessions/{session_id}/approvals/{approval_id}", decide)
            .needs(Need::Operator)
            .summary("Approve or reject a tool call"),
        Route::get("/api/v1/sessions/{session_id}/questions", questions)
            .needs(Need::Viewer)
            .summary("List pending questions"),
        Route::post("/api/v1/sessions/{session_id}/questions/{question_id}", answer)
            .needs(Need::Operator)
            .summary("Answer a question"),
        Route::post("/api/v1/sessions/{session_id}/questions/{question_id}:dismiss", dismiss)
            .needs(Need::Operator)
            .summary("Decline to answer a question; success has the code 40909"),
    ]
}

/// The pending interactions that `item` knows how to show, oldest first.
pub(super) fn pending<'a, T>(
    session_id: &'a str,
    state: &'a SessionState,
    item: fn(&'a str, &'a Interaction) -> Option<T>,
) -> Vec<T> {
    let mut pending: Vec<_> = state.pending_interactions().collect();
    pending.sort_by_key(|interaction| interaction.position);
    pending.into_iter().filter_map(|interaction| item(session_id, interaction)).collect()
}

#[derive(Deserialize, ToSchema)]
struct InteractionFilter {
    status: ListedStatus,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum ListedStatus {
    Pending,
}

#[derive(Serialize, ToSchema)]
struct ApprovalList<'a> {
    items: Vec<ApprovalItem<'a>>,
}

async fn approvals(
    caller: Caller,
    Path(session_id): Path<String>,
    Query(InteractionFilter { status: ListedStatus::Pending }): Query<InteractionFilter>,
) -> Outcome<ApprovalList<'static>> {
    let state = read_open_state(&caller, &session_id).await?;
    Ok(Reply::new(ApprovalList { items: pending(&session_id, &state, ApprovalItem::new) }))
}

#[derive(Serialize, ToSchema)]
struct QuestionList<'a> {
    items: Vec<QuestionItem<'a>>,
}

async fn questions(
    caller: Caller,
    Path(session_id): Path<String>,
    Query(InteractionFilter { status: ListedStatus::Pending }): Query<InteractionFilter>,
) -> Outcome<QuestionList<'static>> {
    let state = read_open_state(&caller, &session_id).await?;
    Ok(Reply::new(QuestionList { items: pending(&session_id, &state, QuestionItem::new) }))
}

#[derive(Serialize, ToSchema)]
struct Resolved {
    resolved: bool,
    resolved_at: Time,
    /// The name of the credential that answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    resolved_by: Option<String>,
}

impl From<Interaction> for Resolved {
    fn from(settled: Interaction) -> Self {
        Self { resolved: true, resolved_at: Time(settled.settled_at_ms()), resolved_by: settled.settled_by }
    }
}

#[derive(Deserialize, ToSchema)]
struct NewDecision {
    #[schema(inline)]
    decision: Decision,
    #[schema(inline)]
    scope: Option<Scope>,
    /// Reaches the model.
    feedback: Option<String>,
    selected_label: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Decision {
    Approved,
    Rejected,
    Cancelled,
}

/// Lets the same call through for the rest of the session.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Scope {
    Session,
}

async fn decide(
    caller: Caller,
    Path((session_id, approval_id)): Path<(String, String)>,
    Body(new): Body<NewDecision>,
) -> Outcome<Resolved> {
    let decision = match new.decision {
        Decision::Approved => proto::Decision::Approved,
        Decision::Rejected => proto::Decision::Rejected,
        Decision::Cancelled => proto::Decision::Cancelled,
    };
    let response = Some(ApprovalResponse {
        end_turn: false,
        decision: decision.into(),
        for_session: new.scope.is_some(),
        feedback: new.feedback,
        selected_label: new.selected_label,
    });
    let request = ResolveApprovalRequest { session_id, approval_id, response };
    let settled = caller.engine.sessions().resolve_approval(request).await?.into_inner();
    Ok(Reply::new(settled.interaction.unwrap_or_default().into()))
}

#[derive(Deserialize, ToSchema)]
struct NewAnswers {
    /// By the id of each question.
    answers: BTreeMap<String, Answer>,
    #[schema(inline)]
    method: Option<InputMethod>,
    note: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum InputMethod {
    Enter,
    Space,
    NumberKey,
    Click,
}

async fn answer(
    caller: Caller,
    Path((session_id, question_id)): Path<(String, String)>,
    Body(new): Body<NewAnswers>,
) -> Outcome<Resolved> {
    let method = new.method.map(|method| match method {
        InputMethod::Enter => "enter",
        InputMethod::Space => "space",
        InputMethod::NumberKey => "number_key",
        InputMethod::Click => "click",
    });
    let response = Some(QuestionResponse {
        answers: new.answers.into_iter().map(|(id, answer)| answer.into_proto(id)).collect(),
        method: method.map(String::from),
        note: new.note,
    });
    let request = AnswerQuestionRequest { session_id, question_id, response };
    let settled = caller.engine.sessions().answer_question(request).await?.into_inner();
    Ok(Reply::new(settled.interaction.unwrap_or_default().into()))
}

#[derive(Serialize, ToSchema)]
struct Dismissed {
    dismissed: bool,
    dismissed_at: Time,
}

async fn dismiss(
    caller: Caller,
    Path((session_id, question_id)): Path<(String, String)>,
) -> Outcome<Dismissed> {
    let request = AnswerQuestionRequest { session_id, question_id, response: None };
    let settled = caller.engine.sessions().answer_question(request).await?.into_inner();
    let dismissed_at = Time(settled.interaction.unwrap_or_default().settled_at_ms());
    Ok(Reply::with_code(Code::Dismissed, "question dismissed", Dismissed { dismissed: true, dismissed_at }))
}
