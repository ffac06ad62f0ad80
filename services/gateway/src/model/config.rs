//! The settings, whose nested fields the protocol spells in camelCase and the file in snake_case.

use heck::{ToLowerCamelCase, ToSnakeCase};
use serde::{Serialize, Serializer, ser::Error};
use serde_json::{Map, Value};
use utoipa::ToSchema;

/// The settings that are in force and hold no secret.
#[derive(Debug, Clone, Copy, ToSchema)]
#[schema(value_type = Object)]
pub(crate) struct Config<'a>(pub &'a str);

impl Serialize for Config<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut config: Map<String, Value> = serde_json::from_str(self.0).map_err(S::Error::custom)?;
        respell(&mut config, &["models", "hooks"], str::to_lower_camel_case);
        // Clients take its absence for consent, and Myelin sends none.
        config.insert("telemetry".to_owned(), false.into());
        config.serialize(serializer)
    }
}

/// A patch may use either spelling.
pub(crate) fn spell_for_file(patch: &mut Map<String, Value>) {
    respell(patch, &["models", "hooks", "providers"], str::to_snake_case);
}

/// The names of the entries of `collections` are the user's, and stay.
fn respell(config: &mut Map<String, Value>, collections: &[&str], spell: fn(&str) -> String) {
    for (key, value) in config {
        let tables = match value {
            Value::Object(entries) if collections.contains(&key.as_str()) => entries.values_mut().collect(),
            Value::Array(entries) if collections.contains(&key.as_str()) => entries.iter_mut().collect(),
            table if ["thinking", "loop_control"].contains(&key.as_str()) => vec![table],
            _ => continue,
        };
        for table in tables.into_iter().filter_map(Value::as_object_mut) {
            *table = std::mem::take(table).into_iter().map(|(name, value)| (spell(&name), value)).collect();
        }
    }
}
