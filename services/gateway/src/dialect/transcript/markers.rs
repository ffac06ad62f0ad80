//! What stands between a transcript's turns.

use myelin_proto::{self as proto, marker::Kind};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    dialect::{
        ids::Id,
        notes::{CompactionNote, HookNote, Notice},
        words::InterruptReason,
    },
    model::Time,
};

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum MarkerItem<'a> {
    #[serde(rename_all = "camelCase")]
    Marker {
        marker_id: Id<'a>,
        #[serde(flatten)]
        note: MarkerNote<'a>,
        at: Time,
    },
    #[serde(rename_all = "camelCase")]
    TaskRef { ref_id: Id<'a>, task_id: &'a str, at: Time },
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "marker", content = "payload", rename_all = "snake_case")]
pub(crate) enum MarkerNote<'a> {
    #[serde(rename_all = "camelCase")]
    Interruption {
        turn_id: u32,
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
        turns: u32,
    },
    Clear {
        turns: u32,
    },
}

impl<'a> MarkerItem<'a> {
    pub(super) fn new(marker: &'a proto::Marker) -> Option<Self> {
        let (id, at) = (Id::of_marker(marker)?, Time(marker.at_ms));
        let count = |removal: &proto::Removal| removal.turn_count.saturating_sub(removal.from_turn);
        let note = match marker.kind.as_ref()? {
            Kind::TaskDetached(task_id) => return Some(Self::TaskRef { ref_id: id, task_id, at }),
            Kind::Interruption(reason) => MarkerNote::Interruption {
                turn_id: marker.after_turn(),
                reason: InterruptReason::of_cancel(*reason),
            },
            Kind::Notice(failure) => MarkerNote::Notice(failure.into()),
            Kind::Warning(warning) => MarkerNote::Notice(warning.into()),
            Kind::Compaction(summary) => MarkerNote::Compaction(summary.into()),
            Kind::PlanEntered(_) => MarkerNote::PlanEntered,
            Kind::PlanExited(_) => MarkerNote::PlanExited,
            Kind::Hook(result) => MarkerNote::Hook(result.into()),
            Kind::Undo(removal) => MarkerNote::Undo { turns: count(removal) },
            Kind::Clear(removal) => MarkerNote::Clear { turns: count(removal) },
        };
        Some(Self::Marker { marker_id: id, note, at })
    }
}
