//! Changes to the session itself: its creation, title, metadata, settings and archiving.

use myelin_proto::{
    Activity, AgentCreated, ApiError, ArchiveChanged, MAIN_AGENT, PermissionMode, Session, SessionUpdated,
    Settings, SettingsPatch, Workspace, event::Kind,
};
use serde_json::{Map, Value};
use ulid::Ulid;
use uuid::Uuid;

use super::Core;
use crate::{config::Variables, limits};

/// What is absent stays as it is.
#[derive(Default)]
pub(crate) struct SessionPatch {
    pub(crate) title: Option<String>,
    pub(crate) metadata_json: Option<String>,
    pub(crate) settings: SettingsPatch,
}

pub(super) fn parse_metadata(json: &str) -> Result<Map<String, Value>, ApiError> {
    limits::check_length("metadata", json, limits::METADATA_BYTES)?;
    serde_json::from_str(json)
        .map_err(|error| ApiError::invalid("metadata", format!("must be a JSON object: {error}")))
}

impl Core {
    pub(crate) fn create(&mut self, workspace: &Workspace, patch: SessionPatch) -> Result<(), ApiError> {
        let settings = self.patched(self.config.default_settings(), &patch.settings, None)?;
        let SessionUpdated { title, custom_title, metadata_json, .. } = self.check_patch(patch)?;
        let session = Session {
            id: format!("session_{}", Uuid::new_v4()),
            workspace_id: workspace.id.clone(),
            cwd: workspace.root.clone(),
            title: title.unwrap_or_default(),
            custom_title,
            metadata_json: metadata_json.unwrap_or_default(),
            created_at_ms: self.now_ms,
            updated_at_ms: self.now_ms,
            activity: Some(Activity::default()),
            settings: Some(settings.clone()),
            epoch: format!("ep_{}", Ulid::generate()),
            ..Session::default()
        };
        self.record(MAIN_AGENT, Kind::SessionCreated(Box::new(session)));
        self.record(
            MAIN_AGENT,
            Kind::AgentCreated(AgentCreated { delegation: None, settings: Some(settings) }),
        );
        Ok(())
    }

    pub(crate) fn update(&mut self, patch: SessionPatch) -> Result<(), ApiError> {
        let settings = self.patched(self.timeline.settings(), &patch.settings, None)?;
        let updated = self.check_patch(patch)?;
        self.set_settings(MAIN_AGENT, settings);
        if updated != SessionUpdated::default() {
            self.record(MAIN_AGENT, Kind::SessionUpdated(updated));
        }
        Ok(())
    }

    pub(crate) fn set_archived(&mut self, archived: bool) -> Result<(), ApiError> {
        if archived {
            self.abort_everything();
            self.updates.extend(self.timeline.record_activity(self.now_ms));
        }
        if archived != self.timeline.session().archived_at_ms.is_some() {
            self.record(MAIN_AGENT, Kind::ArchiveChanged(ArchiveChanged { archived }));
        }
        Ok(())
    }

    /// The parts of a patch that differ from the session.
    fn check_patch(&self, patch: SessionPatch) -> Result<SessionUpdated, ApiError> {
        let session = self.timeline.session();
        let mut updated = SessionUpdated::default();
        if let Some(title) = patch.title {
            limits::check_length("title", &title, limits::TITLE_BYTES)?;
            if title.trim().is_empty() {
                return Err(ApiError::invalid("title", "must not be blank"));
            }
            updated.custom_title = title != session.title || !session.custom_title;
            updated.title = updated.custom_title.then_some(title);
        }
        if let Some(json) = patch.metadata_json {
            let mut metadata = parse_metadata(&session.metadata_json).unwrap_or_default();
            metadata.extend(parse_metadata(&json)?);
            let merged = Value::Object(metadata).to_string();
            limits::check_length("metadata", &merged, limits::METADATA_BYTES)?;
            updated.metadata_json = (merged != session.metadata_json).then_some(merged);
        }
        Ok(updated)
    }

    pub(super) fn patched(
        &self,
        mut settings: Settings,
        patch: &SettingsPatch,
        client: Option<&Variables>,
    ) -> Result<Settings, ApiError> {
        if let Some(alias) = patch.model.as_ref().filter(|alias| !alias.is_empty()) {
            settings.max_context_tokens = self.config.model(alias, client)?.max_context_tokens;
            settings.model.clone_from(alias);
        }
        if let Some(thinking) = &patch.thinking {
            limits::check_name("thinking", thinking)?;
            settings.thinking.clone_from(thinking);
        }
        match PermissionMode::try_from(patch.permission_mode) {
            Ok(PermissionMode::Unspecified) => {}
            Ok(mode) => settings.set_permission_mode(mode),
            Err(_) => return Err(ApiError::invalid("permission_mode", "is not a known mode")),
        }
        if let Some(tools) = &patch.disabled_tools {
            limits::check_length("disabled_tools", &tools.names.join(","), limits::METADATA_BYTES)?;
            settings.disabled_tools.clone_from(&tools.names);
        }
        Ok(settings)
    }

    pub(super) fn settings_of(&self, agent_id: &str) -> Option<&Settings> {
        self.agent(agent_id)?.agent.as_ref()?.settings.as_ref()
    }

    pub(super) fn set_settings(&mut self, agent_id: &str, settings: Settings) {
        if self.settings_of(agent_id) != Some(&settings) {
            self.record(agent_id, Kind::SettingsChanged(settings));
        }
    }
}
