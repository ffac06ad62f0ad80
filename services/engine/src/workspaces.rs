//! Workspaces: the folders that sessions work in.

use std::{io, path::Path};

use myelin_proto::{ApiError, ErrorReason, Workspace, watch_server_response::Kind};
use sha2::{Digest, Sha256};

use crate::{blocking, engine::Engine, limits, now_ms, storage_failed};

const SLUG_CHARS: usize = 40;

fn folder_name(root: &str) -> &str {
    root.rsplit('/').find(|part| !part.is_empty()).unwrap_or(root)
}

fn id_of(root: &str) -> String {
    let name = folder_name(root).to_ascii_lowercase();
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c))
        .filter(|word| !word.is_empty());
    let slug: String = words.collect::<Vec<_>>().join("-").chars().take(SLUG_CHARS).collect();
    let slug = if slug.is_empty() { "workspace" } else { &slug };
    format!("wd_{slug}_{}", hex::encode(&Sha256::digest(root)[..6]))
}

/// Blocks. `field` is the request's field that holds the path.
fn resolve(path: &str, field: &str) -> Result<String, ApiError> {
    if !Path::new(path).is_absolute() || path.contains('\0') {
        return Err(ApiError::invalid(field, "must be an absolute path"));
    }
    let root = Path::new(path)
        .canonicalize()
        .and_then(|root| if root.is_dir() { Ok(root) } else { Err(io::ErrorKind::NotADirectory.into()) });
    let root =
        root.map_err(|error| ApiError::new(ErrorReason::PathNotFound, format!("{path}: {error}")).at(field))?;
    root.into_os_string()
        .into_string()
        .map_err(|_| ApiError::invalid(field, "leads to a path that is not UTF-8"))
}

fn not_found(id: &str) -> ApiError {
    ApiError::new(ErrorReason::WorkspaceNotFound, format!("there is no workspace {id:?}"))
}

impl Engine {
    /// Finds a removed one too, since its sessions go on.
    pub(crate) async fn workspace(&self, id: &str) -> Result<Workspace, ApiError> {
        let found = self.store.workspace(id).await.map_err(storage_failed)?;
        found.ok_or_else(|| not_found(id))
    }

    pub(crate) async fn listed_workspace(&self, id: &str) -> Result<Workspace, ApiError> {
        Some(self.workspace(id).await?).filter(|workspace| !workspace.removed).ok_or_else(|| not_found(id))
    }

    pub(crate) async fn remove_workspace(&self, id: &str) -> Result<(), ApiError> {
        let workspace = Workspace { removed: true, trusted: false, ..self.counted_workspace(id).await? };
        self.store.put_workspace(workspace.clone()).await.map_err(storage_failed)?;
        self.announce(Kind::WorkspaceRemoved(workspace)).await;
        Ok(())
    }

    /// With its count of sessions.
    pub(crate) async fn counted_workspace(&self, id: &str) -> Result<Workspace, ApiError> {
        let found = self.store.workspaces(Some(id)).await.map_err(storage_failed)?;
        found.into_iter().find(|workspace| workspace.id == id).ok_or_else(|| not_found(id))
    }

    pub(crate) async fn update_workspace(
        &self,
        id: &str,
        name: Option<String>,
        trusted: Option<bool>,
    ) -> Result<Workspace, ApiError> {
        name.as_deref().map(|name| limits::check_name("name", name)).transpose()?;
        let old = self.counted_workspace(id).await?;
        let workspace = Workspace {
            name: name.unwrap_or(old.name.clone()),
            trusted: trusted.unwrap_or(old.trusted),
            ..old
        };
        self.store.put_workspace(workspace.clone()).await.map_err(storage_failed)?;
        self.announce(Kind::WorkspaceUpdated(workspace.clone())).await;
        Ok(workspace)
    }

    /// The entry that a folder has, or would have, and whether it is new. Nothing is stored.
    pub(crate) async fn workspace_at(
        &self,
        path: String,
        field: &'static str,
    ) -> Result<(Workspace, bool), ApiError> {
        let root = blocking(move || resolve(&path, field)).await?;
        if Path::new(&root).starts_with(self.home.path()) {
            return Err(ApiError::invalid(field, "is inside Myelin's home, which tools cannot reach"));
        }
        let (id, now) = (id_of(&root), now_ms());
        if let Some(known) = self.store.workspace(&id).await.map_err(storage_failed)?
            && !known.removed
        {
            return Ok((known, false));
        }
        let name = folder_name(&root).to_owned();
        Ok((
            Workspace { id, root, name, created_at_ms: now, last_opened_at_ms: now, ..Workspace::default() },
            true,
        ))
    }

    pub(crate) async fn add_workspace(&self, workspace: Workspace) -> Result<(), ApiError> {
        self.store.put_workspace(workspace.clone()).await.map_err(storage_failed)?;
        self.announce(Kind::WorkspaceCreated(workspace)).await;
        Ok(())
    }

    pub(crate) async fn register_workspace(
        &self,
        root: String,
        name: Option<String>,
    ) -> Result<Workspace, ApiError> {
        name.as_deref().map(|name| limits::check_name("name", name)).transpose()?;
        let (mut workspace, is_new) = self.workspace_at(root, "root").await?;
        if !is_new {
            return self.counted_workspace(&workspace.id).await;
        }
        workspace.name = name.unwrap_or(workspace.name);
        self.add_workspace(workspace.clone()).await?;
        // A folder that was removed may still have sessions.
        self.counted_workspace(&workspace.id).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_has_a_plain_slug_whatever_the_folder_is_called() {
        for (root, start) in
            [("/a/My App (2)", "wd_my-app-2_"), ("/项目", "wd_workspace_"), ("/", "wd_workspace_")]
        {
            let id = id_of(root);
            assert_eq!((&id[..id.len() - 12], id_of(root) == id), (start, true));
        }
        assert_ne!(id_of("/a/app"), id_of("/b/app"));
    }
}
