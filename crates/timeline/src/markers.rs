//! Notes between turns.

use myelin_proto::{Marker, change, item, marker::Kind};

use crate::agent::AgentFold;

/// The key of a kind's count: its field number, except that warnings count as notices.
fn series(kind: &Kind) -> u32 {
    match kind {
        Kind::Interruption(_) => 5,
        Kind::Notice(_) | Kind::Warning(_) => 6,
        Kind::TaskDetached(_) => 8,
        Kind::Compaction(_) => 9,
        Kind::PlanEntered(_) => 10,
        Kind::PlanExited(_) => 11,
        Kind::Hook(_) => 12,
        Kind::Undo(_) => 13,
        Kind::Clear(_) => 14,
    }
}

impl AgentFold<'_> {
    /// Puts a marker after the latest turn, be that running or over.
    pub(crate) fn mark(&mut self, kind: Kind) {
        let count = self.timeline.marker_counts.entry(series(&kind)).or_default();
        *count += 1;
        let (number, after_turn) = (*count, self.timeline.turn_count.checked_sub(1));
        let (position, at_ms) = (self.event.position, self.event.at_ms);
        let marker = Marker { number, after_turn, position, at_ms, kind: Some(kind) };
        self.changed(change::Kind::Marker(marker.clone()));
        self.settle(after_turn.unwrap_or(0), position, item::Kind::Marker(marker));
    }
}
