//! Sessions in memory. Each has one actor, its only writer, which wakes on demand and leaves when idle.

mod actor;
mod aftermath;
mod catalogue;
mod commits;
mod contexts;
mod events;
mod file_history;
mod import;
mod jobs;
mod journal;
mod observers;
mod reads;
mod reshape;
mod restore;
mod watch;

use std::{collections::HashMap, sync::Arc};

use myelin_proto::{ApiError, ErrorReason, MAIN_AGENT, Prompt};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tracing::Span;

use self::actor::Actor;
pub(crate) use self::watch::watch;
use crate::{
    agent::{Core, Submission},
    cluster::{Claim, Place},
    engine::Engine,
    site::Site,
    storage_failed,
};

const MAILBOX: usize = 256;

/// Gets the outcome of the commit, and answers the caller.
type Acknowledge = Box<dyn FnOnce(Result<(), ApiError>) + Send>;
/// Gets the session, or the reason why it cannot be changed now.
type Change = Box<dyn FnOnce(Result<&mut Core, ApiError>) -> Acknowledge + Send>;
/// Runs when everything in the actor's state is committed and published.
type Visit = Box<dyn FnOnce(Result<&mut Actor, ApiError>) + Send>;

enum Command {
    Change { change: Change, prompt: Option<NewPrompt> },
    Visit(Visit),
}

/// The prompt that a change submits.
struct NewPrompt {
    id: String,
    /// The caller chose the id, so the session may have had it before.
    may_repeat: bool,
    /// The call's span, under which the prompt's turn is traced.
    cause: Span,
}

#[derive(Default)]
pub(crate) struct Registry(Mutex<HashMap<String, mpsc::Sender<Command>>>);

/// Keeps a session's actor from leaving.
pub(crate) struct Handle {
    engine: Arc<Engine>,
    session_id: String,
    mailbox: mpsc::Sender<Command>,
}

fn stopped() -> ApiError {
    ApiError::new(ErrorReason::Unavailable, "the engine is stopping or reloading the session; try again")
}

fn not_found(session_id: &str) -> ApiError {
    ApiError::new(ErrorReason::SessionNotFound, format!("there is no session {session_id:?}"))
}

impl Engine {
    /// In a cluster, makes this engine the session's owner.
    pub(crate) async fn claim(&self, session_id: &str) -> Result<Option<Claim>, ApiError> {
        let Some(cluster) = &self.cluster else { return Ok(None) };
        match cluster.ownership.place(session_id, false).await.map_err(storage_failed)? {
            Place::Here(claim) => Ok(Some(claim)),
            Place::Nowhere => Err(not_found(session_id)),
            Place::Elsewhere(_) => {
                Err(ApiError::new(ErrorReason::Unavailable, "another engine has the session; try again"))
            }
        }
    }
}

impl Registry {
    /// Takes a session out unless someone holds a handle or has left a command. No handle can be made
    /// meanwhile, so no command is ever sent to an actor that is leaving.
    fn remove_if_unused(&self, session_id: &str, mailbox: &mpsc::Receiver<Command>) -> bool {
        let mut actors = self.0.lock();
        let is_unused = mailbox.sender_strong_count() == 1 && mailbox.is_empty();
        is_unused && actors.remove(session_id).is_some()
    }

    fn remove_if_stopped(&self, session_id: &str) {
        let mut actors = self.0.lock();
        if actors.get(session_id).is_some_and(mpsc::Sender::is_closed) {
            actors.remove(session_id);
        }
    }
}

impl Handle {
    /// Wakes the session if need be. If it does not exist, each use of the handle says so.
    pub(crate) fn of(engine: &Arc<Engine>, session_id: &str) -> Self {
        let mut actors = engine.sessions.0.lock();
        let mailbox =
            actors.get(session_id).filter(|mailbox| !mailbox.is_closed()).cloned().unwrap_or_else(|| {
                let (mailbox, commands) = mpsc::channel(MAILBOX);
                actors.insert(session_id.to_owned(), mailbox.clone());
                engine.tasks.spawn(actor::run(engine.clone(), session_id.to_owned(), commands));
                mailbox
            });
        Self { engine: engine.clone(), session_id: session_id.to_owned(), mailbox }
    }

    /// Returns once what `decide` recorded is on disk.
    pub(crate) async fn change<T: Send + 'static>(
        &self,
        decide: impl FnOnce(&mut Core) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        self.send_change(decide, None).await
    }

    pub(crate) async fn site(&self) -> Result<Site, ApiError> {
        self.visit(|actor| actor.jobs.site(&actor.core, MAIN_AGENT)).await
    }

    pub(crate) async fn submit(&self, submission: Submission, may_repeat: bool) -> Result<Prompt, ApiError> {
        let prompt = NewPrompt { id: submission.prompt_id.clone(), may_repeat, cause: Span::current() };
        self.send_change(|core| core.submit(submission), Some(prompt)).await
    }

    async fn send_change<T: Send + 'static>(
        &self,
        decide: impl FnOnce(&mut Core) -> Result<T, ApiError> + Send + 'static,
        prompt: Option<NewPrompt>,
    ) -> Result<T, ApiError> {
        let (reply, answer) = oneshot::channel();
        let change: Change = Box::new(|core| {
            let decided = core.and_then(decide);
            // Even a refusal waits for the commit, since it may rest on something not yet stored.
            Box::new(|committed| drop(reply.send(committed.and(decided))))
        });
        self.mailbox.send(Command::Change { change, prompt }).await.map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }

    async fn visit<T: Send + 'static>(
        &self,
        visit: impl FnOnce(&mut Actor) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        let (reply, answer) = oneshot::channel();
        let visit: Visit = Box::new(|actor| drop(reply.send(actor.map(visit))));
        self.mailbox.send(Command::Visit(visit)).await.map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}
