//! The two bodies of a forwarded request, which hold its place for as long as its stream is open.

use std::{
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{
    body::{Frame, SizeHint},
    rt::Executor,
};
use tokio::sync::OwnedSemaphorePermit;

use crate::transport::Tasks;

pub(crate) type Place = Arc<OwnedSemaphorePermit>;

pub(crate) fn upload(body: Body, place: Place) -> Body {
    Body::new(body.map_err(move |error| {
        let _place = &place;
        error
    }))
}

pub(crate) struct Download {
    pub body: Body,
    pub place: Place,
    pub tasks: Tasks,
}

impl HttpBody for Download {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Download {
    /// hyper resets a stream only once both bodies are gone, and keeps an upload that waits for its window.
    /// A device that ignores the upload ends the stream when its answer has been read.
    fn drop(&mut self) {
        let is_uploading = Arc::strong_count(&self.place) > 1;
        if is_uploading {
            let mut body = mem::take(&mut self.body);
            self.tasks.execute(async move { while let Some(Ok(_)) = body.frame().await {} });
        }
    }
}
