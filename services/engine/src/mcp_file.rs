//! The home's `mcp.json`, as callers list and edit it. Its secrets are never given out, and no edit loses one.

use std::{collections::BTreeMap, fs, io, path::PathBuf};

use myelin_proto::{ApiError, ErrorReason, McpServer, McpServerList};
use myelin_service::Home;
use myelin_tools::mcp::{self, Secrets, ServerConfig};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    config::{public_url, replace_file, unusable},
    limits,
};

const SERVERS: &str = "mcpServers";
const AUTH: &str = "auth";

pub(crate) struct McpFile {
    path: PathBuf,
    /// All of it, in its own order.
    whole: Map<String, Value>,
    servers: Map<String, Value>,
}

/// What a caller sends for an entry.
#[derive(Deserialize)]
struct Given {
    #[serde(default)]
    env: BTreeMap<String, Option<String>>,
    #[serde(default)]
    headers: BTreeMap<String, Option<String>>,
    #[serde(flatten)]
    rest: ServerConfig,
}

pub(crate) fn not_found(name: &str) -> ApiError {
    ApiError::new(ErrorReason::McpServerNotFound, format!("there is no MCP server {name:?}"))
}

impl McpFile {
    /// Blocks.
    pub(crate) fn read(home: &Home) -> Result<Self, ApiError> {
        let path = home.path().join(mcp::CONFIG_FILE);
        let unusable = |problem: &dyn std::fmt::Display| unusable(&format!("{}: {problem}", path.display()));
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            other => other.map_err(|error| unusable(&error))?,
        };
        let json = Some(text.trim_start_matches('\u{feff}')).filter(|json| !json.trim().is_empty());
        let Value::Object(whole) =
            serde_json::from_str(json.unwrap_or("{}")).map_err(|error| unusable(&error))?
        else {
            return Err(unusable(&"it must hold an object"));
        };
        let servers = whole.get(SERVERS).map_or(Some(Map::new()), |servers| servers.as_object().cloned());
        let servers = servers.ok_or_else(|| unusable(&"mcpServers must be an object"))?;
        Ok(Self { path, whole, servers })
    }

    /// Blocks.
    pub(crate) fn write(&mut self) -> Result<(), ApiError> {
        self.whole.insert(SERVERS.to_owned(), self.servers.clone().into());
        replace_file(&self.path, &format!("{:#}\n", json!(self.whole)))
    }

    /// An entry that cannot be read is left out. Sessions warn of it.
    pub(crate) fn list(&self) -> McpServerList {
        let servers = self.servers.keys().filter_map(|name| Some(describe(name, self.entry(name).ok()?)));
        McpServerList { path: self.path.display().to_string(), servers: servers.collect() }
    }

    pub(crate) fn entry(&self, name: &str) -> Result<ServerConfig, ApiError> {
        // The parser's own message may quote a value.
        serde_path_to_error::deserialize(self.servers.get(name).ok_or_else(|| not_found(name))?).map_err(
            |error| {
                unusable(&format!("{}: server {name:?}: {} is not valid", self.path.display(), error.path()))
            },
        )
    }

    pub(crate) fn put(&mut self, name: &str, entry_json: &str, replace: bool) -> Result<(), ApiError> {
        limits::check_name("name", name)?;
        if !replace && self.servers.contains_key(name) {
            return Err(ApiError::invalid("name", format!("there is an MCP server {name:?} already")));
        }
        let old = if replace { self.entry(name)? } else { ServerConfig::default() };
        self.servers.insert(name.to_owned(), json!(revise(old, entry_json)?));
        Ok(())
    }

    pub(crate) fn remove(&mut self, name: &str) -> Result<(), ApiError> {
        self.servers.shift_remove(name).map(drop).ok_or_else(|| not_found(name))
    }
}

fn describe(name: &str, config: ServerConfig) -> McpServer {
    let names = |secrets: &Secrets| secrets.0.keys().cloned().collect();
    McpServer {
        name: name.to_owned(),
        env_names: names(&config.env),
        header_names: names(&config.headers),
        wants_oauth: config.other.get(AUTH).is_some_and(|auth| auth == "oauth"),
        entry_json: json!(ServerConfig {
            transport: Some(config.transport()),
            url: config.url.as_deref().map(public_url),
            enabled: if config.is_enabled() { config.enabled } else { Some(false) },
            env: Secrets::default(),
            headers: Secrets::default(),
            other: Map::new(),
            ..config
        })
        .to_string(),
    }
}

/// The entry that a caller gives, with all of the `old` one that callers are not shown.
pub(crate) fn revise(mut old: ServerConfig, entry_json: &str) -> Result<ServerConfig, ApiError> {
    let Given { env, headers, rest: mut new } = serde_json::from_str(entry_json)
        .map_err(|_| ApiError::invalid("entry_json", "must be an entry of mcp.json"))?;
    let merge = |Secrets(kept), given: BTreeMap<_, _>| {
        let mut all: BTreeMap<_, _> = kept.into_iter().map(|(name, value)| (name, Some(value))).collect();
        all.extend(given);
        Secrets(all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    };
    (new.env, new.headers) = (merge(old.env, env), merge(old.headers, headers));
    if new.url == old.url.as_deref().map(public_url) {
        new.url = old.url;
    }
    old.other.retain(|key, value| key != AUTH || value != "oauth");
    old.other.append(&mut new.other);
    new.other = old.other;
    new.check().map_err(|problem| {
        let (field, message) = problem.split_once(": ").unwrap_or(("", &problem));
        ApiError::invalid(field, message)
    })?;
    Ok(new)
}
