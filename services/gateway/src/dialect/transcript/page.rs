//! A transcript as it stands: a page over REST, or the snapshot in a reset.

use myelin_proto::{self as proto, MAIN_AGENT};
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    attachments::{self, Attachment},
    entities::{Interaction, Meta, Prompt, Task, TodoList},
    items::{Item, TurnItem, TurnOrigin, TurnState},
    markers::MarkerItem,
};
use crate::{dialect::ids::Id, model::Time};

#[derive(Default, Serialize, ToSchema)]
#[schema(as = transcript::Contents)]
struct Contents<'a> {
    items: Vec<Item<'a>>,
    tasks: Vec<Task<'a>>,
    interactions: Vec<Interaction<'a>>,
    attachments: Vec<Attachment>,
    todos: Vec<TodoList<'a>>,
    prompts: Vec<Prompt<'a>>,
    meta: Meta<'a>,
}

impl<'a> Contents<'a> {
    fn without_items(session_id: &'a str, timeline: Option<&'a proto::AgentTimeline>) -> Self {
        let Some(timeline) = timeline else { return Self::default() };
        let interactions = timeline.interactions.iter();
        Self {
            items: Vec::new(),
            tasks: timeline.tasks.iter().map(Into::into).collect(),
            interactions: interactions.filter_map(|asked| Interaction::new(session_id, asked)).collect(),
            attachments: Attachment::of_prompts(&timeline.prompts),
            todos: timeline.todos.iter().map(Into::into).collect(),
            prompts: timeline.prompts.iter().map(Into::into).collect(),
            meta: timeline.agent.as_ref().map(Meta::whole).unwrap_or_default(),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = transcript::Snapshot)]
pub(crate) struct Snapshot<'a> {
    #[serde(flatten)]
    contents: Box<Contents<'a>>,
    has_more_older: bool,
}

impl<'a> Snapshot<'a> {
    pub(super) fn new(
        session_id: &'a str,
        timeline: Option<&'a proto::AgentTimeline>,
        has_more_older: bool,
    ) -> Self {
        Self { contents: Box::new(Contents::without_items(session_id, timeline)), has_more_older }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = transcript::Page)]
pub(crate) struct Page<'a> {
    agent_id: &'a str,
    #[serde(flatten)]
    contents: Contents<'a>,
    has_more: bool,
    agents: Vec<RosterEntry<'a>>,
    pending_interactions: Vec<&'a str>,
    /// The last batch of operations that the page includes.
    seq: u64,
}

impl<'a> Page<'a> {
    pub(crate) fn new(read: &'a proto::GetTimelineResponse, agent_id: &'a str) -> Self {
        let state = read.state.as_ref();
        let session_id = state.and_then(|state| state.session.as_ref()).map_or("", |session| &session.id);
        let timeline = state.and_then(|state| state.agent(agent_id));
        let agents =
            state.iter().flat_map(|state| &state.agents).filter_map(|timeline| timeline.agent.as_ref());
        let interactions = timeline.iter().flat_map(|timeline| &timeline.interactions);
        let pending = interactions.filter(|asked| asked.state() == proto::InteractionState::Pending);
        let items = timeline.map(items).unwrap_or_default();
        Self {
            agent_id,
            contents: Contents { items, ..Contents::without_items(session_id, timeline) },
            has_more: read.has_more,
            agents: agents.map(Into::into).collect(),
            pending_interactions: pending.map(|asked| asked.id.as_str()).collect(),
            seq: timeline.map_or(0, |timeline| timeline.batch),
        }
    }
}

/// Each marker travels with the turn before it, and those before the first turn with that one.
fn items(timeline: &proto::AgentTimeline) -> Vec<Item<'_>> {
    let after = |turn| {
        let markers = timeline.markers.iter().filter(move |marker| marker.after_turn == turn);
        markers.filter_map(MarkerItem::new).map(Item::Marker)
    };
    let mut items: Vec<_> = after(None).collect();
    for turn in &timeline.turns {
        items.push(Item::Turn(TurnItem::whole(turn)));
        items.extend(after(Some(turn.number)));
    }
    items
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct RosterEntry<'a> {
    agent_id: &'a str,
    /// `main` or `sub`.
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_agent_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
    created_at: Time,
}

impl<'a> From<&'a proto::Agent> for RosterEntry<'a> {
    fn from(agent: &'a proto::Agent) -> Self {
        let delegation = agent.delegation.as_ref();
        Self {
            agent_id: &agent.id,
            kind: if agent.id == MAIN_AGENT { "main" } else { "sub" },
            parent_agent_id: delegation
                .map(|delegation| delegation.parent_agent_id.as_str())
                .or(agent.branch.as_ref().map(|_| MAIN_AGENT)),
            label: delegation.map(|delegation| delegation.description.as_str()),
            created_at: Time(agent.created_at_ms),
        }
    }
}

/// The prompt that began a turn.
#[derive(Serialize, ToSchema)]
#[schema(as = transcript::UserMessage)]
pub(crate) struct UserMessage {
    turn_id: Id<'static>,
    ordinal: u32,
    state: TurnState,
    origin: TurnOrigin<'static>,
    prompt: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attachment_ids: Vec<String>,
    started_at: Time,
}

impl UserMessage {
    pub(crate) fn new(turn: &proto::Turn) -> Self {
        Self {
            turn_id: Id::Turn(turn.number),
            ordinal: turn.number,
            state: turn.state().into(),
            origin: TurnOrigin::new(turn.origin(), None),
            attachment_ids: attachments::ids(Id::Turn(turn.number), &turn.input),
            prompt: proto::ContentPart::join_text(&turn.input),
            started_at: Time(turn.started_at_ms),
        }
    }
}
