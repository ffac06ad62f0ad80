//! WebSocket v1: numbered events, and the frames that carry the transcript.

mod body;
pub(crate) mod control;
mod events;
mod tasks;

use myelin_proto::{self as proto, MAIN_AGENT, event::Kind, watch_server_response::Kind as Notice};
use serde::Serialize;
use utoipa::ToSchema;

use self::body::Body;
pub(crate) use self::body::Class;
use super::transcript;
use crate::model::{Config, Time};

/// The `session_id` of events that are in no session's log.
const NO_SESSION: &str = "__global__";

#[derive(Serialize, ToSchema)]
#[schema(as = v1::Frame)]
pub(crate) struct Frame<'a> {
    #[serde(rename = "type")]
    name: &'static str,
    /// A volatile frame repeats the latest number.
    pub seq: u64,
    epoch: &'a str,
    session_id: &'a str,
    timestamp: Time,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    volatile: bool,
    /// How much text of this kind the main agent's step had before, in UTF-16 code units.
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u64>,
    payload: Payload<'a>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[schema(as = v1::Payload)]
#[allow(clippy::large_enum_variant, reason = "a box would cost every token an allocation")]
enum Payload<'a> {
    #[serde(rename_all = "camelCase")]
    Event {
        #[serde(flatten)]
        body: Body<'a>,
        agent_id: &'a str,
        session_id: &'a str,
        time: i64,
    },
    Transcript(transcript::Payload<'a>),
}

/// An event's frame, with what the filters go by.
#[derive(Serialize)]
#[serde(transparent)]
pub(crate) struct Labelled<'a> {
    #[serde(skip_serializing)]
    pub class: Class,
    #[serde(skip_serializing)]
    pub agent_id: &'a str,
    pub frame: Frame<'a>,
}

/// A place in a session's log. Frames made from it carry its number and its time.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stamp<'a> {
    pub session_id: &'a str,
    pub epoch: &'a str,
    pub seq: u64,
    pub at_ms: i64,
}

impl<'a> Stamp<'a> {
    pub(crate) fn of(session_id: &'a str, epoch: &'a str, event: &proto::Event) -> Self {
        Self { session_id, epoch, seq: event.seq, at_ms: event.at_ms }
    }

    fn frame(self, name: &'static str, volatile: bool, payload: Payload<'a>) -> Frame<'a> {
        let Self { session_id, epoch, seq, at_ms } = self;
        Frame { name, seq, epoch, session_id, timestamp: Time(at_ms), volatile, offset: None, payload }
    }

    fn event(self, agent_id: &'a str, volatile: bool, body: Body<'a>) -> Labelled<'a> {
        let (name, class) = (body.name(), body.class());
        let payload = Payload::Event { body, agent_id, session_id: self.session_id, time: self.at_ms };
        Labelled { class, agent_id, frame: self.frame(name, volatile, payload) }
    }

    pub(crate) fn status(self, agent: &'a proto::Agent) -> Labelled<'a> {
        self.event(&agent.id, true, Body::AgentStatus(agent.into()))
    }

    pub(crate) fn transcript(self, payload: transcript::Payload<'a>) -> Frame<'a> {
        self.frame(payload.name(), true, Payload::Transcript(payload))
    }
}

/// One frame for each number that the event spans, or one volatile frame. They are a function of the event
/// alone, so a replay repeats them byte for byte.
pub(crate) fn frames<'a>(session_id: &'a str, epoch: &'a str, event: &'a proto::Event) -> Vec<Labelled<'a>> {
    let stamp = Stamp::of(session_id, epoch, event);
    let bodies = events::bodies(session_id, event).unwrap_or_default();
    let offset = match &event.kind {
        Some(Kind::TextDelta(delta)) if event.agent_id == MAIN_AGENT => Some(delta.offset),
        _ => None,
    };
    let first_seq = event.seq.saturating_sub(event.span.saturating_sub(1).into());
    let number = |(body, seq)| {
        let mut labelled = Stamp { seq, ..stamp }.event(&event.agent_id, event.is_volatile(), body);
        labelled.frame.offset = offset;
        labelled
    };
    bodies.into_iter().zip(first_seq..).map(number).collect()
}

/// The frame that tells every connection of a notice. If its event is in no session's log, it is numbered
/// as the notice is.
pub(crate) fn news(notice: &proto::WatchServerResponse) -> Option<Frame<'_>> {
    let id = notice.id.as_ref()?;
    let stamp = Stamp { session_id: NO_SESSION, epoch: &id.engine_id, seq: id.number, at_ms: notice.at_ms };
    let global = |session_id, body| {
        let mut frame = Stamp { session_id, ..stamp }.event(MAIN_AGENT, false, body).frame;
        frame.session_id = NO_SESSION;
        frame
    };
    match notice.kind.as_ref()? {
        Notice::Watching(_) | Notice::AccessChanged(_) => None,
        Notice::WorkspaceCreated(workspace) => {
            Some(global(NO_SESSION, Body::WorkspaceCreated { workspace: workspace.into() }))
        }
        Notice::WorkspaceUpdated(workspace) => {
            Some(global(NO_SESSION, Body::WorkspaceUpdated { workspace: workspace.into() }))
        }
        Notice::WorkspaceRemoved(removed) => Some(global(
            NO_SESSION,
            Body::WorkspaceDeleted { workspace_id: &removed.id, root: &removed.root },
        )),
        Notice::SessionDeleted(session) => {
            Some(global(&session.id, Body::SessionDeleted { workspace_id: &session.workspace_id }))
        }
        Notice::ConfigChanged(changed) => {
            let (changed_fields, config) = (&changed.changed_keys, Config(&changed.config_json));
            Some(global(NO_SESSION, Body::ConfigChanged { changed_fields, config }))
        }
        Notice::ConfigWarnings(all) => {
            let warnings =
                all.warnings.iter().map(|warning| body::ConfigWarning { message: &warning.message });
            Some(global(NO_SESSION, Body::ConfigWarning { warnings: warnings.collect() }))
        }
        Notice::Session(news) => {
            let (session, event) = (news.session.as_ref()?, news.event.as_ref()?);
            if let Some(Kind::ArchiveChanged(proto::ArchiveChanged { archived: true })) = event.kind {
                return Some(global(
                    &session.id,
                    Body::SessionArchived { workspace_id: &session.workspace_id },
                ));
            }
            let mut frames = frames(&session.id, &session.epoch, event).into_iter();
            frames.find(|labelled| labelled.class == Class::Global).map(|labelled| labelled.frame)
        }
    }
}
