//! A stored file as a response, whole or in part, and never as a page.

use axum::{
    body::Body,
    http::{HeaderMap, HeaderValue, StatusCode, header::*},
    response::{IntoResponse, Response},
};
use futures_util::{Stream, TryStreamExt};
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
        Self(
            respond(engine, DownloadFileRequest { session_id, file_id, offset: 0, length: None }, asked)
                .await,
        )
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

async fn respond(
    engine: &Engine,
    mut request: DownloadFileRequest,
    asked: &HeaderMap,
) -> Result<Response, Error> {
    // HTTP lets a server send the whole file in place of several ranges, or of one that it cannot read.
    let range =
        asked.get(RANGE).and_then(|range| http_range_header::parse_range_header(range.to_str().ok()?).ok());
    let mut content_range = None;
    if let Some(range) = range.filter(|range| range.ranges.len() == 1) {
        let size = open(engine, DownloadFileRequest { length: Some(0), ..request.clone() }).await?.0.size;
        let Some(range) =
            range.validate(size).ok().and_then(|mut one| one.pop()).filter(|range| *range.start() < size)
        else {
            return Ok((StatusCode::RANGE_NOT_SATISFIABLE, [(CONTENT_RANGE, format!("bytes */{size}"))])
                .into_response());
        };
        let (first, last) = range.into_inner();
        (request.offset, request.length) = (first, Some(last - first + 1));
        content_range = Some([(CONTENT_RANGE, format!("bytes {first}-{last}/{size}"))]);
    }
    let length = request.length;
    let (file, pieces) = open(engine, request).await?;
    let status = if content_range.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let name = utf8_percent_encode(&file.name, NON_ALPHANUMERIC);
    let headers = [
        (CONTENT_TYPE, inert_type(&file.media_type)),
        (CONTENT_LENGTH, length.unwrap_or(file.size).into()),
        (ACCEPT_RANGES, HeaderValue::from_static("bytes")),
        (CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox; default-src 'none'")),
    ];
    let disposition = [(CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}"))];
    Ok((status, headers, disposition, content_range, Body::from_stream(pieces)).into_response())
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
