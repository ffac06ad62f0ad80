//! Finding files by name and by content.

use std::time::Instant;

use myelin_proto::{FindHostPathsRequest, FindPathsRequest, GrepRequest, PathFilter, PathMatches, PathQuery};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Kind, name_of, strings};
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::Error,
    rest::{
        extract::{Body, Path},
        fields::Text,
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    let routes = [
        Route::post("/api/v1/sessions/{session_id}/fs:search", search).summary("Find paths by name"),
        Route::post("/api/v1/sessions/{session_id}/fs:grep", grep).summary("Find lines in files"),
        Route::post("/api/v1/workspace/fs:search", search_workspace)
            .summary("Find a workspace's paths by name"),
        Route::post("/api/v1/workspace/fs:suggest", suggest).summary("Complete a path in a workspace"),
        Route::post("/api/v1/fs:suggest", suggest_in_roots)
            .summary("Complete a path in several folders; those that are no workspace are for admins"),
    ];
    routes.map(|route| route.needs(Need::Operator)).into()
}

#[derive(Deserialize, ToSchema)]
#[schema(as = fs::FindRequest)]
struct FindRequest {
    /// Its characters must occur in a path in this order. Empty, it lists the root.
    query: String,
    /// From 1 to 200. The default is 50.
    limit: Option<u32>,
    /// The default is true for a search, and false for a suggestion.
    show_hidden: Option<bool>,
    follow_gitignore: Option<bool>,
    include_globs: Option<Vec<String>>,
    exclude_globs: Option<Vec<String>>,
    /// An id or a root. The routes under `/workspace` need it.
    workspace: Option<Text>,
    /// At most 32. `/fs:suggest` needs them.
    roots: Option<Vec<Text>>,
}

impl FindRequest {
    fn into_query(self, is_search: bool) -> Option<PathQuery> {
        let filter = PathFilter {
            include_hidden: self.show_hidden.unwrap_or(is_search && !self.query.is_empty()),
            include_ignored: self.follow_gitignore == Some(false),
            include_globs: self.include_globs.unwrap_or_default(),
            exclude_globs: self.exclude_globs.unwrap_or_default(),
        };
        Some(PathQuery { text: self.query, filter: Some(filter), limit: self.limit })
    }

    fn take_workspace(&mut self) -> Result<Vec<String>, Error> {
        Ok(vec![self.workspace.take().ok_or_else(|| Error::invalid("workspace", "is required"))?.into()])
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::Found)]
struct Found {
    items: Vec<Match>,
    truncated: bool,
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::Match)]
struct Match {
    path: String,
    name: String,
    kind: Kind,
    score: f64,
    /// In `path`, in UTF-16 code units.
    match_positions: Vec<u32>,
}

fn reply(found: Option<PathMatches>) -> Outcome<Found> {
    let PathMatches { matches, truncated } = found.unwrap_or_default();
    let items = matches.into_iter().map(|found| Match {
        name: name_of(&found.path),
        kind: found.kind().into(),
        path: found.path,
        score: found.score,
        match_positions: found.positions,
    });
    Ok(Reply::new(Found { items: items.collect(), truncated }))
}

async fn search(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(request): Body<FindRequest>,
) -> Outcome<Found> {
    let request = FindPathsRequest { session_id, query: request.into_query(true) };
    reply(caller.engine.project().find_paths(request).await?.into_inner().found)
}

async fn find_in(caller: Caller, roots: Vec<String>, query: Option<PathQuery>) -> Outcome<Found> {
    reply(
        caller.engine.host().find_host_paths(FindHostPathsRequest { roots, query }).await?.into_inner().found,
    )
}

async fn search_workspace(caller: Caller, Body(mut request): Body<FindRequest>) -> Outcome<Found> {
    find_in(caller, request.take_workspace()?, request.into_query(true)).await
}

async fn suggest(caller: Caller, Body(mut request): Body<FindRequest>) -> Outcome<Found> {
    find_in(caller, request.take_workspace()?, request.into_query(false)).await
}

async fn suggest_in_roots(caller: Caller, Body(mut request): Body<FindRequest>) -> Outcome<Found> {
    find_in(caller, strings("roots", request.roots.take().unwrap_or_default())?, request.into_query(false))
        .await
}

#[derive(Deserialize, ToSchema)]
#[schema(as = fs::GrepRequest)]
struct Grep {
    pattern: Text,
    /// Reads the pattern in ripgrep's syntax. Otherwise it is plain text.
    regex: Option<bool>,
    /// The default is true.
    case_sensitive: Option<bool>,
    follow_gitignore: Option<bool>,
    include_globs: Option<Vec<String>>,
    exclude_globs: Option<Vec<String>>,
    max_files: Option<u32>,
    max_matches_per_file: Option<u32>,
    max_total_matches: Option<u32>,
    /// At most 10. The default is 2.
    context_lines: Option<u32>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::Grepped)]
struct Grepped {
    files: Vec<FileMatches>,
    files_scanned: u32,
    truncated: bool,
    elapsed_ms: u64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::FileMatches)]
struct FileMatches {
    path: String,
    matches: Vec<LineMatch>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::LineMatch)]
struct LineMatch {
    line: u64,
    col: u32,
    text: String,
    before: Vec<String>,
    after: Vec<String>,
}

async fn grep(caller: Caller, Path(session_id): Path<String>, Body(grep): Body<Grep>) -> Outcome<Grepped> {
    let filter = PathFilter {
        include_hidden: true,
        include_ignored: grep.follow_gitignore == Some(false),
        include_globs: grep.include_globs.unwrap_or_default(),
        exclude_globs: grep.exclude_globs.unwrap_or_default(),
    };
    let request = GrepRequest {
        session_id,
        pattern: grep.pattern.into(),
        is_regex: grep.regex == Some(true),
        ignore_case: grep.case_sensitive == Some(false),
        filter: Some(filter),
        max_files: grep.max_files,
        max_matches_per_file: grep.max_matches_per_file,
        max_total_matches: grep.max_total_matches,
        context_lines: grep.context_lines.unwrap_or(2),
    };
    let start = Instant::now();
    let found = caller.engine.project().grep(request).await?.into_inner();
    let files = found.files.into_iter().map(|file| {
        let matches = file.matches.into_iter().map(|found| LineMatch {
            line: found.line,
            col: found.column,
            text: found.text,
            before: found.before,
            after: found.after,
        });
        FileMatches { path: file.path, matches: matches.collect() }
    });
    Ok(Reply::new(Grepped {
        files: files.collect(),
        files_scanned: found.files_scanned,
        truncated: found.truncated,
        elapsed_ms: start.elapsed().as_millis() as u64,
    }))
}
