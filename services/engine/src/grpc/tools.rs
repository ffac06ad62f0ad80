//! `ToolService`.

use myelin_proto::{tool_service_server::ToolService, *};
use myelin_tools::mcp;
use tonic::{Request, Response};

use super::{Api, Reply};
use crate::{
    blocking,
    mcp_file::{self, McpFile},
};

/// The folder of the home that a probed server may reach. No session or workspace can have this id.
const PROBE_SCOPE: &str = "wd_probe";

impl Api {
    async fn named_or_latest(&self, session_id: Option<String>) -> Result<Option<Session>, ApiError> {
        if let Some(id) = session_id {
            return self.0.session(&id).await.map(Some);
        }
        let latest = ListSessionsRequest { page_size: 1, archived: Some(false), ..Default::default() };
        let Some(session) = self.0.list_sessions(latest).await?.sessions.pop() else { return Ok(None) };
        // A call that names no session was not passed to any owner.
        let is_elsewhere =
            self.0.claim(&session.id).await.is_err_and(|error| error.reason == ErrorReason::Unavailable);
        Ok((!is_elsewhere).then_some(session))
    }

    async fn mcp_file(&self) -> Result<McpFile, ApiError> {
        self.0.refresh().await;
        let home = self.0.home.clone();
        blocking(move || McpFile::read(&home)).await
    }

    async fn edit_mcp_file(
        &self,
        change: impl FnOnce(&mut McpFile) -> Result<(), ApiError> + Send + 'static,
    ) -> Result<McpServerList, ApiError> {
        let home = self.0.home.clone();
        let edit = move || {
            let mut file = McpFile::read(&home)?;
            change(&mut file)?;
            file.write().map(|()| file.list())
        };
        self.edit_settings(|engine| engine.config.exclusively(edit)).await
    }
}

#[tonic::async_trait]
impl ToolService for Api {
    async fn list_tools(&self, request: Request<ListToolsRequest>) -> Reply<ListToolsResponse> {
        let (external, disabled) = match self.named_or_latest(request.into_inner().session_id).await? {
            Some(session) => (
                self.session(&session.id).site().await?.mcp.tools(),
                session.settings.unwrap_or_default().disabled_tools,
            ),
            None => Default::default(),
        };
        let describe =
            |name: &str, description: &str, parameters: &str, server: Option<&String>| ToolDescription {
                name: name.to_owned(),
                description: description.to_owned(),
                parameters_json: parameters.to_owned(),
                mcp_server: server.cloned(),
                disabled: disabled.iter().any(|disabled| disabled == name),
            };
        let built_in = myelin_tools::specs()
            .iter()
            .map(|tool| describe(tool.name, tool.description, tool.parameters.get(), None));
        let external = external
            .iter()
            .map(|tool| describe(&tool.name, &tool.description, tool.parameters.get(), Some(&tool.server)));
        Ok(Response::new(ListToolsResponse { tools: built_in.chain(external).collect() }))
    }

    async fn connect_mcp_servers(
        &self,
        request: Request<ConnectMcpServersRequest>,
    ) -> Reply<ConnectMcpServersResponse> {
        let ConnectMcpServersRequest { session_id, restart } = request.into_inner();
        let mut connections = Vec::new();
        let session = self.named_or_latest(session_id).await?;
        if let Some(session) = session.filter(|session| session.archived_at_ms.is_none()) {
            let handle = self.session(&session.id);
            let site = handle.site().await?;
            let (workspace, trusted) = (site.workspace(), site.is_trusted().await);
            match &restart {
                Some(name) if site.mcp.restart(name, &workspace, trusted).await => {}
                Some(name) => return Err(mcp_file::not_found(name).into()),
                None => site.mcp.start(&workspace, trusted).await,
            }
            connections.extend(site.mcp.statuses().into_iter().map(connection));
        }
        if let Some(name) = restart.filter(|_| connections.is_empty()) {
            return Err(mcp_file::not_found(&name).into());
        }
        Ok(Response::new(ConnectMcpServersResponse { connections }))
    }

    async fn list_mcp_servers(&self, _: Request<ListMcpServersRequest>) -> Reply<ListMcpServersResponse> {
        Ok(Response::new(ListMcpServersResponse { list: Some(self.mcp_file().await?.list()) }))
    }

    async fn put_mcp_server(&self, request: Request<PutMcpServerRequest>) -> Reply<PutMcpServerResponse> {
        let PutMcpServerRequest { name, entry_json, replace } = request.into_inner();
        let list = self.edit_mcp_file(move |file| file.put(&name, &entry_json, replace)).await?;
        Ok(Response::new(PutMcpServerResponse { list: Some(list) }))
    }

    async fn delete_mcp_server(
        &self,
        request: Request<DeleteMcpServerRequest>,
    ) -> Reply<DeleteMcpServerResponse> {
        let name = request.into_inner().name;
        let list = self.edit_mcp_file(move |file| file.remove(&name)).await?;
        Ok(Response::new(DeleteMcpServerResponse { list: Some(list) }))
    }

    async fn probe_mcp_server(
        &self,
        request: Request<ProbeMcpServerRequest>,
    ) -> Reply<ProbeMcpServerResponse> {
        let ProbeMcpServerRequest { name, entry_json, cwd } = request.into_inner();
        let config = match entry_json {
            Some(json) => mcp_file::revise(mcp::ServerConfig::default(), &json)?,
            None => self.mcp_file().await?.entry(&name)?,
        };
        let scratch = blocking(tempfile::tempdir).await.map_err(|error| {
            ApiError::new(ErrorReason::StorageFailed, format!("cannot make a folder: {error}"))
        })?;
        let cwd = cwd.unwrap_or_else(|| scratch.path().display().to_string());
        let (place, _) = self.0.workspace_at(cwd, "cwd").await?;
        let probed = mcp::probe(&name, config, &self.0.tool_workspace(&place.root, PROBE_SCOPE, None)).await;
        blocking(move || drop(scratch)).await;
        let tool_names = probed.iter().flatten().map(|tool| tool.original_name.clone()).collect();
        Ok(Response::new(ProbeMcpServerResponse { tool_names, error: probed.err() }))
    }
}

fn connection(status: mcp::Status) -> McpConnection {
    let transport = match status.transport {
        mcp::Transport::Stdio => McpTransport::Stdio,
        mcp::Transport::Http => McpTransport::Http,
        mcp::Transport::Sse => McpTransport::Sse,
    };
    let state = match status.state {
        mcp::State::Connecting => McpState::Connecting,
        mcp::State::Connected => McpState::Connected,
        mcp::State::Disconnected => McpState::Disabled,
        mcp::State::Error => McpState::Failed,
    };
    McpConnection {
        name: status.name,
        transport: transport.into(),
        state: state.into(),
        tool_count: u32::try_from(status.tool_count).unwrap_or(u32::MAX),
        error: status.error,
    }
}
