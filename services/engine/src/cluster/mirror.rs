//! Keeping a home's settings files the same as the database's, in both directions.
//!
//! The home has a second copy of each file as it was last exchanged, which tells an edit from a stale file.

use std::{fs, io, path::PathBuf, sync::Arc};

use myelin_proto::{ApiError, ErrorReason};
use myelin_service::{Home, Socket, blocking, write_atomically};
use myelin_store::{Lease, Revision, Store};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;

use crate::{Error, config, storage_failed};

const CONFIG: &str = "config.toml";
const FILES: [&str; 2] = [CONFIG, myelin_tools::mcp::CONFIG_FILE];

pub(crate) struct Mirror {
    home: Home,
    store: Store,
    lease: Arc<Lease>,
    /// A new home's files replace the stored ones, unless they are those that were last applied.
    applies: bool,
    /// Lets one exchange or edit run at a time, and holds the last problem that was logged.
    turn: Mutex<Option<ApiError>>,
    /// Of the stored files, as of the last exchange.
    digest: parking_lot::Mutex<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    Start,
    Routine,
    /// A call has just edited the files.
    Edit,
}

/// Each is `None` if it is missing.
struct Copies {
    file: Option<Vec<u8>>,
    exchanged: Option<Vec<u8>>,
}

fn read(path: PathBuf) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Mirror {
    pub(super) fn new(home: Home, store: Store, lease: Arc<Lease>, applies: bool) -> Self {
        Self { home, store, lease, applies, turn: Mutex::default(), digest: parking_lot::Mutex::default() }
    }

    /// The first exchange.
    pub(crate) async fn start(&self) -> Result<(), ApiError> {
        self.exchange_all(Occasion::Start).await
    }

    /// Stores what was edited by hand, and fetches what other engines stored.
    pub(crate) async fn exchange(&self) {
        let mut logged = self.turn.lock().await;
        let digest = self.store.settings_digest().await.unwrap_or_default();
        let problem = self.exchange_all(Occasion::Routine).await.err();
        *self.digest.lock() = digest;
        if let Some(error) = problem.as_ref().filter(|_| problem != *logged) {
            tracing::warn!(%error, "this engine's settings may differ from the others'");
        }
        *logged = problem;
    }

    /// The same, but cheap unless another engine has stored something.
    pub(crate) async fn catch_up(&self) {
        if self.store.settings_digest().await.is_ok_and(|digest| digest != *self.digest.lock()) {
            self.exchange().await;
        }
    }

    /// Runs an edit of the files, which holds for all engines or for none.
    pub(crate) async fn edit<T>(
        &self,
        edit: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let _turn = self.turn.lock().await;
        let _others = self.lease.lock_settings().await.map_err(storage_failed)?;
        self.exchange_all(Occasion::Routine).await?;
        let outcome = edit.await?;
        self.exchange_all(Occasion::Edit).await.map(|()| outcome)
    }

    async fn exchange_all(&self, occasion: Occasion) -> Result<(), ApiError> {
        let [config, mcp] = FILES.map(|name| self.exchange_file(name, occasion));
        let (config, mcp) = tokio::join!(config, mcp);
        config.and(mcp)
    }

    async fn exchange_file(&self, name: &'static str, occasion: Occasion) -> Result<(), ApiError> {
        let (path, copy_path) = (self.home.path().join(name), self.home.path().join("exchanged").join(name));
        let failed =
            |error| ApiError::new(ErrorReason::StorageFailed, format!("cannot mirror {name}: {error}"));
        let copies = blocking({
            let (path, copy_path) = (path.clone(), copy_path.clone());
            move || Ok(Copies { file: read(path)?, exchanged: read(copy_path)? })
        });
        let Copies { file, exchanged } = copies.await.map_err(failed)?;
        let replace = |body: &[u8]| {
            let (path, text) = (path.clone(), String::from_utf8_lossy(body).into_owned());
            blocking(move || config::replace_file(&path, &text))
        };

        let edited = file.clone().filter(|file| Some(file) != exchanged.as_ref());
        // Another engine could not start with it.
        if name == CONFIG && edited.as_deref().is_some_and(|text| !config::is_valid(text)) {
            return Ok(());
        }
        let agreed = match (edited, exchanged.clone()) {
            (Some(body), Some(old)) if occasion == Occasion::Edit => {
                match self.store.put_settings_file(name, body.clone(), Revision::Of(old.clone())).await {
                    Ok(()) => body,
                    Err(error) => return replace(&old).await.and(Err(refusal(error))),
                }
            }
            (Some(body), Some(_)) => self.put(name, body, Revision::ByHand).await?,
            (edited, _) => {
                self.fetch_or_seed(name, file.clone().unwrap_or_default(), edited.is_some()).await?
            }
        };
        // What the home came with may be the only copy of some key.
        if let Some(own) = file.clone().filter(|own| occasion == Occasion::Start && *own != agreed) {
            let kept = copy_path.with_added_extension("replaced");
            tracing::info!(kept = %kept.display(), "the database has another {name}");
            blocking(move || write_atomically(&kept, &own)).await.map_err(failed)?;
        }
        if file.unwrap_or_default() != agreed {
            replace(&agreed).await?;
        }
        if exchanged.as_ref() != Some(&agreed) {
            blocking(move || write_atomically(&copy_path, &agreed)).await.map_err(failed)?;
        }
        Ok(())
    }

    /// The stored file. The home's own takes its place if there is none, or if it is new and to be applied.
    async fn fetch_or_seed(
        &self,
        name: &'static str,
        own: Vec<u8>,
        is_new: bool,
    ) -> Result<Vec<u8>, ApiError> {
        match self.store.settings_file(name).await.map_err(storage_failed)? {
            None if own.is_empty() => Ok(own),
            None => self.put(name, own, Revision::Seed).await,
            Some(stored) if self.applies && is_new && !own.is_empty() && own != stored.seed => {
                tracing::warn!(name, "replacing the cluster's settings file with this deployment's");
                self.put(name, own, Revision::Seed).await
            }
            Some(stored) => Ok(stored.body),
        }
    }

    async fn put(&self, name: &'static str, body: Vec<u8>, revision: Revision) -> Result<Vec<u8>, ApiError> {
        self.store
            .put_settings_file(name, body.clone(), revision)
            .await
            .map(|()| body)
            .map_err(storage_failed)
    }
}

fn refusal(error: myelin_store::Error) -> ApiError {
    match error {
        myelin_store::Error::Conflict => {
            ApiError::new(ErrorReason::Unavailable, "the settings were changed meanwhile; try again")
        }
        other => storage_failed(other),
    }
}

/// Copies a stopped home's store and settings files to an empty database. Gives the number of sessions.
pub async fn migrate_store(home: &Home, database: &SecretString) -> Result<u64, Error> {
    let (_lock, settings) = blocking({
        let home = home.clone();
        move || {
            let lock = Socket::Engine.lock(&home)?.ok_or(Error::AlreadyRunning)?;
            if !home.store_file().exists() {
                return Err(io::Error::other(format!("there is no {}", home.store_file().display())).into());
            }
            let mut settings = Vec::new();
            for name in FILES {
                settings.extend(read(home.path().join(name))?.map(|body| (name, body)));
            }
            Ok::<_, Error>((lock, settings))
        }
    })
    .await?;
    myelin_store::transfer(&home.store_file(), database.expose_secret(), &settings)
        .await
        .map_err(Error::Database)
}
