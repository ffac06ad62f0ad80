//! Taking a lender's offer: which of its tools and hooks are sound.

use std::{sync::Arc, time::Duration};

use myelin_proto::{LentHook, LentTool, Offer, Receipt, lend_response::Kind, receipt::Refusal};
use myelin_tools::hooks::{self, Event};
use regex::Regex;
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use super::{Lender, Lenders};
use crate::{limits, toolbox};

/// The longest that every provider takes.
const NAME_BYTES: usize = 64;
const SCHEMA_TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

pub(crate) struct Tool {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) parameters: Box<RawValue>,
}

pub(crate) struct Hook {
    pub(super) id: String,
    pub(super) event: Event,
    pub(super) matcher: Regex,
    pub(super) timeout: Duration,
}

impl Lenders {
    /// `commands` are the session's other hooks, which the receipt counts too.
    pub(crate) async fn take_offer(&self, lender: &Arc<Lender>, offer: Offer, commands: &[hooks::Hook]) {
        let Ok(room) = lender.queue.reserve().await else { return };
        let (hooks, refused_hooks) = sift(offer.hooks, check_hook);
        // Held throughout, so that two lenders cannot both take a name.
        let mut lenders = self.all.lock();
        lenders.retain(|lender| !lender.gone.is_cancelled());
        let others = lenders.iter().filter(|other| !Arc::ptr_eq(other, lender));
        let of_others: Vec<_> = others.clone().flat_map(|other| other.state.lock().tools.clone()).collect();
        let (tools, refused_tools) = sift(offer.tools, |tool, own| check_tool(tool, own, &of_others));
        let lent: Vec<_> = others.flat_map(|other| other.state.lock().hooks.clone()).collect();
        let events =
            lent.iter().chain(&hooks).map(|hook| hook.event).chain(commands.iter().map(hooks::Hook::event));
        let counts = Event::ALL.map(|event| {
            (event.name().to_owned(), events.clone().map(|other| u32::from(other == event)).sum())
        });
        // Sent under this lock, the receipt comes before any call of what it confirms.
        let state = &mut *lender.state.lock();
        (state.tools, state.hooks, state.report_hooks) = (tools, hooks, offer.report_hooks);
        room.send(Kind::Receipt(Receipt { refused_tools, refused_hooks, hook_counts: counts.into() }));
    }
}

/// `check` is also given those that were taken before.
fn sift<Offered, Taken>(
    offered: Vec<Offered>,
    check: impl Fn(Offered, &[Arc<Taken>]) -> Result<Taken, String>,
) -> (Vec<Arc<Taken>>, Vec<Refusal>) {
    let (mut taken, mut refused) = (Vec::new(), Vec::new());
    for (index, item) in (0..).zip(offered) {
        match check(item, &taken) {
            Ok(item) => taken.push(Arc::new(item)),
            Err(reason) => refused.push(Refusal { index, reason }),
        }
    }
    (taken, refused)
}

fn check_tool(tool: LentTool, own: &[Arc<Tool>], of_others: &[Arc<Tool>]) -> Result<Tool, String> {
    let LentTool { name, description, parameters_json } = tool;
    if !limits::is_plain_name(&name, NAME_BYTES) {
        return Err(format!("name: must be 1 to {NAME_BYTES} letters, digits, \"-\" and \"_\""));
    } else if toolbox::is_built_in(&name) || name.starts_with("mcp__") {
        return Err("name: is kept for a built-in tool or one of an MCP server".into());
    } else if own.iter().chain(of_others).any(|lent| lent.name == name) {
        return Err("name: is that of another lent tool".into());
    } else if own.len() + of_others.len() >= limits::LENT_TOOLS {
        return Err(format!("a session can have at most {} lent tools", limits::LENT_TOOLS));
    }
    let parameters: Value =
        serde_json::from_str(&parameters_json).map_err(|error| format!("parameters: {error}"))?;
    if !parameters.is_object() || parameters.get("type").is_some_and(|kind| kind != "object") {
        return Err("parameters: must be the JSON Schema of an object".into());
    }
    check_schema(&parameters).map_err(|problem| format!("parameters: {problem}"))?;
    let parameters = to_raw_value(&parameters).map_err(|error| error.to_string())?;
    Ok(Tool { name, description, parameters })
}

/// Catches the slips for which a provider would refuse every request of the session.
fn check_schema(schema: &Value) -> Result<(), String> {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Bool(_) => return Ok(()),
        _ => return Err("is not a schema".into()),
    };
    let is_type = |kind: &Value| kind.as_str().is_some_and(|kind| SCHEMA_TYPES.contains(&kind));
    for (keyword, value) in keywords {
        let checked = match (keyword.as_str(), value) {
            ("type", Value::Array(kinds)) if kinds.iter().all(is_type) => Ok(()),
            ("type", kind) if is_type(kind) => Ok(()),
            ("required", Value::Array(names)) if names.iter().all(Value::is_string) => Ok(()),
            ("enum", Value::Array(_)) => Ok(()),
            ("properties" | "$defs", Value::Object(named)) => named.values().try_for_each(check_schema),
            ("allOf" | "anyOf" | "oneOf" | "items", Value::Array(listed)) => {
                listed.iter().try_for_each(check_schema)
            }
            ("items" | "additionalProperties" | "not", inner) => check_schema(inner),
            ("type" | "required" | "enum" | "properties" | "$defs" | "allOf" | "anyOf" | "oneOf", _) => {
                Err("is not valid".into())
            }
            _ => Ok(()),
        };
        checked.map_err(|problem| format!("{keyword}: {problem}"))?;
    }
    Ok(())
}

fn check_hook(hook: LentHook, own: &[Arc<Hook>]) -> Result<Hook, String> {
    if own.len() >= limits::LENT_HOOKS {
        return Err(format!("a lender can have at most {} hooks", limits::LENT_HOOKS));
    }
    let event = Event::ALL.into_iter().find(|event| event.name() == hook.event);
    let timeout = match Duration::from_millis(hook.timeout_ms) {
        Duration::ZERO => hooks::default_timeout(),
        asked => asked.min(Duration::from_secs(hooks::LONGEST_TIMEOUT_SECONDS)),
    };
    Ok(Hook {
        id: hook.id,
        event: event.ok_or("event: is not known")?,
        matcher: Regex::new(&hook.matcher).map_err(|error| format!("matcher: {error}"))?,
        timeout,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_slip_in_a_schema_is_found_at_any_depth() {
        let nested = |inner| json!({"type": "object", "properties": {"type": {"items": inner}}});
        assert_eq!(check_schema(&nested(json!({"type": ["string", "null"], "format": 1}))), Ok(()));
        let problem = check_schema(&nested(json!({"type": "text"}))).unwrap_err();
        assert_eq!(problem, "properties: items: type: is not valid");
    }
}
