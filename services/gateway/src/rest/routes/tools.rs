//! A session's tools, its MCP connections, and where they run.

use myelin_proto::{ConnectMcpServersRequest, ListToolsRequest, McpState};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{mcp::McpTransport, read_session};
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::{Code, Error},
    model::RawJson,
    rest::{
        extract::{Body, Path, Query},
        fields::Text,
        route::{Outcome, Route},
    },
};

/// The engine's own machine.
const RUNTIME: &str = "local";

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/tools", list).needs(Need::Viewer).summary("List a session's tools"),
        Route::get("/api/v1/mcp/servers", connections)
            .needs(Need::Operator)
            .summary("Start a session's MCP servers, and say how they are"),
        Route::post("/api/v1/mcp/servers/{name}:restart", restart)
            .needs(Need::Operator)
            .summary("Connect a session to an MCP server anew"),
        Route::get("/api/v1/sessions/{session_id}/runtime", read_runtime)
            .needs(Need::Viewer)
            .summary("Where a session's tools run"),
        Route::post("/api/v1/sessions/{session_id}/runtime", choose_runtime)
            .needs(Need::Operator)
            .summary("Choose where a session's tools run, which can only be `local`"),
    ]
}

#[derive(Deserialize, ToSchema)]
struct OfSession {
    /// By default, the one that was last used.
    session_id: Option<Text>,
}

#[derive(Serialize, ToSchema)]
struct ToolInfo<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: RawJson<'a>,
    /// `builtin` or `mcp`.
    source: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    mcp_server_id: Option<&'a str>,
    active: bool,
}

#[derive(Serialize, ToSchema)]
struct ToolList<'a> {
    tools: Vec<ToolInfo<'a>>,
}

async fn list(caller: Caller, Query(query): Query<OfSession>) -> Outcome<ToolList<'static>> {
    let request = ListToolsRequest { session_id: query.session_id.map(String::from) };
    let found = caller.engine.tools().list_tools(request).await?.into_inner();
    let tools = found.tools.iter().map(|tool| ToolInfo {
        name: &tool.name,
        description: &tool.description,
        input_schema: RawJson(&tool.parameters_json),
        source: if tool.mcp_server.is_some() { "mcp" } else { "builtin" },
        mcp_server_id: tool.mcp_server.as_deref(),
        active: !tool.disabled,
    });
    Ok(Reply::new(ToolList { tools: tools.collect() }))
}

#[derive(Serialize, ToSchema)]
struct McpConnection {
    id: String,
    name: String,
    transport: McpTransport,
    /// `connecting`, `connected`, `disconnected` or `error`.
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_error: Option<String>,
    tool_count: u32,
}

#[derive(Serialize, ToSchema)]
struct McpConnectionList {
    servers: Vec<McpConnection>,
}

async fn connections(caller: Caller, Query(query): Query<OfSession>) -> Outcome<McpConnectionList> {
    let request = ConnectMcpServersRequest { session_id: query.session_id.map(String::from), restart: None };
    let found = caller.engine.tools().connect_mcp_servers(request).await?.into_inner();
    let servers = found.connections.into_iter().map(|connection| McpConnection {
        transport: connection.transport().into(),
        status: match connection.state() {
            McpState::Connecting => "connecting",
            McpState::Connected => "connected",
            McpState::Disabled | McpState::Unspecified => "disconnected",
            McpState::Failed => "error",
        },
        id: connection.name.clone(),
        name: connection.name,
        last_error: connection.error,
        tool_count: connection.tool_count,
    });
    Ok(Reply::new(McpConnectionList { servers: servers.collect() }))
}

#[derive(Serialize, ToSchema)]
struct Restarting {
    restarting: bool,
}

async fn restart(
    caller: Caller,
    Path(name): Path<String>,
    Query(query): Query<OfSession>,
) -> Outcome<Restarting> {
    let request =
        ConnectMcpServersRequest { session_id: query.session_id.map(String::from), restart: Some(name) };
    caller.engine.tools().connect_mcp_servers(request).await?;
    Ok(Reply::new(Restarting { restarting: true }))
}

#[derive(Serialize, ToSchema)]
struct Runtime {
    workspace_id: String,
    runtime_id: &'static str,
}

async fn read_runtime(caller: Caller, Path(session_id): Path<String>) -> Outcome<Runtime> {
    let workspace_id = read_session(&caller, session_id).await?.workspace_id;
    Ok(Reply::new(Runtime { workspace_id, runtime_id: RUNTIME }))
}

#[derive(Deserialize, ToSchema)]
struct RuntimeChoice {
    runtime_id: Text,
}

async fn choose_runtime(
    caller: Caller,
    session_id: Path<String>,
    Body(choice): Body<RuntimeChoice>,
) -> Outcome<Runtime> {
    let runtime = read_runtime(caller, session_id).await?;
    if String::from(choice.runtime_id) != RUNTIME {
        return Err(Error::new(Code::RuntimeNotFound, format!("the only runtime is {RUNTIME:?}")));
    }
    Ok(runtime)
}
