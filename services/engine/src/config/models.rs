//! From a model's alias to an endpoint. An alias is a `[models]` table, or the value of `MYELIN_MODEL`.

use std::time::Duration;

use myelin_llm::{Abilities, Api};
use myelin_proto::{ApiError, AttachmentKind, ContentPart, ErrorReason};
use secrecy::{ExposeSecret, SecretString};

use super::{
    Client, Config, Variables,
    file::{ConfigFile, Provider, ProviderType},
};

const MODEL_VARIABLE: &str = "MYELIN_MODEL";
/// The id of the provider that variables alone set up.
pub(super) const ENVIRONMENT: &str = "environment";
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
    key_variables: &'static [&'static str],
    url_variables: &'static [&'static str],
    /// How the names of its own models begin.
    model_prefixes: &'static [&'static str],
}

const OPENAI: Vendor = Vendor {
    api: Api::OpenAiChat,
    base_url: "https://api.openai.com/v1",
    key_variables: &["OPENAI_API_KEY"],
    url_variables: &["OPENAI_BASE_URL"],
    model_prefixes: &["gpt-"],
};
const ANTHROPIC: Vendor = Vendor {
    api: Api::Anthropic,
    base_url: "https://api.anthropic.com",
    key_variables: &["ANTHROPIC_API_KEY"],
    url_variables: &["ANTHROPIC_BASE_URL"],
    model_prefixes: &["claude-"],
};
const GEMINI: Vendor = Vendor {
    api: Api::Gemini,
    base_url: "https://generativelanguage.googleapis.com",
    key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    url_variables: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL"],
    model_prefixes: &["gemini-"],
};
const KIMI: Vendor = Vendor {
    api: Api::KimiChat,
    base_url: "https://api.moonshot.ai/v1",
    key_variables: &["KIMI_API_KEY", "MOONSHOT_API_KEY"],
    url_variables: &["KIMI_BASE_URL", "MOONSHOT_BASE_URL"],
    model_prefixes: &["kimi-", "moonshot-"],
};
const VENDORS: [Vendor; 4] = [OPENAI, ANTHROPIC, GEMINI, KIMI];

fn vendor(kind: ProviderType) -> Vendor {
    match kind {
        ProviderType::Openai => OPENAI,
        ProviderType::OpenaiResponses => Vendor { api: Api::OpenAiResponses, ..OPENAI },
        ProviderType::Anthropic => ANTHROPIC,
        ProviderType::Gemini => GEMINI,
        ProviderType::Kimi => KIMI,
    }
}

fn first_of<'a>(variables: &'a Variables, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| variable(variables, name))
}

fn variable<'a>(variables: &'a Variables, name: &str) -> Option<&'a str> {
    variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
}

impl Config {
    pub(crate) fn provider_count(&self) -> usize {
        self.file.providers.len() + usize::from(self.provider_in_environment().is_some())
    }

    pub(super) fn provider_in_environment(&self) -> Option<myelin_proto::Provider> {
        let name =
            variable(&self.variables, MODEL_VARIABLE).filter(|name| !self.file.models.contains_key(*name))?;
        let endpoint = from_environment(name, &self.variables)?.ok()?;
        let kind = match endpoint.api {
            Api::OpenAiChat => ProviderType::Openai,
            Api::OpenAiResponses => ProviderType::OpenaiResponses,
            Api::Anthropic => ProviderType::Anthropic,
            Api::Gemini => ProviderType::Gemini,
            Api::KimiChat => ProviderType::Kimi,
        };
        Some(myelin_proto::Provider {
            id: ENVIRONMENT.to_owned(),
            r#type: myelin_proto::ProviderType::from(kind).into(),
            base_url: Some(super::public_url(&endpoint.base_url)),
            default_model: Some(name.to_owned()),
            has_api_key: endpoint.api_key.is_some(),
            models: vec![myelin_proto::Model {
                alias: name.to_owned(),
                name: name.to_owned(),
                ..Default::default()
            }],
        })
    }

    pub(super) fn has_key(&self, provider: &Provider) -> bool {
        configured(provider, "", [&*self.variables].into_iter()).api_key.is_some()
    }

