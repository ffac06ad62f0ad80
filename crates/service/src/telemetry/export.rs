//! The exporters that the standard `OTEL_*` variables ask for. The library reads most of those itself.

use std::sync::LazyLock;
use std::{env, fs};

use opentelemetry::KeyValue;
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};
use tower::BoxError;

pub(super) fn spans() -> Result<Option<SpanExporter>, BoxError> {
    let signal = Signal { name: "TRACES", variable: &variable };
    let build = || Ok(signal.secure(SpanExporter::builder().with_tonic())?.build()?);
    signal.is_wanted()?.then(build).transpose()
}

pub(super) fn metrics() -> Result<Option<MetricExporter>, BoxError> {
    let signal = Signal { name: "METRICS", variable: &variable };
    let build = || Ok(signal.secure(MetricExporter::builder().with_tonic())?.build()?);
    signal.is_wanted()?.then(build).transpose()
}

/// Each later source overrides those before it.
pub(super) fn resource(role: &str) -> Resource {
    // Without it, replicas would overwrite each other's series.
    static INSTANCE: LazyLock<String> = LazyLock::new(|| format!("{:032x}", rand::random::<u128>()));
    Resource::builder_empty()
        .with_service_name(format!("myelin-{role}"))
        .with_attribute(KeyValue::new("service.version", crate::VERSION))
        .with_attribute(KeyValue::new("service.instance.id", INSTANCE.as_str()))
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)))
        .build()
}

/// An empty variable counts as absent.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

struct Signal<'a> {
    name: &'static str,
    variable: &'a dyn Fn(&str) -> Option<String>,
}

impl Signal<'_> {
    /// This signal's own setting, or else the one for all signals.
    fn setting(&self, name: &str) -> Option<String> {
        (self.variable)(&format!("OTEL_EXPORTER_OTLP_{}_{name}", self.name))
            .or_else(|| (self.variable)(&format!("OTEL_EXPORTER_OTLP_{name}")))
    }

    fn is_true(value: Option<String>) -> bool {
        value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    fn is_wanted(&self) -> Result<bool, String> {
        if Self::is_true((self.variable)("OTEL_SDK_DISABLED")) {
            return Ok(false);
        }
        let choice = format!("OTEL_{}_EXPORTER", self.name);
        let is_wanted = match (self.variable)(&choice).map(|list| list.to_ascii_lowercase()).as_deref() {
            None => self.setting("ENDPOINT").is_some(),
            // The ops address is what serves Prometheus.
            Some("none" | "prometheus") => false,
            Some(list) if list.split(',').any(|exporter| exporter.trim() == "otlp") => true,
            Some(other) => return Err(format!("{choice} is {other:?}; use otlp or none")),
        };
        match self.setting("PROTOCOL") {
            Some(protocol) if is_wanted && !protocol.eq_ignore_ascii_case("grpc") => {
                Err(format!("the OTLP protocol is set to {protocol:?}, and Myelin speaks only grpc"))
            }
            _ => Ok(is_wanted),
        }
    }

    fn uses_tls(&self) -> bool {
        self.setting("ENDPOINT").is_some_and(|endpoint| match endpoint.split_once("://") {
            Some((scheme, _)) => scheme.eq_ignore_ascii_case("https"),
            None => !Self::is_true(self.setting("INSECURE")),
        })
    }

    /// Left to itself, the library would trust no certificate at all.
    fn secure<B: WithTonicConfig>(&self, builder: B) -> Result<B, String> {
        if !self.uses_tls() {
            return Ok(builder);
        }
        let read = |setting| {
            let read = |path| fs::read(&path).map_err(|error| format!("cannot read {path}: {error}"));
            self.setting(setting).map(read).transpose()
        };
        let tls = match read("CERTIFICATE")? {
            Some(authority) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        Ok(builder.with_tls_config(match (read("CLIENT_CERTIFICATE")?, read("CLIENT_KEY")?) {
            (Some(certificate), Some(key)) => tls.identity(Identity::from_pem(certificate, key)),
            (None, None) => tls,
            _ => return Err("an OTLP client certificate and its key must be given together".into()),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `assignments` leaves out the `OTEL_` of each name.
    fn judge<T>(assignments: &str, question: impl FnOnce(&Signal) -> T) -> T {
        let variable = |name: &str| {
            let mut pairs = assignments.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(given, _)| name == format!("OTEL_{given}")).map(|(_, value)| value.to_owned())
        };
        question(&Signal { name: "TRACES", variable: &variable })
    }

    #[test]
    fn a_signal_is_exported_only_when_asked_for() {
        for (assignments, expected) in [
            ("", Some(false)),
            ("EXPORTER_OTLP_ENDPOINT=c", Some(true)),
            ("EXPORTER_OTLP_TRACES_ENDPOINT=c", Some(true)),
            ("EXPORTER_OTLP_METRICS_ENDPOINT=c", Some(false)),
            ("TRACES_EXPORTER=console,OTLP", Some(true)),
            ("EXPORTER_OTLP_ENDPOINT=c TRACES_EXPORTER=none", Some(false)),
            ("EXPORTER_OTLP_ENDPOINT=c SDK_DISABLED=TRUE", Some(false)),
            ("EXPORTER_OTLP_PROTOCOL=http/json", Some(false)),
            ("EXPORTER_OTLP_ENDPOINT=c EXPORTER_OTLP_PROTOCOL=http/json", None),
            ("TRACES_EXPORTER=zipkin", None),
        ] {
            assert_eq!(judge(assignments, |signal| signal.is_wanted().ok()), expected, "{assignments}");
        }
    }

    #[test]
    fn an_endpoint_without_a_scheme_is_secure_by_default() {
        for (rest, expected) in [
            ("https://c", true),
            ("http://c", false),
            ("c:1", true),
            ("c:1 EXPORTER_OTLP_INSECURE=true", false),
        ] {
            let assignments = format!("EXPORTER_OTLP_ENDPOINT={rest}");
            assert_eq!(judge(&assignments, |signal| signal.uses_tls()), expected, "{rest}");
        }
    }
}
