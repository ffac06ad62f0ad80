//! Small pieces for reading and writing providers' JSON without copying it.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Error;

/// A string that is copied only if it has escapes. Directly inside an `Option`, a `Cow` always is.
#[derive(Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub(crate) Cow<'a, str>);

/// The string, with null and absence read as empty.
pub(crate) fn text<'a>(field: &'a Option<Text<'_>>) -> &'a str {
    field.as_ref().map_or("", |text| &text.0)
}

pub(crate) fn non_empty(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

/// Reads a value that an answer is good without, such as its usage.
pub(crate) fn if_readable<'a, T: Deserialize<'a>>(json: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(json?.get()).ok()
}

/// Skipping the chunk would silently lose part of the answer.
pub(crate) fn garbled(error: serde_json::Error) -> Error {
    Error::connection(format!("the reply holds a chunk that cannot be read: {error}"))
}

pub(crate) fn is_false(value: &bool) -> bool {
    !value
}
