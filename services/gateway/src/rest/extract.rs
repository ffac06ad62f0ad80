//! Reads a request's path, query and body, and names the field when one is wrong.

use std::{fmt::Display, time::Duration};

use axum::{
    extract::{self, FromRequest, FromRequestParts, Request, path::ErrorKind, rejection::PathRejection},
    http::request::Parts,
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body as _;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use tokio::time::timeout;

use crate::error::{Code, Error};

const MAX_BODY_MIB: usize = 16;
pub(super) const MAX_BODY: usize = MAX_BODY_MIB << 20;
const MAX_DEPTH: usize = 64;
pub(super) const BODY_TIMEOUT: Duration = Duration::from_secs(120);
/// A parser's complaint quotes the value, which may be of any size.
const MAX_COMPLAINT: usize = 300;

pub(super) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Error> {
        let rejection = match extract::Path::from_request_parts(parts, state).await {
            Ok(extract::Path(value)) => return Ok(Self(value)),
            Err(rejection) => rejection,
        };
        if let PathRejection::FailedToDeserializePathParams(failure) = &rejection
            && let ErrorKind::InvalidUtf8InPathParam { key } = failure.kind()
        {
            return Err(Error::invalid(key, "must be UTF-8"));
        }
        Err(Error::new(Code::Internal, rejection.body_text()))
    }
}

pub(super) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs)).map(Self).map_err(blame)
    }
}

/// A JSON object, whatever the content type says. No body at all counts as `{}`.
pub(super) struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self, Error> {
        parse(&receive(request.into_body()).await?).map(Self)
    }
}

pub(super) async fn receive(body: axum::body::Body) -> Result<bytes::Bytes, Error> {
    let too_large = || Error::new(Code::BodyTooLarge, format!("the body is larger than {MAX_BODY_MIB} MiB"));
    if body.size_hint().lower() > MAX_BODY as u64 {
        return Err(too_large());
    }
    match timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        _ => Err(broken_off()),
    }
}

pub(super) fn broken_off() -> Error {
    Error::new(Code::Malformed, "the body did not arrive whole")
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let not_json =
        |cause: &dyn Display| Error::new(Code::Malformed, format!("the body is not JSON: {cause}"));
    let text = str::from_utf8(body).map_err(|error| not_json(&error))?.trim_start_matches('\u{feff}');
    let text = match text.trim_start().chars().next() {
        None => "{}",
        Some('{') => text,
        Some(_) => return Err(Error::invalid("", "the body must be a JSON object")),
    };
    if is_too_deep(text) {
        return Err(Error::invalid("", format!("the body is nested more than {MAX_DEPTH} deep")));
    }
    let text = &*myelin_json::mend_surrogates(text);
    let mut parser = serde_json::Deserializer::from_str(text);
    let value = serde_path_to_error::deserialize(&mut parser).map_err(|error| {
        // Some values of the wrong type are reported as bad syntax, so the text has the last word.
        match serde_json::from_str::<serde::de::IgnoredAny>(text) {
            Ok(_) => blame(error),
            Err(cause) => not_json(&cause),
        }
    })?;
    parser.end().map_err(|error| not_json(&error))?;
    Ok(value)
}

/// The parser's own limit does not cover what it skips or keeps as text, as it does metadata.
fn is_too_deep(json: &str) -> bool {
    let (mut depth, mut in_string) = (0_usize, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string && depth == MAX_DEPTH => return true,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

fn blame(error: serde_path_to_error::Error<impl Display>) -> Error {
    let segments = error.path().iter().map(|segment| match segment {
        Segment::Seq { index } => index.to_string(),
        named => named.to_string(),
    });
    let mut path: Vec<String> = segments.collect();
    let complaint = error.inner().to_string();
    let mut message = complaint.rsplit_once(" at line ").map_or(&*complaint, |(message, _)| message);
    // An absent field is reported at its parent.
    if let Some(field) = message.strip_prefix("missing field ") {
        path.push(field.trim_matches('`').to_owned());
        message = "is required";
    }
    Error::invalid(path.join("."), &message[..message.floor_char_boundary(MAX_COMPLAINT)])
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;
    use crate::{model::PermissionMode, rest::fields::Text};

    #[derive(Debug, Default, PartialEq, Deserialize)]
    struct Sample {
        mode: Option<PermissionMode>,
        parts: Option<Vec<Part>>,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    struct Part {
        text: Text,
    }

    fn refusal(body: impl AsRef<[u8]>) -> Error {
        parse::<Sample>(body.as_ref()).unwrap_err()
    }

    #[test]
    fn an_empty_body_is_an_empty_object() {
        for body in ["", " \r\n", "\u{feff}{}\r\n", r#"{"unknown": 1, "mode": null}"#] {
            assert_eq!(parse(body.as_bytes()), Ok(Sample::default()), "{body}");
        }
    }

    #[test]
    fn the_field_to_blame_is_named_by_its_path() {
        let second = |part: &str| refusal(format!(r#"{{"parts": [{{"text": "a"}}, {part}]}}"#));
        assert_eq!(second("{}"), Error::invalid("parts.1.text", "is required"));
        assert_eq!(second(r#"{"text": ""}"#), Error::invalid("parts.1.text", "must not be empty"));
        assert_eq!(refusal(r#"{"mode": 7}"#).field.unwrap(), "mode");
        assert!(refusal(format!(r#"{{"mode": "{}"}}"#, "界".repeat(999))).message.len() <= MAX_COMPLAINT);
    }

    #[test]
    fn what_is_not_one_json_object_is_refused() {
        for body in [&b"{\"parts\":["[..], b"{} {}", b"{\"\xff\":1}"] {
            assert_eq!(refusal(body).kind, Code::Malformed);
        }
        assert_eq!(refusal("[null, null]").kind, Code::Invalid);
    }

    #[test]
    fn nesting_is_limited_but_brackets_in_text_are_not() {
        let nested = |depth| format!(r#"{{"a\\": {}{}}}"#, "[".repeat(depth), "]".repeat(depth));
        assert!(!is_too_deep(&nested(MAX_DEPTH - 1)));
        assert_eq!(refusal(nested(MAX_DEPTH)).kind, Code::Invalid);
        assert!(!is_too_deep(&format!(r#"{{"a": "\"{}"}}"#, "[".repeat(1000))));
    }
}
