//! Permission rules.

use crate::{Call, Workspace};

#[derive(Clone, Debug, serde::Deserialize)]
pub struct Rule {}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    Ask,
    Deny { pattern: String },
}

/// Patterns are not matched yet, so with any rule every call asks.
pub fn judge(rules: &[Rule], _name: &str, _call: Option<&Call>, _workspace: &Workspace) -> Option<Verdict> {
    (!rules.is_empty()).then_some(Verdict::Ask)
}
