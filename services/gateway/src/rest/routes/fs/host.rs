//! What a folder picker needs of the engine's machine.

use std::cmp::Reverse;

use myelin_proto::{BrowseHostRequest, GetUserHomeRequest, ListWorkspacesRequest, MakeHostFolderRequest};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::OnePath;
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    rest::{
        extract::{Body, Query},
        fields::Text,
        route::{Outcome, Route},
    },
};

const RECENT_ROOTS: usize = 8;

pub(super) fn routes() -> Vec<Route> {
    let routes = [
        Route::get("/api/v1/fs:home", home).summary("The user's home folder, and the latest workspaces"),
        Route::get("/api/v1/fs:browse", browse).summary("List the folders in any folder"),
        Route::post("/api/v1/fs:mkdir", make_folder).summary("Make a folder anywhere"),
    ];
    routes.map(|route| route.needs(Need::Admin)).into()
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::Home)]
struct Home {
    home: String,
    recent_roots: Vec<String>,
}

async fn home(caller: Caller) -> Outcome<Home> {
    let home = caller.engine.host().get_user_home(GetUserHomeRequest {}).await?.into_inner().path;
    let mut known =
        caller.engine.workspaces().list_workspaces(ListWorkspacesRequest {}).await?.into_inner().workspaces;
    known.sort_by_key(|workspace| Reverse(workspace.last_opened_at_ms));
    let recent_roots = known.into_iter().take(RECENT_ROOTS).map(|workspace| workspace.root).collect();
    Ok(Reply::new(Home { home, recent_roots }))
}

#[derive(Deserialize, ToSchema)]
struct BrowseQuery {
    /// Absolute. The default is the user's home.
    path: Option<Text>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::Folder)]
struct Folder {
    path: String,
    parent: Option<String>,
    entries: Vec<Subfolder>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::Subfolder)]
struct Subfolder {
    name: String,
    path: String,
    /// Always true.
    is_dir: bool,
}

async fn browse(caller: Caller, Query(query): Query<BrowseQuery>) -> Outcome<Folder> {
    let request = BrowseHostRequest { path: query.path.map(String::from) };
    let found = caller.engine.host().browse_host(request).await?.into_inner();
    let base = found.path.trim_end_matches('/');
    let parent = base.rfind('/').map(|slash| base[..slash.max(1)].to_owned());
    let entries =
        found.names.into_iter().map(|name| Subfolder { path: format!("{base}/{name}"), name, is_dir: true });
    Ok(Reply::new(Folder { parent, entries: entries.collect(), path: found.path }))
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::MadeFolder)]
struct MadeFolder {
    path: String,
}

async fn make_folder(caller: Caller, Body(one): Body<OnePath>) -> Outcome<MadeFolder> {
    let made = caller.engine.host().make_host_folder(MakeHostFolderRequest { path: one.path.into() }).await?;
    Ok(Reply::new(MadeFolder { path: made.into_inner().path }))
}
