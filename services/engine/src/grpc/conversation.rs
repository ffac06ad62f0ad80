//! `ConversationService` and `TaskService`.

use myelin_proto::{conversation_service_server::ConversationService, task_service_server::TaskService, *};
use tonic::{Request, Response};

use super::{Api, Reply, caller, client_of};
use crate::agent::Core;

#[tonic::async_trait]
impl ConversationService for Api {
    async fn compact(&self, request: Request<CompactRequest>) -> Reply<CompactResponse> {
        let (caller, CompactRequest { session_id, instruction, client }) =
            (caller(&request)?, request.into_inner());
        let client = client_of(&caller, client)?;
        let compact = |core: &mut Core| {
            core.compact(instruction)?;
            client.into_iter().for_each(|client| core.attach_client(client));
            Ok(())
        };
        self.session(&session_id).change(compact).await?;
        Ok(Response::new(CompactResponse {}))
    }

    async fn undo(&self, request: Request<UndoRequest>) -> Reply<UndoResponse> {
        let UndoRequest { session_id, count } = request.into_inner();
        Ok(Response::new(UndoResponse { refusal: self.session(&session_id).undo(count.max(1)).await? }))
    }

    async fn clear(&self, request: Request<ClearRequest>) -> Reply<ClearResponse> {
        self.session(&request.get_ref().session_id).clear().await?;
        Ok(Response::new(ClearResponse {}))
    }

    async fn fork(&self, request: Request<ForkRequest>) -> Reply<ForkResponse> {
        let session = self.session(&request.get_ref().session_id).fork(request.into_inner()).await?;
        Ok(Response::new(ForkResponse { session: Some(session) }))
    }

    async fn create_side_agent(
        &self,
        request: Request<CreateSideAgentRequest>,
    ) -> Reply<CreateSideAgentResponse> {
        let agent_id =
            self.session(&request.get_ref().session_id).change(|core| Ok(core.create_side_agent())).await?;
        Ok(Response::new(CreateSideAgentResponse { agent_id }))
    }

    async fn generate_title(&self, request: Request<GenerateTitleRequest>) -> Reply<GenerateTitleResponse> {
        Ok(Response::new(GenerateTitleResponse {
            title: self.session(&request.get_ref().session_id).generate_title().await?,
        }))
    }

    async fn list_file_changes(
        &self,
        request: Request<ListFileChangesRequest>,
    ) -> Reply<ListFileChangesResponse> {
        let ListFileChangesRequest { session_id, turn, path } = request.into_inner();
        Ok(Response::new(self.session(&session_id).file_changes(turn, path.as_deref()).await?))
    }
}

impl Api {
    /// The core knows only running tasks, so this tells one that has finished from one that never was.
    async fn change_task<T: Send + 'static>(
        &self,
        session_id: &str,
        task_id: String,
        change: fn(&mut Core, &str) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        let (session, id) = (self.session(session_id), task_id.clone());
        match session.change(move |core| change(core, &id)).await {
            Err(error) if error.reason == ErrorReason::TaskNotFound => {
                session.task(&task_id).await?;
                Err(ApiError::new(ErrorReason::TaskFinished, format!("the task {task_id} has finished")))
            }
            outcome => outcome,
        }
    }
}

#[tonic::async_trait]
impl TaskService for Api {
    async fn list_tasks(&self, request: Request<ListTasksRequest>) -> Reply<ListTasksResponse> {
        Ok(Response::new(ListTasksResponse {
            tasks: self.session(&request.get_ref().session_id).tasks().await?,
        }))
    }

    async fn get_task(&self, request: Request<GetTaskRequest>) -> Reply<GetTaskResponse> {
        let GetTaskRequest { session_id, task_id } = request.into_inner();
        Ok(Response::new(GetTaskResponse { task: Some(self.session(&session_id).task(&task_id).await?) }))
    }

    async fn cancel_task(&self, request: Request<CancelTaskRequest>) -> Reply<CancelTaskResponse> {
        let CancelTaskRequest { session_id, task_id } = request.into_inner();
        self.change_task(&session_id, task_id, Core::cancel_task).await?;
        Ok(Response::new(CancelTaskResponse {}))
    }

    async fn detach_task(&self, request: Request<DetachTaskRequest>) -> Reply<DetachTaskResponse> {
        let DetachTaskRequest { session_id, task_id } = request.into_inner();
        Ok(Response::new(DetachTaskResponse {
            detached: self.change_task(&session_id, task_id, Core::detach_task).await?,
        }))
    }
}
