//! Values that have a JSON form of their own.

use jiff::Timestamp;
use serde::{Serialize, Serializer, ser::Error};
use serde_json::value::RawValue;
use utoipa::ToSchema;

/// An instant, written in ISO 8601 with milliseconds, in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub(crate) struct Time(pub i64);

impl Time {
    /// For a time from outside, such as a file's, which may lie beyond the years that can be written.
    pub(crate) fn nearest(ms: i64) -> Self {
        Self(ms.clamp(0, Timestamp::MAX.as_second() * 1000))
    }

    pub(crate) fn now() -> Self {
        Self(Timestamp::now().as_millisecond())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let instant = Timestamp::from_millisecond(self.0).map_err(S::Error::custom)?;
        serializer.collect_str(&format_args!("{instant:.3}"))
    }
}

/// JSON whose shape belongs to the user or to a tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ToSchema)]
#[schema(value_type = Value)]
pub(crate) struct RawJson<'a>(pub &'a str);

impl Serialize for RawJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(self.0).map_err(S::Error::custom)?.serialize(serializer)
    }
}

/// Protobuf says "absent" with an empty string, where the JSON leaves the field out.
pub(crate) fn non_empty(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_always_has_milliseconds() {
        let times = serde_json::to_string(&[Time(1_700_000_000_000), Time(1_700_000_000_450)]).unwrap();
        assert_eq!(times, r#"["2023-11-14T22:13:20.000Z","2023-11-14T22:13:20.450Z"]"#);
    }

    #[test]
    fn raw_json_is_embedded_as_it_was_written() {
        let text = r#"{"n": 123456789012345678901234567890}"#;
        assert_eq!(serde_json::to_string(&[RawJson(text)]).unwrap(), format!("[{text}]"));
    }
}
