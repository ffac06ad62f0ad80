//! The actor: it takes whatever is waiting, lets the core decide, commits, and only then publishes,
//! acknowledges and runs tools. What arrives during a commit makes up the next round.

use std::{sync::Arc, time::Duration};

use myelin_proto::{ApiError, ErrorReason, Event, Item, Update, item};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};

use super::{
    Acknowledge, Command, NewPrompt, Visit, commits::Stored, jobs::Jobs, journal::Journal, restore,
    watch::Watchers,
};
use crate::{
    agent::{Action, Core, Round},
    cluster::Claim,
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
/// How often a session of a draining engine sees whether it can go to another.
const HANDOVER_RETRY: Duration = Duration::from_millis(20);
const ROUND_INPUTS: usize = 256;

pub(super) struct Actor {
    pub(super) engine: Arc<Engine>,
    pub(super) session_id: String,
    /// Held in a cluster.
    claim: Option<Claim>,
    pub(super) core: Core,
    pub(super) journal: Journal,
    pub(super) watchers: Watchers,
    pub(super) jobs: Jobs,
    pub(super) stored: Stored,
    /// Held while there are jobs, until what they led to is committed. A drain does not wait for background ones.
    pub(super) demand: Option<Hold>,
    pub(super) work: Option<Hold>,
    /// `SessionStart` hooks have heard of this actor.
    pub(super) announced: bool,
    /// Callers who want the session deleted.
    pub(super) deletions: Vec<oneshot::Sender<Result<(), ApiError>>>,
}

pub(super) async fn run(engine: Arc<Engine>, session_id: String, mut commands: mpsc::Receiver<Command>) {
    let mut was_busy = false;
    let outcome = async {
        let claim = engine.claim(&session_id).await?;
        let restored = restore::load(&engine.store, &session_id).await?;
        let mut actor = Actor {
            stored: Stored::from(&restored),
            core: Core::new(restored.timeline, engine.config.current(), now_ms()),
            journal: Journal::default(),
            watchers: Watchers::default(),
            jobs: Jobs::new(engine.clone()),
            engine: engine.clone(),
            session_id: session_id.clone(),
            claim,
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
            let wait = if self.would_hand_over() { Some(HANDOVER_RETRY) } else { wait };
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
            if ticked && self.hand_over() {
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
    pub(super) async fn finish_round(&mut self, touch: bool) -> Result<(), ApiError> {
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

    fn publish(&mut self, updates: Vec<Update>) {
        for update in &updates {
            self.journal.add(update);
        }
        self.engine.tap.publish(&self.session_id, updates.iter().filter_map(|update| update.event.as_ref()));
        self.watchers.publish(updates);
    }

    /// Lenders and terminals cannot follow a session, so it stays with them to the end.
    fn would_hand_over(&self) -> bool {
        self.claim.is_some()
            && self.engine.draining.is_cancelled()
            && !self.core.has_jobs()
            && self.jobs.lenders.is_empty()
            && !self.has_terminals()
    }

    fn hand_over(&self) -> bool {
        let owned = self.engine.cluster.as_ref().zip(self.claim.as_ref()).filter(|_| self.would_hand_over());
        owned.is_some_and(|(cluster, claim)| cluster.ownership.hand_over(&self.session_id, claim))
    }

    fn has_terminals(&self) -> bool {
        !self.engine.terminals.of_session(&self.session_id).is_empty()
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
            && (self.claim.is_none() || !(self.has_terminals() || self.has_leftovers()))
            && !self.core.timeline().state().agents.iter().any(|agent| agent.is_busy())
    }
}
