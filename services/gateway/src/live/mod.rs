//! The WebSockets.
//!
//! Each socket is one task (`socket`) that writes out its `outbox` and lets a `client` answer its frames.
//! Each watched session has one `hub`, which follows the engine and fills the outboxes of its members as
//! their `view`s allow. What every connection should hear comes from `news`.
//!
//! Locks are taken in the order hub, connections, outbox, and none is held across an await.

mod asyncapi;
mod client;
mod connection;
mod hub;
mod news;
mod outbox;
mod socket;
mod upgrade;
mod view;

use std::{cell::OnceCell, collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use ulid::Ulid;

pub(crate) use self::{
    asyncapi::asyncapi,
    connection::ConnectionInfo,
    upgrade::{handshake, router},
};
use self::{connection::Connection, hub::Hubs, outbox::Ending};
use crate::{access::Authenticator, engine::Upstream};

/// How long a shutdown waits for sockets to take their close frames.
const CLOSING_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Live {
    shared: Arc<Shared>,
    news: Arc<AbortOnDropHandle<()>>,
}

struct Shared {
    server_id: String,
    authenticator: Authenticator,
    hubs: Arc<Hubs>,
    connections: Mutex<BTreeMap<Ulid, Arc<Connection>>>,
    sockets: TaskTracker,
}

impl Live {
    pub(crate) fn start(upstream: Upstream, authenticator: Authenticator, server_id: String) -> Self {
        let shared = Arc::new(Shared {
            server_id,
            authenticator,
            hubs: Hubs::new(upstream.clone()),
            connections: Mutex::default(),
            sockets: TaskTracker::new(),
        });
        let counted = Arc::downgrade(&shared);
        myelin_service::telemetry::metrics::gauge("myelin.websockets.open", "Open WebSockets", move || {
            Some(counted.upgrade()?.sockets.len() as u64)
        });
        let news = AbortOnDropHandle::new(tokio::spawn(news::follow(shared.clone(), upstream)));
        Self { shared, news: Arc::new(news) }
    }

    pub(crate) async fn shutdown(&self) {
        self.news.abort();
        self.shared.sockets.close();
        for connection in self.shared.all_connections() {
            connection.outbox.close(Ending::Shutdown);
        }
        if tokio::time::timeout(CLOSING_GRACE, self.shared.sockets.wait()).await.is_err() {
            tracing::debug!(count = self.shared.sockets.len(), "sockets did not close in time");
        }
    }

    /// For a socket of another protocol.
    pub(crate) fn spawn_socket(&self, socket: impl Future<Output = ()> + Send + 'static) {
        self.shared.sockets.spawn(socket);
    }

    /// Oldest first.
    pub(crate) fn connections(&self) -> Vec<ConnectionInfo> {
        self.shared.all_connections().iter().map(|connection| connection.info()).collect()
    }
}

impl Shared {
    fn all_connections(&self) -> Vec<Arc<Connection>> {
        self.connections.lock().values().cloned().collect()
    }
}

/// A frame as it goes on the wire. It is empty, and so is never sent, if stored JSON in it is damaged.
fn encode(frame: &impl Serialize) -> Bytes {
    const USUAL_SIZE: usize = 512;
    let mut json = Vec::with_capacity(USUAL_SIZE);
    if let Err(error) = serde_json::to_writer(&mut json, frame) {
        tracing::error!(%error, "cannot encode a frame");
        return Bytes::new();
    }
    json.shrink_to(USUAL_SIZE);
    json.into()
}

/// A frame that is encoded when its first reader wants it, and shared with the rest.
struct Lazy<T> {
    value: T,
    bytes: OnceCell<Bytes>,
}

impl<T> From<T> for Lazy<T> {
    fn from(value: T) -> Self {
        Self { value, bytes: OnceCell::new() }
    }
}

impl<T: Serialize> Lazy<T> {
    fn bytes(&self) -> Bytes {
        self.bytes.get_or_init(|| encode(&self.value)).clone()
    }
}

/// The pauses between attempts to open a stream from the engine.
#[derive(Default)]
struct Backoff {
    failures: u32,
}

impl Backoff {
    async fn pause(&mut self) {
        tokio::time::sleep(Duration::from_millis(5 << self.failures.min(8))).await;
        self.failures = self.failures.saturating_add(1);
    }
}
