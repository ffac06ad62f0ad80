//! The change feed: one row for each turn and title, numbered by its latest change.
//!
//! A change renumbers the row, so the table does not grow with edits, and a reader that has fallen behind
//! gets each turn once. The rows hold no text: a read joins them to the items and the log.

use futures_util::TryStreamExt;
use myelin_proto::{
    Event, FeedCursor, Item, LogEntry, MAIN_AGENT, Origin, Session, SessionState, Turn, event::Kind, item,
};
use sqlx::{
    Any, AnyConnection, Executor, Row,
    any::{AnyArguments, AnyRow},
    query::Query,
};
use tokio::sync::watch;

use crate::{Result, Store, decode, signed};

const PAGE_ROWS: usize = 1024;
const PAGE_BYTES: usize = 2 << 20;
/// The `turn` of a tombstone, which sorts before every other row of its session.
const TOMBSTONE: i64 = -1;

/// Two statements for the same rows: one reads their sizes, and one all that they stand for, in one snapshot.
macro_rules! entries_where {
    ($rest:literal) => {
        [
            entries_where!("COALESCE(LENGTH(t.body), 0) + COALESCE(LENGTH(i.body), LENGTH(l.body), 0)", $rest),
            entries_where!(
                "c.number, (SELECT id FROM lineages WHERE first_number <= c.number ORDER BY first_number DESC LIMIT 1),
                 c.session_id, c.agent_id, c.turn, s.workspace_id, s.archived, t.body, i.body, l.body",
                $rest
            ),
        ]
    };
    ($columns:literal, $rest:literal) => {
        concat!(
            "SELECT ",
            $columns,
            " FROM changes c
             LEFT JOIN sessions s ON s.id = c.session_id
             LEFT JOIN sessions t ON t.id = c.session_id AND c.agent_id = ''
             LEFT JOIN items i
                 ON i.session_id = c.session_id AND i.agent_id = c.agent_id AND i.turn = c.turn AND i.kind = 1
                 AND c.undone = 0
             LEFT JOIN log l ON l.session_id = c.session_id AND l.position = c.opened_in
             WHERE ",
            $rest
        )
    };
}

pub struct FeedEntry {
    pub cursor: FeedCursor,
    pub session_id: String,
    /// Empty for the session's own entry.
    pub agent_id: String,
    pub turn: u32,
    pub workspace_id: String,
    /// All the session's earlier entries are void. An import may use its id again in later ones.
    pub is_tombstone: bool,
    pub archived: bool,
    /// Absent if it was removed, or is damaged.
    pub subject: Option<FeedSubject>,
}

pub enum FeedSubject {
    Session(Session),
    FinishedTurn(Turn),
    /// As it began.
    RunningTurn(Turn),
}

pub struct FeedPage {
    pub entries: Vec<FeedEntry>,
    pub has_more: bool,
}

impl Store {
    /// The number of the latest change, or of the latest that is known while the database is away. Other
    /// engines' changes reach [`Self::watch_feed`] through this.
    pub async fn feed_head(&self) -> u64 {
        if self.is_shared
            && let Ok(latest) = head(&self.readers).await
        {
            raise(&self.feed_head, latest);
        }
        *self.feed_head.borrow()
    }

    /// Is marked as changed after each commit that adds to the feed.
    pub fn watch_feed(&self) -> watch::Receiver<u64> {
        self.feed_head.subscribe()
    }

    /// The entries that changed after a number, in the order of their changes.
    pub async fn feed_after(&self, number: u64) -> Result<FeedPage> {
        let statements = entries_where!("c.number > $1 ORDER BY c.number LIMIT CAST($2 AS BIGINT)");
        self.feed_page(statements.map(|statement| sqlx::query(statement).bind(signed(number)))).await
    }

    /// One session's entries by agent and turn.
    pub async fn feed_of(&self, session_id: &str, after: Option<(&str, u32)>) -> Result<FeedPage> {
        let (agent_id, turn) = after.map_or(("", TOMBSTONE), |(agent_id, turn)| (agent_id, i64::from(turn)));
        let statements = entries_where!(
            "c.session_id = $1 AND (c.agent_id, c.turn) > ($2, $3) ORDER BY c.agent_id, c.turn LIMIT $4"
        );
        self.feed_page(
            statements.map(|statement| sqlx::query(statement).bind(session_id).bind(agent_id).bind(turn)),
        )
        .await
    }

    /// Whether the changes up to a cursor are this store's own.
    pub async fn feed_has(&self, cursor: FeedCursor) -> Result<bool> {
        let query = sqlx::query_scalar(
            "SELECT id FROM lineages WHERE first_number <= $1 AND $1 <= (SELECT MAX(number) FROM changes)
             ORDER BY first_number DESC LIMIT 1",
        );
        Ok(query.bind(signed(cursor.number)).fetch_optional(&self.readers).await? == Some(cursor.lineage))
    }

    pub async fn unarchived_session_count(&self) -> Result<u64> {
        let query = sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM sessions WHERE archived = 0");
        Ok(query.fetch_one(&self.readers).await?.unsigned_abs())
    }

