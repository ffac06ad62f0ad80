//! The folders that sessions work in.

use myelin_proto::{ListWorkspacesRequest, RegisterWorkspaceRequest};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::{Caller, Need},
    envelope::Reply,
    model::Workspace,
    rest::{
        extract::Body,
        fields::Text,
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/workspaces", list).needs(Need::Viewer).summary("List workspaces"),
        Route::post("/api/v1/workspaces", register)
            .needs(Need::Operator)
            .summary("Register a folder, or get its entry"),
    ]
}

#[derive(Serialize, ToSchema)]
struct WorkspaceList<'a> {
    items: Vec<Workspace<'a>>,
}

async fn list(caller: Caller) -> Outcome<WorkspaceList<'static>> {
    let found = caller.engine.workspaces().list_workspaces(ListWorkspacesRequest {}).await?.into_inner();
    Ok(Reply::new(WorkspaceList { items: found.workspaces.iter().map(Workspace::from).collect() }))
}

#[derive(Deserialize, ToSchema)]
struct NewWorkspace {
    /// An absolute path on the engine's machine.
    root: Text,
    name: Option<Text>,
}

async fn register(caller: Caller, Body(new): Body<NewWorkspace>) -> Outcome<Workspace<'static>> {
    let request = RegisterWorkspaceRequest { root: new.root.into(), name: new.name.map(String::from) };
    let registered = caller.engine.workspaces().register_workspace(request).await?.into_inner();
    Ok(Reply::new(Workspace::from(&registered.workspace.unwrap_or_default())))
}
