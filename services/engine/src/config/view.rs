//! The settings as anyone may see them. Only what is listed here is shown, so no new key can leak a secret.

use serde_json::{Map, Value, json};

use super::{Config, models::ENVIRONMENT};

/// `*` stands for any entry of a table or list. A hook's command is absent because it may hold a credential.
const SHOWN: &str = "default_permission_mode default_plan_mode sandbox extra_skill_dirs thinking.enabled thinking.effort \
    loop_control.max_steps_per_turn loop_control.max_attempts_per_step loop_control.max_retries_per_step \
    permission.rules.*.decision permission.rules.*.pattern \
    hooks.*.event hooks.*.matcher hooks.*.timeout hooks.*.fail_mode \
    providers.*.type providers.*.base_url providers.*.default_model providers.*.idle_timeout_seconds \
    models.*.provider models.*.model models.*.display_name models.*.max_context_size models.*.max_output_size \
    models.*.capabilities models.*.support_efforts";

impl Config {
    pub(crate) fn view(&self) -> Value {
        let paths: Vec<Vec<&str>> = SHOWN.split_whitespace().map(|path| path.split('.').collect()).collect();
        let mut view = json!({"default_permission_mode": "manual", "providers": {}, "models": {}});
        if let (Value::Object(view), Some(Value::Object(written))) =
            (&mut view, select(&json!(self.file.table), &paths.iter().map(Vec::as_slice).collect::<Vec<_>>()))
        {
            view.extend(written);
        }
        if let Ok((alias, _)) = self.default_model() {
            view["default_model"] = json!(alias);
        }
        for provider in self.providers() {
            if !self.file.providers.contains_key(&provider.id) {
                view["providers"][ENVIRONMENT] = json!({"type": super::file::type_name(provider.r#type())});
                for model in &provider.models {
                    view["models"][&model.alias] = json!({"provider": ENVIRONMENT, "model": model.name});
                }
            }
            let shown = &mut view["providers"][&provider.id];
            shown["has_api_key"] = json!(provider.has_api_key);
            if let Some(url) = provider.base_url {
                shown["base_url"] = json!(url);
            }
        }
        view
    }

    /// Takes out of a patch what only repeats the view, since a client may send back what it read, and the
    /// view is not all that the file has.
    pub(super) fn drop_echoes(&self, patch: &mut Map<String, Value>) {
        let view = self.view();
        for key in ["hooks", "permission", "providers", "models"] {
            if patch.get_mut(key).is_some_and(|given| is_echo(given, &view[key])) {
                patch.shift_remove(key);
            }
        }
        let providers = patch.get_mut("providers").and_then(Value::as_object_mut).into_iter().flatten();
        for provider in providers.filter_map(|(_, provider)| provider.as_object_mut()) {
            provider.shift_remove("has_api_key");
        }
    }
}

fn select(value: &Value, paths: &[&[&str]]) -> Option<Value> {
    let under = |key: &str, inner: &Value| {
        let tails =
            paths.iter().filter_map(|path| path.split_first().filter(|(head, _)| ["*", key].contains(head)));
        select(inner, &tails.map(|(_, tail)| tail).collect::<Vec<_>>())
    };
    match value {
        _ if paths.is_empty() => None,
        _ if paths.iter().any(|path| path.is_empty()) => Some(value.clone()),
        Value::Object(table) => {
            Some(table.iter().filter_map(|(key, inner)| Some((key.clone(), under(key, inner)?))).collect())
        }
        Value::Array(list) => Some(list.iter().filter_map(|inner| under("*", inner)).collect()),
        _ => None,
    }
}

/// Also takes the echoes out of a table that is not one as a whole.
fn is_echo(given: &mut Value, shown: &Value) -> bool {
    match given {
        Value::Object(fields) if shown.is_object() => {
            fields.retain(|key, field| !is_echo(field, &shown[key]));
            fields.is_empty()
        }
        _ => !given.is_null() && given == shown,
    }
}

/// A URL without its user, password and query, in which services often take their keys.
pub(crate) fn public_url(text: &str) -> String {
    let Ok(mut url) = url::Url::parse(text) else { return String::new() };
    if url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none() {
        return text.to_owned();
    }
    // These fail only for a URL that cannot have a user.
    let _ = (url.set_username(""), url.set_password(None));
    url.set_query(None);
    url.set_fragment(None);
    url.into()
}
