//! Trace context, from a client's request through both roles to a collector.

use std::sync::Arc;

use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    trace::v1::Span,
};
use parking_lot::Mutex;
use reqwest::Method;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Request, Response, Status, transport::server::TcpIncoming};

use crate::harness::{API_KEY, Call, Envelope, Reply, Server, Session, Site, eventually};

#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<Span>>>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let scopes =
            request.into_inner().resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
        self.0.lock().extend(scopes.flat_map(|scope| scope.spans));
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

impl Collector {
    /// A span of this name and its ancestors, once all have arrived up to the one whose parent is `root`.
    fn lineage(&self, name: &str, root: &[u8]) -> Option<Vec<Span>> {
        let spans = self.0.lock();
        let mut lineage = vec![spans.iter().find(|span| span.name == name)?];
        while let Some(child) = lineage.last().filter(|span| span.parent_span_id != root) {
            lineage.push(spans.iter().find(|span| span.span_id == child.parent_span_id)?);
        }
        Some(lineage.into_iter().cloned().collect())
    }
}

#[tokio::test]
async fn a_prompts_trace_goes_on_into_its_turn() {
    let (collector, incoming) =
        (Collector::default(), TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap());
    let site = (Site::new().await)
        .with_variable("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", incoming.local_addr().unwrap()))
        .with_variable("OTEL_BSP_SCHEDULE_DELAY", "20");
    let service = TraceServiceServer::new(collector.clone());
    let serving = tonic::transport::Server::builder().serve_with_incoming(service, incoming);
    let _serving = AbortOnDropHandle::new(tokio::spawn(serving));
    let server = Server::on(site, &[]).await;
    server.model.script("look", [Reply::calling(Call::read("absent"))]);

    let request = server.api.request(Method::POST, &server.session().await.path("/prompts")).await;
    let parent = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));
    Envelope::of(request.header("traceparent", parent).json(&Session::prompt_body("look"))).await.data();

    for name in ["model", "tool"] {
        let lineage = eventually("the spans", async || collector.lineage(name, &[0xcd; 8])).await;
        assert_eq!(
            (&*lineage[1].name, &*lineage[2].name),
            ("turn", "/myelin.v1.SessionService/SubmitPrompt")
        );
        assert!(lineage.len() > 3, "the gateway has no span");
        assert!(lineage.iter().all(|span| span.trace_id == [0xab; 16]));
    }
    let exported = format!("{:?}", collector.0.lock());
    assert!(!exported.contains(&server.token()) && !exported.contains(API_KEY));
}
