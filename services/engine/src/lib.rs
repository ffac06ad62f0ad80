//! The engine: sessions, the agent loop, permissions and recovery, served over gRPC.

mod access;
mod agent;
mod cluster;
mod config;
mod context;
mod engine;
mod explorer;
mod feed;
mod files;
mod gauge;
mod grpc;
mod lending;
mod limits;
mod mcp_file;
mod metrics;
mod notices;
mod sessions;
mod site;
mod tap;
mod terminals;
mod toolbox;
mod work;
mod workspaces;

use std::{io, path::PathBuf};

use myelin_proto::{ApiError, ErrorReason};
use myelin_service::{Home, blocking, network::Exposure};

pub use crate::{
    cluster::{ClusterOptions, migrate_store},
    config::ConfigError,
    engine::run,
};

#[derive(Clone)]
pub struct Options {
    pub home: Home,
    /// Serve gRPC here as well as on the home's socket.
    pub listen: Option<Exposure>,
    /// Use PostgreSQL in place of the home's SQLite store.
    pub cluster: Option<ClusterOptions>,
    /// Stop once nobody is watching and no work runs.
    pub on_demand: bool,
    /// The `myelin` binary, which starts commands inside the sandbox.
    pub launcher: PathBuf,
    /// Files outside the home that tools must not read.
    pub hidden: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another engine is running in this home")]
    AlreadyRunning,
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot open {}: {error}", path.display())]
    Store { path: PathBuf, error: myelin_store::Error },
    #[error("cannot use the database: {0}")]
    Database(myelin_store::Error),
    #[error(
        "this home last used PostgreSQL; set MYELIN_DATABASE, or start the server, which without a database goes \
         back to SQLite"
    )]
    DatabaseNotNamed,
    /// All work has been stopped, and the engine can be run again.
    #[error("the engine's lease ran out")]
    LeaseLost,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// Starting again would fail in the same way.
    pub fn is_fatal(&self) -> bool {
        matches!(
            self,
            Self::Config(_)
                | Self::Database(_)
                | Self::DatabaseNotNamed
                | Self::Store { error: myelin_store::Error::TooNew { .. }, .. }
        )
    }
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn new_prompt_id() -> String {
    format!("msg_{}", ulid::Ulid::generate())
}

fn storage_failed(error: myelin_store::Error) -> ApiError {
    if error.is_bad_text() {
        return ApiError::new(ErrorReason::InvalidArgument, "names and ids cannot hold the character NUL");
    }
    ApiError::new(ErrorReason::StorageFailed, format!("the store failed: {error}"))
}
