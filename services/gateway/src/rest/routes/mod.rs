//! The handlers, one file for each kind of resource.

mod interactions;
mod messages;
mod profile;
mod prompts;
mod server;
mod sessions;
mod snapshot;
mod timeline;
mod workspaces;

use myelin_proto::{self as proto, GetSessionRequest, GetTimelineRequest};

use super::route::Route;
use crate::{access::Caller, error::Error};

pub(super) fn all() -> Vec<Route> {
    let groups = [
        server::routes,
        workspaces::routes,
        sessions::routes,
        profile::routes,
        prompts::routes,
        interactions::routes,
        messages::routes,
        snapshot::routes,
        timeline::routes,
    ];
    groups.into_iter().flat_map(|routes| routes()).collect()
}

async fn read_session(caller: &Caller, session_id: String) -> Result<proto::Session, Error> {
    let found = caller.engine.sessions().get_session(GetSessionRequest { session_id }).await?;
    Ok(found.into_inner().session.unwrap_or_default())
}

/// The session's agents, with their prompts and interactions that have not settled, and no turns.
async fn read_open_state(caller: &Caller, session_id: &str) -> Result<proto::SessionState, Error> {
    let request = GetTimelineRequest { session_id: session_id.to_owned(), ..Default::default() };
    Ok(caller.engine.sessions().get_timeline(request).await?.into_inner().state.unwrap_or_default())
}
