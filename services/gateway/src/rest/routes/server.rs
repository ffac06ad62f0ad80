//! The server as a whole.

use std::sync::Arc;

use axum::extract::State;
use myelin_proto::GetServerRequest;
use myelin_service::VERSION;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::{Code, Error},
    live::ConnectionInfo,
    model::Time,
    rest::{
        App,
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/healthz", health).needs(Need::Nothing).summary("Whether the gateway is up"),
        Route::get("/api/v1/meta", meta).needs(Need::Viewer).summary("The server's version and id"),
        Route::get("/api/v1/auth", auth).needs(Need::Viewer).summary("Whether a model is ready to use"),
        Route::get("/api/v1/connections", connections).summary("This gateway's open sockets"),
        Route::post("/api/v1/shutdown", shutdown).summary("Let running work finish, then stop the server"),
    ]
}

#[derive(Serialize, ToSchema)]
struct Health {
    ok: bool,
}

async fn health() -> Outcome<Health> {
    Ok(Reply::new(Health { ok: true }))
}

async fn shutdown(State(app): State<Arc<App>>) -> Outcome<Health> {
    let forbidden = || {
        Error::new(
            Code::Forbidden,
            "off loopback, this needs --allow-remote-shutdown; through a relay, it is never allowed",
        )
    };
    app.stop_request.as_ref().ok_or_else(forbidden)?.cancel();
    Ok(Reply::new(Health { ok: true }))
}

#[derive(Serialize, ToSchema)]
struct ServerMeta<'a> {
    server_version: &'static str,
    server_id: &'a str,
    started_at: Time,
    backend: &'static str,
    dangerous_bypass_auth: bool,
    capabilities: ProtocolCapabilities,
    open_in_apps: Vec<&'static str>,
}

/// The protocol fixes each of these as `true`. The paths of this document say what is served.
#[derive(Serialize, ToSchema)]
struct ProtocolCapabilities {
    websocket: bool,
    file_upload: bool,
    fs_query: bool,
    mcp: bool,
    tasks: bool,
    terminal: bool,
}

async fn meta(State(app): State<Arc<App>>) -> Outcome<ServerMeta<'static>> {
    Ok(Reply::new(ServerMeta {
        server_version: VERSION,
        server_id: &app.server_id,
        started_at: app.started_at,
        backend: "v2",
        dangerous_bypass_auth: app.bypass_auth,
        capabilities: ProtocolCapabilities {
            websocket: true,
            file_upload: true,
            fs_query: true,
            mcp: true,
            tasks: true,
            terminal: true,
        },
        open_in_apps: Vec::new(),
    }))
}

#[derive(Serialize, ToSchema)]
struct AuthSummary {
    models_ready: bool,
    providers_count: u32,
    /// Always null: Myelin has no vendor account.
    #[schema(value_type = Option<Object>, required)]
    managed_provider: (),
}

async fn auth(caller: Caller) -> Outcome<AuthSummary> {
    let server = caller.engine.server().get_server(GetServerRequest {}).await?.into_inner();
    Ok(Reply::new(AuthSummary {
        models_ready: server.models_ready,
        providers_count: server.provider_count,
        managed_provider: (),
    }))
}

#[derive(Serialize, ToSchema)]
struct ConnectionList {
    connections: Vec<ConnectionInfo>,
}

async fn connections(State(app): State<Arc<App>>) -> Outcome<ConnectionList> {
    Ok(Reply::new(ConnectionList { connections: app.live.connections() }))
}
