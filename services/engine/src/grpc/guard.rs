//! The check in front of every method: whose credential it is, and whether its role is enough.

use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use http::{HeaderMap, Request, Response};
use myelin_proto::{ApiError, ErrorReason, Role};
use myelin_service::{Credential, telemetry};
use tonic::{Status, body::Body, service::Routes};
use tower::{Service, ServiceExt};
use tracing::Instrument;

use crate::{access::Caller, engine::Engine};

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
        | ("ServerService", "GetServer" | "WatchServer")
        | ("WorkspaceService", "ListWorkspaces" | "GetWorkspace" | "ListSkills")
        | ("ConversationService", "ListFileChanges")
        | ("TaskService", "ListTasks" | "GetTask")
        | ("FileService", "DownloadFile")
        | (
            "SessionService",
            "GetSession" | "ListSessions" | "GetPrompt" | "GetTimeline" | "ListBatches" | "WatchSession",
        ) => Role::Viewer,
        ("WorkspaceService", "RegisterWorkspace" | "UpdateWorkspace")
        | (
            "ConversationService",
            "Compact" | "Undo" | "Clear" | "Fork" | "CreateSideAgent" | "GenerateTitle",
        )
        | ("TaskService", "CancelTask" | "DetachTask")
        | ("FileService", "UploadFile" | "DeleteFile")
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
    // The token file may have changed a moment ago.
    engine.refresh().await;
    engine.access.identify(secret).ok_or_else(unauthenticated)
}

#[derive(Clone)]
pub(super) struct Guard {
    engine: Arc<Engine>,
    routes: Routes,
}

impl Guard {
    pub(super) fn new(engine: Arc<Engine>, routes: Routes) -> Self {
        Self { engine, routes }
    }

    async fn answer(self, mut request: Request<Body>) -> Result<Response<Body>, Infallible> {
        let role = role_needed(request.uri().path());
        match identify(&self.engine, request.headers())
            .await
            .and_then(|caller| caller.require(role).map(|()| caller))
        {
            Ok(caller) => request.extensions_mut().insert(caller),
            Err(refusal) => return Ok(Status::from(refusal).into_http()),
        };
        let _demand = self.engine.demand.hold();
        self.routes.oneshot(request).await
    }
}

impl Service<Request<Body>> for Guard {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let span = tracing::info_span!("grpc", otel.name = request.uri().path(), otel.kind = "server");
        telemetry::adopt_parent(&span, request.headers());
        Box::pin(self.clone().answer(request).instrument(span))
    }
}
