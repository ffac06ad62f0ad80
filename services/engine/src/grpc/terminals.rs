//! `TerminalService`.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use myelin_proto::{terminal_service_server::TerminalService, watch_terminal_response::Kind, *};
use tonic::{Request, Response};

use super::{Api, Reply, Streamed, caller};
use crate::terminals::Handle;

impl Api {
    async fn terminal(&self, session_id: &str, terminal_id: &str) -> Result<Arc<Handle>, ApiError> {
        if let Some(terminal) = self.0.terminals.find(session_id, terminal_id) {
            return Ok(terminal);
        }
        self.0.session(session_id).await?;
        Err(ApiError::new(ErrorReason::TerminalNotFound, format!("there is no terminal {terminal_id:?}")))
    }
}

#[tonic::async_trait]
impl TerminalService for Api {
    type WatchTerminalStream = Streamed<WatchTerminalResponse>;

    async fn open_terminal(&self, request: Request<OpenTerminalRequest>) -> Reply<OpenTerminalResponse> {
        let (engine, caller) = (self.0.clone(), caller(&request)?);
        let opened =
            self.to_the_end(async move { engine.open_terminal(&caller, request.into_inner()).await });
        Ok(Response::new(OpenTerminalResponse { terminal: Some(opened.await?) }))
    }

    async fn list_terminals(&self, request: Request<ListTerminalsRequest>) -> Reply<ListTerminalsResponse> {
        let session = self.0.session(&request.get_ref().session_id).await?;
        Ok(Response::new(ListTerminalsResponse { terminals: self.0.terminals.of_session(&session.id) }))
    }

    async fn get_terminal(&self, request: Request<GetTerminalRequest>) -> Reply<GetTerminalResponse> {
        let GetTerminalRequest { session_id, terminal_id } = request.into_inner();
        let terminal = self.terminal(&session_id, &terminal_id).await?.describe();
        Ok(Response::new(GetTerminalResponse { terminal: Some(terminal) }))
    }

    async fn write_terminal(&self, request: Request<WriteTerminalRequest>) -> Reply<WriteTerminalResponse> {
        let WriteTerminalRequest { session_id, terminal_id, data } = request.into_inner();
        self.terminal(&session_id, &terminal_id).await?.write(data)?;
        Ok(Response::new(WriteTerminalResponse {}))
    }

    async fn resize_terminal(
        &self,
        request: Request<ResizeTerminalRequest>,
    ) -> Reply<ResizeTerminalResponse> {
        let ResizeTerminalRequest { session_id, terminal_id, cols, rows } = request.into_inner();
        self.terminal(&session_id, &terminal_id).await?.resize(cols, rows)?;
        Ok(Response::new(ResizeTerminalResponse {}))
    }

    async fn close_terminal(&self, request: Request<CloseTerminalRequest>) -> Reply<CloseTerminalResponse> {
        let CloseTerminalRequest { session_id, terminal_id } = request.into_inner();
        self.terminal(&session_id, &terminal_id).await?.close().await;
        Ok(Response::new(CloseTerminalResponse {}))
    }

    async fn watch_terminal(
        &self,
        request: Request<WatchTerminalRequest>,
    ) -> Reply<Self::WatchTerminalStream> {
        let (caller, request) = (caller(&request)?, request.into_inner());
        let news = self.terminal(&request.session_id, &request.terminal_id).await?.watch(request.since_seq);
        let responses = self.stream(&caller, news.map(|kind| Ok(WatchTerminalResponse { kind: Some(kind) })));
        // Unlike other watches, this one has an end that is no error.
        let responses = stream::unfold(Some(responses.into_inner()), |responses| async {
            let mut responses = responses?;
            let next = responses.next().await?;
            let is_last = matches!(next, Ok(WatchTerminalResponse { kind: Some(Kind::Exit(_)) }));
            Some((next, (!is_last).then_some(responses)))
        });
        Ok(Response::new(Box::pin(responses)))
    }
}
