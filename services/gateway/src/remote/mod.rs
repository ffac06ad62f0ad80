//! Remote Control: the switch, and the tunnel to a relay that it turns on and off.
//!
//! One task takes the switch's orders in turn, so a caller that goes away leaves nothing half done.

mod claim;
mod keeper;
mod link;

use std::sync::Arc;

use myelin_service::blocking;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use utoipa::ToSchema;

pub use self::link::RemoteLink;
use self::{claim::Claim, keeper::Keeper};
pub(crate) use self::{claim::Settings, link::Links};
use crate::{
    entrances::Entrances,
    error::{Code, Error},
};

const MAX_WAITING_ORDERS: usize = 8;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RemoteState {
    #[default]
    Off,
    /// Also while a lost relay is being dialled again.
    Starting,
    On,
    Stopping,
}

impl RemoteState {
    pub fn is_enabled(self) -> bool {
        matches!(self, Self::Starting | Self::On)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RemoteStatus {
    pub state: RemoteState,
    /// Known once the relay has answered.
    pub link: Option<RemoteLink>,
    pub device_id: Option<String>,
    /// Why the last attempt to connect failed.
    pub error: Option<String>,
}

struct Order {
    enable: bool,
    done: oneshot::Sender<Result<RemoteStatus, Error>>,
}

#[derive(Clone)]
pub(crate) struct Switch {
    orders: mpsc::Sender<Order>,
    pub status: watch::Receiver<RemoteStatus>,
}

impl Switch {
    pub(crate) async fn set(&self, enable: bool) -> Result<RemoteStatus, Error> {
        let busy = || Error::new(Code::Internal, "Remote Control is busy or stopping; try again");
        let (done, outcome) = oneshot::channel();
        self.orders.try_send(Order { enable, done }).map_err(|_| busy())?;
        outcome.await.map_err(|_| busy())?
    }
}

pub(crate) struct RemoteControl {
    settings: Settings,
    links: Links,
    orders: mpsc::Receiver<Order>,
    status: watch::Sender<RemoteStatus>,
    /// Present if the gateway starts with the switch on.
    first_claim: Option<Claim>,
    running: Option<Running>,
}

struct Running {
    stop: CancellationToken,
    /// Gives the claim back, so that the link is revoked before another process can take over.
    keeper: AbortOnDropHandle<Claim>,
}

impl RemoteControl {
    pub(crate) fn new(settings: Settings, links: Links) -> (Self, Switch) {
        let (send_order, orders) = mpsc::channel(MAX_WAITING_ORDERS);
        let status = watch::Sender::default();
        let switch = Switch { orders: send_order, status: status.subscribe() };
        (Self { settings, links, orders, status, first_claim: None, running: None }, switch)
    }

    /// Fails only for what waiting would not mend. A relay that is down must not keep the server from starting.
    pub(crate) async fn enable_from_the_start(&mut self) -> Result<(), Error> {
        self.first_claim = Some(self.claim().await?);
        Ok(())
    }

    /// The lock or the credential may have gone since the crash. The machine's own users still need the server.
    pub(crate) async fn resume(&mut self) {
        if let Err(error) = self.enable_from_the_start().await {
            tracing::warn!("{error}; the switch is now off");
            self.fall_back_to_off(&error);
        }
    }

    fn fall_back_to_off(&self, error: &Error) {
        self.status.send_replace(RemoteStatus { error: Some(error.to_string()), ..Default::default() });
    }

    /// The link outlasts `stopping`, so that it works again when the server is back.
    pub(crate) async fn run(mut self, entrances: Arc<Entrances>, stopping: &CancellationToken) {
        if let Some(claim) = self.first_claim.take() {
            self.start(self.keeper(claim, &entrances));
        }
        stopping.run_until_cancelled(self.take_orders(&entrances)).await;
        self.stop().await;
    }

    async fn take_orders(&mut self, entrances: &Arc<Entrances>) {
        while let Some(Order { enable, done }) = self.orders.recv().await {
            let outcome = if enable { self.enable(entrances).await } else { self.disable().await };
            let _ = done.send(outcome.map(|()| self.status.borrow().clone()));
        }
    }

    async fn enable(&mut self, entrances: &Arc<Entrances>) -> Result<(), Error> {
        let RemoteStatus { state, link, .. } = self.status.borrow().clone();
        if let (RemoteState::On, Some(link)) = (state, link)
            && self.links.works(&link).await?
        {
            return Ok(());
        }
        let was_enabled = self.running.is_some();
        let claim = match self.stop().await {
            Some(claim) => claim,
            None => self.claim().await?,
        };
        let mut keeper = self.keeper(claim, entrances);
        let outcome = keeper.connect().await;
        match &outcome {
            Err(error) if !was_enabled => self.fall_back_to_off(error),
            _ => self.start(keeper),
        }
        outcome
    }

    async fn disable(&mut self) -> Result<(), Error> {
        self.status.send_if_modified(|status| {
            let was_enabled = status.state.is_enabled();
            status.state = if was_enabled { RemoteState::Stopping } else { RemoteState::Off };
            was_enabled
        });
        let outcome = match self.stop().await {
            Some(_claim) => self.links.revoke().await,
            None => self.links.revoke_if_abandoned().await,
        };
        self.status.send_replace(RemoteStatus::default());
        outcome
    }

    async fn claim(&self) -> Result<Claim, Error> {
        let settings = self.settings.clone();
        let claim = blocking(move || Claim::take(&settings)).await?;
        let device_id = Some(claim.dialer.device().to_string());
        self.status.send_replace(RemoteStatus {
            state: RemoteState::Starting,
            device_id,
            ..Default::default()
        });
        Ok(claim)
    }

    fn keeper(&self, claim: Claim, entrances: &Arc<Entrances>) -> Keeper {
        Keeper::new(claim, self.links.clone(), entrances.clone(), self.status.clone())
    }

    fn start(&mut self, keeper: Keeper) {
        let stop = CancellationToken::new();
        let keeper = AbortOnDropHandle::new(tokio::spawn(keeper.run(stop.clone())));
        self.running = Some(Running { stop, keeper });
    }

    async fn stop(&mut self) -> Option<Claim> {
        let Running { stop, keeper } = self.running.take()?;
        stop.cancel();
        keeper.await.ok()
    }
}
