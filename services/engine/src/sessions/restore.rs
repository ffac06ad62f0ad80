//! Reading a session back from the store, whatever single record of it is damaged.

use std::ops::Range;

use futures_util::TryStreamExt;
use myelin_proto::{ApiError, ErrorReason};
use myelin_store::{Direction, ItemPage, ItemSelection, Store};
use myelin_timeline::Timeline;

use super::not_found;
use crate::storage_failed;

pub(super) struct Restored {
    pub(super) timeline: Timeline,
    /// Where the store says that the session is.
    pub(super) position: u64,
    pub(super) touched_at_ms: i64,
    /// Events that the state depends on are lost.
    pub(super) damaged: bool,
}

/// Folds the log from the last checkpoint on, or all of it if that is damaged.
pub(super) async fn load(store: &Store, session_id: &str) -> Result<Restored, ApiError> {
    let head = store.head(session_id).await.map_err(storage_failed)?.ok_or_else(|| not_found(session_id))?;
    let mut timeline = head.checkpoint.map(Timeline::from).unwrap_or_default();
    let damaged =
        timeline.state().position < head.position && replay(store, session_id, &mut timeline).await?;
    timeline.take_settled();
    if timeline.session().id != session_id {
        return Err(ApiError::new(
            ErrorReason::StorageFailed,
            format!("the records of {session_id} are damaged"),
        ));
    }
    if damaged {
        timeline.skip_lost_events(head.position, head.last_seq);
    }
    Ok(Restored { timeline, position: head.position, touched_at_ms: head.touched_at_ms, damaged })
}

/// Says whether it had to pass over an entry.
async fn replay(store: &Store, session_id: &str, timeline: &mut Timeline) -> Result<bool, ApiError> {
    let mut entries = store.entries(session_id, timeline.state().position);
    let mut damaged = false;
    while let Some(entry) = entries.try_next().await.map_err(storage_failed)? {
        if entry.is_none() {
            let after = timeline.state().position;
            tracing::warn!(
                session = session_id,
                after,
                "passing over a damaged log entry, which stays in the store"
            );
            damaged = true;
        }
        for event in entry.iter().flat_map(|entry| &entry.events) {
            timeline.replay(event);
        }
    }
    Ok(damaged)
}

#[derive(Clone)]
pub(super) struct Read {
    pub(super) turns: Range<u32>,
    pub(super) selection: ItemSelection,
    pub(super) direction: Direction,
    pub(super) max_bytes: usize,
}

/// An agent's stored items. If one is damaged, the session's items are first made again from its log.
pub(super) async fn items(
    store: &Store,
    session_id: &str,
    agent_id: &str,
    read: Read,
) -> Result<ItemPage, ApiError> {
    if read.turns.is_empty() {
        return Ok(ItemPage { items: Vec::new(), turns: read.turns, damaged: false });
    }
    let fetch = || {
        store.items(session_id, agent_id, read.turns.clone(), read.selection, read.direction, read.max_bytes)
    };
    let page = fetch().await.map_err(storage_failed)?;
    if !page.damaged {
        return Ok(page);
    }
    tracing::warn!(session = session_id, "rebuilding damaged items from the log");
    let mut timeline = Timeline::default();
    // A log with holes would make whole items worse.
    if replay(store, session_id, &mut timeline).await? {
        return Ok(page);
    }
    // Readers keep what they are given, so a gap that can still be filled must not reach them.
    store.repair_items(session_id, &timeline.take_settled()).await.map_err(storage_failed)?;
    fetch().await.map_err(storage_failed)
}
