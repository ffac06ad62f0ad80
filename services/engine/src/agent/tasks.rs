//! The main agent's background work: starting, stopping and detaching it, and telling the model when it ends.

use myelin_proto::{
    ApiError, CancelReason, ContentPart, ErrorReason, Input, MAIN_AGENT, Origin, Task, TaskNotice,
    TaskOutput, TaskState, ToolCall, ToolCallState, TurnStarted, TurnState, event::Kind, phase, task,
};
use myelin_tools::{Call, Exit, Shell};
use sha2::{Digest, Sha256};

use super::{Action, Core, JobKind, ToolResult, ToolWork, one_line};
use crate::{limits, toolbox};

const DESCRIPTION_CHARS: usize = 120;

/// The output of the call that a task has left.
pub(super) fn in_background(task: &Task) -> String {
    format!(
        "task_id: {}\nIt runs in the background, and you will be told when it ends. TaskOutput shows its output.",
        task.id
    )
}

fn notice(task: &Task) -> (Option<TaskNotice>, Vec<ContentPart>) {
    let notice =
        TaskNotice { task_id: task.id.clone(), state: task.state, description: task.description.clone() };
    let output = if task.subagent().is_some() { &task.outcome } else { &task.output_tail };
    (
        Some(notice),
        vec![ContentPart::text(format!(
            "A background task has ended.\n{}\n\n{output}",
            toolbox::describe_task(task)
        ))],
    )
}

impl Core {
    fn running_tasks(&self) -> &[Task] {
        self.agent(MAIN_AGENT).map_or(&[], |main| &main.tasks)
    }

    /// The running tasks, and the foreground commands as the tasks that they would become.
    pub(crate) fn open_tasks(&self) -> Vec<Task> {
        let step = self.agent(MAIN_AGENT).and_then(|main| main.running_step());
        let running = step
            .into_iter()
            .flat_map(|step| step.tool_calls())
            .filter(|call| call.state() == ToolCallState::Running);
        let commands = running.filter_map(|call| {
            let Ok(Call::Local(local)) = Call::parse(&call.name, call.input_json()) else { return None };
            let mut task = self.command_task(call, &local.shell()?);
            task.started_at_ms = step?.started_at_ms;
            task.append_output(call.progress.as_ref().map_or("", |progress| &progress.text));
            Some(task)
        });
        self.running_tasks().iter().cloned().chain(commands).collect()
    }

    /// Its id follows from the call's, so that a command has one before it is a task.
    pub(super) fn command_task(&self, call: &ToolCall, shell: &Shell<'_>) -> Task {
        let turn = self.turn_number(MAIN_AGENT);
        let began =
            self.agent(MAIN_AGENT).and_then(|main| main.running_turn()).map_or(0, |turn| turn.started_at_ms);
        Task {
            id: format!("bash-{}", hex::encode(&Sha256::digest(format!("{began} {}", call.id))[..4])),
            turn,
            tool_call_id: call.id.clone(),
            state: TaskState::Running.into(),
            description: one_line(shell.description.unwrap_or(shell.command), DESCRIPTION_CHARS),
            started_at_ms: self.now_ms,
            quiet: self.binding(MAIN_AGENT).is_some(),
            kind: Some(task::Kind::Process(task::Process {
                command: shell.command.to_owned(),
                exit_code: None,
            })),
            ..Task::default()
        }
    }

    /// The error is for the model.
    pub(super) fn check_room_for_task(&self) -> Result<(), String> {
        if self.running_tasks().iter().filter(|task| task.detached).count() >= limits::BACKGROUND_TASKS {
            return Err(format!(
                "{} background tasks are running already. Stop one first.",
                limits::BACKGROUND_TASKS
            ));
        }
        Ok(())
    }

    /// Both the output and the error are for the model.
    pub(super) fn start_command(&mut self, task: Task, work: ToolWork) -> Result<String, String> {
        self.check_room_for_task()?;
        let job = self.add_job(MAIN_AGENT, JobKind::Task { task_id: task.id.clone() });
        self.actions.push(Action::RunTool { job, agent_id: MAIN_AGENT.to_owned(), work });
        let output = in_background(&task);
        self.record(MAIN_AGENT, Kind::TaskStarted(Task { detached: true, ..task }));
        Ok(output)
    }

    pub(super) fn show_task_output(&mut self, task_id: String, text: String) {
        self.record(MAIN_AGENT, Kind::TaskOutput(TaskOutput { task_id, text }));
    }

    pub(super) fn finish_command(&mut self, task_id: &str, result: ToolResult) {
        let Some(mut task) = self.running_tasks().iter().find(|task| task.id == task_id).cloned() else {
            return;
        };
        if let (Some(task::Kind::Process(process)), Some(Exit::Code(code))) = (&mut task.kind, &result.exit) {
            process.exit_code = Some(*code);
        }
        let state = match result.exit {
            Some(Exit::TimedOut) => TaskState::TimedOut,
            _ if result.is_error => TaskState::Failed,
            _ => TaskState::Completed,
        };
        task.output_tail.clear();
        task.append_output(&result.output);
        self.end_command(Task { outcome: result.output, ..task }, state);
    }

