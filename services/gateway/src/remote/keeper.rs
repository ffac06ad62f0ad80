//! Keeps one tunnel connected, through whatever happens to the relay and the network.

use std::{sync::Arc, time::Duration};

use myelin_tunnel::device::Tunnel;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    Links, RemoteLink, RemoteState, RemoteStatus,
    claim::{Claim, failure},
};
use crate::{edge::Edge, entrances::Entrances, error::Error};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A tunnel that lived this long was healthy, and its loss starts a new count.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);

pub(super) struct Keeper {
    claim: Claim,
    links: Links,
    entrances: Arc<Entrances>,
    status: watch::Sender<RemoteStatus>,
    /// Kept from one tunnel to the next, so that a reconnect neither lifts a ban nor replaces a revoked link.
    entrance: Option<(RemoteLink, Arc<Edge>)>,
    connected: Option<(Tunnel, Arc<Edge>)>,
}

impl Keeper {
    pub(super) fn new(
        claim: Claim,
        links: Links,
        entrances: Arc<Entrances>,
        status: watch::Sender<RemoteStatus>,
    ) -> Self {
        Self { claim, links, entrances, status, entrance: None, connected: None }
    }

    /// Makes one attempt, and reports how it went.
    pub(super) async fn connect(&mut self) -> Result<(), Error> {
        self.try_connect().await.inspect_err(|error| self.report(error))
    }

    async fn try_connect(&mut self) -> Result<(), Error> {
        let dialer = &self.claim.dialer;
        let unusable = |error| failure(format!("the relay at {}: {error}", dialer.relay()));
        let tunnel = dialer.dial().await.map_err(unusable)?;
        let address = tunnel.address();
        let (link, edge) = match self.entrance.clone().filter(|(link, _)| link.address() == address.as_str())
        {
            Some(known) => known,
            None => {
                let edge = self.entrances.tunnelled(address).await.map_err(failure)?;
                (self.links.for_address(address.as_str()).await?, Arc::new(edge))
            }
        };
        tracing::info!(%address, "Remote Control is on");
        self.entrance = Some((link.clone(), edge.clone()));
        self.connected = Some((tunnel, edge));
        self.status.send_modify(|status| {
            (status.state, status.link, status.error) = (RemoteState::On, Some(link), None);
        });
        Ok(())
    }

    pub(super) async fn run(mut self, stop: CancellationToken) -> Claim {
        let mut failures = 0;
        loop {
            if self.connected.is_none() {
                stop.run_until_cancelled(self.connect()).await;
            }
            if let Some((tunnel, edge)) = self.connected.take() {
                let since = Instant::now();
                let outcome = tunnel.serve(edge, &stop).await;
                if stop.is_cancelled() {
                    return self.claim;
                }
                tracing::debug!(?outcome, "the tunnel closed");
                self.report(&failure(format!("lost the relay at {}", self.claim.dialer.relay())));
                failures = if since.elapsed() < HEALTHY_AFTER { failures } else { 0 };
            }
            // The spread keeps all of a restarted relay's devices from dialling at once.
            let pause = pause_after(failures).mul_f64(rand::random_range(0.5..1.0));
            if stop.run_until_cancelled(sleep(pause)).await.is_none() {
                return self.claim;
            }
            failures = failures.saturating_add(1);
        }
    }

    /// A laptop that is offline for a day says so once.
    fn report(&self, error: &Error) {
        self.status.send_if_modified(|status| {
            let is_news = status.error.replace(error.to_string()).as_ref() != Some(&error.message);
            if is_news {
                tracing::warn!("{error}");
            }
            status.state = RemoteState::Starting;
            is_news
        });
    }
}

fn pause_after(failures: u32) -> Duration {
    FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_half_a_minute() {
        let pauses = [0, 1, 2, 8, u32::MAX].map(|failures| pause_after(failures).as_millis());
        assert_eq!(pauses, [200, 400, 800, 30_000, 30_000]);
    }
}
