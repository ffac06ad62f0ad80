//! Texts that user interfaces keep under keys of their own.

use sqlx::{AnyConnection, Row};

use crate::{Error, Result, Store, writer::Write};

pub(crate) const MOST_KEYS: i64 = 4096;
pub(crate) const MOST_MIB: i64 = 16;

pub(crate) enum PreferenceWrite {
    Set { key: String, value: String },
    Remove { key: String },
    Clear,
}

impl Store {
    pub async fn preference(&self, key: &str) -> Result<Option<String>> {
        let query = sqlx::query("SELECT value FROM preferences WHERE key = $1").bind(key);
        let Some(row) = query.fetch_optional(&self.readers).await? else { return Ok(None) };
        Ok(Some(String::from_utf8_lossy(row.try_get(0)?).into_owned()))
    }

    pub async fn preference_count(&self) -> Result<u64> {
        let row = sqlx::query("SELECT COUNT(*) FROM preferences").fetch_one(&self.readers).await?;
        Ok(row.try_get::<i64, _>(0)?.unsigned_abs())
    }

    /// `None` removes the key. Fails with [`Error::PreferencesFull`] past the limits.
    pub async fn set_preference(&self, key: String, value: Option<String>) -> Result<()> {
        let write = match value {
            Some(value) => PreferenceWrite::Set { key, value },
            None => PreferenceWrite::Remove { key },
        };
        self.write(Write::Preference(write)).await
    }

    pub async fn clear_preferences(&self) -> Result<()> {
        self.write(Write::Preference(PreferenceWrite::Clear)).await
    }
}

pub(crate) async fn write(connection: &mut AnyConnection, write: &PreferenceWrite) -> Result<()> {
    let query = match write {
        PreferenceWrite::Set { key, value } => {
            check_room(connection, key, value).await?;
            sqlx::query("INSERT INTO preferences (key, value) VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET value = $2")
                .bind(key.as_str())
                .bind(value.as_bytes())
        }
        PreferenceWrite::Remove { key } => {
            sqlx::query("DELETE FROM preferences WHERE key = $1").bind(key.as_str())
        }
        PreferenceWrite::Clear => sqlx::query("DELETE FROM preferences"),
    };
    query.execute(connection).await?;
    Ok(())
}

async fn check_room(connection: &mut AnyConnection, key: &str, value: &str) -> Result<()> {
    let others =
        sqlx::query("SELECT COUNT(*), COALESCE(SUM(LENGTH(value)), 0) FROM preferences WHERE key <> $1")
            .bind(key)
            .fetch_one(connection)
            .await?;
    let (count, bytes): (i64, i64) = (others.try_get(0)?, others.try_get(1)?);
    if count >= MOST_KEYS || bytes + crate::signed(value.len() as u64) > MOST_MIB << 20 {
        return Err(Error::PreferencesFull);
    }
    Ok(())
}
