//! The indexer: follows the engine's change feed into an index, and answers queries over gRPC.

mod document;
mod follower;
mod index;
mod query;
mod rank;
mod scan;
mod service;
mod snippet;
mod status;
mod text;

use std::{io, sync::Arc, time::Duration};

use myelin_proto::search_service_server::SearchServiceServer;
use myelin_service::{
    Socket, blocking,
    grpc::{Listeners, Services},
    network::{Exposure, Peers},
};
use tokio::{runtime::Handle, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{follower::Follower, service::Api, status::Shared};

/// How long a call waits for an engine that is starting or restarting.
const ENGINE_PATIENCE: Duration = Duration::from_secs(10);
const LOCK_RETRY: Duration = Duration::from_millis(100);
/// How long queries in flight get to finish.
const CLOSE: Duration = Duration::from_secs(1);

/// Serves on the home's socket, and on `listen` if it is given, until `shutdown`. While another indexer
/// has the home, it stands by.
pub async fn run(peers: Peers, listen: Option<Exposure>, shutdown: CancellationToken) -> io::Result<()> {
    let home = peers.home.clone();
    let lock = loop {
        if let Some(lock) = Socket::Indexer.lock(&home)? {
            break lock;
        }
        if shutdown.run_until_cancelled(sleep(LOCK_RETRY)).await.is_none() {
            return Ok(());
        }
    };
    let tcp = match listen {
        Some(exposure) => Some(exposure.bind().await?),
        None => None,
    };
    let listeners = Listeners { socket: Socket::Indexer.listen(&home, &lock)?, tcp };

    let (engine, shared) = (peers.link(Socket::Engine, ENGINE_PATIENCE), Arc::<Shared>::default());
    shared.publish_metrics();
    let api = Api::new(engine.clone(), shared.clone());
    let stop = shutdown.child_token();
    let follow = blocking({
        let (follower, stop, runtime) = (Follower { home, engine, shared }, stop.clone(), Handle::current());
        move || runtime.block_on(follower.run(stop))
    });
    let serve = async {
        let _stop = stop.drop_guard_ref();
        let services =
            Services::new(myelin_proto::DESCRIPTORS).add_service(SearchServiceServer::new(api.clone()));
        let overdue = async {
            stop.cancelled().await;
            sleep(CLOSE).await;
        };
        tokio::select! {
            outcome = services.serve(api, listeners, &stop, &stop) => outcome.map_err(io::Error::other),
            () = overdue => Ok(()),
        }
    };
    tokio::join!(follow, serve).1
}

#[cfg(test)]
mod tests;
