//! The span and the timing of each HTTP request. The path and the query stay out of both, because they
//! hold what the client typed.

use std::{cell::RefCell, sync::LazyLock, time::Instant};

use axum::{
    extract::{MatchedPath, Request},
    http::{Method, StatusCode},
    response::Response,
};
use myelin_service::telemetry::{
    self, KeyValue,
    metrics::{self, Histogram},
};
use tracing::{Instrument, Span};
use ulid::Ulid;

use crate::error::Code;

const KNOWN_METHODS: [&str; 9] =
    ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "CONNECT", "TRACE"];

static DURATION: LazyLock<Histogram<f64>> = LazyLock::new(|| {
    metrics::seconds("http.server.request.duration", "Time until an HTTP response begins", metrics::BRIEF)
});

tokio::task_local! {
    static FINDINGS: RefCell<Findings>;
}

/// What is learned about a request on its way in.
#[derive(Default)]
struct Findings {
    route: Option<MatchedPath>,
    /// Most failures have the HTTP status 200, and only the envelope tells.
    failure: Option<Code>,
}

pub(crate) fn note_route(route: Option<&MatchedPath>) {
    let _ = FINDINGS.try_with(|findings| findings.borrow_mut().route = route.cloned());
}

pub(crate) fn note_failure(code: Code) {
    let _ = FINDINGS.try_with(|findings| findings.borrow_mut().failure = Some(code));
}

pub(crate) async fn observe<Answer: Future<Output = Response>>(
    request: Request,
    id: Ulid,
    answer: impl FnOnce(Request) -> Answer,
) -> Response {
    let span = tracing::info_span!("request", otel.kind = "server", request_id = %id);
    telemetry::adopt_parent(&span, request.headers());
    let (method, started) = (known(request.method()), Instant::now());
    let observed = async {
        let response = answer(request).await;
        if telemetry::is_on() {
            record(&span, method, started, FINDINGS.with(RefCell::take), response.status());
        }
        response
    };
    FINDINGS.scope(RefCell::default(), observed).instrument(span.clone()).await
}

fn known(method: &Method) -> Option<&'static str> {
    KNOWN_METHODS.into_iter().find(|known| method == *known)
}

fn record(
    span: &Span,
    method: Option<&'static str>,
    started: Instant,
    findings: Findings,
    status: StatusCode,
) {
    let route = findings.route.map(|route| route.as_str().replace("/:", ":"));
    let name: Vec<&str> = [method.unwrap_or("HTTP")].into_iter().chain(route.as_deref()).collect();
    telemetry::rename(span, name.join(" "));
    let own_fault = match findings.failure {
        Some(code @ (Code::Internal | Code::StorageFailed)) => Some((code as u32).to_string()),
        _ => status.is_server_error().then(|| status.as_str().to_owned()),
    };
    telemetry::conclude(span, own_fault.is_some());
    let attributes = [
        Some(KeyValue::new("http.request.method", method.unwrap_or(telemetry::OTHER))),
        Some(KeyValue::new("http.response.status_code", i64::from(status.as_u16()))),
        route.map(|route| KeyValue::new("http.route", route)),
        findings.failure.map(|code| KeyValue::new("myelin.code", code as i64)),
        own_fault.map(|fault| KeyValue::new("error.type", fault)),
    ];
    let attributes: Vec<KeyValue> = attributes.into_iter().flatten().collect();
    DURATION.record(started.elapsed().as_secs_f64(), &attributes);
    telemetry::describe(span, attributes);
}
