//! A file as a response, whole or in part, and never as a page.

use axum::{
    body::Body,
    http::{HeaderMap, HeaderValue, StatusCode, header::*},
    response::{IntoResponse, Response},
};
use futures_util::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use myelin_proto::{DownloadFileRequest, StoredFile, download_file_response::Kind};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    engine::Engine,
    error::{Code, Error},
};

/// Unlike other replies, it reports a failure in its HTTP status too, so that nobody saves one as the file.
pub(super) struct Download(Result<Response, Error>);

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        self.0.unwrap_or_else(|error| {
            let status = match error.kind {
                Code::FileNotFound => StatusCode::NOT_FOUND,
                Code::Internal | Code::StorageFailed => StatusCode::INTERNAL_SERVER_ERROR,
                other => other.status(),
            };
            (status, error).into_response()
        })
    }
}

impl Download {
    /// Without a session, the file is an upload.
    pub(super) async fn of(
        engine: &Engine,
        session_id: Option<String>,
        file_id: String,
        asked: &HeaderMap,
    ) -> Self {
        Self::from_source(&Stored { engine, session_id, file_id }, asked).await
    }

    pub(super) async fn from_source(source: &impl Source, asked: &HeaderMap) -> Self {
        Self(respond(source, asked).await)
    }
}

impl From<Error> for Download {
    fn from(error: Error) -> Self {
        Self(Err(error))
    }
}

pub(super) type Pieces = BoxStream<'static, Result<Vec<u8>, tonic::Status>>;

pub(super) struct Description {
    pub name: String,
    pub media_type: String,
    pub size: u64,
    /// Of a file that can change.
    pub version: Option<String>,
}

/// A file that the engine can send.
pub(super) trait Source {
    async fn open(&self, offset: u64, length: Option<u64>) -> Result<(Description, Pieces), Error>;
}

struct Stored<'a> {
    engine: &'a Engine,
    session_id: Option<String>,
    file_id: String,
}

impl Source for Stored<'_> {
    async fn open(&self, offset: u64, length: Option<u64>) -> Result<(Description, Pieces), Error> {
        let (session_id, file_id) = (self.session_id.clone(), self.file_id.clone());
        let (StoredFile { name, media_type, size, .. }, pieces) =
            open(self.engine, DownloadFileRequest { session_id, file_id, offset, length }).await?;
        Ok((Description { name, media_type, size, version: None }, pieces.boxed()))
    }
}

/// The file's description, and the bytes that the request names.
pub(super) async fn open(
    engine: &Engine,
    request: DownloadFileRequest,
) -> Result<(StoredFile, impl Stream<Item = Result<Vec<u8>, tonic::Status>> + use<>), Error> {
    let mut responses = engine.files().download_file(request).await?.into_inner();
    let Some(Kind::File(file)) = responses.message().await?.and_then(|first| first.kind) else {
        return Err(Error::new(Code::Internal, "the engine did not describe the file"));
    };
    let pieces = responses.map_ok(|response| match response.kind {
        Some(Kind::Data(bytes)) => bytes,
        Some(Kind::File(_)) | None => Vec::new(),
    });
    Ok((file, pieces))
}

async fn respond(source: &impl Source, asked: &HeaderMap) -> Result<Response, Error> {
    let header = |name| asked.get(name).and_then(|value| value.to_str().ok());
    // HTTP lets a server send the whole file in place of several ranges, or of one that it cannot read.
    let range = header(RANGE).and_then(|range| http_range_header::parse_range_header(range).ok());
    let range = range.filter(|range| range.ranges.len() == 1);
    if range.is_some() || header(IF_NONE_MATCH).is_some() {
        let (file, _) = source.open(0, Some(0)).await?;
        let (size, etag) = (file.size, file.etag());
        if let Some(etag) =
            etag.as_deref().filter(|etag| header(IF_NONE_MATCH).is_some_and(|held| lists(held, etag)))
        {
            return Ok((StatusCode::NOT_MODIFIED, [(ETAG, etag)]).into_response());
        }
        if let Some(range) =
            range.filter(|_| header(IF_RANGE).is_none_or(|held| Some(held) == etag.as_deref()))
        {
            let range = range.validate(size).ok().and_then(|mut one| one.pop());
            let Some((first, last)) =
                range.map(|range| range.into_inner()).filter(|(first, _)| *first < size)
            else {
                let whole = [(CONTENT_RANGE, format!("bytes */{size}"))];
                return Ok((StatusCode::RANGE_NOT_SATISFIABLE, whole).into_response());
            };
            let (file, pieces) = source.open(first, Some(last - first + 1)).await?;
            // A file that has changed meanwhile is sent whole.
            if file.etag() == etag {
                let part = [(CONTENT_RANGE, format!("bytes {first}-{last}/{size}"))];
                return Ok(
                    (StatusCode::PARTIAL_CONTENT, part, file.send(last - first + 1, pieces)).into_response()
                );
            }
        }
    }
    let (file, pieces) = source.open(0, None).await?;
    Ok(file.send(file.size, pieces))
}

/// Whether `If-None-Match` names the tag. A proxy that compresses marks tags as weak.
fn lists(held: &str, etag: &str) -> bool {
    held.split(',').map(str::trim).any(|tag| tag == "*" || tag.trim_start_matches("W/") == etag)
}

impl Description {
    fn etag(&self) -> Option<String> {
        self.version.as_ref().map(|version| format!("\"{version}\""))
    }

    fn send(&self, length: u64, pieces: Pieces) -> Response {
        let name = utf8_percent_encode(&self.name, NON_ALPHANUMERIC);
        let headers = [
            (CONTENT_TYPE, inert_type(&self.media_type)),
            (CONTENT_LENGTH, length.into()),
            (ACCEPT_RANGES, HeaderValue::from_static("bytes")),
            (CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox; default-src 'none'")),
        ];
        let disposition = [(CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}"))];
        (headers, disposition, self.etag().map(|etag| [(ETAG, etag)]), Body::from_stream(pieces))
            .into_response()
    }
}

/// A client that turns the file into a blob drops every header but this, so only types without scripts pass.
fn inert_type(media_type: &str) -> HeaderValue {
    let is_inert = match media_type.split_once('/') {
        Some(("image" | "video" | "audio", subtype)) => {
            subtype.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        }
        _ => ["text/plain", "application/json", "application/pdf"].contains(&media_type),
    };
    let kept = HeaderValue::from_str(media_type).ok().filter(|_| is_inert);
    kept.unwrap_or(HeaderValue::from_static("application/octet-stream"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_type_that_can_hold_a_script_is_served() {
        for kept in ["image/png", "video/x-matroska", "text/plain"] {
            assert_eq!(inert_type(kept), kept);
        }
        for other in ["text/html", "image/svg+xml", "text/javascript", "image/png,text/html", "text/xml", ""]
        {
            assert_eq!(inert_type(other), "application/octet-stream", "{other}");
        }
    }
}
