//! Copying a SQLite store to a PostgreSQL database.

use std::path::Path;

use futures_util::TryStreamExt;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, PgConnection, Row, any::AnyRow};

use crate::{
    Error, Result,
    database::{Database, POSTGRES_LOCK},
    leases, schema,
};

/// Their counterparts in PostgreSQL have the same columns.
const TABLES: &str =
    "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'format' AND name NOT LIKE 'sqlite%'";
const BATCH_BYTES: usize = 4 << 20;

/// A batch's values for one column.
enum Column {
    Number(Vec<Option<i64>>),
    Text(Vec<Option<String>>),
    Bytes(Vec<Vec<u8>>),
}

impl Column {
    fn of_type(name: &str) -> Self {
        match name {
            "bigint" => Self::Number(Vec::new()),
            "text" => Self::Text(Vec::new()),
            _ => Self::Bytes(Vec::new()),
        }
    }

    /// Gives about how many bytes that added.
    fn push(&mut self, row: &AnyRow, at: usize) -> Result<usize> {
        const OVERHEAD: usize = 32;
        match self {
            Self::Number(values) => values.push(row.try_get(at)?),
            Self::Text(values) => values.push(row.try_get(at)?),
            // A record that is not even bytes is damaged, and stays so.
            Self::Bytes(values) => values.push(row.try_get(at).unwrap_or_default()),
        }
        Ok(OVERHEAD + row.try_get::<&[u8], _>(at).map_or(0, <[u8]>::len))
    }
}

/// Copies everything and these settings files, or nothing, to a database that holds no data and has no engine.
/// Gives the number of sessions.
pub async fn transfer(file: &Path, url: &str, settings: &[(&str, Vec<u8>)]) -> Result<u64> {
    schema::migrate(&mut Database::postgres(url)?.connect_writer().await?, true).await?;
    let mut source = Database::sqlite(file)?.connect_writer().await?;
    schema::migrate(&mut source, false).await?;

    let mut target = leases::pool(url, 1)?.begin().await?;
    // An engine that starts meanwhile waits for the lock.
    for statement in ["SET LOCAL idle_in_transaction_session_timeout = 0", POSTGRES_LOCK] {
        sqlx::raw_sql(statement).execute(&mut *target).await?;
    }
    refuse_if_any(&mut target, "engines WHERE expires_at > clock_timestamp()").await?;
    for table in sqlx::query_scalar::<_, String>(TABLES).fetch_all(&mut source).await? {
        copy_table(&mut source, &mut target, &table).await?;
    }
    for (name, body) in settings {
        let query = "INSERT INTO settings VALUES ($1, $2, '') ON CONFLICT (name) DO UPDATE SET body = $2";
        sqlx::query(query).bind(name).bind(body).execute(&mut *target).await?;
    }
    let sessions: i64 = sqlx::query_scalar("SELECT COUNT(*) FROM sessions").fetch_one(&mut *target).await?;
    sqlx::raw_sql("ANALYZE").execute(&mut *target).await?;
    target.commit().await?;
    source.close().await?;
    Ok(sessions.unsigned_abs())
}

async fn refuse_if_any(target: &mut PgConnection, rows: &str) -> Result<()> {
    let any =
        sqlx::query(AssertSqlSafe(format!("SELECT 1 FROM {rows} LIMIT 1"))).fetch_optional(target).await?;
    any.map_or(Ok(()), |_| Err(Error::InUse))
}

async fn copy_table(source: &mut AnyConnection, target: &mut PgConnection, table: &str) -> Result<()> {
    let query = sqlx::query_as(
        "SELECT column_name::text, data_type::text FROM information_schema.columns
         WHERE table_schema = current_schema() AND table_name = $1 ORDER BY ordinal_position",
    );
    let columns: Vec<(String, String)> = query.bind(table).fetch_all(&mut *target).await?;
    // Such a table is not Myelin's. Past here, the name is one that the migrations gave.
    if columns.is_empty() {
        return Ok(());
    }
    refuse_if_any(target, table).await?;
    let names = Vec::from_iter(columns.iter().map(|(name, _)| name.as_str())).join(", ");
    let arrays = Vec::from_iter((1..=columns.len()).map(|at| format!("${at}"))).join(", ");
    let insert = format!("INSERT INTO {table} ({names}) SELECT * FROM UNNEST({arrays})");

    let mut rows = sqlx::query(AssertSqlSafe(format!("SELECT {names} FROM {table}"))).fetch(source);
    loop {
        let (mut batch, mut bytes) =
            (Vec::from_iter(columns.iter().map(|(_, kind)| Column::of_type(kind))), 0);
        while bytes < BATCH_BYTES
            && let Some(row) = rows.try_next().await?
        {
            for (at, column) in batch.iter_mut().enumerate() {
                bytes += column.push(&row, at)?;
            }
        }
        let query =
            batch.into_iter().fold(
                sqlx::query(AssertSqlSafe(insert.clone())),
                |query, column| match column {
                    Column::Number(values) => query.bind(values),
                    Column::Text(values) => query.bind(values),
                    Column::Bytes(values) => query.bind(values),
                },
            );
        query.execute(&mut *target).await?;
        if bytes < BATCH_BYTES {
            return Ok(());
        }
    }
}
