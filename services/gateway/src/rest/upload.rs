//! A file in a multipart body, passed on to the engine as it arrives.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use axum::{
    extract::{FromRequest, Request},
    http::header::CONTENT_TYPE,
};
use futures_util::{Stream, StreamExt, stream};
use multer::{Field, Multipart};
use myelin_proto::{StoredFile, UploadFileRequest};
use tokio::time::timeout;

use super::extract::{BODY_TIMEOUT, MAX_BODY, broken_off, receive};
use crate::{engine::Engine, error::Error};

const FIELD: &str = "file";

/// A form that has been read up to the start of its file.
pub(super) struct Upload {
    file: Field<'static>,
    form: Multipart<'static>,
    /// Bytes read since the last piece of the file. The parser would hold endless headers in memory.
    other_bytes: Arc<AtomicUsize>,
}

impl<S: Sync> FromRequest<S> for Upload {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self, Error> {
        let (head, body) = request.into_parts();
        let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let Ok(boundary) = multer::parse_boundary(content_type.unwrap_or_default()) else {
            receive(body).await?;
            return Err(Error::invalid(FIELD, "must be sent as multipart/form-data"));
        };
        let other_bytes = Arc::new(AtomicUsize::new(0));
        let counter = other_bytes.clone();
        let pieces = body.into_data_stream().map(move |piece| {
            piece
                .ok()
                .filter(|piece| counter.fetch_add(piece.len(), Relaxed) <= MAX_BODY)
                .ok_or_else(broken_off)
        });
        let mut form = Multipart::new(pieces, boundary);
        while let Some(field) = in_time(form.next_field()).await? {
            if field.name() == Some(FIELD) {
                return Ok(Self { file: field, form, other_bytes });
            }
        }
        Err(Error::invalid(FIELD, "is required"))
    }
}

async fn in_time<T>(read: impl Future<Output = multer::Result<T>>) -> Result<T, Error> {
    timeout(BODY_TIMEOUT, read).await.ok().and_then(Result::ok).ok_or_else(broken_off)
}

impl Upload {
    pub(super) async fn store(self, engine: &Engine) -> Result<StoredFile, Error> {
        let first = UploadFileRequest {
            name: self.file.file_name().filter(|name| !name.is_empty()).unwrap_or(FIELD).to_owned(),
            media_type: self
                .file
                .content_type()
                .map_or("application/octet-stream", |mime| mime.essence_str())
                .to_owned(),
            ..UploadFileRequest::default()
        };
        match engine
            .files()
            .upload_file(stream::iter([first]).chain(self.pieces()))
            .await
            .map_err(Error::from)
        {
            Ok(stored) => Ok(stored.into_inner().file.unwrap_or_default()),
            Err(error) if error.field.as_deref() == Some("complete") => Err(broken_off()),
            Err(error) => Err(error),
        }
    }

    /// If the body fails, this ends without a request that is `complete`, and the engine keeps nothing.
    fn pieces(self) -> impl Stream<Item = UploadFileRequest> {
        stream::unfold(Some(self), |upload| async move {
            let mut upload = upload?;
            if let Some(data) = in_time(upload.file.chunk()).await.ok()? {
                upload.other_bytes.store(0, Relaxed);
                return Some((
                    UploadFileRequest { data: data.into(), ..UploadFileRequest::default() },
                    Some(upload),
                ));
            }
            let Self { file, mut form, .. } = upload;
            drop(file);
            while in_time(form.next_field()).await.ok()?.is_some() {}
            Some((UploadFileRequest { complete: true, ..UploadFileRequest::default() }, None))
        })
    }
}
