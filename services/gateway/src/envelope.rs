//! The wrapping of every JSON reply.

use std::marker::PhantomData;

use axum::{
    http::{HeaderMap, HeaderValue, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use ulid::Ulid;
use utoipa::ToSchema;

use crate::error::{Code, Error};

tokio::task_local! {
    /// The id of the request that this task is answering.
    pub(crate) static REQUEST_ID: Ulid;
}

/// The client's own id for the request if that is a ULID, and otherwise a new one.
pub(crate) fn request_id(headers: &HeaderMap) -> Ulid {
    let given = headers.get("x-request-id").and_then(|value| value.to_str().ok());
    // A first digit above 7 does not fit in 128 bits, and the parser would drop the excess.
    let given = given.filter(|text| text.starts_with(|first| ('0'..='7').contains(&first)));
    given.and_then(|text| text.parse().ok()).unwrap_or_else(Ulid::generate)
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    code: u32,
    msg: &'a str,
    data: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<[Violation<'a>; 1]>,
    request_id: &'a str,
}

/// A field of the request that is not valid.
#[derive(Serialize, ToSchema)]
pub(crate) struct Violation<'a> {
    /// Dotted, as in `content.0.text`. It is empty for the body as a whole.
    path: &'a str,
    message: &'a str,
}

/// The `data` of a request that came too late. Other failures have none.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub(crate) enum TooLate {
    Answer { resolved: bool },
    Cancellation { cancelled: bool },
}

fn wrap(code: Code, msg: &str, data: impl Serialize, violation: Option<Violation>) -> Response {
    let mut digits = [0; ulid::ULID_LEN];
    let request_id = REQUEST_ID.try_get().unwrap_or_else(|_| Ulid::generate()).array_to_str(&mut digits);
    let envelope = Envelope { code: code as u32, msg, data, details: violation.map(|one| [one]), request_id };
    match serde_json::to_vec(&envelope) {
        Ok(body) => (code.status(), json(body)).into_response(),
        Err(error) => unwritable(error).into_response(),
    }
}

fn unwritable(error: serde_json::Error) -> Error {
    Error::new(Code::Internal, format!("cannot write the reply: {error}"))
}

/// A response of JSON text, with no envelope added.
pub(crate) fn json(body: Vec<u8>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// A reply whose `data` is a `T`, which is how the OpenAPI document learns of it.
///
/// It is written at once and keeps no borrow. As `T` is contravariant here, a handler can declare
/// `Reply<Session<'static>>` and make it from a `Session` that borrows its local variables.
pub(crate) struct Reply<T>(Response, PhantomData<fn(T)>);

impl<T: Serialize> Reply<T> {
    pub(crate) fn new(data: T) -> Self {
        Self::with_code(Code::Success, "success", data)
    }

    pub(crate) fn with_code(code: Code, msg: &str, data: T) -> Self {
        Self(wrap(code, msg, data, None), PhantomData)
    }
}

impl<T> Reply<T> {
    /// `json` must come from a [`Rendered<T>`].
    pub(crate) fn of_json(json: &RawValue) -> Self {
        Self(Reply::new(json).0, PhantomData)
    }
}

/// The `data` of a [`Reply<T>`], for use in more than one.
pub(crate) struct Rendered<T> {
    pub json: Box<RawValue>,
    of: PhantomData<fn(T)>,
}

impl<T: Serialize> Rendered<T> {
    pub(crate) fn new(data: T) -> Result<Self, Error> {
        Ok(Self { json: to_raw_value(&data).map_err(unwritable)?, of: PhantomData })
    }
}

impl<T> IntoResponse for Reply<T> {
    fn into_response(self) -> Response {
        self.0
    }
}

/// A reply with the status 201.
pub(crate) struct Created<T>(pub Reply<T>);

impl<T> IntoResponse for Created<T> {
    fn into_response(self) -> Response {
        (StatusCode::CREATED, self.0).into_response()
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        crate::metrics::note_failure(self.kind);
        if matches!(self.kind, Code::Internal | Code::StorageFailed) {
            tracing::warn!(code = self.code(), error = %self, "a request failed");
        }
        let data = match self.kind {
            Code::AlreadySettled => Some(TooLate::Answer { resolved: false }),
            Code::TaskFinished => Some(TooLate::Cancellation { cancelled: false }),
            _ => None,
        };
        let violation = self.field.as_deref().map(|path| Violation { path, message: &self.message });
        match &violation {
            Some(Violation { path, message }) if self.kind == Code::Invalid && !path.is_empty() => {
                wrap(self.kind, &format!("{path}: {message}"), data, violation)
            }
            _ => wrap(self.kind, &self.message, data, violation),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_ulid_is_echoed() {
        let id_for = |given: &'static str| {
            let header = ("x-request-id".parse().unwrap(), HeaderValue::from_static(given));
            request_id(&HeaderMap::from_iter([header]))
        };
        assert_eq!(id_for("01ARZ3NDEKTSV4RRFFQ69G5FAV").to_string(), "01ARZ3NDEKTSV4RRFFQ69G5FAV");
        for other in ["nope", "81ARZ3NDEKTSV4RRFFQ69G5FAV"] {
            assert_ne!(id_for(other), id_for(other));
        }
    }
}
