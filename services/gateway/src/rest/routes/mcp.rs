//! The MCP servers in the home's `mcp.json`.

use std::{collections::BTreeMap, num::NonZeroU32};

use futures_util::{StreamExt, TryStreamExt, stream};
use myelin_proto::{
    self as proto, DeleteMcpServerRequest, ListMcpServersRequest, ProbeMcpServerRequest, PutMcpServerRequest,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::{
    access::Caller,
    envelope::Reply,
    error::{Code, Error},
    model::Time,
    rest::{
        extract::{Body, Path},
        fields::Text,
        route::{Outcome, Route},
    },
};

/// The protocol's word for the home's file.
const SOURCE: &str = "global";
const CONCURRENT_PROBES: usize = 8;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v2/mcp/servers", list).summary("List the stored MCP servers"),
        Route::post("/api/v2/mcp/servers", add).summary("Add an MCP server"),
        Route::get("/api/v2/mcp/servers/{name}", read).summary("A stored MCP server"),
        Route::put("/api/v2/mcp/servers/{name}", replace)
            .summary("Replace an MCP server, keeping its secrets"),
        Route::delete("/api/v2/mcp/servers/{name}", delete).summary("Remove an MCP server"),
        Route::post("/api/v2/mcp/servers:test", test).summary("Connect to one MCP server, stored or not"),
        Route::post("/api/v2/mcp/servers:inspect", inspect).summary("Connect to the stored MCP servers"),
        Route::get("/api/v2/mcp/auth-statuses", auth_statuses)
            .summary("What credential each MCP server is sent"),
    ]
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum McpTransport {
    Stdio,
    Http,
    /// Refused.
    Sse,
}

impl From<proto::McpTransport> for McpTransport {
    fn from(transport: proto::McpTransport) -> Self {
        match transport {
            proto::McpTransport::Stdio | proto::McpTransport::Unspecified => Self::Stdio,
            proto::McpTransport::Http => Self::Http,
            proto::McpTransport::Sse => Self::Sse,
        }
    }
}

/// An entry of `mcp.json`.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct McpEntry {
    /// Required of a new server.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<Text>,
    transport: McpTransport,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    /// Never given out. It is merged into what is stored, and a null removes a name.
    #[serde(skip_serializing_if = "Option::is_none")]
    env: Option<BTreeMap<String, Option<String>>>,
    /// As `env`.
    #[serde(skip_serializing_if = "Option::is_none")]
    headers: Option<BTreeMap<String, Option<String>>>,
    /// The names in `env`, given out in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    env_keys: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    header_keys: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bearer_token_env_var: Option<String>,
    /// `oauth` is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    auth: Option<String>,
    /// Can only be `local`.
    #[serde(skip_serializing)]
    executor: Option<String>,
    /// Can only be `local`.
    #[serde(rename = "runtime_id", skip_serializing)]
    runtime_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    enabled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    startup_timeout_ms: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    tool_timeout_ms: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    enabled_tools: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    disabled_tools: Option<Vec<String>>,
}

impl McpEntry {
    fn of(server: &proto::McpServer) -> Result<Self, Error> {
        let entry = serde_json::from_str(&server.entry_json).map_err(|error| {
            Error::new(Code::Internal, format!("cannot read an MCP server's entry: {error}"))
        })?;
        let names = |names: &Vec<String>| Some(names.clone()).filter(|names| !names.is_empty());
        let auth = server.wants_oauth.then(|| "oauth".to_owned());
        Ok(Self {
            env_keys: names(&server.env_names),
            header_keys: names(&server.header_names),
            auth,
            name: None,
            ..entry
        })
    }

    fn take_name(&mut self) -> Result<String, Error> {
        self.name.take().map(String::from).ok_or_else(|| Error::invalid("name", "is required"))
    }

    fn into_json(self) -> Result<String, Error> {
        for (field, place) in [("executor", &self.executor), ("runtime_id", &self.runtime_id)] {
            if place.as_ref().is_some_and(|place| place != "local") {
                return Err(Error::unsupported(field, "running an MCP server on another machine"));
            }
        }
        Ok(json!(Self { name: None, env_keys: None, header_keys: None, ..self }).to_string())
    }

    fn auth_status(&self) -> &'static str {
        let has_header =
            self.header_keys.iter().flatten().any(|name| name.eq_ignore_ascii_case("authorization"));
        match self.auth {
            Some(_) => "unavailable",
            None if has_header || self.bearer_token_env_var.is_some() => "bearer-token",
            None => "not-applicable",
        }
    }
}

#[derive(Serialize, ToSchema)]
struct McpServer {
    name: String,
    config: McpEntry,
    source: &'static str,
    /// The file.
    origin: String,
    mutable: bool,
}

#[derive(Serialize, ToSchema)]
struct McpServerList(Vec<McpServer>);

fn servers(list: Option<proto::McpServerList>) -> Result<Vec<McpServer>, Error> {
    let proto::McpServerList { path, servers } = list.unwrap_or_default();
    let shown = servers.into_iter().map(|server| {
        let config = McpEntry::of(&server)?;
        Ok(McpServer { name: server.name, config, source: SOURCE, origin: path.clone(), mutable: true })
    });
    shown.collect()
}

async fn stored(caller: &Caller) -> Result<Vec<McpServer>, Error> {
    servers(caller.engine.tools().list_mcp_servers(ListMcpServersRequest {}).await?.into_inner().list)
}

fn not_found(name: &str) -> Error {
    Error::new(Code::McpServerNotFound, format!("there is no MCP server {name:?}"))
}

