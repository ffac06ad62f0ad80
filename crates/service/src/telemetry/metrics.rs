//! Instruments, for Prometheus to scrape and for OTLP to send. They do nothing if neither is wanted.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use opentelemetry::global;
pub use opentelemetry::metrics::{Counter, Histogram, Meter};
use opentelemetry_otlp::MetricExporter;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::{Registry, TextEncoder};
use tower::BoxError;

use super::{SCOPE, Scraping, export};

/// Bucket bounds for what takes milliseconds, in seconds.
pub const BRIEF: &[f64] = &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

static SCRAPED: OnceLock<Registry> = OnceLock::new();

pub(super) fn install(
    role: &str,
    exporter: Option<MetricExporter>,
    scraping: Scraping,
) -> Result<Option<SdkMeterProvider>, BoxError> {
    if exporter.is_none() && scraping == Scraping::NotOffered {
        return Ok(None);
    }
    let mut builder = SdkMeterProvider::builder().with_resource(export::resource(role));
    if let Some(exporter) = exporter {
        builder = builder.with_periodic_exporter(exporter);
    }
    if scraping == Scraping::Offered {
        let reader = opentelemetry_prometheus::exporter().scope_info_enabled(false);
        builder =
            builder.with_reader(reader.with_registry(SCRAPED.get_or_init(Registry::new).clone()).build()?);
    }
    let provider = builder.build();
    global::set_meter_provider(provider.clone());
    Ok(Some(provider))
}

/// Everything, in Prometheus's text format.
pub(crate) fn scrape() -> prometheus::Result<String> {
    TextEncoder::new().encode_to_string(&SCRAPED.get().map(Registry::gather).unwrap_or_default())
}

/// An instrument that is made before [`super::init`] never records.
pub fn meter() -> Meter {
    global::meter(SCOPE)
}

pub fn seconds(name: &'static str, description: &'static str, bounds: &[f64]) -> Histogram<f64> {
    let meter = meter();
    meter
        .f64_histogram(name)
        .with_description(description)
        .with_unit("s")
        .with_boundaries(bounds.into())
        .build()
}

/// Reports what `read` gives whenever metrics are collected. It is kept for good, so it should hold a `Weak`.
pub fn gauge(
    name: &'static str,
    description: &'static str,
    read: impl Fn() -> Option<u64> + Send + Sync + 'static,
) {
    meter()
        .u64_observable_gauge(name)
        .with_description(description)
        .with_callback(move |gauge| read().into_iter().for_each(|value| gauge.observe(value, &[])))
        .build();
}

/// How many there are of something in this process.
#[derive(Debug, Default)]
pub struct Level(AtomicU64);

/// Counts until it is dropped.
#[must_use]
#[derive(Debug)]
pub struct Held(&'static Level);

impl Level {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    pub fn hold(&'static self) -> Held {
        self.0.fetch_add(1, Ordering::Relaxed);
        Held(self)
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn publish(&'static self, name: &'static str, description: &'static str) {
        gauge(name, description, || Some(self.get()));
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}
