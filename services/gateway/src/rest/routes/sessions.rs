//! Creating, copying, listing, archiving and deleting sessions.

use std::collections::HashSet;

use myelin_proto::{
    ArchiveSessionRequest, CreateSessionRequest, DeleteSessionRequest, ForkRequest, ListSessionsRequest,
    RestoreSessionRequest,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Deleted,
    profile::{self, AgentConfigPatch},
    read_session,
};
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::Error,
    model::Session,
    rest::{
        extract::{Body, Path, Query},
        fields::{self, Metadata, Text},
        route::{Outcome, Route},
    },
};

const MAX_PAGE: u32 = 100;
const ARCHIVE_PAGE: u32 = 20;
const ENGINE_PAGE: u32 = 1000;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/api/v1/sessions", create).needs(Need::Operator).summary("Create a session"),
        Route::get("/api/v1/sessions", list).needs(Need::Viewer).summary("List sessions, newest first"),
        Route::get("/api/v1/sessions/{session_id}", profile::read)
            .needs(Need::Viewer)
            .summary("Get a session"),
        Route::post("/api/v1/sessions/{session_id}:archive", archive)
            .needs(Need::Operator)
            .summary("Abort a session's prompts and hide it"),
        Route::post("/api/v1/sessions/{session_id}:restore", restore)
            .needs(Need::Operator)
            .summary("Bring back an archived session"),
        Route::post("/api/v1/sessions/{session_id}:delete", delete)
            .needs(Need::Operator)
            .summary("Remove a session with its history and files"),
        Route::post("/api/v1/sessions/{session_id}:fork", fork)
            .needs(Need::Operator)
            .summary("Copy the conversation into a new session"),
        Route::post("/api/v1/sessions/{session_id}/children", create_child)
            .needs(Need::Operator)
            .summary("Make a fork that is listed under this session"),
        Route::get("/api/v1/sessions/{session_id}/children", list_children)
            .needs(Need::Viewer)
            .summary("List a session's children, newest first"),
    ]
}

/// It needs `metadata.cwd` or `workspace_id`.
#[derive(Deserialize, ToSchema)]
struct NewSession {
    title: Option<Text>,
    metadata: Option<Metadata>,
    workspace_id: Option<Text>,
    agent_config: Option<AgentConfigPatch>,
}

async fn create(caller: Caller, Body(new): Body<NewSession>) -> Outcome<Session<'static>> {
    let mut metadata = new.metadata.unwrap_or_default();
    let cwd = metadata.take_cwd()?;
    if cwd.is_none() && new.workspace_id.is_none() {
        return Err(Error::invalid("metadata.cwd", "is required unless workspace_id is given"));
    }
    let request = CreateSessionRequest {
        cwd,
        workspace_id: new.workspace_id.map(String::from),
        title: new.title.map(String::from),
        metadata_json: metadata.into_json(),
        settings: new.agent_config.map(AgentConfigPatch::into_settings).transpose()?,
        ..CreateSessionRequest::default()
    };
    let created = caller.engine.sessions().create_session(request).await.map_err(profile::locate_field)?;
    Ok(Reply::new(Session::from(&created.into_inner().session.unwrap_or_default())))
}

#[derive(Deserialize, ToSchema)]
struct SessionFilter {
    before_id: Option<Text>,
    after_id: Option<Text>,
    /// Without it, the page holds every match, 20 with `archived_only`, or 100 children.
    #[schema(minimum = 1, maximum = 100)]
    page_size: Option<u32>,
    workspace_id: Option<Text>,
    busy: Option<bool>,
    #[serde(default)]
    include_archive: bool,
    #[serde(default)]
    archived_only: bool,
    /// Leave out sessions that have had no prompt.
    #[serde(default)]
    exclude_empty: bool,
}

#[derive(Serialize, ToSchema)]
struct SessionPage<'a> {
    items: Vec<Session<'a>>,
    has_more: bool,
}

