//! Submitting, listing and aborting prompts.

use myelin_proto::{
    self as proto, AbortPromptRequest, AgentTimeline, MAIN_AGENT, PromptState, SettingsPatch,
    SubmitPromptRequest, settings_patch::Names,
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
        Route::post("/api/v1/sessions/{session_id}:abort", abort_running)
            .needs(Need::Operator)
            .summary("Cancel the main agent's turn, if it is in one"),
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
}

impl<'a> From<&'a proto::Prompt> for PromptItem<'a> {
    fn from(prompt: &'a proto::Prompt) -> Self {
        let queued = prompt.state() == PromptState::Queued;
        Self {
            prompt_id: &prompt.id,
            user_message_id: &prompt.id,
            status: if queued { PromptItemStatus::Queued } else { PromptItemStatus::Running },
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
    profile: Option<Unsupported>,
    skills: Option<Unsupported>,
    plan_mode: Option<Unsupported>,
    swarm_mode: Option<Unsupported>,
    goal_objective: Option<Unsupported>,
    goal_control: Option<Unsupported>,
}

/// Only the type `text` is supported.
#[derive(Deserialize, ToSchema)]
struct NewContentPart {
    r#type: String,
    text: Option<String>,
}

impl NewPrompt {
    fn into_request(self, session_id: String) -> Result<SubmitPromptRequest, Error> {
        fields::refuse([
            (self.profile, "profile", "agent profiles"),
            (self.skills, "skills", "skills"),
            (self.plan_mode, "plan_mode", "plan mode"),
            (self.swarm_mode, "swarm_mode", "swarm mode"),
            (self.goal_objective, "goal_objective", "goals"),
            (self.goal_control, "goal_control", "goals"),
        ])?;
        let content =
            self.content.into_iter().enumerate().map(|(index, part)| match (&*part.r#type, part.text) {
                ("text", Some(text)) => Ok(proto::ContentPart::text(text)),
                ("text", None) => Err(Error::invalid(format!("content.{index}.text"), "is required")),
                _ => Err(Error::unsupported(format!("content.{index}.type"), "content other than text")),
            });
        Ok(SubmitPromptRequest {
            session_id,
            agent_id: self.agent_id.map(|AgentId(id)| id),
            prompt_id: self.prompt_id.map(String::from),
            content: content.collect::<Result<_, _>>()?,
            metadata_json: self.metadata.and_then(Metadata::into_json),
            settings: Some(SettingsPatch {
                disabled_tools: self.disabled_tools.map(|names| Names { names }),
                ..fields::settings(self.model, self.thinking, self.permission_mode)
            }),
            client: None,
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
