//! From the editor to the engine: prompts, cancels, choices, and answers to permission requests.

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{self as acp, StopReason};
use myelin_client::{reason_of, sessions, this_client};
use myelin_proto::conversation_service_client::ConversationServiceClient;
use myelin_proto::{
    AnswerQuestionRequest, Client, CompactRequest, ContentPart, ErrorReason, ResolveApprovalRequest,
    SettingsPatch, SubmitPromptRequest, UpdateSessionRequest,
};
use serde_json::{Value, json};
use ulid::Ulid;

use super::{Open, Opening, Watch};
use crate::content::{self, Task};
use crate::permissions::Reply;
use crate::{Responder, answer, from_engine, internal};

pub(crate) enum Command {
    Prompt(Vec<acp::ContentBlock>, Responder),
    /// A picker's id, and its new value.
    Choose(String, String, Responder),
    Cancel,
    Close(Responder),
    /// A load or resume of a session that is open already.
    Reopen(Box<Opening>, Responder),
}

impl Command {
    pub(crate) fn into_responder(self) -> Option<Responder> {
        match self {
            Self::Prompt(_, responder)
            | Self::Choose(.., responder)
            | Self::Close(responder)
            | Self::Reopen(_, responder) => Some(responder),
            Self::Cancel => None,
        }
    }
}

pub(super) struct Waiting {
    /// `None` for a compaction.
    prompt_id: Option<String>,
    cancelled: bool,
    pub(super) responder: Responder,
}

impl Waiting {
    /// A prompt that the editor cancelled ends as cancelled, however the engine saw it end.
    fn finish(self, outcome: Result<StopReason, String>) {
        let outcome = if self.cancelled { Ok(StopReason::Cancelled) } else { outcome };
        answer(
            self.responder,
            outcome.map(|reason| json!(acp::PromptResponse::new(reason))).map_err(internal),
        );
    }
}

impl Open {
    pub(super) async fn obey(&mut self, command: Command, stream: &mut Watch) -> anyhow::Result<()> {
        match command {
            Command::Prompt(blocks, responder) => match self.start(blocks).await {
                Ok(prompt_id) => self.waiting.push(Waiting { prompt_id, cancelled: false, responder }),
                Err(error) => answer(responder, Err(error)),
            },
            Command::Choose(option, value, responder) => {
                let is_mode_request = responder.method() == "session/set_mode";
                let options = self.choose(&option, value).await;
                answer(responder, options.map(|options| if is_mode_request { json!({}) } else { options }));
            }
            Command::Cancel => {
                self.cancel().await?;
                self.stop_turn().await?;
            }
            Command::Reopen(opening, responder) => self.reopen(*opening, responder, stream).await?,
            Command::Close(responder) => {
                self.cancel().await?;
                self.release_prompts();
                answer(responder, Ok(json!({})));
            }
        }
        Ok(())
    }

    pub(super) fn client(&self) -> Client {
        Client { mcp_json: self.mcp_config.iter().cloned().collect(), ..this_client() }
    }

    pub(super) fn is_own(&self, prompt_id: &str) -> bool {
        self.waiting.iter().any(|waiting| waiting.prompt_id.as_deref() == Some(prompt_id))
    }

    pub(super) fn finish(&mut self, prompt_id: Option<&str>, outcome: Result<StopReason, String>) {
        if let Some(at) = self.waiting.iter().position(|waiting| waiting.prompt_id.as_deref() == prompt_id) {
            self.waiting.remove(at).finish(outcome);
        }
    }

    pub(super) fn release_prompts(&mut self) {
        self.waiting.drain(..).for_each(|waiting| waiting.finish(Ok(StopReason::Cancelled)));
    }

    /// Aborts only this editor's work, the newest first so that none of it gets to start.
    pub(super) async fn cancel(&mut self) -> anyhow::Result<()> {
        for waiting in self.waiting.iter_mut().rev().filter(|waiting| !waiting.cancelled) {
            waiting.cancelled = true;
            self.engine.abort(&self.id, waiting.prompt_id.clone()).await?;
        }
        Ok(())
    }

    /// Aborts the turn that the editor is being shown, whoever began it.
    async fn stop_turn(&mut self) -> anyhow::Result<()> {
        let Some(prompt_id) = self.view.running_turn() else { return Ok(()) };
        self.engine.abort(&self.id, prompt_id).await
    }

    async fn start(&mut self, blocks: Vec<acp::ContentBlock>) -> Result<Option<String>, Error> {
        match content::task(blocks, &self.skills)? {
            Task::Prompt(content) => self.submit(content).await.map(Some).map_err(from_engine),
            Task::Compact { instruction } => {
                let request =
                    &CompactRequest { session_id: self.id.clone(), instruction, client: Some(self.client()) };
                let compact =
                    |link| async { ConversationServiceClient::new(link).compact(request.clone()).await };
                self.engine.call(compact).await.map(|_| None).map_err(from_engine)
            }
        }
    }

    async fn submit(&mut self, content: Vec<ContentPart>) -> anyhow::Result<String> {
        let prompt_id = format!("msg_{}", Ulid::generate());
        let request = &SubmitPromptRequest {
            session_id: self.id.clone(),
            prompt_id: Some(prompt_id.clone()),
            content,
            settings: Some(SettingsPatch { model: self.choices.model(), ..SettingsPatch::default() }),
            client: Some(self.client()),
            ..SubmitPromptRequest::default()
        };
        match self.engine.call(|link| async { sessions(link).submit_prompt(request.clone()).await }).await {
            // If the id is in use, an earlier attempt got through.
            Err(error) if reason_of(&error) != Some(ErrorReason::PromptIdInUse) => Err(error),
            _ => Ok(prompt_id),
        }
    }

    async fn choose(&mut self, option: &str, value: String) -> Result<Value, Error> {
        let mut choices = self.choices.clone();
        let settings = Some(choices.choose(option, value)?);
        let request = &UpdateSessionRequest { session_id: self.id.clone(), settings, ..Default::default() };
        let update = |link| async { sessions(link).update_session(request.clone()).await };
        self.engine.call(update).await.map_err(from_engine)?;
        self.adopt(choices);
        Ok(json!(acp::SetSessionConfigOptionResponse::new(self.choices.options())))
    }

    pub(super) async fn settle(&mut self, id: String, reply: Reply) -> anyhow::Result<()> {
        let session_id = self.id.clone();
        if !matches!(reply, Reply::Cancelled) {
            // If the turn's own client has died, it can go on with this one.
            let client = self.client();
            self.engine.attach_client(&self.id, client).await?;
        }
        let outcome = match reply {
            Reply::Cancelled if self.asked.contains_key(&id) => return self.stop_turn().await,
            Reply::Cancelled => return Ok(()),
            Reply::Approval(response) => {
                let request =
                    &ResolveApprovalRequest { session_id, approval_id: id, response: Some(response) };
                let resolve = |link| async { sessions(link).resolve_approval(request.clone()).await };
                self.engine.call(resolve).await.map(drop)
            }
            Reply::Answers(response) => {
                let request = &AnswerQuestionRequest { session_id, question_id: id, response };
                let answer = |link| async { sessions(link).answer_question(request.clone()).await };
                self.engine.call(answer).await.map(drop)
            }
        };
        match outcome {
            Err(error) if reason_of(&error) == Some(ErrorReason::AlreadySettled) => Ok(()),
            outcome => outcome,
        }
    }
}
