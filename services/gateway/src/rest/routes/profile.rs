//! A session's title, metadata and settings, and how it is doing.

use myelin_proto::{
    self as proto, GenerateTitleRequest, GetServerRequest, SettingsPatch, UpdateSessionRequest,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::read_session;
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::Error,
    model::{PermissionMode, Session, non_empty},
    rest::{
        extract::{Body, Path},
        fields::{self, Metadata, Text, Unsupported},
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/sessions/{session_id}/profile", read)
            .needs(Need::Viewer)
            .summary("Get a session"),
        Route::post("/api/v1/sessions/{session_id}/profile", update)
            .needs(Need::Operator)
            .summary("Change a session's title, metadata or settings"),
        Route::post("/api/v1/sessions/{session_id}/title/generate", generate_title)
            .needs(Need::Operator)
            .summary("Have the model write a title, unless a user has set one"),
        Route::get("/api/v1/sessions/{session_id}/goal", goal)
            .needs(Need::Viewer)
            .summary("Always null: Myelin has no goals"),
        Route::get("/api/v1/sessions/{session_id}/status", status)
            .needs(Need::Viewer)
            .summary("The main agent's settings and use of its context"),
        Route::get("/api/v1/sessions/{session_id}/warnings", warnings)
            .needs(Need::Viewer)
            .summary("What is wrong with the server's setup"),
    ]
}

pub(super) async fn read(caller: Caller, Path(session_id): Path<String>) -> Outcome<Session<'static>> {
    Ok(Reply::new(Session::from(&read_session(&caller, session_id).await?)))
}

#[derive(Deserialize, ToSchema)]
pub(super) struct AgentConfigPatch {
    model: Option<String>,
    thinking: Option<Text>,
    permission_mode: Option<PermissionMode>,
    plan_mode: Option<bool>,
    system_prompt: Option<Unsupported>,
    tools: Option<Unsupported>,
    mcp_servers: Option<Unsupported>,

    swarm_mode: Option<Unsupported>,
    tower_mode: Option<Unsupported>,
    tower_base: Option<Unsupported>,
    goal_objective: Option<Unsupported>,
    goal_control: Option<Unsupported>,
}

impl AgentConfigPatch {
    pub(super) fn into_settings(self) -> Result<SettingsPatch, Error> {
        fields::refuse([
            (self.system_prompt, "agent_config.system_prompt", "a system prompt for one session"),
            (self.tools, "agent_config.tools", "a list of tools for one session"),
            (self.mcp_servers, "agent_config.mcp_servers", "a list of MCP servers for one session"),
            (self.swarm_mode, "agent_config.swarm_mode", "swarm mode"),
            (self.tower_mode, "agent_config.tower_mode", "tower mode"),
            (self.tower_base, "agent_config.tower_base", "tower mode"),
            (self.goal_objective, "agent_config.goal_objective", "goals"),
            (self.goal_control, "agent_config.goal_control", "goals"),
        ])?;
        Ok(fields::settings(self.model, self.thinking, self.permission_mode, self.plan_mode))
    }
}

/// Renames the field that the engine blames to where a session's JSON has it.
pub(super) fn locate_field(status: tonic::Status) -> Error {
    let mut error = Error::from(status);
    error.field = error.field.map(|field| match field.as_str() {
        "cwd" => "metadata.cwd".to_owned(),
        "model" | "thinking" | "permission_mode" => format!("agent_config.{field}"),
        _ => field,
    });
    error
}

/// Clients send back the metadata that they read, so `cwd` is accepted as long as it is unchanged.
pub(super) async fn metadata_patch(
    caller: &Caller,
    session_id: &str,
    metadata: Option<Metadata>,
) -> Result<Option<String>, Error> {
    let mut metadata = metadata.unwrap_or_default();
    if let Some(cwd) = metadata.take_cwd()?
        && cwd != read_session(caller, session_id.to_owned()).await?.cwd
    {
        return Err(Error::invalid("metadata.cwd", "cannot change; create a session in the other folder"));
    }
    Ok(metadata.into_json())
}

