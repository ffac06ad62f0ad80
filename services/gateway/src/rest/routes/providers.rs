//! Model providers, and their models.

use std::num::{NonZeroU32, NonZeroU64};

use axum::response::NoContent;
use myelin_proto::{
    self as proto, DeleteProviderRequest, GetProviderRequest, ListProvidersRequest, PutProviderRequest,
    SetDefaultModelRequest,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::{Caller, Need},
    envelope::{Created, Reply},
    error::Error,
    rest::{
        extract::{Body, Path},
        fields::Text,
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/models", list_models).needs(Need::Viewer).summary("List models"),
        Route::post("/api/v1/models/{alias}:set_default", set_default).summary("Make a model the default"),
        Route::get("/api/v1/providers", list).needs(Need::Viewer).summary("List providers"),
        Route::post("/api/v1/providers", create).summary("Add a provider and its models"),
        Route::get("/api/v1/providers/{provider_id}", read).summary("A provider, with its key"),
        Route::put("/api/v1/providers/{provider_id}", replace).summary("Replace a provider and its models"),
        Route::delete("/api/v1/providers/{provider_id}", delete).summary("Remove a provider and its models"),
    ]
}

async fn providers(caller: &Caller) -> Result<Vec<proto::Provider>, Error> {
    Ok(caller.engine.config().list_providers(ListProvidersRequest {}).await?.into_inner().providers)
}

#[derive(Serialize, ToSchema)]
struct Model {
    provider: String,
    /// The alias.
    model: String,
    display_name: String,
    /// 0 when it is not known.
    max_context_size: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    capabilities: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    support_efforts: Vec<String>,
}

