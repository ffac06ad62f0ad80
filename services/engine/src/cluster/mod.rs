//! One engine among several on a PostgreSQL database.

mod mirror;
mod ownership;
mod upkeep;

use std::{collections::HashMap, fs, io, sync::Arc, time::Duration};

use myelin_service::{
    Home, Link, Socket, blocking,
    network::{Remote, Tls},
    write_atomically,
};
use myelin_store::{Applicant, LEASE, Lease, Store, Writer, within};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tokio::time::{Instant, sleep, timeout_at};
use ulid::Ulid;

pub use self::mirror::migrate_store;
pub(crate) use self::{
    mirror::Mirror,
    ownership::{Claim, Ownership, Place},
    upkeep::keep_up,
};
use crate::Error;

const RENEWAL: Duration = Duration::from_secs(1);
/// For a database that has gone silent.
const QUERY_LIMIT: Duration = Duration::from_secs(10);
/// The same where a migration must fit.
const JOIN_LIMIT: Duration = Duration::from_secs(300);
/// Leaves time to try another connection.
const RENEWAL_LIMIT: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(200);
/// An engine stops relying on its lease this long before others may end it.
const MARGIN: Duration = Duration::from_secs(1);
/// Addresses come and go with pods, so the links to them are dropped when there are more than this.
const MOST_LINKS: usize = 256;

#[derive(Clone)]
pub struct ClusterOptions {
    pub database: SecretString,
    /// The URL at which other engines reach this one. Without it, they cannot pass it calls.
    pub advertise: Option<String>,
    /// For reaching them.
    pub tls: Tls,
    /// A new home's settings files replace the database's, once for each version of them.
    pub apply_settings: bool,
}

pub(crate) struct Cluster {
    lease: Arc<Lease>,
    relied_on_until: Mutex<Instant>,
    pub(crate) ownership: Ownership,
    pub(crate) mirror: Mirror,
    /// Other engines may have other homes.
    pub(crate) is_advertised: bool,
    tls: Tls,
    links: Mutex<HashMap<String, Link>>,
}

impl Cluster {
    /// Waits for a database that is away. The caller must hold the home's lock, which proves that the home's
    /// last engine is gone.
    pub(crate) async fn join(home: &Home, options: ClusterOptions) -> Result<(Store, Writer, Self), Error> {
        let (file, token) = (home.lease_file(), Ulid::generate().to_string());
        let predecessor = blocking({
            let file = file.clone();
            move || fs::read_to_string(file).unwrap_or_default()
        })
        .await;
        let (address, mut has_warned) = (options.advertise.as_deref().unwrap_or(""), false);
        let mut first_refusal = None;
        let (asked_at, (store, writer, lease)) = loop {
            let (asked_at, applicant) =
                (Instant::now(), Applicant { address, token: &token, predecessor: &predecessor });
            match within(JOIN_LIMIT, Store::join(options.database.expose_secret(), applicant)).await {
                Ok(joined) => break (asked_at, joined),
                // The other may be dead, and its lease about to run out.
                Err(myelin_store::Error::NotAlone)
                    if first_refusal.get_or_insert(asked_at).elapsed() < LEASE + MARGIN => {}
                Err(error) if !error.is_transient() => return Err(Error::Database(error)),
                Err(_) if has_warned => {}
                Err(error) => tracing::warn!(%error, "waiting for the database"),
            }
            has_warned = true;
            sleep(RETRY).await;
        };
        blocking(move || write_atomically(&file, token.as_bytes())).await?;
        let lease = Arc::new(lease);
        let cluster = Self {
            ownership: Ownership::new(lease.clone()),
            mirror: Mirror::new(home.clone(), store.clone(), lease.clone(), options.apply_settings),
            lease,
            relied_on_until: Mutex::new(asked_at + LEASE - MARGIN),
            is_advertised: options.advertise.is_some(),
            tls: options.tls,
            links: Mutex::default(),
        };
        Ok((store, writer, cluster))
    }

    /// False as soon as another engine could have taken over.
    pub(crate) fn has_lease(&self) -> bool {
        Instant::now() < *self.relied_on_until.lock()
    }

    /// Returns once the lease has ended, or could not be renewed in time.
    pub(crate) async fn renew_lease(&self) {
        while self.has_lease() {
            let (asked_at, deadline) = (Instant::now(), *self.relied_on_until.lock());
            match timeout_at(deadline, within(RENEWAL_LIMIT, self.lease.renew())).await {
                Ok(Ok(())) => {
                    *self.relied_on_until.lock() = asked_at + LEASE - MARGIN;
                    sleep(RENEWAL).await;
                }
                Ok(Err(myelin_store::Error::Fenced)) | Err(_) => *self.relied_on_until.lock() = asked_at,
                Ok(Err(error)) => {
                    tracing::warn!(%error, "cannot renew the lease");
                    sleep(RETRY).await;
                }
            }
        }
    }

    /// Frees every session at once. If it fails, they are free when the lease runs out.
    pub(crate) async fn leave(&self) {
        let _ = tokio::time::timeout(RENEWAL, self.lease.end()).await;
    }

    /// A call over it fails at once if nobody listens.
    pub(crate) fn link_to(&self, address: &str) -> io::Result<Link> {
        let mut links = self.links.lock();
        if let Some(link) = links.get(address) {
            return Ok(link.clone());
        }
        if links.len() == MOST_LINKS {
            links.clear();
        }
        let link =
            Link::remote(Remote::new(&[address.to_owned()], &self.tls)?, Socket::Engine, Duration::ZERO);
        links.insert(address.to_owned(), link.clone());
        Ok(link)
    }
}
