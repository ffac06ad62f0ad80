//! Logs on standard error, W3C trace context between processes, and optional export of spans over OTLP.

use std::fmt::{self, Write};
use std::time::Duration;
use std::{env, io};

use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::KeyValue;
use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::prelude::*;

const ENDPOINT_VARIABLES: [&str; 2] = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];
const FLUSH_LIMIT: Duration = Duration::from_secs(1);
/// The prefix shared by this workspace's crates. Libraries' spans are not traced.
const OWN_TARGETS: &str = "myelin";

/// Sends the spans that are still buffered when dropped, which must happen before the runtime stops.
#[must_use]
#[derive(Debug)]
pub struct Guard(Option<SdkTracerProvider>);

impl Drop for Guard {
    fn drop(&mut self) {
        let Some(provider) = &self.0 else { return };
        // The exporter's connection is served by the runtime, whose only worker may be this thread.
        if let Err(error) = tokio::task::block_in_place(|| provider.shutdown_with_timeout(FLUSH_LIMIT)) {
            tracing::warn!(%error, "some spans were not exported");
        }
    }
}

/// Sets up logs and traces for this process. Must be called inside a [`crate::runtime`].
///
/// `MYELIN_LOG` filters the log, which by default holds warnings and errors.
pub fn init(role: &'static str) -> Guard {
    let filter = EnvFilter::builder()
        .with_default_directive(LevelFilter::WARN.into())
        .with_env_var("MYELIN_LOG")
        .from_env_lossy();
    // These libraries log what may hold secrets: whole frames, and servers' addresses and errors.
    let muted = ["tungstenite=warn", "rmcp=off"].into_iter().filter_map(|directive| directive.parse().ok());
    let filter = muted.fold(filter, EnvFilter::add_directive);
    let log = tracing_subscriber::fmt::layer()
        .with_ansi(false)
        .log_internal_errors(false)
        .fmt_fields(debug_fn(write_field).delimited(" "))
        .with_writer(io::stderr)
        .with_filter(filter);

    let wanted = ENDPOINT_VARIABLES.iter().any(|name| env::var_os(name).is_some_and(|url| !url.is_empty()));
    let exporter = wanted.then(|| SpanExporter::builder().with_tonic().build()).transpose();
    let (provider, failure) = match exporter {
        Ok(exporter) => (exporter.map(|exporter| provider(role, exporter)), None),
        Err(error) => (None, Some(error)),
    };
    let traces = match &provider {
        Some(provider) => tracing_opentelemetry::layer()
            .with_tracer(provider.tracer(OWN_TARGETS))
            .with_filter(Targets::new().with_target(OWN_TARGETS, Level::INFO))
            .boxed(),
        None => propagation_only().boxed(),
    };
    // A subscriber that is already there, as in a test, stays.
    let _ = tracing_subscriber::registry().with(traces).with(log).try_init();
    if let Some(error) = failure {
        tracing::warn!(%error, "spans will not be exported");
    }
    Guard(provider)
}

fn provider(role: &str, exporter: SpanExporter) -> SdkTracerProvider {
    let mut resource = Resource::builder().with_attribute(KeyValue::new("service.version", crate::VERSION));
    if env::var_os("OTEL_SERVICE_NAME").is_none() {
        resource = resource.with_service_name(format!("myelin-{role}"));
    }
    SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build()
}

/// Records nothing, but hands a caller's trace context down from span to span.
fn propagation_only() -> impl tracing_subscriber::Layer<tracing_subscriber::Registry> {
    let own_spans = filter_fn(|site| {
        site.is_span() && *site.level() <= Level::INFO && site.target().starts_with(OWN_TARGETS)
    });
    tracing_opentelemetry::layer()
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false)
        .with_context_activation(false)
        .with_filter(own_spans.with_max_level_hint(Level::INFO))
}

/// Makes `span`, which has not been entered yet, a child of the trace that a request's headers name.
pub fn adopt_parent(span: &Span, headers: &HeaderMap) {
    if headers.contains_key("traceparent") {
        // This fails only for a span that is filtered out, which needs no parent.
        let _ = span.set_parent(TraceContextPropagator::new().extract(&Headers(headers)));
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

fn write_field(writer: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    if field.name() != "message" {
        write!(writer, "{field}=")?;
    }
    write!(Escaped(writer), "{value:?}")
}

/// Keeps a logged value from starting a line of its own or steering the terminal.
struct Escaped<W>(W);

impl<W: Write> Write for Escaped<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|character| match character.is_control() {
            true => write!(self.0, "{}", character.escape_default()),
            false => self.0.write_char(character),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trace_context_passes_through_without_an_exporter() {
        let parent = HeaderValue::from_static("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
        let incoming = HeaderMap::from_iter([(HeaderName::from_static("traceparent"), parent)]);
        let mut outgoing = HeaderMap::new();
        tracing::subscriber::with_default(tracing_subscriber::registry().with(propagation_only()), || {
            let request = tracing::info_span!("request");
            adopt_parent(&request, &incoming);
            request.in_scope(|| tracing::info_span!("call").in_scope(|| inject_current(&mut outgoing)));
        });
        assert_eq!(outgoing, incoming);
    }

    #[test]
    fn logged_values_stay_on_their_line() {
        let mut line = String::new();
        Escaped(&mut line).write_str("界\n\x1b[2J").unwrap();
        assert_eq!(line, r"界\n\u{1b}[2J");
    }
}
