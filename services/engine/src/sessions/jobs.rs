//! The tasks of one session: starting and cancelling them, and what they need that is kept between them.

use std::{
    collections::{HashMap, HashSet},
    panic::AssertUnwindSafe,
    sync::Arc,
};

use futures_util::FutureExt;
use myelin_proto::{
    AgentTimeline, ApiError, Event, Failure, FailureKind, Item, MAIN_AGENT, Origin, Point, event::Kind,
};
use myelin_tools::mcp;
use tokio::{
    sync::{OnceCell, mpsc},
    task::JoinSet,
};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{Instrument, Span, info_span};

use super::contexts::Contexts;
use crate::{
    agent::{Action, Core, JobId, ModelFailure, Report, ToolWork},
    context,
    engine::Engine,
    lending::Lenders,
    site::{Site, Surroundings},
    work::{self, Reporter, model::Question, spans::Spans, summary::Compaction, tool::Signals},
};

const REPORTS: usize = 256;
const PANICKED: &str = "Myelin met an internal error; its log has the details";

pub(super) struct Jobs {
    engine: Arc<Engine>,
    pub(super) reports: mpsc::Receiver<(JobId, Report)>,
    reporting: mpsc::Sender<(JobId, Report)>,
    tasks: JoinSet<JobId>,
    running: HashMap<JobId, Running>,
    contexts: Contexts,
    pub(super) mcp: Arc<mcp::Servers>,
    pub(super) lenders: Arc<Lenders>,
    pub(super) surroundings: Arc<OnceCell<Surroundings>>,
    /// What the user has been warned of, which the next turn will find again.
    warned: HashSet<String>,
    spans: Spans,
}

struct Running {
    _cancel_on_drop: DropGuard,
    detached: CancellationToken,
}

