//! The format version, and the migrations that lead to it.

use sqlx::{AnyConnection, Connection};

use crate::{Error, Result, database::POSTGRES_LOCK};

/// Migration `n` takes a store from version `n - 1` to `n`. A released one is never edited. The second part of
/// each is for PostgreSQL alone.
const MIGRATIONS: [(&str, &str); 1] =
    [(include_str!("../migrations/1.sql"), include_str!("../migrations/1.postgres.sql"))];

pub const FORMAT_VERSION: i64 = MIGRATIONS.len() as i64;

/// Writes nothing to a store that is current, so that one on a full disk still opens.
pub(crate) async fn migrate(connection: &mut AnyConnection, is_postgres: bool) -> Result<()> {
    let mut transaction = connection.begin().await?;
    if is_postgres {
        // Engines may start together.
        sqlx::raw_sql(POSTGRES_LOCK).execute(&mut *transaction).await?;
        // SQL_ASCII keeps whatever bytes it is given.
        let query = sqlx::query("SELECT 1 WHERE current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')");
        query.fetch_optional(&mut *transaction).await?.ok_or(Error::NotUnicode)?;
    }
    sqlx::raw_sql("CREATE TABLE IF NOT EXISTS format (version BIGINT PRIMARY KEY)")
        .execute(&mut *transaction)
        .await?;
    let found: i64 = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM format")
        .fetch_one(&mut *transaction)
        .await?;
    if found > FORMAT_VERSION {
        return Err(Error::TooNew { found });
    }
    for (version, (common, postgres)) in (1_i64..).zip(MIGRATIONS).filter(|(version, _)| *version > found) {
        sqlx::raw_sql(common).execute(&mut *transaction).await?;
        if is_postgres {
            sqlx::raw_sql(postgres).execute(&mut *transaction).await?;
        }
        sqlx::query("INSERT INTO format (version) VALUES ($1)")
            .bind(version)
            .execute(&mut *transaction)
            .await?;
    }
    Ok(transaction.commit().await?)
}
