//! The two streams to the engine, and finding them again after it has restarted.

use myelin_client::{HANDOVER_LIMIT, LocalEngine, is_passing, sessions};
use myelin_proto::lending_service_client::LendingServiceClient;
use myelin_proto::{
    ApiError, LendRequest, LendResponse, Offer, Receipt, SessionState, WatchSessionRequest,
    WatchSessionResponse, lend_request, lend_response, watch_session_response,
};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::Server;
use crate::render::undone_turns;

const QUEUE: usize = 16;

/// Both directions of a stream.
pub(super) struct Duplex<Request, Response> {
    requests: mpsc::Sender<Request>,
    responses: Streaming<Response>,
}

pub(super) type Watch = Duplex<WatchSessionRequest, WatchSessionResponse>;
pub(super) type Loan = Duplex<LendRequest, LendResponse>;

pub(super) fn explain(status: Status) -> anyhow::Error {
    ApiError::from(status).into()
}

impl<Request, Response> Duplex<Request, Response> {
    async fn start<Call>(
        first: Request,
        call: impl FnOnce(ReceiverStream<Request>) -> Call,
    ) -> Result<Self, Status>
    where
        Call: Future<Output = Result<tonic::Response<Streaming<Response>>, Status>>,
    {
        let (requests, queue) = mpsc::channel(QUEUE);
        let _ = requests.try_send(first);
        Ok(Self { requests, responses: call(ReceiverStream::new(queue)).await?.into_inner() })
    }

    /// A stream that has broken says so when it is next read.
    async fn send(&self, request: Request) {
        let _ = self.requests.send(request).await;
    }

    pub(super) async fn next(&mut self) -> Result<Response, Status> {
        self.responses.message().await?.ok_or_else(|| Status::unavailable("the engine ended the stream"))
    }
}

impl Watch {
    pub(super) async fn open(engine: &LocalEngine, session_id: &str) -> Result<(Self, SessionState), Status> {
        let first = WatchSessionRequest { session_id: session_id.to_owned(), ..Default::default() };
        let mut client = sessions(engine.transport());
        let mut watch = Self::start(first, |requests| client.watch_session(requests)).await?;
        match watch.next().await?.kind {
            Some(watch_session_response::Kind::Snapshot(snapshot)) => {
                Ok((watch, snapshot.state.unwrap_or_default()))
            }
            _ => Err(Status::internal("the engine began a watch without a snapshot")),
        }
    }
}

impl Loan {
    /// Returns once the offer is in force.
    pub(super) async fn open(engine: &LocalEngine, offer: &Offer) -> Result<Self, Status> {
        let first = LendRequest { kind: Some(lend_request::Kind::Offer(offer.clone())) };
        let mut client = LendingServiceClient::new(engine.transport()).max_decoding_message_size(usize::MAX);
        let mut loan = Self::start(first, |requests| client.lend(requests)).await?;
        // The receipt, which comes first.
        loan.next().await?;
        Ok(loan)
    }

    pub(super) async fn tell(&self, kind: lend_request::Kind) {
        self.send(LendRequest { kind: Some(kind) }).await;
    }
}

impl Server {
    pub(super) async fn renew_offer(&mut self) -> Result<Receipt, Status> {
        self.loan.tell(lend_request::Kind::Offer(self.offer.clone())).await;
        loop {
            match self.loan.next().await? {
                LendResponse { kind: Some(lend_response::Kind::Receipt(receipt)) } => return Ok(receipt),
                other => self.take_loan_message(other).await,
            }
        }
    }

    /// Shows all that has happened so far, which is what comes before a snapshot.
    pub(super) async fn sync(&mut self) -> anyhow::Result<()> {
        self.watch.send(WatchSessionRequest::default()).await;
        let drain = async {
            loop {
                match self.watch.next().await? {
                    WatchSessionResponse { kind: Some(watch_session_response::Kind::Snapshot(_)) } => {
                        return Ok(());
                    }
                    other => self.take_watch_message(other).await?,
                }
            }
        };
        match drain.await {
            Err(status) => self.reconnect(status).await,
            Ok(()) => Ok(()),
        }
    }

    /// `status` is why a stream ended.
    pub(super) async fn reconnect(&mut self, mut status: Status) -> anyhow::Result<()> {
        let deadline = Instant::now() + HANDOVER_LIMIT;
        while is_passing(&status) && Instant::now() < deadline {
            self.engine.reattach().await?;
            match self.rejoin().await {
                // The turn goes on only now, when its tools and hooks are there again.
                Ok(()) => return self.engine.attach_client(&self.session.id, self.client.clone()).await,
                Err(next) => status = next,
            }
        }
        Err(explain(status))
    }

    async fn rejoin(&mut self) -> Result<(), Status> {
        // A loan that still works is kept, since its end would abort the prompt.
        if self.renew_offer().await.is_err() {
            self.forget_loan_calls();
            self.loan = Loan::open(&self.engine, &self.offer).await?;
        }
        let (watch, state) = Watch::open(&self.engine, &self.session.id).await?;
        self.watch = watch;
        let (link, mut missed) = (self.engine.transport(), Vec::new());
        let read =
            self.reader.read(&link, state.position, |event, records| missed.push((event, records))).await;
        let undid = missed.iter().any(|(event, _)| undone_turns(event).is_some());
        for (event, records) in missed {
            self.take_event(event, records).await;
        }
        if undid {
            self.rewrite_journal().await?;
        }
        self.pieces.interrupt();
        read?;
        self.reach(state.position).await;
        Ok(())
    }
}
