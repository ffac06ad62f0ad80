//! The command line, which is Kimi CLI's, and what it asks of the engine.

use std::fs;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use myelin_client::this_client;
use myelin_proto::{Client, PermissionMode, Terms};
use serde_json::Value;

/// What a client's config cannot set, since the engine serves other clients too. Passing over one of these
/// would leave its author less protected than they believe.
const ENGINES_KEYS: [&str; 3] = ["hooks", "permission", "sandbox"];

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Flags {
    /// The project's folder (default: this one)
    #[arg(short, long, value_name = "DIR")]
    pub(crate) work_dir: Option<PathBuf>,
    /// Go on with this session, or create it under this id
    #[arg(short = 'S', long, short_alias = 'r', alias = "resume", value_name = "ID")]
    pub(crate) session: Option<String>,
    /// Go on with the folder's latest session
    #[arg(short = 'C', long = "continue", conflicts_with = "session")]
    pub(crate) continue_latest: bool,
    /// Use this model
    #[arg(short, long, value_name = "ALIAS")]
    pub(crate) model: Option<String>,
    /// Let the model think
    #[arg(long, overrides_with = "no_thinking")]
    pub(crate) thinking: bool,
    /// Do not let the model think
    #[arg(long)]
    pub(crate) no_thinking: bool,
    /// Start in plan mode
    #[arg(long)]
    pub(crate) plan: bool,
    /// Run commands and make edits without asking
    #[arg(short, long, aliases = ["yes", "auto-approve"])]
    yolo: bool,
    /// As --yolo, and ask no questions either
    #[arg(long)]
    afk: bool,
    /// Providers and models, as JSON or TOML, in place of those in config.toml
    #[arg(long, value_name = "TEXT", conflicts_with = "config_file")]
    config: Option<String>,
    /// As --config, from a file
    #[arg(long, value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// More MCP servers, in the form of mcp.json
    #[arg(long, value_name = "TEXT")]
    mcp_config: Vec<String>,
    /// As --mcp-config, from a file
    #[arg(long, value_name = "FILE")]
    mcp_config_file: Vec<PathBuf>,
    /// Another folder with skills
    #[arg(long, value_name = "DIR")]
    skills_dir: Vec<PathBuf>,
    /// End a turn after this many steps
    #[arg(long, value_name = "N")]
    max_steps_per_turn: Option<NonZeroU32>,
    /// Call the model at most this many times for one step
    #[arg(long, value_name = "N")]
    max_retries_per_step: Option<NonZeroU32>,
    #[arg(long, hide = true)]
    wire: bool,
    #[arg(long, hide = true)]
    agent_file: Option<PathBuf>,
    #[arg(long, hide = true)]
    add_dir: Vec<PathBuf>,
}

impl Flags {
    /// What comes with each of this process's prompts.
    pub(crate) fn client_and_terms(&self) -> anyhow::Result<(Client, Terms)> {
        ensure!(
            self.agent_file.is_none(),
            "--agent-file is not supported, since such a file names Python classes; use AGENTS.md and skills"
        );
        ensure!(
            self.add_dir.is_empty(),
            "--add-dir is not supported; a session has one folder, and permission rules can allow others"
        );
        let text = self.config_file.as_deref().map(read).transpose()?.or(self.config.clone());
        let (config_toml, config) = text.as_deref().map(parse_config).transpose()?.unzip();
        let limit = |flag: Option<NonZeroU32>, key: &str| {
            let configured = config.as_ref().and_then(|config| config["loop_control"][key].as_u64());
            flag.map(u32::from).or(configured.and_then(|limit| u32::try_from(limit).ok())).unwrap_or(0)
        };
        let mode = match (self.afk, self.yolo) {
            (true, _) => PermissionMode::Auto,
            (false, true) => PermissionMode::Yolo,
            (false, false) => PermissionMode::Unspecified,
        };
        let client = Client {
            config_toml,
            mcp_json: self.mcp_texts()?,
            skill_dirs: self.skills_dir.iter().map(|path| folder(path)).collect::<Result<_, _>>()?,
            ..this_client()
        };
        let terms = Terms {
            permission_mode: mode.into(),
            max_steps: limit(self.max_steps_per_turn, "max_steps_per_turn"),
            max_attempts: limit(self.max_retries_per_step, "max_retries_per_step"),
            lender_id: Some(client.id.clone()),
            ..Terms::default()
        };
        Ok((client, terms))
    }

    fn mcp_texts(&self) -> anyhow::Result<Vec<String>> {
        let mut texts = self.mcp_config_file.iter().map(|path| read(path)).collect::<Result<Vec<_>, _>>()?;
        texts.extend_from_slice(&self.mcp_config);
        for text in &texts {
            serde_json::from_str::<Value>(text).context("an MCP config is not JSON")?;
        }
        Ok(texts)
    }
}

/// The canonical path.
pub(crate) fn folder(path: &Path) -> anyhow::Result<String> {
    let found = fs::canonicalize(path).with_context(|| format!("cannot find {}", path.display()))?;
    ensure!(found.is_dir(), "{} is not a folder", path.display());
    Ok(found.to_str().with_context(|| format!("{} is not valid UTF-8", path.display()))?.to_owned())
}

fn read(path: &Path) -> anyhow::Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Gives it as TOML, and parsed. No error quotes the text, which holds keys.
fn parse_config(text: &str) -> anyhow::Result<(String, Value)> {
    let (as_toml, config) = if text.trim_start().starts_with('{') {
        let mut config = serde_json::from_str(text).context("the config is not valid JSON")?;
        drop_nulls(&mut config);
        (toml::to_string(&config).context("the config has a value that TOML cannot hold")?, config)
    } else {
        let config = toml::from_str::<Value>(text).map_err(|error| {
            let before = text.get(..error.span().unwrap_or_default().start).unwrap_or_default();
            anyhow!("the config, line {}: {}", before.split('\n').count(), error.message())
        })?;
        (text.to_owned(), config)
    };
    let is_set = |key: &&str| config.get(key).is_some_and(|value| value.as_array() != Some(&Vec::new()));
    if let Some(key) = ENGINES_KEYS.into_iter().find(is_set) {
        bail!("the config sets {key}, which only the config.toml in Myelin's home can do");
    }
    Ok((as_toml, config))
}

fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}
