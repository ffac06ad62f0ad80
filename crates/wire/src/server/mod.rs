//! `myelin wire`: one session, one client on standard input and output, and two streams to the engine.
//!
//! One loop owns all the state. It awaits the engine's short calls in place, but never a submission: that
//! runs hooks, which may be the client's own.

mod commands;
mod events;
mod handshake;
mod input;
mod journal;
mod link;
mod loans;
mod methods;
mod pieces;
mod requests;
mod rpc;
mod session;
mod waiting;

use std::collections::VecDeque;
use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::{Stream, StreamExt, TryFutureExt, stream};
use myelin_client::LocalEngine;
use myelin_proto::{Client, Offer, Session, Terms, lend_response};
use myelin_service::Home;
use myelin_service::shutdown::Signals;
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::handshake::Capabilities;
use self::journal::Journal;
use self::link::{Loan, Watch};
use self::methods::{OpenCall, Submitted, Work};
use self::pieces::Pieces;
use self::requests::Request;
use self::rpc::{Code, Incoming, Output};
use crate::Flags;
use crate::render::Reader;

/// How long leaving may take. The Node SDK kills a server that needs three seconds.
const LEAVE_LIMIT: Duration = Duration::from_millis(2500);
const EXIT_LIMIT: Duration = Duration::from_millis(2800);

struct Server {
    engine: LocalEngine,
    /// As it was at the start.
    session: Session,
    client: Client,
    terms: Terms,
    model: Option<String>,
    capabilities: Capabilities,
    slash_commands: Vec<Value>,
    /// The client's tools and hooks.
    offer: Offer,
    watch: Watch,
    loan: Loan,
    reader: Reader,
    /// That of the last event seen, volatile or not.
    position: u64,
    pieces: Pieces,
    journal: Journal,
    output: Output,
    call: Option<OpenCall>,
    /// Only the first runs, so that steered input cannot overtake its prompt.
    submissions: VecDeque<LocalBoxFuture<'static, Submitted>>,
    /// What the client has been asked, oldest first.
    requests: Vec<Request>,
    /// What came on the loan before the events that lead to it.
    early: Vec<lend_response::Kind>,
    /// The text of the latest input that came as parts.
    text_of_parts: Option<String>,
    warn: fn(&str),
}

/// Serves until the input ends or a signal comes. `warn` tells the user of a problem, and not the client.
///
/// It blocks its thread while standard output is full, and so needs a runtime with a worker. If it is still
/// blocked some time after a signal, it ends the process.
pub async fn serve(home: &Home, flags: Flags, warn: fn(&str)) -> anyhow::Result<()> {
    let mut server = Server::open(home, flags, warn).await?;
    let mut signals = Signals::listen()?;
    let mut watchdog = JoinSet::new();
    watchdog.spawn(exit_after_signal(Signals::listen()?));
    let input = rpc::incoming().take_until(signals.next());
    let served = server.run(input, |_| false).await;
    match &served {
        Ok(()) => match timeout(LEAVE_LIMIT, server.leave()).await {
            Ok(Ok(())) => {}
            _ => warn("the engine did not confirm the end; wire.jsonl may lack the last events"),
        },
        Err(error) => server.finish_call(Err(Code::Internal.saying(format!("{error:#}")))),
    }
    // The client may have stopped reading already.
    let _ = server.output.flush();
    served
}

/// The engine then cancels the client's turn, as it does for one that is killed.
async fn exit_after_signal(mut signals: Signals) {
    signals.next().await;
    sleep(EXIT_LIMIT).await;
    std::process::exit(0);
}

impl Server {
    async fn open(home: &Home, flags: Flags, warn: fn(&str)) -> anyhow::Result<Self> {
        let (client, terms) = flags.client_and_terms()?;
        let mut engine = LocalEngine::attach(home).await?;
        let session = session::open(&mut engine, &flags).await?;
        let offer = Offer {
            session_id: session.id.clone(),
            lender_id: terms.lender_id.clone(),
            report_hooks: true,
            ..Offer::default()
        };
        let (slash_commands, loan, (watch, state)) = tokio::try_join!(
            commands::list(engine.clone(), &session.workspace_id, &client),
            Loan::open(&engine, &offer).map_err(link::explain),
            Watch::open(&engine, &session.id).map_err(link::explain),
        )?;
        let (mut reader, mut journal) = (Reader::new(&session.id), Journal::new(home, &session.id, warn));
        journal.restart(&reader.standing(&engine.transport(), state.position).await.map_err(link::explain)?);
        let mut server = Self {
            engine,
            session,
            client,
            terms,
            model: flags.model,
            capabilities: Capabilities::default(),
            slash_commands,
            offer,
            watch,
            loan,
            reader,
            position: state.position,
            pieces: Pieces::default(),
            journal,
            output: Output::default(),
            call: None,
            submissions: VecDeque::new(),
            requests: Vec::new(),
            early: Vec::new(),
            text_of_parts: None,
            warn,
        };
        server.requests.extend(state.pending_interactions().cloned().map(Request::unsent));
        Ok(server)
    }

    /// Returns when `is_done` says so, or the client has gone.
    async fn run(
        &mut self,
        input: impl Stream<Item = Incoming>,
        is_done: fn(&Self) -> bool,
    ) -> anyhow::Result<()> {
        let mut input = pin!(input);
        while !is_done(self) {
            self.journal.flush();
            if self.output.flush().is_err() {
                break;
            }
            let is_replaying = matches!(self.call, Some(OpenCall { work: Work::Replay(_), .. }));
            tokio::select! {
                // A hook's report must not fall behind the end of its turn, nor a cancel behind a flood of text.
                biased;
                message = self.loan.next() => match message {
                    Ok(message) => {
                        if loans::judges_reply(&message) && !is_replaying {
                            self.sync().await?;
                        }
                        self.take_loan_message(message).await;
                    }
                    Err(status) => self.reconnect(status).await?,
                },
                submitted = first(&mut self.submissions) => {
                    self.submissions.pop_front();
                    self.take_submitted(submitted).await;
                }
                incoming = input.next() => match incoming {
                    Some(incoming) => self.take_incoming(incoming).await,
                    None => break,
                },
                message = self.watch.next(), if !is_replaying => {
                    if let Err(status) = async { self.take_watch_message(message?).await }.await {
                        self.reconnect(status).await?;
                    }
                }
                () = async {}, if is_replaying => self.replay_some(),
            }
            self.end_wait().await;
        }
        Ok(())
    }

    async fn take_incoming(&mut self, incoming: Incoming) {
        match incoming {
            Incoming::Call { id, method, params } => {
                if let Some(outcome) = self.dispatch(&id, &method, params).await.transpose() {
                    self.output.respond(&id, outcome);
                }
            }
            Incoming::Response { id, outcome } => self.take_response(&id, outcome).await,
            Incoming::Invalid(error) => self.output.respond(&Value::Null, Err(error)),
            Incoming::Ignored => {}
        }
    }

    /// Cancels this client's own work, and waits for the record of that.
    async fn leave(&mut self) -> anyhow::Result<()> {
        self.cancel_call().await?;
        self.end_wait().await;
        self.run(stream::pending(), |server| server.call.is_none()).await?;
        self.sync().await?;
        self.journal.flush();
        if self.journal.was_replaced() {
            self.rewrite_journal().await.map_err(link::explain)?;
            self.journal.flush();
        }
        Ok(())
    }
}

async fn first<T>(futures: &mut VecDeque<LocalBoxFuture<'static, T>>) -> T {
    match futures.front_mut() {
        Some(future) => future.await,
        None => pending().await,
    }
}
