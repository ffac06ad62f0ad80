//! The gRPC server: `myelin.v1`, health and reflection, all behind one guard.

mod access;
mod catalogue;
mod config;
mod conversation;
mod debug;
mod feed;
mod files;
mod forward;
mod guard;
mod host;
mod import;
mod lending;
mod preferences;
mod project;
mod server;
mod sessions;
mod terminals;
mod tools;
mod workspaces;

use std::{
    pin::Pin,
    sync::Arc,
    task::{Poll, ready},
};

use futures_util::{Stream, StreamExt, stream};
use myelin_proto::{
    ApiError, ErrorReason, MAX_IMPORT_BYTES, Role, access_service_server::AccessServiceServer,
    agent_service_server::AgentServiceServer, catalogue_service_server::CatalogueServiceServer,
    config_service_server::ConfigServiceServer, conversation_service_server::ConversationServiceServer,
    debug_service_server::DebugServiceServer, feed_service_server::FeedServiceServer,
    file_service_server::FileServiceServer, host_service_server::HostServiceServer,
    import_service_server::ImportServiceServer, lending_service_server::LendingServiceServer,
    preference_service_server::PreferenceServiceServer, project_service_server::ProjectServiceServer,
    server_service_server::ServerServiceServer, session_service_server::SessionServiceServer,
    task_service_server::TaskServiceServer, terminal_service_server::TerminalServiceServer,
    tool_service_server::ToolServiceServer, workspace_service_server::WorkspaceServiceServer,
};
use myelin_service::grpc::{Listeners, Services};
use tonic::{Request, Response, Status};

use crate::{access::Caller, blocking, config::Client, engine::Engine, limits, sessions::Handle};

type Reply<T> = Result<Response<T>, Status>;
type Streamed<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// Implements every service.
#[derive(Clone)]
struct Api(Arc<Engine>);

fn services(api: &Api) -> Services {
    Services::new(myelin_proto::DESCRIPTORS)
        .add_service(SessionServiceServer::new(api.clone()).max_decoding_message_size(limits::REQUEST_BYTES))
        .add_service(ConversationServiceServer::new(api.clone()))
        .add_service(LendingServiceServer::new(api.clone()).max_decoding_message_size(limits::REQUEST_BYTES))
        .add_service(TaskServiceServer::new(api.clone()))
        .add_service(FileServiceServer::new(api.clone()))
        .add_service(ProjectServiceServer::new(api.clone()))
        .add_service(HostServiceServer::new(api.clone()))
        .add_service(TerminalServiceServer::new(api.clone()))
        .add_service(ImportServiceServer::new(api.clone()).max_decoding_message_size(MAX_IMPORT_BYTES))
        .add_service(WorkspaceServiceServer::new(api.clone()))
        .add_service(ConfigServiceServer::new(api.clone()))
        .add_service(PreferenceServiceServer::new(api.clone()))
        .add_service(ToolServiceServer::new(api.clone()))
        .add_service(ServerServiceServer::new(api.clone()))
        .add_service(AccessServiceServer::new(api.clone()))
        .add_service(CatalogueServiceServer::new(api.clone()))
        .add_service(AgentServiceServer::new(api.clone()))
        .add_service(DebugServiceServer::new(api.clone()))
        .add_service(FeedServiceServer::new(api.clone()))
}

/// Serves until the engine is stopping. If it cannot, it makes the engine drain.
pub(crate) async fn serve(engine: Arc<Engine>, listeners: Listeners) {
    let _drain = engine.draining.clone().drop_guard();
    let api = Api(engine.clone());
    if let Err(error) = services(&api).serve(api, listeners, &engine.draining, &engine.stopping).await {
        tracing::error!(%error, "the gRPC server failed");
    }
}

fn caller<T>(request: &Request<T>) -> Result<Caller, ApiError> {
    request.extensions().get().cloned().ok_or_else(guard::unauthenticated)
}

/// A client chooses what runs on the engine's machine, and where the keys go.
fn client_of(caller: &Caller, client: Option<myelin_proto::Client>) -> Result<Option<Arc<Client>>, ApiError> {
    let Some(client) = client else { return Ok(None) };
    caller.require(Role::Admin)?;
    Ok(Some(Arc::new(client.try_into()?)))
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

    /// Runs a blocking edit of the settings files, for every engine.
    async fn edit_settings<T: Send + 'static>(
        &self,
        edit: impl FnOnce(&Engine) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let (engine, editor) = (self.0.clone(), self.0.clone());
        self.to_the_end(async move {
            let edit = blocking(move || edit(&editor));
            match &engine.cluster {
                Some(cluster) => cluster.mirror.edit(edit).await,
                None => edit.await,
            }
        })
        .await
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
