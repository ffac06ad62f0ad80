//! The orders of arrival at a hub that a running engine cannot be made to produce on demand.

use std::{iter, sync::Arc};

use bytes::Bytes;
use myelin_proto::{
    Activity, ApiError, ErrorReason, Event, Session, SessionState, Snapshot, Update, WatchSessionRequest,
    event::Kind, snapshot,
};
use tokio::sync::mpsc;
use ulid::Ulid;

use super::{Audience, EventWish, Join, Receipt, Wish};
use crate::{dialect::v1::control::Cursor, live::outbox::Outbox};

fn event(seq: u64) -> Event {
    let kind = Some(Kind::ActivityChanged(Activity::default()));
    Event { seq, span: 1, agent_id: "main".into(), kind, ..Event::default() }
}

fn update(seq: u64) -> [Update; 1] {
    [Update { event: Some(event(seq)), ..Update::default() }]
}

/// The engine's answer to `request` while its log ends at `last_seq`.
fn snapshot(request: &WatchSessionRequest, last_seq: u64) -> Snapshot {
    let session = Session { id: "s".into(), epoch: "ep".into(), last_seq, ..Session::default() };
    Snapshot {
        state: Some(SessionState { session: Some(session), ..SessionState::default() }),
        replay: request
            .after_seq
            .map(|seq| snapshot::Events { events: (seq + 1..=last_seq).map(event).collect() }),
        ..Snapshot::default()
    }
}

struct Rig {
    audience: Audience,
    requests: mpsc::Receiver<WatchSessionRequest>,
}

impl Rig {
    /// With one member, who has nothing left to read.
    fn following_at(seq: u64) -> (Self, Subscriber) {
        let mut rig = Self { audience: Audience::new("s"), requests: mpsc::channel(1).1 };
        rig.connect();
        let first = rig.subscribe(None);
        rig.answer(seq);
        assert_eq!(first.read(), ["ack"]);
        (rig, first)
    }

    fn connect(&mut self) {
        let (sender, receiver) = mpsc::channel(1);
        self.requests = receiver;
        self.audience.connected(sender);
    }

    fn answer(&mut self, last_seq: u64) {
        self.audience.answer(&snapshot(&self.requests.try_recv().unwrap(), last_seq));
    }

    /// Announces a global event. Whether the hub takes on its delivery to the subscriber.
    fn claims(&mut self, seq: u64, subscriber: &Subscriber) -> bool {
        self.audience.claim(seq, &format!(r#"{{"seq":{seq}}}"#).into())(subscriber.id)
    }

    fn subscribe(&mut self, cursor: Option<u64>) -> Subscriber {
        let (id, outbox) = (Ulid::generate(), Arc::<Outbox>::default());
        let wish =
            EventWish { cursor: cursor.map(|seq| Cursor { seq, epoch: None }), ..EventWish::default() };
        let wish = Wish::V1 { wish, receipt: Receipt::new("1", false, 1, outbox.clone()) };
        self.audience.join(Join::new(id, outbox.clone(), wish).0);
        Subscriber { id, outbox }
    }
}

struct Subscriber {
    id: Ulid,
    outbox: Arc<Outbox>,
}

impl Subscriber {
    /// Each event's number, and each other frame's type.
    fn read(&self) -> Vec<String> {
        let label = |bytes: Bytes| {
            let frame: serde_json::Value = serde_json::from_slice(&bytes).unwrap();
            frame.get("seq").map_or_else(|| frame["type"].as_str().unwrap().to_owned(), ToString::to_string)
        };
        iter::from_fn(|| self.outbox.take()).map(|piece| label(piece.bytes)).collect()
    }
}

#[test]
fn updates_that_overtake_a_join_come_once_in_its_replay() {
    let (mut rig, first) = Rig::following_at(5);
    let late = rig.subscribe(Some(3));
    rig.audience.publish(&update(6));
    rig.answer(6);
    rig.audience.publish(&update(7));
    assert_eq!(late.read(), ["4", "5", "6", "ack", "7"]);
    assert_eq!(first.read(), ["6", "7"]);
}

#[test]
fn a_join_that_needs_no_state_does_not_ask_the_engine() {
    let (mut rig, _first) = Rig::following_at(5);
    assert_eq!([rig.subscribe(None).read(), rig.subscribe(Some(5)).read()], [["ack"], ["ack"]]);
    assert!(rig.requests.is_empty());
}

#[test]
fn equal_joins_share_a_snapshot_but_never_one_asked_for_before_they_came() {
    let (mut rig, _first) = Rig::following_at(5);
    let [early, second, third] = [4, 4, 4].map(|seq| rig.subscribe(Some(seq)));
    rig.answer(5);
    assert_eq!((early.read().len(), second.read().len()), (2, 0));
    rig.answer(5);
    assert_eq!([second.read(), third.read()], [["5", "ack"], ["5", "ack"]]);
    assert!(rig.requests.is_empty());
}

#[test]
fn after_a_break_members_catch_up_and_then_the_join_in_flight_is_asked_again() {
    let (mut rig, first) = Rig::following_at(5);
    let joining = rig.subscribe(Some(4));
    rig.audience.disconnected(ApiError::new(ErrorReason::Unavailable, "stopped"));
    rig.connect();
    rig.answer(7);
    assert_eq!(first.read(), ["6", "7"]);
    rig.answer(7);
    assert_eq!(joining.read(), ["5", "6", "7", "ack"]);
}

#[test]
fn a_log_that_came_back_shorter_demands_a_resync() {
    let (mut rig, first) = Rig::following_at(5);
    rig.audience.disconnected(ApiError::new(ErrorReason::Unavailable, "stopped"));
    rig.connect();
    rig.answer(2);
    assert_eq!(first.read(), ["resync_required"]);
    assert!(rig.claims(3, &first));
}

#[test]
fn a_global_event_reaches_a_member_that_leaves_while_the_hub_is_behind() {
    let (mut rig, first) = Rig::following_at(5);
    assert_eq!([5, 6, 7].map(|seq| rig.claims(seq, &first)), [false, true, true]);
    rig.audience.publish(&update(6));
    rig.audience.leave(first.id);
    assert_eq!(first.read(), ["6", "7"]);
}

#[test]
fn a_global_event_never_runs_ahead_of_a_joiners_replay() {
    let (mut rig, _first) = Rig::following_at(5);
    let joining = rig.subscribe(Some(4));
    assert!(rig.claims(7, &joining));
    rig.answer(5);
    rig.audience.publish(&[update(6), update(7)].concat());
    assert_eq!(joining.read(), ["5", "ack", "6", "7"]);
}

#[test]
fn a_hub_that_is_behind_the_news_asks_the_engine_even_for_a_cursor_at_its_head() {
    let (mut rig, first) = Rig::following_at(5);
    rig.claims(7, &first);
    let joining = rig.subscribe(Some(5));
    rig.answer(7);
    assert_eq!(joining.read(), ["6", "7", "ack"]);
}

#[test]
fn a_global_event_held_for_a_join_is_sent_if_no_replay_covers_it() {
    let (mut rig, first) = Rig::following_at(5);
    rig.claims(6, &first);
    let (granted, refused) = (rig.subscribe(None), rig.subscribe(None));
    assert!(rig.claims(7, &granted));
    rig.audience.give_up(refused.id);
    rig.answer(7);
    assert_eq!(granted.read(), ["7", "ack"]);
    assert_eq!(refused.read(), ["7"]);
}
