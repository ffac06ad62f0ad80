//! `SessionService`.

use futures_util::TryStreamExt;
use myelin_proto::{session_service_server::SessionService, *};
use myelin_tools::hooks;
use serde_json::json;
use tonic::{Request, Response, Streaming};

use super::{Api, Reply, Streamed, caller, client_of};
use crate::{
    agent::{Core, SessionPatch, Submission, check_terms},
    limits, new_prompt_id, sessions,
    site::Site,
};

fn check_lender(site: &Site, terms: Option<&Terms>) -> Result<(), ApiError> {
    match terms.and_then(|terms| terms.lender_id.as_deref()) {
        Some(id) if !site.lenders.has(id) => {
            Err(ApiError::new(ErrorReason::Unavailable, "the prompt's lender has no open stream")
                .at("terms.lender_id"))
        }
        _ => Ok(()),
    }
}

impl Api {
    /// Gives the session as the change left it.
    async fn change_session(
        &self,
        id: &str,
        change: impl FnOnce(&mut Core) -> Result<(), ApiError> + Send + 'static,
    ) -> Result<Option<Session>, ApiError> {
        self.session(id).change(|core| change(core).map(|()| Some(core.timeline().session().clone()))).await
    }

    async fn settle(
        &self,
        session_id: &str,
        id: String,
        answer: impl FnOnce(&mut Core, &str) -> Result<Interaction, ApiError> + Send + 'static,
    ) -> Result<Option<Interaction>, ApiError> {
        let (session, wanted) = (self.session(session_id), id.clone());
        match session.change(move |core| answer(core, &wanted)).await {
            Ok(interaction) => Ok(Some(interaction)),
            Err(error) => Err(session.explain_missing(&id, error).await),
        }
    }
}

#[tonic::async_trait]
impl SessionService for Api {
    type WatchSessionStream = Streamed<WatchSessionResponse>;
    type ListEventsStream = Streamed<ListEventsResponse>;

    async fn create_session(&self, request: Request<CreateSessionRequest>) -> Reply<CreateSessionResponse> {
        Ok(Response::new(CreateSessionResponse {
            session: Some(self.0.create_session(request.into_inner()).await?),
        }))
    }

    async fn get_session(&self, request: Request<GetSessionRequest>) -> Reply<GetSessionResponse> {
        Ok(Response::new(GetSessionResponse {
            session: Some(self.0.session(&request.get_ref().session_id).await?),
        }))
    }

    async fn list_sessions(&self, request: Request<ListSessionsRequest>) -> Reply<ListSessionsResponse> {
        Ok(Response::new(self.0.list_sessions(request.into_inner()).await?))
    }

    async fn update_session(&self, request: Request<UpdateSessionRequest>) -> Reply<UpdateSessionResponse> {
        let UpdateSessionRequest { session_id, title, metadata_json, settings } = request.into_inner();
        self.0.refresh().await;
        let patch = SessionPatch { title, metadata_json, settings: settings.unwrap_or_default() };
        Ok(Response::new(UpdateSessionResponse {
            session: self.change_session(&session_id, |core| core.update(patch)).await?,
        }))
    }

    async fn archive_session(
        &self,
        request: Request<ArchiveSessionRequest>,
    ) -> Reply<ArchiveSessionResponse> {
        let session =
            self.change_session(&request.get_ref().session_id, |core| core.set_archived(true)).await?;
        Ok(Response::new(ArchiveSessionResponse { session }))
    }

    async fn restore_session(
        &self,
        request: Request<RestoreSessionRequest>,
    ) -> Reply<RestoreSessionResponse> {
        let session =
            self.change_session(&request.get_ref().session_id, |core| core.set_archived(false)).await?;
        Ok(Response::new(RestoreSessionResponse { session }))
    }

    async fn delete_session(&self, request: Request<DeleteSessionRequest>) -> Reply<DeleteSessionResponse> {
        self.session(&request.get_ref().session_id).delete().await?;
        Ok(Response::new(DeleteSessionResponse {}))
    }

    async fn submit_prompt(&self, request: Request<SubmitPromptRequest>) -> Reply<SubmitPromptResponse> {
        let (caller, mut request) = (caller(&request)?, request.into_inner());
        let client = client_of(&caller, request.client)?;
        request.terms.as_ref().map(check_terms).transpose()?;
        request.prompt_id.as_deref().map(|id| limits::check_name("prompt_id", id)).transpose()?;
        // A person who has just edited the config expects this prompt to follow it.
        self.0.refresh().await;
        let session = self.session(&request.session_id);
        let site = Site { client: client.clone(), ..session.site().await? };
        site.take_in(&mut request.content).await?;
        let (event, text) = (hooks::Event::UserPromptSubmit, ContentPart::join_text(&request.content));
        // Its hooks must not be missed for its coming late, nor its turn left behind by its leaving early.
        check_lender(&site, request.terms.as_ref())?;
        let blocked = site.run_current_hooks(event, &text, || json!({"prompt": text})).await;
        check_lender(&site, request.terms.as_ref())?;
        let may_repeat = request.prompt_id.is_some();
        let submission = Submission {
            agent_id: request.agent_id.unwrap_or_else(|| MAIN_AGENT.to_owned()),
            prompt_id: request.prompt_id.unwrap_or_else(new_prompt_id),
            content: request.content,
            metadata_json: request.metadata_json,
            settings: request.settings.unwrap_or_default(),
            client,
            terms: request.terms,
            steer: request.steer,
            needs_media: request.needs_media,
            submitted_by: caller.name,
            blocked: blocked.map(|reason| HookResult { event: event.name().to_owned(), reason }),
        };
        let prompt = session.submit(submission, may_repeat).await?;
        Ok(Response::new(SubmitPromptResponse { prompt: Some(prompt) }))
    }

