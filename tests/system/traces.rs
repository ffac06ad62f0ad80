//! What an OTLP collector receives, from a client's request through both roles.

use std::sync::Arc;

use opentelemetry_proto::tonic::{
    collector::{
        metrics::v1::{
            ExportMetricsServiceRequest, ExportMetricsServiceResponse,
            metrics_service_server::{MetricsService, MetricsServiceServer},
        },
        trace::v1::{
            ExportTraceServiceRequest, ExportTraceServiceResponse,
            trace_service_server::{TraceService, TraceServiceServer},
        },
    },
    common::v1::{KeyValue, any_value::Value},
    trace::v1::{Span, span::SpanKind, status::StatusCode},
};
use parking_lot::Mutex;
use reqwest::Method;
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    Request, Response, Status,
    transport::{Identity, ServerTlsConfig, server::TcpIncoming},
};

use crate::harness::{API_KEY, Call, Envelope, Reply, Server, Session, Site, assert_contains, eventually};

#[derive(Clone, Debug)]
struct Received {
    service: String,
    span: Span,
}

#[derive(Clone, Default)]
struct Collector {
    spans: Arc<Mutex<Vec<Received>>>,
    metric_names: Arc<Mutex<Vec<String>>>,
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        for batch in request.into_inner().resource_spans {
            let service = attribute(&batch.resource.unwrap().attributes, "service.name");
            let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
            self.spans.lock().extend(spans.map(|span| Received { service: service.clone(), span }));
        }
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

#[tonic::async_trait]
impl MetricsService for Collector {
    async fn export(
        &self,
        request: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>, Status> {
        let scopes = request.into_inner().resource_metrics.into_iter().flat_map(|batch| batch.scope_metrics);
        self.metric_names.lock().extend(scopes.flat_map(|scope| scope.metrics).map(|metric| metric.name));
        Ok(Response::new(ExportMetricsServiceResponse::default()))
    }
}

impl Collector {
    /// Also gives the site with the variables that lead here.
    fn start(site: Site, tls: Option<Identity>) -> (Self, Site, AbortOnDropHandle<()>) {
        let (collector, incoming) = (Self::default(), TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap());
        let scheme = if tls.is_some() { "https" } else { "http" };
        let site = site
            .with_variable(
                "OTEL_EXPORTER_OTLP_ENDPOINT",
                &format!("{scheme}://{}", incoming.local_addr().unwrap()),
            )
            .with_variable("OTEL_BSP_SCHEDULE_DELAY", "20")
            .with_variable("OTEL_METRIC_EXPORT_INTERVAL", "200");
        let mut server = tonic::transport::Server::builder();
        if let Some(identity) = tls {
            server = server.tls_config(ServerTlsConfig::new().identity(identity)).unwrap();
        }
        let router = server
            .add_service(TraceServiceServer::new(collector.clone()))
            .add_service(MetricsServiceServer::new(collector.clone()));
        let serving = tokio::spawn(async { router.serve_with_incoming(incoming).await.unwrap() });
        (collector, site, AbortOnDropHandle::new(serving))
    }

    /// The first span of this name, and its ancestors up to the one whose parent is `root`.
    async fn lineage(&self, name: &str, root: &[u8]) -> Vec<Received> {
        eventually(name, async || {
            let spans = self.spans.lock();
            let mut lineage = vec![spans.iter().find(|found| found.span.name == name)?];
            while let Some(child) = lineage.last().filter(|last| last.span.parent_span_id != root) {
                lineage.push(spans.iter().find(|found| found.span.span_id == child.span.parent_span_id)?);
            }
            Some(lineage.into_iter().cloned().collect())
        })
        .await
    }
}

fn attribute(attributes: &[KeyValue], key: &str) -> String {
    match attributes.iter().find(|pair| pair.key == key).and_then(|pair| pair.value.clone()?.value) {
        Some(Value::StringValue(text)) => text,
        Some(Value::IntValue(number)) => format!("{number}i"),
        other => format!("{other:?}"),
    }
}

impl Received {
    /// Integers are written with an `i` after them.
    #[track_caller]
    fn assert_has(&self, expected: &[(&str, &str)]) {
        for (key, value) in expected {
            assert_eq!(attribute(&self.span.attributes, key), *value, "{key} of {}", self.span.name);
        }
    }

    fn has_failed(&self) -> bool {
        self.span.status.as_ref().is_some_and(|status| status.code() == StatusCode::Error)
    }
}

#[tokio::test]
async fn one_trace_runs_from_the_request_to_a_subagents_tool() {
    let (collector, site, _serving) = Collector::start(Site::new().await, None);
    let server = Server::on(site, &[]).await;
    server.write("private-name", "private contents");
    let replies =
        [Reply::calling(Call::subagent("private errand")).counting(321), Reply::saying("private answer")];
    server.model.script("private wish", replies);
    server.model.script("private errand", [Reply::calling(Call::read("private-name"))]);

    let session = server.yolo_session().await;
    let request = server.api.request(Method::POST, &session.path("/prompts")).await;
    let parent = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));
    Envelope::of(request.header("traceparent", parent).json(&Session::prompt_body("private wish")))
        .await
        .data();

