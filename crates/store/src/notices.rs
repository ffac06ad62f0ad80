//! News for every client, on its way between the engines that share a database.

use myelin_proto::WatchServerResponse;
use prost::Message;
use sqlx::{AnyConnection, Row};

use crate::{Result, Store, decode, seal, signed, writer::Write};

/// How far behind a reader may be.
const KEPT: i64 = 10_000;
const PAGE: i64 = 1024;

impl Store {
    /// For a store that is shared.
    pub async fn add_notice(&self, notice: &WatchServerResponse) -> Result<()> {
        self.write(Write::Notice(seal(notice.encode_to_vec()))).await
    }

    /// The next notices with their numbers, or else the latest. A damaged one is empty.
    pub async fn notices(&self, after: Option<u64>) -> Result<Vec<(u64, WatchServerResponse)>> {
        let query = sqlx::query(
            "SELECT number, body FROM notices
             WHERE number > COALESCE($1, (SELECT MAX(number) - $2 FROM notices)) ORDER BY number LIMIT $2",
        );
        let rows = query.bind(after.map(signed)).bind(PAGE).fetch_all(&self.readers).await?;
        rows.iter()
            .map(|row| Ok((row.try_get::<i64, _>(0)?.unsigned_abs(), decode(row, 1).unwrap_or_default())))
            .collect()
    }
}

pub(crate) async fn write(connection: &mut AnyConnection, notice: &[u8]) -> Result<()> {
    let query = sqlx::query(
        "WITH next AS (SELECT COALESCE(MAX(number), 0) + 1 AS number FROM notices),
              oldest AS (DELETE FROM notices WHERE number = (SELECT number FROM next) - $2)
         INSERT INTO notices (number, body) SELECT number, $1 FROM next",
    );
    query.bind(notice).bind(KEPT).execute(connection).await?;
    Ok(())
}
