//! Files on the engine's machine: those of a session's workspace, and for admins the rest.

mod entries;
mod git;
mod host;
mod read;
mod search;

use myelin_proto::PathKind;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::Need,
    error::Error,
    rest::{
        extract::Body,
        fields::Text,
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    let on_desktop = [
        "/api/v1/sessions/{session_id}/fs:open",
        "/api/v1/sessions/{session_id}/fs:open-in",
        "/api/v1/sessions/{session_id}/fs:reveal",
    ];
    let refused = on_desktop.map(|path| {
        Route::post(path, open).needs(Need::Operator).summary("Refused: Myelin starts no desktop program")
    });
    let groups = [entries::routes, read::routes, search::routes, git::routes, host::routes];
    groups.into_iter().flat_map(|routes| routes()).chain(refused).collect()
}

#[derive(Deserialize, ToSchema)]
#[schema(as = fs::OnePath)]
struct OnePath {
    path: Text,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = fs::Kind)]
enum Kind {
    File,
    Directory,
    Symlink,
}

impl From<PathKind> for Kind {
    fn from(kind: PathKind) -> Self {
        match kind {
            PathKind::File | PathKind::Unspecified => Self::File,
            PathKind::Folder => Self::Directory,
            PathKind::Link => Self::Symlink,
        }
    }
}

fn name_of(path: &str) -> String {
    path.rsplit('/').next().unwrap_or(path).to_owned()
}

/// For a list that must not be empty.
fn strings(field: &str, texts: Vec<Text>) -> Result<Vec<String>, Error> {
    if texts.is_empty() {
        return Err(Error::invalid(field, "must not be empty"));
    }
    Ok(texts.into_iter().map(String::from).collect())
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = fs::Nothing)]
struct Nothing {}

async fn open(_: Body<Nothing>) -> Outcome<Nothing> {
    Err(Error::unsupported(
        "action",
        "opening files in programs on the server's desktop; download the file instead",
    ))
}
