//! Reports as lines of JSON.

use std::fmt::Write as _;
use std::io::{self, Write};

use myelin_proto::tool_display::Kind;
use myelin_proto::{Question, ToolPlan, Usage};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::printable;

pub(crate) fn write(out: &mut impl Write, report: &impl Serialize) -> io::Result<()> {
    // JSON lets some characters that steer a terminal through. They occur only in strings, where an
    // escape means the same.
    let mut line = String::new();
    for character in serde_json::to_string(report)?.chars() {
        if printable::steers(character) {
            write!(line, "\\u{:04x}", u32::from(character)).map_err(io::Error::other)?;
        } else {
            line.push(character);
        }
    }
    line.push('\n');
    out.write_all(line.as_bytes())
}

pub(super) fn embedded<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    parsed(text).serialize(serializer)
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| json!({}))
}

pub(super) fn action<S: Serializer>(plan: &ToolPlan, serializer: S) -> Result<S::Ok, S::Error> {
    plan.action.serialize(serializer)
}

pub(super) fn plan<S: Serializer>(plan: &ToolPlan, serializer: S) -> Result<S::Ok, S::Error> {
    let details = match super::plan::display(plan) {
        Some(Kind::Command(run)) => json!({ "command": run.command, "cwd": run.cwd }),
        Some(Kind::Write(write)) => json!({ "path": write.path, "content": write.content }),
        Some(Kind::Edit(edit)) => json!({ "path": edit.path, "before": edit.before, "after": edit.after }),
        Some(Kind::Read(read)) => json!({ "path": read.path }),
        Some(Kind::Glob(search) | Kind::Grep(search)) => {
            json!({ "path": search.path, "pattern": search.pattern })
        }
        Some(Kind::Fetch(fetch)) => json!({ "url": fetch.url }),
        Some(Kind::Skill(skill)) => json!({ "skill": skill.name, "arguments": skill.arguments }),
        Some(Kind::PlanReview(review)) => {
            let options: Vec<_> = review.options.iter().map(|option| &option.label).collect();
            json!({ "path": review.path, "plan": review.plan, "options": options })
        }
        Some(Kind::External(call)) => json!({ "input": parsed(&call.input_json) }),
        Some(Kind::Delegate(_) | Kind::Todos(_)) | None => json!({}),
    };
    json!({ "action": plan.action, "details": details }).serialize(serializer)
}

pub(super) fn question<S: Serializer>(question: &Question, serializer: S) -> Result<S::Ok, S::Error> {
    let options: Vec<_> = question.options.iter().map(|option| &option.label).collect();
    json!({ "text": question.text, "options": options, "multi_select": question.multi_select })
        .serialize(serializer)
}

pub(super) fn usage<S: Serializer>(usage: &Usage, serializer: S) -> Result<S::Ok, S::Error> {
    let Usage { input, output, cache_read, cache_write } = usage;
    json!({ "input": input, "output": output, "cache_read": cache_read, "cache_write": cache_write })
        .serialize(serializer)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Report;

    #[test]
    fn a_report_is_one_harmless_line_that_keeps_its_text() {
        let text = "a\n\x1b\u{9b}\u{202e}界";
        let report = Report::ToolStarted {
            agent: "main".into(),
            id: "c1".into(),
            name: "Bash".into(),
            input: "{\n\"command\": \"ls\"}".into(),
            plan: ToolPlan { action: text.into(), ..ToolPlan::default() },
        };
        let mut out = Vec::new();
        write(&mut out, &report).unwrap();
        let line = str::from_utf8(&out).unwrap().strip_suffix('\n').unwrap();

        assert!(!line.contains(printable::steers));
        assert_eq!(
            serde_json::from_str::<Value>(line).unwrap(),
            json!({
                "type": "tool_started", "agent": "main", "id": "c1", "name": "Bash",
                "input": { "command": "ls" }, "action": text,
            })
        );
    }
}
