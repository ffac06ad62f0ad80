//! Clients that fold each dialect's stream, and the pages that their views must equal.

mod entities;
mod events;
mod transcript;

use std::cell::RefCell;

use serde_json::{Value, json};

pub use self::events::EventFollower;
use self::{entities::EntityFollower, transcript::TranscriptFollower};
use super::{Json, Session, Socket, difference, eventually, until};

/// All that can be read of a session that is at rest.
#[derive(Debug, PartialEq)]
pub struct Pages(pub Value);

impl Pages {
    pub async fn read(session: &Session) -> Self {
        let mut pages = json!({
            "session": session.get("").await,
            "messages": session.get("/messages?page_size=100").await,
            "v1": EventFollower::replay(session).await,
        });
        for agent in agents(session).await.unwrap() {
            pages["transcript"][&agent] = transcript::read(session, &agent).await.unwrap().view();
            pages["v3"][&agent] = entities::read(session, &agent).await.unwrap().view();
        }
        Self(pages)
    }

    pub async fn assert_unchanged(&self, session: &Session) {
        assert_eq!(difference(&self.0, &Self::read(session).await.0), None, "before against after");
    }
}

async fn agents(session: &Session) -> Option<Vec<String>> {
    let page = session.api.try_get(&session.path("/transcript?agent_id=main&page_size=1")).await?;
    Some(page["agents"].column("agentId").into_iter().map(str::to_owned).collect())
}

/// One client for each dialect. Each recovers as its protocol prescribes, and fails the test on a gap.
pub struct Audience {
    pub events: EventFollower,
    transcript: TranscriptFollower,
    entities: EntityFollower,
    session: Session,
}

impl Audience {
    pub async fn join(session: &Session) -> Self {
        let (events, transcript, entities) = Default::default();
        let mut audience = Self { events, transcript, entities, session: session.clone() };
        until("every client to subscribe", async || audience.poll().await).await;
        audience
    }

    /// Folds what has arrived, and reconnects where needed. False if a role is down.
    pub async fn poll(&mut self) -> bool {
        let session = &self.session;
        let polled = tokio::join!(
            self.events.poll(session),
            self.transcript.poll(session),
            self.entities.poll(session)
        );
        matches!(polled, (Some(()), Some(()), Some(())))
    }

    /// Drops every connection. The next poll resumes.
    pub fn disconnect(&mut self) {
        self.links().into_iter().for_each(|link| link.socket = None);
    }

    /// The most connections that any of the clients has needed.
    pub fn connections(&mut self) -> usize {
        self.links().into_iter().map(|link| link.connections).max().unwrap()
    }

    fn links(&mut self) -> [&mut Link; 3] {
        [&mut self.events.link, &mut self.transcript.link, &mut self.entities.link]
    }

    /// Waits until each client's view equals the pages.
    pub async fn converge(&mut self, pages: &Pages) {
        let wanted = json!({"v1": pages.0["v1"], "transcript": pages.0["transcript"], "v3": pages.0["v3"]});
        let last = LastDifference::default();
        eventually("the clients to converge", async || {
            self.poll().await;
            let seen =
                json!({"v1": self.events.durable, "transcript": self.transcript.view(), "v3": self.entities.view()});
            last.0.replace(difference(&seen, &wanted));
            last.0.borrow().is_none().then_some(())
        })
        .await;
    }
}

/// Says why a wait failed.
#[derive(Default)]
struct LastDifference(RefCell<Option<String>>);

impl Drop for LastDifference {
    fn drop(&mut self) {
        self.0.borrow().iter().for_each(|difference| println!("stream against page, at {difference}"));
    }
}

/// A subscription that is made again when its socket closes.
#[derive(Default)]
struct Link {
    socket: Option<Socket>,
    connections: usize,
}

impl Link {
    /// The new frames, and none once the socket has closed.
    fn take(&mut self) -> Vec<Value> {
        let was_open = self.socket.as_ref().is_some_and(Socket::is_open);
        let frames = self.socket.as_mut().map(Socket::take).unwrap_or_default();
        self.socket.take_if(|_| !was_open);
        frames
    }

    /// `None` if a role is down.
    async fn subscribe(&mut self, session: &Session, path: &str, kind: &str, request: Value) -> Option<()> {
        let mut socket = Socket::try_open(&session.api, path).await.ok()?;
        let ack = socket.request(kind, request).await.filter(|ack| ack["code"] != 50001)?;
        assert_eq!(ack["code"], 0, "{ack}");
        assert!(ack["payload"]["not_found"][0].is_null(), "{ack}");
        self.socket = Some(socket);
        self.connections += 1;
        Some(())
    }
}

/// Replaces the entry that has the same `key`, or inserts the new one at `place`.
fn upsert(list: &mut Value, key: &str, entry: Value, place: Option<usize>) {
    let list = list.as_array_mut().unwrap();
    match list.iter().position(|known| known[key] == entry[key]) {
        Some(at) => list[at] = entry,
        None => list.insert(place.unwrap_or(list.len()), entry),
    }
}

fn append(text: &mut Value, more: &str) {
    *text = [text.as_str().unwrap_or_default(), more].concat().into();
}

fn utf16_length(text: &str) -> u64 {
    text.encode_utf16().count() as u64
}
