//! A session's decisions, in synchronous code: what to record, and what work to start.
//!
//! [`Core`] keeps nothing that matters outside its timeline. What to do next is always read off the
//! folded state, so taking up a session after a crash is only closing what was cut short.

mod calls;
mod clients;
mod compaction;
mod import;
mod interactions;
mod planning;
mod prompts;
mod recovery;
mod reply;
mod session;
mod stranded;
mod subagents;
mod tasks;
mod terms;
mod turns;

use std::{collections::HashMap, sync::Arc, time::Duration};

use myelin_proto::{
    AgentTimeline, Failure, Item, Note, Point, ToolProgress, Update, compaction_ended, event::Kind,
};
use myelin_timeline::Timeline;

pub(crate) use self::{
    calls::{ToolResult, ToolWork},
    prompts::{Submission, one_line},
    reply::{ModelFailure, ModelReply, PlannedCall, backoff},
    session::SessionPatch,
    terms::check_terms,
};
use crate::config::{Client, Config};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct JobId(u64);

/// Work for the session's actor to start or stop.
pub(crate) enum Action {
    /// Need not wait for the commit: nothing that it reports is seen before that.
    CallModel {
        job: JobId,
        agent_id: String,
    },
    /// Must wait for the commit, so that a crash can never hide that the tool ran.
    RunTool {
        job: JobId,
        agent_id: String,
        work: ToolWork,
    },
    /// Summarise the agent's context before a point.
    Compact {
        job: JobId,
        agent_id: String,
        until: Point,
    },
    Sleep {
        job: JobId,
        delay: Duration,
    },
    /// A running command has been sent to the background.
    Detach(JobId),
    Cancel(JobId),
}

/// What a job tells its session.
pub(crate) enum Report {
    Text {
        kind: myelin_proto::TextKind,
        text: String,
    },
    ToolInput {
        id: String,
        name: String,
        text: String,
    },
    Replied(Box<ModelReply>),
    ModelFailed(ModelFailure),
    ToolProgress(ToolProgress),
    ToolFinished(Box<ToolResult>),
    Compacted(Result<Box<compaction_ended::Completed>, Failure>),
    /// Something that the user should put right, though the job goes on.
    Warning(String),
    Slept,
}

struct Job {
    agent_id: String,
    kind: JobKind,
}

#[derive(Clone, PartialEq)]
enum JobKind {
    Model,
    Backoff,
    Compaction,
    Tool {
        call_id: String,
    },
    /// A command in the background.
    Task {
        task_id: String,
    },
}

/// All that a round of inputs led to.
pub(crate) struct Round {
    pub(crate) updates: Vec<Update>,
    pub(crate) items: Vec<Item>,
    pub(crate) actions: Vec<Action>,
}

pub(crate) struct Core {
    timeline: Timeline,
    config: Arc<Config>,
    now_ms: i64,
    /// Those that prompts are bound to, the one that came last at the end.
    clients: Vec<Arc<Client>>,
    absences: stranded::Absences,
    /// The engine is draining: what runs may finish, and nothing new starts.
    paused: bool,
    jobs: HashMap<JobId, Job>,
    /// A delta that is not numbered yet, so that its successor can still join it.
    held: Option<(String, Kind)>,
    /// Something happened that may let an agent move on.
    stirred: bool,
    updates: Vec<Update>,
    actions: Vec<Action>,
}

impl Core {
    pub(crate) fn tool_call_of(&self, job: JobId) -> Option<&str> {
        if let JobKind::Tool { call_id } = &self.jobs.get(&job)?.kind { Some(call_id) } else { None }
    }

    pub(crate) fn new(timeline: Timeline, config: Arc<Config>, now_ms: i64) -> Self {
        Self {
            timeline,
            config,
            now_ms,
            clients: Vec::new(),
            absences: stranded::Absences { since_ms: now_ms, ..Default::default() },
            paused: false,
            jobs: HashMap::new(),
            held: None,
            stirred: false,
            updates: Vec::new(),
            actions: Vec::new(),
        }
    }

    /// Goes back to a stored timeline, forgetting every job and all that was not committed.
    pub(crate) fn reset(&mut self, timeline: Timeline) {
        let fresh = Self::new(timeline, self.config.clone(), self.now_ms);
        let (clients, absences) = (std::mem::take(&mut self.clients), std::mem::take(&mut self.absences));
        *self = Self { clients, absences, paused: self.paused, ..fresh };
    }

