//! Changes to the session itself: its creation, title, metadata, settings and archiving.

use myelin_proto::{
    Activity, AgentCreated, AgentTimeline, ApiError, ArchiveChanged, Branch, ErrorReason, MAIN_AGENT,
    PermissionMode, Point, Session, SessionUpdated, Settings, SettingsPatch, TodoList, Turn, TurnsRemoved,
    Workspace, event::Kind,
};
use serde_json::{Map, Value};
use ulid::Ulid;
use uuid::Uuid;

use super::Core;
use crate::{config::Client, limits};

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

/// Tells a copy from its original in a list. An empty title is left for the first prompt to fill.
fn title_of_copy(original: &str, as_child: bool) -> String {
    if original.is_empty() {
        return String::new();
    }
    let mut title = format!("{}: {original}", if as_child { "Child" } else { "Fork" });
    title.truncate(title.floor_char_boundary(limits::TITLE_BYTES));
    title
}

impl Core {
    pub(crate) fn create(
        &mut self,
        id: Option<String>,
        workspace: &Workspace,
        patch: SessionPatch,
    ) -> Result<(), ApiError> {
        let settings = self.patched(self.config.default_settings(), &patch.settings, None)?;
        let SessionUpdated { title, custom_title, metadata_json, .. } = self.check_patch(patch)?;
        let session = Session {
            workspace_id: workspace.id.clone(),
            cwd: workspace.root.clone(),
            title: title.unwrap_or_default(),
            custom_title,
            metadata_json: metadata_json.unwrap_or_default(),
            settings: Some(settings.clone()),
            ..Session::default()
        };
        self.begin_as(id, session);
        self.record(
            MAIN_AGENT,
            Kind::AgentCreated(AgentCreated { delegation: None, settings: Some(settings), branch: None }),
        );
        Ok(())
    }

    /// Turns this copy of a session into a new one. The original's running work stays the original's.
    pub(crate) fn fork(&mut self, patch: SessionPatch, as_child: bool) -> Result<(), ApiError> {
        self.check_unoccupied()?;
        let title = patch.title.clone();
        let updated = self.check_patch(patch)?;
        let original = self.timeline.session().clone();
        self.begin_as(
            None,
            Session {
                parent_id: as_child.then_some(original.id.clone()),
                custom_title: updated.custom_title || original.custom_title,
                title: title.unwrap_or_else(|| title_of_copy(&original.title, as_child)),
                metadata_json: updated.metadata_json.unwrap_or(original.metadata_json.clone()),
                archived_at_ms: None,
                usage: None,
                ..original
            },
        );
        self.abort_everything();
        Ok(())
    }

    fn begin_as(&mut self, id: Option<String>, session: Session) {
        let session = Session {
            id: id.unwrap_or_else(|| format!("session_{}", Uuid::new_v4())),
            epoch: format!("ep_{}", Ulid::generate()),
            created_at_ms: self.now_ms,
            updated_at_ms: self.now_ms,
            activity: Some(Activity {
                last_turn: session.activity.unwrap_or_default().last_turn,
                ..Activity::default()
            }),
            ..session
        };
        self.record(MAIN_AGENT, Kind::SessionCreated(Box::new(session)));
    }

    /// For what needs the main agent's past to stand still.
    pub(crate) fn check_unoccupied(&self) -> Result<(), ApiError> {
        if self.agent(MAIN_AGENT).is_some_and(AgentTimeline::is_occupied) {
            return Err(ApiError::new(
                ErrorReason::SessionBusy,
                "the session is in a turn or a compaction; wait for it or abort it",
            ));
        }
        Ok(())
    }

    /// `seen` is the session as it was when the removal was worked out. Plan mode and the todos go back to how
    /// the turn `first` found them.
    pub(crate) fn remove_turns(
        &mut self,
        removed: TurnsRemoved,
        first: Option<Turn>,
        seen: &Session,
    ) -> Result<(), ApiError> {
        self.check_unoccupied()?;
        if self.timeline.session() != seen {
            return Err(ApiError::new(ErrorReason::SessionBusy, "the session changed meanwhile; try again"));
        }
        // A task would otherwise bring news into a conversation that no longer knows of it.
        let from_turn = removed.removal.as_ref().map_or(0, |removal| removal.from_turn);
        for task in self.open_tasks().iter().filter(|task| task.turn >= from_turn) {
            self.cancel_task(&task.id)?;
        }
        self.record(MAIN_AGENT, Kind::TurnsRemoved(removed));
        let Some(Turn { began_in_plan_mode, todos_before, .. }) = first else { return Ok(()) };
        self.set_settings(MAIN_AGENT, Settings { plan_mode: began_in_plan_mode, ..self.timeline.settings() });
        if self
            .agent(MAIN_AGENT)
            .and_then(|main| main.todos.as_ref())
            .is_some_and(|todos| todos.items != todos_before)
        {
            self.record(
                MAIN_AGENT,
                Kind::TodosReplaced(TodoList { items: todos_before, updated_at_ms: self.now_ms }),
            );
        }
        Ok(())
    }

    pub(crate) fn create_side_agent(&mut self) -> String {
        let main = self.agent(MAIN_AGENT);
        let until = match main.and_then(AgentTimeline::running_turn) {
            Some(turn) => Point { turn: turn.number, step: turn.steps.last().map_or(1, |step| step.number) },
            None => Point { turn: main.map_or(0, |main| main.turn_count), step: 0 },
        };
        let branch = Some(Branch { until: Some(until), summary: main.and_then(|main| main.summary.clone()) });
        let settings = Some(Settings { plan_mode: false, ..self.timeline.settings() });
        let agent_id = self.next_agent_id();
        self.record(&agent_id, Kind::AgentCreated(AgentCreated { delegation: None, settings, branch }));
        agent_id
    }

    pub(super) fn next_agent_id(&self) -> String {
        format!("agent-{}", self.timeline.state().agents.len() - 1)
    }

    pub(crate) fn check_title_is_free(&self) -> Result<(), ApiError> {
        if self.timeline.session().custom_title {
            return Err(ApiError::new(
                ErrorReason::TitleUnavailable,
                "the title was set by a user, and stays",
            ));
        }
        Ok(())
    }

    pub(crate) fn set_generated_title(&mut self, title: String) -> Result<(), ApiError> {
        self.check_title_is_free()?;
        self.record(
            MAIN_AGENT,
            Kind::SessionUpdated(SessionUpdated { title: Some(title), ..SessionUpdated::default() }),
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
        client: Option<&Client>,
    ) -> Result<Settings, ApiError> {
        if let Some(alias) = patch.model.as_ref().filter(|alias| !alias.is_empty()) {
            settings.max_context_tokens = self.config.model(alias, client)?.max_context_tokens;
            settings.model.clone_from(alias);
            settings.model_is_clients = client.is_some_and(Client::has_own_models);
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
        settings.plan_mode = patch.plan_mode.unwrap_or(settings.plan_mode);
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
