//! An agent's timeline, in the transcript's dialect and in that of v3.

use std::sync::Arc;

use axum::extract::State;
use myelin_proto::{GetTimelineRequest, ListBatchesRequest, MAX_PAGE_TURNS, get_timeline_request::Cursor};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{read_open_state, visit_turns};
use crate::{
    access::{Caller, Need},
    dialect::{
        ids::{parse_step, parse_turn},
        transcript::{Attachment, OpsPage, Page, UserMessage},
        v3::History,
    },
    envelope::{Rendered, Reply},
    rest::{
        App,
        extract::{Path, Query},
        fields::{self, AgentId, Text},
        route::{Outcome, Route},
    },
};

const DEFAULT_TRANSCRIPT_PAGE: u32 = 20;
const MAX_TRANSCRIPT_PAGE: u32 = 100;
const DEFAULT_HISTORY_PAGE: u32 = 50;
const MAX_HISTORY_PAGE: u32 = 500;

/// Stands for a cursor that is not even an id. Like any turn that does not exist, it gives an empty page.
const NO_SUCH_TURN: u32 = u32::MAX;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/sessions/{session_id}/transcript", transcript)
            .needs(Need::Viewer)
            .summary("A page of an agent's turns"),
        Route::get("/api/v1/sessions/{session_id}/transcript/ops", ops)
            .needs(Need::Viewer)
            .summary("An agent's batches of changes since a given one"),
        Route::get("/api/v1/sessions/{session_id}/transcript/user-messages", user_messages)
            .needs(Need::Viewer)
            .summary("The prompt of every turn"),
        Route::get("/api/v1/sessions/{session_id}/history", history)
            .needs(Need::Viewer)
            .summary("A page of an agent's v3 messages"),
    ]
}

fn turn_of(id: Text) -> u32 {
    parse_turn(&String::from(id)).unwrap_or(NO_SUCH_TURN)
}

fn page_request(session_id: &str, agent_id: &str, turns: u32, cursor: Option<Cursor>) -> GetTimelineRequest {
    GetTimelineRequest {
        session_id: session_id.to_owned(),
        agent_id: Some(agent_id.to_owned()),
        page_size: turns.min(MAX_PAGE_TURNS),
        cursor,
        ..GetTimelineRequest::default()
    }
}

#[derive(Deserialize, ToSchema)]
struct TranscriptQuery {
    agent_id: AgentId,
    before_turn: Option<Text>,
    after_turn: Option<Text>,
    #[schema(minimum = 1, maximum = 100, default = 20)]
    page_size: Option<u32>,
}

async fn transcript(
    State(app): State<Arc<App>>,
    caller: Caller,
    Path(session_id): Path<String>,
    Query(query): Query<TranscriptQuery>,
) -> Outcome<Page<'static>> {
    fields::one_cursor(("before_turn", &query.before_turn), ("after_turn", &query.after_turn))?;
    let turns = fields::page_size(query.page_size, MAX_TRANSCRIPT_PAGE)?.unwrap_or(DEFAULT_TRANSCRIPT_PAGE);
    let before = query.before_turn.map(|id| Cursor::BeforeTurn(turn_of(id)));
    let after = query.after_turn.map(|id| Cursor::FromTurn(turn_of(id).saturating_add(1)));
    let AgentId(agent_id) = query.agent_id;
    let request = page_request(&session_id, &agent_id, turns, before.or(after));
    let request = GetTimelineRequest { include_recent: true, ..request };
    app.recent_pages.reply(&caller, request, |page| Rendered::new(Page::new(page, &agent_id))).await
}

#[derive(Deserialize, ToSchema)]
struct OpsQuery {
    agent_id: AgentId,
    since_seq: u64,
}

async fn ops(
    caller: Caller,
    Path(session_id): Path<String>,
    Query(OpsQuery { agent_id: AgentId(agent_id), since_seq }): Query<OpsQuery>,
) -> Outcome<OpsPage<'static>> {
    let request = ListBatchesRequest {
        session_id: session_id.clone(),
        agent_id: agent_id.clone(),
        after_batch: since_seq,
    };
    let batches = caller.engine.sessions().list_batches(request).await?.into_inner();
    Ok(Reply::new(OpsPage::new(&session_id, &agent_id, &batches)))
}

#[derive(Deserialize, ToSchema)]
struct UserMessagesQuery {
    /// The default is every agent.
    agent_id: Option<AgentId>,
}

#[derive(Serialize, ToSchema)]
struct UserMessageList {
    agents: Vec<AgentUserMessages>,
}

#[derive(Serialize, ToSchema)]
struct AgentUserMessages {
    agent_id: String,
    messages: Vec<UserMessage>,
    attachments: Vec<Attachment>,
}

async fn user_messages(
    caller: Caller,
    Path(session_id): Path<String>,
    Query(query): Query<UserMessagesQuery>,
) -> Outcome<UserMessageList> {
    let agent_ids = match query.agent_id {
        Some(AgentId(id)) => vec![id],
        None => {
            let state = read_open_state(&caller, &session_id).await?;
            state.agents.iter().map(|timeline| timeline.id().to_owned()).collect()
        }
    };
    let mut agents = Vec::new();
    for agent_id in agent_ids {
        let (mut messages, mut attachments) = (Vec::new(), Vec::new());
        visit_turns(&caller, &session_id, &agent_id, |page| {
            messages.extend(page.turns.iter().filter(|turn| turn.notice.is_none()).map(UserMessage::new));
            attachments.extend(page.turns.iter().flat_map(Attachment::of_turn));
        })
        .await?;
        agents.push(AgentUserMessages { agent_id, messages, attachments });
    }
    Ok(Reply::new(UserMessageList { agents }))
}

#[derive(Deserialize, ToSchema)]
struct HistoryQuery {
    /// The default is `main`.
    agent_id: Option<AgentId>,
    before_turn: Option<Text>,
    after_step: Option<Text>,
    /// In messages with `after_step`, and otherwise in turns. More than 200 counts as 200.
    #[schema(minimum = 1, maximum = 500, default = 50)]
    page_size: Option<u32>,
}

async fn history(
    State(app): State<Arc<App>>,
    caller: Caller,
    Path(session_id): Path<String>,
    Query(query): Query<HistoryQuery>,
) -> Outcome<History<'static>> {
    fields::one_cursor(("before_turn", &query.before_turn), ("after_step", &query.after_step))?;
    let size = fields::page_size(query.page_size, MAX_HISTORY_PAGE)?.unwrap_or(DEFAULT_HISTORY_PAGE);
    let size = size.min(MAX_PAGE_TURNS);
    let AgentId(agent_id) = query.agent_id.unwrap_or_default();

    if let Some(id) = query.after_step {
        let (turn, step) = parse_step(&String::from(id)).unwrap_or((NO_SUCH_TURN, 0));
        // The cursor's turn may add nothing, and each later one adds at least two messages.
        let request = page_request(&session_id, &agent_id, 2 + size / 2, Some(Cursor::FromTurn(turn)));
        let page = caller.engine.sessions().get_timeline(request).await?.into_inner();
        return Ok(Reply::new(History::after_step(&page, &agent_id, turn, step, size as usize)));
    }
    let cursor = query.before_turn.map(|id| Cursor::BeforeTurn(turn_of(id)));
    let (request, is_newest) = (page_request(&session_id, &agent_id, size, cursor), cursor.is_none());
    app.recent_pages
        .reply(&caller, request, |page| Rendered::new(History::of_turns(page, &agent_id, is_newest)))
        .await
}