    pub(crate) fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    pub(crate) fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }

    /// Whether some job will end by itself before long, as a background command may not.
    pub(crate) fn has_foreground_jobs(&self) -> bool {
        self.jobs.values().any(|job| !matches!(job.kind, JobKind::Task { .. }))
    }

    pub(crate) fn begin_round(&mut self, config: Arc<Config>, now_ms: i64) {
        self.config = config;
        self.now_ms = now_ms;
    }

    /// Moves every agent as far as it can go, and hands over the outcome.
    pub(crate) fn end_round(&mut self) -> Round {
        self.release_delta();
        if self.stirred {
            self.advance();
            self.updates.extend(self.timeline.record_activity(self.now_ms));
            self.forget_unneeded_clients();
        }
        Round {
            updates: std::mem::take(&mut self.updates),
            items: self.timeline.take_settled(),
            actions: std::mem::take(&mut self.actions),
        }
    }

    pub(crate) fn pause(&mut self) {
        self.paused = true;
        self.cancel_jobs(|job| matches!(job.kind, JobKind::Backoff));
    }

    /// A report from a job that was cancelled changes nothing.
    pub(crate) fn report(&mut self, id: JobId, report: Report) {
        let Some(job) = self.jobs.get(&id) else { return };
        let (agent_id, kind) = (job.agent_id.clone(), job.kind.clone());
        if !matches!(
            report,
            Report::Text { .. } | Report::ToolInput { .. } | Report::ToolProgress(_) | Report::Warning(_)
        ) {
            self.jobs.remove(&id);
            self.stirred = true;
            self.release_delta();
        }
        match (report, kind) {
            (Report::Text { kind, text }, _) => self.stream_text(agent_id, kind, text),
            (Report::ToolInput { id, name, text }, _) => self.stream_tool_input(agent_id, id, name, text),
            (Report::Replied(reply), _) => self.accept_reply(&agent_id, *reply),
            (Report::ModelFailed(failure), _) => self.handle_model_failure(&agent_id, failure),
            (Report::Compacted(outcome), _) => self.finish_compaction(&agent_id, outcome),
            (Report::Warning(text), _) => self.record(&agent_id, Kind::WarningRaised(Note { text })),
            (Report::ToolProgress(progress), JobKind::Tool { call_id }) => {
                self.show_progress(&agent_id, call_id, progress)
            }
            (Report::ToolProgress(progress), JobKind::Task { task_id }) => {
                self.show_task_output(task_id, progress.text)
            }
            (Report::ToolFinished(result), JobKind::Tool { call_id }) => {
                self.record_result(&agent_id, call_id, *result)
            }
            (Report::ToolFinished(result), JobKind::Task { task_id }) => {
                self.finish_command(&task_id, *result)
            }
            (Report::Slept | Report::ToolProgress(_) | Report::ToolFinished(_), _) => {}
        }
    }

    fn record(&mut self, agent_id: &str, kind: Kind) {
        self.release_delta();
        self.stirred |= !kind.is_volatile();
        self.updates.push(self.timeline.record(agent_id, self.now_ms, kind));
    }

    fn release_delta(&mut self) {
        if let Some((agent_id, kind)) = self.held.take() {
            self.record(&agent_id, kind);
        }
    }

    fn agent(&self, id: &str) -> Option<&AgentTimeline> {
        self.timeline.agent(id)
    }

    fn turn_number(&self, agent_id: &str) -> u32 {
        self.agent(agent_id).and_then(AgentTimeline::running_turn).map_or(0, |turn| turn.number)
    }

    /// Oldest first, so each comes after the agent that made it.
    fn agent_ids(&self, wanted: impl Fn(&AgentTimeline) -> bool) -> Vec<String> {
        let agents = self.timeline.state().agents.iter();
        agents.filter(|agent| wanted(agent)).map(|agent| agent.id().to_owned()).collect()
    }

    fn add_job(&mut self, agent_id: &str, kind: JobKind) -> JobId {
        // Unique in the process, so that a report from before a reset matches nothing.
        static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        let id = JobId(NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
        self.jobs.insert(id, Job { agent_id: agent_id.to_owned(), kind });
        id
    }

    fn cancel_jobs(&mut self, wanted: impl Fn(&Job) -> bool) {
        let cancelled: Vec<JobId> = self.jobs.extract_if(|_, job| wanted(job)).map(|(id, _)| id).collect();
        // A job that has not begun yet is simply never started.
        self.actions.retain(|action| match action {
            Action::CallModel { job, .. }
            | Action::RunTool { job, .. }
            | Action::Compact { job, .. }
            | Action::Sleep { job, .. } => !cancelled.contains(job),
            Action::Detach(_) | Action::Cancel(_) => true,
        });
        self.actions.extend(cancelled.into_iter().map(Action::Cancel));
    }
}
