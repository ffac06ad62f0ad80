//! The `system` messages: markers, and the removal of turns.

use myelin_proto::{self as proto, marker::Kind};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Author, Body, Message};
use crate::{
    dialect::{
        ids::Id,
        notes::{CompactionNote, HookNote, Notice},
        words::InterruptReason,
    },
    model::Time,
};

#[derive(Serialize, ToSchema)]
#[schema(as = v3::System)]
pub(crate) struct System<'a> {
    system_id: Id<'a>,
    #[serde(flatten)]
    note: Note<'a>,
    at: Time,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "subtype", content = "payload", rename_all = "snake_case")]
#[schema(as = v3::Note)]
enum Note<'a> {
    Interruption {
        turn_id: Id<'a>,
        reason: InterruptReason,
    },
    Notice(Notice<'a>),
    Compaction(CompactionNote<'a>),
    #[serde(rename = "plan.enter")]
    PlanEntered,
    #[serde(rename = "plan.exit")]
    PlanExited,
    Hook(HookNote<'a>),
    Undo {
        removed_ids: Vec<Id<'a>>,
    },
    Clear {
        removed_ids: Vec<Id<'a>>,
    },
}

impl<'a> Author<'a> {
    /// A marker as it happens.
    pub(super) fn marker(self, marker: &'a proto::Marker) -> Option<Message<'a>> {
        let removed = marker.removal().into_iter().flat_map(Id::removed_by);
        self.marker_removing(marker, removed.filter(|id| !matches!(id, Id::TaskRef(_))).collect())
    }

    /// A marker from the past removes nothing: the numbers of its turns may belong to others by now.
    pub(super) fn past_marker(self, marker: &'a proto::Marker) -> Option<Message<'a>> {
        self.marker_removing(marker, Vec::new())
    }

    fn marker_removing(self, marker: &'a proto::Marker, removed_ids: Vec<Id<'a>>) -> Option<Message<'a>> {
        let note = match marker.kind.as_ref()? {
            // The task's own message says so.
            Kind::TaskDetached(_) => return None,
            Kind::Interruption(reason) => Note::Interruption {
                turn_id: Id::Turn(marker.after_turn()),
                reason: InterruptReason::of_cancel(*reason),
            },
            Kind::Notice(failure) => Note::Notice(failure.into()),
            Kind::Warning(warning) => Note::Notice(warning.into()),
            Kind::Compaction(summary) => Note::Compaction(summary.into()),
            Kind::PlanEntered(_) => Note::PlanEntered,
            Kind::PlanExited(_) => Note::PlanExited,
            Kind::Hook(result) => Note::Hook(result.into()),
            Kind::Undo(_) => Note::Undo { removed_ids },
            Kind::Clear(_) => Note::Clear { removed_ids },
        };
        Some(self.system(Id::of_marker(marker)?, note, marker.at_ms))
    }

    /// Makes a client drop a turn. The message removes itself too, because the history has no such entity.
    /// Real system messages count from 1, so its id is none of theirs.
    pub(super) fn retraction(self, turn: u32, at_ms: i64) -> Message<'a> {
        let own_id = Id::System("undo", 0);
        self.system(own_id, Note::Undo { removed_ids: vec![Id::Turn(turn), own_id] }, at_ms)
    }

    fn system(self, system_id: Id<'a>, note: Note<'a>, at_ms: i64) -> Message<'a> {
        self.says(at_ms, Body::System(System { system_id, note, at: Time(at_ms) }))
    }
}
