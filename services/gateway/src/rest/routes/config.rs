//! The settings in `config.toml`.

use myelin_proto::{GetConfigRequest, UpdateConfigRequest};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::Error,
    model::{Config, spell_for_file},
    rest::{
        extract::Body,
        fields::{Unsupported, refuse},
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/config", read).needs(Need::Viewer).summary("The settings, without their secrets"),
        Route::post("/api/v1/config", update).summary("Merge a change into the settings"),
    ]
}

async fn read(caller: Caller) -> Outcome<Config<'static>> {
    let found = caller.engine.config().get_config(GetConfigRequest {}).await?.into_inner();
    Ok(Reply::new(Config(&found.config_json)))
}

/// Objects are merged, and a null inside one removes that key. Lists are replaced.
#[derive(Serialize, Deserialize, ToSchema)]
struct ConfigPatch {
    default_model: Option<String>,
    default_permission_mode: Option<String>,
    default_plan_mode: Option<bool>,
    sandbox: Option<String>,
    extra_skill_dirs: Option<Vec<String>>,
    providers: Option<ConfigTable>,
    models: Option<ConfigTable>,
    thinking: Option<ConfigTable>,
    loop_control: Option<ConfigTable>,
    permission: Option<ConfigTable>,
    hooks: Option<Vec<ConfigTable>>,
    /// Stands for a `default_permission_mode` of `yolo`, or of `manual`.
    #[serde(skip_serializing_if = "Option::is_none")]
    yolo: Option<bool>,
    /// Stands for `default_plan_mode`.
    #[serde(skip_serializing_if = "Option::is_none")]
    plan_mode: Option<bool>,
    /// Can only be true.
    #[serde(skip_serializing)]
    merge_all_available_skills: Option<bool>,
    #[serde(skip_serializing)]
    default_provider: Option<Unsupported>,
    #[serde(skip_serializing)]
    secondary_model: Option<Unsupported>,
    #[serde(skip_serializing)]
    services: Option<Unsupported>,
    #[serde(skip_serializing)]
    background: Option<Unsupported>,
    #[serde(skip_serializing)]
    subagent: Option<Unsupported>,
    #[serde(skip_serializing)]
    experimental: Option<Unsupported>,
    #[serde(skip_serializing)]
    telemetry: Option<Unsupported>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(value_type = Object)]
struct ConfigTable(Map<String, Value>);

async fn update(caller: Caller, Body(mut patch): Body<ConfigPatch>) -> Outcome<Config<'static>> {
    refuse([
        (patch.default_provider.take(), "default_provider", "a default provider; set default_model"),
        (patch.secondary_model.take(), "secondary_model", "a secondary model"),
        (patch.services.take(), "services", "Kimi's search and fetch services"),
        (patch.background.take(), "background", "settings for background tasks"),
        (patch.subagent.take(), "subagent", "settings for subagents"),
        (patch.experimental.take(), "experimental", "experimental features"),
        (patch.telemetry.take(), "telemetry", "sending telemetry to a vendor"),
    ])?;
    if patch.merge_all_available_skills == Some(false) {
        return Err(Error::unsupported("merge_all_available_skills", "reading only one folder of skills"));
    }
    let implied_mode = patch.yolo.take().map(|yolo| if yolo { "yolo" } else { "manual" }.to_owned());
    patch.default_permission_mode = patch.default_permission_mode.or(implied_mode);
    patch.default_plan_mode = patch.default_plan_mode.or(patch.plan_mode.take());

    let mut given = json!(patch);
    if let Value::Object(given) = &mut given {
        given.retain(|_, value| !value.is_null());
        spell_for_file(given);
    }
    let updated =
        caller.engine.config().update_config(UpdateConfigRequest { patch_json: given.to_string() }).await?;
    Ok(Reply::new(Config(&updated.get_ref().config_json)))
}
