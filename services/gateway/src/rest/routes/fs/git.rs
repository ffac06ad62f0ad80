//! What git says of a session's workspace.

use std::collections::{BTreeMap, HashMap};

use myelin_proto::{GetGitDiffRequest, GetGitStatusRequest, GitChange};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Nothing, OnePath};
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::{Code, Error},
    rest::{
        extract::{Body, Path},
        fields::Text,
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/api/v1/sessions/{session_id}/fs:git_status", status)
            .needs(Need::Operator)
            .summary("The branch, and what has changed since its last commit"),
        Route::post("/api/v1/sessions/{session_id}/fs:diff", diff)
            .needs(Need::Operator)
            .summary("How one file differs from the last commit"),
    ]
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = fs::GitChange)]
pub(super) enum Change {
    Modified,
    Added,
    Deleted,
    Renamed,
    Untracked,
    Conflicted,
}

/// By path. An untracked folder's ends in a slash.
#[derive(Default, Serialize, ToSchema)]
#[schema(as = fs::GitChanges)]
pub(super) struct Changes(BTreeMap<String, Change>);

impl Changes {
    fn new(changes: HashMap<String, i32>) -> Self {
        let word = |number| match GitChange::try_from(number).unwrap_or_default() {
            GitChange::Modified | GitChange::Unspecified => Change::Modified,
            GitChange::Added => Change::Added,
            GitChange::Deleted => Change::Deleted,
            GitChange::Renamed => Change::Renamed,
            GitChange::Untracked => Change::Untracked,
            GitChange::Conflicted => Change::Conflicted,
        };
        Self(changes.into_iter().map(|(path, number)| (path, word(number))).collect())
    }

    /// Outside git there are none.
    pub(super) async fn if_in_git(caller: &Caller, session_id: String) -> Result<Self, Error> {
        let request = GetGitStatusRequest { session_id, paths: Vec::new() };
        match caller.engine.project().get_git_status(request).await.map_err(Error::from) {
            Ok(status) => Ok(Self::new(status.into_inner().changes)),
            Err(error) if error.kind == Code::GitUnavailable => Ok(Self::default()),
            Err(error) => Err(error),
        }
    }

    /// Its own, or that of an untracked folder that it is in.
    pub(super) fn of(&self, path: &str) -> Option<Change> {
        let folder = format!("{path}/");
        let folders = folder.match_indices('/').map(|(slash, _)| &folder[..=slash]);
        [path].into_iter().chain(folders).find_map(|key| self.0.get(key).copied())
    }
}

#[derive(Deserialize, ToSchema)]
#[schema(as = fs::GitStatusRequest)]
struct StatusRequest {
    /// The default is the whole workspace.
    paths: Option<Vec<Text>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::GitStatus)]
struct Status {
    /// Empty when HEAD is detached.
    branch: String,
    ahead: u32,
    behind: u32,
    entries: Changes,
    additions: u64,
    deletions: u64,
    /// Always null: Myelin asks no hosting service.
    #[serde(rename = "pullRequest")]
    pull_request: Option<Nothing>,
}

async fn status(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(request): Body<StatusRequest>,
) -> Outcome<Status> {
    let paths = request.paths.into_iter().flatten().map(String::from).collect();
    let status =
        caller.engine.project().get_git_status(GetGitStatusRequest { session_id, paths }).await?.into_inner();
    Ok(Reply::new(Status {
        branch: status.branch.unwrap_or_default(),
        ahead: status.ahead,
        behind: status.behind,
        entries: Changes::new(status.changes),
        additions: status.additions,
        deletions: status.deletions,
        pull_request: None,
    }))
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::Diff)]
struct Diff {
    path: String,
    diff: String,
    truncated: bool,
}

async fn diff(caller: Caller, Path(session_id): Path<String>, Body(one): Body<OnePath>) -> Outcome<Diff> {
    let path = String::from(one.path);
    let request = GetGitDiffRequest { session_id, path: path.clone() };
    let found = caller.engine.project().get_git_diff(request).await?.into_inner();
    Ok(Reply::new(Diff { path, diff: found.diff, truncated: found.truncated }))
}
