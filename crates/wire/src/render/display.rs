//! Display blocks: what a person sees of a tool call.

use std::path::Path;

use myelin_proto::tool_display::Kind;
use myelin_proto::{FileChange, FileVersion, Task, ToolCall, ToolPlan};
use serde_json::Value;
use similar::{Algorithm, capture_diff_slices, group_diff_ops};

use super::{Files, word};
use crate::record::{Diff, DisplayBlock, TodoItem, TodoStatus};

const CONTEXT_LINES: usize = 3;
const MOST_DIFFED_LINES: usize = 10_000;
const BRIEF_CHARS: usize = 200;

pub(super) fn shown(plan: &ToolPlan) -> Option<&Kind> {
    plan.display.as_ref()?.kind.as_ref()
}

pub(super) fn brief(output: &str) -> Option<DisplayBlock> {
    let line = output.lines().rfind(|line| !line.trim().is_empty())?;
    Some(DisplayBlock::Brief { text: line.chars().take(BRIEF_CHARS).collect() })
}

pub(super) fn todos(plan: &ToolPlan) -> Option<DisplayBlock> {
    let Kind::Todos(todos) = shown(plan)? else { return None };
    let items = todos.items.iter().map(|todo| TodoItem {
        title: todo.title.clone(),
        status: match todo.status() {
            myelin_proto::TodoStatus::Pending | myelin_proto::TodoStatus::Unspecified => TodoStatus::Pending,
            myelin_proto::TodoStatus::InProgress => TodoStatus::InProgress,
            myelin_proto::TodoStatus::Done => TodoStatus::Done,
        },
    });
    Some(DisplayBlock::Todo { items: items.collect() })
}

pub(super) fn background_task(task: &Task) -> DisplayBlock {
    DisplayBlock::BackgroundTask {
        task_id: task.id.clone(),
        kind: if task.subagent().is_some() { "agent" } else { "bash" }.into(),
        status: word(task.state().as_str_name(), "TASK_STATE_"),
        description: task.description.clone(),
    }
}

pub(super) fn appends(call: &ToolCall) -> bool {
    matches!(call.plan.as_ref().and_then(shown), Some(Kind::Write(_)))
        && serde_json::from_str::<Value>(call.input_json()).is_ok_and(|input| input["mode"] == "append")
}

/// What a call would do. `current` is the text of the file that it would change, if that can be had.
pub(super) fn preview(plan: &ToolPlan, appends: bool, current: Option<&str>) -> Vec<DisplayBlock> {
    match shown(plan) {
        Some(Kind::Command(run)) => {
            vec![DisplayBlock::Shell { language: "bash".into(), command: run.command.clone() }]
        }
        Some(Kind::Write(write)) => {
            let old = current.unwrap_or_default();
            hunks(&write.path, old, &[if appends { old } else { "" }, &write.content].concat())
        }
        Some(Kind::Edit(edit)) => match current.map(|text| text.replace("\r\n", "\n")) {
            Some(old) if old.contains(&edit.before) => {
                hunks(&edit.path, &old, &old.replace(&edit.before, &edit.after))
            }
            _ => hunks(&edit.path, &edit.before, &edit.after),
        },
        Some(Kind::External(call)) => vec![DisplayBlock::Brief { text: call.input_json.clone() }],
        _ => Vec::new(),
    }
}

/// Nothing for a file that was too large to keep.
pub(super) fn file_change(change: &FileChange, cwd: &str, files: &Files) -> Vec<DisplayBlock> {
    let text = |version: &Option<FileVersion>| match version {
        Some(version) => files.0.get(version.file_id.as_ref()?).map(|bytes| String::from_utf8_lossy(bytes)),
        None => Some("".into()),
    };
    let path = Path::new(cwd).join(&change.path);
    let texts = text(&change.before).zip(text(&change.after));
    texts.map(|(old, new)| hunks(&path.to_string_lossy(), &old, &new)).unwrap_or_default()
}

fn hunks(path: &str, old: &str, new: &str) -> Vec<DisplayBlock> {
    let [old, new] = [old, new].map(|text| text.trim_start_matches('\u{feff}').lines().collect::<Vec<_>>());
    let block = |(old_text, old_start), (new_text, new_start), is_summary| {
        DisplayBlock::Diff(Diff {
            path: path.to_owned(),
            old_text,
            new_text,
            old_start,
            new_start,
            is_summary,
        })
    };
    if old.len().max(new.len()) > MOST_DIFFED_LINES {
        let count = |lines: &[&str]| (format!("({} lines)", lines.len()), 1);
        return vec![block(count(&old), count(&new), true)];
    }
    let groups = group_diff_ops(capture_diff_slices(Algorithm::Myers, &old, &new), CONTEXT_LINES);
    let blocks = groups.iter().filter_map(|group| {
        let (first, last) = group.first().zip(group.last())?;
        let side = |lines: &[&str], start, end| Some((lines.get(start..end)?.join("\n"), start + 1));
        let before = side(&old, first.old_range().start, last.old_range().end)?;
        Some(block(before, side(&new, first.new_range().start, last.new_range().end)?, false))
    });
    blocks.collect()
}

#[cfg(test)]
mod tests {
    use myelin_proto::{ToolDisplay, tool_display::Edit};

    use super::*;

    #[test]
    fn an_edit_is_previewed_as_hunks_with_context_and_line_numbers() {
        let file: String =
            (1..=20).map(|n| format!("{}\r\n", if n % 9 == 0 { 0 } else { n + 110 })).collect();
        let edit = Edit { path: "/f".into(), before: "\n0\n".into(), after: "\nx\ny\n".into() };
        let plan =
            ToolPlan { display: Some(ToolDisplay { kind: Some(Kind::Edit(edit)) }), ..Default::default() };
        let hunk = |old: &str, old_start, new: &str, new_start| {
            let (old_text, new_text) = (old.replace(' ', "\n"), new.replace(' ', "\n"));
            DisplayBlock::Diff(Diff {
                path: "/f".into(),
                old_text,
                new_text,
                old_start,
                new_start,
                is_summary: false,
            })
        };
        let expected = [
            hunk("116 117 118 0 120 121 122", 6, "116 117 118 x y 120 121 122", 6),
            hunk("125 126 127 0 129 130", 15, "125 126 127 x y 129 130", 16),
        ];
        assert_eq!(preview(&plan, false, Some(&file)), expected);
    }
}
