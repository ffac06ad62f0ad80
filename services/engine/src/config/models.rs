//! From a model's alias to an endpoint. An alias is a `[models]` table, or the value of `MYELIN_MODEL`.

use std::time::Duration;

use myelin_llm::Api;
use myelin_proto::{ApiError, ErrorReason};
use secrecy::{ExposeSecret, SecretString};

use super::{
    Config, Variables,
    file::{Provider, ProviderType},
};

const MODEL_VARIABLE: &str = "MYELIN_MODEL";
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) struct Model {
    pub(crate) endpoint: myelin_llm::Model,
    /// 0 when it is not known.
    pub(crate) max_context_tokens: u64,
}

/// What a type of provider means when nothing more is said.
struct Vendor {
    api: Api,
    base_url: &'static str,
    key_variable: &'static str,
    url_variable: &'static str,
}

fn vendor(kind: ProviderType) -> Vendor {
    let (api, base_url, key_variable, url_variable) = match kind {
        ProviderType::Openai => {
            (Api::OpenAiChat, "https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL")
        }
        ProviderType::Kimi => {
            (Api::OpenAiChat, "https://api.moonshot.ai/v1", "KIMI_API_KEY", "KIMI_BASE_URL")
        }
    };
    Vendor { api, base_url, key_variable, url_variable }
}

fn variable<'a>(variables: &'a Variables, name: &str) -> Option<&'a str> {
    variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
}

impl Config {
    pub(crate) fn provider_count(&self) -> usize {
        let in_environment = variable(&self.variables, MODEL_VARIABLE)
            .is_some_and(|alias| !self.file.models.contains_key(alias) && self.model(alias, None).is_ok());
        self.file.providers.len() + usize::from(in_environment)
    }

    /// The alias and model for a prompt that names none, in a session that has none.
    pub(crate) fn default_model(&self) -> Result<(&str, Model), ApiError> {
        let alias = self.choose_model(None, "", None)?;
        Ok((alias, self.model(alias, None)?))
    }

    /// The alias for a prompt: the one that it names, its client's, its session's, or the default.
    pub(crate) fn choose_model<'a>(
        &'a self,
        named: Option<&'a str>,
        current: &'a str,
        client: Option<&'a Variables>,
    ) -> Result<&'a str, ApiError> {
        let only_model = self.file.models.keys().next().filter(|_| self.file.models.len() == 1);
        let candidates = [
            named,
            client.and_then(|client| variable(client, MODEL_VARIABLE)),
            Some(current),
            variable(&self.variables, MODEL_VARIABLE),
            self.file.default_model.as_deref(),
            only_model.map(String::as_str),
        ];
        candidates.into_iter().flatten().find(|alias| !alias.is_empty()).ok_or_else(|| self.missing(None))
    }

    pub(crate) fn model(&self, alias: &str, client: Option<&Variables>) -> Result<Model, ApiError> {
        let environments = client.into_iter().chain([&*self.variables]);
        if let Some(model) = self.file.models.get(alias)
            && let Some(provider) = self.file.providers.get(&model.provider)
        {
            let endpoint = myelin_llm::Model {
                max_output_tokens: model.max_output_size.map(u32::from),
                ..configured(provider, model.model.as_deref().unwrap_or(alias), environments)
            };
            return Ok(Model { endpoint, max_context_tokens: model.max_context_size.map_or(0, u64::from) });
        }
        let naming_it = environments.filter(|variables| variable(variables, MODEL_VARIABLE) == Some(alias));
        let found = naming_it.filter_map(|variables| from_environment(alias, variables)).next();
        let endpoint = found.ok_or_else(|| self.missing(Some(alias)))??;
        Ok(Model { endpoint, max_context_tokens: 0 })
    }

    /// Every value that tools must not find in their environment.
    pub(crate) fn secrets<'a>(&'a self, variables: &'a Variables) -> Vec<&'a str> {
        let providers = self.file.providers.values();
        let written = providers
            .clone()
            .flat_map(|provider| provider.api_key.iter().chain(provider.custom_headers.values()));
        let named = providers.filter_map(|provider| provider.api_key_env.as_deref());
        let usual = [ProviderType::Openai, ProviderType::Kimi].map(|kind| vendor(kind).key_variable);
        let in_variables = named.chain(usual).chain(crate::access::PASSWORD_VARIABLES);
        let values =
            in_variables.flat_map(|name| [variable(variables, name), variable(&self.variables, name)]);
        written.map(ExposeSecret::expose_secret).chain(values.flatten()).collect()
    }

    fn missing(&self, alias: Option<&str>) -> ApiError {
        let path = self.path.display();
        let mut known: Vec<&str> = self.file.models.keys().map(String::as_str).collect();
        let from_variable = variable(&self.variables, MODEL_VARIABLE);
        known.extend(from_variable.filter(|name| from_environment(name, &self.variables).is_some()));
        if known.is_empty() {
            let message = format!(
                "no model is set up. Set OPENAI_API_KEY and MYELIN_MODEL (and OPENAI_BASE_URL for a server other \
                 than OpenAI's) and start Myelin again, or put this in {path}, which takes effect at once:\n\n\
                 [providers.main]\ntype = \"openai\"\nbase_url = \"https://api.openai.com/v1\"\napi_key = \"YOUR_KEY\"\n\n\
                 [models.main]\nprovider = \"main\"\nmodel = \"MODEL_NAME\""
            );
            return ApiError::new(ErrorReason::NoModel, message);
        }
        let problem = alias.map_or_else(
            || "no default_model is set".to_owned(),
            |alias| format!("there is no model {alias:?}"),
        );
        let message = format!("{problem} in {path}; the models are: {}", known.join(", "));
        ApiError::new(ErrorReason::UnknownModel, message).at("model")
    }
}

