//! `WorkspaceService`.

use myelin_proto::{workspace_service_server::WorkspaceService, *};
use tonic::{Request, Response};

use super::{Api, Reply};
use crate::storage_failed;

#[tonic::async_trait]
impl WorkspaceService for Api {
    async fn register_workspace(
        &self,
        request: Request<RegisterWorkspaceRequest>,
    ) -> Reply<RegisterWorkspaceResponse> {
        let RegisterWorkspaceRequest { root, name } = request.into_inner();
        Ok(Response::new(RegisterWorkspaceResponse {
            workspace: Some(self.0.register_workspace(root, name).await?),
        }))
    }

    async fn list_workspaces(&self, _: Request<ListWorkspacesRequest>) -> Reply<ListWorkspacesResponse> {
        Ok(Response::new(ListWorkspacesResponse {
            workspaces: self.0.store.workspaces(None).await.map_err(storage_failed)?,
        }))
    }
}