async fn list(caller: Caller) -> Outcome<McpServerList> {
    Ok(Reply::new(McpServerList(stored(&caller).await?)))
}

async fn read(caller: Caller, Path(name): Path<String>) -> Outcome<McpServer> {
    let found = stored(&caller).await?.into_iter().find(|server| server.name == name);
    found.map(Reply::new).ok_or_else(|| not_found(&name))
}

async fn add(caller: Caller, Body(mut entry): Body<McpEntry>) -> Outcome<McpServerList> {
    put(
        caller,
        PutMcpServerRequest { name: entry.take_name()?, entry_json: entry.into_json()?, replace: false },
    )
    .await
}

async fn replace(
    caller: Caller,
    Path(name): Path<String>,
    Body(entry): Body<McpEntry>,
) -> Outcome<McpServerList> {
    put(caller, PutMcpServerRequest { name, entry_json: entry.into_json()?, replace: true }).await
}

async fn put(caller: Caller, request: PutMcpServerRequest) -> Outcome<McpServerList> {
    let edited = caller.engine.tools().put_mcp_server(request).await?.into_inner();
    Ok(Reply::new(McpServerList(servers(edited.list)?)))
}

async fn delete(caller: Caller, Path(name): Path<String>) -> Outcome<McpServerList> {
    let edited = caller.engine.tools().delete_mcp_server(DeleteMcpServerRequest { name }).await?.into_inner();
    Ok(Reply::new(McpServerList(servers(edited.list)?)))
}

#[derive(Deserialize, ToSchema)]
struct McpTest {
    /// Of a stored server.
    name: Option<Text>,
    /// One to try without storing it.
    server: Option<McpEntry>,
    /// The folder to run it in.
    cwd: Option<Text>,
}

#[derive(Serialize, ToSchema)]
struct McpTestResult {
    success: bool,
    output: String,
}

async fn test(caller: Caller, Body(test): Body<McpTest>) -> Outcome<McpTestResult> {
    let (name, entry_json) = match (test.server, test.name) {
        (Some(mut entry), _) => (entry.take_name()?, Some(entry.into_json()?)),
        (None, Some(name)) => (name.into(), None),
        (None, None) => return Err(Error::invalid("name", "is required unless server is given")),
    };
    let request = ProbeMcpServerRequest { name, entry_json, cwd: test.cwd.map(String::from) };
    let probed = caller.engine.tools().probe_mcp_server(request).await?.into_inner();
    let connected =
        || format!("Connected. Tools ({}): {}", probed.tool_names.len(), probed.tool_names.join(", "));
    Ok(Reply::new(McpTestResult {
        success: probed.error.is_none(),
        output: probed.error.unwrap_or_else(connected),
    }))
}

#[derive(Serialize, Deserialize, ToSchema)]
struct McpLocator {
    /// Only `global` has servers.
    source: String,
    #[serde(default)]
    name: String,
}

#[derive(Deserialize, ToSchema)]
struct McpInspection {
    /// By default, all.
    targets: Option<Vec<McpLocator>>,
    cwd: Option<Text>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct McpReport {
    server_id: String,
    locator: McpLocator,
    runtime_name: String,
    origin: &'static str,
    enabled: bool,
    editable: bool,
    auth_status: &'static str,
    config: McpEntry,
    /// Absent if it is disabled, and so was not tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    checked_at: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct McpReportList(Vec<McpReport>);

async fn inspect(caller: Caller, Body(inspection): Body<McpInspection>) -> Outcome<McpReportList> {
    let mut servers = stored(&caller).await?;
    if let Some(targets) = inspection.targets {
        let names =
            |target: &McpLocator, server: &McpServer| target.source == SOURCE && target.name == server.name;
        if let Some(unknown) =
            targets.iter().find(|target| !servers.iter().any(|server| names(target, server)))
        {
            return Err(not_found(&unknown.name));
        }
        servers.retain(|server| targets.iter().any(|target| names(target, server)));
    }
    let cwd = inspection.cwd.map(String::from);
    let reports =
        stream::iter(servers).map(|server| report(&caller, server, cwd.clone())).buffered(CONCURRENT_PROBES);
    Ok(Reply::new(McpReportList(reports.try_collect().await?)))
}

async fn report(
    caller: &Caller,
    McpServer { name, config, .. }: McpServer,
    cwd: Option<String>,
) -> Result<McpReport, Error> {
    let enabled = config.enabled != Some(false);
    let request = ProbeMcpServerRequest { name: name.clone(), entry_json: None, cwd };
    let error = if enabled {
        caller.engine.tools().probe_mcp_server(request).await?.into_inner().error
    } else {
        None
    };
    Ok(McpReport {
        server_id: format!("{SOURCE}:{name}"),
        locator: McpLocator { source: SOURCE.to_owned(), name: name.clone() },
        runtime_name: name,
        origin: SOURCE,
        enabled,
        editable: true,
        auth_status: config.auth_status(),
        config,
        checked_at: enabled.then(|| Time::now().0),
        error,
    })
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct McpAuthStatus {
    name: String,
    auth_status: &'static str,
}

#[derive(Serialize, ToSchema)]
struct McpAuthStatusList(Vec<McpAuthStatus>);

async fn auth_statuses(caller: Caller) -> Outcome<McpAuthStatusList> {
    let status =
        |server: McpServer| McpAuthStatus { auth_status: server.config.auth_status(), name: server.name };
    Ok(Reply::new(McpAuthStatusList(stored(&caller).await?.into_iter().map(status).collect())))
}
