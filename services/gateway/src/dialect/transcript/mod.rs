//! The transcript: one agent's conversation as pages, and the operations that keep a page current.
//!
//! Pages, resets and operations are made of the same entities, so a reset and its operations add up to a page.

mod attachments;
mod entities;
mod items;
mod markers;
mod ops;
mod page;

pub(crate) use attachments::Attachment;
pub(super) use entities::PromptStatus;
use myelin_proto as proto;
pub(crate) use ops::{Grade, OpsPage};
pub(crate) use page::{Page, UserMessage};

use self::{ops::Op, page::Snapshot};

typed_objects! {
    /// `seq` counts the agent's batches.
    #[schema(as = transcript::Payload)]
    enum Payload<'a> in "snake_case" {
        "transcript.reset" => Reset { agent_id: &'a str, snapshot: Snapshot<'a>, has_more_older: bool, seq: u64 },
        "transcript.ops" => Ops { agent_id: &'a str, ops: Vec<Op<'a>>, seq: u64 },
    }
}

impl<'a> Payload<'a> {
    /// Everything but the turns and markers, which a client reads in pages.
    pub(crate) fn reset(session_id: &'a str, timeline: &'a proto::AgentTimeline) -> Self {
        // Markers can be there without any turn, as after a clear.
        let has_more_older = timeline.turn_count > 0 || !timeline.marker_counts.is_empty();
        let snapshot = Snapshot::new(session_id, Some(timeline), has_more_older);
        Self::Reset { agent_id: timeline.id(), snapshot, has_more_older, seq: timeline.batch }
    }

    /// The reset that goes ahead of the event that creates an agent.
    pub(crate) fn blank(created: &'a proto::Event) -> Self {
        let snapshot = Snapshot::new("", None, false);
        let seq = created.batch.saturating_sub(1);
        Self::Reset { agent_id: &created.agent_id, snapshot, has_more_older: false, seq }
    }

    /// Nothing if the grade carries none of the changes.
    pub(crate) fn ops(
        session_id: &'a str,
        agent_id: &'a str,
        seq: u64,
        changes: &'a [proto::Change],
        grade: Grade,
    ) -> Option<Self> {
        let ops = ops::of_changes(session_id, changes, grade);
        (!ops.is_empty()).then_some(Self::Ops { agent_id, ops, seq })
    }
}
