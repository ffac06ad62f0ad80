//! The engine's life: starting, what all its parts share, and draining.

use std::{fs::File, os::unix::fs::OpenOptionsExt, sync::Arc, time::Duration};

use myelin_service::{Home, Socket, grpc::Listeners};
use myelin_store::Store;
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use crate::{
    Error, Options,
    access::Access,
    blocking,
    config::{ConfigSource, Variables},
    gauge::Gauge,
    grpc,
    notices::Notices,
    sessions::{self, Registry},
    tap::Tap,
    terminals::Terminals,
};

/// How long model calls and tools that are running get to finish.
const DRAIN: Duration = Duration::from_secs(8);
/// How long child processes and connections then get to close.
const CLOSE: Duration = Duration::from_secs(3);
/// How long an engine that was started on demand waits for another client.
const LINGER: Duration = Duration::from_secs(3);
/// How soon an edit of the token or config file is noticed when no request depends on it.
const FILE_CHECK: Duration = Duration::from_millis(500);

pub(crate) struct Engine {
    pub(crate) home: Home,
    pub(crate) on_demand: bool,
    pub(crate) store: Store,
    pub(crate) config: ConfigSource,
    pub(crate) access: Access,
    pub(crate) notices: Notices,
    pub(crate) tap: Tap,
    pub(crate) sessions: Registry,
    pub(crate) terminals: Terminals,
    pub(crate) path_indexes: myelin_tools::explorer::Indexes,
    pub(crate) models: myelin_llm::Client,
    /// Bounds the hooks that nothing waits for.
    pub(crate) observers: Arc<Semaphore>,
    /// Held by what a drain waits for.
    pub(crate) work: Gauge,
    /// Held by work, and by each call and stream.
    pub(crate) demand: Gauge,
    /// No new work starts.
    pub(crate) draining: CancellationToken,
    /// Work that still runs is stopped, and streams end.
    pub(crate) stopping: CancellationToken,
    pub(crate) tasks: TaskTracker,
}

impl Engine {
    /// Takes up changes to the config and token files.
    pub(crate) async fn refresh(self: &Arc<Self>) {
        let engine = self.clone();
        blocking(move || {
            engine.config.refresh(&engine.notices);
            engine.access.refresh(&engine.notices);
        })
        .await;
    }

    async fn follow_files(self: Arc<Self>) {
        loop {
            tokio::time::sleep(FILE_CHECK).await;
            self.path_indexes.expire();
            self.refresh().await;
        }
    }

    async fn until_unneeded(&self) {
        if self.on_demand { self.demand.idle_for(LINGER).await } else { std::future::pending().await }
    }
}

/// Serves until `shutdown` or a call of `Drain`, then drains.
pub async fn run(options: Options, shutdown: CancellationToken) -> Result<(), Error> {
    let Options { home, listen, on_demand, launcher, hidden } = options;
    let variables: Variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect();
    let (lock, config, access) = blocking({
        let home = home.clone();
        move || {
            let lock = Socket::Engine.lock(&home)?.ok_or(Error::AlreadyRunning)?;
            // SQLite would create it readable by all, and gives its side files the same mode.
            File::options().create(true).append(true).mode(0o600).open(home.store_file())?;
            let access = Access::load(home.clone(), &variables)?;
            Ok::<_, Error>((lock, ConfigSource::load(home, variables, launcher, hidden)?, access))
        }
    })
    .await?;

    let store_error = |error| Error::Store { path: home.store_file(), error };
    let (store, writer) = Store::open(&home.store_file()).await.map_err(store_error)?;
    let writer = AbortOnDropHandle::new(tokio::spawn(writer.run()));
    access.admit(store.tokens().await.map_err(store_error)?);
    let interrupted = store.busy_session_ids().await.map_err(store_error)?;
    let tcp = match listen {
        Some(exposure) => Some(exposure.bind().await?),
        None => None,
    };
    let socket = Socket::Engine.listen(&home, &lock)?;

    let engine = Arc::new(Engine {
        home,
        on_demand,
        store,
        config,
        access,
        notices: Notices::new(),
        tap: Tap::new(),
        sessions: Registry::default(),
        terminals: Terminals::default(),
        path_indexes: Default::default(),
        models: myelin_llm::Client::new(),
        observers: Arc::new(Semaphore::new(crate::limits::OBSERVERS)),
        work: Gauge::default(),
        demand: Gauge::default(),
        draining: shutdown.child_token(),
        stopping: CancellationToken::new(),
        tasks: TaskTracker::new(),
    });
    for session_id in &interrupted {
        sessions::Handle::of(&engine, session_id);
    }
    engine.tasks.spawn(engine.stopping.clone().run_until_cancelled_owned(engine.clone().follow_files()));
    engine.tasks.spawn(grpc::serve(engine.clone(), Listeners { socket, tcp }));

    engine.draining.run_until_cancelled(engine.until_unneeded()).await;
    drain(engine).await;
    // The writer closes the store once the engine is gone. Nothing is lost if that takes too long.
    let _ = timeout(Duration::from_secs(1), writer).await;
    Ok(())
}

async fn drain(engine: Arc<Engine>) {
    engine.draining.cancel();
    if timeout(DRAIN, engine.work.idle_for(Duration::ZERO)).await.is_err() {
        tracing::warn!("stopping work that is still running; its turns go on at the next start");
    }
    engine.stopping.cancel();
    engine.tasks.close();
    let _ = timeout(CLOSE, async {
        engine.tasks.wait().await;
        engine.store.close().await;
    })
    .await;
}
