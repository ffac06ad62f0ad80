//! These run on SQLite, or with `MYELIN_TEST_POSTGRES` on new databases at that URL, which names none.

use myelin_proto::{Event, FeedCursor, Item, Session, SessionState, Turn, TurnEnded, event, item};
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::*;

const POSTGRES: &str = "MYELIN_TEST_POSTGRES";

struct Fixture {
    store: Store,
    folder: TempDir,
    _writer: JoinSet<()>,
}

/// The folder's name holds what a URL would read as syntax.
async fn open() -> Fixture {
    let folder = TempDir::with_prefix("a b?c#d%41é").unwrap();
    let (store, writer) = open_in(&folder).await.unwrap();
    Fixture { store, folder, _writer: JoinSet::from_iter([writer.run()]) }
}

async fn open_in(folder: &TempDir) -> Result<(Store, Writer)> {
    if std::env::var_os(POSTGRES).is_none() {
        return Store::open(&folder.path().join("store.db")).await;
    }
    join(folder).await.map(|(store, writer, _)| (store, writer))
}

/// The database is named after the folder.
async fn join(folder: &TempDir) -> Result<(Store, Writer, Lease)> {
    let server = std::env::var(POSTGRES).expect(POSTGRES);
    let name = format!("test_{}", crc32fast::hash(folder.path().as_os_str().as_encoded_bytes()));
    // It exists from the second time on.
    let create = sqlx::raw_sql(sqlx::AssertSqlSafe(format!("CREATE DATABASE {name}")));
    let _ = create.execute(&leases::pool(&format!("{server}/postgres"), 1)?).await;
    Store::join(
        &format!("{server}/{name}"),
        Applicant { address: "http://engine", token: "any", predecessor: "none" },
    )
    .await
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
            notices: &[],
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
    assert!(store.is_shared || folder.path().join("store.db").exists());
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
    let outcome = open_in(&folder).await.map(drop);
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
            notices: &[],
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

#[tokio::test]
async fn a_long_log_is_read_whole() {
    let Fixture { store, folder: _folder, _writer } = open().await;
    for position in 1..=520 {
        commit(&store, "a", position - 1, position).await.unwrap();
    }
    let entries: Vec<_> = futures_util::TryStreamExt::try_collect(store.entries("a", 8)).await.unwrap();
    assert!(entries.into_iter().map(|entry| entry.unwrap().events[0].position).eq(9..=520));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_session_has_one_owner_and_an_ended_lease_writes_nothing() {
    let folder = TempDir::new().unwrap();
    let (store, writer, lease) = join(&folder).await.unwrap();
    let (other_store, other_writer, other) = join(&folder).await.unwrap();
    let _writers = JoinSet::from_iter([writer.run(), other_writer.run()]);
    commit(&store, "a", 0, 1).await.unwrap();
    assert!(lease.claim("a").await.unwrap() && !other.claim("a").await.unwrap());

    sqlx::raw_sql("UPDATE engines SET expires_at = now()").execute(&store.readers).await.unwrap();
    other.end_expired().await.unwrap();
    assert!(matches!(commit(&store, "a", 1, 2).await, Err(Error::Fenced)));
    assert!(matches!(lease.renew().await, Err(Error::Fenced)));
    assert!(other.claim("a").await.unwrap());
    commit(&other_store, "a", 1, 2).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_follower_of_the_feed_skips_none_of_several_writers_commits() {
    const EACH: usize = 100;
    let (folder, mut writers, mut users) = (TempDir::new().unwrap(), JoinSet::new(), JoinSet::new());
    let (follower, ..) = join(&folder).await.unwrap();
    for engine in 0..4 {
        let (store, writer, _) = join(&folder).await.unwrap();
        writers.spawn(writer.run());
        users.spawn(async move {
            for session in 0..EACH {
                store.delete_session(&format!("{engine}-{session}")).await.unwrap();
            }
        });
    }
    let (mut cursor, mut seen) = (0, 0);
    loop {
        let all_written = users.is_empty();
        let entries = follower.feed_after(cursor).await.unwrap().entries;
        (cursor, seen) = (entries.last().map_or(cursor, |last| last.cursor.number), seen + entries.len());
        if all_written {
            break;
        }
        users.try_join_next().transpose().unwrap();
    }
    assert_eq!(seen, 4 * EACH);
}
