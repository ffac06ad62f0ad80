//! Which sessions this engine owns. It claims one on first use, and lets it go once nothing here uses it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use myelin_store::{Holder, Lease, Result, within};
use parking_lot::Mutex;
use rand::seq::IndexedRandom;
use tokio::sync::RwLock;

use super::QUERY_LIMIT;

/// Keeps a session with this engine.
pub(crate) struct Claim(Arc<()>);

pub(crate) enum Place {
    Here(Claim),
    /// With the engine at this address, which is empty if that one advertises none.
    Elsewhere(String),
    /// There is no such session.
    Nowhere,
}

pub(crate) struct Ownership {
    lease: Arc<Lease>,
    state: Mutex<State>,
    /// Claims share it and a release has it alone, so that no release undoes a later claim.
    changing: RwLock<()>,
}

#[derive(Default)]
struct State {
    held: HashMap<String, Arc<()>>,
    /// Not held, though the database may say so.
    unreleased: HashSet<String>,
    /// The engines to hand sessions to. Empty unless this one drains.
    heirs: Vec<String>,
}

impl Ownership {
    pub(super) fn new(lease: Arc<Lease>) -> Self {
        Self { lease, state: Mutex::default(), changing: RwLock::default() }
    }

    /// Claims a session that has no owner, unless there is an heir to send it to, or with `may_share` an engine
    /// that has less to do.
    pub(crate) async fn place(&self, session_id: &str, may_share: bool) -> Result<Place> {
        if let Some(held) = self.state.lock().held.get(session_id) {
            return Ok(Place::Here(Claim(held.clone())));
        }
        Box::pin(within(QUERY_LIMIT, self.look_up(session_id, may_share))).await
    }

    async fn look_up(&self, session_id: &str, may_share: bool) -> Result<Place> {
        let _changing = self.changing.read().await;
        loop {
            let is_ours = match self.lease.holder(session_id).await? {
                Holder::Missing => return Ok(Place::Nowhere),
                Holder::Other { address } => return Ok(Place::Elsewhere(address)),
                Holder::Ourselves => true,
                Holder::Nobody => false,
            };
            if may_share
                && !is_ours
                && let Some(idler) = self.lease.idler().await?
            {
                return Ok(Place::Elsewhere(idler));
            }
            {
                let mut state = self.state.lock();
                if let Some(heir) = state.heirs.choose(&mut rand::rng()) {
                    return Ok(Place::Elsewhere(heir.clone()));
                }
                // The claim may be stored even if this call is dropped or fails.
                state.unreleased.insert(session_id.to_owned());
            }
            if is_ours || self.lease.claim(session_id).await? {
                let mut state = self.state.lock();
                return Ok(Place::Here(Claim(state.held.entry(session_id.to_owned()).or_default().clone())));
            }
        }
    }

    pub(super) fn set_heirs(&self, heirs: Vec<String>) {
        self.state.lock().heirs = heirs;
    }

    /// Gives a session up if there is an heir and `claim` is its only one. Its holder must then write no more.
    pub(crate) fn hand_over(&self, session_id: &str, claim: &Claim) -> bool {
        let mut state = self.state.lock();
        let can_go = !state.heirs.is_empty() && Arc::strong_count(&claim.0) == 2;
        if can_go {
            state.held.remove(session_id);
            state.unreleased.insert(session_id.to_owned());
        }
        can_go
    }

    pub(super) async fn release_unused(&self) -> Result<()> {
        let unused = || {
            let State { held, unreleased, .. } = &mut *self.state.lock();
            unreleased.extend(held.extract_if(|_, claims| Arc::strong_count(claims) == 1).map(|(id, _)| id));
            unreleased.retain(|id| !held.contains_key(id));
            Vec::from_iter(unreleased.iter().cloned())
        };
        let _changing = self.changing.write().await;
        let session_ids = unused();
        if !session_ids.is_empty() {
            self.lease.release(&session_ids).await?;
            let mut state = self.state.lock();
            session_ids.iter().for_each(|id| _ = state.unreleased.remove(id));
        }
        Ok(())
    }
}
