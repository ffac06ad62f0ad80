//! `WorkspaceService`.

use myelin_proto::{workspace_service_server::WorkspaceService, *};
use tonic::{Request, Response};

use super::{Api, Reply, caller, client_of};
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

    async fn get_workspace(&self, request: Request<GetWorkspaceRequest>) -> Reply<GetWorkspaceResponse> {
        Ok(Response::new(GetWorkspaceResponse {
            workspace: Some(self.0.counted_workspace(&request.get_ref().workspace_id).await?),
        }))
    }

    async fn update_workspace(
        &self,
        request: Request<UpdateWorkspaceRequest>,
    ) -> Reply<UpdateWorkspaceResponse> {
        if request.get_ref().trusted.is_some() {
            caller(&request)?.require(Role::Admin)?;
        }
        let UpdateWorkspaceRequest { workspace_id, name, trusted } = request.into_inner();
        Ok(Response::new(UpdateWorkspaceResponse {
            workspace: Some(self.0.update_workspace(&workspace_id, name, trusted).await?),
        }))
    }

    async fn remove_workspace(
        &self,
        request: Request<RemoveWorkspaceRequest>,
    ) -> Reply<RemoveWorkspaceResponse> {
        self.0.remove_workspace(&request.get_ref().workspace_id).await?;
        Ok(Response::new(RemoveWorkspaceResponse {}))
    }

    async fn list_skills(&self, request: Request<ListSkillsRequest>) -> Reply<ListSkillsResponse> {
        let workspace = self.0.workspace(&request.get_ref().workspace_id).await?;
        let client = client_of(&caller(&request)?, request.into_inner().client)?;
        let place = self.0.tool_workspace(&workspace.root, &workspace.id, client.as_deref());
        let skills = self.0.skills(place, client.as_deref()).await.into_iter().map(|skill| Skill {
            path: skill.path.display().to_string(),
            name: skill.name,
            description: skill.description,
            in_project: skill.in_project,
            for_model: skill.for_model,
            for_users: skill.for_users,
        });
        Ok(Response::new(ListSkillsResponse { skills: skills.collect() }))
    }

    async fn list_workspaces(&self, _: Request<ListWorkspacesRequest>) -> Reply<ListWorkspacesResponse> {
        Ok(Response::new(ListWorkspacesResponse {
            workspaces: self.0.store.workspaces(None).await.map_err(storage_failed)?,
        }))
    }
}