    /// Whether making `alias` the default takes a change of the file. Fails if no change could do it.
    pub(super) fn may_write_default(&self, alias: &str) -> Result<bool, ApiError> {
        match variable(&self.variables, MODEL_VARIABLE) {
            Some(fixed) if fixed != alias => Err(ApiError::invalid(
                "default_model",
                format!("is {fixed:?} for as long as the server runs with {MODEL_VARIABLE}"),
            )),
            fixed => Ok(fixed.is_none()),
        }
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
        client: Option<&'a Client>,
    ) -> Result<&'a str, ApiError> {
        let file = self.models_for(client);
        let only_model = file.models.keys().next().filter(|_| file.models.len() == 1);
        let has_own_models = client.is_some_and(Client::has_own_models);
        let candidates = [
            named,
            client.and_then(|client| variable(&client.variables, MODEL_VARIABLE)),
            Some(current).filter(|_| !has_own_models),
            variable(&self.variables, MODEL_VARIABLE).filter(|_| !has_own_models),
            file.default_model.as_deref(),
            only_model.map(String::as_str),
        ];
        candidates
            .into_iter()
            .flatten()
            .find(|alias| !alias.is_empty())
            .ok_or_else(|| self.missing(None, client))
    }

    pub(crate) fn model(&self, alias: &str, client: Option<&Client>) -> Result<Model, ApiError> {
        let environments = client.map(|client| &client.variables).into_iter().chain([&*self.variables]);
        let file = self.models_for(client);
        if let Some(model) = file.models.get(alias)
            && let Some(provider) = file.providers.get(&model.provider)
        {
            let can = |wanted: &[&str]| {
                model
                    .capabilities
                    .as_ref()
                    .map(|listed| listed.iter().any(|name| wanted.contains(&name.as_str())))
            };
            let endpoint = myelin_llm::Model {
                max_output_tokens: model.max_output_size.map(u32::from),
                abilities: Abilities {
                    thinking: can(&["thinking", "always_thinking"]),
                    images: can(&["image_in"]),
                },
                ..configured(provider, model.model.as_deref().unwrap_or(alias), environments)
            };
            return Ok(Model { endpoint, max_context_tokens: model.max_context_size.map_or(0, u64::from) });
        }
        let naming_it = environments.filter(|variables| variable(variables, MODEL_VARIABLE) == Some(alias));
        let found = naming_it.filter_map(|variables| from_environment(alias, variables)).next();
        let endpoint = found.ok_or_else(|| self.missing(Some(alias), client))??;
        Ok(Model { endpoint, max_context_tokens: 0 })
    }

    /// A model that lists no capabilities passes.
    pub(crate) fn check_media(
        &self,
        alias: &str,
        client: Option<&Client>,
        content: &[ContentPart],
    ) -> Result<(), ApiError> {
        let model = self.models_for(client).models.get(alias);
        let Some(listed) = model.and_then(|model| model.capabilities.as_ref()) else { return Ok(()) };
        let mut needed = ContentPart::attachments(content).filter_map(|attachment| match attachment.kind() {
            AttachmentKind::Image => Some("image_in"),
            AttachmentKind::Video => Some("video_in"),
            _ => None,
        });
        let Some(lacking) = needed.find(|needed| !listed.iter().any(|name| name == needed)) else {
            return Ok(());
        };
        let message = format!("the model {alias:?} lacks the capability {lacking}");
        Err(ApiError::new(ErrorReason::ModelLacksCapability, message).at("content"))
    }

    /// Every value that tools must not find in their environment.
    pub(crate) fn secrets<'a>(&'a self, client: Option<&'a Client>) -> Vec<&'a str> {
        let variables = self.variables_for(client);
        let clients_own = client.and_then(|client| client.file.as_ref()).into_iter();
        let providers = clients_own.chain([&*self.file]).flat_map(|file| file.providers.values());
        let written = providers
            .clone()
            .flat_map(|provider| provider.api_key.iter().chain(provider.custom_headers.values()));
        let named = providers.filter_map(|provider| provider.api_key_env.as_deref());
        let usual = VENDORS.iter().flat_map(|vendor| vendor.key_variables).copied();
        let in_variables = named.chain(usual).chain(crate::access::PASSWORD_VARIABLES);
        let values =
            in_variables.flat_map(|name| [variable(variables, name), variable(&self.variables, name)]);
        written.map(ExposeSecret::expose_secret).chain(values.flatten()).collect()
    }

    pub(crate) fn aliases(&self) -> Vec<&str> {
        let from_variable = variable(&self.variables, MODEL_VARIABLE).filter(|name| {
            !self.file.models.contains_key(*name) && from_environment(name, &self.variables).is_some()
        });
        self.file.models.keys().map(String::as_str).chain(from_variable).collect()
    }

    fn models_for<'a>(&'a self, client: Option<&'a Client>) -> &'a ConfigFile {
        client.and_then(|client| client.file.as_ref()).unwrap_or(&self.file)
    }

    fn missing(&self, alias: Option<&str>, client: Option<&Client>) -> ApiError {
        let (path, known) = match client.and_then(|client| client.file.as_ref()) {
            Some(file) => {
                ("the client's config".to_owned(), file.models.keys().map(String::as_str).collect())
            }
            None => (self.home.config_file().display().to_string(), self.aliases()),
        };
        if known.is_empty() {
            let message = format!(
                "no model is set up. Set MYELIN_MODEL and one of OPENAI_API_KEY (with OPENAI_BASE_URL for a server \
                 other than OpenAI's), ANTHROPIC_API_KEY, GEMINI_API_KEY or KIMI_API_KEY and \
                 start Myelin again, or put this in {path}, which takes effect at once:\n\n\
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
        abilities: Abilities::default(),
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
    let usual = if is_vendor { vendor.key_variables } else { &[] };
    let names = provider.api_key_env.as_deref().map_or_else(|| usual.to_vec(), |name| vec![name]);
    let written =
        provider.api_key.as_ref().map(|key| key.expose_secret().trim()).filter(|key| !key.is_empty());
    let api_key = written.or_else(|| environments.find_map(|variables| first_of(variables, &names)));
    myelin_llm::Model {
        headers: provider.custom_headers.clone().into_iter().collect(),
        idle_timeout: provider
            .idle_timeout_seconds
            .map_or(IDLE_TIMEOUT, |seconds| Duration::from_secs(seconds.get().into())),
        ..endpoint(vendor.api, base_url, api_key.map(SecretString::from), name)
    }
}

/// `None` if the variables name no provider. Of several, one with an address of its own wins, since someone
/// pointed it there, and then the one that makes the model.
fn from_environment(name: &str, variables: &Variables) -> Option<Result<myelin_llm::Model, ApiError>> {
    let candidates = VENDORS.iter().filter_map(|vendor| {
        let (api_key, base_url) =
            (first_of(variables, vendor.key_variables), first_of(variables, vendor.url_variables));
        api_key.or(base_url).map(|_| (vendor, api_key, base_url))
    });
    let makes_it = |vendor: &Vendor| vendor.model_prefixes.iter().any(|prefix| name.starts_with(prefix));
    // Only OpenAI's API is commonly served for other makers' models.
    let (vendor, api_key, base_url) = candidates.min_by_key(|(vendor, _, base_url)| {
        let is_pointed = base_url.is_some() && (makes_it(vendor) || matches!(vendor.api, Api::OpenAiChat));
        (!is_pointed, !makes_it(vendor), base_url.is_none())
    })?;
    let base_url = base_url.unwrap_or(vendor.base_url);
    Some(match myelin_llm::check_base_url(base_url) {
        Ok(()) => Ok(endpoint(vendor.api, base_url, api_key.map(SecretString::from), name)),
        Err(problem) => {
            Err(ApiError::new(ErrorReason::NoModel, format!("{}: {problem}", vendor.url_variables[0])))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_alone_choose_the_provider() {
        let local = "http://127.0.0.1:1/v1";
        let cases: [(&str, &[&str], &str); 6] = [
            ("any", &["GEMINI_API_KEY"], GEMINI.base_url),
            ("any", &["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], OPENAI.base_url),
            ("claude-x", &["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], ANTHROPIC.base_url),
            ("claude-x", &["OPENAI_BASE_URL", "ANTHROPIC_API_KEY"], local),
            ("gpt-x", &["OPENAI_API_KEY", "ANTHROPIC_BASE_URL"], OPENAI.base_url),
            ("kimi-x", &["OPENAI_API_KEY", "MOONSHOT_API_KEY"], KIMI.base_url),
        ];
        for (model, names, base_url) in cases {
            let variables = names.iter().map(|name| (name.to_string(), local.to_owned())).collect();
            assert_eq!(
                from_environment(model, &variables).unwrap().unwrap().base_url,
                base_url,
                "{model} {names:?}"
            );
        }
        assert!(from_environment("any", &Variables::new()).is_none());
    }
}
