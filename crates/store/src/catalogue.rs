//! The catalogue: one row for each session, which lists read without loading it.

use myelin_proto::Session;
use prost::Message;
use sqlx::{AnyConnection, AssertSqlSafe, Row, any::AnyRow};

use crate::{Result, Store, decode, log::Rows, signed};

#[allow(clippy::large_enum_variant, reason = "damage is rare")]
pub enum Listed {
    Whole(Session),
    /// The row does not decode. The session's log still has all that it held.
    Damaged {
        id: String,
    },
}

/// Each field filters only when it is set.
#[derive(Default)]
pub struct SessionFilter<'a> {
    pub older_than: Option<&'a Session>,
    pub newer_than: Option<&'a Session>,
    pub workspace_id: Option<&'a str>,
    pub parent_id: Option<&'a str>,
    pub archived: Option<bool>,
    pub busy: Option<bool>,
    pub has_prompt: Option<bool>,
}

fn listed(row: &AnyRow) -> Result<Listed> {
    let id: &str = row.try_get(0)?;
    let session = decode(row, 1).filter(|session: &Session| session.id == id);
    Ok(session.map_or_else(|| Listed::Damaged { id: id.to_owned() }, Listed::Whole))
}

impl Store {
    pub async fn session(&self, id: &str) -> Result<Option<Listed>> {
        let query = sqlx::query("SELECT id, body FROM sessions WHERE id = $1").bind(id);
        query.fetch_optional(&self.readers).await?.as_ref().map(listed).transpose()
    }

    /// The newest matches, newest first.
    pub async fn sessions(&self, filter: &SessionFilter<'_>, limit: u32) -> Result<Vec<Listed>> {
        // Only the conditions in use are written, so that the planner sees which index fits.
        let mut sql = String::from("SELECT id, body FROM sessions WHERE 1 = 1");
        let flags = [("archived", filter.archived), ("busy", filter.busy), ("has_prompt", filter.has_prompt)];
        for (column, wanted) in flags.iter().filter_map(|(column, wanted)| Some((column, (*wanted)?))) {
            sql += &format!(" AND {column} = {}", u8::from(wanted));
        }
        let bounds = [('<', filter.older_than), ('>', filter.newer_than)];
        let bounds = bounds.iter().filter_map(|(side, session)| Some((side, (*session)?)));
        let mut next = 1;
        for (side, _) in bounds.clone() {
            sql += &format!(" AND (updated_at, id) {side} (${next}, ${})", next + 1);
            next += 2;
        }
        let ids = [("workspace_id", filter.workspace_id), ("parent_id", filter.parent_id)];
        let ids = ids.iter().filter_map(|(column, id)| Some((column, (*id)?)));
        for (column, _) in ids.clone() {
            sql += &format!(" AND {column} = ${next}");
            next += 1;
        }
        sql += &format!(" ORDER BY updated_at DESC, id DESC LIMIT ${next}");

        let mut query = sqlx::query(AssertSqlSafe(sql));
        for (_, session) in bounds {
            query = query.bind(session.updated_at_ms).bind(session.id.as_str());
        }
        for (_, id) in ids {
            query = query.bind(id);
        }
        query.bind(i64::from(limit)).fetch_all(&self.readers).await?.iter().map(listed).collect()
    }

    pub async fn busy_session_ids(&self) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT id FROM sessions WHERE busy = 1").fetch_all(&self.readers).await?)
    }
}

/// False if the row is not at the position that the commit follows.
pub(crate) async fn write(connection: &mut AnyConnection, rows: &Rows) -> Result<bool> {
    let session = &rows.session;
    let written = sqlx::query(
        "INSERT INTO sessions
             (id, workspace_id, updated_at, archived, busy, has_prompt, position, last_seq, touched_at, body,
              parent_id)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $12)
         ON CONFLICT (id) DO UPDATE SET
             updated_at = $3, archived = $4, busy = $5, has_prompt = $6, position = $7, last_seq = $8,
             touched_at = $9, body = $10
         WHERE sessions.position = $11",
    )
    .bind(session.id.as_str())
    .bind(session.workspace_id.as_str())
    .bind(session.updated_at_ms)
    .bind(i64::from(session.archived_at_ms.is_some()))
    .bind(i64::from(session.activity.is_some_and(|activity| activity.busy)))
    .bind(i64::from(session.last_prompt.is_some()))
    .bind(signed(rows.position))
    .bind(signed(session.last_seq))
    .bind(rows.at_ms)
    .bind(session.encode_to_vec())
    .bind(signed(rows.after))
    .bind(session.parent_id.as_deref())
    .execute(connection)
    .await?;
    Ok(written.rows_affected() == 1)
}
