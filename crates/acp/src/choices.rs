//! What the editor offers in its pickers: the mode, the model and the thinking level.

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{
    SessionConfigOption, SessionConfigOptionCategory as Category, SessionConfigSelectOption, SessionMode,
    SessionModeState,
};
use myelin_proto::{GetServerResponse, PermissionMode, Settings, SettingsPatch};

use crate::invalid;

pub(crate) const MODE: &str = "mode";
const MODEL: &str = "model";
const THINKING: &str = "thinking";
const PLAN: &str = "plan";

/// Plan mode leaves the permission mode as it is, and that holds again once the plan is approved.
const MODES: [(&str, PermissionMode, &str, &str); 4] = [
    ("default", PermissionMode::Manual, "Default", "Asks before edits and commands"),
    (PLAN, PermissionMode::Unspecified, "Plan", "Edits nothing until you approve its plan"),
    ("yolo", PermissionMode::Yolo, "Yolo", "Runs every tool without asking"),
    ("auto", PermissionMode::Auto, "Auto", "Runs every tool, and asks no questions either"),
];
const THINKING_LEVELS: [&str; 5] = ["off", "on", "low", "medium", "high"];

#[derive(Clone, PartialEq)]
pub(crate) struct Choices {
    mode: &'static str,
    model: String,
    thinking: String,
    models: Vec<String>,
    /// A model that only this process's environment sets up. The engine learns of it with each prompt.
    own_model: Option<String>,
}

impl Choices {
    pub(crate) fn new(server: &GetServerResponse, settings: &Settings) -> Self {
        let named = std::env::var("MYELIN_MODEL").ok().map(|name| name.trim().to_owned());
        let named = named.filter(|name| !name.is_empty());
        let own_model = named.clone().filter(|name| !server.models.contains(name));
        let default = server.default_settings.as_ref().map(|settings| settings.model.clone());
        let mut choices = Self {
            mode: "",
            model: named.or(default).unwrap_or_default(),
            thinking: String::new(),
            models: server.models.iter().cloned().chain(own_model.clone()).collect(),
            own_model,
        };
        choices.follow(&Settings::default(), settings);
        choices
    }

    /// Takes over what has changed in the session, whoever changed it.
    pub(crate) fn follow(&mut self, before: &Settings, settings: &Settings) {
        let by_permission = MODES.iter().find(|(_, mode, ..)| *mode == settings.permission_mode());
        self.mode = by_permission.filter(|_| !settings.plan_mode).map_or(PLAN, |(id, ..)| id);
        self.thinking.clone_from(&settings.thinking);
        if settings.model != before.model && self.models.contains(&settings.model) {
            self.model.clone_from(&settings.model);
        }
    }

    pub(crate) fn mode(&self) -> &'static str {
        self.mode
    }

    /// For each prompt to name, since the environment's model would otherwise win over the picker's.
    pub(crate) fn model(&self) -> Option<String> {
        Some(self.model.clone()).filter(|model| !model.is_empty())
    }

    /// The change that the engine must make for a choice to hold.
    pub(crate) fn choose(&mut self, option: &str, value: String) -> Result<SettingsPatch, Error> {
        let mut patch = SettingsPatch::default();
        match (option, MODES.iter().find(|(id, ..)| *id == value)) {
            (MODE, Some((id, mode, ..))) => {
                self.mode = id;
                (patch.plan_mode, patch.permission_mode) = (Some(*id == PLAN), (*mode).into());
            }
            (MODEL, _) if self.models.contains(&value) => {
                patch.model = Some(value.clone()).filter(|model| Some(model) != self.own_model.as_ref());
                self.model = value;
            }
            (THINKING, _) if self.thinking_levels().any(|level| level == value) => {
                patch.thinking = Some(value.clone());
                self.thinking = value;
            }
            _ => return Err(invalid(format!("{value:?} is not a choice for {option:?}"))),
        }
        Ok(patch)
    }

    pub(crate) fn modes(&self) -> SessionModeState {
        let modes =
            MODES.map(|(id, _, name, description)| SessionMode::new(id, name).description(description));
        SessionModeState::new(self.mode, modes.to_vec())
    }

    pub(crate) fn options(&self) -> Vec<SessionConfigOption> {
        let plain = |value: &str| SessionConfigSelectOption::new(value.to_owned(), value);
        let modes =
            MODES.map(|(id, _, name, about)| SessionConfigSelectOption::new(id, name).description(about));
        let models = self.models.iter().map(|model| plain(model)).collect();
        let levels = self.thinking_levels().map(plain).collect();
        let pickers: [(_, _, _, &str, Vec<_>); 3] = [
            (MODE, "Mode", Category::Mode, self.mode, modes.to_vec()),
            (MODEL, "Model", Category::Model, &self.model, models),
            (THINKING, "Thinking", Category::ThoughtLevel, &self.thinking, levels),
        ];
        let offered = pickers.into_iter().filter(|(.., options)| !options.is_empty());
        offered
            .map(|(id, name, category, current, options)| {
                SessionConfigOption::select(id, name, current.to_owned(), options).category(category)
            })
            .collect()
    }

    fn thinking_levels(&self) -> impl Iterator<Item = &str> {
        let configured = Some(self.thinking.as_str()).filter(|level| !THINKING_LEVELS.contains(level));
        THINKING_LEVELS.into_iter().chain(configured)
    }
}
