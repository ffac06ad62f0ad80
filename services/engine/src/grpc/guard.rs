//! The check in front of every method: whose credential it is, and whether its role is enough.

use std::sync::Arc;

use http::{HeaderMap, Request, Response, request::Parts};
use myelin_proto::{ApiError, ErrorReason, Role};
use myelin_service::{
    Credential,
    grpc::{Guard, serve_with},
};
use tonic::{Status, body::Body, service::Routes};

use super::{Api, forward};
use crate::{access::Caller, engine::Engine, gauge::Hold};

/// A method that is not listed needs the role admin.
fn role_needed(path: &str) -> Role {
    let (service, method) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
    match (service.strip_prefix("myelin.v1.").unwrap_or(service), method) {
        (
            "grpc.health.v1.Health"
            | "grpc.reflection.v1.ServerReflection"
            | "grpc.reflection.v1alpha.ServerReflection",
            _,
        )
        | ("AccessService", "Authenticate")
        | ("AgentService", "GetAgent")
        | ("CatalogueService", "QuerySessions" | "QueryGroups")
        | ("ServerService", "GetServer" | "WatchServer")
        | ("WorkspaceService", "ListWorkspaces" | "GetWorkspace" | "ListSkills")
        | ("ConversationService", "ListFileChanges")
        | ("TaskService", "ListTasks" | "GetTask")
        | ("FeedService", "WatchText" | "ReadText")
        | ("ConfigService", "GetConfig" | "ListProviders")
        | ("PreferenceService", "GetPreference" | "CountPreferences")
        | ("ToolService", "ListTools")
        | ("FileService", "DownloadFile")
        | ("HostService", "ListGitBranches")
        | (
            "SessionService",
            "GetSession" | "ListSessions" | "GetPrompt" | "GetTimeline" | "ListBatches" | "ListEvents"
            | "WatchSession",
        ) => Role::Viewer,
        ("WorkspaceService", "RegisterWorkspace" | "UpdateWorkspace" | "RemoveWorkspace")
        | (
            "ConversationService",
            "Compact" | "Undo" | "Clear" | "Fork" | "CreateSideAgent" | "GenerateTitle",
        )
        | ("TaskService", "CancelTask" | "DetachTask")
        | ("ToolService", "ConnectMcpServers")
        | ("LendingService", "Lend")
        | ("FileService", "UploadFile" | "DeleteFile")
        | ("HostService", "FindHostPaths")
        | (
            "ProjectService",
            "ListFolders" | "StatPaths" | "ReadPath" | "MakeFolder" | "FindPaths" | "Grep" | "GetGitStatus"
            | "GetGitDiff",
        )
        | (
            "SessionService",
            "CreateSession" | "UpdateSession" | "ArchiveSession" | "RestoreSession" | "SubmitPrompt"
            | "AbortPrompt" | "SteerPrompts" | "DeleteSession" | "ResolveApproval" | "AnswerQuestion",
        ) => Role::Operator,
        _ => Role::Admin,
    }
}

pub(super) fn unauthenticated() -> ApiError {
    ApiError::new(ErrorReason::Unauthenticated, "a valid bearer token is needed")
}

async fn identify(engine: &Arc<Engine>, headers: &HeaderMap) -> Result<Caller, ApiError> {
    let secret = Credential::of(headers).ok_or_else(unauthenticated)?;
    if let Some(caller) = engine.access.identify(secret) {
        return Ok(caller);
    }
    // The token may have been made a moment ago, in the file or through another engine.
    engine.read_files().await;
    engine.refresh_tokens().await?;
    engine.access.identify(secret).ok_or_else(unauthenticated)
}

impl Guard for Api {
    type Pass = Hold;

    async fn admit(&self, request: &mut Parts) -> Result<Hold, Status> {
        let caller = identify(&self.0, &request.headers).await?;
        caller.require(role_needed(request.uri.path()))?;
        request.extensions.insert(caller);
        Ok(self.0.demand.hold())
    }

    async fn dispatch(&self, request: Request<Body>, own: Routes) -> Response<Body> {
        let Some(cluster) = &self.0.cluster else { return serve_with(own, request).await };
        let _call = self.0.calls.hold();
        Box::pin(forward::dispatch(&self.0, cluster, request, own)).await.unwrap_or_else(Status::into_http)
    }
}
