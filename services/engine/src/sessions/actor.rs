//! The actor: it takes whatever is waiting, lets the core decide, commits, and only then publishes,
//! acknowledges and runs tools. What arrives during a commit makes up the next round.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use myelin_proto::{
    ApiError, ErrorReason, Event, Item, MAIN_AGENT, TurnState, Update, event, item, watch_server_response,
};
use myelin_store::Commit;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};

use super::{
    Acknowledge, Command, NewPrompt, Visit,
    jobs::Jobs,
    journal::Journal,
    not_found, observers,
    restore::{self, Restored},
    watch::Watchers,
};
use crate::{
    agent::{Action, Core, Round},
    blocking,
    engine::Engine,
    gauge::Hold,
    now_ms, storage_failed,
};

/// How often an actor notes in the store that its work is alive, or else considers leaving.
const TICK: Duration = Duration::from_secs(30);
/// How often it tries again while the store refuses writes.
const STORAGE_RETRY: Duration = Duration::from_secs(1);
/// How long an idle session keeps its MCP servers, which may hold state such as a browser's.
const MCP_IDLE: Duration = Duration::from_secs(15 * 60);
const ROUND_INPUTS: usize = 256;

pub(super) struct Actor {
    engine: Arc<Engine>,
    session_id: String,
    pub(super) core: Core,
    pub(super) journal: Journal,
    pub(super) watchers: Watchers,
    pub(super) jobs: Jobs,
    stored: Stored,
    /// Held while there are jobs, until what they led to is committed. A drain does not wait for background ones.
    demand: Option<Hold>,
    work: Option<Hold>,
    /// `SessionStart` hooks have heard of this actor.
    announced: bool,
    /// Callers who want the session deleted.
    pub(super) deletions: Vec<oneshot::Sender<Result<(), ApiError>>>,
}

/// What the store has of the session.
struct Stored {
    position: u64,
    touched_at_ms: i64,
    repair: Option<Repair>,
}

/// What must be recorded before the session can change.
#[derive(Clone, Copy, PartialEq)]
enum Repair {
    ResumeTurns,
    SkipDamage,
}

impl From<&Restored> for Stored {
    fn from(restored: &Restored) -> Self {
        let is_busy = restored.timeline.state().agents.iter().any(|agent| agent.is_busy());
        let repair =
            if restored.damaged { Some(Repair::SkipDamage) } else { is_busy.then_some(Repair::ResumeTurns) };
        Self { position: restored.position, touched_at_ms: restored.touched_at_ms, repair }
    }
}

pub(super) async fn run(engine: Arc<Engine>, session_id: String, mut commands: mpsc::Receiver<Command>) {
    let mut was_busy = false;
    let outcome = async {
        let restored = restore::load(&engine.store, &session_id).await?;
        let mut actor = Actor {
            stored: Stored::from(&restored),
            core: Core::new(restored.timeline, engine.config.current(), now_ms()),
            journal: Journal::default(),
            watchers: Watchers::default(),
            jobs: Jobs::new(engine.clone()),
            engine: engine.clone(),
            session_id: session_id.clone(),
            demand: None,
            work: None,
            announced: false,
            deletions: Vec::new(),
        };
        let outcome = actor.serve(&mut commands).await;
        was_busy = actor.core.timeline().session().activity.is_some_and(|activity| activity.busy);
        actor.watchers.disconnect();
        actor.jobs.stop().await;
        if actor.deletions.is_empty() { outcome } else { Err(actor.delete().await) }
    };
    let outcome = outcome.await;
    if let Err(error) = &outcome {
        // Each holder of a handle is about to send a command, or to drop the handle.
        let mut pause = tokio::time::interval(Duration::from_millis(20));
        while !engine.sessions.remove_if_unused(&session_id, &commands) {
            tokio::select! {
                Some(command) = commands.recv() => refuse(command, error.clone()),
                _ = pause.tick() => {}
            }
        }
    }
    drop(commands);
    engine.sessions.remove_if_stopped(&session_id);
    // Nothing else may ever wake a session that the store's failure has left with work undone.
    if was_busy
        && outcome.is_err_and(|error| error.reason == ErrorReason::StorageFailed)
        && engine.stopping.run_until_cancelled(tokio::time::sleep(STORAGE_RETRY)).await.is_some()
    {
        super::Handle::of(&engine, &session_id);
    }
}

