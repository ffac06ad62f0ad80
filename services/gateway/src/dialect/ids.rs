//! The ids that the protocols give to turns and their parts. Each is a function of a position.

use std::fmt;

use myelin_proto as proto;
use serde::{Serialize, Serializer};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{RefOr, Schema},
};

/// An agent has one todo list.
pub(super) const TODO_ID: &str = "todo";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Id<'a> {
    Turn(u32),
    Step(u32, u32),
    /// In the transcript: turn, step and block.
    TextFrame(u32, u32, u32),
    ToolFrame(u32, u32, &'a str),
    /// In v3: turn, step and block.
    TextMessage(u32, u32, u32),
    /// In v3: a prompt's message has the prompt's id.
    Prompt(&'a str),
    /// In v3: the input that began a turn without a prompt.
    TurnInput(u32),
    /// In v3: turn, step and block of input that is not a prompt.
    StepInput(u32, u32, u32),
    /// A marker's kind and number.
    System(&'static str, u32),
    /// Where the task with this id went to the background.
    TaskRef(&'a str),
}

impl<'a> Id<'a> {
    pub(super) fn of_marker(marker: &'a proto::Marker) -> Option<Self> {
        use proto::marker::Kind;
        let kind = match marker.kind.as_ref()? {
            Kind::TaskDetached(task_id) => return Some(Self::TaskRef(task_id)),
            Kind::Interruption(_) => "interruption",
            Kind::Notice(_) | Kind::Warning(_) => "notice",
            Kind::Compaction(_) => "compaction",
            Kind::PlanEntered(_) => "plan.enter",
            Kind::PlanExited(_) => "plan.exit",
            Kind::Hook(_) => "hook",
            Kind::Undo(_) => "undo",
            Kind::Clear(_) => "clear",
        };
        Some(Self::System(kind, marker.number))
    }

    /// The turns and the markers that are gone.
    pub(super) fn removed_by(removal: &'a proto::Removal) -> impl Iterator<Item = Self> {
        let markers = removal.markers.iter().filter_map(Self::of_marker);
        (removal.from_turn..removal.turn_count).map(Self::Turn).chain(markers)
    }
}

impl fmt::Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Turn(turn) => write!(f, "t{turn}"),
            Self::Step(turn, step) => write!(f, "t{turn}.{step}"),
            Self::TextFrame(turn, step, block) => write!(f, "t{turn}.{step}.f{block}"),
            Self::ToolFrame(turn, step, call) => write!(f, "t{turn}.{step}.{call}"),
            Self::TextMessage(turn, step, block) => write!(f, "t{turn}.{step}.a{block}"),
            Self::Prompt(id) => f.write_str(id),
            Self::TurnInput(turn) => write!(f, "t{turn}.u0"),
            Self::StepInput(turn, step, block) => write!(f, "t{turn}.{step}.u{block}"),
            Self::TaskRef(task_id) => write!(f, "ref-{task_id}"),
            Self::System(kind, number) => write!(f, "sys_{kind}_{number}"),
        }
    }
}

impl Serialize for Id<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl PartialSchema for Id<'_> {
    fn schema() -> RefOr<Schema> {
        String::schema()
    }
}

impl ToSchema for Id<'_> {}

/// Reads `t<turn>`.
pub(crate) fn parse_turn(id: &str) -> Option<u32> {
    id.strip_prefix('t')?.parse().ok()
}

/// Reads `t<turn>.<step>`.
pub(crate) fn parse_step(id: &str) -> Option<(u32, u32)> {
    let (turn, step) = id.split_once('.')?;
    Some((parse_turn(turn)?, step.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_read_back_and_nothing_else_does() {
        assert_eq!(parse_turn(&Id::Turn(12).to_string()), Some(12));
        assert_eq!(parse_step(&Id::Step(12, 3).to_string()), Some((12, 3)));
        for other in ["", "t", "12", "t-1", "t1.", "t1.2.a1", "t99999999999"] {
            assert_eq!((parse_turn(other), parse_step(other)), (None, None), "{other}");
        }
    }
}
