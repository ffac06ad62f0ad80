//! Reading a session's whole log, which wakes no session.

use futures_util::{Stream, TryStreamExt, stream};
use myelin_proto::{ApiError, Event};
use myelin_store::Store;
use prost::Message;

use crate::{engine::Engine, storage_failed};

/// The log is read this much at a time, so that a slow caller holds none of the store's connections.
const PAGE_BYTES: usize = 1 << 20;

impl Engine {
    /// The events after a position, commit by commit.
    pub(crate) async fn commits(
        &self,
        session_id: String,
        after: u64,
    ) -> Result<impl Stream<Item = Result<Vec<Event>, ApiError>> + use<>, ApiError> {
        self.session(&session_id).await?;
        let start = (self.store.clone(), session_id, after);
        let pages = stream::try_unfold(start, |(store, session_id, after)| async move {
            let commits = page(&store, &session_id, after).await?;
            let end = commits.last().and_then(|events| events.last()).map(|event| event.position);
            let commits = stream::iter(commits.into_iter().map(Ok));
            Ok::<_, ApiError>(end.map(|end| (commits, (store, session_id, end))))
        });
        Ok(pages.try_flatten())
    }
}

async fn page(store: &Store, session_id: &str, after: u64) -> Result<Vec<Vec<Event>>, ApiError> {
    let (mut entries, mut commits, mut bytes) = (store.entries(session_id, after), Vec::new(), 0);
    while bytes < PAGE_BYTES
        && let Some(entry) = entries.try_next().await.map_err(storage_failed)?
    {
        let mut entry = entry.unwrap_or_default();
        entry.events.retain(|event| event.position > after);
        bytes += entry.encoded_len();
        commits.extend(Some(entry.events).filter(|events| !events.is_empty()));
    }
    Ok(commits)
}