impl Model {
    fn new(provider: String, model: proto::Model) -> Self {
        Self {
            provider,
            model: model.alias,
            display_name: model.display_name.filter(|name| !name.is_empty()).unwrap_or(model.name),
            max_context_size: model.max_context_tokens.unwrap_or(0),
            capabilities: model.capabilities,
            support_efforts: model.efforts,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct ModelList {
    items: Vec<Model>,
}

async fn list_models(caller: Caller) -> Outcome<ModelList> {
    let items = providers(&caller).await?.into_iter().flat_map(|proto::Provider { id, models, .. }| {
        models.into_iter().map(move |model| Model::new(id.clone(), model))
    });
    Ok(Reply::new(ModelList { items: items.collect() }))
}

#[derive(Serialize, ToSchema)]
struct DefaultModel {
    default_model: String,
    model: Model,
}

async fn set_default(caller: Caller, Path(alias): Path<String>) -> Outcome<DefaultModel> {
    let set = caller.engine.config().set_default_model(SetDefaultModelRequest { alias }).await?.into_inner();
    let model = Model::new(set.provider_id, set.model.unwrap_or_default());
    Ok(Reply::new(DefaultModel { default_model: model.model.clone(), model }))
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum ProviderType {
    Kimi,
    Openai,
    OpenaiResponses,
    Anthropic,
    #[serde(rename = "google-genai", alias = "gemini")]
    Gemini,
    /// Refused.
    Vertexai,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum ProviderStatus {
    /// It has a key, or an address of its own that may need none. Nothing has been sent to it.
    Connected,
    Unconfigured,
}

#[derive(Serialize, ToSchema)]
struct Provider {
    id: String,
    r#type: ProviderType,
    #[serde(skip_serializing_if = "Option::is_none")]
    base_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    default_model: Option<String>,
    has_api_key: bool,
    status: ProviderStatus,
    /// Their aliases.
    models: Vec<String>,
    /// Only when this one provider is read.
    #[serde(skip_serializing_if = "Option::is_none")]
    api_key: Option<String>,
}

impl From<proto::Provider> for Provider {
    fn from(provider: proto::Provider) -> Self {
        let is_usable = provider.has_api_key || provider.base_url.is_some();
        Self {
            r#type: match provider.r#type() {
                proto::ProviderType::Openai | proto::ProviderType::Unspecified => ProviderType::Openai,
                proto::ProviderType::OpenaiResponses => ProviderType::OpenaiResponses,
                proto::ProviderType::Anthropic => ProviderType::Anthropic,
                proto::ProviderType::Gemini => ProviderType::Gemini,
                proto::ProviderType::Kimi => ProviderType::Kimi,
            },
            id: provider.id,
            base_url: provider.base_url,
            default_model: provider.default_model,
            has_api_key: provider.has_api_key,
            status: if is_usable { ProviderStatus::Connected } else { ProviderStatus::Unconfigured },
            models: provider.models.into_iter().map(|model| model.alias).collect(),
            api_key: None,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct ProviderList {
    items: Vec<Provider>,
}

async fn list(caller: Caller) -> Outcome<ProviderList> {
    Ok(Reply::new(ProviderList {
        items: providers(&caller).await?.into_iter().map(Provider::from).collect(),
    }))
}

async fn read(caller: Caller, Path(provider_id): Path<String>) -> Outcome<Provider> {
    let found = caller.engine.config().get_provider(GetProviderRequest { provider_id }).await?.into_inner();
    Ok(Reply::new(Provider { api_key: found.api_key, ..found.provider.unwrap_or_default().into() }))
}

#[derive(Deserialize, ToSchema)]
struct ProviderForm {
    /// Required of a new provider.
    id: Option<String>,
    /// Renames one that is replaced.
    new_id: Option<String>,
    r#type: ProviderType,
    /// Absent keeps the key, and empty removes it.
    api_key: Option<String>,
    base_url: Option<String>,
    /// One of `models`.
    default_model: Option<Text>,
    models: Vec<ModelForm>,
}

#[derive(Deserialize, ToSchema)]
struct ModelForm {
    /// The provider's name for it.
    model: Text,
    #[schema(value_type = u64, minimum = 1)]
    max_context_size: NonZeroU64,
    #[schema(value_type = Option<u32>, minimum = 1)]
    max_output_size: Option<NonZeroU32>,
    display_name: Option<String>,
    capabilities: Option<Vec<String>>,
    support_efforts: Option<Vec<String>>,
}

impl From<ModelForm> for proto::Model {
    fn from(form: ModelForm) -> Self {
        Self {
            alias: String::new(),
            name: form.model.into(),
            display_name: form.display_name.filter(|name| !name.is_empty()),
            max_context_tokens: Some(form.max_context_size.get()),
            max_output_tokens: form.max_output_size.map(u32::from),
            capabilities: form.capabilities.unwrap_or_default(),
            efforts: form.support_efforts.unwrap_or_default(),
        }
    }
}

fn check_id(field: &str, id: String) -> Result<String, Error> {
    if id.starts_with(char::is_alphanumeric) && id.chars().all(|c| c.is_alphanumeric() || "-_ ".contains(c)) {
        return Ok(id);
    }
    Err(Error::invalid(field, "must start with a letter or digit, and may also have \"-\", \"_\" and spaces"))
}

async fn put(caller: Caller, form: ProviderForm, replaces: Option<String>) -> Result<Provider, Error> {
    let id = match (&replaces, form.new_id) {
        (None, _) => check_id("id", form.id.unwrap_or_default())?,
        (Some(id), Some(new_id)) if new_id != *id => check_id("new_id", new_id)?,
        (Some(id), _) => id.clone(),
    };
    let kind = match form.r#type {
        ProviderType::Openai => proto::ProviderType::Openai,
        ProviderType::OpenaiResponses => proto::ProviderType::OpenaiResponses,
        ProviderType::Anthropic => proto::ProviderType::Anthropic,
        ProviderType::Gemini => proto::ProviderType::Gemini,
        ProviderType::Kimi => proto::ProviderType::Kimi,
        ProviderType::Vertexai => return Err(Error::unsupported("type", "signing in to Vertex AI")),
    };
    let provider = proto::Provider {
        id,
        r#type: kind.into(),
        base_url: form.base_url.map(|url| url.trim().to_owned()).filter(|url| !url.is_empty()),
        default_model: form.default_model.map(String::from),
        has_api_key: false,
        models: form.models.into_iter().map(proto::Model::from).collect(),
    };
    let request = PutProviderRequest { provider: Some(provider), replaces, api_key: form.api_key };
    Ok(caller.engine.config().put_provider(request).await?.into_inner().provider.unwrap_or_default().into())
}

async fn create(caller: Caller, Body(form): Body<ProviderForm>) -> Result<Created<Provider>, Error> {
    Ok(Created(Reply::new(put(caller, form, None).await?)))
}

#[derive(Serialize, ToSchema)]
struct ReplacedProvider {
    provider: Provider,
}

async fn replace(
    caller: Caller,
    Path(provider_id): Path<String>,
    Body(form): Body<ProviderForm>,
) -> Outcome<ReplacedProvider> {
    Ok(Reply::new(ReplacedProvider { provider: put(caller, form, Some(provider_id)).await? }))
}

async fn delete(caller: Caller, Path(provider_id): Path<String>) -> Result<NoContent, Error> {
    caller.engine.config().delete_provider(DeleteProviderRequest { provider_id }).await?;
    Ok(NoContent)
}
