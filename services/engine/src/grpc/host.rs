//! `HostService`.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};
use myelin_proto::{host_service_server::HostService, *};
use myelin_tools::explorer::Explorer;
use tonic::{Request, Response};

use super::{Api, Reply, Streamed, caller};
use crate::{
    access::Caller,
    explorer::{explore, pieces},
    limits::check_items,
};

/// How many runs of git one call has going at a time.
const CONCURRENT_RUNS: usize = 4;

impl Api {
    /// For `path`, which may be anywhere.
    fn host_explorer(&self, caller: &Caller, path: &str) -> Result<Explorer, ApiError> {
        if !path.starts_with('/') {
            return Err(ApiError::invalid("path", "must be an absolute path"));
        }
        Ok(self.0.explorer(caller, "/", None))
    }

    /// `root` is a workspace's id, or the path of a folder.
    async fn root_explorer(&self, caller: &Caller, root: String) -> Result<Explorer, ApiError> {
        if !root.starts_with('/') {
            let workspace = self.0.workspace(&root).await?;
            return Ok(self.0.explorer(caller, &workspace.root, Some(&workspace.id)));
        }
        let found = self.0.workspace_at(root, "roots").await;
        // Whether a folder exists is for admins to know.
        if !matches!(found, Ok((_, false))) {
            caller.require(Role::Admin)?;
        }
        Ok(self.0.explorer(caller, &found?.0.root, None))
    }

    async fn branch_of(&self, caller: &Caller, workspace_id: String) -> Option<(String, String)> {
        let root = self.0.workspace(&workspace_id).await.ok()?.root;
        let branch = self.0.explorer(caller, &root, Some(&workspace_id)).git_branch().await?;
        Some((workspace_id, branch))
    }
}

fn user_home() -> String {
    let home = std::env::home_dir().filter(|home| home.is_absolute());
    home.map_or_else(|| "/".to_owned(), |home| home.to_string_lossy().into_owned())
}

#[tonic::async_trait]
impl HostService for Api {
    type ReadHostPathStream = Streamed<ReadHostPathResponse>;

    async fn get_user_home(&self, _: Request<GetUserHomeRequest>) -> Reply<GetUserHomeResponse> {
        Ok(Response::new(GetUserHomeResponse { path: user_home() }))
    }

    async fn browse_host(&self, request: Request<BrowseHostRequest>) -> Reply<BrowseHostResponse> {
        let (caller, path) = (caller(&request)?, request.into_inner().path.unwrap_or_else(user_home));
        let explorer = self.host_explorer(&caller, &path)?;
        let (folder, names) = explore(move || explorer.subfolders(&path)).await?;
        Ok(Response::new(BrowseHostResponse { path: folder.to_string_lossy().into_owned(), names }))
    }

    async fn make_host_folder(
        &self,
        request: Request<MakeHostFolderRequest>,
    ) -> Reply<MakeHostFolderResponse> {
        let (caller, path) = (caller(&request)?, request.into_inner().path);
        let explorer = self.host_explorer(&caller, &path)?;
        let entry = explore(move || explorer.make_folder(&path, false)).await?;
        Ok(Response::new(MakeHostFolderResponse { path: format!("/{}", entry.path) }))
    }

    async fn read_host_path(&self, request: Request<ReadHostPathRequest>) -> Reply<Self::ReadHostPathStream> {
        let (caller, ReadHostPathRequest { path, offset, length }) =
            (caller(&request)?, request.into_inner());
        let explorer = self.host_explorer(&caller, &path)?;
        let mut opened = explore(move || explorer.open(&path)).await?;
        opened.entry.path.insert(0, '/');
        let pieces = pieces(opened, offset, length);
        Ok(Response::new(Box::pin(pieces.map(|piece| Ok(ReadHostPathResponse { piece: Some(piece?) })))))
    }

    async fn find_host_paths(&self, request: Request<FindHostPathsRequest>) -> Reply<FindHostPathsResponse> {
        let (caller, request) = (caller(&request)?, request.into_inner());
        check_items("roots", &request.roots, 32)?;
        let mut roots: Vec<Explorer> = Vec::new();
        for root in request.roots {
            let explorer = self.root_explorer(&caller, root).await?;
            if roots.iter().all(|earlier| earlier.workspace.root != explorer.workspace.root) {
                roots.push(explorer);
            }
        }
        Ok(Response::new(FindHostPathsResponse {
            found: Some(self.0.find_paths(roots, request.query).await?),
        }))
    }

    async fn list_git_branches(
        &self,
        request: Request<ListGitBranchesRequest>,
    ) -> Reply<ListGitBranchesResponse> {
        let (caller, ids) = (caller(&request)?, request.into_inner().workspace_ids);
        check_items("workspace_ids", &ids, 10_000)?;
        let lookups = stream::iter(BTreeSet::from_iter(ids)).map(|id| self.branch_of(&caller, id));
        let found: Vec<_> = lookups.buffer_unordered(CONCURRENT_RUNS).collect().await;
        Ok(Response::new(ListGitBranchesResponse { branches: found.into_iter().flatten().collect() }))
    }
}
