//! Search over every session's messages, which the indexer answers.

use std::sync::Arc;

use axum::extract::State;
use myelin_proto::{
    self as proto, ApiError, ErrorReason, PassageRole, SearchCutoff, SearchMode, SearchOrder, SearchRequest,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::{Caller, Need},
    dialect::ids::Id,
    envelope::Reply,
    rest::{
        App,
        extract::Body,
        fields::{self, Text},
        route::{Outcome, Route},
    },
};

const MAX_PAGE: u32 = 50;

pub(super) fn routes() -> Vec<Route> {
    vec![Route::post("/api/v1/search", search).needs(Need::Viewer).summary("Search messages and titles")]
}

#[derive(Deserialize, ToSchema)]
struct SearchQuery {
    query: Text,
    mode: Option<Matching>,
    op: Option<TermOperator>,
    container: Option<SearchContainer>,
    /// `tool` needs `include_tool_calls`.
    role: Option<HitRole>,
    /// Milliseconds since the Unix epoch. Both bounds are inclusive.
    start_time: Option<i64>,
    end_time: Option<i64>,
    /// Search the commands and paths of tool calls too.
    include_tool_calls: Option<bool>,
    sort: Option<SearchSort>,
    #[schema(minimum = 1, maximum = 50, default = 20)]
    page_size: Option<u32>,
    page_token: Option<Text>,
}

#[derive(Default, Deserialize, ToSchema)]
struct SearchContainer {
    session_id: Option<Text>,
    agent_id: Option<Text>,
    workspace_id: Option<Text>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Matching {
    Terms,
    Literal,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
enum TermOperator {
    And,
    Or,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum SearchSort {
    Score,
    TimeDesc,
    TimeAsc,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum HitRole {
    User,
    Assistant,
    Title,
    Tool,
}

impl From<SearchQuery> for SearchRequest {
    fn from(query: SearchQuery) -> Self {
        let mode = match (query.mode, query.op) {
            (Some(Matching::Literal), _) => SearchMode::Literal,
            (_, Some(TermOperator::Or)) => SearchMode::AnyTerm,
            _ => SearchMode::AllTerms,
        };
        let role = query.role.map_or(PassageRole::Unspecified, |role| match role {
            HitRole::User => PassageRole::User,
            HitRole::Assistant => PassageRole::Assistant,
            HitRole::Title => PassageRole::Title,
            HitRole::Tool => PassageRole::Tool,
        });
        let order = match query.sort {
            None | Some(SearchSort::Score) => SearchOrder::Score,
            Some(SearchSort::TimeDesc) => SearchOrder::Newest,
            Some(SearchSort::TimeAsc) => SearchOrder::Oldest,
        };
        let container = query.container.unwrap_or_default();
        Self {
            query: query.query.into(),
            mode: mode.into(),
            session_id: container.session_id.map(String::from),
            agent_id: container.agent_id.map(String::from),
            workspace_id: container.workspace_id.map(String::from),
            role: role.into(),
            start_ms: query.start_time,
            end_ms: query.end_time,
            include_tool_calls: query.include_tool_calls.unwrap_or(false),
            order: order.into(),
            page_size: query.page_size.unwrap_or(0),
            page_token: query.page_token.map(String::from).unwrap_or_default(),
        }
    }
}

#[derive(Serialize, ToSchema)]
struct SearchPage {
    items: Vec<SearchHit>,
    has_more: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    page_token: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    incomplete: Option<SearchBudget>,
    index_state: IndexState,
    source: SearchSource,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum SearchBudget {
    CandidateCap,
    Deadline,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum SearchSource {
    Live,
    Index,
}

#[derive(Serialize, ToSchema)]
struct SearchHit {
    session_id: String,
    workspace_id: String,
    session_title: String,
    agent_id: String,
    role: HitRole,
    snippet: String,
    time: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    step_id: Option<String>,
    score: f32,
}

impl From<proto::SearchHit> for SearchHit {
    fn from(hit: proto::SearchHit) -> Self {
        Self {
            role: match hit.role() {
                PassageRole::Unspecified | PassageRole::User => HitRole::User,
                PassageRole::Assistant => HitRole::Assistant,
                PassageRole::Title => HitRole::Title,
                PassageRole::Tool => HitRole::Tool,
            },
            session_id: hit.session_id,
            workspace_id: hit.workspace_id,
            session_title: hit.session_title,
            agent_id: hit.agent_id,
            snippet: hit.snippet,
            time: hit.at_ms,
            turn: hit.turn,
            step_id: hit.turn.zip(hit.step).map(|(turn, step)| Id::Step(turn, step).to_string()),
            score: hit.score,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct IndexState {
    state: IndexPhase,
    indexed_sessions: u64,
    total_sessions: u64,
    documents: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stale: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    degraded: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum IndexPhase {
    Building,
    Ready,
}

impl From<proto::IndexState> for IndexState {
    fn from(state: proto::IndexState) -> Self {
        let proto::IndexState { building, indexed_sessions, total_sessions, documents, stale, degraded } =
            state;
        let state = if building { IndexPhase::Building } else { IndexPhase::Ready };
        Self { state, indexed_sessions, total_sessions, documents, stale, degraded }
    }
}

async fn search(
    caller: Caller,
    State(app): State<Arc<App>>,
    Body(query): Body<SearchQuery>,
) -> Outcome<SearchPage> {
    fields::page_size(query.page_size, MAX_PAGE)?;
    let found = caller.engine.search(&app.indexer).search(SearchRequest::from(query)).await;
    let found = found.map_err(ApiError::from).map_err(|error| match error.reason {
        ErrorReason::Unavailable => ApiError::new(error.reason, format!("search is unavailable: {error}")),
        _ => error,
    });
    let found = found?.into_inner();
    Ok(Reply::new(SearchPage {
        incomplete: match found.cutoff() {
            SearchCutoff::Unspecified => None,
            SearchCutoff::Candidates => Some(SearchBudget::CandidateCap),
            SearchCutoff::Deadline => Some(SearchBudget::Deadline),
        },
        items: found.hits.into_iter().map(SearchHit::from).collect(),
        has_more: !found.next_page_token.is_empty(),
        page_token: found.next_page_token,
        index_state: found.index.unwrap_or_default().into(),
        source: if found.live { SearchSource::Live } else { SearchSource::Index },
    }))
}
