//! Settled parts of timelines, stored by turn so that a read costs its page.

use std::ops::Range;

use futures_util::TryStreamExt;
use myelin_proto::{Item, item::Kind};
use prost::Message;
use sqlx::{AnyConnection, AssertSqlSafe, Row};

use crate::{Result, Store, decode, seal, signed, writer::Write};

/// Which kinds of item a read wants.
#[derive(Clone, Copy, PartialEq)]
pub enum ItemSelection {
    All,
    /// Turns and markers.
    Conversation,
    /// Prompts, interactions and tasks.
    Entities,
    Markers,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    NewestFirst,
    OldestFirst,
}

pub struct ItemPage {
    pub items: Vec<Item>,
    /// The turns that were read, each whole.
    pub turns: Range<u32>,
    /// Some item did not decode and is missing.
    pub damaged: bool,
}

pub(crate) struct ItemRow {
    agent_id: String,
    turn: u32,
    position: u64,
    kind: i64,
    id: Option<String>,
    body: Vec<u8>,
}

impl ItemRow {
    pub(crate) fn of(item: &Item) -> Option<Self> {
        let (kind, id) = match item.kind.as_ref()? {
            Kind::FinishedTurn(_) => (1, None),
            Kind::Marker(_) => (2, None),
            Kind::Prompt(prompt) => (3, Some(prompt.id.clone())),
            Kind::Interaction(interaction) => (4, Some(interaction.id.clone())),
            Kind::Task(task) => (5, Some(task.id.clone())),
        };
        let Item { turn, position, .. } = *item;
        Some(Self {
            agent_id: item.agent_id.clone(),
            turn,
            position,
            kind,
            id,
            body: seal(item.encode_to_vec()),
        })
    }
}

impl Store {
    /// An agent's items for a range of turns. Reading stops at the first turn's end past `max_bytes`.
    pub async fn items(
        &self,
        session_id: &str,
        agent_id: &str,
        turns: Range<u32>,
        selection: ItemSelection,
        direction: Direction,
        max_bytes: usize,
    ) -> Result<ItemPage> {
        let kinds = match selection {
            ItemSelection::All => "",
            ItemSelection::Conversation => "AND kind <= 2",
            ItemSelection::Entities => "AND kind > 2",
            ItemSelection::Markers => "AND kind = 2",
        };
        let order = if direction == Direction::NewestFirst { "DESC" } else { "ASC" };
        let sql = format!(
            "SELECT turn, body FROM items WHERE session_id = CAST($1 AS TEXT) AND agent_id = CAST($2 AS TEXT)
             AND turn >= $3 AND turn < $4 {kinds} ORDER BY turn {order}, position {order}"
        );
        let query = sqlx::query(AssertSqlSafe(sql)).bind(session_id).bind(agent_id);
        let mut rows = query.bind(i64::from(turns.start)).bind(i64::from(turns.end)).fetch(&self.readers);

        let mut page = ItemPage { items: Vec::new(), turns, damaged: false };
        let (mut bytes, mut current) = (0, None);
        while let Some(row) = rows.try_next().await? {
            let turn = u32::try_from(row.try_get::<i64, _>(0)?).unwrap_or(u32::MAX);
            if current.replace(turn) != Some(turn) && bytes > max_bytes {
                match direction {
                    Direction::NewestFirst => page.turns.start = turn + 1,
                    Direction::OldestFirst => page.turns.end = turn,
                }
                break;
            }
            bytes += row.try_get::<&[u8], _>(1).map_or(0, <[u8]>::len);
            match decode(&row, 1).filter(|item: &Item| item.kind.is_some()) {
                Some(item) => page.items.push(item),
                None => page.damaged = true,
            }
        }
        Ok(page)
    }

    /// The settled prompts, interactions and tasks with this id. A damaged one is `None`.
    pub async fn items_with_id(&self, session_id: &str, id: &str) -> Result<Vec<Option<Item>>> {
        let query = sqlx::query("SELECT body FROM items WHERE session_id = $1 AND id = $2");
        let rows = query.bind(session_id).bind(id).fetch_all(&self.readers).await?;
        Ok(rows.iter().map(|row| decode(row, 0).filter(|item: &Item| item.kind.is_some())).collect())
    }

    /// Writes items again, in place of those with the same keys.
    pub async fn repair_items(&self, session_id: &str, items: &[Item]) -> Result<()> {
        let rows = items.iter().filter_map(ItemRow::of).collect();
        self.write(Write::Items { session_id: session_id.to_owned(), rows }).await
    }
}

pub(crate) async fn write(connection: &mut AnyConnection, session_id: &str, rows: &[ItemRow]) -> Result<()> {
    for row in rows {
        sqlx::query(
            "INSERT INTO items (session_id, agent_id, turn, position, kind, id, body)
             VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (session_id, agent_id, turn, position, kind) DO UPDATE SET body = excluded.body",
        )
        .bind(session_id)
        .bind(row.agent_id.as_str())
        .bind(i64::from(row.turn))
        .bind(signed(row.position))
        .bind(row.kind)
        .bind(row.id.as_deref())
        .bind(row.body.as_slice())
        .execute(&mut *connection)
        .await?;
    }
    Ok(())
}

/// Deletes the turns that an undo removed, with their markers and interactions.
pub(crate) async fn remove(
    connection: &mut AnyConnection,
    session_id: &str,
    agent_id: &str,
    from_turn: u32,
) -> Result<()> {
    sqlx::query(
        "DELETE FROM items WHERE session_id = $1 AND agent_id = $2 AND turn >= $3 AND kind IN (1, 2, 4)",
    )
    .bind(session_id)
    .bind(agent_id)
    .bind(i64::from(from_turn))
    .execute(connection)
    .await?;
    Ok(())
}