fn refuse(command: Command, error: ApiError) {
    match command {
        Command::Change { change, .. } => change(Err(error))(Ok(())),
        Command::Visit(visit) => visit(Err(error)),
    }
}

impl Actor {
    /// Fails if the session can no longer be read.
    async fn serve(&mut self, mailbox: &mut mpsc::Receiver<Command>) -> Result<(), ApiError> {
        let engine = self.engine.clone();
        let (mut commands, mut reports) = (Vec::new(), Vec::new());
        let mut signal = Box::pin(engine.draining.cancelled());
        let mut timer = Box::pin(sleep_until(Instant::now() + TICK));
        if engine.draining.is_cancelled() {
            self.core.pause();
        }
        self.try_repair().await?;
        loop {
            let wait = self.stored.repair.map(|_| STORAGE_RETRY).or_else(|| self.core.grace_left());
            if let Some(due) = wait.map(|wait| Instant::now() + wait).filter(|due| *due < timer.deadline()) {
                timer.as_mut().reset(due);
            }
            let mut ticked = false;
            tokio::select! {
                _ = self.jobs.reports.recv_many(&mut reports, ROUND_INPUTS) => {}
                _ = mailbox.recv_many(&mut commands, ROUND_INPUTS) => {}
                () = &mut timer => ticked = true,
                () = &mut signal => {
                    if engine.stopping.is_cancelled() {
                        return Ok(());
                    }
                    self.core.pause();
                    signal.set(engine.stopping.cancelled());
                }
            }
            let wants_change = commands.iter().any(|command| matches!(command, Command::Change { .. }));
            let failure = if ticked || wants_change { self.try_repair().await? } else { None };

            self.core.begin_round(engine.config.current(), now_ms());
            for (job, report) in reports.drain(..) {
                if self.jobs.is_news(&report) {
                    self.core.report(job, report);
                }
            }
            let (acknowledgements, visits) = self.take_commands(&mut commands, failure).await;
            if ticked && self.stored.repair.is_none() {
                self.core.expire(self.stored.touched_at_ms);
            }
            let outcome = self.finish_round(ticked && self.core.has_jobs()).await;
            for acknowledge in acknowledgements {
                acknowledge(outcome.clone());
            }
            if outcome.is_err() {
                self.reload().await?;
            }
            for visit in visits {
                visit(Ok(self));
            }
            if !self.deletions.is_empty() {
                return Ok(());
            }
            if ticked && self.rest() && engine.sessions.remove_if_unused(&self.session_id, mailbox) {
                return Ok(());
            }
            if ticked {
                timer.as_mut().reset(Instant::now() + TICK);
            }
        }
    }

    /// With a `failure`, every change is refused with it.
    async fn take_commands(
        &mut self,
        commands: &mut Vec<Command>,
        failure: Option<ApiError>,
    ) -> (Vec<Acknowledge>, Vec<Visit>) {
        let (mut acknowledgements, mut visits) = (Vec::new(), Vec::new());
        for command in commands.drain(..) {
            match command {
                Command::Visit(visit) => visits.push(visit),
                Command::Change { change, prompt } => {
                    let admitted = match (&failure, prompt) {
                        (Some(failure), _) => Err(failure.clone()),
                        (None, Some(prompt)) => self.admit(prompt).await,
                        (None, None) => Ok(()),
                    };
                    acknowledgements.push(change(admitted.map(|()| &mut self.core)));
                }
            }
        }
        (acknowledgements, visits)
    }

    async fn admit(&mut self, prompt: NewPrompt) -> Result<(), ApiError> {
        let id = prompt.id.as_str();
        let is_it = |item: &Item| matches!(&item.kind, Some(item::Kind::Prompt(known)) if known.id == id);
        let is_used = prompt.may_repeat
            && (self.core.open_prompt(id).is_some()
                || self.core.timeline().settled().iter().any(is_it)
                || !self
                    .engine
                    .store
                    .items_with_id(&self.session_id, id)
                    .await
                    .map_err(storage_failed)?
                    .is_empty());
        if is_used {
            return Err(ApiError::new(
                ErrorReason::PromptIdInUse,
                format!("the session already has a prompt {id:?}"),
            ));
        }
        self.jobs.trace(prompt.id, &prompt.cause);
        Ok(())
    }

