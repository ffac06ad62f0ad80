//! The devices that are connected now.

use std::{collections::HashMap, net::IpAddr, sync::Arc};

use axum::{extract::Request, response::Response};
use myelin_service::telemetry::metrics;
use myelin_tunnel::{
    DeviceId,
    relay::{Registration, Tunnel},
};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SetOnce};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::refusal::Refusal;

pub(crate) struct Devices {
    connected: Mutex<HashMap<DeviceId, Arc<Device>>>,
    max_devices: usize,
    max_requests: usize,
    keepers: TaskTracker,
    closing: CancellationToken,
}

/// Listed before its registration is answered, so a device that believes itself connected is never offline.
struct Device {
    tunnel: SetOnce<Tunnel>,
    places: Arc<Semaphore>,
    closed: CancellationToken,
}

impl Devices {
    pub(crate) fn new(max_devices: usize, max_requests: usize) -> Arc<Self> {
        let (connected, keepers, closing) = Default::default();
        let devices = Arc::new(Self { connected, max_devices, max_requests, keepers, closing });
        let counted = Arc::downgrade(&devices);
        metrics::gauge("myelin.relay.devices", "Connected devices", move || {
            Some(counted.upgrade()?.connected.lock().len() as u64)
        });
        devices
    }

    /// A device that dials again replaces itself: its old connection may be dead without the relay knowing.
    pub(crate) fn admit(self: &Arc<Self>, registration: Registration) -> Result<(), Refusal> {
        let mut connected = self.connected.lock();
        if connected.len() >= self.max_devices && !connected.contains_key(&registration.device) {
            return Err(Refusal::TooManyDevices);
        }
        let device = Arc::new(Device {
            tunnel: SetOnce::new(),
            places: Arc::new(Semaphore::new(self.max_requests)),
            closed: self.closing.child_token(),
        });
        if let Some(replaced) = connected.insert(registration.device, device.clone()) {
            replaced.closed.cancel();
        }
        self.keepers.spawn(self.clone().keep(device, registration));
        Ok(())
    }

    async fn keep(self: Arc<Self>, device: Arc<Device>, registration: Registration) {
        let id = registration.device;
        tracing::info!(device = %id, "a device connected");
        let serve = async {
            let (tunnel, connection) = registration.open(device.closed.clone()).await?;
            let _ = device.tunnel.set(tunnel);
            connection.await
        };
        let error = device.closed.run_until_cancelled(serve).await.and_then(Result::err);
        tracing::info!(device = %id, error = error.map(tracing::field::display), "a device disconnected");
        device.closed.cancel();
        let mut connected = self.connected.lock();
        if connected.get(&id).is_some_and(|current| Arc::ptr_eq(current, &device)) {
            connected.remove(&id);
        }
    }

    pub(crate) async fn forward(
        &self,
        id: DeviceId,
        request: Request,
        client: IpAddr,
    ) -> Result<Response, Refusal> {
        let device = self.connected.lock().get(&id).cloned().ok_or(Refusal::Offline)?;
        let place = device.places.clone().try_acquire_owned().map_err(|_| Refusal::TooManyRequests)?;
        let tunnel = device.closed.run_until_cancelled(device.tunnel.wait()).await.ok_or(Refusal::Offline)?;
        Ok(tunnel.forward(request, client, place).await?)
    }

    pub(crate) async fn close(&self) {
        self.closing.cancel();
        self.keepers.close();
        self.keepers.wait().await;
    }
}
