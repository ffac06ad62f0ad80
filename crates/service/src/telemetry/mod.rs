//! A process's logs, traces and metrics. Nothing is recorded until someone is there to receive it.

mod export;
mod log;
pub mod metrics;
mod rpc;
mod spans;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use opentelemetry::{Array, KeyValue, Value};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::prelude::*;

pub use self::log::{LIFECYCLE, logs_are_json};
pub(crate) use self::rpc::observe_rpc;
pub use self::spans::{Cause, adopt_parent, conclude, describe, inject_current, rename};
use crate::blocking;

const FLUSH_LIMIT: Duration = Duration::from_secs(1);
/// The name of the instrumentation, and the prefix shared by this workspace's crates.
const SCOPE: &str = "myelin";
/// What the conventions put in place of a value from an open set, which would be a series of its own.
pub const OTHER: &str = "_OTHER";

static IS_ON: AtomicBool = AtomicBool::new(false);

/// Whether spans or metrics go anywhere. If not, describing them is wasted work.
pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// What holds spans and metrics until they are sent.
#[must_use]
#[derive(Debug)]
pub struct Exporters {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
}

impl Exporters {
    /// Sends what is still held, unless the collector would keep the process from stopping.
    pub async fn flush(self) {
        let Self { traces, metrics } = self;
        // The library logs its own failures.
        let traces = async { blocking(traces.map(|provider| move || provider.shutdown())?).await.ok() };
        let metrics = async { blocking(metrics.map(|provider| move || provider.shutdown())?).await.ok() };
        if tokio::time::timeout(FLUSH_LIMIT, async { tokio::join!(traces, metrics) }).await.is_err() {
            tracing::warn!("the collector did not take the last spans and metrics in time");
        }
    }
}

/// Whether Prometheus can ask this process for its metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scraping {
    Offered,
    NotOffered,
}

/// Sets this process up as its variables say. Must be called once, inside a [`crate::runtime`].
///
/// An exporter that cannot be made costs a warning, since the role is of use without it.
pub fn init(role: &'static str, scraping: Scraping) -> Exporters {
    let (span_exporter, span_failure) = split(export::spans());
    let (metric_exporter, metric_failure) = split(export::metrics());
    let traces = span_exporter.map(|exporter| {
        SdkTracerProvider::builder()
            .with_resource(export::resource(role))
            .with_batch_exporter(exporter)
            .build()
    });
    // A subscriber that is already there, as in a test, stays.
    let _ =
        tracing_subscriber::registry().with(spans::layer(traces.as_ref())).with(log::layer(role)).try_init();
    log::complete_setup();
    let (metrics, scrape_failure) = split(metrics::install(role, metric_exporter, scraping));
    for (signal, failure) in [("spans", span_failure), ("metrics", metric_failure.or(scrape_failure))] {
        if let Some(error) = failure {
            tracing::warn!(%error, "{signal} will not be exported");
        }
    }
    IS_ON.store(traces.is_some() || metrics.is_some(), Ordering::Relaxed);
    Exporters { traces, metrics }
}

fn split<T, E>(outcome: Result<Option<T>, E>) -> (Option<T>, Option<E>) {
    outcome.map_or_else(|error| (None, Some(error)), |value| (value, None))
}