    /// With `touch`, it commits even if nothing happened. After a failure the caller must reload.
    async fn finish_round(&mut self, touch: bool) -> Result<(), ApiError> {
        let Round { updates, items, actions } = self.core.end_round();
        let events: Vec<&Event> = updates
            .iter()
            .filter_map(|update| update.event.as_ref())
            .filter(|event| !event.is_volatile())
            .collect();
        if touch || !events.is_empty() || !actions.is_empty() {
            Box::pin(self.carry_out(&events, &items, actions, touch)).await?;
        }
        self.publish(updates);
        self.demand.take_if(|_| !self.core.has_jobs());
        self.work.take_if(|_| !self.core.has_foreground_jobs());
        Ok(())
    }

    async fn carry_out(
        &mut self,
        events: &[&Event],
        items: &[Item],
        actions: Vec<Action>,
        touch: bool,
    ) -> Result<(), ApiError> {
        self.demand.get_or_insert_with(|| self.engine.demand.hold());
        self.work.get_or_insert_with(|| self.engine.work.hold());
        self.jobs.follow(&self.core, events, items).await?;
        // A repair is tried every second while the disk is full, and must not call the model each time.
        let must_wait = |action: &Action| {
            self.stored.repair.is_some() || matches!(action, Action::RunTool { .. } | Action::Detach(_))
        };
        let (after_commit, at_once): (Vec<_>, Vec<_>) = actions.into_iter().partition(must_wait);
        for action in at_once {
            self.jobs.start(&self.core, items, action).await?;
        }
        if touch || !events.is_empty() {
            self.commit(events, items).await?;
            self.jobs.tidy(&self.core);
            self.notify_hooks(events, items);
            self.end_leftovers(events);
        }
        for action in after_commit {
            self.jobs.start(&self.core, &[], action).await?;
        }
        if self.core.timeline().session().archived_at_ms.is_some() && !self.core.has_jobs() {
            self.jobs.mcp.close().await;
        }
        Ok(())
    }

    /// A process that a command leaves running ends if that turn is aborted, or the session is archived.
    fn end_leftovers(&self, events: &[&Event]) {
        for event in events.iter().filter(|event| event.agent_id == MAIN_AGENT) {
            let since_ms = match &event.kind {
                Some(event::Kind::TurnEnded(ended)) if ended.state() == TurnState::Cancelled => {
                    event.at_ms.unsigned_abs().saturating_sub(ended.duration_ms)
                }
                Some(event::Kind::ArchiveChanged(changed)) if changed.archived => {
                    self.engine.terminals.end_session(&self.session_id);
                    0
                }
                _ => continue,
            };
            self.end_leftovers_since(UNIX_EPOCH + Duration::from_millis(since_ms));
        }
    }

    fn end_leftovers_since(&self, since: SystemTime) {
        self.engine
            .config
            .current()
            .sandbox
            .end_leftovers(&self.engine.home.session_dir(&self.session_id), since);
    }

    fn notify_hooks(&mut self, events: &[&Event], items: &[Item]) {
        let starts_turn = events.iter().any(|event| matches!(event.kind, Some(event::Kind::TurnStarted(_))));
        let is_first = starts_turn && !std::mem::replace(&mut self.announced, true);
        // Most turns have no hooks, and know it.
        if self.jobs.surroundings.get().is_some_and(|found| found.hooks.is_empty())
            && !is_first
            && !self.jobs.lenders.has_hooks()
        {
            return;
        }
        let state = self.core.timeline().state();
        let observed = events.iter().filter_map(|event| observers::observe(event, state, items));
        let observations =
            is_first.then(|| observers::session_start(state)).into_iter().chain(observed).collect();
        observers::dispatch(self.jobs.site(&self.core, MAIN_AGENT), observations);
    }

