//! `ImportService`.

use myelin_proto::{ImportSessionRequest, ImportSessionResponse, import_service_server::ImportService};
use tonic::{Request, Response};

use super::{Api, Reply};

#[tonic::async_trait]
impl ImportService for Api {
    async fn import_session(&self, request: Request<ImportSessionRequest>) -> Reply<ImportSessionResponse> {
        let (session, outcome) = self.to_the_end(self.0.clone().import_session(request.into_inner())).await?;
        Ok(Response::new(ImportSessionResponse { session: Some(session), outcome: outcome.into() }))
    }
}
