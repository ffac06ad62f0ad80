//! A role's gRPC server: its own services, health and reflection, all traced and behind one guard.

use std::convert::Infallible;
use std::time::Duration;

use http::request::Parts;
use http::{Request, Response};
use tokio::net::UnixListener;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnixListenerStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tower::{Service, ServiceExt, service_fn};

use crate::local_stream::LocalStream;
use crate::network::Port;
use crate::telemetry;

/// The check in front of every method.
pub trait Guard: Clone + Send + Sync + 'static {
    /// Held until the response begins.
    type Pass: Send;

    /// May add extensions for the method to read.
    fn admit(&self, request: &mut Parts) -> impl Future<Output = Result<Self::Pass, Status>> + Send;

    /// Answers a call that was admitted. A role with replicas may have another answer it.
    fn dispatch(&self, request: Request<Body>, own: Routes) -> impl Future<Output = Response<Body>> + Send {
        serve_with(own, request)
    }
}

pub async fn serve_with(routes: Routes, request: Request<Body>) -> Response<Body> {
    let Ok(response) = routes.oneshot(request).await;
    response
}

pub struct Listeners {
    pub socket: UnixListener,
    pub tcp: Option<Port>,
}

pub struct Services {
    routes: Routes,
    names: Vec<&'static str>,
    descriptors: &'static [u8],
}

impl Services {
    /// `descriptors` is an encoded `FileDescriptorSet` that has every service to be added.
    pub fn new(descriptors: &'static [u8]) -> Self {
        Self { routes: Routes::default(), names: Vec::new(), descriptors }
    }

    #[must_use]
    pub fn add_service<S>(mut self, service: S) -> Self
    where
        S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send + 'static>,
        S: NamedService + Clone + Send + Sync + 'static,
    {
        self.names.push(S::NAME);
        Self { routes: self.routes.add_service(service), ..self }
    }

    /// Serves until `stopping`. From `draining` on, health says that it does not.
    pub async fn serve(
        self,
        guard: impl Guard,
        listeners: Listeners,
        draining: &CancellationToken,
        stopping: &CancellationToken,
    ) -> Result<(), tower::BoxError> {
        let (health, health_service) = tonic_health::server::health_reporter();
        let routes = self.add_service(health_service).with_reflection()?;
        let guarded = service_fn(move |request: Request<Body>| {
            let (guard, routes) = (guard.clone(), routes.clone());
            Box::pin(telemetry::observe_rpc(request, |request| answer(guard, routes, request)))
        });
        // A gateway has one stream for each session that is watched.
        let server = || {
            Server::builder()
                .max_concurrent_streams(Some(1 << 20))
                .http2_max_pending_accept_reset_streams(Some(1 << 16))
        };
        let incoming = UnixListenerStream::new(listeners.socket).map(|accepted| LocalStream::new(accepted?));
        let local = server().serve_with_incoming_shutdown(guarded.clone(), incoming, stopping.cancelled());
        let remote = async move {
            let Some(Port { listener, tls }) = listeners.tcp else { return Ok(()) };
            let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
            let mut server = server().http2_keepalive_interval(Some(Duration::from_secs(60)));
            if let Some(tls) = tls {
                server = server.tls_config(tls)?;
            }
            server.serve_with_incoming_shutdown(guarded, incoming, stopping.cancelled()).await
        };
        let report_drain = async {
            let ready = crate::ops::ready();
            draining.cancelled().await;
            drop(ready);
            health.set_service_status("", tonic_health::ServingStatus::NotServing).await;
            Ok(())
        };
        tokio::try_join!(local, remote, report_drain)?;
        Ok(())
    }

    /// Lists only what this role serves, though the descriptors have the other roles' services too.
    fn with_reflection(self) -> Result<Routes, tonic_reflection::server::Error> {
        let reflection = || {
            let builder = tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(self.descriptors)
                // Lets a tool such as grpcurl show the details of an error.
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET);
            self.names.iter().fold(builder, |builder, name| builder.with_service_name(*name))
        };
        let (current, older) = (reflection().build_v1()?, reflection().build_v1alpha()?);
        Ok(self.routes.add_service(current).add_service(older).prepare())
    }
}

async fn answer(
    guard: impl Guard,
    routes: Routes,
    request: Request<Body>,
) -> Result<Response<Body>, Infallible> {
    let (mut head, body) = request.into_parts();
    match guard.admit(&mut head).await {
        Ok(_pass) => Ok(guard.dispatch(Request::from_parts(head, body), routes).await),
        Err(refusal) => Ok(refusal.into_http()),
    }
}
