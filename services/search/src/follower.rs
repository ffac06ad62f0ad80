//! Keeps the index in step with the engine's feed. It blocks between awaits, so it has a thread of its own.
//!
//! A commit costs a segment and several syncs however little it holds. So changes wait in memory until a
//! query wants them, or they are many or old. The cursor waits with them, and a crash loses nothing.

use std::{convert::Infallible, mem, sync::Arc, time::Duration};

use myelin_proto::{
    ApiError, ErrorReason, FeedCursor, TextUnit, WatchTextRequest, WatchTextResponse,
    feed_service_client::FeedServiceClient,
};
use myelin_service::{Credential, Home, Link, token};
use prost::Message;
use secrecy::ExposeSecret;
use tantivy::TantivyError;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tonic::Streaming;

use crate::{
    index::Index,
    status::{Phase, Shared},
};

type Result<T, E = TantivyError> = std::result::Result<T, E>;

const BATCH_BYTES: usize = 4 << 20;
const BATCH_AGE: Duration = Duration::from_secs(30);
/// How long the writer outlasts its last work.
const WRITER_LINGER: Duration = Duration::from_secs(1);
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);
const FAILURE_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How long merges may hold up a shutdown. Without any time, short-lived indexers would never finish one.
const MERGE_GRACE: Duration = Duration::from_secs(1);

pub(crate) struct Follower {
    pub(crate) home: Home,
    pub(crate) engine: Link,
    pub(crate) shared: Arc<Shared>,
}

/// Changes that are not committed yet.
#[derive(Default)]
struct Batch {
    units: Vec<TextUnit>,
    bytes: usize,
    cursor: FeedCursor,
}

impl Follower {
    /// After any failure the index is opened again, which checks it and replaces it if need be.
    pub(crate) async fn run(self, stop: CancellationToken) {
        let mut pause = FAILURE_PAUSE;
        loop {
            let started = Instant::now();
            let error = match Index::open(&self.home.search_index_dir()) {
                Ok(mut index) => {
                    let Some(Err(error)) = stop.run_until_cancelled(self.keep(&mut index)).await else {
                        let _ = timeout(MERGE_GRACE, index.close_writer()).await;
                        return;
                    };
                    stop.run_until_cancelled(index.close_writer()).await;
                    error
                }
                Err(error) => error,
            };
            self.degrade(format!("the index failed: {error}"));
            if started.elapsed() > LONGEST_PAUSE {
                pause = FAILURE_PAUSE;
            }
            if stop.run_until_cancelled(sleep(pause)).await.is_none() {
                return;
            }
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    async fn keep(&self, index: &mut Index) -> Result<Infallible> {
        self.show(index)?;
        loop {
            self.enter(Phase::Connecting);
            let lost = match self.connect(index.cursor()).await {
                Ok(feed) => self.follow(index, feed).await?,
                Err(error) => error,
            };
            self.enter(Phase::Connecting);
            // The engine is restarting, or the token was rotated.
            if matches!(lost.reason, ErrorReason::Unavailable | ErrorReason::Unauthenticated) {
                sleep(RECONNECT_PAUSE).await;
            } else {
                self.degrade(format!("the engine's feed failed: {lost}"));
                sleep(FAILURE_PAUSE).await;
            }
        }
    }

    async fn connect(&self, after: FeedCursor) -> Result<Streaming<WatchTextResponse>, ApiError> {
        let unreadable =
            |why: String| ApiError::new(ErrorReason::Internal, format!("the server token {why}"));
        let token = token::load_or_create(&self.home)
            .map_err(|error| unreadable(format!("is unreadable: {error}")))?;
        let credential = Credential::new(token.expose_secret())
            .ok_or_else(|| unreadable("is not one line of text".into()))?;
        let mut feed =
            FeedServiceClient::new(self.engine.with(&credential)).max_decoding_message_size(usize::MAX);
        Ok(feed.watch_text(WatchTextRequest { after: Some(after) }).await?.into_inner())
    }

    /// Returns why the feed ended. The next one sends again what was not committed.
    async fn follow(&self, index: &mut Index, mut feed: Streaming<WatchTextResponse>) -> Result<ApiError> {
        let (mut batch, mut batch_due, mut writer_due) = (Batch::default(), Instant::now(), Instant::now());
        loop {
            let is_pending = !batch.units.is_empty();
            let (is_merging, has_writer) = (index.is_merging(), index.has_writer());
            tokio::select! {
                response = feed.message() => {
                    if !is_pending {
                        batch_due = Instant::now() + BATCH_AGE;
                    }
                    match response {
                        Ok(Some(response)) => self.take(index, &mut batch, response).await?,
                        Ok(None) => return Ok(ApiError::new(ErrorReason::Unavailable, "the feed ended")),
                        Err(status) => return Ok(status.into()),
                    }
                }
                () = self.shared.wanted.notified(), if is_pending => self.commit(index, &mut batch)?,
                () = sleep_until(batch_due), if is_pending => self.commit(index, &mut batch)?,
                merged = index.merged(), if is_merging => merged.and_then(|()| self.show(index))?,
                () = sleep_until(writer_due), if has_writer && !is_merging => index.close_writer().await,
                () = self.shared.suspect.notified() => {
                    return Err(TantivyError::InternalError("a query could not read it".into()));
                }
            }
            if batch.units.is_empty() {
                writer_due = Instant::now() + WRITER_LINGER;
            }
        }
    }

    async fn take(&self, index: &mut Index, batch: &mut Batch, response: WatchTextResponse) -> Result<()> {
        if response.restarted {
            tracing::warn!(
                "rebuilding the search index, since the store is not the one that it was built from"
            );
            self.shared.status.send_modify(|status| (status.snapshot, status.committed) = (None, 0));
            index.close_writer().await;
            *index = Index::create(&self.home.search_index_dir())?;
        }
        batch.bytes += response.encoded_len();
        batch.cursor = response.cursor.unwrap_or_default();
        batch.units.extend(response.units);
        self.shared.status.send_modify(|status| status.received = batch.cursor.number);
        if response.has_more {
            self.enter(Phase::Building { total_sessions: response.session_count });
        }
        let catches_up = !response.has_more && self.shared.status.borrow().phase != Phase::Following;
        if catches_up || batch.bytes > BATCH_BYTES {
            self.commit(index, batch)?;
        }
        if catches_up {
            self.enter(Phase::Following);
        }
        Ok(())
    }

    fn commit(&self, index: &mut Index, batch: &mut Batch) -> Result<()> {
        let Batch { units, cursor, .. } = mem::take(batch);
        if !units.is_empty() {
            index.commit(units, cursor)?;
        }
        let snapshot = index.snapshot()?;
        self.shared.status.send_modify(|status| {
            (status.snapshot, status.committed, status.degraded) = (Some(snapshot), cursor.number, None);
        });
        Ok(())
    }

    fn show(&self, index: &Index) -> Result<()> {
        let snapshot = index.snapshot()?;
        self.shared.status.send_modify(|status| status.snapshot = Some(snapshot));
        Ok(())
    }

    fn enter(&self, phase: Phase) {
        self.shared.status.send_modify(|status| status.phase = phase);
    }

    fn degrade(&self, reason: String) {
        if self.shared.status.borrow().degraded.as_ref() != Some(&reason) {
            tracing::warn!(reason, "search is falling behind");
        }
        self.shared.status.send_modify(|status| {
            (status.phase, status.degraded) = (Phase::Connecting, Some(reason));
        });
    }
}
