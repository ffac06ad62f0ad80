//! The handlers, one file for each kind of resource.

mod batches;
mod catalogue;
mod config;
mod conversation;
mod events;
mod export;
mod file_history;
mod files;
mod fs;
mod gui_store;
mod interactions;
mod mcp;
mod messages;
mod plans;
mod profile;
mod prompts;
mod providers;
mod remote_control;
mod search;
mod server;
mod sessions;
mod skills;
mod snapshot;
mod tasks;
mod terminals;
mod timeline;
mod tools;
mod vendor;
mod wait;
mod whoami;
mod workspaces;

use myelin_proto::{
    self as proto, GetSessionRequest, GetTimelineRequest, MAX_PAGE_TURNS, get_timeline_request::Cursor,
};
use serde::Serialize;
use utoipa::ToSchema;

use super::route::Route;
use crate::{access::Caller, error::Error};

pub(super) fn all() -> Vec<Route> {
    let groups = [
        server::routes,
        whoami::routes,
        workspaces::routes,
        sessions::routes,
        catalogue::routes,
        batches::routes,
        wait::routes,
        export::routes,
        profile::routes,
        prompts::routes,
        interactions::routes,
        messages::routes,
        search::routes,
        snapshot::routes,
        timeline::routes,
        events::routes,
        conversation::routes,
        plans::routes,
        tasks::routes,
        skills::routes,
        files::routes,
        fs::routes,
        terminals::routes,
        file_history::routes,
        config::routes,
        providers::routes,
        tools::routes,
        mcp::routes,
        gui_store::routes,
        remote_control::routes,
        vendor::routes,
    ];
    groups.into_iter().flat_map(|routes| routes()).collect()
}

#[derive(Serialize, ToSchema)]
struct Deleted {
    deleted: bool,
}

/// A `data` of null.
#[derive(Serialize, ToSchema)]
struct Nothing;

pub(super) async fn read_session(caller: &Caller, session_id: String) -> Result<proto::Session, Error> {
    let found = caller.engine.sessions().get_session(GetSessionRequest { session_id }).await?;
    Ok(found.into_inner().session.unwrap_or_default())
}

/// The session's agents, with their prompts and interactions that have not settled, and no turns.
async fn read_open_state(caller: &Caller, session_id: &str) -> Result<proto::SessionState, Error> {
    let request = GetTimelineRequest { session_id: session_id.to_owned(), ..Default::default() };
    Ok(caller.engine.sessions().get_timeline(request).await?.into_inner().state.unwrap_or_default())
}

/// Shows `visit` all of an agent's turns, a page at a time and oldest first.
async fn visit_turns(
    caller: &Caller,
    session_id: &str,
    agent_id: &str,
    mut visit: impl FnMut(&proto::AgentTimeline),
) -> Result<(), Error> {
    visit_pages(caller, session_id, agent_id, |page| {
        page.state.iter().filter_map(|state| state.agent(agent_id)).for_each(&mut visit);
    })
    .await
}

async fn visit_pages(
    caller: &Caller,
    session_id: &str,
    agent_id: &str,
    mut visit: impl FnMut(&proto::GetTimelineResponse),
) -> Result<(), Error> {
    let mut next = Some(0);
    while let Some(first) = next {
        let request = GetTimelineRequest {
            session_id: session_id.to_owned(),
            agent_id: Some(agent_id.to_owned()),
            page_size: MAX_PAGE_TURNS,
            cursor: Some(Cursor::FromTurn(first)),
            only_agent: true,
            ..GetTimelineRequest::default()
        };
        let page = caller.engine.sessions().get_timeline(request).await?.into_inner();
        let Some(timeline) = page.state.as_ref().and_then(|state| state.agent(agent_id)) else { break };
        visit(&page);
        next = timeline.turns.last().filter(|_| page.has_more).map(|last| last.number + 1);
    }
    Ok(())
}
