//! A session as a zip. It is made from the session's log alone, which holds no key, token or environment.

use axum::{
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use myelin_proto::SessionState;
use myelin_wire::{record::Header, render};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{read_open_state, visit_pages};
use crate::{
    access::{Caller, Need},
    dialect::v3::History,
    error::Error,
    model::Session,
    rest::{
        archive::Archive,
        extract::{Body, Path},
        openapi::Signature,
        route::{Output, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/api/v1/sessions/{session_id}/export", export)
            .needs(Need::Viewer)
            .summary("A zip of the session, its history and its wire.jsonl"),
    ]
}

/// The protocol's `web_log` and `desktop` ask for a client's logs to be packed too. Myelin packs none.
#[derive(Deserialize, ToSchema)]
struct ExportOptions {}

struct Export(Response);

impl IntoResponse for Export {
    fn into_response(self) -> Response {
        self.0
    }
}

impl Output for Result<Export, Error> {
    fn describe(signature: &mut Signature) {
        signature.gives_file = true;
    }
}

async fn export(
    caller: Caller,
    Path(session_id): Path<String>,
    _: Body<ExportOptions>,
) -> Result<Export, Error> {
    let state = read_open_state(&caller, &session_id).await?;
    // The session exists, and so its id needs no escaping.
    let disposition = format!("attachment; filename=\"{session_id}.zip\"");
    let headers = [(CONTENT_TYPE, "application/zip".to_owned()), (CONTENT_DISPOSITION, disposition)];
    Ok(Export((headers, Archive::stream(|archive| pack(archive, caller, state))).into_response()))
}

async fn pack(mut archive: Archive, caller: Caller, state: SessionState) -> Result<(), Error> {
    let session = state.session.unwrap_or_default();
    archive.begin("session.json");
    archive.line(&Session::from(&session));

    for agent_id in state.agents.iter().map(|agent| agent.id()) {
        archive.begin(&format!("history/{agent_id}.jsonl"));
        visit_pages(&caller, &session.id, agent_id, |page| {
            let history = History::of_turns(page, agent_id, !page.has_more);
            history.messages.iter().for_each(|message| archive.line(message));
        })
        .await?;
    }

    archive.begin("wire.jsonl");
    archive.line(&Header::default());
    render::records(caller.engine.transport(), &session.id)
        .await?
        .iter()
        .for_each(|record| archive.line(record));
    archive.finish()
}
