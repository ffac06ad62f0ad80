//! The format version, and the migrations that lead to it.

use sqlx::{AnyConnection, Connection};

use crate::{Error, Result};

/// Migration `n` takes a store from version `n - 1` to `n`. A released one is never edited.
const MIGRATIONS: [&str; 1] = [include_str!("../migrations/1.sql")];

pub const FORMAT_VERSION: i64 = MIGRATIONS.len() as i64;

/// Writes nothing to a store that is current, so that one on a full disk still opens.
pub(crate) async fn migrate(connection: &mut AnyConnection) -> Result<()> {
    let mut transaction = connection.begin().await?;
    sqlx::raw_sql("CREATE TABLE IF NOT EXISTS format (version BIGINT PRIMARY KEY)")
        .execute(&mut *transaction)
        .await?;
    let found: i64 = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM format")
        .fetch_one(&mut *transaction)
        .await?;
    if found > FORMAT_VERSION {
        return Err(Error::TooNew { found });
    }
    for (version, migration) in (1_i64..).zip(MIGRATIONS).filter(|(version, _)| *version > found) {
        sqlx::raw_sql(migration).execute(&mut *transaction).await?;
        sqlx::query("INSERT INTO format (version) VALUES ($1)")
            .bind(version)
            .execute(&mut *transaction)
            .await?;
    }
    Ok(transaction.commit().await?)
}
