//! Remote Control's meeting point. Devices dial in, and clients' requests go to them through their tunnels.
//!
//! It stores nothing and holds no credential of any device, which checks every request itself.

mod devices;
mod flags;
mod refusal;

use std::{sync::Arc, time::Duration};

use axum::{
    extract::Request,
    http::{header::HOST, uri::Authority},
    response::Response,
};
use myelin_listener::{Handler, Listener, Peer};
use myelin_tunnel::{Addressing, RelayCredential, relay::Registration};
use tokio_util::sync::CancellationToken;

pub use crate::flags::Flags;
use crate::{
    devices::Devices,
    refusal::{Reader, Refusal},
};

/// A client that stops reading would otherwise keep one of its device's places for ever.
const STALL_LIMIT: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}")]
    Flag(String),
    #[error(transparent)]
    Listener(#[from] myelin_listener::Error),
}

/// A relay that has its port. Connections wait until it serves.
pub struct Relay {
    listener: Listener,
    switchboard: Arc<Switchboard>,
}

impl Relay {
    pub async fn bind(flags: Flags) -> Result<Self, StartError> {
        let addressing = flags.addressing().map_err(StartError::Flag)?;
        let credential = myelin_service::blocking(RelayCredential::from_environment).await;
        let credential = credential.map_err(StartError::Flag)?;
        let listener = Listener::bind(flags.listen, 0, &flags.exposure).await?;
        listener.drop_stalled_clients(STALL_LIMIT)?;
        let devices = Devices::new(flags.max_devices as usize, flags.max_requests as usize);
        Ok(Self { listener, switchboard: Arc::new(Switchboard { addressing, credential, devices }) })
    }

    /// Where a client on this machine finds the relay.
    pub fn url(&self) -> String {
        self.listener.local_origin()
    }

    /// Serves until `shutdown`, then answers the requests in flight and drops the devices.
    pub async fn serve(self, shutdown: CancellationToken) {
        let _ready = myelin_service::ops::ready();
        self.listener.serve(self.switchboard.clone(), &shutdown).await;
        self.switchboard.devices.close().await;
    }
}

struct Switchboard {
    addressing: Addressing,
    credential: RelayCredential,
    devices: Arc<Devices>,
}

impl Switchboard {
    async fn route(&self, request: Request, peer: Peer) -> Result<Response, Refusal> {
        let host = request.headers().get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        match self.addressing.device(host.as_ref().map_or("", Authority::host), request.uri().path()) {
            Some(device) => self.devices.forward(device, request, peer.address).await,
            None if request.uri().path() == myelin_tunnel::PATH => {
                let registered = self.register(request);
                registered
                    .inspect_err(|reason| tracing::info!(peer = %peer.address, %reason, "refused a device"))
            }
            None => Err(Refusal::NoSuchAddress),
        }
    }

    fn register(&self, request: Request) -> Result<Response, Refusal> {
        let (registration, response) = Registration::read(request, &self.credential, &self.addressing)?;
        self.devices.admit(registration)?;
        Ok(response)
    }
}

impl Handler for Switchboard {
    async fn answer(&self, request: Request, peer: Peer) -> Response {
        let reader = Reader::of(request.headers());
        self.route(request, peer).await.unwrap_or_else(|refusal| refusal.tell(reader))
    }

    fn overloaded(&self, request: &Request) -> Response {
        Refusal::Overloaded.tell(Reader::of(request.headers()))
    }
}