async fn list(caller: Caller, Query(filter): Query<SessionFilter>) -> Outcome<SessionPage<'static>> {
    list_under(caller, None, filter).await
}

async fn list_children(
    caller: Caller,
    Path(session_id): Path<String>,
    Query(mut filter): Query<SessionFilter>,
) -> Outcome<SessionPage<'static>> {
    let parent = read_session(&caller, session_id).await?;
    filter.page_size.get_or_insert(MAX_PAGE);
    list_under(caller, Some(parent.id), filter).await
}

async fn list_under(
    caller: Caller,
    parent_id: Option<String>,
    filter: SessionFilter,
) -> Outcome<SessionPage<'static>> {
    fields::one_cursor(("before_id", &filter.before_id), ("after_id", &filter.after_id))?;
    let limit =
        fields::page_size(filter.page_size, MAX_PAGE)?.or(filter.archived_only.then_some(ARCHIVE_PAGE));
    let mut request = ListSessionsRequest {
        page_size: limit.unwrap_or(ENGINE_PAGE),
        before_id: filter.before_id.map(String::from),
        after_id: filter.after_id.map(String::from),
        workspace_id: filter.workspace_id.map(String::from),
        archived: (filter.archived_only || !filter.include_archive).then_some(filter.archived_only),
        busy: filter.busy,
        has_prompt: filter.exclude_empty.then_some(true),
        parent_id,
    };
    let mut sessions = Vec::new();
    let has_more = loop {
        let page = caller.engine.sessions().list_sessions(request.clone()).await?.into_inner();
        request.before_id = page.sessions.last().map(|last| last.id.clone());
        sessions.extend(page.sessions);
        if limit.is_some() || !page.has_more {
            break page.has_more;
        }
    };
    // A cursor that is updated between two pages moves to the top, and the list starts over.
    let mut seen = HashSet::with_capacity(sessions.len());
    let items = sessions.iter().filter(|session| seen.insert(&session.id)).map(Session::from).collect();
    Ok(Reply::new(SessionPage { items, has_more }))
}

#[derive(Serialize, ToSchema)]
struct Archived {
    archived: bool,
}

async fn archive(caller: Caller, Path(session_id): Path<String>) -> Outcome<Archived> {
    caller.engine.sessions().archive_session(ArchiveSessionRequest { session_id }).await?;
    Ok(Reply::new(Archived { archived: true }))
}

async fn restore(caller: Caller, Path(session_id): Path<String>) -> Outcome<Session<'static>> {
    let restored = caller.engine.sessions().restore_session(RestoreSessionRequest { session_id }).await?;
    Ok(Reply::new(Session::from(&restored.into_inner().session.unwrap_or_default())))
}

async fn delete(caller: Caller, Path(session_id): Path<String>) -> Outcome<Deleted> {
    caller.engine.sessions().delete_session(DeleteSessionRequest { session_id }).await?;
    Ok(Reply::new(Deleted { deleted: true }))
}

#[derive(Deserialize, ToSchema)]
struct NewFork {
    title: Option<Text>,
    /// Its keys replace those of the original.
    metadata: Option<Metadata>,
}

async fn fork(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(new): Body<NewFork>,
) -> Outcome<Session<'static>> {
    copy(caller, session_id, new, false).await
}

async fn create_child(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(new): Body<NewFork>,
) -> Outcome<Session<'static>> {
    copy(caller, session_id, new, true).await
}

async fn copy(caller: Caller, session_id: String, new: NewFork, as_child: bool) -> Outcome<Session<'static>> {
    let metadata_json = profile::metadata_patch(&caller, &session_id, new.metadata).await?;
    let request = ForkRequest { session_id, title: new.title.map(String::from), metadata_json, as_child };
    let forked = caller.engine.conversations().fork(request).await?;
    Ok(Reply::new(Session::from(&forked.into_inner().session.unwrap_or_default())))
}
