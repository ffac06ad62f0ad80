//! What a tool call is going to do, as lines for a terminal.

use myelin_proto::tool_display::Kind;
use myelin_proto::{TodoStatus, ToolPlan};

use super::printable::exact;
use super::terminal::Style;

/// Printable lines, each with how to show it.
pub(super) type Lines = Vec<(Style, String)>;

const SUMMARY_WIDTH: usize = 160;

pub(super) fn display(plan: &ToolPlan) -> Option<&Kind> {
    plan.display.as_ref()?.kind.as_ref()
}

/// One short line, for a call that needs no answer.
pub(super) fn summary(plan: &ToolPlan) -> String {
    let subject = match display(plan) {
        Some(Kind::Command(run)) => &run.command,
        Some(Kind::Read(read)) => &read.path,
        Some(Kind::Write(write)) => &write.path,
        Some(Kind::Edit(edit)) => &edit.path,
        Some(Kind::Glob(search) | Kind::Grep(search)) => &search.pattern,
        Some(Kind::Fetch(fetch)) => &fetch.url,
        Some(Kind::Skill(skill)) => &skill.name,
        Some(Kind::PlanReview(review)) => &review.path,
        Some(Kind::External(call)) => &call.input_json,
        None if plan.refusal.is_some() => "(refused)",
        Some(Kind::Delegate(_) | Kind::Todos(_)) | None => &plan.action,
    };
    match subject.char_indices().nth(SUMMARY_WIDTH) {
        Some((cut, _)) => format!("{}…", exact(&subject[..cut])),
        None => exact(subject).into_owned(),
    }
}

pub(super) fn todos(plan: &ToolPlan) -> Lines {
    let Some(Kind::Todos(todos)) = display(plan) else { return Lines::new() };
    let mark = |status| match status {
        TodoStatus::Done => 'x',
        TodoStatus::InProgress => '>',
        TodoStatus::Pending | TodoStatus::Unspecified => ' ',
    };
    let lines = todos.items.iter().map(|todo| format!("  [{}] {}", mark(todo.status()), exact(&todo.title)));
    lines.map(|line| (Style::Dim, line)).collect()
}

/// Everything that an approval would allow, with nothing cut.
pub(super) fn in_full(plan: &ToolPlan) -> Lines {
    let heading = |verb: &str, subject: &str| (Style::Plain, format!("  {verb} {}", exact(subject)));
    match display(plan) {
        Some(Kind::Command(run)) => {
            let command = quoted(Style::Bold, '│', run.command.split('\n'));
            [heading("Run in", &run.cwd)].into_iter().chain(command).collect()
        }
        Some(Kind::Write(write)) => {
            let content = quoted(Style::Added, '+', write.content.lines());
            [heading("Write", &write.path)].into_iter().chain(content).collect()
        }
        Some(Kind::Edit(edit)) => {
            [heading("Edit", &edit.path)].into_iter().chain(difference(&edit.before, &edit.after)).collect()
        }
        Some(Kind::Read(read)) => vec![heading("Read", &read.path)],
        Some(Kind::Glob(search) | Kind::Grep(search)) => {
            vec![heading("Search", &search.path), heading("for", &search.pattern)]
        }
        Some(Kind::Fetch(fetch)) => vec![heading("Fetch", &fetch.url)],
        Some(Kind::Skill(skill)) => [heading("Use the skill", &skill.name)]
            .into_iter()
            .chain(quoted(Style::Plain, '│', skill.arguments.lines()))
            .collect(),
        Some(Kind::PlanReview(review)) => {
            let options = (1..)
                .zip(&review.options)
                .map(|(number, option)| choice(number, &option.label, &option.description));
            [heading("The plan in", &review.path)]
                .into_iter()
                .chain(quoted(Style::Plain, '│', review.plan.lines()))
                .chain(options)
                .collect()
        }
        Some(Kind::External(call)) => {
            quoted(Style::Plain, '│', plan.action.lines().chain(call.input_json.lines()))
        }
        Some(Kind::Delegate(_) | Kind::Todos(_)) | None => quoted(Style::Plain, '│', plan.action.lines()),
    }
}

pub(super) fn choice(number: usize, label: &str, description: &str) -> (Style, String) {
    let separator = if description.is_empty() { "" } else { ": " };
    (Style::Plain, format!("  {number}. {}{separator}{}", exact(label), exact(description)))
}

fn quoted<'a>(style: Style, mark: char, lines: impl IntoIterator<Item = &'a str>) -> Lines {
    lines.into_iter().map(|line| (style, format!("  {mark} {}", exact(line)))).collect()
}

/// The lines that both sides start and end with are context, and all between them is the change.
fn difference(before: &str, after: &str) -> Lines {
    let [before, after]: [Vec<&str>; 2] = [before, after].map(|text| text.split('\n').collect());
    let head = before.iter().zip(&after).take_while(|(old, new)| old == new).count();
    let ends = before[head..].iter().rev().zip(after[head..].iter().rev());
    let tail = ends.take_while(|(old, new)| old == new).count();
    let parts = [
        (Style::Dim, ' ', &before[..head]),
        (Style::Removed, '-', &before[head..before.len() - tail]),
        (Style::Added, '+', &after[head..after.len() - tail]),
        (Style::Dim, ' ', &before[before.len() - tail..]),
    ];
    parts.into_iter().flat_map(|(style, mark, lines)| quoted(style, mark, lines.iter().copied())).collect()
}

#[cfg(test)]
mod tests {
    use myelin_proto::{ToolDisplay, tool_display};

    use super::*;

    fn text(lines: Lines) -> Vec<String> {
        lines.into_iter().map(|(_, line)| line).collect()
    }

    #[test]
    fn a_command_is_shown_whole() {
        let command = format!("rm x\r\x1b[2Kls\n{}", "界".repeat(500));
        let run = tool_display::Command { command, cwd: "/p".into(), description: None };
        let display = Some(ToolDisplay { kind: Some(Kind::Command(run)) });
        let plan = ToolPlan { display, ..ToolPlan::default() };

        let last = format!("  │ {}", "界".repeat(500));
        assert_eq!(text(in_full(&plan)), ["  Run in /p", r"  │ rm x\r\u{1b}[2Kls", &last]);
        assert!(summary(&plan).ends_with("界…"));
    }

    #[test]
    fn an_edit_marks_only_the_lines_that_change() {
        assert_eq!(text(difference("a\nb\nc", "a\nB\nc")), ["    a", "  - b", "  + B", "    c"]);
        assert_eq!(text(difference("a", "a\na")), ["    a", "  + a"]);
    }
}
