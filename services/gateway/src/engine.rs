//! The gateway's way to the engine.

use std::time::Duration;

use myelin_proto::{
    access_service_client::AccessServiceClient, agent_service_client::AgentServiceClient,
    catalogue_service_client::CatalogueServiceClient, config_service_client::ConfigServiceClient,
    conversation_service_client::ConversationServiceClient, debug_service_client::DebugServiceClient,
    file_service_client::FileServiceClient, host_service_client::HostServiceClient,
    preference_service_client::PreferenceServiceClient, project_service_client::ProjectServiceClient,
    search_service_client::SearchServiceClient, server_service_client::ServerServiceClient,
    session_service_client::SessionServiceClient, task_service_client::TaskServiceClient,
    terminal_service_client::TerminalServiceClient, tool_service_client::ToolServiceClient,
    workspace_service_client::WorkspaceServiceClient,
};
use myelin_service::{Authorized, Credential, Link, Socket, network::Peers, token};
use secrecy::{ExposeSecret, SecretString};

use crate::error::{Code, Error};

/// How long a call waits for an engine that is starting or restarting.
const PATIENCE: Duration = Duration::from_secs(10);
/// The same for the indexer.
const INDEXER_PATIENCE: Duration = Duration::from_secs(2);

/// The engine's API as the holder of one credential sees it. Replies may be of any size.
#[derive(Debug, Clone)]
pub(crate) struct Engine(Authorized);

impl Engine {
    pub(crate) fn sessions(&self) -> SessionServiceClient<Authorized> {
        SessionServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn conversations(&self) -> ConversationServiceClient<Authorized> {
        ConversationServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn tasks(&self) -> TaskServiceClient<Authorized> {
        TaskServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn files(&self) -> FileServiceClient<Authorized> {
        FileServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn config(&self) -> ConfigServiceClient<Authorized> {
        ConfigServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn preferences(&self) -> PreferenceServiceClient<Authorized> {
        PreferenceServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn tools(&self) -> ToolServiceClient<Authorized> {
        ToolServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn project(&self) -> ProjectServiceClient<Authorized> {
        ProjectServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn host(&self) -> HostServiceClient<Authorized> {
        HostServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn terminals(&self) -> TerminalServiceClient<Authorized> {
        TerminalServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn server(&self) -> ServerServiceClient<Authorized> {
        ServerServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn workspaces(&self) -> WorkspaceServiceClient<Authorized> {
        WorkspaceServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn catalogue(&self) -> CatalogueServiceClient<Authorized> {
        CatalogueServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn agents(&self) -> AgentServiceClient<Authorized> {
        AgentServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn debug(&self) -> DebugServiceClient<Authorized> {
        DebugServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    /// For code that makes its own clients.
    pub(crate) fn transport(&self) -> Authorized {
        self.0.clone()
    }

    /// The indexer's API, as the same caller.
    pub(crate) fn search(&self, indexer: &Link) -> SearchServiceClient<Authorized> {
        SearchServiceClient::new(self.0.through(indexer))
    }

    pub(crate) fn access(&self) -> AccessServiceClient<Authorized> {
        AccessServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }
}

/// The one connection that all callers share.
#[derive(Debug, Clone)]
pub(crate) struct Upstream {
    peers: Peers,
    link: Link,
}

impl Upstream {
    pub(crate) fn new(peers: Peers) -> Self {
        Self { link: peers.link(Socket::Engine, PATIENCE), peers }
    }

    pub(crate) fn link_to_indexer(&self) -> Link {
        self.peers.link(Socket::Indexer, INDEXER_PATIENCE)
    }

    pub(crate) fn as_caller(&self, credential: &Credential) -> Engine {
        Engine(self.link.with(credential))
    }

    /// For streams that serve many callers at once.
    pub(crate) async fn as_gateway(&self) -> Result<Engine, Error> {
        let token = self.server_token().await?;
        let credential = Credential::new(token.expose_secret())
            .ok_or_else(|| Error::new(Code::Internal, "the server token holds a control character"))?;
        Ok(self.as_caller(&credential))
    }

    /// Read afresh each time, because it can be rotated.
    pub(crate) async fn server_token(&self) -> Result<SecretString, Error> {
        let home = self.peers.home.clone();
        let read = tokio::task::spawn_blocking(move || token::load_or_create(&home)).await;
        read.unwrap_or_else(|panic| Err(panic.into()))
            .map_err(|error| Error::new(Code::Internal, format!("cannot read the server token: {error}")))
    }
}
