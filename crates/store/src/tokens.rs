//! Named access tokens, of which only hashes are kept.

use myelin_proto::Role;
use sqlx::{AnyConnection, Row, any::AnyRow};

use crate::{Error, Result, Store, writer::Write};

#[derive(Clone)]
pub struct StoredToken {
    pub name: String,
    pub role: Role,
    pub hash: [u8; 32],
    pub created_at_ms: i64,
}

fn token(row: &AnyRow) -> Option<StoredToken> {
    Some(StoredToken {
        name: row.try_get(0).ok()?,
        role: Role::try_from(row.try_get::<i32, _>(1).ok()?).ok()?,
        hash: row.try_get::<&[u8], _>(2).ok()?.try_into().ok()?,
        created_at_ms: row.try_get(3).ok()?,
    })
}

impl Store {
    /// By name. A damaged token admits nobody and is left out.
    pub async fn tokens(&self) -> Result<Vec<StoredToken>> {
        let query = sqlx::query("SELECT name, role, hash, created_at FROM tokens ORDER BY name");
        Ok(query.fetch_all(&self.readers).await?.iter().filter_map(token).collect())
    }

    /// Fails with [`Error::Conflict`] if the name is taken.
    pub async fn put_token(&self, token: StoredToken) -> Result<()> {
        self.write(Write::PutToken(token)).await
    }

    pub async fn delete_token(&self, name: &str) -> Result<()> {
        self.write(Write::DeleteToken { name: name.to_owned() }).await
    }
}

pub(crate) async fn write(connection: &mut AnyConnection, token: &StoredToken) -> Result<()> {
    let written = sqlx::query(
        "INSERT INTO tokens (name, role, hash, created_at) VALUES ($1, $2, $3, $4)
         ON CONFLICT (name) DO UPDATE SET role = $2, hash = $3, created_at = $4 WHERE LENGTH(tokens.hash) <> 32",
    )
    .bind(token.name.as_str())
    .bind(i64::from(i32::from(token.role)))
    .bind(token.hash.as_slice())
    .bind(token.created_at_ms)
    .execute(connection)
    .await?;
    if written.rows_affected() == 1 { Ok(()) } else { Err(Error::Conflict) }
}

pub(crate) async fn delete(connection: &mut AnyConnection, name: &str) -> Result<()> {
    sqlx::query("DELETE FROM tokens WHERE name = $1").bind(name).execute(connection).await?;
    Ok(())
}
