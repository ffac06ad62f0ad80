//! A connection as the rest of the gateway knows it, and its life from the upgrade to the close.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use hyper::upgrade::OnUpgrade;
use myelin_listener::Line;
use parking_lot::Mutex;
use serde::Serialize;
use tokio_util::task::AbortOnDropHandle;
use ulid::Ulid;
use utoipa::ToSchema;

use super::{
    Shared,
    client::Client,
    hub::Seat,
    outbox::{Ending, Outbox},
    socket::Socket,
};
use crate::{access::Caller, model::Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = SocketProtocol)]
pub(super) enum Protocol {
    V1,
    V3,
}

pub(super) struct Connection {
    pub id: Ulid,
    pub protocol: Protocol,
    pub caller: Caller,
    pub outbox: Arc<Outbox>,
    pub has_client_hello: AtomicBool,
    /// By session id. Only the connection's own task changes it, and it takes no other lock under this one.
    pub seats: Mutex<BTreeMap<String, Arc<Seat>>>,
    /// What relays each attached terminal's output, by its id.
    pub terminals: Mutex<BTreeMap<String, AbortOnDropHandle<()>>>,
    connected_at: Time,
    peer: IpAddr,
    user_agent: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ConnectionInfo {
    id: String,
    protocol: Protocol,
    /// The name of its credential.
    identity: String,
    connected_at: Time,
    remote_address: String,
    user_agent: Option<String>,
    has_client_hello: bool,
    /// Session ids.
    subscriptions: Vec<String>,
}

impl Connection {
    pub(super) fn unsubscribe(&self, session_id: &str) {
        // Dropping a seat locks its hub, which must not happen under this lock.
        let seat = self.seats.lock().remove(session_id);
        drop(seat);
    }

    pub(super) fn new(protocol: Protocol, caller: Caller, peer: IpAddr, user_agent: Option<String>) -> Self {
        Self {
            id: Ulid::generate(),
            protocol,
            caller,
            outbox: Arc::default(),
            has_client_hello: AtomicBool::new(false),
            seats: Mutex::default(),
            terminals: Mutex::default(),
            connected_at: Time::now(),
            peer,
            user_agent,
        }
    }

    pub(super) fn public_id(&self) -> String {
        format!("conn_{}", self.id)
    }

    pub(super) fn info(&self) -> ConnectionInfo {
        ConnectionInfo {
            id: self.public_id(),
            protocol: self.protocol,
            identity: self.caller.identity.name.clone(),
            connected_at: self.connected_at,
            remote_address: self.peer.to_string(),
            user_agent: self.user_agent.clone(),
            has_client_hello: self.has_client_hello.load(Ordering::Relaxed),
            subscriptions: self.seats.lock().keys().cloned().collect(),
        }
    }
}

/// Lists a connection for as long as it lives.
struct Listing<'a> {
    shared: &'a Shared,
    connection: &'a Connection,
}

impl<'a> Listing<'a> {
    fn new(shared: &'a Shared, connection: &'a Arc<Connection>) -> Self {
        shared.connections.lock().insert(connection.id, connection.clone());
        if shared.sockets.is_closed() {
            connection.outbox.close(Ending::Shutdown);
        }
        Self { shared, connection }
    }
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        self.shared.connections.lock().remove(&self.connection.id);
        let seats = std::mem::take(&mut *self.connection.seats.lock());
        drop(seats);
    }
}

/// Every idle socket pays for the size of this future, so whatever is large and rare is boxed.
pub(super) async fn serve(
    shared: Arc<Shared>,
    connection: Arc<Connection>,
    upgrade: OnUpgrade,
    line: Option<Arc<Line>>,
) {
    let client = Client { shared: &shared, connection: &connection };
    client.greet();
    let listing = Listing::new(&shared, &connection);
    let Some(mut socket) = Box::pin(open(client, upgrade, line)).await else { return };
    let ending = loop {
        let answered = match socket.receive().await {
            Ok(frame) => socket.wait_for(Box::pin(client.answer(frame))).await,
            Err(ending) => Err(ending),
        };
        if let Err(ending) = answered {
            break ending;
        }
    };
    connection.outbox.close(ending);
    client.explain(ending);
    drop(listing);
    Box::pin(socket.close(ending)).await;
}

async fn open(client: Client<'_>, upgrade: OnUpgrade, line: Option<Arc<Line>>) -> Option<Box<Socket>> {
    let Client { shared, connection } = client;
    let io = upgrade.await.ok()?;
    // A revocation may have swept the list between the guard's check and this connection's entry.
    if !shared.authenticator.still_valid(&connection.caller).await {
        connection.outbox.close(Ending::Revoked);
    }
    Some(Box::new(Socket::new(io, line, connection.protocol, connection.outbox.clone()).await))
}
