//! What each turn did to files.

use futures_util::TryStreamExt;
use myelin_proto::{
    DownloadFileRequest, ListFileChangesRequest, ListFileChangesResponse, list_file_changes_response::Entry,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::Error,
    rest::{
        download,
        extract::{Path, Query},
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/sessions/{session_id}/file-history/changes", changes)
            .needs(Need::Viewer)
            .summary("The files that a turn wrote or edited"),
        Route::get("/api/v1/sessions/{session_id}/file-history/content", content)
            .needs(Need::Viewer)
            .summary("One of those files, as it was before or after the turn"),
    ]
}

async fn read_changes(
    caller: &Caller,
    session_id: &str,
    turn: u32,
    path: Option<String>,
) -> Result<ListFileChangesResponse, Error> {
    let request = ListFileChangesRequest { session_id: session_id.to_owned(), turn, path };
    Ok(caller.engine.conversations().list_file_changes(request).await?.into_inner())
}

#[derive(Deserialize, ToSchema)]
struct ChangesQuery {
    turn_id: u32,
}

#[derive(Serialize, ToSchema)]
struct FileChanges {
    changes: Vec<FileChange>,
    /// The turn exists.
    recorded: bool,
}

#[derive(Serialize, ToSchema)]
struct FileChange {
    path: String,
    /// `added`, `modified` or `deleted`.
    status: &'static str,
    additions: u64,
    deletions: u64,
    binary: bool,
    /// It was too large to keep.
    oversize: bool,
}

impl From<Entry> for FileChange {
    fn from(Entry { change, additions, deletions, binary }: Entry) -> Self {
        let change = change.unwrap_or_default();
        let status = match (&change.before, &change.after) {
            (None, _) => "added",
            (_, None) => "deleted",
            _ => "modified",
        };
        let oversize = change.before.iter().chain(&change.after).any(|version| version.file_id.is_none());
        Self { path: change.path, status, additions, deletions, binary, oversize }
    }
}

async fn changes(
    caller: Caller,
    Path(session_id): Path<String>,
    Query(query): Query<ChangesQuery>,
) -> Outcome<FileChanges> {
    let found = read_changes(&caller, &session_id, query.turn_id, None).await?;
    Ok(Reply::new(FileChanges {
        changes: found.entries.into_iter().map(FileChange::from).collect(),
        recorded: found.turn_exists,
    }))
}

#[derive(Deserialize, ToSchema)]
struct ContentQuery {
    turn_id: u32,
    /// As the list of changes has it.
    path: String,
    #[serde(default)]
    phase: TurnPhase,
}

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum TurnPhase {
    #[default]
    Start,
    End,
}

#[derive(Serialize, ToSchema)]
struct FileContent {
    /// Null if the turn did not change the file.
    #[schema(required)]
    content: Option<FileVersion>,
}

#[derive(Serialize, ToSchema)]
struct FileVersion {
    /// Greater for a later turn or phase.
    version: u64,
    /// Absent if the file did not exist, was too large to keep, or is binary.
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    binary: bool,
}

async fn content(
    caller: Caller,
    Path(session_id): Path<String>,
    Query(query): Query<ContentQuery>,
) -> Outcome<FileContent> {
    let entries = read_changes(&caller, &session_id, query.turn_id, Some(query.path.clone())).await?.entries;
    let Some(change) =
        entries.into_iter().filter_map(|entry| entry.change).find(|change| change.path == query.path)
    else {
        return Ok(Reply::new(FileContent { content: None }));
    };
    let kept = match query.phase {
        TurnPhase::Start => change.before,
        TurnPhase::End => change.after,
    };
    let mut file = FileVersion {
        version: 2 * u64::from(query.turn_id) + query.phase as u64,
        content: None,
        binary: false,
    };
    if let Some(file_id) = kept.and_then(|kept| kept.file_id) {
        let request = DownloadFileRequest { session_id: Some(session_id), file_id, offset: 0, length: None };
        let bytes = download::open(&caller.engine, request).await?.1.try_concat().await?;
        file.binary = bytes.contains(&0);
        file.content = (!file.binary).then(|| String::from_utf8_lossy(&bytes).into_owned());
    }
    Ok(Reply::new(FileContent { content: Some(file) }))
}