    /// For an actor whose jobs have stopped. Gives what later callers are to be told.
    async fn delete(&mut self) -> ApiError {
        let outcome = self.engine.store.delete_session(&self.session_id).await.map_err(storage_failed);
        if outcome.is_ok() {
            self.engine.terminals.end_session(&self.session_id);
            self.end_leftovers_since(UNIX_EPOCH);
            let folder = self.engine.home.session_dir(&self.session_id);
            // Most sessions never had a folder.
            let _ = blocking(|| std::fs::remove_dir_all(folder)).await;
            self.engine
                .notices
                .publish(watch_server_response::Kind::SessionDeleted(self.core.timeline().session().clone()));
        }
        for caller in self.deletions.drain(..) {
            let _ = caller.send(outcome.clone());
        }
        outcome.err().unwrap_or_else(|| not_found(&self.session_id))
    }

    pub(super) fn stored_position(&self) -> u64 {
        self.stored.position
    }

    async fn commit(&mut self, events: &[&Event], items: &[Item]) -> Result<(), ApiError> {
        let (state, at_ms) = (self.core.timeline().state(), now_ms());
        // A checkpoint is small between turns, and spares a later load all the log before it.
        let checkpoint = self.stored.repair == Some(Repair::SkipDamage)
            || items.iter().any(|item| matches!(item.kind, Some(item::Kind::FinishedTurn(_))));
        let commit =
            Commit { after: self.stored.position, copy_of: None, state, events, items, checkpoint, at_ms };
        self.engine.store.commit(commit).await.map_err(storage_failed).inspect_err(|error| {
            if self.stored.repair.is_none() {
                tracing::error!(session = self.session_id, %error, "a commit failed");
            }
        })?;
        (self.stored.position, self.stored.touched_at_ms) = (state.position, at_ms);
        for event in events {
            self.engine.notices.publish_event(event, self.core.timeline().session());
        }
        Ok(())
    }

    fn publish(&mut self, updates: Vec<Update>) {
        for update in &updates {
            self.journal.add(update);
        }
        self.engine.tap.publish(&self.session_id, updates.iter().filter_map(|update| update.event.as_ref()));
        self.watchers.publish(updates);
    }

    /// Treats a failed commit as a crash: what was not stored never happened.
    async fn reload(&mut self) -> Result<(), ApiError> {
        self.jobs.cancel_all();
        self.jobs.lenders.reach(0);
        (self.demand, self.work) = (None, None);
        self.journal = Journal::default();
        // While a repair keeps failing, watchers have seen only what is stored.
        if self.stored.repair.is_none() {
            self.watchers.disconnect();
        }
        let restored = restore::load(&self.engine.store, &self.session_id).await?;
        self.stored = Stored::from(&restored);
        self.core.reset(restored.timeline);
        Ok(())
    }

    /// Gives the store's refusal if a repair is still due.
    async fn try_repair(&mut self) -> Result<Option<ApiError>, ApiError> {
        let Some(repair) = self.stored.repair else { return Ok(None) };
        self.core.begin_round(self.engine.config.current(), now_ms());
        match repair {
            Repair::ResumeTurns => self.core.recover(self.stored.touched_at_ms),
            Repair::SkipDamage => self.core.recover_from_damage(),
        }
        if let Err(failure) = self.finish_round(false).await {
            return self.reload().await.map(|()| Some(failure));
        }
        self.stored.repair = None;
        // Batch numbers have jumped, which a watcher must learn from a snapshot.
        self.watchers.disconnect();
        Ok(None)
    }

    /// Frees what an idle session does not need, and says whether it could leave memory altogether.
    fn rest(&mut self) -> bool {
        let quiet = Duration::from_millis(u64::try_from(now_ms() - self.stored.touched_at_ms).unwrap_or(0));
        let is_idle = !self.core.has_jobs() && quiet > TICK;
        if is_idle && quiet > MCP_IDLE {
            self.jobs.mcp = Arc::default();
        }
        if is_idle {
            self.jobs.forget_contexts();
        }
        self.watchers.prune();
        // A turn that waits stays, since taking it up again would cost a commit.
        is_idle
            && !self.jobs.mcp.has_connections()
            && !self.core.timeline().state().agents.iter().any(|agent| agent.is_busy())
    }
}
