//! What every role of Myelin needs, and nothing of the domain: the home folder, the server token, the
//! link to the engine, telemetry and shutdown.

mod credential;
pub mod engine_socket;
mod home;
mod link;
pub mod shutdown;
pub mod telemetry;
pub mod token;

use std::{env, io, thread};

pub use credential::Credential;
pub use home::{Home, write_atomically};
pub use link::{Authorized, EngineLink};

/// The version of this build. Local clients refuse an engine of another one.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The async runtime of a role, with a worker for every two cores unless `TOKIO_WORKER_THREADS` is set.
///
/// Several roles share the machine, and waking another thread is the main cost of relaying a token.
pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if env::var_os("TOKIO_WORKER_THREADS").is_none() {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        builder.worker_threads((cores / 2).max(1));
    }
    builder.enable_all().build()
}
