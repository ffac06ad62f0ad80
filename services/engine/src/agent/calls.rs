//! A step's tool calls: which ask first, which may run now, and how each is carried out.

use myelin_proto::{
    AgentTimeline, Attachment, FileChange, LentToolCall, MAIN_AGENT, PermissionMode, Ruling, TodoList,
    ToolCall, ToolCallState, ToolFinished, ToolProgress, ToolProgressed, ToolRisk, ToolStarted, event::Kind,
};
use myelin_tools::{Call, Exit, LocalCall};

use super::{Action, Core, JobKind};
use crate::{limits, toolbox};

/// A call that needs a job.
pub(crate) enum ToolWork {
    Local {
        name: String,
        call: LocalCall,
        /// A person let this very call through.
        approved: bool,
        /// Nobody would be asked about anything that it does.
        unattended: bool,
    },
    Mcp {
        name: String,
        arguments: String,
    },
    Lent(LentToolCall),
    Skill {
        name: String,
        arguments: String,
    },
    ListTasks {
        active_only: bool,
        limit: usize,
    },
    ReadTask {
        task_id: String,
    },
}

#[derive(Default)]
pub(crate) struct ToolResult {
    pub(crate) output: String,
    pub(crate) is_error: bool,
    pub(crate) exit: Option<Exit>,
    pub(crate) media: Vec<Attachment>,
    pub(crate) file_change: Option<FileChange>,
    pub(crate) ends_turn: bool,
    pub(crate) detail_json: String,
}

/// Both sides are text for the model.
impl From<Result<String, String>> for ToolResult {
    fn from(result: Result<String, String>) -> Self {
        let is_error = result.is_err();
        let (Ok(output) | Err(output)) = result;
        Self { output, is_error, ..Self::default() }
    }
}

/// What to do about a call that has not started.
enum Move {
    Refuse(String),
    Ask,
    Start,
}

fn risk(call: &ToolCall) -> ToolRisk {
    call.plan.as_ref().map_or(ToolRisk::Unspecified, |plan| plan.risk())
}

fn ruling(call: &ToolCall) -> Ruling {
    call.plan.as_ref().map_or(Ruling::Unspecified, |plan| plan.ruling())
}

impl Core {
    pub(super) fn advance_calls(&mut self, agent_id: &str) {
        for (call, next) in self.next_moves(agent_id) {
            match next {
                Move::Ask => self.request_approval(agent_id, &call),
                Move::Refuse(reason) => {
                    self.record_start(agent_id, &call);
                    self.finish_call(agent_id, &call.id, Err(reason));
                }
                Move::Start => {
                    self.record_start(agent_id, &call);
                    self.carry_out(agent_id, &call);
                }
            }
        }
    }

    /// Calls run side by side, except that an edit waits for the calls before it and holds back those
    /// after it, since a model that writes a file and then tests it means them in that order.
    fn next_moves(&self, agent_id: &str) -> Vec<(ToolCall, Move)> {
        let Some(agent) = self.agent(agent_id) else { return Vec::new() };
        let open_calls = agent
            .running_step()
            .into_iter()
            .flat_map(|step| step.tool_calls())
            .filter(|call| !call.is_over());
        let mut moves = Vec::new();
        let mut behind_edit = false;
        for (earlier, call) in open_calls.enumerate() {
            // Entering plan mode changes what the calls after it may do.
            let is_edit =
                matches!(risk(call), ToolRisk::Edit | ToolRisk::PlanEdit) || call.name == "EnterPlanMode";
            let its_turn = !behind_edit && earlier < if is_edit { 1 } else { limits::CONCURRENT_CALLS };
            behind_edit |= is_edit;
            let asking = agent.interactions.iter().any(|open| open.tool_call_id == call.id);
            if call.state() != ToolCallState::Waiting || asking {
                continue;
            }
            if let Some(reason) = self.refusal(agent_id, call) {
                moves.push((call.clone(), Move::Refuse(reason)));
            } else if call.approval_id.is_none() && self.needs_approval(agent_id, call) {
                moves.push((call.clone(), Move::Ask));
            } else if its_turn && self.may_start_work(agent_id) {
                moves.push((call.clone(), Move::Start));
            }
        }
        moves
    }

