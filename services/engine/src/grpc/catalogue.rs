//! `CatalogueService`.

use myelin_proto::{catalogue_service_server::CatalogueService, *};
use tonic::{Request, Response};

use super::{Api, Reply};

#[tonic::async_trait]
impl CatalogueService for Api {
    async fn query_sessions(&self, request: Request<QuerySessionsRequest>) -> Reply<QuerySessionsResponse> {
        Ok(Response::new(self.0.query_sessions(request.into_inner()).await?))
    }

    async fn query_groups(&self, request: Request<QueryGroupsRequest>) -> Reply<QueryGroupsResponse> {
        Ok(Response::new(self.0.query_groups(request.into_inner()).await?))
    }
}
