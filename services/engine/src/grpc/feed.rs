//! `FeedService`.

use myelin_proto::{feed_service_server::FeedService, *};
use tonic::{Request, Response};

use super::{Api, Reply, Streamed, caller};
use crate::feed;

#[tonic::async_trait]
impl FeedService for Api {
    type WatchTextStream = Streamed<WatchTextResponse>;

    async fn watch_text(&self, request: Request<WatchTextRequest>) -> Reply<Self::WatchTextStream> {
        let changes = feed::watch(self.0.store.clone(), request.get_ref().after.unwrap_or_default()).await?;
        Ok(self.stream(&caller(&request)?, changes))
    }

    async fn read_text(&self, request: Request<ReadTextRequest>) -> Reply<ReadTextResponse> {
        Ok(Response::new(feed::read(&self.0, request.into_inner()).await?))
    }
}
