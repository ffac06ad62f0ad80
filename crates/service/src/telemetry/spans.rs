//! Spans, and the W3C trace context that joins them within a process and between processes.

use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry::trace::{Status, TraceContextExt, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::{Layer, Registry};

use super::{SCOPE, logs_are_json};

/// Without a provider it records nothing, but still hands a caller's trace context from span to span.
pub(super) fn layer(provider: Option<&SdkTracerProvider>) -> impl Layer<Registry> + use<> {
    // A turn's spans are entered for every token, and lead to no other process.
    let wants_turns = provider.is_some() || logs_are_json();
    // Logged events stay out of spans: an error's text may quote a prompt.
    let own_spans = filter_fn(move |site| {
        let is_own = site.is_span() && *site.level() <= Level::INFO && site.target().starts_with(SCOPE);
        is_own && (wants_turns || !site.target().starts_with("myelin_engine"))
    });
    let layer = tracing_opentelemetry::layer()
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false)
        // This is where a line of the log gets its trace id.
        .with_context_activation(logs_are_json());
    let layer = match provider {
        Some(provider) => layer.with_tracer(provider.tracer(SCOPE)).boxed(),
        None => layer.boxed(),
    };
    layer.with_filter(own_spans.with_max_level_hint(Level::INFO))
}

/// A span's place in its trace. Unlike a parent in `tracing`, that span may end before its children do.
#[derive(Clone, Debug)]
pub struct Cause(Context);

impl Cause {
    pub fn of(span: &Span) -> Self {
        let ids = span.context().span().span_context().clone();
        Self(if ids.is_valid() { Context::new().with_remote_span_context(ids) } else { Context::new() })
    }

    /// Makes `span`, which has not been entered yet, its child.
    pub fn adopt(self, span: &Span) {
        // This fails only for a span that is filtered out, which needs no parent.
        let _ = span.set_parent(self.0);
    }
}

pub fn describe(span: &Span, attributes: impl IntoIterator<Item = KeyValue>) {
    span.context().span().set_attributes(attributes);
}

pub fn rename(span: &Span, name: String) {
    span.context().span().update_name(name);
}

/// Says that the span's work ends now, and how. Otherwise it would end when it was last left.
pub fn conclude(span: &Span, failed: bool) {
    if failed {
        span.set_status(Status::error(""));
    }
    span.in_scope(|| {});
}

/// Makes `span`, which has not been entered yet, a child of the trace that a request's headers name.
pub fn adopt_parent(span: &Span, headers: &HeaderMap) {
    if headers.contains_key("traceparent") {
        Cause(TraceContextPropagator::new().extract_with_context(&Context::new(), &Headers(headers)))
            .adopt(span);
    }
}

/// Adds the current span's trace context, if it has one, to an outgoing request's headers.
pub fn inject_current(headers: &mut HeaderMap) {
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut Headers(headers));
}

struct Headers<T>(T);

impl Extractor for Headers<&HeaderMap> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(HeaderName::as_str).collect()
    }
}

impl Injector for Headers<&mut HeaderMap> {
    fn set(&mut self, key: &str, value: String) {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(key), HeaderValue::try_from(value))
            && !value.is_empty()
        {
            self.0.insert(name, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use tracing_subscriber::prelude::*;

    use super::*;

    #[test]
    fn trace_context_passes_through_without_an_exporter() {
        let parent = HeaderValue::from_static("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
        let incoming = HeaderMap::from_iter([(HeaderName::from_static("traceparent"), parent)]);
        let mut outgoing = HeaderMap::new();
        tracing::subscriber::with_default(tracing_subscriber::registry().with(layer(None)), || {
            let request = tracing::info_span!("request");
            adopt_parent(&request, &incoming);
            request.in_scope(|| tracing::info_span!("call").in_scope(|| inject_current(&mut outgoing)));
        });
        assert_eq!(outgoing, incoming);
    }
}
