//! Storing an imported session, once however often it is offered.

use std::sync::Arc;

use futures_util::TryStreamExt;
use myelin_proto::{
    ApiError, ErrorReason, ImportOutcome, ImportSessionRequest, RECORDING_FILE, Session, StoredFile,
    import_session_request::File,
};
use myelin_store::Owner;
use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, oneshot};

use super::{Handle, stopped};
use crate::{agent::Core, blocking, engine::Engine, limits, now_ms, storage_failed};

/// Two imports of one recording would otherwise mix their files.
static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

fn id_of(identity: &[u8]) -> String {
    let mut bytes = [0; 16];
    bytes.copy_from_slice(&Sha256::digest(identity)[..16]);
    format!("session_{}", uuid::Builder::from_custom_bytes(bytes).into_uuid())
}

impl Engine {
    pub(crate) async fn import_session(
        self: Arc<Self>,
        request: ImportSessionRequest,
    ) -> Result<(Session, ImportOutcome), ApiError> {
        let ImportSessionRequest { identity, cwd, events, mut files, recording } = request;
        if identity.is_empty() {
            return Err(ApiError::invalid("identity", "is required"));
        }
        for file in &files {
            limits::check_name("files.id", &file.id)?;
            if file.id == RECORDING_FILE {
                return Err(ApiError::invalid("files.id", "is that of the recording"));
            }
        }
        let _turn = ONE_AT_A_TIME.lock().await;
        let mut id = id_of(&identity);
        let earlier = loop {
            let session = match self.session(&id).await {
                Err(error) if error.reason == ErrorReason::SessionNotFound => break None,
                found => found?,
            };
            let held = self.store.read_file(Owner::Session(&id), RECORDING_FILE).await;
            let held = held.map_err(storage_failed)?.unwrap_or_default();
            match held.iter().zip(&recording).position(|(held, offered)| held != offered) {
                // A fork is named by where it parts, which stays the same as either side grows.
                Some(at) => id = id_of(&[id.as_bytes(), &recording[..=at]].concat()),
                None if recording.len() <= held.len() => return Ok((session, ImportOutcome::Unchanged)),
                None => break Some(session),
            }
        };

        let cwd = earlier.as_ref().map_or(cwd, |session| session.cwd.clone());
        let (workspace, is_new) = self.workspace_at(cwd, "cwd").await?;
        let (config, session_id, place) = (self.config.current(), id.clone(), workspace.clone());
        let core = blocking(move || Core::imported(config, session_id, &place, events)).await?;
        let outcome = match earlier {
            None => ImportOutcome::Created,
            Some(_) if self.delete_if_as_imported(&id).await? => ImportOutcome::Replaced,
            Some(session) => return Ok((session, ImportOutcome::Diverged)),
        };
        if is_new {
            self.add_workspace(workspace).await?;
        }
        files.push(File {
            id: RECORDING_FILE.into(),
            media_type: "application/jsonl".into(),
            data: recording,
        });
        self.keep_files(&id, files).await?;
        Ok((self.store_new_session(core, None).await?, outcome))
    }

    /// An import is the first commit of its session, so any later one is somebody's change.
    async fn delete_if_as_imported(self: &Arc<Self>, id: &str) -> Result<bool, ApiError> {
        let first = self.store.entries(id, 0).try_next().await.map_err(storage_failed)?.flatten();
        let imported_at = first.and_then(|entry| Some(entry.events.last()?.position));
        let (done, outcome) = oneshot::channel();
        let handle = Handle::of(self, id);
        let decide = handle.visit(move |actor| {
            let is_untouched = Some(actor.stored_position()) == imported_at;
            actor.deletions.extend(is_untouched.then_some(done));
            is_untouched
        });
        if !decide.await? {
            return Ok(false);
        }
        outcome.await.map_err(|_| stopped())?.map(|()| true)
    }

    async fn keep_files(&self, session_id: &str, files: Vec<File>) -> Result<(), ApiError> {
        let owner = Owner::Session(session_id);
        for File { id, media_type, data } in files {
            // An import that was cut short may have left another version.
            self.store.delete_file(owner, &id).await.map_err(storage_failed)?;
            let (name, size) = (id.clone(), data.len() as u64);
            let file = StoredFile { id, name, media_type, size, created_at_ms: now_ms() };
            self.store.finish_file(owner, &file, &data).await.map_err(storage_failed)?;
        }
        Ok(())
    }
}
