//! The numbers that an event takes.

use myelin_proto::{AgentTimeline, ContentPart, Origin, PromptState, TurnState, event::Kind};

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
        | Kind::TaskOutput(_)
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
        | Kind::CompactionStarted(_)
        | Kind::CompactionEnded(_)
        | Kind::TurnsRemoved(_)
        | Kind::FailureNoted(_)
        | Kind::WarningRaised(_)
        | Kind::HookBlocked(_) => 1,
        Kind::TaskDetached(_) => 2,
        Kind::TaskStarted(task) => 2 * u32::from(task.subagent().is_some()) + 2 * u32::from(task.detached),
        Kind::TaskEnded(task) => u32::from(task.subagent().is_some()) + 2 * u32::from(task.detached),
        Kind::TurnStarted(started) => ContentPart::skills(&started.input).fold(2, |span, _| span + 1),
        Kind::InputAdded(added) => {
            1 + u32::from(added.input.as_ref().is_some_and(|input| input.origin() == Origin::User))
        }
        Kind::PromptSubmitted(submitted) => {
            1 + u32::from(
                submitted.prompt.as_ref().is_some_and(|prompt| prompt.state() != PromptState::Running),
            )
        }
        Kind::TurnEnded(ended) => {
            1 + u32::from(ended.state() == TurnState::Failed) + u32::from(!ended.prompt_id.is_empty())
        }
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