    /// The queries' last parameter is their limit.
    async fn feed_page(&self, [sizes, query]: [Query<'_, Any, AnyArguments>; 2]) -> Result<FeedPage> {
        let mut most = PAGE_ROWS;
        // PostgreSQL sends all of a result, however little of it is read.
        if self.is_shared {
            let mut bytes = 0;
            let sizes = sizes.bind(signed(most as u64)).fetch_all(&self.readers).await?;
            let filled_by = sizes.iter().position(|row| {
                bytes += row.try_get::<i64, _>(0).map_or(0, i64::unsigned_abs);
                bytes > PAGE_BYTES as u64
            });
            most = filled_by.map_or(most, |at| at + 1);
        }
        let mut rows = query.bind(signed(most as u64) + 1).fetch(&self.readers);
        let (mut entries, mut bytes) = (Vec::new(), 0);
        while let Some(row) = rows.try_next().await? {
            if entries.len() == most || bytes > PAGE_BYTES {
                return Ok(FeedPage { entries, has_more: true });
            }
            bytes += (7..=9).map(|body| row.try_get::<&[u8], _>(body).map_or(0, <[u8]>::len)).sum::<usize>();
            entries.push(entry(&row)?);
        }
        Ok(FeedPage { entries, has_more: false })
    }
}

fn entry(row: &AnyRow) -> Result<FeedEntry> {
    let agent_id: String = row.try_get(3)?;
    let stored_turn: i64 = row.try_get(4)?;
    let turn = u32::try_from(stored_turn).unwrap_or(0);
    let finished = || match decode::<Item>(row, 8)?.kind? {
        item::Kind::FinishedTurn(turn) => Some(FeedSubject::FinishedTurn(turn)),
        _ => None,
    };
    let running = || opening(decode(row, 9)?, &agent_id, turn).map(FeedSubject::RunningTurn);
    Ok(FeedEntry {
        cursor: FeedCursor {
            number: row.try_get::<i64, _>(0)?.unsigned_abs(),
            lineage: row.try_get::<Option<i64>, _>(1)?.unwrap_or(0),
        },
        session_id: row.try_get(2)?,
        workspace_id: row.try_get::<Option<String>, _>(5)?.unwrap_or_default(),
        is_tombstone: stored_turn == TOMBSTONE,
        archived: row.try_get::<Option<i64>, _>(6)? == Some(1),
        subject: decode(row, 7).map(FeedSubject::Session).or_else(finished).or_else(running),
        agent_id,
        turn,
    })
}

fn opening(entry: LogEntry, agent_id: &str, number: u32) -> Option<Turn> {
    entry.events.into_iter().rev().find_map(|event| match event.kind? {
        Kind::TurnStarted(started) if event.agent_id == agent_id && started.turn == number => Some(Turn {
            number,
            origin: started.origin,
            input: started.input,
            started_at_ms: event.at_ms,
            ..Turn::default()
        }),
        _ => None,
    })
}

/// What an event does to its session's rows.
pub(crate) enum Mark {
    Title,
    TurnStarted {
        agent_id: String,
        turn: u32,
        /// The position of the log entry that holds the event.
        opened_in: u64,
        /// The agent whose latest turn led to this one: the parent that gave the prompt, or else the same.
        led_by: String,
    },
    TurnEnded {
        agent_id: String,
        turn: u32,
    },
    Removal {
        agent_id: String,
        from_turn: u32,
    },
    Everything,
    Tombstone,
}

impl Mark {
    /// `state` is as the event's commit leaves it.
    pub(crate) fn of(event: &Event, state: &SessionState) -> Option<Self> {
        let agent_id = || event.agent_id.clone();
        Some(match event.kind.as_ref()? {
            Kind::SessionCreated(_) => Self::Title,
            Kind::SessionUpdated(updated) if updated.title.is_some() => Self::Title,
            Kind::ArchiveChanged(_) => Self::Everything,
            Kind::TurnStarted(started) => {
                let parent =
                    (started.origin() == Origin::ParentAgent).then(|| parent_of(&event.agent_id, state));
                let led_by = parent.flatten().unwrap_or_else(agent_id);
                Self::TurnStarted {
                    agent_id: agent_id(),
                    turn: started.turn,
                    opened_in: state.position,
                    led_by,
                }
            }
            Kind::TurnEnded(ended) => Self::TurnEnded { agent_id: agent_id(), turn: ended.turn },
            Kind::TurnsRemoved(removed) => {
                Self::Removal { agent_id: agent_id(), from_turn: removed.removal.as_ref()?.from_turn }
            }
            _ => return None,
        })
    }
}

fn parent_of(agent_id: &str, state: &SessionState) -> Option<String> {
    let timeline = state.agents.iter().rfind(|timeline| timeline.id() == agent_id)?;
    Some(timeline.agent.as_ref()?.delegation.as_ref()?.parent_agent_id.clone())
}

pub(crate) async fn head(connection: impl Executor<'_, Database = Any>) -> Result<u64> {
    let query = sqlx::query_scalar::<_, i64>("SELECT COALESCE(MAX(number), 0) FROM changes");
    Ok(query.fetch_one(connection).await?.unsigned_abs())
}

pub(crate) fn raise(known: &watch::Sender<u64>, head: u64) {
    known.send_if_modified(|known| std::mem::replace(known, head.max(*known)) < head);
}

/// Numbers follow the highest, which never falls. The writer sees that they rise in commit order.
pub(crate) async fn write(connection: &mut AnyConnection, session_id: &str, mark: &Mark) -> Result<()> {
    let one = |agent_id: &str, turn: i64| {
        let query = sqlx::query(
            "INSERT INTO changes (session_id, agent_id, turn, opened_in, number)
             VALUES ($1, $2, $3, 0, (SELECT COALESCE(MAX(number), 0) + 1 FROM changes))
             ON CONFLICT (session_id, agent_id, turn) DO UPDATE SET opened_in = 0, number = excluded.number",
        );
        query.bind(session_id).bind(agent_id).bind(turn)
    };
    let query = match mark {
        Mark::Title => one("", 0),
        Mark::TurnStarted { agent_id, turn, opened_in, led_by } => sqlx::query(
            "INSERT INTO changes (session_id, agent_id, turn, opened_in, main_turn, number)
             VALUES ($1, $2, $3, $4,
                     CASE WHEN $2 = $6 THEN $3 ELSE
                         (SELECT main_turn FROM changes
                          WHERE session_id = CAST($1 AS TEXT) AND agent_id = CAST($5 AS TEXT) AND undone = 0
                          ORDER BY turn DESC LIMIT 1) END,
                     (SELECT COALESCE(MAX(number), 0) + 1 FROM changes))
             ON CONFLICT (session_id, agent_id, turn) DO UPDATE
             SET opened_in = $4, main_turn = excluded.main_turn, undone = 0, number = excluded.number",
        )
        .bind(session_id)
        .bind(agent_id.as_str())
        .bind(i64::from(*turn))
        .bind(signed(*opened_in))
        .bind(led_by.as_str())
        .bind(MAIN_AGENT),
        Mark::TurnEnded { agent_id, turn } => one(agent_id, (*turn).into()),
        Mark::Tombstone => one("", TOMBSTONE),
        Mark::Removal { agent_id, from_turn } => sqlx::query(
            "INSERT INTO changes (session_id, agent_id, turn, opened_in, number)
             SELECT $1, agent_id, turn, 0,
                    (SELECT MAX(number) FROM changes) + ROW_NUMBER() OVER (ORDER BY agent_id, turn)
             FROM changes WHERE session_id = $1 AND undone = 0
                 AND (agent_id = $2 AND turn >= $3 OR $2 = $4 AND main_turn >= $3)
             ON CONFLICT (session_id, agent_id, turn) DO UPDATE
             SET opened_in = 0, undone = 1, number = excluded.number",
        )
        .bind(session_id)
        .bind(agent_id.as_str())
        .bind(i64::from(*from_turn))
        .bind(MAIN_AGENT),
        Mark::Everything => return copy(connection, session_id, session_id).await,
    };
    query.execute(connection).await?;
    Ok(())
}

/// Gives a session all the rows of an original, which may be itself, under new numbers.
pub(crate) async fn copy(connection: &mut AnyConnection, original: &str, session_id: &str) -> Result<()> {
    let query = sqlx::query(
        "INSERT INTO changes (session_id, agent_id, turn, opened_in, main_turn, undone, number)
         SELECT $2, agent_id, turn, opened_in, main_turn, undone,
                (SELECT MAX(number) FROM changes) + ROW_NUMBER() OVER (ORDER BY agent_id, turn)
         FROM changes WHERE session_id = $1
         ON CONFLICT (session_id, agent_id, turn) DO UPDATE SET number = excluded.number",
    );
    query.bind(original).bind(session_id).execute(connection).await?;
    Ok(())
}

/// The tombstone comes first, so that the highest number is never deleted.
pub(crate) async fn delete(connection: &mut AnyConnection, session_id: &str) -> Result<()> {
    write(connection, session_id, &Mark::Tombstone).await?;
    let query = sqlx::query("DELETE FROM changes WHERE session_id = $1 AND turn >= 0");
    query.bind(session_id).execute(connection).await?;
    Ok(())
}

/// Each writer does this before its first change. Two copies of a store thereby part ways as soon as
/// either is written to, however the copy was made.
pub(crate) async fn begin_lineage(connection: &mut AnyConnection) -> Result<()> {
    let query = sqlx::query(
        "INSERT INTO lineages (first_number, id) VALUES ((SELECT COALESCE(MAX(number), 0) + 1 FROM changes), $1)
         ON CONFLICT (first_number) DO UPDATE SET id = $1",
    );
    query.bind(rand::random::<i64>()).execute(connection).await?;
    Ok(())
}
