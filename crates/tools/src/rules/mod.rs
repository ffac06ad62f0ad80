//! Permission rules: the user's standing answers, and which of them a call falls under.
//!
//! Throughout, a rule that allows is read narrowly and a rule that denies or asks is read broadly.

mod commands;
mod fence;
mod paths;
mod pattern;
mod shell;

use std::cell::LazyCell;

use serde::Deserialize;

use self::commands::CommandPattern;
pub(crate) use self::fence::Fence;
use self::pattern::{Pattern, Subject};
use self::shell::Line;
use crate::local::LocalTool;
use crate::{Call, LocalCall, Workspace};

/// One `[[permission.rules]]` table.
#[derive(Clone, Debug, Deserialize)]
pub struct Rule {
    decision: Decision,
    pattern: Pattern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Decision {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    Ask,
    Deny { pattern: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reading {
    Narrow,
    Broad,
}

impl Rule {
    /// Why a rule that is meant to stop something probably does not.
    pub fn doubt(&self) -> Option<String> {
        let text = &self.pattern.text;
        let names_a_tool = text.contains("mcp")
            || text.starts_with('*')
            || crate::specs().iter().any(|spec| self.pattern.names(spec.name));
        match &self.pattern.subject {
            _ if self.decision == Decision::Allow => None,
            Some(Subject::Command(_)) if text.ends_with(":*)") => Some(format!(
                "the rule {text} matches only commands with that colon; write ` *` for any arguments, or `:?*` if you mean it"
            )),
            _ => (!names_a_tool).then(|| format!("the rule {text} names no built-in or MCP tool")),
        }
    }

    fn reading(&self) -> Reading {
        if self.decision == Decision::Allow { Reading::Narrow } else { Reading::Broad }
    }

    /// What keeps a file from Read also keeps it from the other tools that show content.
    fn governs(&self, tool: &str) -> bool {
        self.pattern.names(tool)
            || (self.reading() == Reading::Broad
                && matches!(tool, "Grep" | "ReadMediaFile")
                && self.pattern.names("Read"))
    }
}

/// What the rules say about a call, if anything. `call` is `None` for a tool that is not built in. Blocks.
pub fn judge(rules: &[Rule], tool_name: &str, call: Option<&Call>, workspace: &Workspace) -> Option<Verdict> {
    let rules: Vec<_> = rules.iter().filter(|rule| rule.governs(tool_name)).collect();
    if rules.is_empty() {
        return None;
    }
    let local = match call {
        Some(Call::Local(local)) => Some(local),
        _ => None,
    };
    let line = LazyCell::new(|| local.and_then(LocalCall::shell).map(|shell| Line::parse(shell.command)));
    let applies = |rule: &&&Rule| match (&rule.pattern.subject, call, local.map(|local| &local.tool)) {
        (None, ..) => true,
        (Some(Subject::Command(pattern)), ..) => {
            rule.reading() == Reading::Broad && line.as_ref().is_some_and(|line| pattern.catches(line))
        }
        (Some(Subject::Path(pattern)), _, Some(LocalTool::File(tool))) => {
            let target = local.and_then(|local| local.target(workspace).ok());
            pattern.covers(tool.path(), target.as_deref(), rule.reading(), workspace)
        }
        (Some(Subject::Url(pattern)), _, Some(LocalTool::Fetch(fetch))) => {
            pattern.matches(&fetch.url, rule.reading())
        }
        (Some(Subject::Name(glob)), Some(Call::Skill { name, .. }), _) => glob.is_match(name),
        (Some(Subject::Name(glob)), Some(Call::Agent(agent)), _) => {
            glob.is_match(agent.subagent_type.as_deref().unwrap_or("coder"))
        }
        _ => false,
    };
    let first = |decision| rules.iter().filter(|rule| rule.decision == decision).find(applies);

    if let Some(rule) = first(Decision::Deny) {
        return Some(Verdict::Deny { pattern: rule.pattern.text.clone() });
    }
    let restricted = command_patterns(&rules, Reading::Broad);
    let is_suspect = |pattern: &&CommandPattern| line.as_ref().is_some_and(|line| pattern.might_catch(line));
    if first(Decision::Ask).is_some() || restricted.iter().any(is_suspect) {
        return Some(Verdict::Ask);
    }
    let allowed = command_patterns(&rules, Reading::Narrow);
    let is_covered =
        || !allowed.is_empty() && line.as_ref().is_some_and(|line| commands::cover(&allowed, line));
    (first(Decision::Allow).is_some() || is_covered()).then_some(Verdict::Allow)
}

fn command_patterns<'a>(rules: &[&'a Rule], reading: Reading) -> Vec<&'a CommandPattern> {
    let pattern = |rule: &&'a Rule| match &rule.pattern.subject {
        Some(Subject::Command(pattern)) if rule.reading() == reading => Some(pattern),
        _ => None,
    };
    rules.iter().filter_map(pattern).collect()
}
