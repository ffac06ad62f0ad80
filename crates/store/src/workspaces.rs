//! Registered workspaces.

use myelin_proto::Workspace;
use sqlx::{AnyConnection, Row, any::AnyRow};

use crate::{Result, Store, writer::Write};

/// A row of `id, root, name, created_at, last_opened_at`, a count of sessions, `trusted` and `removed`.
fn workspace(row: &AnyRow) -> Result<Workspace> {
    Ok(Workspace {
        id: row.try_get(0)?,
        root: row.try_get(1)?,
        name: row.try_get(2)?,
        created_at_ms: row.try_get(3)?,
        last_opened_at_ms: row.try_get(4)?,
        session_count: row.try_get::<i64, _>(5)?.unsigned_abs(),
        trusted: row.try_get::<i64, _>(6)? != 0,
        removed: row.try_get::<i64, _>(7)? != 0,
    })
}

impl Store {
    /// Finds a removed one too. Its `session_count` is left at 0, since counting reads all its sessions.
    pub async fn workspace(&self, id: &str) -> Result<Option<Workspace>> {
        let query = "SELECT id, root, name, created_at, last_opened_at, CAST(0 AS BIGINT), trusted, removed
             FROM workspaces WHERE id = $1";
        sqlx::query(query).bind(id).fetch_optional(&self.readers).await?.as_ref().map(workspace).transpose()
    }

    /// Most recently opened first. Making or prompting a session counts as opening its workspace.
    pub async fn workspaces(&self, only: Option<&str>) -> Result<Vec<Workspace>> {
        let query = "SELECT w.id, w.root, w.name, w.created_at,
                 COALESCE((SELECT MAX(updated_at) FROM sessions s
                           WHERE s.workspace_id = w.id AND s.updated_at > w.last_opened_at), w.last_opened_at) AS opened,
                 (SELECT COUNT(*) FROM sessions s WHERE s.workspace_id = w.id AND s.archived = 0), w.trusted, w.removed
             FROM workspaces w WHERE w.removed = 0 AND ($1 = '' OR w.id = $1) ORDER BY opened DESC, w.id";
        sqlx::query(query)
            .bind(only.unwrap_or(""))
            .fetch_all(&self.readers)
            .await?
            .iter()
            .map(workspace)
            .collect()
    }

    pub async fn put_workspace(&self, workspace: Workspace) -> Result<()> {
        self.write(Write::Workspace(workspace)).await
    }
}

pub(crate) async fn write(connection: &mut AnyConnection, workspace: &Workspace) -> Result<()> {
    sqlx::query(
        "INSERT INTO workspaces (id, root, name, created_at, last_opened_at, trusted, removed)
         VALUES ($1, $2, $3, $4, $5, $6, $7)
         ON CONFLICT (id) DO UPDATE SET name = $3, created_at = $4, last_opened_at = $5, trusted = $6, removed = $7",
    )
    .bind(workspace.id.as_str())
    .bind(workspace.root.as_str())
    .bind(workspace.name.as_str())
    .bind(workspace.created_at_ms)
    .bind(workspace.last_opened_at_ms)
    .bind(i64::from(workspace.trusted))
    .bind(i64::from(workspace.removed))
    .execute(connection)
    .await?;
    Ok(())
}
