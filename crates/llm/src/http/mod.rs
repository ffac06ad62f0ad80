//! The HTTP exchange that every provider API shares.

mod body;
mod endpoint;
mod pool;
mod retry_after;
mod secrets;
pub(crate) mod sse;

use std::error::Error as _;

use bytes::Bytes;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{RequestBuilder, Url};
use secrecy::ExposeSecret;
use serde::Serialize;

use self::body::Body;
pub use self::endpoint::check_base_url;
pub(crate) use self::endpoint::endpoint;
use self::pool::Pools;
use self::secrets::Secrets;
use crate::{Error, Model};

/// How much of an error response is read.
const ERROR_BODY_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Transport {
    pools: Pools,
}

/// The header in which an API expects its key.
#[derive(PartialEq)]
pub(crate) struct KeyHeader {
    pub(crate) name: HeaderName,
    pub(crate) prefix: &'static str,
}

/// A request, ready to send.
#[derive(PartialEq)]
pub(crate) struct Post {
    url: Url,
    key_header: KeyHeader,
    pub(crate) headers: Vec<(&'static str, &'static str)>,
    json: Bytes,
}

impl Post {
    pub(crate) fn new(url: Url, key_header: KeyHeader, body: &impl Serialize) -> Result<Self, Error> {
        let json = serde_json::to_vec(body)
            .map_err(|error| Error::rejected(format!("the request cannot be written as JSON: {error}")))?;
        Ok(Self { url, key_header, headers: Vec::new(), json: json.into() })
    }
}

/// A successful response whose body is still to be read.
pub(crate) struct Response {
    pub(crate) body: Body,
    pub(crate) is_event_stream: bool,
    /// Every error that comes of reading the body must pass through these.
    pub(crate) secrets: Secrets,
}

impl Transport {
    pub(crate) async fn post(&self, model: &Model, post: &Post) -> Result<Response, Error> {
        let url = &post.url;
        let client = self.pools.client_for(url).await?;
        let headers = headers(model, post)?;
        let secrets = Secrets::of(model, url);
        let request = client.post(url.clone()).body(post.json.clone()).headers(headers);
        match send(request, model, url).await {
            Ok(response) => Ok(Response {
                is_event_stream: is_event_stream(response.headers()),
                body: Body::new(response, model.idle_timeout),
                secrets,
            }),
            Err(error) => Err(secrets.scrub(error)),
        }
    }
}

fn headers(model: &Model, post: &Post) -> Result<HeaderMap, Error> {
    let mut headers = HeaderMap::new();
    headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream, application/json"));
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    for &(name, value) in &post.headers {
        headers.insert(name, HeaderValue::from_static(value));
    }
    let key = model.api_key.as_ref().map_or("", |key| key.expose_secret().trim());
    if !key.is_empty() {
        let value = sensitive(&format!("{}{key}", post.key_header.prefix))
            .ok_or_else(|| Error::rejected("the API key holds a control character"))?;
        headers.insert(&post.key_header.name, value);
    }
    for (name, value) in &model.headers {
        // An invalid name is not quoted: it may be a whole header line, secret included.
        let name = HeaderName::try_from(name)
            .map_err(|_| Error::rejected("the name of a custom header is not a valid HTTP header name"))?;
        let value = sensitive(value.expose_secret().trim())
            .ok_or_else(|| Error::rejected(format!("the header {name} holds a control character")))?;
        headers.insert(name, value);
    }
    Ok(headers)
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

async fn send(request: RequestBuilder, model: &Model, url: &Url) -> Result<reqwest::Response, Error> {
    let response = tokio::time::timeout(model.idle_timeout, request.send())
        .await
        .map_err(|_| body::silence(model.idle_timeout))?
        .map_err(|error| {
            let origin = url.origin().ascii_serialization();
            Error::connection(format!("no answer from {origin}: {}", root_cause(error)))
        })?;
    if response.status().is_success() { Ok(response) } else { Err(refusal(response, model).await) }
}

async fn refusal(response: reqwest::Response, model: &Model) -> Error {
    let status = response.status();
    if status.is_redirection()
        && let Some(target) = redirect_target(&response)
    {
        let message =
            format!("the provider redirects to {target}, which is not followed; check the base URL");
        return Error { status: Some(status.as_u16()), ..Error::rejected(message) };
    }
    let retry_after = retry_after::parse(response.headers(), jiff::Timestamp::now());
    let body = Body::new(response, model.idle_timeout).excerpt(ERROR_BODY_BYTES).await;
    let body = String::from_utf8_lossy(&body);
    let text = if body.trim().is_empty() { status.canonical_reason().unwrap_or_default() } else { &body };
    let error = Error::reported(Some(status.as_u16()), text);
    Error { retry_after: retry_after.or(error.retry_after), ..error }
}

fn redirect_target(response: &reqwest::Response) -> Option<String> {
    let target = response.url().join(response.headers().get(LOCATION)?.to_str().ok()?).ok()?;
    Some(target.origin().ascii_serialization() + target.path())
}

fn is_event_stream(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"text/event-stream"))
}

/// The innermost error says what happened; those around it name layers of the HTTP stack, and the URL.
fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let innermost = std::iter::successors(error.source(), |&cause| cause.source()).last();
    innermost.map_or_else(|| error.to_string(), ToString::to_string)
}