fn endpoint(api: Api, base_url: &str, api_key: Option<SecretString>, name: &str) -> myelin_llm::Model {
    myelin_llm::Model {
        api,
        base_url: base_url.to_owned(),
        api_key,
        name: name.to_owned(),
        headers: Vec::new(),
        max_output_tokens: None,
        idle_timeout: IDLE_TIMEOUT,
    }
}

fn configured<'a>(
    provider: &Provider,
    name: &str,
    mut environments: impl Iterator<Item = &'a Variables>,
) -> myelin_llm::Model {
    let vendor = vendor(provider.kind);
    let base_url = provider.base_url.as_deref().unwrap_or(vendor.base_url);
    // The vendor's usual key goes to the vendor alone.
    let is_vendor = base_url.trim_end_matches('/') == vendor.base_url;
    let key_variable = provider.api_key_env.as_deref().or(is_vendor.then_some(vendor.key_variable));
    let written =
        provider.api_key.as_ref().map(|key| key.expose_secret().trim()).filter(|key| !key.is_empty());
    let api_key = written.or_else(|| environments.find_map(|variables| variable(variables, key_variable?)));
    myelin_llm::Model {
        headers: provider.custom_headers.clone().into_iter().collect(),
        idle_timeout: provider
            .idle_timeout_seconds
            .map_or(IDLE_TIMEOUT, |seconds| Duration::from_secs(seconds.get().into())),
        ..endpoint(vendor.api, base_url, api_key.map(SecretString::from), name)
    }
}

/// `None` if the variables name no provider.
fn from_environment(name: &str, variables: &Variables) -> Option<Result<myelin_llm::Model, ApiError>> {
    let vendor = vendor(ProviderType::Openai);
    let (api_key, base_url) =
        (variable(variables, vendor.key_variable), variable(variables, vendor.url_variable));
    let base_url = base_url.or(api_key.map(|_| vendor.base_url))?;
    Some(match myelin_llm::check_base_url(base_url) {
        Ok(()) => Ok(endpoint(vendor.api, base_url, api_key.map(SecretString::from), name)),
        Err(problem) => {
            Err(ApiError::new(ErrorReason::NoModel, format!("{}: {problem}", vendor.url_variable)))
        }
    })
}