    fn end_command(&mut self, mut task: Task, state: TaskState) {
        self.cancel_jobs(|job| matches!(&job.kind, JobKind::Task { task_id } if *task_id == task.id));
        if task.outcome.is_empty() {
            task.outcome.clone_from(&task.output_tail);
        }
        task.set_state(state);
        task.ended_at_ms = Some(self.now_ms);
        self.record(MAIN_AGENT, Kind::TaskEnded(task));
    }

    pub(super) fn end_commands(&mut self, state: TaskState) {
        for task in self.running_tasks().to_vec().into_iter().filter(|task| task.subagent().is_none()) {
            self.end_command(task, state);
        }
    }

    fn open_task(&self, id: &str) -> Result<Task, ApiError> {
        let found = self.open_tasks().into_iter().find(|task| task.id == id);
        found.ok_or_else(|| ApiError::new(ErrorReason::TaskNotFound, format!("no task {id:?} is running")))
    }

    pub(crate) fn cancel_task(&mut self, id: &str) -> Result<(), ApiError> {
        let task = self.open_task(id)?;
        match task.subagent() {
            Some(child) => self.cancel_turn(&child.agent_id, CancelReason::User),
            None if task.detached => self.end_command(task, TaskState::Killed),
            None => {
                let kind = JobKind::Tool { call_id: task.tool_call_id.clone() };
                self.cancel_jobs(|job| job.agent_id == MAIN_AGENT && job.kind == kind);
                self.finish_call(MAIN_AGENT, &task.tool_call_id, Err("The user stopped the command.".into()));
            }
        }
        Ok(())
    }

    /// False if the task is in the background already.
    pub(crate) fn detach_task(&mut self, id: &str) -> Result<bool, ApiError> {
        let mut task = self.open_task(id)?;
        if std::mem::replace(&mut task.detached, true) {
            return Ok(false);
        }
        self.check_room_for_task().map_err(|message| ApiError::new(ErrorReason::LimitReached, message))?;
        let (call_id, output) = (task.tool_call_id.clone(), in_background(&task));
        let waited_for = JobKind::Tool { call_id: call_id.clone() };
        match self.jobs.iter_mut().find(|(_, job)| job.agent_id == MAIN_AGENT && job.kind == waited_for) {
            Some((job_id, job)) => {
                job.kind = JobKind::Task { task_id: task.id.clone() };
                self.actions.push(Action::Detach(*job_id));
                self.record(MAIN_AGENT, Kind::TaskStarted(task));
            }
            None => self.record(MAIN_AGENT, Kind::TaskDetached(task)),
        }
        self.finish_call(
            MAIN_AGENT,
            &call_id,
            Ok(format!("The user sent this to the background.\n{output}")),
        );
        Ok(true)
    }

    /// A task that ended by itself wakes an idle agent. The news waits for the next turn if the task was
    /// stopped, lost or a local client's, or is older than the abort of a turn or the fork that holds it.
    pub(super) fn start_notice_turn(&mut self, agent_id: &str) {
        let Some(agent) = self.agent(agent_id).filter(|_| self.timeline.session().archived_at_ms.is_none())
        else {
            return;
        };
        let phase = agent.agent.as_ref().and_then(|agent| agent.phase.as_ref());
        let aborted = phase.filter(|phase| matches!(phase.kind, Some(phase::Kind::Ended(ended)) if ended.state() == TurnState::Cancelled));
        let stale_until_ms =
            self.timeline.session().created_at_ms.max(aborted.map_or(0, |phase| phase.since_ms));
        let wakes = |task: &&Task| {
            !matches!(task.state(), TaskState::Killed | TaskState::Lost)
                && !task.quiet
                && task.ended_at_ms() > stale_until_ms
        };
        let Some((notice, input)) = agent.unannounced.iter().find(wakes).map(notice) else { return };
        let started = TurnStarted {
            turn: agent.turn_count,
            prompt_id: String::new(),
            origin: Origin::Task.into(),
            input,
            notice,
        };
        self.record(agent_id, Kind::TurnStarted(started));
    }

    /// Puts the news of ended tasks ahead of the step that has just started.
    pub(super) fn announce_tasks(&mut self, agent_id: &str) {
        let tasks = self.agent(agent_id).into_iter().flat_map(|agent| &agent.unannounced);
        for (notice, content) in tasks.map(notice).collect::<Vec<_>>() {
            self.add_input(
                agent_id,
                Input { origin: Origin::Task.into(), content, notice, ..Input::default() },
            );
        }
    }
}
