//! Connections, and what they need that differs between SQLite and PostgreSQL.

use std::{path::Path, time::Duration};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::{
    AnyConnection, AnyPool, ConnectOptions, Connection,
    any::{AnyConnectOptions, AnyPoolOptions},
};

use tokio::time::timeout;

use crate::{Error, Result};

const SQLITE_READERS: u32 = 4;
const POSTGRES_READERS: u32 = 8;
/// How long a caller waits for a database server that is away.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a connection has to answer what costs its server nothing. A router may have dropped it in silence.
pub(crate) const PING_LIMIT: Duration = Duration::from_secs(2);
/// A connection that has been idle for longer is tried before it is used, since its server may have restarted.
const TRUSTED_IDLE: Duration = Duration::from_millis(250);

/// FULL syncs the write-ahead log at every commit, which is what makes an acknowledgement hold.
const SQLITE_WRITER: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    PRAGMA journal_size_limit = 16777216";
/// The timeout frees the locks of an engine that froze inside a transaction, before its lease runs out.
pub(crate) const POSTGRES_WRITER: &str = "SET idle_in_transaction_session_timeout = '4s';
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = warning;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
/// Held to the end of the transaction. The number is arbitrary: "myelin" in ASCII.
pub(crate) const POSTGRES_LOCK: &str = "SELECT pg_advisory_xact_lock(120368058100078)";

#[derive(Clone)]
pub(crate) struct Database {
    options: AnyConnectOptions,
    pub(crate) is_postgres: bool,
}

impl Database {
    pub(crate) fn sqlite(file: &Path) -> Result<Self> {
        let path = percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        Self::at(&format!("sqlite:{path}?mode=rwc"), false)
    }

    pub(crate) fn postgres(url: &str) -> Result<Self> {
        let has_scheme = ["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme));
        if !has_scheme || url.parse::<sqlx::postgres::PgConnectOptions>().is_err() {
            return Err(Error::NotPostgres);
        }
        Self::at(url, true)
    }

    fn at(url: &str, is_postgres: bool) -> Result<Self> {
        sqlx::any::install_default_drivers();
        Ok(Self { options: url.parse::<AnyConnectOptions>()?.disable_statement_logging(), is_postgres })
    }

    pub(crate) async fn connect_writer(&self) -> Result<AnyConnection> {
        let connecting = async { Ok(AnyConnection::connect_with(&self.options).await?) };
        let mut connection =
            if self.is_postgres { within(PATIENCE, connecting).await? } else { connecting.await? };
        sqlx::raw_sql(if self.is_postgres { POSTGRES_WRITER } else { SQLITE_WRITER })
            .execute(&mut connection)
            .await?;
        Ok(connection)
    }

    pub(crate) fn readers(&self) -> AnyPool {
        let pool = AnyPoolOptions::new()
            .max_connections(SQLITE_READERS)
            .test_before_acquire(false)
            .idle_timeout(Duration::from_secs(60))
            .max_lifetime(None);
        let pool = if self.is_postgres { remote_pool(pool, POSTGRES_READERS) } else { pool };
        pool.connect_lazy_with(self.options.clone())
    }
}

/// Gives up on a server that is silent, with an error that [`Error::is_transient`].
pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(limit, work).await.map_err(|_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into()))?
}

pub(crate) fn remote_pool<D: sqlx::Database>(
    pool: sqlx::pool::PoolOptions<D>,
    size: u32,
) -> sqlx::pool::PoolOptions<D> {
    pool.max_connections(size).acquire_timeout(PATIENCE).test_before_acquire(false).before_acquire(
        |connection, about| {
            Box::pin(async move {
                Ok(about.idle_for < TRUSTED_IDLE
                    || timeout(PING_LIMIT, connection.ping()).await.is_ok_and(|pong| pong.is_ok()))
            })
        },
    )
}
