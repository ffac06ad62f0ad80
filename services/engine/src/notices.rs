//! News for every client, kept for a while so that a watcher can resume.
//!
//! In a cluster, news of what is stored goes through the store, and comes back to every engine in one order.

use std::collections::VecDeque;

use futures_util::{Stream, StreamExt, stream};
use myelin_proto::{
    Event, NoticeId, Session, WatchServerResponse, event,
    watch_server_response::{Kind, SessionNews, Watching},
};
use tokio::sync::watch;
use ulid::Ulid;

use crate::{engine::Engine, now_ms};

const KEPT: usize = 1024;

pub(crate) struct Notices {
    engine_id: String,
    recent: watch::Sender<Recent>,
}

#[derive(Default)]
struct Recent {
    /// The last of them has the number `latest`.
    notices: VecDeque<WatchServerResponse>,
    latest: u64,
    cluster_number: u64,
}

fn unnumbered(kind: Kind) -> WatchServerResponse {
    WatchServerResponse { id: None, at_ms: now_ms(), kind: Some(kind) }
}

/// For the events of one commit that everyone hears of.
pub(crate) fn of_events(events: &[&Event], session: &Session) -> Vec<WatchServerResponse> {
    use event::Kind::{ActivityChanged, ArchiveChanged, SessionCreated, SessionUpdated};
    let public = events.iter().filter(|event| {
        matches!(
            event.kind,
            Some(SessionCreated(_) | SessionUpdated(_) | ArchiveChanged(_) | ActivityChanged(_))
        )
    });
    let news =
        public.map(|event| SessionNews { event: Some((*event).clone()), session: Some(session.clone()) });
    news.map(|news| unnumbered(Kind::Session(news))).collect()
}

impl Engine {
    /// Tells every engine's clients of something that has been stored.
    pub(crate) async fn announce(&self, kind: Kind) {
        if self.cluster.is_none() {
            self.notices.publish(kind);
        } else if let Err(error) = self.store.add_notice(&unnumbered(kind)).await {
            tracing::warn!(%error, "a notice is lost");
        }
    }

    /// The same for notices that a commit held.
    pub(crate) fn announce_committed(&self, notices: Vec<WatchServerResponse>) {
        if self.cluster.is_none() {
            notices.into_iter().for_each(|notice| self.notices.add(notice, None));
        }
    }
}

impl Notices {
    pub(crate) fn new() -> Self {
        Self { engine_id: Ulid::generate().to_string(), recent: watch::Sender::default() }
    }

    fn id(&self, number: u64, cluster_number: u64) -> Option<NoticeId> {
        Some(NoticeId { engine_id: self.engine_id.clone(), number, cluster_number })
    }

    /// Tells this engine's clients alone.
    pub(crate) fn publish(&self, kind: Kind) {
        self.add(unnumbered(kind), None);
    }

    /// An empty notice only moves the cluster's number on.
    pub(crate) fn add(&self, notice: WatchServerResponse, cluster_number: Option<u64>) {
        self.recent.send_modify(|recent| {
            recent.cluster_number = cluster_number.unwrap_or(recent.cluster_number);
            if notice.kind.is_none() {
                return;
            }
            recent.latest += 1;
            if recent.notices.len() == KEPT {
                recent.notices.pop_front();
            }
            let id = self.id(recent.latest, recent.cluster_number);
            recent.notices.push_back(WatchServerResponse { id, ..notice });
        });
    }

    /// Ends if the watcher falls behind what is kept, which tells it to check what it relies on.
    pub(crate) fn watch(&self, after: Option<NoticeId>) -> impl Stream<Item = WatchServerResponse> + use<> {
        let recent = self.recent.subscribe();
        let (seen, id) = {
            let Recent { notices, latest, cluster_number } = &*recent.borrow();
            let seen = match &after {
                None => *latest,
                Some(id) if id.engine_id == self.engine_id => id.number,
                Some(id) => {
                    let mut ids = notices.iter().filter_map(|notice| notice.id.as_ref());
                    let covered = ids.rfind(|own| (1..=id.cluster_number).contains(&own.cluster_number));
                    covered.map_or(0, |own| own.number)
                }
            };
            let seen = seen.clamp(latest - notices.len() as u64, *latest);
            (seen, self.id(seen, after.map_or(*cluster_number, |id| id.cluster_number)))
        };
        let following = stream::unfold((recent, seen), |(mut recent, seen)| async move {
            let next = {
                let now = recent.wait_for(|now| now.latest > seen).await.ok()?;
                let unseen = usize::try_from(now.latest - seen).ok()?;
                now.notices.get(now.notices.len().checked_sub(unseen)?)?.clone()
            };
            Some((next, (recent, seen + 1)))
        });
        stream::iter([WatchServerResponse { id, ..unnumbered(Kind::Watching(Watching {})) }]).chain(following)
    }
}
