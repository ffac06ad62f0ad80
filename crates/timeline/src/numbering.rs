//! The numbers that an event takes.

use myelin_proto::{AgentTimeline, PromptState, TurnState, event::Kind};

/// Volatile events take positions and batch numbers that no stored event accounts for. After a crash
/// both counts jump by more than can have been taken since the last commit.
pub(crate) const CRASH_GAP: u64 = 1_000_000_000;

pub(crate) fn gap(kind: &Kind) -> u64 {
    if matches!(kind, Kind::TurnResumed(_)) { CRASH_GAP } else { 0 }
}

/// How many public event numbers an event takes.
pub(crate) fn span(kind: &Kind) -> u32 {
    match kind {
        Kind::TextDelta(_)
        | Kind::ToolInputDelta(_)
        | Kind::ToolProgressed(_)
        | Kind::ArchiveChanged(_)
        | Kind::SettingsChanged(_)
        | Kind::TurnResumed(_)
        | Kind::ReplyRecorded(_)
        | Kind::TodosReplaced(_) => 0,
        Kind::SessionCreated(_)
        | Kind::SessionUpdated(_)
        | Kind::ActivityChanged(_)
        | Kind::AgentCreated(_)
        | Kind::PromptWithdrawn(_)
        | Kind::StepStarted(_)
        | Kind::StepEnded(_)
        | Kind::InteractionOpened(_)
        | Kind::InteractionSettled(_)
        | Kind::ToolStarted(_)
        | Kind::ToolFinished(_)
        | Kind::TaskEnded(_) => 1,
        Kind::TurnStarted(_) | Kind::TaskStarted(_) => 2,
        Kind::PromptSubmitted(submitted) => {
            1 + u32::from(
                submitted.prompt.as_ref().is_some_and(|prompt| prompt.state() == PromptState::Queued),
            )
        }
        Kind::TurnEnded(ended) => 2 + u32::from(ended.state() == TurnState::Failed),
    }
}

/// Fills in the fields of an event that say where it falls.
pub(crate) fn place(kind: &mut Kind, position: u64, timeline: Option<&AgentTimeline>) {
    match kind {
        Kind::TextDelta(delta) => {
            let blocks = timeline
                .and_then(AgentTimeline::running_step)
                .into_iter()
                .flat_map(|step| step.text_blocks());
            delta.offset =
                blocks.filter(|block| block.kind == delta.kind).map(|block| block.utf16_length).sum();
        }
        Kind::PromptSubmitted(submitted) => submitted.prompt.get_or_insert_default().position = position,
        Kind::InteractionOpened(interaction) => interaction.position = position,
        Kind::TaskStarted(task) => task.position = position,
        _ => {}
    }
}
