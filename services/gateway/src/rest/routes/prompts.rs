//! Submitting, listing, steering and aborting prompts.

use myelin_proto::{
    self as proto, AbortPromptRequest, AgentTimeline, MAIN_AGENT, PromptState, SettingsPatch,
    SteerPromptsRequest, SubmitPromptRequest, settings_patch::Names,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::read_open_state;
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::Error,
    model::{self, ContentPart, PermissionMode, RawJson, Time, non_empty},
    rest::{
        content::{self, NewContentPart, NewSkillUse},
        extract::{Body, Path},
        fields::{self, AgentId, Metadata, Text, Unsupported},
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/sessions/{session_id}/prompts", list)
            .needs(Need::Viewer)
            .summary("The main agent's running and queued prompts"),
        Route::post("/api/v1/sessions/{session_id}/prompts", submit)
            .needs(Need::Operator)
            .summary("Start a turn, or queue a prompt behind the running one"),
        Route::post("/api/v1/sessions/{session_id}/prompts/{prompt_id}:abort", abort)
            .needs(Need::Operator)
            .summary("Cancel a running or queued prompt"),
        Route::post("/api/v1/sessions/{session_id}/prompts:steer", steer)
            .needs(Need::Operator)
            .summary("Move queued prompts into the running turn"),
        Route::post("/api/v1/sessions/{session_id}/prompts/{prompt_id}:steer", steer_one)
            .needs(Need::Operator)
            .summary("Move a queued prompt into the running turn"),
        Route::post("/api/v1/sessions/{session_id}:abort", abort_running)
            .needs(Need::Operator)
            .summary("Cancel the main agent's turn or compaction, if it is in one"),
    ]
}

#[derive(Serialize, ToSchema)]
struct PromptItem<'a> {
    prompt_id: &'a str,
    user_message_id: &'a str,
    status: PromptItemStatus,
    content: Vec<ContentPart<'a>>,
    created_at: Time,
    /// The name of the credential that sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    submitted_by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<RawJson<'a>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum PromptItemStatus {
    Running,
    Queued,
    /// A hook refused it.
    Blocked,
}

impl<'a> From<&'a proto::Prompt> for PromptItem<'a> {
    fn from(prompt: &'a proto::Prompt) -> Self {
        Self {
            prompt_id: &prompt.id,
            user_message_id: &prompt.id,
            status: match prompt.state() {
                PromptState::Queued => PromptItemStatus::Queued,
                PromptState::Blocked => PromptItemStatus::Blocked,
                _ => PromptItemStatus::Running,
            },
            content: model::content(&prompt.content),
            created_at: Time(prompt.created_at_ms),
            submitted_by: prompt.submitted_by.as_deref(),
            metadata: non_empty(&prompt.metadata_json).map(RawJson),
        }
    }
}

#[derive(Serialize, ToSchema)]
struct PromptQueue<'a> {
    #[schema(required)]
    active: Option<PromptItem<'a>>,
    queued: Vec<PromptItem<'a>>,
}

async fn list(caller: Caller, Path(session_id): Path<String>) -> Outcome<PromptQueue<'static>> {
    let state = read_open_state(&caller, &session_id).await?;
    let main = state.agent(MAIN_AGENT);
    Ok(Reply::new(PromptQueue {
        active: main.and_then(AgentTimeline::running_prompt).map(PromptItem::from),
        queued: main.into_iter().flat_map(AgentTimeline::queued_prompts).map(PromptItem::from).collect(),
    }))
}

/// The settings take effect at once and stay for later turns.
#[derive(Deserialize, ToSchema)]
struct NewPrompt {
    #[schema(min_items = 1)]
    content: Vec<NewContentPart>,
    /// Makes the request safe to repeat: an id that the session has seen is refused.
    prompt_id: Option<Text>,
    agent_id: Option<AgentId>,
    metadata: Option<Metadata>,
    model: Option<String>,
    thinking: Option<Text>,
    permission_mode: Option<PermissionMode>,
    disabled_tools: Option<Vec<String>>,
    plan_mode: Option<bool>,
    skills: Option<Vec<NewSkillUse>>,
    profile: Option<Unsupported>,
    swarm_mode: Option<Unsupported>,
    goal_objective: Option<Unsupported>,
    goal_control: Option<Unsupported>,
}

impl NewPrompt {
    fn into_request(self, session_id: String) -> Result<SubmitPromptRequest, Error> {
        fields::refuse([
            (self.profile, "profile", "agent profiles"),
            (self.swarm_mode, "swarm_mode", "swarm mode"),
            (self.goal_objective, "goal_objective", "goals"),
            (self.goal_control, "goal_control", "goals"),
        ])?;
        let mut content = content::read("content", self.content)?;
        content.extend(self.skills.into_iter().flatten().map(Into::into));
        Ok(SubmitPromptRequest {
            session_id,
            agent_id: self.agent_id.map(|AgentId(id)| id),
            prompt_id: self.prompt_id.map(String::from),
            content,
            metadata_json: self.metadata.and_then(Metadata::into_json),
            settings: Some(SettingsPatch {
                disabled_tools: self.disabled_tools.map(|names| Names { names }),
                ..fields::settings(self.model, self.thinking, self.permission_mode, self.plan_mode)
            }),
            ..SubmitPromptRequest::default()
        })
    }
}

async fn submit(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(new): Body<NewPrompt>,
) -> Outcome<PromptItem<'static>> {
    let submitted = caller.engine.sessions().submit_prompt(new.into_request(session_id)?).await?;
    Ok(Reply::new(PromptItem::from(&submitted.into_inner().prompt.unwrap_or_default())))
}

#[derive(Deserialize, ToSchema)]
struct Steering {
    #[schema(min_items = 1)]
    prompt_ids: Vec<Text>,
}

#[derive(Serialize, ToSchema)]
struct Steered {
    steered: bool,
    prompt_ids: Vec<String>,
}

async fn steer(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(steering): Body<Steering>,
) -> Outcome<Steered> {
    if steering.prompt_ids.is_empty() {
        return Err(Error::invalid("prompt_ids", "must not be empty"));
    }
    send_steer(caller, session_id, steering.prompt_ids.into_iter().map(String::from).collect()).await
}

async fn steer_one(
    caller: Caller,
    Path((session_id, prompt_id)): Path<(String, String)>,
) -> Outcome<Steered> {
    send_steer(caller, session_id, vec![prompt_id]).await
}

async fn send_steer(caller: Caller, session_id: String, prompt_ids: Vec<String>) -> Outcome<Steered> {
    caller
        .engine
        .sessions()
        .steer_prompts(SteerPromptsRequest { session_id, prompt_ids: prompt_ids.clone() })
        .await?;
    Ok(Reply::new(Steered { steered: true, prompt_ids }))
}

#[derive(Serialize, ToSchema)]
struct Aborted {
    aborted: bool,
    /// The session's `last_seq` afterwards.
    at_seq: u64,
}

async fn abort(caller: Caller, Path((session_id, prompt_id)): Path<(String, String)>) -> Outcome<Aborted> {
    send_abort(caller, AbortPromptRequest { session_id, prompt_id: Some(prompt_id) }).await
}

async fn abort_running(caller: Caller, Path(session_id): Path<String>) -> Outcome<Aborted> {
    send_abort(caller, AbortPromptRequest { session_id, prompt_id: None }).await
}

async fn send_abort(caller: Caller, request: AbortPromptRequest) -> Outcome<Aborted> {
    let at_seq = caller.engine.sessions().abort_prompt(request).await?.into_inner().seq;
    Ok(Reply::new(Aborted { aborted: true, at_seq }))
}
