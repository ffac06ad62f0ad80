//! A session's log: appending to it, and reading it back.

use futures_util::{Stream, TryStreamExt, stream};
use myelin_proto::{Event, Item, LogEntry, Session, SessionState, WatchServerResponse, event::Kind};
use prost::Message;
use sqlx::{AnyConnection, Row};

use crate::{Error, Result, Store, catalogue, decode, feed, items, seal, signed, writer::Write};

const ENTRY_PAGE: i64 = 256;

/// What one session adds to the store at once: all of it, or none.
pub struct Commit<'a> {
    /// The position that the session was last stored at, or 0 for a new one.
    pub after: u64,
    /// For a fork: the session, and the position that it must still be at, whose records this one starts with.
    pub copy_of: Option<(&'a str, u64)>,
    /// The state that the events lead to.
    pub state: &'a SessionState,
    pub events: &'a [&'a Event],
    pub items: &'a [Item],
    /// Store the state too, so that loading can start from it.
    pub checkpoint: bool,
    pub at_ms: i64,
    /// For the engines that share the store. One that is not shared keeps none.
    pub notices: &'a [WatchServerResponse],
}

/// Where a session's log ends.
pub struct Head {
    pub position: u64,
    pub last_seq: u64,
    /// The time of the last commit, an empty one too.
    pub touched_at_ms: i64,
    /// Absent if it is damaged.
    pub checkpoint: Option<SessionState>,
}

/// A commit, encoded by its caller so that the one writer only writes.
pub(crate) struct Rows {
    pub(crate) session: Session,
    pub(crate) after: u64,
    pub(crate) position: u64,
    pub(crate) at_ms: i64,
    pub(crate) marks: Vec<feed::Mark>,
    pub(crate) notices: Vec<Vec<u8>>,
    pub(crate) copy_of: Option<(String, u64)>,
    entry: Vec<u8>,
    /// Agents, and the turn from which each loses its items.
    removals: Vec<(String, u32)>,
    checkpoint: Option<Vec<u8>>,
    items: Vec<items::ItemRow>,
}

impl Store {
    /// Returns once the commit is synced. Fails with [`Error::Conflict`] if `after` is out of date.
    pub async fn commit(&self, commit: Commit<'_>) -> Result<()> {
        // The bytes of a `LogEntry`, without copying the events into one.
        let mut entry = Vec::new();
        for event in commit.events {
            prost::encoding::message::encode(1, *event, &mut entry);
        }
        let removals = commit.events.iter().filter_map(|event| match &event.kind {
            Some(Kind::TurnsRemoved(removed)) => {
                Some((event.agent_id.clone(), removed.removal.as_ref()?.from_turn))
            }
            _ => None,
        });
        let marks = commit.events.iter().filter_map(|event| feed::Mark::of(event, commit.state));
        let notices = commit.notices.iter().filter(|_| self.is_shared);
        let rows = Rows {
            notices: notices.map(|notice| seal(notice.encode_to_vec())).collect(),
            marks: marks.collect(),
            copy_of: commit.copy_of.map(|(id, position)| (id.to_owned(), position)),
            removals: removals.collect(),
            session: commit.state.session.clone().unwrap_or_default(),
            after: commit.after,
            position: commit.state.position,
            at_ms: commit.at_ms,
            entry: if entry.is_empty() { entry } else { seal(entry) },
            checkpoint: commit.checkpoint.then(|| seal(commit.state.encode_to_vec())),
            items: commit.items.iter().filter_map(items::ItemRow::of).collect(),
        };
        self.write(Write::Session(Box::new(rows))).await
    }

    pub async fn delete_session(&self, id: &str) -> Result<()> {
        self.write(Write::DeleteSession { id: id.to_owned() }).await
    }

    pub async fn head(&self, session_id: &str) -> Result<Option<Head>> {
        let query = "SELECT s.position, s.last_seq, s.touched_at, c.body
             FROM sessions s LEFT JOIN checkpoints c ON c.session_id = s.id WHERE s.id = $1";
        let Some(row) = sqlx::query(query).bind(session_id).fetch_optional(&self.readers).await? else {
            return Ok(None);
        };
        Ok(Some(Head {
            position: row.try_get::<i64, _>(0)?.unsigned_abs(),
            last_seq: row.try_get::<i64, _>(1)?.unsigned_abs(),
            touched_at_ms: row.try_get(2)?,
            checkpoint: decode(&row, 3).filter(|state: &SessionState| state.session.is_some()),
        }))
    }

