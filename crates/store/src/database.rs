//! Connections, and all that is particular to SQLite.

use std::{path::Path, time::Duration};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::{
    AnyConnection, AnyPool, ConnectOptions, Connection,
    any::{AnyConnectOptions, AnyPoolOptions},
};

use crate::Result;

const READERS: u32 = 4;

fn options(file: &Path) -> Result<AnyConnectOptions> {
    sqlx::any::install_default_drivers();
    let path = percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    Ok(format!("sqlite:{path}?mode=rwc").parse::<AnyConnectOptions>()?.disable_statement_logging())
}

pub(crate) async fn connect_writer(file: &Path) -> Result<AnyConnection> {
    let mut connection = AnyConnection::connect_with(&options(file)?).await?;
    // FULL syncs the write-ahead log at every commit, which is what makes an acknowledgement hold.
    sqlx::raw_sql(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA journal_size_limit = 16777216",
    )
    .execute(&mut connection)
    .await?;
    Ok(connection)
}

pub(crate) fn readers(file: &Path) -> Result<AnyPool> {
    Ok(AnyPoolOptions::new()
        .max_connections(READERS)
        .test_before_acquire(false)
        .idle_timeout(Duration::from_secs(60))
        .max_lifetime(None)
        .connect_lazy_with(options(file)?))
}
