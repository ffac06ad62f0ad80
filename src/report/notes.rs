//! What is said of the things that happen around a turn's steps.

use myelin_proto::{Marker, Task, TaskState, marker::Kind};

use super::Report;

pub(super) fn of_marker(agent: &str, marker: &Marker) -> Option<Report> {
    let warning = |message| Some(Report::Warning { agent: agent.to_owned(), message });
    let message = match marker.kind.as_ref()? {
        Kind::Warning(note) => return warning(note.text.clone()),
        Kind::Notice(failure) => return warning(failure.message.clone()),
        Kind::Hook(result) => return warning(format!("a {} hook refused: {}", result.event, result.reason)),
        Kind::TaskDetached(id) => format!("Task {id} runs in the background, and may outlast this run."),
        Kind::Compaction(_) => "The earlier conversation was replaced by a summary.".to_owned(),
        Kind::PlanEntered(_) => "Plan mode is on.".to_owned(),
        Kind::PlanExited(_) => "Plan mode is off.".to_owned(),
        Kind::Interruption(_) | Kind::Undo(_) | Kind::Clear(_) => return None,
    };
    Some(Report::Notice { message })
}

pub(super) fn task_ended(task: &Task) -> Report {
    let how = match task.state() {
        TaskState::Completed => "completed",
        TaskState::Killed => "was stopped",
        TaskState::TimedOut => "ran out of time",
        TaskState::Lost => "was lost when the engine stopped",
        TaskState::Failed | TaskState::Running | TaskState::Unspecified => "failed",
    };
    Report::Notice { message: format!("Task {} {how}.", task.id) }
}
