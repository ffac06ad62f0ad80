//! `mcp.json`: its types, and reading the user's and the project's.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::Workspace;

/// The user's file, in the home.
pub const CONFIG_FILE: &str = "mcp.json";
/// A later file's entry replaces an earlier one of the same name.
const PROJECT_FILES: [&str; 3] = [".mcp.json", ".kimi-code/mcp.json", ".myelin/mcp.json"];
const DEFAULT_STARTUP_MILLISECONDS: u32 = 30_000;
const DEFAULT_CALL_MILLISECONDS: u32 = 60_000;

/// A whole file. With `Value` as `S`, one bad entry does not fail the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config<S = ServerConfig> {
    #[serde(default = "BTreeMap::new")]
    pub mcp_servers: BTreeMap<String, S>,
    /// Other programs' keys, kept so that an edit loses nothing.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct ServerConfig {
    /// If absent, it follows from `command` or `url`.
    #[serde(alias = "type", skip_serializing_if = "Option::is_none")]
    pub transport: Option<Transport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "Secrets::is_empty")]
    pub env: Secrets,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Secrets::is_empty")]
    pub headers: Secrets,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bearer_token_env_var: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_timeout_ms: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_timeout_ms: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled_tools: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disabled_tools: Vec<String>,
    /// Other programs' keys, kept so that an edit loses nothing.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Stdio,
    #[serde(alias = "streamable-http")]
    Http,
    /// Understood only to be refused.
    Sse,
}

/// Names with values that appear in neither `Debug` nor a parse error. They do serialize.
#[derive(Clone, Default, PartialEq, Eq, Serialize)]
pub struct Secrets(pub BTreeMap<String, String>);

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.0.keys()).finish()
    }
}

impl<'de> Deserialize<'de> for Secrets {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer)
            .map(Self)
            .map_err(|_| D::Error::custom("must be an object of strings"))
    }
}

impl ServerConfig {
    pub fn transport(&self) -> Transport {
        let is_remote = self.command.is_none() && self.url.is_some();
        self.transport.unwrap_or(if is_remote { Transport::Http } else { Transport::Stdio })
    }

    /// Some other programs write `"disabled": true` for this.
    pub fn is_enabled(&self) -> bool {
        self.enabled.unwrap_or_else(|| self.other.get("disabled") != Some(&Value::Bool(true)))
    }

    /// Names the field that keeps this entry from ever working.
    pub fn check(&self) -> Result<(), String> {
        let is_web =
            |url: &str| reqwest::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        let problem = match self.transport() {
            Transport::Stdio if self.command.as_deref().is_none_or(str::is_empty) => {
                "command: is required, unless there is a url"
            }
            Transport::Http if !self.url.as_deref().is_some_and(is_web) => {
                "url: must be an http or https URL"
            }
            Transport::Sse => "transport: sse is not supported; use the server's streamable HTTP address",
            _ if self.other.get("auth").is_some_and(|auth| auth == "oauth") => {
                "auth: OAuth is not supported; use headers or bearerTokenEnvVar"
            }
            _ => return Ok(()),
        };
        Err(problem.into())
    }

    pub(super) fn startup_timeout(&self) -> Duration {
        Duration::from_millis(
            self.startup_timeout_ms.map_or(DEFAULT_STARTUP_MILLISECONDS, NonZeroU32::get).into(),
        )
    }

    pub(super) fn call_timeout(&self) -> Duration {
        Duration::from_millis(self.tool_timeout_ms.map_or(DEFAULT_CALL_MILLISECONDS, NonZeroU32::get).into())
    }

    pub(super) fn offers(&self, tool: &str) -> bool {
        let is_in = |names: &Vec<String>| names.iter().any(|name| name == tool);
        self.enabled_tools.as_ref().is_none_or(is_in) && !is_in(&self.disabled_tools)
    }
}

/// A server's configuration and where it came from.
#[derive(Clone, PartialEq)]
pub(super) struct Entry {
    pub(super) config: ServerConfig,
    /// The agent can write a project's files, so such an entry gets nothing that a command would not.
    pub(super) in_project: bool,
}

/// The configured servers, and what is wrong with the files.
#[derive(Default)]
pub(super) struct Loaded {
    pub(super) entries: BTreeMap<String, Entry>,
    pub(super) problems: Vec<String>,
}

/// Blocks.
pub(crate) fn project_has_servers(workspace: &Workspace) -> bool {
    let mut loaded = Loaded::default();
    loaded.add_project(workspace);
    !loaded.entries.is_empty()
}

impl Loaded {
    /// Blocks.
    pub(super) fn read(workspace: &Workspace, trusted: bool, more: Vec<String>) -> Self {
        let mut loaded = Self::default();
        loaded.add(&workspace.sandbox.home().join(CONFIG_FILE), workspace.read_home_text(CONFIG_FILE), false);
        if trusted {
            loaded.add_project(workspace);
        }
        for text in more {
            loaded.add(Path::new("the client's MCP settings"), Ok(Some(text)), false);
        }
        loaded
    }

    fn add_project(&mut self, workspace: &Workspace) {
        for path in PROJECT_FILES.map(|name| workspace.root.join(name)) {
            self.add(&path, workspace.read_text(&path), true);
        }
    }

    fn add(&mut self, path: &Path, text: Result<Option<String>, String>, in_project: bool) {
        let file = match text {
            Ok(Some(text)) if !text.trim().is_empty() => serde_json::from_str::<Config<Value>>(&text),
            Ok(_) => return,
            Err(problem) => return self.problems.push(problem),
        };
        let servers = match file {
            Ok(file) => file.mcp_servers,
            Err(error) => return self.problems.push(format!("{}: {error}", path.display())),
        };
        for (name, value) in servers {
            match serde_path_to_error::deserialize(value) {
                Ok(config) => _ = self.entries.insert(name, Entry { config, in_project }),
                Err(error) => self.problems.push(format!("{}: server {name:?}: {error}", path.display())),
            }
        }
    }
}
