//! The folder of `--web-assets`. This code can reach nothing but its files.

use std::{convert::Infallible, io, path::Path};

use axum::{
    body::{Body, to_bytes},
    extract::Request,
    http::{HeaderValue, StatusCode, Uri, header::*},
    response::{IntoResponse, Response},
};
use myelin_service::Home;
use percent_encoding::percent_decode_str;
use tower::{ServiceExt, service_fn};
use tower_http::{
    CompressionLevel,
    compression::{Compression, DefaultPredicate, Predicate, predicate::NotForContentType},
    services::ServeDir,
};

use crate::{StartError, edge::BasePath};

/// It also keeps a model's Markdown from loading remote images, which could carry data away.
const POLICY: &str = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; \
                      font-src 'self' data:; form-action 'self'; base-uri 'none'; frame-ancestors 'self'";
const FOR_EVER: &str = "public, max-age=31536000, immutable";
const HASH_CHARS: usize = 8;
const MAX_PAGE_BYTES: usize = 16 << 20;
const GZIP_LEVEL: i32 = 3;

pub(crate) struct Folder {
    files: ServeDir,
    base_path: BasePath,
}

impl Folder {
    pub(super) async fn open(folder: &Path, home: &Home, base_path: BasePath) -> Result<Self, StartError> {
        let unusable = |cause: &str| StartError::Flag(format!("--web-assets: {}: {cause}", folder.display()));
        let root =
            tokio::fs::canonicalize(folder).await.map_err(|error: io::Error| unusable(&error.to_string()))?;
        if home.path().starts_with(&root) {
            return Err(unusable("it holds Myelin's home, whose secrets it would publish"));
        }
        if !tokio::fs::metadata(root.join("index.html")).await.is_ok_and(|index| index.is_file()) {
            return Err(unusable("there is no index.html in it"));
        }
        Ok(Self { files: ServeDir::new(root).append_index_html_on_directories(false), base_path })
    }

    pub(super) async fn serve(&self, request: Request) -> Response {
        let find = service_fn(|request| async { Ok::<_, Infallible>(self.find(request).await) });
        let compression = Compression::new(find)
            .quality(CompressionLevel::Precise(GZIP_LEVEL))
            .compress_when(DefaultPredicate::new().and(NotForContentType::const_new("font/woff")));
        let Ok(response) = compression.oneshot(request).await;
        response.map(Body::new)
    }

    async fn find(&self, request: Request) -> Response {
        let (mut head, _) = request.into_parts();
        let path = percent_decode_str(head.uri.path()).decode_utf8_lossy().into_owned();
        // Such as .env and .git, which a build may leave behind.
        if path.contains("/.") {
            return StatusCode::NOT_FOUND.into_response();
        }
        // The bytes that are sent may not be the file's, so offsets into it would mean nothing.
        head.headers.remove(RANGE);
        let fetch = async |head| {
            let Ok(response) = self.files.clone().oneshot(Request::from_parts(head, Body::empty())).await;
            response.map(Body::new)
        };
        let mut response = fetch(head.clone()).await;
        if response.status() == StatusCode::NOT_FOUND && Path::new(&path).extension().is_none() {
            head.uri = Uri::from_static("/index.html");
            response = fetch(head).await;
        }
        if !matches!(response.status(), StatusCode::OK | StatusCode::NOT_MODIFIED) {
            return response;
        }
        let headers = response.headers_mut();
        headers.remove(ACCEPT_RANGES);
        headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
        headers.insert(
            CACHE_CONTROL,
            HeaderValue::from_static(if is_hashed(&path) { FOR_EVER } else { "no-cache" }),
        );
        // One tag stands for the file in every encoding, which only a weak one may.
        let weak = headers.get(ETAG).and_then(|tag| {
            HeaderValue::try_from(format!("W/{}", tag.to_str().ok()?.trim_start_matches("W/"))).ok()
        });
        headers.extend(weak.map(|tag| (ETAG, tag)));
        self.relink(response).await
    }

    async fn relink(&self, response: Response) -> Response {
        let is_page = response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        if !is_page || self.base_path.is_empty() {
            return response;
        }
        let (mut head, body) = response.into_parts();
        head.headers.remove(CONTENT_LENGTH);
        match to_bytes(body, MAX_PAGE_BYTES).await {
            Ok(page) => {
                Response::from_parts(head, self.base_path.relink(&String::from_utf8_lossy(&page)).into())
            }
            Err(error) => {
                tracing::warn!(%error, "cannot read a page of --web-assets");
                StatusCode::INTERNAL_SERVER_ERROR.into_response()
            }
        }
    }
}

/// Whether a bundler named the file after its contents, as in `/assets/index-Bq3x_A9f.js`. A hash that looks
/// like a word is missed, which only costs a revalidation.
fn is_hashed(path: &str) -> bool {
    let stem = path.strip_prefix("/assets/").and_then(|name| name.rsplit_once('.')).map(|(stem, _)| stem);
    let tail = stem.and_then(|stem| stem.as_bytes().last_chunk::<{ HASH_CHARS + 1 }>());
    let Some([b'-', hash @ ..]) = tail else { return false };
    hash.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
        && hash[1..].iter().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_with_a_hash_is_kept_for_ever() {
        for hashed in ["/assets/index-Bq3x_A9f.js", "/assets/fonts/a.b--dAouBbj.woff2"] {
            assert!(is_hashed(hashed), "{hashed}");
        }
        for plain in
            ["/index-Bq3x_A9f.js", "/assets/app.js", "/assets/my-settings.js", "/assets/Inter-SemiBold"]
        {
            assert!(!is_hashed(plain), "{plain}");
        }
    }
}
