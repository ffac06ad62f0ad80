//! News for every client, kept for a while so that a watcher can resume.

use std::collections::VecDeque;

use futures_util::{Stream, StreamExt, stream};
use myelin_proto::{
    Event, NoticeId, Session, WatchServerResponse, event,
    watch_server_response::{Kind, SessionNews, Watching},
};
use tokio::sync::watch;
use ulid::Ulid;

use crate::now_ms;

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
}

impl Notices {
    pub(crate) fn new() -> Self {
        Self { engine_id: Ulid::generate().to_string(), recent: watch::Sender::default() }
    }

    fn notice(&self, number: u64, kind: Kind) -> WatchServerResponse {
        let id = Some(NoticeId { engine_id: self.engine_id.clone(), number });
        WatchServerResponse { id, at_ms: now_ms(), kind: Some(kind) }
    }

    pub(crate) fn publish(&self, kind: Kind) {
        self.recent.send_modify(|recent| {
            recent.latest += 1;
            if recent.notices.len() == KEPT {
                recent.notices.pop_front();
            }
            recent.notices.push_back(self.notice(recent.latest, kind));
        });
    }

    /// Publishes a committed event if it is of a kind that everyone hears of.
    pub(crate) fn publish_event(&self, event: &Event, session: &Session) {
        use event::Kind::{ActivityChanged, ArchiveChanged, SessionCreated, SessionUpdated};
        if matches!(
            event.kind,
            Some(SessionCreated(_) | SessionUpdated(_) | ArchiveChanged(_) | ActivityChanged(_))
        ) {
            self.publish(Kind::Session(SessionNews {
                event: Some(event.clone()),
                session: Some(session.clone()),
            }));
        }
    }

    /// Ends if the watcher falls behind what is kept, which tells it to check what it relies on.
    pub(crate) fn watch(&self, after: Option<NoticeId>) -> impl Stream<Item = WatchServerResponse> + use<> {
        let recent = self.recent.subscribe();
        let seen = {
            let Recent { notices, latest } = &*recent.borrow();
            let seen = after.map_or(*latest, |id| if id.engine_id == self.engine_id { id.number } else { 0 });
            seen.clamp(latest - notices.len() as u64, *latest)
        };
        let following = stream::unfold((recent, seen), |(mut recent, seen)| async move {
            let next = {
                let now = recent.wait_for(|now| now.latest > seen).await.ok()?;
                let unseen = usize::try_from(now.latest - seen).ok()?;
                now.notices.get(now.notices.len().checked_sub(unseen)?)?.clone()
            };
            Some((next, (recent, seen + 1)))
        });
        stream::iter([self.notice(seen, Kind::Watching(Watching {}))]).chain(following)
    }
}
