//! The gRPC server: `myelin.v1`, health and reflection, all behind one guard.

mod access;
mod conversation;
mod files;
mod guard;
mod server;
mod sessions;
mod workspaces;

use std::{
    pin::Pin,
    sync::Arc,
    task::{Poll, ready},
    time::Duration,
};

use futures_util::{Stream, StreamExt, stream};
use myelin_proto::{
    ApiError, ErrorReason, access_service_server::AccessServiceServer,
    conversation_service_server::ConversationServiceServer, file_service_server::FileServiceServer,
    server_service_server::ServerServiceServer, session_service_server::SessionServiceServer,
    task_service_server::TaskServiceServer, workspace_service_server::WorkspaceServiceServer,
};
use tokio::net::{TcpListener, UnixListener};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{
    Request, Response, Status,
    service::Routes,
    transport::{Server, server::TcpIncoming},
};

use crate::{access::Caller, engine::Engine, limits, sessions::Handle};

type Reply<T> = Result<Response<T>, Status>;
type Streamed<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// Implements every service.
#[derive(Clone)]
struct Api(Arc<Engine>);

fn routes(engine: &Arc<Engine>) -> Result<Routes, tonic_reflection::server::Error> {
    let api = Api(engine.clone());
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(myelin_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Ok(Routes::new(SessionServiceServer::new(api.clone()).max_decoding_message_size(limits::REQUEST_BYTES))
        .add_service(ConversationServiceServer::new(api.clone()))
        .add_service(TaskServiceServer::new(api.clone()))
        .add_service(FileServiceServer::new(api.clone()))
        .add_service(WorkspaceServiceServer::new(api.clone()))
        .add_service(ServerServiceServer::new(api.clone()))
        .add_service(AccessServiceServer::new(api))
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?))
}

/// Serves until the engine is stopping. If it cannot, it makes the engine drain.
pub(crate) async fn serve(engine: Arc<Engine>, socket: UnixListener, tcp: Option<TcpListener>) {
    let _drain = engine.draining.clone().drop_guard();
    let (health, health_service) = tonic_health::server::health_reporter();
    let routes = match routes(&engine) {
        Ok(routes) => routes.add_service(health_service).prepare(),
        Err(error) => return tracing::error!(%error, "cannot describe the API"),
    };
    let guarded = guard::Guard::new(engine.clone(), routes);
    // A gateway has one stream for each session that is watched.
    let server = || {
        Server::builder()
            .max_concurrent_streams(Some(1 << 20))
            .http2_max_pending_accept_reset_streams(Some(1 << 16))
    };
    let local = server().serve_with_incoming_shutdown(
        guarded.clone(),
        UnixListenerStream::new(socket),
        engine.stopping.cancelled(),
    );
    let remote = async {
        let Some(tcp) = tcp else { return Ok(()) };
        let incoming = TcpIncoming::from(tcp).with_nodelay(Some(true));
        let server = server().http2_keepalive_interval(Some(Duration::from_secs(60)));
        server.serve_with_incoming_shutdown(guarded, incoming, engine.stopping.cancelled()).await
    };
    let report_drain = async {
        engine.draining.cancelled().await;
        health.set_service_status("", tonic_health::ServingStatus::NotServing).await;
        Ok(())
    };
    if let Err(error) = tokio::try_join!(local, remote, report_drain) {
        tracing::error!(%error, "the gRPC server failed");
    }
}

fn caller<T>(request: &Request<T>) -> Result<Caller, ApiError> {
    request.extensions().get().cloned().ok_or_else(guard::unauthenticated)
}

impl Api {
    fn session(&self, id: &str) -> Handle {
        Handle::of(&self.0, id)
    }

    /// For work that must not be left half done by a caller who hangs up.
    async fn to_the_end<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, ApiError>> + Send + 'static,
    ) -> Result<T, ApiError> {
        self.0
            .tasks
            .spawn(work)
            .await
            .map_err(|error| ApiError::new(ErrorReason::Internal, error.to_string()))?
    }

    /// A stream that counts as demand, and ends with an error when `items` does, when its caller's
    /// credential is revoked, or when the engine stops.
    fn stream<T: Send + 'static>(
        &self,
        caller: &Caller,
        items: impl Stream<Item = Result<T, ApiError>> + Send + 'static,
    ) -> Response<Streamed<T>> {
        let (revoked, stopping) = (self.0.access.revocation(caller), self.0.stopping.clone());
        let demand = self.0.demand.hold();
        let mut cut = Box::pin(async move {
            let _demand = demand;
            stopping.run_until_cancelled(revoked).await.map_or_else(ended, |()| guard::unauthenticated())
        });
        let mut items = Box::pin(items);
        // tonic polls no further after the first error.
        let items = stream::poll_fn(move |context| {
            let item = match cut.as_mut().poll(context) {
                Poll::Ready(error) => Err(error),
                Poll::Pending => ready!(items.poll_next_unpin(context)).unwrap_or_else(|| Err(ended())),
            };
            Poll::Ready(Some(item.map_err(Status::from)))
        });
        Response::new(Box::pin(items))
    }
}

fn ended() -> ApiError {
    ApiError::new(ErrorReason::Unavailable, "the engine ended the stream; watch again")
}
