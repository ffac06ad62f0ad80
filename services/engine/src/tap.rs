//! Every session's events, for someone who is debugging. Nothing is copied while nobody listens.

use futures_util::{Stream, StreamExt, stream};
use myelin_proto::{Event, WatchEventsResponse};
use tokio::sync::broadcast::{self, error::RecvError};

/// A listener that is further behind than this misses the oldest.
const HELD: usize = 1024;

pub(crate) struct Tap(broadcast::Sender<Box<WatchEventsResponse>>);

impl Tap {
    pub(crate) fn new() -> Self {
        Self(broadcast::Sender::new(HELD))
    }

    pub(crate) fn publish<'a>(&self, session_id: &str, events: impl IntoIterator<Item = &'a Event>) {
        if self.0.receiver_count() == 0 {
            return;
        }
        for event in events {
            let heard = WatchEventsResponse { session_id: session_id.to_owned(), event: Some(event.clone()) };
            // The last listener may have just left.
            let _ = self.0.send(Box::new(heard));
        }
    }

    pub(crate) fn watch(&self) -> impl Stream<Item = WatchEventsResponse> + use<> {
        let events = stream::unfold(self.0.subscribe(), |mut events| async move {
            loop {
                match events.recv().await {
                    Ok(event) => return Some((*event, events)),
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return None,
                }
            }
        });
        stream::iter([WatchEventsResponse::default()]).chain(events)
    }
}