    let lineage = collector.lineage("execute_tool Read", &[0xcd; 8]).await;
    let outline: Vec<_> = lineage.iter().rev().map(|found| (&*found.service, &*found.span.name)).collect();
    let expected = [
        ("myelin-gateway", "POST /api/v1/sessions/{session_id}/prompts"),
        ("myelin-engine", "myelin.v1.SessionService/SubmitPrompt"),
        ("myelin-engine", "invoke_agent main"),
        ("myelin-engine", "execute_tool Agent"),
        ("myelin-engine", "invoke_agent coder"),
        ("myelin-engine", "execute_tool Read"),
    ];
    assert_eq!(outline, expected);
    assert!(lineage.iter().all(|found| found.span.trace_id == [0xab; 16] && !found.has_failed()));
    lineage[0].assert_has(&[("gen_ai.operation.name", "execute_tool"), ("gen_ai.tool.name", "Read")]);

    let [chat, turn, call, request] = &collector.lineage("chat scripted", &[0xcd; 8]).await[..] else {
        panic!("the first model call is not the main turn's");
    };
    assert_eq!(chat.span.kind(), SpanKind::Client);
    chat.assert_has(&[
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.provider.name", "openai"),
        ("gen_ai.request.model", "scripted"),
        ("gen_ai.usage.input_tokens", "321i"),
        ("server.address", "127.0.0.1"),
    ]);
    assert_contains(&attribute(&chat.span.attributes, "gen_ai.response.finish_reasons"), "tool_call");
    turn.assert_has(&[("gen_ai.conversation.id", &session.id), ("myelin.outcome", "completed")]);
    call.assert_has(&[("rpc.system.name", "grpc"), ("rpc.response.status_code", "OK")]);
    request.assert_has(&[("http.request.method", "POST"), ("http.response.status_code", "200i")]);
    assert!(
        turn.span.end_time_unix_nano >= lineage[0].span.end_time_unix_nano,
        "the turn ends before its work"
    );

    let exported = format!("{:?}", collector.spans.lock());
    for secret in ["private", &server.token(), API_KEY] {
        assert!(!exported.contains(secret), "{secret} was exported");
    }
}

#[tokio::test]
async fn a_failure_is_exported_by_kind_and_without_the_providers_words() {
    let (collector, site, _serving) = Collector::start(Site::new().await, None);
    let server = Server::on(site, &[]).await;
    server.model.script("wish", [Reply::refusing(401, "private words")]);
    server.session().await.run("wish").await;

    let lineage = collector.lineage("chat scripted", &[]).await;
    for found in &lineage[..2] {
        assert!(found.has_failed());
        found.assert_has(&[("error.type", "provider_auth")]);
    }
    assert_eq!(lineage.last().unwrap().service, "myelin-gateway");
    assert!(!format!("{:?}", collector.spans.lock()).contains("private"));
}

#[tokio::test]
async fn spans_and_metrics_reach_a_collector_behind_tls() {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let identity = Identity::from_pem(issued.cert.pem(), issued.signing_key.serialize_pem());
    let (collector, site, _serving) = Collector::start(Site::new().await, Some(identity));
    let authority = site.elsewhere("collector.pem");
    std::fs::write(&authority, issued.cert.pem()).unwrap();
    let site = site
        .with_variable("OTEL_EXPORTER_OTLP_CERTIFICATE", authority.to_str().unwrap())
        .with_variable("OTEL_RESOURCE_ATTRIBUTES", "service.name=renamed");
    let server = Server::on(site, &[]).await;
    server.session().await.run("hello").await;

    assert_eq!(collector.lineage("chat scripted", &[]).await[0].service, "renamed");
    let is_tokens = |name: &&String| *name == "gen_ai.client.token.usage";
    eventually("the metric", async || collector.metric_names.lock().iter().find(is_tokens).cloned()).await;
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_neither_a_turn_nor_a_stop() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let site = (Site::new().await)
        .with_variable("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", silent.local_addr().unwrap()))
        .with_variable("OTEL_EXPORTER_OTLP_TIMEOUT", "600000");
    let mut server = Server::on(site, &[]).await;
    assert_eq!(server.session().await.run("hello").await.state(), "completed");
    server.stop().await;
    assert_contains(&server.log(), "the collector did not take");
    assert!(!server.log().contains("did not stop in time"));
}
