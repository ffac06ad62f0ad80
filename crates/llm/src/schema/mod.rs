//! Tool schemas in the form that a provider takes. One schema that it refuses would fail every request.
//!
//! A rewritten schema may allow more than the original, never less: the tool checks its own arguments.

mod rewrite;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::{RawValue, to_raw_value};

/// How much of JSON Schema a provider understands below the root, which must be a plain object for all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Support {
    /// OpenAI and Anthropic.
    Full,
    /// Moonshot and Gemini: no references, and each node has either a `type` or an `anyOf`.
    Basic,
}

/// An ordinary schema is passed on as it is.
pub(crate) fn adapt(schema: &RawValue, support: Support) -> Cow<'_, RawValue> {
    let is_ordinary = serde_json::from_str::<Outline<'_>>(schema.get()).is_ok_and(|root| {
        root.kind == Kind::One("object") && root.properties.is_some() && root.is_ordinary()
    });
    if is_ordinary {
        return Cow::Borrowed(schema);
    }
    let original = serde_json::from_str(schema.get()).unwrap_or_default();
    to_raw_value(&rewrite::root(&original, support)).map_or(Cow::Borrowed(schema), Cow::Owned)
}

/// The keywords that every provider takes. A schema with any other does not parse as this.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[expect(dead_code, reason = "most fields only name a keyword as allowed")]
struct Outline<'a> {
    #[serde(rename = "type", borrow)]
    kind: Kind<'a>,
    properties: Option<BTreeMap<&'a str, Outline<'a>>>,
    #[serde(default)]
    required: Vec<&'a str>,
    items: Option<Box<Outline<'a>>>,
    additional_properties: Option<bool>,
    #[serde(rename = "enum")]
    choices: Option<IgnoredAny>,
    title: Option<IgnoredAny>,
    description: Option<IgnoredAny>,
    default: Option<IgnoredAny>,
    format: Option<IgnoredAny>,
    pattern: Option<IgnoredAny>,
    minimum: Option<IgnoredAny>,
    maximum: Option<IgnoredAny>,
    min_length: Option<IgnoredAny>,
    max_length: Option<IgnoredAny>,
    min_items: Option<IgnoredAny>,
    max_items: Option<IgnoredAny>,
}

#[derive(Deserialize, PartialEq)]
#[serde(untagged)]
enum Kind<'a> {
    One(&'a str),
    Several(Vec<&'a str>),
}

impl Outline<'_> {
    fn is_ordinary(&self) -> bool {
        let is_array = match &self.kind {
            Kind::One(kind) => *kind == "array",
            Kind::Several(kinds) => kinds.contains(&"array"),
        };
        let is_defined = |name| self.properties.as_ref().is_some_and(|all| all.contains_key(name));
        self.items.as_ref().map_or(!is_array, |items| items.is_ordinary())
            && !(self.properties.is_some() && self.choices.is_some())
            && self.required.iter().all(is_defined)
            && self.properties.iter().flat_map(BTreeMap::values).all(Self::is_ordinary)
    }
}
