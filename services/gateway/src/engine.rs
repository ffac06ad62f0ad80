//! The gateway's way to the engine.

use std::time::Duration;

use myelin_proto::{
    access_service_client::AccessServiceClient, server_service_client::ServerServiceClient,
    session_service_client::SessionServiceClient, workspace_service_client::WorkspaceServiceClient,
};
use myelin_service::{Authorized, Credential, EngineLink, Home, token};
use secrecy::{ExposeSecret, SecretString};

use crate::error::{Code, Error};

/// How long a call waits for an engine that is starting or restarting.
const PATIENCE: Duration = Duration::from_secs(10);

/// The engine's API as the holder of one credential sees it. Replies may be of any size.
#[derive(Debug, Clone)]
pub(crate) struct Engine(Authorized);

impl Engine {
    pub(crate) fn sessions(&self) -> SessionServiceClient<Authorized> {
        SessionServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn server(&self) -> ServerServiceClient<Authorized> {
        ServerServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn workspaces(&self) -> WorkspaceServiceClient<Authorized> {
        WorkspaceServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn access(&self) -> AccessServiceClient<Authorized> {
        AccessServiceClient::new(self.0.clone()).max_decoding_message_size(usize::MAX)
    }
}

/// The one connection that all callers share.
#[derive(Debug, Clone)]
pub(crate) struct Upstream {
    home: Home,
    link: EngineLink,
}

impl Upstream {
    pub(crate) fn new(home: Home) -> Self {
        Self { link: EngineLink::new(&home, PATIENCE), home }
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
        let home = self.home.clone();
        let read = tokio::task::spawn_blocking(move || token::load_or_create(&home)).await;
        read.unwrap_or_else(|panic| Err(panic.into()))
            .map_err(|error| Error::new(Code::Internal, format!("cannot read the server token: {error}")))
    }
}
