//! What a recorded call did, in the terms that clients display.

use myelin_proto::tool_display::{self, Kind};
use myelin_proto::{Question, ToolDisplay, ToolPlan, question};
use serde_json::Value;

use crate::record::{self, ContentPart, Input, ReturnValue};

/// Knows the tools by Kimi CLI's names and by Myelin's.
pub fn plan_of(name: &str, arguments: &str) -> ToolPlan {
    let input: Value = serde_json::from_str(arguments).unwrap_or_default();
    let text = |pointers: &[&str]| {
        pointers.iter().find_map(|pointer| input.pointer(pointer)?.as_str()).unwrap_or_default().to_owned()
    };
    let path = text(&["/path"]);
    let search = |path| tool_display::Search { path, pattern: text(&["/pattern"]) };
    let kind = match name {
        "Shell" | "Bash" => {
            Kind::Command(tool_display::Command { command: text(&["/command"]), ..Default::default() })
        }
        "ReadFile" | "Read" | "ReadMediaFile" => Kind::Read(tool_display::Read { path }),
        "WriteFile" | "Write" => Kind::Write(tool_display::Write { path, content: text(&["/content"]) }),
        // A list of edits has no such display.
        "StrReplaceFile" | "Edit" if !input["edit"].is_array() => Kind::Edit(tool_display::Edit {
            path,
            before: text(&["/edit/old", "/old_string"]),
            after: text(&["/edit/new", "/new_string"]),
        }),
        "Glob" => Kind::Glob(search(path)),
        "Grep" => Kind::Grep(search(path)),
        "FetchURL" => Kind::Fetch(tool_display::Fetch { url: text(&["/url"]) }),
        "Agent" | "Task" => Kind::Delegate(tool_display::Delegate {
            profile: text(&["/subagent_type"]),
            prompt: text(&["/prompt"]),
            background: false,
        }),
        _ => return ToolPlan { action: text(&["/description", "/path"]), ..ToolPlan::default() },
    };
    let action = text(&["/description", "/command", "/pattern", "/path", "/url"]);
    ToolPlan { action, display: Some(ToolDisplay { kind: Some(kind) }), ..ToolPlan::default() }
}

/// The text that the model read.
pub fn output_of(result: &ReturnValue) -> String {
    let texts: Vec<&str> = match &result.output {
        Input::Text(text) => vec![text],
        Input::Parts(parts) => (parts.iter())
            .filter_map(|part| if let ContentPart::Text { text } = part { Some(text.as_str()) } else { None })
            .collect(),
    };
    texts
        .into_iter()
        .chain([result.message.as_str()])
        .filter(|text| !text.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn questions_of(asked: Vec<record::Question>) -> Vec<Question> {
    let questions = asked.into_iter().enumerate().map(|(i, asked)| {
        let options = asked.options.into_iter().enumerate().map(|(j, option)| question::Option {
            id: format!("opt_{i}_{j}"),
            label: option.label,
            description: option.description,
        });
        let (text, header, multi_select) = (asked.question, asked.header, asked.multi_select);
        Question { id: format!("q_{i}"), text, header, options: options.collect(), multi_select }
    });
    questions.collect()
}
