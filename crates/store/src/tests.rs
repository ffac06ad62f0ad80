use myelin_proto::{Event, FeedCursor, Item, Session, SessionState, Turn, TurnEnded, event, item};
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::*;

struct Fixture {
    store: Store,
    folder: TempDir,
    _writer: JoinSet<()>,
}

/// The folder's name holds what a URL would read as syntax.
async fn open() -> Fixture {
    let folder = TempDir::with_prefix("a b?c#d%41é").unwrap();
    let (store, writer) = Store::open(&folder.path().join("store.db")).await.unwrap();
    Fixture { store, folder, _writer: JoinSet::from_iter([writer.run()]) }
}

/// Commits turn `position - 1` of a session as one event that spans two numbers.
async fn commit(store: &Store, id: &str, after: u64, position: u64) -> Result<()> {
    let session = Session { id: id.into(), last_seq: 2 * position, ..Session::default() };
    let state = SessionState { session: Some(session), position, ..SessionState::default() };
    let event = Event { position, seq: 2 * position, span: 2, ..Event::default() };
    let turn = u32::try_from(position - 1).unwrap();
    let kind = Some(item::Kind::FinishedTurn(Turn { number: turn, ..Turn::default() }));
    let items = [Item { agent_id: "main".into(), turn, position, kind }];
    store
        .commit(Commit {
            after,
            copy_of: None,
            state: &state,
            events: &[&event],
            items: &items,
            checkpoint: true,
            at_ms: 0,
        })
        .await
}

#[tokio::test]
async fn a_stale_commit_fails_alone() {
    let Fixture { store, folder, _writer } = open().await;
    commit(&store, "a", 0, 1).await.unwrap();
    let outcomes =
        tokio::join!(commit(&store, "b", 0, 1), commit(&store, "a", 0, 2), commit(&store, "c", 0, 1));
    assert!(matches!(outcomes, (Ok(()), Err(Error::Conflict), Ok(()))), "{outcomes:?}");
    assert_eq!(store.head("a").await.unwrap().unwrap().position, 1);
    assert_eq!(store.count_sessions(&SessionFilter::default()).await.unwrap(), 3);
    assert!(folder.path().join("store.db").exists());
}

#[tokio::test]
async fn replay_is_whole_or_absent() {
    let Fixture { store, folder: _folder, _writer } = open().await;
    for position in 1..=5 {
        commit(&store, "a", position - 1, position).await.unwrap();
    }
    let seqs = async |after, last, max_bytes| {
        let events = store.numbered_events("a", after, last, max_bytes).await.unwrap();
        events.map(|events| events.iter().map(|event| event.seq).collect::<Vec<_>>())
    };
    assert_eq!(seqs(3, 8, 1000).await, Some(vec![4, 6, 8]));
    assert_eq!(seqs(8, 8, 1000).await, Some(vec![]));
    assert_eq!(seqs(0, 10, 10).await, None);
    sqlx::raw_sql("UPDATE log SET body = 'torn' WHERE position = 2").execute(&store.readers).await.unwrap();
    assert_eq!(seqs(3, 8, 1000).await, None);
    assert_eq!(seqs(4, 8, 1000).await, Some(vec![6, 8]));
}

#[tokio::test]
async fn a_page_stops_at_a_whole_turn_past_its_bytes() {
    let Fixture { store, folder: _folder, _writer } = open().await;
    for position in 1..=5 {
        commit(&store, "a", position - 1, position).await.unwrap();
    }
    for (direction, turns) in [(Direction::NewestFirst, 3..4), (Direction::OldestFirst, 1..2)] {
        let page = store.items("a", "main", 1..4, ItemSelection::All, direction, 1).await.unwrap();
        assert_eq!((page.items.len(), page.turns), (1, turns));
    }
}

#[tokio::test]
async fn a_newer_store_is_refused() {
    let Fixture { store, folder, _writer } = open().await;
    sqlx::raw_sql("INSERT INTO format VALUES (99)").execute(&store.readers).await.unwrap();
    let outcome = Store::open(&folder.path().join("store.db")).await.map(drop);
    assert!(matches!(outcome, Err(Error::TooNew { found: 99 })), "{outcome:?}");
}

#[tokio::test]
async fn damage_that_still_decodes_is_noticed() {
    let Fixture { store, folder: _folder, _writer } = open().await;
    commit(&store, "a", 0, 1).await.unwrap();
    let mut body: Vec<u8> =
        sqlx::query_scalar("SELECT body FROM checkpoints").fetch_one(&store.readers).await.unwrap();
    *body.iter_mut().find(|byte| **byte == b'a').unwrap() = b'b';
    sqlx::query("UPDATE checkpoints SET body = $1").bind(body).execute(&store.readers).await.unwrap();
    assert_eq!(store.head("a").await.unwrap().unwrap().checkpoint, None);
}

#[tokio::test]
async fn the_feed_tells_of_a_deletion_even_if_the_id_is_used_again() {
    let Fixture { store, folder: _folder, _writer } = open().await;
    let create = async |turns: u32| {
        let session = Session { id: "a".into(), ..Session::default() };
        let state = SessionState { session: Some(session), position: 1, ..SessionState::default() };
        let ended = (0..turns).map(|turn| event::Kind::TurnEnded(TurnEnded { turn, ..TurnEnded::default() }));
        let events =
            ended.map(|kind| Event { agent_id: "main".into(), kind: Some(kind), ..Event::default() });
        let events = Vec::from_iter(events);
        let events = &Vec::from_iter(&events);
        let commit = Commit {
            after: 0,
            copy_of: None,
            state: &state,
            events,
            items: &[],
            checkpoint: false,
            at_ms: 0,
        };
        store.commit(commit).await.unwrap();
    };
    create(3).await;
    let seen = store.feed_after(0).await.unwrap().entries.pop().unwrap().cursor;
    store.delete_session("a").await.unwrap();
    create(1).await;

    let since = store.feed_after(seen.number).await.unwrap().entries;
    assert_eq!(
        Vec::from_iter(since.iter().map(|entry| (entry.is_tombstone, entry.turn))),
        [(true, 0), (false, 0)]
    );
    assert_eq!(store.feed_of("a", None).await.unwrap().entries.len(), 1);
    assert!(store.feed_has(seen).await.unwrap());
    for foreign in [FeedCursor { number: 99, ..seen }, FeedCursor { lineage: !seen.lineage, ..seen }] {
        assert!(!store.feed_has(foreign).await.unwrap());
    }
}