    fn refusal(&self, agent_id: &str, call: &ToolCall) -> Option<String> {
        let cannot_ask =
            ruling(call) == Ruling::Ask && self.permission_mode(agent_id) == PermissionMode::Auto;
        let planned = call.plan.as_ref().and_then(|plan| plan.refusal.clone());
        planned.or_else(|| self.plan_mode_refusal(risk(call))).or_else(|| {
            cannot_ask.then(|| {
                "A permission rule wants approval for this call, and nobody is there to give it.".into()
            })
        })
    }

    fn is_unattended(&self, agent_id: &str, call: &ToolCall) -> bool {
        match ruling(call) {
            Ruling::Allow => true,
            Ruling::Ask => false,
            Ruling::Unspecified => {
                matches!(self.permission_mode(agent_id), PermissionMode::Yolo | PermissionMode::Auto)
            }
        }
    }

    fn needs_approval(&self, agent_id: &str, call: &ToolCall) -> bool {
        match risk(call) {
            ToolRisk::PlanReview => self.permission_mode(agent_id) != PermissionMode::Auto,
            ToolRisk::None | ToolRisk::PlanEdit if ruling(call) != Ruling::Ask => false,
            _ => !self.is_unattended(agent_id, call) && !self.is_granted(call),
        }
    }

    fn is_granted(&self, call: &ToolCall) -> bool {
        call.plan.as_ref().is_some_and(|plan| self.timeline.state().grants.contains(&plan.grant_key))
    }

    pub(super) fn record_start(&mut self, agent_id: &str, call: &ToolCall) {
        let started = ToolStarted {
            turn: self.turn_number(agent_id),
            tool_call_id: call.id.clone(),
            tool_name: call.name.clone(),
            input_json: call.input_json().to_owned(),
            plan: call.plan.clone(),
        };
        self.record(agent_id, Kind::ToolStarted(started));
    }

    fn carry_out(&mut self, agent_id: &str, call: &ToolCall) {
        let outcome = if toolbox::is_built_in(&call.name) {
            Call::parse(&call.name, call.input_json())
                .and_then(|parsed| self.carry_out_built_in(agent_id, call, parsed))
        } else if call.plan.as_ref().is_some_and(|plan| plan.lent) {
            let work = ToolWork::Lent(LentToolCall {
                tool_call_id: call.id.clone(),
                name: call.name.clone(),
                input_json: call.input_json().to_owned(),
                position: self.timeline.state().position,
                ..LentToolCall::default()
            });
            Ok(self.run_tool(agent_id, &call.id, work))
        } else {
            let work = ToolWork::Mcp { name: call.name.clone(), arguments: call.input_json().to_owned() };
            Ok(self.run_tool(agent_id, &call.id, work))
        };
        if let Some(result) = outcome.transpose() {
            self.finish_call(agent_id, &call.id, result);
        }
    }

