//! The log on standard error: one line for each event, as text or as JSON.

use std::fmt::{self, Write};
use std::sync::LazyLock;
use std::{env, io, panic};

use opentelemetry::trace::TraceContextExt;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{EnvFilter, Layer};

/// The target of what a role says whatever the filter: where it listens, and why it stopped.
pub const LIFECYCLE: &str = "lifecycle";

static FORMAT: LazyLock<String> = LazyLock::new(|| env::var("MYELIN_LOG_FORMAT").unwrap_or_default());

pub fn logs_are_json() -> bool {
    FORMAT.eq_ignore_ascii_case("json")
}

/// `MYELIN_LOG` filters the log, which by default holds warnings and errors.
pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(role: &'static str) -> impl Layer<S> {
    let filter = EnvFilter::builder()
        .with_default_directive(LevelFilter::WARN.into())
        .with_env_var("MYELIN_LOG")
        .from_env_lossy();
    // These libraries log what may hold secrets: whole frames, and servers' addresses and errors.
    let fixed = ["tungstenite=warn", "rmcp=off", "sqlx_postgres::options=off", &format!("{LIFECYCLE}=info")]
        .map(str::parse);
    // This one narrates its set-up, which is of use only to someone who asks for it by name.
    let quiet = (!filter.to_string().contains("opentelemetry")).then(|| "opentelemetry=warn".parse());
    // It warns when a merge loses the race with a deletion, which is harmless.
    let merges = "tantivy::indexer::segment_manager=error".parse();
    let filter =
        fixed.into_iter().chain([merges]).chain(quiet).flatten().fold(filter, EnvFilter::add_directive);
    let lines = tracing_subscriber::fmt::layer()
        .with_ansi(false)
        .log_internal_errors(false)
        .fmt_fields(debug_fn(write_field).delimited(" "))
        .with_writer(io::stderr);
    let lines = if logs_are_json() { lines.event_format(Json { role }).boxed() } else { lines.boxed() };
    lines.with_filter(filter)
}

/// For once the layer is in place.
pub(super) fn complete_setup() {
    if logs_are_json() {
        panic::set_hook(Box::new(|panic| tracing::error!(target: LIFECYCLE, "{panic}")));
    } else if !FORMAT.is_empty() && !FORMAT.eq_ignore_ascii_case("text") {
        tracing::warn!(given = *FORMAT, "MYELIN_LOG_FORMAT must be text or json");
    }
}

/// A flat object. The library's own format has no place for trace ids.
struct Json {
    role: &'static str,
}

impl<S, N> FormatEvent<S, N> for Json
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (mut line, site) = (Members::default(), event.metadata());
        line.add("timestamp", format!("{:.6}", jiff::Timestamp::now()));
        line.add("level", site.level().as_str());
        line.add("service", format!("myelin-{}", self.role));
        line.add("target", site.target());
        // That library logs while it changes the current context, which cannot be read just then.
        if !site.target().starts_with("opentelemetry") {
            let ids = opentelemetry::Context::map_current(|current| current.span().span_context().clone());
            if ids.is_valid() {
                line.add("trace_id", ids.trace_id().to_string());
                line.add("span_id", ids.span_id().to_string());
            }
        }
        event.record(&mut line);
        writeln!(writer, "{}", Value::Object(line.0))
    }
}

#[derive(Default)]
struct Members(Map<String, Value>);

impl Members {
    /// The first of a name stands, so that no field can pose as the level or the trace.
    fn add(&mut self, name: &str, value: impl Into<Value>) {
        self.0.entry(name).or_insert(value.into());
    }
}

impl Visit for Members {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field.name(), value);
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
    fn logged_values_stay_on_their_line() {
        let mut line = String::new();
        Escaped(&mut line).write_str("界\n\x1b[2J").unwrap();
        assert_eq!(line, r"界\n\u{1b}[2J");
    }
}
