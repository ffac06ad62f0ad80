//! What every role of Myelin needs, and nothing of the domain: the home folder, the server token, the
//! gRPC links and servers, telemetry and shutdown.

mod credential;
pub mod grpc;
mod home;
mod link;
mod local_stream;
pub mod network;
pub mod ops;
pub mod shutdown;
mod socket;
pub mod telemetry;
pub mod token;

use std::{env, io, thread};

use tokio::runtime::Builder;

pub use credential::Credential;
pub use home::{Home, write_atomically};
pub use link::{Authorized, Failure, Link};
pub use socket::{Lock, Socket};

/// The version of this build. Local clients refuse an engine of another one.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Runs blocking work off the runtime, and passes on its panic.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// The async runtime of a role, with a worker for every two cores unless `TOKIO_WORKER_THREADS` is set.
///
/// Several roles share the machine, and waking another thread is the main cost of relaying a token.
pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    let workers = thread::available_parallelism().map_or(1, usize::from) / 2;
    match (env::var_os("TOKIO_WORKER_THREADS"), workers) {
        (Some(_), _) => Builder::new_multi_thread().enable_all().build(),
        // A lone worker has nobody to steal from, and need not keep the books for it.
        (None, ..=1) => Builder::new_current_thread().enable_all().build(),
        (None, _) => Builder::new_multi_thread().worker_threads(workers).enable_all().build(),
    }
}
