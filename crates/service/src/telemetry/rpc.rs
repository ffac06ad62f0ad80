//! The span and the timing of a gRPC call that this process answers.

use std::sync::LazyLock;
use std::time::Instant;

use http::{Request, Response, Uri};
use tonic::Code;
use tracing::{Instrument, Span};

use super::metrics::{self, Histogram};
use super::{KeyValue, OTHER, adopt_parent, conclude, describe, is_on, rename};

static DURATION: LazyLock<Histogram<f64>> = LazyLock::new(|| {
    metrics::seconds("rpc.server.call.duration", "Time until a gRPC response begins", metrics::BRIEF)
});

/// Covers a call until its response begins, so a stream counts for its opening and not for its life.
pub(crate) async fn observe_rpc<In, Out, E, Answer: Future<Output = Result<Response<Out>, E>>>(
    request: Request<In>,
    answer: impl FnOnce(Request<In>) -> Answer,
) -> Result<Response<Out>, E> {
    let span = tracing::info_span!("grpc", otel.kind = "server");
    adopt_parent(&span, request.headers());
    let mut call = is_on().then(|| Call {
        span: span.clone(),
        started: Instant::now(),
        uri: request.uri().clone(),
        code: Code::Cancelled,
    });
    let response = answer(request).instrument(span).await?;
    if let Some(call) = &mut call {
        let stated = response.headers().get("grpc-status");
        call.code = stated.map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()));
    }
    Ok(response)
}

/// Recorded when dropped, since that is all that happens to a call whose caller gives up.
struct Call {
    span: Span,
    started: Instant,
    uri: Uri,
    code: Code,
}

impl Drop for Call {
    fn drop(&mut self) {
        use Code::{Cancelled, PermissionDenied, Unauthenticated, Unimplemented};
        // A made-up method can end in these ways, and must not get a series of its own.
        let is_known = !matches!(self.code, Cancelled | Unauthenticated | PermissionDenied | Unimplemented);
        let method = if is_known { self.uri.path().trim_start_matches('/') } else { OTHER };
        if is_known {
            rename(&self.span, method.to_owned());
        }
        let (code, has_failed) = (name(self.code), is_servers_fault(self.code));
        let mut attributes = vec![
            KeyValue::new("rpc.system.name", "grpc"),
            KeyValue::new("rpc.method", method.to_owned()),
            KeyValue::new("rpc.response.status_code", code.clone()),
        ];
        attributes.extend(has_failed.then(|| KeyValue::new("error.type", code)));
        DURATION.record(self.started.elapsed().as_secs_f64(), &attributes);
        describe(&self.span, attributes);
        conclude(&self.span, has_failed);
    }
}

/// As the protocol spells it, such as `NOT_FOUND`.
fn name(code: Code) -> String {
    heck::AsShoutySnakeCase(format!("{code:?}")).to_string()
}

fn is_servers_fault(code: Code) -> bool {
    use Code::{DataLoss, DeadlineExceeded, Internal, Unavailable, Unimplemented, Unknown};
    matches!(code, Unknown | DeadlineExceeded | Unimplemented | Internal | Unavailable | DataLoss)
}
