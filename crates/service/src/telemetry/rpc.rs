//! The span and the timing of a gRPC call that this process answers.

use std::sync::LazyLock;
use std::time::Instant;

use http::{Request, Response};
use tonic::Code;
use tracing::Instrument;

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
    let start = is_on().then(|| (Instant::now(), request.uri().clone()));
    let response = answer(request).instrument(span.clone()).await?;
    let Some((started, uri)) = start else { return Ok(response) };

    let code =
        response.headers().get("grpc-status").map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()));
    // A made-up method gets one of these three, and must not get a series of its own.
    let is_known = !matches!(code, Code::Unauthenticated | Code::PermissionDenied | Code::Unimplemented);
    let method = if is_known { uri.path().trim_start_matches('/') } else { OTHER };
    if is_known {
        rename(&span, method.to_owned());
    }
    let mut attributes = vec![
        KeyValue::new("rpc.system.name", "grpc"),
        KeyValue::new("rpc.method", method.to_owned()),
        KeyValue::new("rpc.response.status_code", name(code)),
    ];
    attributes.extend(is_servers_fault(code).then(|| KeyValue::new("error.type", name(code))));
    DURATION.record(started.elapsed().as_secs_f64(), &attributes);
    describe(&span, attributes);
    conclude(&span, is_servers_fault(code));
    Ok(response)
}

/// As the protocol spells it, such as `NOT_FOUND`.
fn name(code: Code) -> String {
    heck::AsShoutySnakeCase(format!("{code:?}")).to_string()
}

fn is_servers_fault(code: Code) -> bool {
    use Code::{DataLoss, DeadlineExceeded, Internal, Unavailable, Unimplemented, Unknown};
    matches!(code, Unknown | DeadlineExceeded | Unimplemented | Internal | Unavailable | DataLoss)
}
