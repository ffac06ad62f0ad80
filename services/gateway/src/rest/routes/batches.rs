//! Archiving and restoring many sessions at once.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use myelin_proto::{ArchiveSessionRequest, RestoreSessionRequest};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::Error,
    rest::{
        extract::Body,
        fields::Text,
        route::{Outcome, Route},
    },
};

const MAX_IDS: usize = 5000;
/// Those that are under way together share a commit.
const AT_ONCE: usize = 64;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/api/v2/sessions:archive", archive)
            .needs(Need::Operator)
            .summary("Archive several sessions"),
        Route::post("/api/v2/sessions:restore", restore)
            .needs(Need::Operator)
            .summary("Restore several sessions"),
    ]
}

#[derive(Deserialize, ToSchema)]
#[schema(as = v2::Batch)]
struct Batch {
    /// From 1 to 5,000 different ones.
    ids: Vec<Text>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v2::BatchReport)]
struct Report {
    results: Vec<Verdict>,
    succeeded: usize,
    failed: usize,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v2::BatchResult)]
struct Verdict {
    id: String,
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Failure>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v2::BatchError)]
struct Failure {
    code: u32,
    message: String,
}

async fn archive(caller: Caller, Body(batch): Body<Batch>) -> Outcome<Report> {
    change_all(&caller, batch, true).await
}

async fn restore(caller: Caller, Body(batch): Body<Batch>) -> Outcome<Report> {
    change_all(&caller, batch, false).await
}

async fn change_all(caller: &Caller, batch: Batch, archived: bool) -> Outcome<Report> {
    let mut seen = HashSet::new();
    let ids = batch.ids.into_iter().map(String::from).filter(|id| seen.insert(id.clone()));
    let ids: Vec<_> = ids.take(MAX_IDS + 1).collect();
    if !(1..=MAX_IDS).contains(&ids.len()) {
        return Err(Error::invalid("ids", format!("must hold 1 to {MAX_IDS} different ids")));
    }
    let results: Vec<_> =
        stream::iter(ids).map(|id| change(caller, id, archived)).buffered(AT_ONCE).collect().await;
    let succeeded = results.iter().filter(|result| result.ok).count();
    Ok(Reply::new(Report { succeeded, failed: results.len() - succeeded, results }))
}

async fn change(caller: &Caller, id: String, archived: bool) -> Verdict {
    let (mut sessions, session_id) = (caller.engine.sessions(), id.clone());
    let refusal = if archived {
        sessions.archive_session(ArchiveSessionRequest { session_id }).await.err()
    } else {
        sessions.restore_session(RestoreSessionRequest { session_id }).await.err()
    };
    let error = refusal.map(Error::from).map(|error| Failure { code: error.code(), message: error.message });
    Verdict { id, ok: error.is_none(), error }
}
