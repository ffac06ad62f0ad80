//! `DebugService` and `AgentService`.

use futures_util::StreamExt;
use myelin_proto::{agent_service_server::AgentService, debug_service_server::DebugService, *};
use tonic::{Request, Response};

use super::{Api, Reply, Streamed, caller};

#[tonic::async_trait]
impl DebugService for Api {
    type WatchEventsStream = Streamed<WatchEventsResponse>;

    async fn watch_events(&self, request: Request<WatchEventsRequest>) -> Reply<Self::WatchEventsStream> {
        Ok(self.stream(&caller(&request)?, self.0.tap.watch().map(Ok)))
    }
}

#[tonic::async_trait]
impl AgentService for Api {
    async fn get_agent(&self, request: Request<GetAgentRequest>) -> Reply<GetAgentResponse> {
        let GetAgentRequest { session_id, agent_id } = request.into_inner();
        let state = self.session(&session_id).timeline(GetTimelineRequest::default()).await?.state;
        let agent = state.into_iter().flat_map(|state| state.agents).find(|agent| agent.id() == agent_id);
        let missing = || ApiError::new(ErrorReason::AgentNotFound, format!("there is no agent {agent_id:?}"));
        Ok(Response::new(GetAgentResponse { agent: Some(agent.ok_or_else(missing)?) }))
    }
}
