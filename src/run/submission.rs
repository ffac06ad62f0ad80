//! A run's prompt: the session that it goes to, and the calls that start and stop it.

use std::env;

use anyhow::{Context, ensure};
use myelin_proto::workspace_service_client::WorkspaceServiceClient;
use myelin_proto::{
    AbortPromptRequest, AttachClientRequest, Client, ContentPart, CreateSessionRequest, ErrorReason,
    GetSessionRequest, ListSessionsRequest, PermissionMode, PromptState, RegisterWorkspaceRequest, Session,
    SettingsPatch, SubmitPromptRequest, UpdateSessionRequest,
};
use ulid::Ulid;

use super::Flags;
use crate::local_engine::{LocalEngine, reason_of, sessions};

#[derive(Clone)]
pub(super) struct Submission {
    pub(super) session_id: String,
    /// Chosen here, so that a submission that is repeated after a lost connection runs once.
    pub(super) prompt_id: String,
    /// How many turns the session had before.
    pub(super) turn_count: u32,
    model: Option<String>,
    mode: PermissionMode,
    /// The session asked for approvals, and will not during this run.
    lifts_approvals: bool,
}

impl Submission {
    pub(super) async fn prepare(engine: &mut LocalEngine, flags: &Flags) -> anyhow::Result<Self> {
        let session = match &flags.session {
            Some(id) => get_session(engine, id).await?,
            None if flags.continue_latest => latest_session(engine).await?,
            None => new_session(engine).await?,
        };
        let default_mode = engine.server.default_settings.as_ref().map(|settings| settings.permission_mode());
        let mode = match default_mode {
            _ if flags.yolo => PermissionMode::Yolo,
            None | Some(PermissionMode::Unspecified) => PermissionMode::Manual,
            Some(mode) => mode,
        };
        let lifts_approvals = mode != PermissionMode::Manual
            && session.settings.unwrap_or_default().permission_mode() == PermissionMode::Manual;
        ensure!(
            !(lifts_approvals && session.activity.unwrap_or_default().busy),
            "the session is in a turn that asks for approvals, and this run's mode would lift them for that \
             turn too; wait for it, or run in manual mode (without --yolo)"
        );
        Ok(Self {
            session_id: session.id,
            prompt_id: format!("msg_{}", Ulid::generate()),
            turn_count: session.turn_count,
            model: flags.model.clone(),
            mode,
            lifts_approvals,
        })
    }

    /// Returns whether the prompt has to wait for another's turn.
    pub(super) async fn submit(&self, engine: &mut LocalEngine, prompt: String) -> anyhow::Result<bool> {
        let request = &SubmitPromptRequest {
            session_id: self.session_id.clone(),
            prompt_id: Some(self.prompt_id.clone()),
            content: vec![ContentPart::text(prompt)],
            settings: Some(SettingsPatch { model: self.model.clone(), ..mode_patch(self.mode) }),
            client: Some(this_client()),
            ..SubmitPromptRequest::default()
        };
        match engine.call(|link| async { sessions(link).submit_prompt(request.clone()).await }).await {
            Ok(accepted) => Ok(accepted.prompt.is_some_and(|prompt| prompt.state() == PromptState::Queued)),
            // An earlier attempt got through.
            Err(error) if reason_of(&error) == Some(ErrorReason::PromptIdInUse) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Lets a new engine go on with the turn, which needs this process's environment.
    pub(super) async fn attach_client(&self, engine: &mut LocalEngine) -> anyhow::Result<()> {
        let request =
            &AttachClientRequest { session_id: self.session_id.clone(), client: Some(this_client()) };
        engine.call(|link| async { sessions(link).attach_client(request.clone()).await }).await?;
        Ok(())
    }

    pub(super) async fn abort(&self, engine: &mut LocalEngine) -> anyhow::Result<()> {
        let request = &AbortPromptRequest {
            session_id: self.session_id.clone(),
            prompt_id: Some(self.prompt_id.clone()),
        };
        match engine.call(|link| async { sessions(link).abort_prompt(request.clone()).await }).await {
            // It has ended by itself.
            Err(error) if reason_of(&error) == Some(ErrorReason::PromptNotFound) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// A mode stays with its session, and other clients must not inherit a laxer one from this run.
    pub(super) async fn restore_mode(&self, engine: &mut LocalEngine) -> anyhow::Result<()> {
        if self.lifts_approvals {
            let request = &UpdateSessionRequest {
                session_id: self.session_id.clone(),
                settings: Some(mode_patch(PermissionMode::Manual)),
                ..UpdateSessionRequest::default()
            };
            engine.call(|link| async { sessions(link).update_session(request.clone()).await }).await?;
        }
        Ok(())
    }
}

fn mode_patch(mode: PermissionMode) -> SettingsPatch {
    SettingsPatch { permission_mode: mode.into(), ..SettingsPatch::default() }
}

/// A variable that is not valid UTF-8 cannot be sent, and is left out.
fn this_client() -> Client {
    let text =
        env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    Client { environment: text.collect() }
}

fn working_folder() -> anyhow::Result<String> {
    let folder = env::current_dir().context("cannot find the working folder")?;
    Ok(folder.to_str().context("the working folder's path must be valid UTF-8")?.to_owned())
}

async fn new_session(engine: &mut LocalEngine) -> anyhow::Result<Session> {
    let request = &CreateSessionRequest { cwd: Some(working_folder()?), ..CreateSessionRequest::default() };
    let created = engine.call(|link| async { sessions(link).create_session(request.clone()).await }).await?;
    created.session.context("the engine made no session")
}

async fn get_session(engine: &mut LocalEngine, id: &str) -> anyhow::Result<Session> {
    let request = &GetSessionRequest { session_id: id.to_owned() };
    let found = engine.call(|link| async { sessions(link).get_session(request.clone()).await }).await?;
    found.session.context("the engine returned no session")
}

async fn latest_session(engine: &mut LocalEngine) -> anyhow::Result<Session> {
    let request = &RegisterWorkspaceRequest { root: working_folder()?, name: None };
    let register =
        |link| async { WorkspaceServiceClient::new(link).register_workspace(request.clone()).await };
    let workspace = engine.call(register).await?.workspace.context("the engine returned no workspace")?;
    let request = &ListSessionsRequest {
        page_size: 1,
        workspace_id: Some(workspace.id),
        archived: Some(false),
        has_prompt: Some(true),
        ..ListSessionsRequest::default()
    };
    let mut page = engine.call(|link| async { sessions(link).list_sessions(request.clone()).await }).await?;
    page.sessions.pop().with_context(|| format!("there is no session to continue in {}", workspace.root))
}
