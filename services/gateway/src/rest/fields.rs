//! Kinds of field that several requests have, each with its check.

use std::collections::BTreeMap;

use myelin_proto::{MAIN_AGENT, SettingsPatch};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{error::Error, model::PermissionMode};

/// A string that is not empty.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(as = NonEmptyString)]
pub(super) struct Text(String);

impl TryFrom<String> for Text {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.is_empty() { Err("must not be empty") } else { Ok(Self(text)) }
    }
}

impl From<Text> for String {
    fn from(Text(text): Text) -> Self {
        text
    }
}

/// `main`, or a subagent's id.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub(super) struct AgentId(pub String);

impl Default for AgentId {
    fn default() -> Self {
        Self(MAIN_AGENT.to_owned())
    }
}

impl TryFrom<String> for AgentId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if plain && id.len() <= 128 && !["", ".", ".."].contains(&id.as_str()) {
            Ok(Self(id))
        } else {
            Err("must be an id of 1 to 128 letters, digits, dots, hyphens and underscores")
        }
    }
}

/// An object of the client's own, whose values are kept as they were written.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[schema(value_type = Object)]
pub(super) struct Metadata(BTreeMap<String, Box<RawValue>>);

impl Metadata {
    /// Takes out the one key of a session's metadata that is the server's.
    pub(super) fn take_cwd(&mut self) -> Result<Option<String>, Error> {
        let Some(cwd) = self.0.remove("cwd") else { return Ok(None) };
        let cwd: Option<Text> = serde_json::from_str(cwd.get())
            .map_err(|_| Error::invalid("metadata.cwd", "must be the path of a folder"))?;
        Ok(cwd.map(String::from))
    }

    pub(super) fn into_json(self) -> Option<String> {
        serde_json::to_string(&self.0).ok().filter(|_| !self.0.is_empty())
    }
}

/// What is absent stays as it is.
pub(super) fn settings(
    model: Option<String>,
    thinking: Option<Text>,
    mode: Option<PermissionMode>,
    plan_mode: Option<bool>,
) -> SettingsPatch {
    SettingsPatch {
        // A session without a model shows an empty one, which clients send back.
        model: model.filter(|model| !model.is_empty()),
        thinking: thinking.map(String::from),
        permission_mode: mode.map(myelin_proto::PermissionMode::from).unwrap_or_default().into(),
        plan_mode,
        disabled_tools: None,
    }
}

/// A switch for a feature that Myelin lacks. Only `null`, `false` and empty values are accepted.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(from = "Box<RawValue>")]
#[schema(value_type = Value)]
pub(super) struct Unsupported(bool);

impl From<Box<RawValue>> for Unsupported {
    fn from(value: Box<RawValue>) -> Self {
        let text = value.get();
        let is_empty = text.starts_with(['[', '{']) && matches!(text[1..].trim(), "]" | "}");
        Self(!(is_empty || ["false", r#""""#].contains(&text)))
    }
}

/// Fails on the first switch that is on. Each comes with its field's path and its feature's name.
pub(super) fn refuse<const N: usize>(switches: [(Option<Unsupported>, &str, &str); N]) -> Result<(), Error> {
    match switches.into_iter().find(|(switch, ..)| matches!(switch, Some(Unsupported(true)))) {
        Some((_, field, feature)) => Err(Error::unsupported(field, feature)),
        None => Ok(()),
    }
}

pub(super) fn page_size(given: Option<u32>, most: u32) -> Result<Option<u32>, Error> {
    match given {
        Some(size) if !(1..=most).contains(&size) => {
            Err(Error::invalid("page_size", format!("must be from 1 to {most}")))
        }
        _ => Ok(given),
    }
}

/// Refuses a request that has both of two named cursors.
pub(super) fn one_cursor(first: (&str, &Option<Text>), second: (&str, &Option<Text>)) -> Result<(), Error> {
    if first.1.is_some() && second.1.is_some() {
        return Err(Error::invalid(first.0, format!("cannot be given with {}", second.0)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_feature_may_be_switched_off_but_not_on() {
        let accepted = |json| refuse([(serde_json::from_str(json).unwrap(), "field", "it")]).is_ok();
        assert_eq!(["null", "false", r#""""#, "[]", "[ \n]"].map(accepted), [true; 5]);
        assert_eq!(["true", r#"" ""#, "[[]]", r#"["a"]"#].map(accepted), [false; 4]);
    }

    #[test]
    fn an_agent_id_cannot_be_a_path() {
        let accepted = |id: &str| AgentId::try_from(id.to_owned()).is_ok();
        assert_eq!(["main", "agent-0"].map(accepted), [true; 2]);
        assert_eq!(["", "..", "a/b", &"a".repeat(129)].map(accepted), [false; 4]);
    }
}