    /// The entries after a position, oldest first. A damaged one is `None`.
    pub fn entries(
        &self,
        session_id: &str,
        after: u64,
    ) -> impl Stream<Item = Result<Option<LogEntry>>> + Unpin {
        // PostgreSQL sends all of a result, however little of it is read.
        let page = move |session_id: &str, after: i64| {
            let query = "SELECT position, body FROM log WHERE session_id = $1 AND position > $2 ORDER BY position LIMIT $3";
            sqlx::query(query).bind(session_id.to_owned()).bind(after).bind(ENTRY_PAGE).fetch(&self.readers)
        };
        let start = (session_id.to_owned(), page(session_id, signed(after)), ENTRY_PAGE);
        Box::pin(stream::try_unfold(start, move |(session_id, mut rows, mut left)| async move {
            let Some(row) = rows.try_next().await? else { return Ok(None) };
            left -= 1;
            if left == 0 {
                (rows, left) = (page(&session_id, row.try_get(0)?), ENTRY_PAGE);
            }
            let entry = decode(&row, 1).filter(|entry: &LogEntry| !entry.events.is_empty());
            Ok(Some((entry, (session_id, rows, left))))
        }))
    }

    /// The events with a span that hold the numbers after `after_seq`, up to `last_seq`. `None` if any of
    /// them is damaged, or if they are more than `max_bytes`.
    pub async fn numbered_events(
        &self,
        session_id: &str,
        after_seq: u64,
        last_seq: u64,
        max_bytes: usize,
    ) -> Result<Option<Vec<Event>>> {
        let query = sqlx::query(
            "SELECT body FROM log WHERE session_id = $1 AND position > COALESCE(
                 (SELECT position FROM log WHERE session_id = $1 AND last_seq <= $2 ORDER BY position DESC LIMIT 1), 0)
             ORDER BY position DESC",
        );
        let mut rows = query.bind(session_id).bind(signed(after_seq)).fetch(&self.readers);
        let (mut events, mut bytes) = (Vec::new(), 0);
        // Walking back from the end costs what was missed, however long the log is.
        let mut wanted = last_seq;
        while wanted > after_seq {
            let Some(row) = rows.try_next().await? else { return Ok(None) };
            let entry: LogEntry = decode(&row, 0).unwrap_or_default();
            for event in entry.events.into_iter().rev().filter(|event| event.span > 0) {
                if event.seq > wanted || wanted <= after_seq {
                    continue;
                }
                bytes += event.encoded_len();
                if event.seq < wanted || bytes > max_bytes {
                    return Ok(None);
                }
                wanted = wanted.saturating_sub(event.span.into());
                events.push(event);
            }
        }
        events.reverse();
        Ok(Some(events))
    }
}

pub(crate) async fn write(connection: &mut AnyConnection, rows: &Rows) -> Result<()> {
    let session_id = rows.session.id.as_str();
    if !catalogue::write(connection, rows).await? {
        return Err(Error::Conflict);
    }
    if let Some((original, position)) = &rows.copy_of {
        copy(connection, original, *position, session_id).await?;
    }
    for (agent_id, from_turn) in &rows.removals {
        items::remove(connection, session_id, agent_id, *from_turn).await?;
    }
    if !rows.entry.is_empty() {
        sqlx::query("INSERT INTO log (session_id, position, last_seq, body) VALUES ($1, $2, $3, $4)")
            .bind(session_id)
            .bind(signed(rows.position))
            .bind(signed(rows.session.last_seq))
            .bind(rows.entry.as_slice())
            .execute(&mut *connection)
            .await?;
    }
    if let Some(checkpoint) = &rows.checkpoint {
        sqlx::query(
            "INSERT INTO checkpoints (session_id, body) VALUES ($1, $2)
             ON CONFLICT (session_id) DO UPDATE SET body = excluded.body",
        )
        .bind(session_id)
        .bind(checkpoint.as_slice())
        .execute(&mut *connection)
        .await?;
    }
    items::write(connection, session_id, &rows.items).await
}

async fn copy(connection: &mut AnyConnection, original: &str, position: u64, fork: &str) -> Result<()> {
    let unchanged = sqlx::query("SELECT 1 FROM sessions WHERE id = $1 AND position = $2").bind(original);
    unchanged.bind(signed(position)).fetch_optional(&mut *connection).await?.ok_or(Error::Conflict)?;
    for statement in [
        "INSERT INTO log SELECT $2, position, last_seq, body FROM log WHERE session_id = $1",
        "INSERT INTO items SELECT $2, agent_id, turn, position, kind, id, body FROM items WHERE session_id = $1",
        "INSERT INTO files SELECT $2, id, body FROM files WHERE owner = $1",
        "INSERT INTO file_chunks SELECT $2, id, start, bytes FROM file_chunks WHERE owner = $1",
    ] {
        sqlx::query(statement).bind(original).bind(fork).execute(&mut *connection).await?;
    }
    Ok(())
}

pub(crate) async fn delete(connection: &mut AnyConnection, session_id: &str) -> Result<()> {
    for statement in [
        "DELETE FROM sessions WHERE id = $1",
        "DELETE FROM log WHERE session_id = $1",
        "DELETE FROM checkpoints WHERE session_id = $1",
        "DELETE FROM items WHERE session_id = $1",
        "DELETE FROM files WHERE owner = $1",
        "DELETE FROM file_chunks WHERE owner = $1",
    ] {
        sqlx::query(statement).bind(session_id).execute(&mut *connection).await?;
    }
    Ok(())
}