    async fn get_prompt(&self, request: Request<GetPromptRequest>) -> Reply<GetPromptResponse> {
        let GetPromptRequest { session_id, prompt_id } = request.into_inner();
        Ok(Response::new(self.session(&session_id).prompt(&prompt_id).await?))
    }

    async fn abort_prompt(&self, request: Request<AbortPromptRequest>) -> Reply<AbortPromptResponse> {
        let AbortPromptRequest { session_id, prompt_id } = request.into_inner();
        let session = self.change_session(&session_id, move |core| core.abort(prompt_id.as_deref())).await?;
        Ok(Response::new(AbortPromptResponse { seq: session.map_or(0, |session| session.last_seq) }))
    }

    async fn steer_prompts(&self, request: Request<SteerPromptsRequest>) -> Reply<SteerPromptsResponse> {
        let SteerPromptsRequest { session_id, prompt_ids } = request.into_inner();
        if !(1..=limits::QUEUED_PROMPTS).contains(&prompt_ids.len()) {
            return Err(ApiError::invalid(
                "prompt_ids",
                format!("must hold 1 to {} ids", limits::QUEUED_PROMPTS),
            )
            .into());
        }
        self.session(&session_id).change(move |core| core.steer(&prompt_ids)).await?;
        Ok(Response::new(SteerPromptsResponse {}))
    }

    async fn resolve_approval(
        &self,
        request: Request<ResolveApprovalRequest>,
    ) -> Reply<ResolveApprovalResponse> {
        let by = caller(&request)?.name;
        let ResolveApprovalRequest { session_id, approval_id, response } = request.into_inner();
        let answer = |core: &mut Core, id: &str| core.resolve_approval(id, response.unwrap_or_default(), by);
        Ok(Response::new(ResolveApprovalResponse {
            interaction: self.settle(&session_id, approval_id, answer).await?,
        }))
    }

    async fn answer_question(
        &self,
        request: Request<AnswerQuestionRequest>,
    ) -> Reply<AnswerQuestionResponse> {
        let by = caller(&request)?.name;
        let AnswerQuestionRequest { session_id, question_id, response } = request.into_inner();
        let answer = |core: &mut Core, id: &str| core.answer_question(id, response, by);
        Ok(Response::new(AnswerQuestionResponse {
            interaction: self.settle(&session_id, question_id, answer).await?,
        }))
    }

    async fn attach_client(&self, request: Request<AttachClientRequest>) -> Reply<AttachClientResponse> {
        let (caller, AttachClientRequest { session_id, client }) = (caller(&request)?, request.into_inner());
        let client = client_of(&caller, client)?.ok_or_else(|| ApiError::invalid("client", "is required"))?;
        let attach = |core: &mut Core| {
            core.attach_client(client);
            Ok(AttachClientResponse {})
        };
        Ok(Response::new(self.session(&session_id).change(attach).await?))
    }

    async fn get_timeline(&self, request: Request<GetTimelineRequest>) -> Reply<GetTimelineResponse> {
        Ok(Response::new(self.session(&request.get_ref().session_id).timeline(request.into_inner()).await?))
    }

    async fn list_batches(&self, request: Request<ListBatchesRequest>) -> Reply<ListBatchesResponse> {
        let ListBatchesRequest { session_id, agent_id, after_batch } = request.into_inner();
        Ok(Response::new(self.session(&session_id).batches(agent_id, after_batch).await?))
    }

    async fn list_events(&self, request: Request<ListEventsRequest>) -> Reply<Self::ListEventsStream> {
        let ListEventsRequest { session_id, after_position } = request.into_inner();
        let commits = self.0.commits(session_id, after_position).await?;
        Ok(Response::new(Box::pin(commits.map_ok(|events| ListEventsResponse { events }).err_into())))
    }

    async fn watch_session(
        &self,
        request: Request<Streaming<WatchSessionRequest>>,
    ) -> Reply<Self::WatchSessionStream> {
        let (caller, mut requests) = (caller(&request)?, request.into_inner());
        let first =
            requests.message().await?.ok_or_else(|| ApiError::invalid("session_id", "is required"))?;
        Ok(self.stream(&caller, sessions::watch(self.session(&first.session_id), first, requests).await?))
    }
}