    /// Gives the output of a call that is over at once.
    fn carry_out_built_in(
        &mut self,
        agent_id: &str,
        call: &ToolCall,
        parsed: Call,
    ) -> Result<Option<String>, String> {
        Ok(match parsed {
            Call::Local(local) => {
                let background = local
                    .shell()
                    .filter(|shell| shell.background)
                    .map(|shell| self.command_task(call, &shell));
                // A rejected call is over by now, so one that was asked about was approved.
                let approved = call.approval_id.is_some() || self.is_granted(call);
                let local = match call.plan.as_ref().and_then(toolbox::planned_path) {
                    Some(path) => local.expecting(path),
                    None => local,
                };
                let work = ToolWork::Local {
                    name: call.name.clone(),
                    call: local,
                    approved,
                    unattended: self.is_unattended(agent_id, call),
                };
                match background {
                    Some(_) if agent_id != MAIN_AGENT => {
                        return Err("A subagent cannot run commands in the background.".into());
                    }
                    Some(task) => Some(self.start_command(task, work)?),
                    None => self.run_tool(agent_id, &call.id, work),
                }
            }
            Call::TodoList(todos) => {
                if let Some(todos) = todos {
                    let list = TodoList { items: toolbox::todos(todos), updated_at_ms: self.now_ms };
                    self.record(agent_id, Kind::TodosReplaced(list));
                }
                let list = self.agent(agent_id).and_then(|agent| agent.todos.as_ref());
                Some(toolbox::describe_todos(list.map_or(&[], |list| &list.items)))
            }
            Call::AskUserQuestion(questions) => self.ask(agent_id, &call.id, questions),
            Call::Agent(request) => self.delegate(agent_id, &call.id, request)?,
            Call::EnterPlanMode => Some(self.enter_plan_mode()),
            Call::ExitPlanMode(_) => Some(self.exit_plan_mode(None)),
            Call::TaskStop { task_id } => {
                self.cancel_task(&task_id).map_err(|error| error.message)?;
                Some(format!("Stopped {task_id}."))
            }
            Call::Skill { name, arguments } => {
                self.run_tool(agent_id, &call.id, ToolWork::Skill { name, arguments })
            }
            Call::TaskOutput { task_id } => self.run_tool(agent_id, &call.id, ToolWork::ReadTask { task_id }),
            Call::TaskList { active_only, limit } => {
                self.run_tool(agent_id, &call.id, ToolWork::ListTasks { active_only, limit })
            }
        })
    }

    /// There is never any output yet.
    fn run_tool(&mut self, agent_id: &str, call_id: &str, work: ToolWork) -> Option<String> {
        let job = self.add_job(agent_id, JobKind::Tool { call_id: call_id.to_owned() });
        self.actions.push(Action::RunTool { job, agent_id: agent_id.to_owned(), work });
        None
    }

    pub(super) fn show_progress(&mut self, agent_id: &str, tool_call_id: String, progress: ToolProgress) {
        let progressed =
            ToolProgressed { turn: self.turn_number(agent_id), tool_call_id, progress: Some(progress) };
        self.record(agent_id, Kind::ToolProgressed(progressed));
    }

    pub(super) fn finish_call(&mut self, agent_id: &str, call_id: &str, result: Result<String, String>) {
        self.record_result(agent_id, call_id.to_owned(), result.into());
    }

    pub(super) fn record_result(&mut self, agent_id: &str, tool_call_id: String, result: ToolResult) {
        let ToolResult { output, is_error, media, file_change, ends_turn, detail_json, .. } = result;
        let finished = ToolFinished {
            turn: self.turn_number(agent_id),
            tool_call_id,
            output,
            is_error,
            media,
            file_change,
            ends_turn,
            detail_json,
        };
        self.record(agent_id, Kind::ToolFinished(finished));
    }

    pub(super) fn open_call(&self, agent_id: &str, call_id: &str) -> Option<&ToolCall> {
        self.agent(agent_id)?.running_step()?.tool_calls().find(|call| call.id == call_id && !call.is_over())
    }

    /// The ids of the running step's calls that are in this state.
    pub(super) fn calls_in_state(&self, agent_id: &str, state: ToolCallState) -> Vec<String> {
        let step = self.agent(agent_id).and_then(AgentTimeline::running_step);
        let calls = step.into_iter().flat_map(|step| step.tool_calls());
        calls.filter(|call| call.state() == state).map(|call| call.id.clone()).collect()
    }

    pub(super) fn abort_calls(&mut self, agent_id: &str) {
        for (state, output) in [
            (
                ToolCallState::Running,
                "The turn was aborted while this call ran. It may have had some effect.",
            ),
            (ToolCallState::Waiting, "The turn was aborted before this call ran."),
        ] {
            for call_id in self.calls_in_state(agent_id, state) {
                self.finish_call(agent_id, &call_id, Err(output.into()));
            }
        }
    }
}
