//! The engine's settings: `config.toml` and the environment, read again whenever the file changes.

mod client;
mod document;
mod edit;
mod file;
mod models;
mod providers;
mod view;

use std::{
    collections::HashMap,
    io,
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
    sync::Arc,
};

use myelin_proto::{
    PermissionMode, Settings, Warning,
    watch_server_response::{ConfigChanged, ConfigWarnings, Kind},
};
use myelin_service::Home;
use myelin_tools::{Rule, Sandbox, SandboxSettings, hooks::Hook, mcp};
use parking_lot::{Mutex, RwLock};

use self::file::ConfigFile;
pub(crate) use self::{
    client::Client,
    edit::{Draft, replace_file, unusable},
    models::Model,
    view::public_url,
};
use crate::notices::Notices;

/// Environment variables.
pub(crate) type Variables = HashMap<String, String>;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct ConfigError {
    path: PathBuf,
    problem: String,
}

/// The settings in force at one time.
#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) home: Home,
    file: Arc<ConfigFile>,
    /// The engine's own.
    pub(crate) variables: Arc<Variables>,
    pub(crate) sandbox: Arc<Sandbox>,
    hidden: Vec<PathBuf>,
    pub(crate) max_steps_per_turn: NonZeroUsize,
    pub(crate) max_attempts: NonZeroU32,
    /// What is wrong with the file as it now is, which is why these older settings are in force.
    problem: Option<String>,
}

impl Config {
    /// A new session's. It has no model until its first prompt.
    pub(crate) fn default_settings(&self) -> Settings {
        Settings {
            thinking: self.file.thinking.level().to_owned(),
            permission_mode: PermissionMode::from(self.file.default_permission_mode).into(),
            plan_mode: self.file.default_plan_mode,
            ..Settings::default()
        }
    }

    pub(crate) fn rules(&self) -> &[Rule] {
        &self.file.permission.rules
    }

    pub(crate) fn hooks(&self) -> &[Hook] {
        &self.file.hooks
    }

    pub(crate) fn extra_skill_dirs(&self) -> &[PathBuf] {
        &self.file.extra_skill_dirs
    }

    pub(crate) fn warnings(&self) -> Vec<Warning> {
        let no_model = self.default_model().err();
        let no_model =
            no_model.map(|error| Warning { code: "model.not_configured".into(), message: error.message });
        self.file_warnings().into_iter().chain(no_model).collect()
    }

    pub(crate) fn file_warnings(&self) -> Vec<Warning> {
        let invalid = self.problem.clone().map(|message| Warning { code: "config.invalid".into(), message });
        let unknown = self.file.unknown_keys.iter().map(|key| Warning {
            code: "config.unknown_key".into(),
            message: format!(
                "{}: {key} is not a setting, and has no effect",
                self.home.config_file().display()
            ),
        });
        let doubts = self.rules().iter().filter_map(Rule::doubt).map(|doubt| Warning {
            code: "config.idle_rule".into(),
            message: format!("{}: {doubt}", self.home.config_file().display()),
        });
        invalid.into_iter().chain(unknown).chain(doubts).collect()
    }

    fn announce(&self, old: &Self, notices: &Notices) {
        let changed_keys = self.file.changes_since(&old.file);
        if !changed_keys.is_empty() {
            notices.publish(Kind::ConfigChanged(ConfigChanged {
                config_json: self.view().to_string(),
                changed_keys,
            }));
        }
        let warnings = self.file_warnings();
        if warnings != old.file_warnings() {
            notices.publish(Kind::ConfigWarnings(ConfigWarnings { warnings }));
        }
    }
}

pub(crate) struct ConfigSource {
    home: Home,
    launcher: PathBuf,
    hidden: Vec<PathBuf>,
    /// The text that was last read. Its lock also lets one refresh or edit run at a time.
    text: Mutex<String>,
    current: RwLock<Arc<Config>>,
}

/// A missing file is an empty one.
fn read(home: &Home) -> Result<String, ConfigError> {
    match std::fs::read_to_string(home.config_file()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        other => other.map_err(|error| ConfigError { path: home.config_file(), problem: error.to_string() }),
    }
}

fn parse(home: &Home, text: &str) -> Result<ConfigFile, ConfigError> {
    ConfigFile::parse(text).map_err(|problem| ConfigError { path: home.config_file(), problem })
}

pub(crate) fn is_valid(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| ConfigFile::parse(text).is_ok())
}

fn assemble(
    home: &Home,
    file: ConfigFile,
    variables: Arc<Variables>,
    launcher: PathBuf,
    mut hidden: Vec<PathBuf>,
) -> Config {
    // People keep these among their dotfiles and link to them.
    let targets = [home.config_file(), home.token_file(), home.path().join(mcp::CONFIG_FILE)]
        .into_iter()
        .filter_map(|link| link.canonicalize().ok());
    let store =
        home.store_file().canonicalize().into_iter().flat_map(|file| {
            ["", "-wal", "-shm"].map(|end| PathBuf::from(format!("{}{end}", file.display())))
        });
    let targets = targets.chain(store);
    hidden.extend(targets.filter(|target| !target.starts_with(home.path())));
    let sandbox = SandboxSettings {
        mode: file.sandbox,
        home: home.path().to_owned(),
        launcher,
        hidden: hidden.clone(),
    };
    Config {
        home: home.clone(),
        variables,
        sandbox: Arc::new(Sandbox::new(sandbox)),
        hidden,
        max_steps_per_turn: file.loop_control.max_steps_per_turn,
        max_attempts: file.loop_control.max_attempts_per_step,
        problem: None,
        file: Arc::new(file),
    }
}

impl ConfigSource {
    /// Blocks.
    pub(crate) fn load(
        home: Home,
        variables: Variables,
        launcher: PathBuf,
        hidden: Vec<PathBuf>,
    ) -> Result<Self, ConfigError> {
        let text = read(&home)?;
        let config =
            assemble(&home, parse(&home, &text)?, Arc::new(variables), launcher.clone(), hidden.clone());
        Ok(Self { home, launcher, hidden, text: Mutex::new(text), current: RwLock::new(Arc::new(config)) })
    }

    pub(crate) fn current(&self) -> Arc<Config> {
        self.current.read().clone()
    }

    /// Takes up any change to the file. One that is not valid leaves the last good settings in force. Blocks.
    pub(crate) fn refresh(&self, notices: &Notices) {
        self.take_up(&mut self.text.lock(), notices);
    }

    fn take_up(&self, known: &mut String, notices: &Notices) {
        let old = self.current();
        let parsed = match read(&self.home) {
            Ok(text) if text == *known && old.problem.is_none() => return,
            Ok(text) => parse(&self.home, &text).inspect(|_| *known = text),
            Err(error) => Err(error),
        };
        let mut new = match parsed {
            Ok(file) => {
                assemble(&self.home, file, old.variables.clone(), self.launcher.clone(), self.hidden.clone())
            }
            Err(error) if old.problem == Some(error.to_string()) => return,
            Err(error) => {
                tracing::warn!(%error, "keeping the last good settings");
                Config { problem: Some(error.to_string()), ..Config::clone(&old) }
            }
        };
        // The sandbox owns the processes that commands have left running.
        if (new.file.sandbox, &new.hidden) == (old.file.sandbox, &old.hidden) {
            new.sandbox = old.sandbox.clone();
        }
        *self.current.write() = Arc::new(new);
        self.current().announce(&old, notices);
    }
}
