//! The session log and what is derived from it, in SQL that SQLite and PostgreSQL both take.
//!
//! Every write goes through one [`Writer`], which puts all that is waiting into one synced transaction.
//! Reads use connections of their own. A stored record that does not decode is reported, never fatal.

mod catalogue;
mod database;
mod feed;
mod files;
mod items;
mod lists;
mod log;
mod preferences;
mod schema;
mod tokens;
mod workspaces;
mod writer;

use std::path::Path;

use sqlx::{AnyPool, Row, any::AnyRow};
use tokio::sync::{mpsc, watch};

pub use crate::{
    catalogue::Listed,
    feed::{FeedEntry, FeedPage, FeedSubject},
    files::{CHUNK_BYTES, Owner},
    items::{Direction, ItemPage, ItemSelection},
    lists::{Group, Page, SessionFilter},
    log::{Commit, Head},
    schema::FORMAT_VERSION,
    tokens::StoredToken,
    writer::Writer,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the store has format version {found}, and this Myelin knows only up to {FORMAT_VERSION}; \
         upgrade Myelin to open it"
    )]
    TooNew { found: i64 },
    #[error("the session was changed by another writer")]
    Conflict,
    #[error("there is room for {} keys and {} MiB of values", preferences::MOST_KEYS, preferences::MOST_MIB)]
    PreferencesFull,
    #[error("the store is closed")]
    Closed,
    #[error("{0}")]
    Sql(#[from] sqlx::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone)]
pub struct Store {
    readers: AnyPool,
    writes: mpsc::Sender<writer::Request>,
    feed_head: watch::Receiver<u64>,
}

impl Store {
    /// Opens or creates the store and brings it to the current format. Nothing is written afterwards
    /// unless the caller runs the writer.
    pub async fn open(file: &Path) -> Result<(Self, Writer)> {
        let mut connection = database::connect_writer(file).await?;
        schema::migrate(&mut connection).await?;
        let head = feed::head(&mut connection).await?;
        let (writes, feed_head, writer) = Writer::new(connection, head);
        Ok((Self { readers: database::readers(file)?, writes, feed_head }, writer))
    }

    /// Writes a consistent copy to a file that does not exist or is empty.
    pub async fn copy_to(&self, file: &str) -> Result<()> {
        sqlx::query("VACUUM INTO $1").bind(file).execute(&self.readers).await?;
        Ok(())
    }

    /// Waits for reads in flight.
    pub async fn close(&self) {
        self.readers.close().await;
    }
}

/// A record is a message's bytes and their CRC-32, since protobuf reads much damage as valid data.
fn seal(mut encoded: Vec<u8>) -> Vec<u8> {
    let checksum = crc32fast::hash(&encoded);
    encoded.extend(checksum.to_le_bytes());
    encoded
}

/// `None` if the record is damaged.
fn decode<M: prost::Message + Default>(row: &AnyRow, column: usize) -> Option<M> {
    let (encoded, checksum) = row.try_get::<&[u8], _>(column).ok()?.split_last_chunk()?;
    (crc32fast::hash(encoded).to_le_bytes() == *checksum).then(|| M::decode(encoded).ok())?
}

/// SQL has no unsigned numbers.
fn signed(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests;
