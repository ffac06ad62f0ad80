//! Actions, which are written `POST <resource>:<action>`.
//!
//! The router cannot match part of a segment, so an action gets one of its own before routing. Each is
//! then a route like any other, with its own role.

use axum::{
    extract::Request,
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};

use super::extract::receive;
use crate::error::Error;

const MARK: &str = "/:";

/// The router's pattern for a route's path. A file's own path may have any number of segments.
pub(super) fn pattern(method: &Method, path: &str) -> String {
    let action = separated(path).filter(|_| method == Method::POST);
    action.unwrap_or_else(|| path.replace("{path}:download", "{*path}"))
}

pub(crate) fn separate_action(request: &mut Request) {
    if request.method() == Method::POST
        && let Some(mut target) = separated(request.uri().path())
    {
        target.extend(request.uri().query().into_iter().flat_map(|query| ["?", query]));
        if let Ok(uri) = target.parse() {
            *request.uri_mut() = uri;
        }
    }
}

/// Splits at the last colon, which a client may have percent-encoded along with the id.
fn separated(path: &str) -> Option<String> {
    let splits = [":", "%3A", "%3a"].into_iter().filter_map(|colon| path.rsplit_once(colon));
    let (resource, action) = splits.max_by_key(|(resource, _)| resource.len())?;
    (!action.contains('/')).then(|| [resource, MARK, action].concat())
}

pub(super) async fn not_found(request: Request) -> Response {
    let (head, body) = request.into_parts();
    match head.uri.path().rsplit_once(MARK) {
        Some((resource, action)) if head.method == Method::POST && resource.starts_with("/api/v1/") => {
            // The body is read so that the connection stays usable.
            let refusal = receive(body).await.err();
            refusal
                .unwrap_or_else(|| Error::unsupported("action", &format!("the action `{action}`")))
                .into_response()
        }
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_colon_of_the_last_segment_starts_an_action() {
        for (path, expected) in [
            ("/s/{id}:abort", "/s/{id}/:abort"),
            ("/s/a:b:abort", "/s/a:b/:abort"),
            ("/s/a%3Ab:abort", "/s/a%3Ab/:abort"),
            ("/s/a:b%3aabort", "/s/a:b/:abort"),
            ("/s/a:b/prompts", "/s/a:b/prompts"),
            ("/s", "/s"),
        ] {
            assert_eq!(pattern(&Method::POST, path), expected);
        }
    }
}
