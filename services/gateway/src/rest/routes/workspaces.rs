//! The folders that sessions work in.

use myelin_proto::{
    GetWorkspaceRequest, ListWorkspacesRequest, RegisterWorkspaceRequest, RemoveWorkspaceRequest,
    UpdateWorkspaceRequest,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Deleted, Nothing};
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::Error,
    model::Workspace,
    rest::{
        extract::{Body, Path},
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
        Route::patch("/api/v1/workspaces/{workspace_id}", rename)
            .needs(Need::Operator)
            .summary("Rename a workspace"),
        Route::delete("/api/v1/workspaces/{workspace_id}", remove)
            .needs(Need::Operator)
            .summary("Take a workspace off the list; its folder and sessions stay"),
        Route::post("/api/v1/workspaces/{workspace_id}/add-dir", add_folder)
            .needs(Need::Operator)
            .summary("Refused: a workspace is one folder"),
        Route::get("/api/v1/workspaces/{workspace_id}/trust", read_trust)
            .needs(Need::Viewer)
            .summary("Whether the project's own MCP servers and hooks may run"),
        Route::post("/api/v1/workspaces/{workspace_id}/trust", trust)
            .needs(Need::Admin)
            .summary("Let the project's own MCP servers and hooks run"),
        Route::post("/api/v1/workspaces/{workspace_id}/untrust", untrust)
            .needs(Need::Admin)
            .summary("Stop the project's own MCP servers and hooks from running"),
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

#[derive(Deserialize, ToSchema)]
struct WorkspacePatch {
    name: Text,
}

async fn rename(
    caller: Caller,
    Path(workspace_id): Path<String>,
    Body(patch): Body<WorkspacePatch>,
) -> Outcome<Workspace<'static>> {
    let request = UpdateWorkspaceRequest { workspace_id, name: Some(patch.name.into()), trusted: None };
    let updated = caller.engine.workspaces().update_workspace(request).await?.into_inner();
    Ok(Reply::new(Workspace::from(&updated.workspace.unwrap_or_default())))
}

#[derive(Serialize, ToSchema)]
struct Trust {
    trusted: bool,
}

async fn read_trust(caller: Caller, Path(workspace_id): Path<String>) -> Outcome<Trust> {
    let found = caller.engine.workspaces().get_workspace(GetWorkspaceRequest { workspace_id }).await?;
    Ok(Reply::new(Trust { trusted: found.into_inner().workspace.is_some_and(|workspace| workspace.trusted) }))
}

async fn trust(caller: Caller, Path(workspace_id): Path<String>) -> Outcome<Trust> {
    set_trust(caller, workspace_id, true).await
}

async fn untrust(caller: Caller, Path(workspace_id): Path<String>) -> Outcome<Trust> {
    set_trust(caller, workspace_id, false).await
}

async fn set_trust(caller: Caller, workspace_id: String, trusted: bool) -> Outcome<Trust> {
    let request = UpdateWorkspaceRequest { workspace_id, name: None, trusted: Some(trusted) };
    caller.engine.workspaces().update_workspace(request).await?;
    Ok(Reply::new(Trust { trusted }))
}

async fn remove(caller: Caller, Path(workspace_id): Path<String>) -> Outcome<Deleted> {
    caller.engine.workspaces().remove_workspace(RemoveWorkspaceRequest { workspace_id }).await?;
    Ok(Reply::new(Deleted { deleted: true }))
}

#[derive(Deserialize, ToSchema)]
struct AddedFolder {}

async fn add_folder(_: Body<AddedFolder>) -> Outcome<Nothing> {
    Err(Error::unsupported("path", "a second folder in a workspace; open a folder that holds both"))
}
