//! Sessions and workspaces.

use std::{borrow::Cow, collections::BTreeMap};

use myelin_proto as proto;
use serde::{Deserialize, Serialize, Serializer, ser::Error, ser::SerializeMap};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Time, non_empty};

#[derive(Debug, Clone, Serialize, ToSchema)]
pub(crate) struct Session<'a> {
    id: &'a str,
    workspace_id: &'a str,
    /// The session that it is listed under.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_id: Option<&'a str>,
    title: &'a str,
    created_at: Time,
    updated_at: Time,
    busy: bool,
    main_turn_active: bool,
    pending_interaction: PendingInteraction,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_turn_reason: Option<TurnReason>,
    archived: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    archived_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    current_prompt_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_prompt: Option<&'a str>,
    metadata: SessionMetadata<'a>,
    agent_config: AgentConfig<'a>,
    usage: SessionUsage,
    /// Always empty.
    #[schema(value_type = Vec<Object>)]
    permission_rules: [(); 0],
    message_count: u64,
    last_seq: u64,
}

/// The workspace's root, and whatever else the user has stored.
#[derive(Debug, Clone, ToSchema)]
struct SessionMetadata<'a> {
    cwd: &'a str,
    #[schema(ignore)]
    stored_json: &'a str,
}

impl Serialize for SessionMetadata<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("cwd", self.cwd)?;
        if !self.stored_json.is_empty() {
            let stored: BTreeMap<Cow<str>, &RawValue> =
                serde_json::from_str(self.stored_json).map_err(S::Error::custom)?;
            for (key, value) in stored.iter().filter(|(key, _)| *key != "cwd") {
                map.serialize_entry(key, value)?;
            }
        }
        map.end()
    }
}

#[derive(Debug, Clone, Default, Serialize, ToSchema)]
struct AgentConfig<'a> {
    /// Empty until one is chosen.
    model: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<&'a str>,
    permission_mode: PermissionMode,
    plan_mode: bool,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
struct SessionUsage {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_tokens: u64,
    cache_creation_tokens: u64,
    context_tokens: u64,
    /// 0 when it is not known.
    context_limit: u64,
    turn_count: u32,
}

impl<'a> From<&'a proto::Session> for Session<'a> {
    fn from(session: &'a proto::Session) -> Self {
        let activity = session.activity.unwrap_or_default();
        let usage = session.usage.unwrap_or_default();
        let settings = session.settings.as_ref();
        Self {
            id: &session.id,
            workspace_id: &session.workspace_id,
            parent_id: session.parent_id.as_deref(),
            title: &session.title,
            created_at: Time(session.created_at_ms),
            updated_at: Time(session.updated_at_ms),
            busy: activity.busy,
            main_turn_active: activity.main_turn_active,
            pending_interaction: activity.pending_interaction().into(),
            last_turn_reason: TurnReason::of(activity.last_turn()),
            archived: session.archived_at_ms.is_some(),
            archived_at: session.archived_at_ms.map(Time),
            current_prompt_id: session.current_prompt_id.as_deref(),
            last_prompt: session.last_prompt.as_deref(),
            metadata: SessionMetadata { cwd: &session.cwd, stored_json: &session.metadata_json },
            agent_config: settings.map_or_else(AgentConfig::default, |settings| AgentConfig {
                model: &settings.model,
                thinking: non_empty(&settings.thinking),
                permission_mode: settings.permission_mode().into(),
                plan_mode: settings.plan_mode,
            }),
            usage: SessionUsage {
                input_tokens: usage.input,
                output_tokens: usage.output,
                cache_read_tokens: usage.cache_read,
                cache_creation_tokens: usage.cache_write,
                context_tokens: session.context_tokens,
                context_limit: settings.map_or(0, |settings| settings.max_context_tokens),
                turn_count: session.turn_count,
            },
            permission_rules: [],
            message_count: session.message_count,
            last_seq: session.last_seq,
        }
    }
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub(crate) struct Workspace<'a> {
    id: &'a str,
    root: &'a str,
    name: &'a str,
    created_at: Time,
    last_opened_at: Time,
    session_count: u64,
}

impl<'a> From<&'a proto::Workspace> for Workspace<'a> {
    fn from(workspace: &'a proto::Workspace) -> Self {
        Self {
            id: &workspace.id,
            root: &workspace.root,
            name: &workspace.name,
            created_at: Time(workspace.created_at_ms),
            last_opened_at: Time(workspace.last_opened_at_ms),
            session_count: workspace.session_count,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PermissionMode {
    #[default]
    Manual,
    Yolo,
    Auto,
}

impl From<proto::PermissionMode> for PermissionMode {
    fn from(mode: proto::PermissionMode) -> Self {
        match mode {
            proto::PermissionMode::Unspecified | proto::PermissionMode::Manual => Self::Manual,
            proto::PermissionMode::Yolo => Self::Yolo,
            proto::PermissionMode::Auto => Self::Auto,
        }
    }
}

impl From<PermissionMode> for proto::PermissionMode {
    fn from(mode: PermissionMode) -> Self {
        match mode {
            PermissionMode::Manual => Self::Manual,
            PermissionMode::Yolo => Self::Yolo,
            PermissionMode::Auto => Self::Auto,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PendingInteraction {
    None,
    Approval,
    Question,
}

impl From<proto::InteractionKind> for PendingInteraction {
    fn from(kind: proto::InteractionKind) -> Self {
        match kind {
            proto::InteractionKind::Unspecified => Self::None,
            proto::InteractionKind::Approval => Self::Approval,
            proto::InteractionKind::Question => Self::Question,
        }
    }
}

/// How a turn ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TurnReason {
    Completed,
    Cancelled,
    Failed,
}

impl TurnReason {
    pub(crate) fn of(state: proto::TurnState) -> Option<Self> {
        match state {
            proto::TurnState::Unspecified | proto::TurnState::Running => None,
            proto::TurnState::Completed => Some(Self::Completed),
            proto::TurnState::Cancelled => Some(Self::Cancelled),
            proto::TurnState::Failed => Some(Self::Failed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_metadata_cannot_hide_the_real_folder() {
        let metadata = SessionMetadata { cwd: "/real", stored_json: r#"{"cwd":"/other","a\"b":[1]}"# };
        assert_eq!(serde_json::to_string(&metadata).unwrap(), r#"{"cwd":"/real","a\"b":[1]}"#);
    }
}
