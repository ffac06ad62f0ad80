//! The shape of `config.toml`. Keys that Myelin has no use for are passed over, so Kimi Code's file loads.

use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroU64, NonZeroUsize},
    path::PathBuf,
};

use myelin_proto::PermissionMode;
use myelin_tools::{Rule, SandboxMode, hooks::Hook};
use secrecy::SecretString;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ConfigFile {
    pub(super) default_model: Option<String>,
    pub(super) default_permission_mode: Permission,
    pub(super) sandbox: SandboxMode,
    pub(super) thinking: Thinking,
    pub(super) loop_control: LoopControl,
    pub(super) providers: BTreeMap<String, Provider>,
    pub(super) models: BTreeMap<String, Model>,
    pub(super) default_plan_mode: bool,
    pub(super) extra_skill_dirs: Vec<PathBuf>,
    pub(super) hooks: Vec<Hook>,
    pub(super) permission: PermissionTable,
    /// Keys that may be slips, which would leave their author less protected than they believe.
    #[serde(skip)]
    pub(super) unknown_keys: Vec<String>,
    /// All that the file has, secrets too.
    #[serde(skip)]
    pub(super) table: toml::Table,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PermissionTable {
    pub(super) rules: Vec<Rule>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Permission {
    #[default]
    Manual,
    Yolo,
    Auto,
}

impl From<Permission> for PermissionMode {
    fn from(permission: Permission) -> Self {
        match permission {
            Permission::Manual => Self::Manual,
            Permission::Yolo => Self::Yolo,
            Permission::Auto => Self::Auto,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Thinking {
    enabled: Option<bool>,
    effort: Option<String>,
}

impl Thinking {
    pub(super) fn level(&self) -> &str {
        if self.enabled == Some(false) { "off" } else { self.effort.as_deref().unwrap_or("on") }
    }
}

#[derive(Deserialize)]
#[serde(default)]
pub(super) struct LoopControl {
    pub(super) max_steps_per_turn: NonZeroUsize,
    #[serde(alias = "max_retries_per_step")]
    pub(super) max_attempts_per_step: NonZeroU32,
}

impl Default for LoopControl {
    fn default() -> Self {
        Self {
            max_steps_per_turn: const { NonZeroUsize::new(1000).unwrap() },
            max_attempts_per_step: const { NonZeroU32::new(10).unwrap() },
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ProviderType {
    #[serde(alias = "openai_legacy")]
    Openai,
    OpenaiResponses,
    Anthropic,
    #[serde(alias = "google-genai", alias = "google_genai")]
    Gemini,
    Kimi,
}

impl From<ProviderType> for myelin_proto::ProviderType {
    fn from(kind: ProviderType) -> Self {
        match kind {
            ProviderType::Openai => Self::Openai,
            ProviderType::OpenaiResponses => Self::OpenaiResponses,
            ProviderType::Anthropic => Self::Anthropic,
            ProviderType::Gemini => Self::Gemini,
            ProviderType::Kimi => Self::Kimi,
        }
    }
}

/// The spelling that Kimi Code reads too.
pub(super) fn type_name(kind: myelin_proto::ProviderType) -> Option<&'static str> {
    use myelin_proto::ProviderType::*;
    Some(match kind {
        Unspecified => return None,
        Openai => "openai",
        OpenaiResponses => "openai_responses",
        Anthropic => "anthropic",
        Gemini => "google-genai",
        Kimi => "kimi",
    })
}

#[derive(Deserialize)]
pub(super) struct Provider {
    #[serde(rename = "type")]
    pub(super) kind: ProviderType,
    pub(super) base_url: Option<String>,
    pub(super) api_key: Option<SecretString>,
    /// The variable that holds the key.
    pub(super) api_key_env: Option<String>,
    #[serde(default)]
    pub(super) custom_headers: BTreeMap<String, SecretString>,
    pub(super) idle_timeout_seconds: Option<NonZeroU32>,
    /// The alias that clients offer first among its models.
    pub(super) default_model: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Model {
    pub(super) provider: String,
    /// The provider's name for it. The default is the alias.
    pub(super) model: Option<String>,
    pub(super) max_context_size: Option<NonZeroU64>,
    pub(super) max_output_size: Option<NonZeroU32>,
    pub(super) capabilities: Option<Vec<String>>,
    pub(super) display_name: Option<String>,
    /// The thinking levels that clients offer.
    #[serde(default)]
    pub(super) support_efforts: Vec<String>,
}

/// Myelin's own top-level keys, then those of Kimi Code's that it has no use for.
const KNOWN_KEYS: &str = "default_model default_permission_mode default_plan_mode extra_skill_dirs hooks loop_control \
    models permission providers sandbox thinking \
    background default_provider experimental merge_all_available_skills secondary_model services subagent telemetry";

fn unknown_keys(table: &toml::Table) -> Vec<String> {
    let top = table.keys().filter(|key| KNOWN_KEYS.split(' ').all(|known| known != *key)).cloned();
    let permission =
        table.get("permission").and_then(toml::Value::as_table).into_iter().flat_map(toml::Table::keys);
    let permission = permission.filter(|key| *key != "rules").map(|key| format!("permission.{key}"));
    let tables = table.iter().filter(|(name, _)| *name != "permission");
    let rules = table.get("permission").and_then(|permission| permission.get("rules"));
    let stray = tables
        .map(|(name, value)| (name.as_str(), value))
        .chain(rules.map(|rules| ("permission.rules", rules)));
    top.chain(permission).chain(stray.flat_map(|(path, value)| stray_settings(path, value))).collect()
}

/// A top-level setting that is added at the end of the file lands in its last table.
fn stray_settings(path: &str, value: &toml::Value) -> Vec<String> {
    const SETTINGS: [&str; 4] =
        ["default_permission_mode", "default_plan_mode", "extra_skill_dirs", "sandbox"];
    let within = |(key, value): (&String, &toml::Value)| {
        let path = format!("{path}.{key}");
        let is_setting =
            SETTINGS.contains(&key.as_str()) || (key == "default_model" && !path.starts_with("providers."));
        if is_setting && !value.is_table() { vec![path] } else { stray_settings(&path, value) }
    };
    match value {
        toml::Value::Table(table) => table.iter().flat_map(within).collect(),
        toml::Value::Array(items) => items.iter().flat_map(|item| stray_settings(path, item)).collect(),
        _ => Vec::new(),
    }
}

impl ConfigFile {
    /// The error names the line and the field, and quotes no value, since any may be a key.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        // A string of several lines would keep its carriage returns, which break a hook's command.
        let text = &text.replace("\r\n", "\n");
        let describe = |error: &toml::de::Error, field: &str| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
            let message = error.message();
            let expected =
                message.rsplit_once(", expected ").map(|(_, expected)| format!("expected {expected}"));
            format!("line {}: {field}{}", before.split('\n').count(), expected.as_deref().unwrap_or(message))
        };
        let document = toml::Deserializer::parse(text).map_err(|error| describe(&error, ""))?;
        let mut file: Self = serde_path_to_error::deserialize(document)
            .map_err(|error| describe(error.inner(), &format!("{}: ", error.path())))?;
        file.table = text.parse().unwrap_or_default();
        file.unknown_keys = unknown_keys(&file.table);
        file.check().map(|()| file)
    }

    /// The known top-level keys whose values differ.
    pub(super) fn changes_since(&self, old: &Self) -> Vec<String> {
        KNOWN_KEYS
            .split(' ')
            .filter(|key| self.table.get(*key) != old.table.get(*key))
            .map(str::to_owned)
            .collect()
    }

    fn check(&self) -> Result<(), String> {
        for (name, provider) in &self.providers {
            let checked = provider.base_url.as_deref().map(myelin_llm::check_base_url).transpose();
            checked.map_err(|problem| format!("providers.{name}.base_url: {problem}"))?;
        }
        for (alias, Model { provider, .. }) in &self.models {
            if !self.providers.contains_key(provider) {
                return Err(format!("models.{alias}.provider: there is no [providers.{provider}]"));
            }
        }
        if let Some(alias) =
            self.default_model.as_ref().filter(|alias| !alias.is_empty() && !self.models.contains_key(*alias))
        {
            return Err(format!("default_model: there is no [models.{alias}]"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_problem_names_its_place_and_never_quotes_a_value() {
        let cases = [
            ("\nsandbox = \"sk-secret\"", "line 2: sandbox: expected one of `off`, `on`, `workspace`"),
            ("[providers.a]\ntype = \"openai\"\napi_key = \"sk-secret", "line 3: "),
            ("[providers]\na = \"sk-secret\"", "line 2: providers.a: expected"),
            ("[providers.a]\napi_key = \"sk-secret\"", "line 1: providers.a: missing field `type`"),
            ("[providers.a]\ntype = \"openai\"\nbase_url = \"sk-secret\"", "providers.a.base_url: "),
            ("[models.m]\nprovider = \"a\"", "models.m.provider: there is no [providers.a]"),
            ("default_model = \"m\"", "default_model: there is no [models.m]"),
            ("[loop_control]\nmax_steps_per_turn = -1", "line 2: loop_control.max_steps_per_turn: expected"),
        ];
        for (text, start) in cases {
            let problem = ConfigFile::parse(text).err().unwrap();
            assert!(problem.starts_with(start) && !problem.contains("sk-secret"), "{problem}");
        }
    }

    #[test]
    fn slips_are_noticed_and_kimi_codes_own_keys_are_not() {
        let file =
            ConfigFile::parse("sandbx = 'workspace'\ntelemetry = false\n[[permission.rule]]\n[services]")
                .unwrap();
        assert_eq!(file.unknown_keys, ["sandbx", "permission.rule"]);

        let late = "[providers.sandbox]\ntype = 'kimi'\nsandbox = 'workspace'\n\
            [[permission.rules]]\ndecision = 'deny'\npattern = 'Bash'\ndefault_plan_mode = true";
        let stray = ["providers.sandbox.sandbox", "permission.rules.default_plan_mode"];
        assert_eq!(ConfigFile::parse(late).unwrap().unknown_keys, stray);
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_any_other() {
        let file =
            ConfigFile::parse("\u{feff}sandbox = \"workspace\"\r\n\r\n[thinking]\r\neffort = \"low\"\r\n")
                .unwrap();
        assert!(file.sandbox == SandboxMode::Workspace);
        assert_eq!(file.thinking.level(), "low");
        let file =
            ConfigFile::parse("[[hooks]]\r\nevent = 'Stop'\r\ncommand = '''\r\n./check\r\n'''").unwrap();
        assert_eq!(file.table["hooks"][0]["command"].as_str(), Some("./check\n"));
    }
}
