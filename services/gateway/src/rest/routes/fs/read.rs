//! A file's contents, inside a reply or as a download.

use axum::http::HeaderMap;
use base64::{Engine as _, prelude::BASE64_STANDARD};
use futures_util::{StreamExt, TryStreamExt};
use myelin_proto::{OpenedFile, ReadHostPathRequest, ReadPathRequest, file_piece};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{OnePath, name_of};
use crate::{
    access::{Caller, Need},
    engine::Engine,
    envelope::Reply,
    error::{Code, Error},
    rest::{
        download::{Description, Download, Pieces, Source},
        extract::{Body, Path, Query},
        fields::Text,
        route::{Outcome, Route},
    },
};

const DEFAULT_LENGTH: u64 = 1 << 20;
const MAX_LENGTH: u64 = 10 << 20;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::post("/api/v1/sessions/{session_id}/fs:read", read)
            .needs(Need::Operator)
            .summary("Read a file, or part of one"),
        Route::get("/api/v1/sessions/{session_id}/fs/{path}:download", download)
            .needs(Need::Operator)
            .summary("Download a file of the workspace"),
        Route::get("/api/v1/fs:content", download_any)
            .needs(Need::Admin)
            .summary("Download a file by its absolute path"),
    ]
}

/// Without a session, the path is absolute.
struct EngineFile<'a> {
    engine: &'a Engine,
    session_id: Option<String>,
    path: String,
}

impl EngineFile<'_> {
    async fn read(&self, offset: u64, length: Option<u64>) -> Result<(OpenedFile, Pieces), Error> {
        let path = self.path.clone();
        let pieces = match self.session_id.clone() {
            Some(session_id) => {
                let read = self
                    .engine
                    .project()
                    .read_path(ReadPathRequest { session_id, path, offset, length })
                    .await?;
                read.into_inner().map_ok(|response| response.piece).boxed()
            }
            None => {
                let read =
                    self.engine.host().read_host_path(ReadHostPathRequest { path, offset, length }).await?;
                read.into_inner().map_ok(|response| response.piece).boxed()
            }
        };
        let mut pieces = pieces.map_ok(|piece| piece.and_then(|piece| piece.kind));
        let Some(Some(file_piece::Kind::File(file))) = pieces.try_next().await? else {
            return Err(Error::new(Code::Internal, "the engine did not describe the file"));
        };
        let bytes = pieces.map_ok(|kind| match kind {
            Some(file_piece::Kind::Data(bytes)) => bytes,
            Some(file_piece::Kind::File(_)) | None => Vec::new(),
        });
        Ok((file, bytes.boxed()))
    }
}

impl Source for EngineFile<'_> {
    async fn open(&self, offset: u64, length: Option<u64>) -> Result<(Description, Pieces), Error> {
        let (OpenedFile { entry, is_binary }, pieces) = self.read(offset, length).await?;
        let entry = entry.unwrap_or_default();
        let (name, media_type) = (name_of(&self.path), media_type(&entry.path, is_binary).to_owned());
        Ok((Description { name, media_type, size: entry.size, version: Some(entry.version) }, pieces))
    }
}

fn media_type(path: &str, is_binary: bool) -> &'static str {
    // Source code shares extensions with media, as TypeScript does with a kind of video.
    let fits = |guess: &&str| is_binary || !(guess.starts_with("video/") || guess.starts_with("audio/"));
    let unknown = if is_binary { "application/octet-stream" } else { "text/plain" };
    mime_guess::from_path(path).first_raw().filter(fits).unwrap_or(unknown)
}

async fn download(
    caller: Caller,
    Path((session_id, tail)): Path<(String, String)>,
    headers: HeaderMap,
) -> Download {
    let Some(path) = tail.strip_suffix(":download") else {
        return Error::invalid("path", "must be followed by `:download`").into();
    };
    let file = EngineFile { engine: &caller.engine, session_id: Some(session_id), path: path.to_owned() };
    Download::from_source(&file, &headers).await
}

async fn download_any(caller: Caller, Query(one): Query<OnePath>, headers: HeaderMap) -> Download {
    Download::from_source(
        &EngineFile { engine: &caller.engine, session_id: None, path: one.path.into() },
        &headers,
    )
    .await
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = fs::Encoding)]
enum Encoding {
    /// Only in a request: UTF-8 where that loses nothing.
    Auto,
    #[serde(rename = "utf-8")]
    Utf8,
    Base64,
}

#[derive(Deserialize, ToSchema)]
#[schema(as = fs::ReadRequest)]
struct ReadRequest {
    path: Text,
    /// In bytes.
    offset: Option<u64>,
    /// In bytes, at most 10 MiB. The default is 1 MiB.
    length: Option<u64>,
    encoding: Option<Encoding>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::Contents)]
struct Contents {
    path: String,
    content: String,
    encoding: Encoding,
    /// Of the whole file.
    size: u64,
    /// The file goes on after `content`.
    truncated: bool,
    etag: String,
    mime: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line_count: Option<usize>,
    is_binary: bool,
}

async fn read(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(request): Body<ReadRequest>,
) -> Outcome<Contents> {
    let (offset, length) = (request.offset.unwrap_or(0), request.length.unwrap_or(DEFAULT_LENGTH));
    if !(1..=MAX_LENGTH).contains(&length) {
        return Err(Error::invalid("length", format!("must be from 1 to {MAX_LENGTH}")));
    }
    let file = EngineFile { engine: &caller.engine, session_id: Some(session_id), path: request.path.into() };
    let (OpenedFile { entry, is_binary }, pieces) = file.read(offset, Some(length)).await?;
    let (entry, bytes) = (entry.unwrap_or_default(), pieces.try_concat().await?);
    let truncated = offset.saturating_add(length) < entry.size;
    let text = match (request.encoding.unwrap_or(Encoding::Auto), is_binary) {
        (Encoding::Utf8, true) => {
            return Err(Error::new(Code::FileIsBinary, format!("{}: it is not UTF-8 text", file.path)));
        }
        (Encoding::Base64, _) | (Encoding::Auto, true) => None,
        (Encoding::Auto, false) => whole_characters(&bytes, truncated).map(str::to_owned),
        (Encoding::Utf8, false) => Some(
            whole_characters(&bytes, truncated)
                .map_or_else(|| String::from_utf8_lossy(&bytes), Into::into)
                .into_owned(),
        ),
    };
    Ok(Reply::new(Contents {
        encoding: if text.is_some() { Encoding::Utf8 } else { Encoding::Base64 },
        line_count: text.as_ref().map(|text| text.lines().count()),
        content: text.unwrap_or_else(|| BASE64_STANDARD.encode(&bytes)),
        size: entry.size,
        truncated,
        etag: entry.version,
        mime: media_type(&entry.path, is_binary),
        is_binary,
        path: file.path,
    }))
}

/// The bytes as text, less a last character that the cut has split. `None` if they are no text.
fn whole_characters(bytes: &[u8], is_cut: bool) -> Option<&str> {
    match str::from_utf8(bytes) {
        Err(error) if is_cut && error.error_len().is_none() && error.valid_up_to() > 0 => {
            str::from_utf8(&bytes[..error.valid_up_to()]).ok()
        }
        decoded => decoded.ok(),
    }
}
