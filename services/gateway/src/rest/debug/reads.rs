//! The fixed reads. Myelin has one runtime, the engine's machine, and does not load or unload workspaces.

use myelin_proto::{GetAgentRequest, GetWorkspaceRequest, ListWorkspacesRequest, Workspace};
use serde_json::{Value, json};

use crate::{
    access::Caller,
    envelope::Reply,
    rest::{extract::Path, route::Outcome, routes::read_session},
};

const RUNTIME: &str = "local";

fn runtime() -> Value {
    json!({ "runtimeId": RUNTIME, "generation": "0", "status": "ready", "capabilities": ["fs", "process"] })
}

pub(super) async fn association(caller: Caller, Path(session_id): Path<String>) -> Outcome<Value> {
    let session = read_session(&caller, session_id).await?;
    Ok(Reply::new(
        json!({ "sessionId": session.id, "workspaceId": session.workspace_id, "cwd": session.cwd }),
    ))
}

pub(super) async fn binding(
    caller: Caller,
    Path((session_id, agent_id)): Path<(String, String)>,
) -> Outcome<Value> {
    caller.engine.agents().get_agent(GetAgentRequest { session_id: session_id.clone(), agent_id }).await?;
    let binding =
        json!({ "workspaceId": read_session(&caller, session_id).await?.workspace_id, "runtimeId": RUNTIME });
    Ok(Reply::new(json!({ "binding": binding, "available": true, "runtime": runtime() })))
}

fn snapshot(workspace: &Workspace) -> Value {
    json!({
        "metadata": {
            "id": workspace.id,
            "root": workspace.root,
            "name": workspace.name,
            "createdAt": workspace.created_at_ms,
            "lastOpenedAt": workspace.last_opened_at_ms,
        },
        "lifecycle": "active",
        "program": { "trusted": workspace.trusted, "sessions": workspace.session_count },
        "runtimes": [runtime()],
    })
}

pub(super) async fn workspace(caller: Caller, Path(workspace_id): Path<String>) -> Outcome<Value> {
    let found = caller.engine.workspaces().get_workspace(GetWorkspaceRequest { workspace_id }).await?;
    Ok(Reply::new(snapshot(&found.into_inner().workspace.unwrap_or_default())))
}

pub(super) async fn workspaces(caller: Caller) -> Outcome<Value> {
    let found = caller.engine.workspaces().list_workspaces(ListWorkspacesRequest {}).await?.into_inner();
    Ok(Reply::new(json!({ "workspaces": found.workspaces.iter().map(snapshot).collect::<Vec<_>>() })))
}
