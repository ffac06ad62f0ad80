//! The session log and what is derived from it, in SQL that SQLite and PostgreSQL both take.
//!
//! Every write goes through one [`Writer`], which puts all that is waiting into one synced transaction.
//! Several engines can share a PostgreSQL database, each with a writer under a [`Lease`].
//! Reads use connections of their own. A stored record that does not decode is reported, never fatal.
//!
//! SQLite compiles a statement again at every use if its planner looked at a bare parameter, as it does in a
//! `LIMIT` or a part of a key. The frequent statements hide those parameters in a `CAST`.

mod catalogue;
mod database;
mod feed;
mod files;
mod items;
mod leases;
mod lists;
mod log;
mod notices;
mod preferences;
mod schema;
mod settings;
mod tokens;
mod transfer;
mod workspaces;
mod writer;

use std::{path::Path, sync::Arc};

use sqlx::{AnyPool, Row, any::AnyRow};
use tokio::sync::{mpsc, watch};

pub use crate::{
    catalogue::Listed,
    database::within,
    feed::{FeedEntry, FeedPage, FeedSubject},
    files::{CHUNK_BYTES, Owner},
    items::{Direction, ItemPage, ItemSelection},
    leases::{Applicant, Holder, LEASE, Lease, Signals, Topic},
    lists::{Group, Page, SessionFilter},
    log::{Commit, Head},
    schema::FORMAT_VERSION,
    settings::{Revision, SettingsFile},
    tokens::StoredToken,
    transfer::transfer,
    writer::Writer,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the store has format version {found}, and this Myelin knows only up to {FORMAT_VERSION}; \
         upgrade Myelin to open it"
    )]
    TooNew { found: i64 },
    #[error("it was changed by another writer")]
    Conflict,
    #[error("there is room for {} keys and {} MiB of values", preferences::MOST_KEYS, preferences::MOST_MIB)]
    PreferencesFull,
    #[error("the store is closed")]
    Closed,
    #[error("this engine's lease has ended")]
    Fenced,
    #[error("the database does not answer: {0}")]
    Unreachable(Arc<str>),
    #[error("the database must be a URL such as postgres://user@host/name")]
    NotPostgres,
    #[error("the database holds data already, or an engine is using it")]
    InUse,
    #[error(
        "an engine that others cannot reach must have the database to itself; give each --listen and --advertise"
    )]
    NotAlone,
    #[error("the database's encoding must be UTF8")]
    NotUnicode,
    #[error("{}", describe(.0))]
    Sql(#[from] sqlx::Error),
}

/// sqlx adds a line number of PostgreSQL's own source, which reads as one of the user's.
fn describe(error: &sqlx::Error) -> String {
    error.as_database_error().map_or_else(|| error.to_string(), |refusal| refusal.message().to_owned())
}

impl Error {
    /// PostgreSQL refused some text for holding NUL.
    pub fn is_bad_text(&self) -> bool {
        matches!(self, Self::Sql(sqlx::Error::Database(error)) if error.code().is_some_and(|code| code == "22021"))
    }

    /// The database server is away, starting, stopping, full or read-only, which passes.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Sql(sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut) | Self::Unreachable(_) => true,
            Self::Sql(sqlx::Error::Database(error)) => error.code().is_some_and(|code| {
                ["08", "57P", "53300", "25006", "25P03"].iter().any(|class| code.starts_with(class))
            }),
            _ => false,
        }
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone)]
pub struct Store {
    readers: AnyPool,
    writes: mpsc::Sender<writer::Request>,
    is_shared: bool,
    feed_head: watch::Sender<u64>,
}

impl Store {
    /// Opens or creates the store and brings it to the current format. Nothing is written afterwards
    /// unless the caller runs the writer.
    pub async fn open(file: &Path) -> Result<(Self, Writer)> {
        let database = database::Database::sqlite(file)?;
        let mut connection = database.connect_writer().await?;
        schema::migrate(&mut connection, false).await?;
        Self::with_writer(database, connection, None).await
    }

    /// Writes a consistent copy of a SQLite store to a file that does not exist or is empty.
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
mod store_tests;
