//! Listing skills, and starting a turn with one.

use myelin_proto::{ListSkillsRequest, PromptState, SubmitPromptRequest};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::read_session;
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::{Code, Error},
    rest::{
        content::{self, NewContentPart, NewSkillUse},
        extract::{Body, Path},
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/workspaces/{workspace_id}/skills", list)
            .needs(Need::Viewer)
            .summary("The skills of the project and of the user"),
        Route::get("/api/v1/sessions/{session_id}/skills", list_for_session)
            .needs(Need::Viewer)
            .summary("The skills of the session's workspace"),
        Route::post("/api/v1/sessions/{session_id}/skills/{skill_name}:activate", activate)
            .needs(Need::Operator)
            .summary("Submit a prompt that uses a skill"),
    ]
}

#[derive(Serialize, ToSchema)]
struct SkillList {
    skills: Vec<SkillItem>,
}

#[derive(Serialize, ToSchema)]
struct SkillItem {
    name: String,
    description: String,
    path: String,
    /// `project` or `user`.
    source: &'static str,
    disable_model_invocation: bool,
}

async fn list(caller: Caller, Path(workspace_id): Path<String>) -> Outcome<SkillList> {
    let found =
        caller.engine.workspaces().list_skills(ListSkillsRequest { workspace_id, client: None }).await?;
    let skills = found.into_inner().skills.into_iter().map(|skill| SkillItem {
        name: skill.name,
        description: skill.description,
        path: skill.path,
        source: if skill.in_project { "project" } else { "user" },
        disable_model_invocation: !skill.for_model,
    });
    Ok(Reply::new(SkillList { skills: skills.collect() }))
}

async fn list_for_session(caller: Caller, Path(session_id): Path<String>) -> Outcome<SkillList> {
    let workspace_id = read_session(&caller, session_id).await?.workspace_id;
    list(caller, Path(workspace_id)).await
}

#[derive(Deserialize, ToSchema)]
struct Activation {
    args: Option<String>,
    attachments: Option<Vec<NewContentPart>>,
}

#[derive(Serialize, ToSchema)]
struct Activated {
    activated: bool,
    skill_name: String,
}

async fn activate(
    caller: Caller,
    Path((session_id, skill_name)): Path<(String, String)>,
    Body(activation): Body<Activation>,
) -> Outcome<Activated> {
    let mut content = content::read("attachments", activation.attachments.unwrap_or_default())?;
    content.push(NewSkillUse { name: skill_name.clone(), args: activation.args }.into());
    let request = SubmitPromptRequest { session_id, content, ..SubmitPromptRequest::default() };
    let submitted = caller.engine.sessions().submit_prompt(request).await.map_err(|status| {
        let error = Error::from(status);
        Error { field: error.field.map(|field| field.replace("content.", "attachments.")), ..error }
    })?;
    if submitted.into_inner().prompt.is_some_and(|prompt| prompt.state() == PromptState::Blocked) {
        return Err(Error::new(Code::Invalid, "a hook refused the prompt"));
    }
    Ok(Reply::new(Activated { activated: true, skill_name }))
}
