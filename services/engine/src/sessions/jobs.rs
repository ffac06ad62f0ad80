//! The tasks of one session: starting and cancelling them, and what they need that is kept between them.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use myelin_proto::{AgentTimeline, ApiError, Failure, FailureKind, Item, MAIN_AGENT, item};
use myelin_store::{Direction, ItemSelection};
use myelin_tools::Outcome;
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{Instrument, Span, info_span};

use super::restore;
use crate::{
    agent::{Action, Core, JobId, ModelFailure, Report},
    context::Context,
    engine::Engine,
    work::{self, Reporter, Site},
};

const REPORTS: usize = 256;
const PANICKED: &str = "Myelin met an internal error; its log has the details";

pub(super) struct Jobs {
    engine: Arc<Engine>,
    pub(super) reports: mpsc::Receiver<(JobId, Report)>,
    reporting: mpsc::Sender<(JobId, Report)>,
    tasks: JoinSet<JobId>,
    /// Dropping one cancels its job.
    running: HashMap<JobId, DropGuard>,
    /// Each agent's finished turns as messages, loaded at its first model call.
    contexts: HashMap<String, Context>,
    /// By prompt id.
    turn_spans: HashMap<String, Span>,
}

impl Jobs {
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        let (reporting, reports) = mpsc::channel(REPORTS);
        let (running, contexts, turn_spans) = Default::default();
        Self { engine, reports, reporting, tasks: JoinSet::new(), running, contexts, turn_spans }
    }

    pub(super) fn trace(&mut self, prompt_id: String, cause: &Span) {
        self.turn_spans.insert(prompt_id, info_span!(parent: cause, "turn"));
    }

    /// Brings up to date the contexts that `actions` need. `settled` is what the round's commit will store.
    pub(super) async fn prepare(
        &mut self,
        core: &Core,
        settled: &[Item],
        actions: &[Action],
    ) -> Result<(), ApiError> {
        for action in actions {
            if let Action::CallModel { agent_id, .. } = action {
                self.load_context(core, agent_id).await?;
            }
        }
        for item in settled {
            if let (Some(item::Kind::FinishedTurn(turn)), Some(context)) =
                (&item.kind, self.contexts.get_mut(&item.agent_id))
            {
                context.append_turn(turn);
            }
        }
        Ok(())
    }

    async fn load_context(&mut self, core: &Core, agent_id: &str) -> Result<(), ApiError> {
        if self.contexts.contains_key(agent_id) {
            return Ok(());
        }
        let finished = core.timeline().agent(agent_id).map_or(0, |agent| agent.turn_count.saturating_sub(1));
        let read = restore::Read {
            turns: 0..finished,
            selection: ItemSelection::Conversation,
            direction: Direction::OldestFirst,
            max_bytes: usize::MAX,
        };
        let mut context = Context::default();
        for item in
            restore::items(&self.engine.store, &core.timeline().session().id, agent_id, read).await?.items
        {
            if let Some(item::Kind::FinishedTurn(turn)) = &item.kind {
                context.append_turn(turn);
            }
        }
        self.contexts.insert(agent_id.to_owned(), context);
        Ok(())
    }

    pub(super) fn start(&mut self, core: &Core, action: Action) {
        match action {
            Action::Cancel(job) => drop(self.running.remove(&job)),
            Action::Sleep { job, delay } => self.spawn(job, Span::none(), Report::Slept, |cancel, _| {
                cancel.run_until_cancelled_owned(tokio::time::sleep(delay).map(|()| Report::Slept))
            }),
            Action::CallModel { job, agent_id } => {
                let timeline = core.timeline().agent(&agent_id);
                let agent = timeline.and_then(|timeline| timeline.agent.clone()).unwrap_or_default();
                let mut context = self.contexts.get(&agent_id).cloned().unwrap_or_default();
                if let Some(turn) = timeline.and_then(AgentTimeline::running_turn) {
                    context.append_turn(turn);
                }
                let (site, span) = (
                    self.site(core, &agent_id),
                    info_span!(parent: self.turn_span(core, &agent_id), "model"),
                );
                let failure = ModelFailure {
                    failure: Failure::new(FailureKind::Internal, PANICKED),
                    retry_after: None,
                };
                self.spawn(job, span, Report::ModelFailed(failure), |cancel, reporter| async move {
                    cancel.run_until_cancelled(work::model::call(site, agent, context, &reporter)).await
                });
            }
            Action::RunTool { job, agent_id, call, approved } => {
                let (site, span) =
                    (self.site(core, &agent_id), info_span!(parent: self.turn_span(core, &agent_id), "tool"));
                let failure = Outcome { output: PANICKED.into(), is_error: true };
                // A tool sees the cancellation itself, since it has processes to end.
                self.spawn(job, span, Report::ToolFinished(failure), |cancel, reporter| async move {
                    Some(work::tool::run(site, call, approved, cancel, &reporter).await)
                });
            }
        }
    }

    /// `work` gives the job's last report, or none if it was cancelled.
    fn spawn<F>(
        &mut self,
        job: JobId,
        span: Span,
        on_panic: Report,
        work: impl FnOnce(CancellationToken, Reporter) -> F,
    ) where
        F: Future<Output = Option<Report>> + Send + 'static,
    {
        let (cancel, reporter) =
            (CancellationToken::new(), Reporter { job, session: self.reporting.clone() });
        let work = AssertUnwindSafe(work(cancel.clone(), reporter.clone())).catch_unwind();
        self.running.insert(job, cancel.drop_guard());
        let task = async move {
            if let Some(report) = work.await.unwrap_or(Some(on_panic)) {
                reporter.send(report).await;
            }
            job
        };
        self.tasks.spawn(task.instrument(span));
    }

    fn site(&self, core: &Core, agent_id: &str) -> Site {
        let session = core.timeline().session();
        Site {
            engine: self.engine.clone(),
            session_id: session.id.clone(),
            cwd: session.cwd.clone(),
            client: core.client_of(agent_id),
        }
    }

    /// A subagent's work belongs to the main agent's turn.
    fn turn_span(&self, core: &Core, agent_id: &str) -> Option<tracing::Id> {
        let prompts = [agent_id, MAIN_AGENT].map(|id| core.timeline().agent(id)?.running_prompt());
        prompts.into_iter().flatten().find_map(|prompt| self.turn_spans.get(&prompt.id)?.id())
    }

    /// Drops what belonged to jobs, turns and subagents that have ended.
    pub(super) fn tidy(&mut self, core: &Core) {
        while let Some(ended) = self.tasks.try_join_next() {
            ended.ok().and_then(|job| self.running.remove(&job));
        }
        self.turn_spans.retain(|prompt_id, _| core.open_prompt(prompt_id).is_some());
        let is_in_turn = |id: &str| core.timeline().agent(id).and_then(AgentTimeline::running_turn).is_some();
        self.contexts.retain(|agent_id, _| agent_id == MAIN_AGENT || is_in_turn(agent_id));
    }

    pub(super) fn forget_contexts(&mut self) {
        self.contexts.clear();
    }

    pub(super) fn cancel_all(&mut self) {
        self.running.clear();
        self.forget_contexts();
    }

    /// Returns once every job has ended, and its processes with it.
    pub(super) async fn stop(&mut self) {
        self.cancel_all();
        self.reports.close();
        while self.tasks.join_next().await.is_some() {}
    }
}
