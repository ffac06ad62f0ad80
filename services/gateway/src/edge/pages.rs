//! Hosts a web UI: the built-in console, or the one of `--web-assets`. Its files need no credential.

mod folder;

use std::path::Path;

use axum::{
    body::{Body, Bytes},
    extract::Request,
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Response},
};
use myelin_service::Home;
use percent_encoding::percent_decode_str;

use self::folder::Folder;
use super::BasePath;
use crate::StartError;

pub(crate) enum Pages {
    /// Gives the response for a path, if there is such a file.
    Embedded(fn(&str, &HeaderMap) -> Option<Response<Bytes>>),
    Folder(Box<Folder>),
}

impl Pages {
    pub(crate) async fn open(folder: &Path, home: &Home, base_path: BasePath) -> Result<Self, StartError> {
        Ok(Self::Folder(Box::new(Folder::open(folder, home, base_path).await?)))
    }

    /// Whatever may mean the API, however it is spelt, is left to the router and its gate.
    pub(super) fn wants(request: &Request) -> bool {
        let path = percent_decode_str(request.uri().path()).decode_utf8_lossy();
        let first = path.split('/').find(|segment| !segment.is_empty());
        matches!(*request.method(), Method::GET | Method::HEAD)
            && !matches!(first, Some("api" | "openapi.json" | "asyncapi.json"))
    }

    pub(super) async fn serve(&self, request: Request) -> Response {
        match self {
            Self::Embedded(respond) => match respond(request.uri().path(), request.headers()) {
                Some(file) => file.map(Body::from),
                None => StatusCode::NOT_FOUND.into_response(),
            },
            Self::Folder(folder) => folder.serve(request).await,
        }
    }
}
