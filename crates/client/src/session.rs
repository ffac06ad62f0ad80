//! Finding a session, and the calls about a prompt that are safe to repeat.

use std::{env, sync::LazyLock};

use anyhow::Context;
use myelin_proto::workspace_service_client::WorkspaceServiceClient;
use myelin_proto::{
    AbortPromptRequest, AttachClientRequest, Client, ErrorReason, GetSessionRequest, ListSessionsRequest,
    RegisterWorkspaceRequest, Session, Workspace,
};
use ulid::Ulid;

use crate::{LocalEngine, reason_of, sessions};

/// A variable that is not valid UTF-8 cannot be sent, and is left out.
pub fn this_client() -> Client {
    let text =
        env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    static ID: LazyLock<String> = LazyLock::new(|| Ulid::generate().to_string());
    Client { id: ID.clone(), environment: text.collect(), ..Client::default() }
}

pub fn working_folder() -> anyhow::Result<String> {
    let folder = env::current_dir().context("cannot find the working folder")?;
    Ok(folder.to_str().context("the working folder's path must be valid UTF-8")?.to_owned())
}

impl LocalEngine {
    pub async fn session(&mut self, id: &str) -> anyhow::Result<Session> {
        let request = &GetSessionRequest { session_id: id.to_owned() };
        let found = self.call(|link| async { sessions(link).get_session(request.clone()).await }).await?;
        found.session.context("the engine returned no session")
    }

    /// Registers the folder if it is new.
    pub async fn workspace(&mut self, folder: String) -> anyhow::Result<Workspace> {
        let request = &RegisterWorkspaceRequest { root: folder, name: None };
        let register =
            |link| async { WorkspaceServiceClient::new(link).register_workspace(request.clone()).await };
        self.call(register).await?.workspace.context("the engine returned no workspace")
    }

    /// The folder's newest session that has had a prompt.
    pub async fn latest_session(&mut self, folder: String) -> anyhow::Result<Session> {
        let workspace = self.workspace(folder).await?;
        let request = &ListSessionsRequest {
            page_size: 1,
            workspace_id: Some(workspace.id),
            archived: Some(false),
            has_prompt: Some(true),
            ..ListSessionsRequest::default()
        };
        let mut page =
            self.call(|link| async { sessions(link).list_sessions(request.clone()).await }).await?;
        page.sessions.pop().with_context(|| format!("there is no session to continue in {}", workspace.root))
    }

    /// Lets a new engine go on with a turn that needs the client's surroundings.
    pub async fn attach_client(&mut self, session_id: &str, client: Client) -> anyhow::Result<()> {
        let request = &AttachClientRequest { session_id: session_id.to_owned(), client: Some(client) };
        self.call(|link| async { sessions(link).attach_client(request.clone()).await }).await?;
        Ok(())
    }

    /// With no prompt, aborts the main agent's turn or compaction. One that has ended by itself is no error.
    pub async fn abort(&mut self, session_id: &str, prompt_id: Option<String>) -> anyhow::Result<()> {
        let request = &AbortPromptRequest { session_id: session_id.to_owned(), prompt_id };
        match self.call(|link| async { sessions(link).abort_prompt(request.clone()).await }).await {
            Err(error) if reason_of(&error) == Some(ErrorReason::PromptNotFound) => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}
