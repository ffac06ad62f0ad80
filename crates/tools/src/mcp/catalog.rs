//! Turns the tools that a server lists into ones that every provider accepts.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use sha2::{Digest, Sha256};

use super::ServerConfig;
use crate::text::{abridge, head, one_line};

const LONGEST_NAME_BYTES: usize = 64;
const LONGEST_DESCRIPTION_BYTES: usize = 8 << 10;
const LARGEST_SCHEMA_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub struct Tool {
    /// `mcp__<server>__<tool>`, adapted if need be. It depends on those two names alone.
    pub name: String,
    pub description: String,
    /// A JSON Schema of type `object`.
    pub parameters: Box<RawValue>,
    /// The server's name in `mcp.json`.
    pub server: String,
    /// The name that the server knows it by.
    pub original_name: String,
}

/// One server's usable tools by name, and why the others are not.
#[derive(Default)]
pub(super) struct Catalog {
    pub(super) tools: BTreeMap<String, Arc<Tool>>,
    pub(super) problems: Vec<String>,
}

impl Catalog {
    pub(super) fn new(server: &str, config: &ServerConfig, listed: Vec<Value>) -> Self {
        let mut catalog = Self::default();
        for listed in &listed {
            let name = listed["name"].as_str().unwrap_or_default();
            if !config.offers(name) {
                continue;
            }
            let cause = match adapt(server, listed) {
                Ok(tool) if catalog.tools.contains_key(&tool.name) => "it is listed twice".into(),
                Ok(tool) => {
                    catalog.tools.insert(tool.name.clone(), Arc::new(tool));
                    continue;
                }
                Err(cause) => cause,
            };
            let tool = one_line(name);
            catalog
                .problems
                .push(format!("The tool {tool:?} of MCP server {server:?} is left out: {cause}."));
        }
        catalog
    }
}

fn adapt(server: &str, listed: &Value) -> Result<Tool, String> {
    let name = listed["name"].as_str().ok_or("it has no name")?;
    let mut schema = listed["inputSchema"].as_object().ok_or("it has no input schema")?.clone();
    if *schema.entry("type").or_insert("object".into()) != "object" {
        return Err("its input is not an object".into());
    }
    let parameters = to_raw_value(&schema).map_err(|error| error.to_string())?;
    if parameters.get().len() > LARGEST_SCHEMA_BYTES {
        return Err(format!("its schema is larger than {} KiB", LARGEST_SCHEMA_BYTES >> 10));
    }
    let description = listed["description"].as_str().or(listed["title"].as_str()).unwrap_or(name);
    Ok(Tool {
        name: qualify(server, name),
        description: abridge(description, LONGEST_DESCRIPTION_BYTES).into_owned(),
        parameters,
        server: server.to_owned(),
        original_name: name.to_owned(),
    })
}

/// A name that had to change, or that another pair could spell, ends in a hash of the pair.
fn qualify(server: &str, tool: &str) -> String {
    let is_foreign = |character: char| !character.is_ascii_alphanumeric() && !matches!(character, '_' | '-');
    let name = format!("mcp__{server}__{tool}");
    let is_ambiguous = server.contains("__") || server.ends_with('_');
    if name.len() <= LONGEST_NAME_BYTES && !name.contains(is_foreign) && !is_ambiguous {
        return name;
    }
    let digest = Sha256::digest(format!("{}:{name}", server.len()));
    let suffix = format!("_{:08x}", u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]));
    head(&name.replace(is_foreign, "_"), LONGEST_NAME_BYTES - suffix.len()).to_owned() + &suffix
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn awkward_names_become_valid_and_stay_distinct() {
        let long = "x".repeat(70);
        let parts = ["a", "a_", "_a", "a__a", "a.b", "a_b", "a b", "界", "面", "", &long, &long[1..]];
        let valid = regex::Regex::new("^mcp__[A-Za-z0-9_-]{1,59}$").unwrap();
        let mut seen = HashSet::new();
        for name in parts.iter().flat_map(|server| parts.map(|tool| qualify(server, tool))) {
            assert!(valid.is_match(&name) && seen.insert(name.clone()), "{name}");
        }
        assert_eq!(qualify("git-hub", "create_issue"), "mcp__git-hub__create_issue");
    }
}
