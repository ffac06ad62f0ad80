//! The table of tools, and the declarations that the model is sent.

use std::sync::LazyLock;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::call::{Agent, Arguments, AskUserQuestion, Call, TodoList};
use crate::fetch::FetchUrl;
use crate::files::{Edit, Glob, Grep, Read, ReadMediaFile, Write};
use crate::session_calls::{EnterPlanMode, ExitPlanMode, Skill, TaskList, TaskOutput, TaskStop};
use crate::shell::Bash;

/// What the model is told about a tool.
#[derive(Debug)]
pub struct Spec {
    pub name: &'static str,
    pub description: &'static str,
    /// A JSON Schema for the arguments.
    pub parameters: Box<RawValue>,
}

/// Every built-in tool, in a fixed order so that provider caches hit.
pub fn specs() -> &'static [Spec] {
    static SPECS: LazyLock<Vec<Spec>> = LazyLock::new(|| TOOLS.iter().map(|tool| (tool.spec)()).collect());
    &SPECS
}

pub(crate) struct Tool {
    pub(crate) name: &'static str,
    pub(crate) parse: fn(&str) -> Result<Call, String>,
    spec: fn() -> Spec,
}

pub(crate) const TOOLS: &[Tool] = &[
    tool::<Read>(),
    tool::<Write>(),
    tool::<Edit>(),
    tool::<Glob>(),
    tool::<Grep>(),
    tool::<Bash>(),
    tool::<TodoList>(),
    tool::<AskUserQuestion>(),
    tool::<Agent>(),
    tool::<ReadMediaFile>(),
    tool::<FetchUrl>(),
    tool::<TaskList>(),
    tool::<TaskOutput>(),
    tool::<TaskStop>(),
    tool::<EnterPlanMode>(),
    tool::<ExitPlanMode>(),
    tool::<Skill>(),
];

const fn tool<A: Arguments>() -> Tool {
    Tool { name: A::NAME, parse: A::parse, spec: spec::<A> }
}

fn spec<A: Arguments>() -> Spec {
    let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(simplify));
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let schema = settings.into_generator().into_root_schema_for::<A>();
    let parameters = to_raw_value(&schema).expect("a schema is JSON");
    Spec { name: A::NAME, description: A::DESCRIPTION, parameters }
}

/// Removes what costs tokens and says nothing, and the unions with null that some providers reject.
fn simplify(schema: &mut Schema) {
    for keyword in ["title", "format", "default"] {
        schema.remove(keyword);
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(kind) = schema.get_mut("type")
        && let Some(first) = kind.get(0)
    {
        *kind = first.clone();
    }
}
