//! A run's prompt: the session that it goes to, and the calls that start and stop it.

use anyhow::Context;

use myelin_proto::{
    ContentPart, CreateSessionRequest, ErrorReason, PermissionMode, PromptState, Session, SettingsPatch,
    SubmitPromptRequest, Terms,
};
use ulid::Ulid;

use super::Flags;
use myelin_client::{LocalEngine, SlashCommand, reason_of, sessions, this_client, working_folder};

#[derive(Clone)]
pub(super) struct Submission {
    pub(super) session_id: String,
    /// Chosen here, so that a submission that is repeated after a lost connection runs once.
    pub(super) prompt_id: String,
    /// How many turns the session had before.
    pub(super) turn_count: u32,
    model: Option<String>,
    mode: PermissionMode,
}

impl Submission {
    pub(super) async fn prepare(engine: &mut LocalEngine, flags: &Flags) -> anyhow::Result<Self> {
        let session = match &flags.session {
            Some(id) => engine.session(id).await?,
            None if flags.continue_latest => engine.latest_session(working_folder()?).await?,
            None => new_session(engine).await?,
        };
        let default_mode = engine.server.default_settings.as_ref().map(|settings| settings.permission_mode());
        let mode = match default_mode {
            _ if flags.yolo => PermissionMode::Yolo,
            None | Some(PermissionMode::Unspecified) => PermissionMode::Manual,
            Some(mode) => mode,
        };
        Ok(Self {
            session_id: session.id,
            prompt_id: format!("msg_{}", Ulid::generate()),
            turn_count: session.turn_count,
            model: flags.model.clone(),
            mode,
        })
    }

    /// Returns whether the prompt has to wait for another's turn.
    pub(super) async fn submit(&self, engine: &mut LocalEngine, prompt: String) -> anyhow::Result<bool> {
        let request = &SubmitPromptRequest {
            session_id: self.session_id.clone(),
            prompt_id: Some(self.prompt_id.clone()),
            content: vec![content_of(prompt)],
            settings: Some(SettingsPatch { model: self.model.clone(), ..SettingsPatch::default() }),
            terms: Some(Terms { permission_mode: self.mode.into(), ..Terms::default() }),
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
        engine.attach_client(&self.session_id, this_client()).await
    }

    pub(super) async fn abort(&self, engine: &mut LocalEngine) -> anyhow::Result<()> {
        engine.abort(&self.session_id, Some(self.prompt_id.clone())).await
    }
}

fn content_of(prompt: String) -> ContentPart {
    SlashCommand::parse(&prompt)
        .and_then(|command| Some(ContentPart::skill(command.skill()?, command.arguments)))
        .unwrap_or_else(|| ContentPart::text(prompt))
}

async fn new_session(engine: &mut LocalEngine) -> anyhow::Result<Session> {
    let request = &CreateSessionRequest { cwd: Some(working_folder()?), ..CreateSessionRequest::default() };
    let created = engine.call(|link| async { sessions(link).create_session(request.clone()).await }).await?;
    created.session.context("the engine made no session")
}
