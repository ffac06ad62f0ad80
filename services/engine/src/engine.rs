//! The engine's life: starting, what all its parts share, and draining.

use std::{fs::File, os::unix::fs::OpenOptionsExt, sync::Arc, time::Duration};

use myelin_proto::ApiError;
use myelin_service::{Home, Socket, grpc::Listeners};
use myelin_store::{Store, Writer};
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use crate::{
    Error, Options,
    access::Access,
    blocking,
    cluster::{self, Cluster, ClusterOptions},
    config::{ConfigSource, Variables},
    gauge::Gauge,
    grpc,
    notices::Notices,
    sessions::{self, Registry},
    storage_failed,
    tap::Tap,
    terminals::Terminals,
};

/// How long model calls and tools that are running get to finish.
const DRAIN: Duration = Duration::from_secs(8);
/// How long calls in flight then get, in a cluster.
const LAST_CALLS: Duration = Duration::from_secs(1);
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
    /// Absent on SQLite.
    pub(crate) cluster: Option<Cluster>,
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
    /// Held in a cluster by each call until its response begins.
    pub(crate) calls: Gauge,
    /// No new work starts.
    pub(crate) draining: CancellationToken,
    /// Work that still runs is stopped, and streams end.
    pub(crate) stopping: CancellationToken,
    pub(crate) tasks: TaskTracker,
}

impl Engine {
    /// Takes up changes to the settings, wherever they were made.
    pub(crate) async fn refresh(self: &Arc<Self>) {
        if let Some(cluster) = &self.cluster {
            Box::pin(cluster.mirror.catch_up()).await;
        }
        self.read_files().await;
    }

    pub(crate) async fn refresh_tokens(&self) -> Result<(), ApiError> {
        if self.cluster.is_some() {
            self.access.reload(&self.store, &self.notices).await.map_err(storage_failed)?;
        }
        Ok(())
    }

    /// Takes up changes to the config and token files.
    pub(crate) async fn read_files(self: &Arc<Self>) {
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
            self.read_files().await;
        }
    }

    async fn until_unneeded(&self) {
        if self.on_demand { self.demand.idle_for(LINGER).await } else { std::future::pending().await }
    }
}

/// Serves until `shutdown` or a call of `Drain`, then drains.
pub async fn run(options: Options, shutdown: CancellationToken) -> Result<(), Error> {
    let Options { home, listen, cluster, on_demand, launcher, hidden } = options;
    let variables: Variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        // These lead to Myelin's own database, and tools inherit the rest.
        .filter(|(name, _)| cluster.is_none() || !name.starts_with("PG"))
        .collect();
    let (lock, leaves_postgres, config, access) = blocking({
        let (home, uses_sqlite) = (home.clone(), cluster.is_none());
        move || {
            let lock = Socket::Engine.lock(&home)?.ok_or(Error::AlreadyRunning)?;
            let leaves_postgres = uses_sqlite && home.lease_file().try_exists()?;
            // A client that did so in passing would show old sessions and tokens, and put new ones where the
            // server never looks.
            if leaves_postgres && on_demand {
                return Err(Error::DatabaseNotNamed);
            }
            let access = Access::load(home.clone(), &variables)?;
            Ok((lock, leaves_postgres, ConfigSource::load(home, variables, launcher, hidden)?, access))
        }
    })
    .await?;

    let Some(opened) = shutdown.run_until_cancelled(open_store(&home, cluster)).await else { return Ok(()) };
    let (store, writer, cluster) = opened?;
    let writer = AbortOnDropHandle::new(tokio::spawn(writer.run()));
    let store_error = |error| match cluster {
        Some(_) => Error::LeaseLost,
        None => Error::Store { path: home.store_file(), error },
    };
    access.admit(store.tokens().await.map_err(store_error)?);
    // A cluster's engines adopt these as they find them.
    let interrupted =
        if cluster.is_some() { Vec::new() } else { store.busy_session_ids().await.map_err(store_error)? };
    let tcp = match listen {
        Some(exposure) => Some(exposure.bind().await?),
        None => None,
    };
    let socket = Socket::Engine.listen(&home, &lock)?;
    if leaves_postgres {
        tracing::warn!("this home last used PostgreSQL, and now uses its own SQLite store");
        tokio::fs::remove_file(home.lease_file()).await?;
    }

    let engine = Arc::new(Engine {
        home,
        on_demand,
        store,
        cluster,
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
        calls: Gauge::default(),
        draining: shutdown.child_token(),
        stopping: CancellationToken::new(),
        tasks: TaskTracker::new(),
    });
    if let Some(cluster) = &engine.cluster {
        if let Err(error) = cluster.mirror.start().await {
            tracing::warn!(%error, "starting with this home's own settings");
        }
        engine.read_files().await;
    }
    for session_id in &interrupted {
        sessions::Handle::of(&engine, session_id);
    }
    engine.tasks.spawn(engine.stopping.clone().run_until_cancelled_owned(engine.clone().follow_files()));
    crate::metrics::publish_levels();
    engine.tasks.spawn(grpc::serve(engine.clone(), Listeners { socket, tcp }));

    let lease_lost = tokio::select! {
        () = serve_and_drain(&engine) => false,
        () = take_part(&engine) => true,
    };
    stop(engine).await;
    if lease_lost {
        return Err(Error::LeaseLost);
    }
    // The writer closes the store once the engine is gone. Nothing is lost if that takes too long.
    let _ = timeout(Duration::from_secs(1), writer).await;
    Ok(())
}

async fn open_store(
    home: &Home,
    cluster: Option<ClusterOptions>,
) -> Result<(Store, Writer, Option<Cluster>), Error> {
    if let Some(options) = cluster {
        return Cluster::join(home, options)
            .await
            .map(|(store, writer, cluster)| (store, writer, Some(cluster)));
    }
    let (file, path) = (home.store_file(), home.store_file());
    // SQLite would create it readable by all, and gives its side files the same mode.
    blocking(move || File::options().create(true).append(true).mode(0o600).open(file)).await?;
    let (store, writer) = Store::open(&path).await.map_err(|error| Error::Store { path, error })?;
    Ok((store, writer, None))
}

async fn serve_and_drain(engine: &Engine) {
    engine.draining.run_until_cancelled(engine.until_unneeded()).await;
    engine.draining.cancel();
    if timeout(DRAIN, engine.work.idle_for(Duration::ZERO)).await.is_err() {
        tracing::warn!("stopping work that is still running; its turns go on in the next engine");
    }
    if engine.cluster.is_some() {
        // Calls that are being answered or passed on would otherwise fail, though the service is still up.
        let _ = timeout(LAST_CALLS, engine.calls.idle_for(Duration::ZERO)).await;
    }
}

/// Returns only if the engine is in a cluster and has lost its lease.
async fn take_part(engine: &Arc<Engine>) {
    let Some(cluster) = &engine.cluster else { return std::future::pending().await };
    tokio::select! {
        () = cluster.renew_lease() => {}
        () = cluster::keep_up(engine, cluster) => {}
    }
}

async fn stop(engine: Arc<Engine>) {
    engine.stopping.cancel();
    engine.draining.cancel();
    engine.tasks.close();
    let _ = timeout(CLOSE, async {
        engine.tasks.wait().await;
        engine.store.close().await;
    })
    .await;
    if let Some(cluster) = &engine.cluster {
        cluster.leave().await;
    }
}
