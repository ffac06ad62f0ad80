use myelin_proto::{Event, Item, Session, SessionState, Turn, item};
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
    assert_eq!(store.sessions(&SessionFilter::default(), 10).await.unwrap().len(), 3);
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
