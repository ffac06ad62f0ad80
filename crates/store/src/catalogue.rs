//! The catalogue: one row for each session, which lists read without loading it.

use myelin_proto::Session;
use prost::Message;
use sqlx::{AnyConnection, Row, any::AnyRow};

use crate::{Result, Store, decode, log::Rows, seal, signed};

#[allow(clippy::large_enum_variant, reason = "damage is rare")]
pub enum Listed {
    Whole(Session),
    /// The row does not decode. The session's log still has all that it held.
    Damaged {
        id: String,
    },
}

pub(crate) fn listed(row: &AnyRow) -> Result<Listed> {
    let id: &str = row.try_get(0)?;
    let session = decode(row, 1).filter(|session: &Session| session.id == id);
    Ok(session.map_or_else(|| Listed::Damaged { id: id.to_owned() }, Listed::Whole))
}

impl Store {
    pub async fn session(&self, id: &str) -> Result<Option<Listed>> {
        let query = sqlx::query("SELECT id, body FROM sessions WHERE id = $1").bind(id);
        query.fetch_optional(&self.readers).await?.as_ref().map(listed).transpose()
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
              parent_id, created_at, status)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $12, $13, $14)
         ON CONFLICT (id) DO UPDATE SET
             updated_at = $3, archived = $4, busy = $5, has_prompt = $6, position = $7, last_seq = $8,
             touched_at = $9, body = $10, status = $14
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
    .bind(seal(session.encode_to_vec()))
    .bind(signed(rows.after))
    .bind(session.parent_id.as_deref())
    .bind(session.created_at_ms)
    .bind(session.activity.unwrap_or_default().status() as i64)
    .execute(connection)
    .await?;
    Ok(written.rows_affected() == 1)
}
