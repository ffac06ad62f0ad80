//! Rewrites a schema that some provider would refuse.

use serde_json::{Map, Value, json};

use super::Support;

type Node = Map<String, Value>;

/// References that each use another twice would expand without bound.
const MAX_EXPANDED_BYTES: usize = 64 << 10;
const MAX_REFERENCE_DEPTH: usize = 8;

const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];
const UNIONS: [&str; 2] = ["anyOf", "oneOf"];
const ANNOTATIONS: [&str; 3] = ["title", "description", "default"];
/// Keywords that hold schemas and only ever narrow what is allowed.
const NARROWING: [&str; 12] = [
    "not",
    "if",
    "then",
    "else",
    "contains",
    "dependencies",
    "dependentSchemas",
    "propertyNames",
    "additionalItems",
    "unevaluatedItems",
    "unevaluatedProperties",
    "discriminator",
];

pub(super) fn root(schema: &Value, support: Support) -> Node {
    let mut rewriter = Rewriter { document: schema, support, expanding: Vec::new(), expanded_bytes: 0 };
    let mut root = rewriter.resolve(schema, true);
    flatten(&mut root);
    root.retain(|key, _| !matches!(&**key, "enum" | "const") && !NARROWING.contains(&&**key));
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert_with(|| json!({}));
    if support == Support::Basic {
        add_types(&mut root);
    }
    root
}

struct Rewriter<'a> {
    document: &'a Value,
    support: Support,
    /// The references that led to the current node.
    expanding: Vec<&'a str>,
    expanded_bytes: usize,
}

impl<'a> Rewriter<'a> {
    /// Repairs a schema and folds `$ref` and `allOf` into it. `is_root` holds for every schema that
    /// describes the arguments as a whole.
    fn resolve(&mut self, schema: &'a Value, is_root: bool) -> Node {
        let Some(source) = schema.as_object() else { return Node::new() };
        let is_basic = self.support == Support::Basic;
        let mut node = Node::new();
        for (key, value) in source {
            if let Some(value) = self.keyword(key, value, is_root) {
                node.insert(if is_basic && key == "oneOf" { "anyOf" } else { key }.into(), value);
            }
        }
        if let Some(reference) = source.get("$ref").and_then(Value::as_str) {
            let is_definition = reference.split('/').nth(1).is_some_and(|name| DEFINITIONS.contains(&name));
            match self.target(reference) {
                Some(_) if is_definition && !is_basic && !is_root => {
                    node.insert("$ref".into(), reference.into());
                }
                Some(target) => merge(&mut node, self.expand(reference, target, is_root)),
                None => {}
            }
        }
        for part in source.get("allOf").and_then(Value::as_array).into_iter().flatten() {
            merge(&mut node, self.resolve(part, is_root));
        }
        if source.contains_key("prefixItems") {
            node.insert("items".into(), json!({}));
        }
        if is_basic && source.contains_key("patternProperties") {
            node.shift_remove("additionalProperties");
        }
        if has_type(&node, "array") {
            node.entry("items").or_insert_with(|| json!({}));
        }
        node
    }

    /// The new value of a keyword, or `None` if it is dropped or handled with its whole node.
    fn keyword(&mut self, key: &str, value: &'a Value, is_root: bool) -> Option<Value> {
        let is_basic = self.support == Support::Basic;
        match key {
            "$schema" | "$id" | "$comment" | "$ref" | "allOf" => None,
            "$defs" | "definitions" | "patternProperties" | "prefixItems" if is_basic => None,
            _ if is_basic && NARROWING.contains(&key) => None,
            "properties" | "patternProperties" | "$defs" | "definitions" => {
                let named = value.as_object()?.iter();
                Some(named.map(|(name, schema)| (name, self.resolve(schema, false))).collect())
            }
            "anyOf" | "oneOf" | "prefixItems" => {
                let branches = value.as_array().filter(|branches| !branches.is_empty())?;
                Some(branches.iter().map(|branch| self.resolve(branch, is_root)).collect())
            }
            // A tuple, as drafts before 2020 wrote it.
            "items" if value.is_array() => Some(json!({"anyOf": self.keyword("anyOf", value, false)?})),
            "additionalProperties" if value.is_boolean() => Some(value.clone()),
            "items" | "additionalProperties" => Some(self.resolve(value, false).into()),
            // Flags in drafts 3 and 4, which later ones refuse.
            "required" | "exclusiveMinimum" | "exclusiveMaximum" if value.is_boolean() => None,
            "required" | "type" if value.is_null() => None,
            _ => Some(value.clone()),
        }
    }

    fn target(&self, reference: &str) -> Option<&'a Value> {
        let pointer = percent_encoding::percent_decode_str(reference.strip_prefix('#')?);
        self.document.pointer(&pointer.decode_utf8_lossy())
    }

    /// What a reference stands for, or only its type where it is recursive or past the limits.
    fn expand(&mut self, reference: &'a str, target: &'a Value, is_root: bool) -> Node {
        if self.expanding.contains(&reference)
            || self.expanding.len() == MAX_REFERENCE_DEPTH
            || self.expanded_bytes > MAX_EXPANDED_BYTES
        {
            return target.get("type").map(|kind| ("type".to_owned(), kind.clone())).into_iter().collect();
        }
        self.expanded_bytes += target.to_string().len();
        self.expanding.push(reference);
        let node = self.resolve(target, is_root);
        self.expanding.pop();
        node
    }
}

