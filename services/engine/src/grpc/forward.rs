//! Passing a call to the engine that owns its session. No method knows of this.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use http::{HeaderValue, Request, Response, request::Parts};
use http_body::Frame;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use myelin_proto::{ApiError, ErrorReason};
use myelin_service::{Failure, grpc::serve_with};
use parking_lot::Mutex;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, MethodDescriptor};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tonic::{Status, body::Body, service::Routes};

use crate::{
    cluster::{Cluster, Place},
    engine::Engine,
    limits, storage_failed,
};

/// On a request, it must not be passed on again. On a response, the call was not run for that reason.
const FORWARDED: &str = "myelin-forwarded";
/// How long a call waits for its session to have an owner that answers. It outlasts a lease.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(50);
/// A gRPC message follows a flag and its length.
const PREFIX: usize = 5;

/// These name a session but only read the store or the shared volume, which any engine can.
const SERVED_ANYWHERE: [&str; 6] =
    ["CreateSession", "GetSession", "ListEvents", "FileService", "ProjectService", "WorkspaceService"];

/// By path.
static BOUND_TO_OWNER: LazyLock<HashMap<String, MethodDescriptor>> = LazyLock::new(|| {
    let pool = DescriptorPool::decode(myelin_proto::DESCRIPTORS).unwrap_or_default();
    let methods = pool.services().flat_map(|service| Vec::from_iter(service.methods()));
    let bound = methods.filter(|method| {
        let names = [method.name(), method.parent_service().name()];
        names_a_session(&method.input()) && !names.iter().any(|name| SERVED_ANYWHERE.contains(name))
    });
    bound
        .map(|method| (format!("/{}/{}", method.parent_service().full_name(), method.name()), method))
        .collect()
});

fn names_a_session(request: &MessageDescriptor) -> bool {
    ["session_id", "offer"].iter().any(|name| request.get_field_by_name(name).is_some())
}

fn session_of(request: &DynamicMessage) -> Option<String> {
    match request.get_field_by_name("offer") {
        Some(offer) => session_of(offer.as_message()?),
        None => Some(request.get_field_by_name("session_id")?.as_str()?.to_owned()),
    }
}

/// A call whose first message has been read.
struct Call {
    head: Parts,
    start: Bytes,
    /// Of a call that streams its requests. Whoever first reads past `start` takes it.
    rest: Option<Arc<Mutex<Option<Body>>>>,
}

impl Call {
    /// Gives the session's id too, unless the message is one that the method will refuse.
    async fn read(
        request: Request<Body>,
        method: &MethodDescriptor,
    ) -> Result<(Self, Option<String>), Status> {
        let ((head, mut body), mut start) = (request.into_parts(), BytesMut::new());
        let end = loop {
            let length =
                start.get(1..PREFIX).and_then(|length| length.try_into().ok()).map(u32::from_be_bytes);
            match length.map(|length| PREFIX + length as usize) {
                Some(end) if end <= start.len() || end > PREFIX + limits::REQUEST_BYTES => break end,
                _ => {}
            }
            let Some(frame) = body.frame().await.transpose()? else { break 0 };
            start.extend(frame.into_data().ok());
        };
        let start = start.freeze();
        let message =
            start.get(PREFIX..end).and_then(|bytes| DynamicMessage::decode(method.input(), bytes).ok());
        let rest = method.is_client_streaming().then(|| Arc::new(Mutex::new(Some(body))));
        Ok((Self { head, start, rest }, message.as_ref().and_then(session_of)))
    }

    /// No earlier request has, or can still take, a part of it.
    fn can_be_sent(&self) -> bool {
        self.rest.as_ref().is_none_or(|rest| Arc::strong_count(rest) == 1 && rest.lock().is_some())
    }

    fn request(&self) -> Request<Body> {
        let body = match self.rest.clone() {
            None => Body::new(Full::new(self.start.clone())),
            Some(rest) => {
                let rest =
                    stream::once(async move { BodyStream::new(rest.lock().take().unwrap_or_default()) });
                let start = stream::iter([Ok(Frame::data(self.start.clone()))]);
                Body::new(StreamBody::new(start.chain(rest.flatten())))
            }
        };
        Request::from_parts(self.head.clone(), body)
    }
}

fn unavailable(why: &str) -> Status {
    ApiError::new(ErrorReason::Unavailable, format!("the engine that has the session {why}")).into()
}

pub(super) async fn dispatch(
    engine: &Engine,
    cluster: &Cluster,
    request: Request<Body>,
    own: Routes,
) -> Result<Response<Body>, Status> {
    let Some(method) = BOUND_TO_OWNER.get(request.uri().path()) else {
        return Ok(serve_with(own, request).await);
    };
    let (mut call, session_id) = Call::read(request, method).await?;
    let Some(session_id) = session_id else { return Ok(serve_with(own, call.request()).await) };
    let was_forwarded = call.head.headers.insert(FORWARDED, HeaderValue::from_static("1")).is_some();
    let (deadline, mut may_share) = (Instant::now() + PATIENCE, !was_forwarded);
    while call.can_be_sent() && Instant::now() < deadline {
        let address = match cluster.ownership.place(&session_id, may_share).await.map_err(storage_failed)? {
            Place::Elsewhere(address) => address,
            _claim => return Ok(serve_with(own, call.request()).await),
        };
        if was_forwarded {
            let mut refusal = unavailable("has changed; try again").into_http();
            refusal.headers_mut().insert(FORWARDED, HeaderValue::from_static("1"));
            return Ok(refusal);
        }
        let link = cluster.link_to(&address).map_err(|_| unavailable("has no address"))?;
        match link.send(call.request()).await {
            Ok(response) if !response.headers().contains_key(FORWARDED) => {
                return Ok(relay(response, engine.stopping.clone()));
            }
            Err(Failure::Broken(cause)) => return Err(unavailable(&format!("went away: {cause}"))),
            Ok(_) | Err(Failure::Absent) => may_share = false,
        }
        sleep(RETRY).await;
    }
    Err(unavailable("does not answer; try again"))
}

/// A stream that is cut, at either engine, ends with a status that tells its reader to try again.
fn relay(response: Response<Body>, stopping: CancellationToken) -> Response<Body> {
    if response.headers().contains_key(Status::GRPC_STATUS) {
        return response;
    }
    response.map(|body| {
        let frames = stream::unfold(Some((body, stopping)), |state| async {
            let (mut body, stopping) = state?;
            let frame = match stopping.run_until_cancelled(body.frame()).await {
                Some(Some(Ok(frame))) => frame,
                _ => {
                    let mut trailers = http::HeaderMap::new();
                    unavailable("went away; try again").add_header(&mut trailers).ok()?;
                    Frame::trailers(trailers)
                }
            };
            let next = frame.is_data().then_some((body, stopping));
            Some((Ok::<_, Status>(frame), next))
        });
        Body::new(StreamBody::new(frames))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_needs_a_session_in_memory_goes_to_its_owner() {
        let is_bound = |method: &str| BOUND_TO_OWNER.contains_key(&format!("/myelin.v1.{method}"));
        for method in ["SessionService/WatchSession", "LendingService/Lend", "TerminalService/WriteTerminal"]
        {
            assert!(is_bound(method), "{method}");
        }
        for method in ["SessionService/GetSession", "FileService/DownloadFile", "ConfigService/GetConfig"] {
            assert!(!is_bound(method), "{method}");
        }
    }
}