impl Jobs {
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        let (reporting, reports) = mpsc::channel(REPORTS);
        let (running, contexts, mcp, surroundings, warned, spans) = Default::default();
        Self {
            engine,
            reports,
            reporting,
            tasks: JoinSet::new(),
            lenders: Arc::default(),
            running,
            contexts,
            mcp,
            surroundings,
            warned,
            spans,
        }
    }

    pub(super) fn trace(&mut self, prompt_id: String, cause: &Span) {
        self.spans.expect_prompt(prompt_id, cause);
    }

    /// False for a warning that has been given before.
    pub(super) fn is_news(&mut self, report: &Report) -> bool {
        if let Report::Warning(text) = report { self.warned.insert(text.clone()) } else { true }
    }

    pub(super) fn site(&self, core: &Core, agent_id: &str) -> Site {
        let session = core.timeline().session();
        Site {
            engine: self.engine.clone(),
            session_id: session.id.clone(),
            workspace_id: session.workspace_id.clone(),
            cwd: session.cwd.clone(),
            client: core.client_of(agent_id),
            lenders: self.lenders.clone(),
            mcp: self.mcp.clone(),
            surroundings: self.surroundings.clone(),
        }
    }

    /// Brings what jobs are given up to date with a round that is about to be committed.
    pub(super) async fn follow(
        &mut self,
        core: &Core,
        events: &[&Event],
        settled: &[Item],
    ) -> Result<(), ApiError> {
        for event in events {
            self.lenders.reach(event.position);
            self.spans.follow(core, event);
            match event.kind {
                Some(Kind::CompactionEnded(_) | Kind::TurnsRemoved(_)) => {
                    self.contexts.forget(&event.agent_id)
                }
                Some(Kind::TurnStarted(ref started)) if started.origin() != Origin::ParentAgent => {
                    self.surroundings = Arc::default()
                }
                _ => {}
            }
        }
        if settled.is_empty() {
            return Ok(());
        }
        self.contexts.follow(&self.site(core, MAIN_AGENT), core.timeline(), settled).await
    }

    /// `settled` is what the round that holds the action stores, if that is not yet committed.
    pub(super) async fn start(
        &mut self,
        core: &Core,
        settled: &[Item],
        action: Action,
    ) -> Result<(), ApiError> {
        match action {
            Action::Cancel(job) => drop(self.running.remove(&job)),
            Action::Detach(job) => {
                self.running.get(&job).into_iter().for_each(|running| running.detached.cancel())
            }
            Action::Sleep { job, delay } => self.spawn(job, Span::none(), Report::Slept, |signals, _| {
                signals.cancel.run_until_cancelled_owned(tokio::time::sleep(delay).map(|()| Report::Slept))
            }),
            Action::CallModel { job, agent_id } => self.call_model(core, settled, job, &agent_id).await?,
            Action::Compact { job, agent_id, until } => {
                self.compact(core, settled, job, &agent_id, until).await?
            }
            Action::RunTool { job, agent_id, work } => self.run_tool(core, job, &agent_id, work),
        }
        Ok(())
    }

    async fn call_model(
        &mut self,
        core: &Core,
        settled: &[Item],
        job: JobId,
        agent_id: &str,
    ) -> Result<(), ApiError> {
        let Some(timeline) = core.timeline().agent(agent_id) else { return Ok(()) };
        let (site, agent) = (self.site(core, agent_id), core.agent_under_terms(agent_id));
        let mut inputs = timeline.turns.iter().flat_map(|turn| &turn.steps).flat_map(|step| step.inputs());
        let question = Question {
            may_be_held: agent_id == MAIN_AGENT && inputs.all(|input| input.origin() != Origin::Hook),
            context_tokens: agent.context_tokens.saturating_add(timeline.uncounted_tokens),
            messages: self.contexts.messages(&site, core.timeline(), settled, timeline, u32::MAX).await?,
            discarded_calls: self.contexts.discarded_calls.clone(),
            agent,
        };
        let span = self.spans.turn(agent_id);
        let failure =
            ModelFailure { failure: Failure::new(FailureKind::Internal, PANICKED), retry_after: None };
        self.spawn(job, span, Report::ModelFailed(failure), |signals, reporter| async move {
            let replied =
                signals.cancel.run_until_cancelled(work::model::call(&site, question, &reporter)).await?;
            Some(replied.map_or_else(Report::ModelFailed, |reply| Report::Replied(Box::new(reply))))
        });
        Ok(())
    }

    async fn compact(
        &mut self,
        core: &Core,
        settled: &[Item],
        job: JobId,
        agent_id: &str,
        until: Point,
    ) -> Result<(), ApiError> {
        let Some(timeline) = core.timeline().agent(agent_id) else { return Ok(()) };
        let site = self.site(core, agent_id);
        let all = self.contexts.messages(&site, core.timeline(), settled, timeline, u32::MAX).await?;
        let messages = self.contexts.messages(&site, core.timeline(), settled, timeline, until.step).await?;
        let compaction = Compaction {
            model: core.agent_under_terms(agent_id).settings.unwrap_or_default().model,
            until,
            instruction: timeline.compaction.as_ref().and_then(|started| started.instruction.clone()),
            kept_tokens: context::estimate(all.get(messages.len()..).unwrap_or_default()),
            messages,
        };
        let span = info_span!(parent: self.spans.turn(agent_id).id(), "compaction");
        self.spawn(
            job,
            span,
            Report::Compacted(Err(Failure::new(FailureKind::Internal, PANICKED))),
            |signals, _| async move {
                signals
                    .cancel
                    .run_until_cancelled(work::summary::compact(&site, compaction))
                    .await
                    .map(Report::Compacted)
            },
        );
        Ok(())
    }

    fn run_tool(&mut self, core: &Core, job: JobId, agent_id: &str, work: ToolWork) {
        let (site, span) = (self.site(core, agent_id), self.spans.tool(agent_id, core.tool_call_of(job)));
        let on_panic = Report::ToolFinished(Box::new(Err(PANICKED.to_owned()).into()));
        self.spawn(job, span, on_panic, |signals, reporter| async move {
            work::tool::run(site, work, signals, &reporter)
                .await
                .map(|result| Report::ToolFinished(Box::new(result)))
        });
    }

    /// `work` gives the job's last report, or none if it was cancelled.
    fn spawn<F>(
        &mut self,
        job: JobId,
        span: Span,
        on_panic: Report,
        work: impl FnOnce(Signals, Reporter) -> F,
    ) where
        F: Future<Output = Option<Report>> + Send + 'static,
    {
        let (cancel, detached) = (CancellationToken::new(), CancellationToken::new());
        let reporter = Reporter { job, session: self.reporting.clone() };
        let signals = Signals { cancel: cancel.clone(), detached: detached.clone() };
        let work = AssertUnwindSafe(work(signals, reporter.clone())).catch_unwind();
        self.running.insert(job, Running { _cancel_on_drop: cancel.drop_guard(), detached });
        let task = async move {
            if let Some(report) = work.await.unwrap_or(Some(on_panic)) {
                reporter.send(report).await;
            }
            job
        };
        self.tasks.spawn(task.instrument(span));
    }

    /// Drops what belonged to jobs, turns and subagents that have ended.
    pub(super) fn tidy(&mut self, core: &Core) {
        while let Some(ended) = self.tasks.try_join_next() {
            ended.ok().and_then(|job| self.running.remove(&job));
        }
        self.spans.tidy(core);
        self.contexts.retain(|id| {
            id == MAIN_AGENT || core.timeline().agent(id).is_some_and(AgentTimeline::is_occupied)
        });
    }

    pub(super) fn forget_contexts(&mut self) {
        (self.contexts, self.surroundings) = Default::default();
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
        self.mcp.close().await;
    }
}