#[derive(Deserialize, ToSchema)]
struct ProfilePatch {
    title: Option<Text>,
    /// Its keys replace those that the session has.
    metadata: Option<Metadata>,
    agent_config: Option<AgentConfigPatch>,
    permission_rules: Option<Unsupported>,
}

async fn update(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(patch): Body<ProfilePatch>,
) -> Outcome<Session<'static>> {
    fields::refuse([(patch.permission_rules, "permission_rules", "permission rules for one session")])?;
    let settings = patch.agent_config.map(AgentConfigPatch::into_settings).transpose()?;
    let metadata_json = metadata_patch(&caller, &session_id, patch.metadata).await?;
    let title = patch.title.map(String::from);
    let request = UpdateSessionRequest { session_id, title, metadata_json, settings };
    let updated = caller.engine.sessions().update_session(request).await.map_err(locate_field)?;
    Ok(Reply::new(Session::from(&updated.into_inner().session.unwrap_or_default())))
}

#[derive(Serialize, ToSchema)]
struct GeneratedTitle {
    title: String,
}

async fn generate_title(caller: Caller, Path(session_id): Path<String>) -> Outcome<GeneratedTitle> {
    let generated = caller.engine.conversations().generate_title(GenerateTitleRequest { session_id }).await?;
    Ok(Reply::new(GeneratedTitle { title: generated.into_inner().title }))
}

#[derive(Serialize, ToSchema)]
struct NoGoal;

async fn goal(caller: Caller, Path(session_id): Path<String>) -> Outcome<NoGoal> {
    read_session(&caller, session_id).await?;
    Ok(Reply::new(NoGoal))
}

#[derive(Serialize, ToSchema)]
pub(super) struct SessionStatus<'a> {
    busy: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    thinking_level: &'a str,
    permission: PermissionMode,
    plan_mode: bool,
    swarm_mode: bool,
    context_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_context_tokens: Option<u64>,
    /// From 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    context_usage: Option<f64>,
}

impl<'a> From<&'a proto::Session> for SessionStatus<'a> {
    fn from(session: &'a proto::Session) -> Self {
        let settings = session.settings.as_ref();
        let max_context_tokens =
            settings.map(|settings| settings.max_context_tokens).filter(|limit| *limit > 0);
        Self {
            busy: session.activity.is_some_and(|activity| activity.busy),
            model: settings.and_then(|settings| non_empty(&settings.model)),
            thinking_level: settings.map_or("", |settings| &settings.thinking),
            permission: settings.map(|settings| settings.permission_mode().into()).unwrap_or_default(),
            plan_mode: settings.is_some_and(|settings| settings.plan_mode),
            swarm_mode: false,
            context_tokens: session.context_tokens,
            max_context_tokens,
            context_usage: max_context_tokens
                .map(|limit| (session.context_tokens as f64 / limit as f64).min(1.0)),
        }
    }
}

async fn status(caller: Caller, Path(session_id): Path<String>) -> Outcome<SessionStatus<'static>> {
    Ok(Reply::new(SessionStatus::from(&read_session(&caller, session_id).await?)))
}

#[derive(Serialize, ToSchema)]
struct WarningList<'a> {
    warnings: Vec<SetupWarning<'a>>,
}

#[derive(Serialize, ToSchema)]
struct SetupWarning<'a> {
    code: &'a str,
    message: &'a str,
    severity: &'static str,
}

async fn warnings(caller: Caller, Path(session_id): Path<String>) -> Outcome<WarningList<'static>> {
    read_session(&caller, session_id).await?;
    let server = caller.engine.server().get_server(GetServerRequest {}).await?.into_inner();
    let warnings = server.warnings.iter().map(|warning| SetupWarning {
        code: &warning.code,
        message: &warning.message,
        severity: "warning",
    });
    Ok(Reply::new(WarningList { warnings: warnings.collect() }))
}