/// Adds the demands of `other` to `node`, whose own keywords win.
fn merge(node: &mut Node, other: Node) {
    for (key, value) in other {
        match (node.get_mut(&key), value) {
            (None, value) => drop(node.insert(key, value)),
            (Some(Value::Object(ours)), Value::Object(theirs)) if key == "properties" => {
                for (name, schema) in theirs {
                    ours.entry(name).or_insert(schema);
                }
            }
            (Some(Value::Array(ours)), Value::Array(mut theirs)) if key == "required" => {
                theirs.retain(|name| !ours.contains(name));
                ours.append(&mut theirs);
            }
            _ => {}
        }
    }
}

/// Replaces a union with one object that has every branch's properties and requires what all of them do.
fn flatten(node: &mut Node) {
    for union in UNIONS {
        let Some(Value::Array(branches)) = node.shift_remove(union) else { continue };
        let mut variants = Vec::<(String, Vec<Value>)>::new();
        let mut required: Option<Vec<Value>> = None;
        for branch in branches {
            let Value::Object(mut branch) = branch else { continue };
            flatten(&mut branch);
            let names = branch.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
            required.get_or_insert_with(|| names.clone()).retain(|name| names.contains(name));
            let Some(Value::Object(properties)) = branch.shift_remove("properties") else { continue };
            for (name, schema) in properties {
                match variants.iter_mut().find(|(known, _)| *known == name) {
                    Some((_, schemas)) if schemas.contains(&schema) => {}
                    Some((_, schemas)) => schemas.push(schema),
                    None => variants.push((name, vec![schema])),
                }
            }
        }
        let properties = variants.into_iter().map(|(name, schemas)| match <[Value; 1]>::try_from(schemas) {
            Ok([schema]) => (name, schema),
            Err(schemas) => (name, json!({"anyOf": schemas})),
        });
        let (properties, required) = (properties.collect(), required.unwrap_or_default().into());
        merge(node, Node::from_iter([("properties".into(), properties), ("required".into(), required)]));
    }
}

/// Gives every node either a `type` or an `anyOf`, and has it require only properties that it defines.
fn add_types(node: &mut Node) {
    if let Some(value) = node.shift_remove("const") {
        node.insert("enum".into(), json!([value]));
    }
    if node.contains_key("properties") && (has_type(node, "object") || !node.contains_key("type")) {
        flatten(node);
    }
    if !node.contains_key("type") && !node.contains_key("anyOf") {
        match implied_types(node)[..] {
            [kind] => node.insert("type".into(), kind.into()),
            ref kinds => {
                node.insert("anyOf".into(), kinds.iter().map(|kind| json!({"type": kind})).collect())
            }
        };
    }
    if let Some(Value::Array(mut branches)) = node.shift_remove("anyOf") {
        let mut shared = node.clone();
        shared.retain(|key, _| !ANNOTATIONS.contains(&&**key));
        node.retain(|key, _| ANNOTATIONS.contains(&&**key));
        for branch in branches.iter_mut().filter_map(Value::as_object_mut) {
            // A branch with its own type needs nothing more, and copies would multiply down nested unions.
            if !branch.contains_key("type") {
                let is_leaf =
                    |key: &String| !matches!(&**key, "properties" | "items" | "additionalProperties");
                merge(branch, shared.clone().into_iter().filter(|(key, _)| is_leaf(key)).collect());
            }
            add_types(branch);
        }
        node.insert("anyOf".into(), branches.into());
        return;
    }
    let properties = node.get("properties").and_then(Value::as_object);
    let names: Vec<Value> = properties.into_iter().flat_map(Map::keys).map(|name| (**name).into()).collect();
    for (key, value) in node.iter_mut() {
        match (&**key, value) {
            ("required", Value::Array(required)) => required.retain(|name| names.contains(name)),
            ("properties", Value::Object(all)) => {
                all.values_mut().filter_map(Value::as_object_mut).for_each(add_types);
            }
            ("items" | "additionalProperties", Value::Object(schema)) => add_types(schema),
            _ => {}
        }
    }
}

fn implied_types(node: &Node) -> Vec<&'static str> {
    let is_allowed = |is_kind: fn(&Value) -> bool| match node.get("enum").and_then(Value::as_array) {
        Some(choices) if !choices.is_empty() => choices.iter().any(is_kind),
        _ => true,
    };
    if node.contains_key("properties") {
        return vec!["object"];
    }
    if node.contains_key("items") {
        return vec!["array"];
    }
    let kinds = [
        ("string", is_allowed(Value::is_string)),
        ("number", is_allowed(Value::is_number)),
        ("boolean", is_allowed(Value::is_boolean)),
        ("object", is_allowed(Value::is_object)),
        ("array", is_allowed(Value::is_array)),
        ("null", is_allowed(Value::is_null)),
    ];
    kinds.into_iter().filter_map(|(kind, is_allowed)| is_allowed.then_some(kind)).collect()
}

fn has_type(node: &Node, kind: &str) -> bool {
    match node.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().any(|one| one == kind),
        one => one.is_some_and(|one| one == kind),
    }
}
