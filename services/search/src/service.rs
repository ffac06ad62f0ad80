//! `SearchService`, and the guard that asks the engine who is calling.

use std::{sync::Arc, time::Duration};

use http::request::Parts;
use myelin_proto::{
    ApiError, AuthenticateRequest, ErrorReason, IndexState, PassageRole, ReadTextRequest, SearchRequest,
    SearchResponse, access_service_client::AccessServiceClient, feed_service_client::FeedServiceClient,
    read_text_request::Place, search_service_server::SearchService,
};
use myelin_service::{Authorized, Credential, Link, blocking, grpc::Guard};
use tokio::{sync::Semaphore, time::timeout};
use tonic::{Request, Response, Status};

use crate::{document::Document, query::Query, scan, status::Shared};

const QUERIES_AT_ONCE: usize = 8;
const QUEUE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Api {
    engine: Link,
    shared: Arc<Shared>,
    running: Arc<Semaphore>,
}

/// The number of the feed's latest change when a call was admitted.
#[derive(Clone)]
struct FeedHead(u64);

fn unauthenticated() -> ApiError {
    ApiError::new(ErrorReason::Unauthenticated, "a valid bearer token is needed")
}

impl Guard for Api {
    type Pass = ();

    /// `Authenticate` needs the role viewer, as every method here does.
    async fn admit(&self, request: &mut Parts) -> Result<(), Status> {
        let caller = self.engine.with(&Credential::borne_by(&request.headers).ok_or_else(unauthenticated)?);
        let answer = AccessServiceClient::new(caller.clone()).authenticate(AuthenticateRequest {}).await;
        request.extensions.insert(FeedHead(answer.map_err(ApiError::from)?.get_ref().feed_head));
        request.extensions.insert(caller);
        Ok(())
    }
}

#[tonic::async_trait]
impl SearchService for Api {
    async fn search(&self, request: Request<SearchRequest>) -> Result<Response<SearchResponse>, Status> {
        let (_, mut extensions, request) = request.into_parts();
        let caller = extensions.remove().ok_or_else(unauthenticated)?;
        let FeedHead(head) = extensions.remove().ok_or_else(unauthenticated)?;
        let session_id = request.session_id.clone();
        let query = Query::new(request)?;
        Ok(Response::new(match session_id {
            Some(session_id) => self.live(caller, session_id, query).await?,
            None => self.indexed(query, head).await?,
        }))
    }
}

impl Api {
    pub(crate) fn new(engine: Link, shared: Arc<Shared>) -> Self {
        Self { engine, shared, running: Arc::new(Semaphore::new(QUERIES_AT_ONCE)) }
    }

    /// The permit goes with the work, which a caller who hangs up does not stop.
    async fn permit(&self) -> Result<impl Send + 'static, ApiError> {
        let permit = timeout(QUEUE_PATIENCE, self.running.clone().acquire_owned()).await;
        permit.map_err(|_| ApiError::new(ErrorReason::Unavailable, "search has too many queries; try again"))
    }

    async fn indexed(&self, query: Query, head: u64) -> Result<SearchResponse, ApiError> {
        let (snapshot, state) = self.shared.fresh(head).await;
        let permit = self.permit().await?;
        let page = blocking(move || {
            let _permit = permit;
            snapshot.map(|snapshot| snapshot.search(&query)).transpose()
        });
        let page = page.await.map_err(|error| {
            self.shared.suspect.notify_one();
            ApiError::new(
                ErrorReason::Unavailable,
                format!("the search index failed and is being checked: {error}"),
            )
        })?;
        Ok(SearchResponse { index: Some(state), ..page.unwrap_or_default() })
    }

    async fn live(
        &self,
        caller: Authorized,
        session_id: String,
        query: Query,
    ) -> Result<SearchResponse, ApiError> {
        let permit = self.permit().await?;
        let documents = read_session(caller, session_id).await?;
        let page = blocking(move || {
            let _permit = permit;
            let mut page = query.page(scan::search(&query, &documents));
            if let Some(title) =
                documents.iter().find(|document| document.passage.role() == PassageRole::Title)
            {
                page.hits.iter_mut().for_each(|hit| hit.session_title.clone_from(&title.passage.text));
            }
            page
        });
        let page = page.await;
        // Nothing is missing from these hits, whatever the index is doing.
        let state = IndexState { building: false, ..self.shared.status.borrow().state() };
        Ok(SearchResponse { index: Some(state), live: true, ..page })
    }
}

/// A session that does not exist has no text.
async fn read_session(caller: Authorized, session_id: String) -> Result<Vec<Document>, ApiError> {
    let mut feed = FeedServiceClient::new(caller).max_decoding_message_size(usize::MAX);
    let (mut documents, mut after) = (Vec::new(), None);
    loop {
        let request = ReadTextRequest { session_id: session_id.clone(), after };
        let page = match feed.read_text(request).await.map_err(ApiError::from) {
            Err(error) if error.reason == ErrorReason::SessionNotFound => return Ok(Vec::new()),
            outcome => outcome?.into_inner(),
        };
        after = page.units.last().map(|unit| Place { agent_id: unit.agent_id.clone(), turn: unit.turn });
        documents.extend(page.units.into_iter().flat_map(Document::all_in));
        if !page.has_more {
            return Ok(documents);
        }
    }
}
