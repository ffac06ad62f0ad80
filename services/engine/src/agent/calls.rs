//! A step's tool calls: which ask first, which may run now, and how each is carried out.

use myelin_proto::{
    AgentTimeline, PermissionMode, TodoList, ToolCall, ToolCallState, ToolFinished, ToolProgress,
    ToolProgressed, ToolRisk, ToolStarted, event::Kind,
};
use myelin_tools::Call;

use super::{Action, Core, JobKind};
use crate::{limits, toolbox};

/// What to do about a call that has not started.
enum Move {
    Refuse(String),
    Ask,
    Start,
}

fn risk(call: &ToolCall) -> ToolRisk {
    call.plan.as_ref().map_or(ToolRisk::Unspecified, |plan| plan.risk())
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
            let is_edit = risk(call) == ToolRisk::Edit;
            let its_turn = !behind_edit && earlier < if is_edit { 1 } else { limits::CONCURRENT_CALLS };
            behind_edit |= is_edit;
            let asking = agent.interactions.iter().any(|open| open.tool_call_id == call.id);
            if call.state() != ToolCallState::Waiting || asking {
                continue;
            }
            if let Some(reason) = call.plan.as_ref().and_then(|plan| plan.refusal.clone()) {
                moves.push((call.clone(), Move::Refuse(reason)));
            } else if call.approval_id.is_none() && self.needs_approval(call) {
                moves.push((call.clone(), Move::Ask));
            } else if its_turn && self.may_start_work(agent_id) {
                moves.push((call.clone(), Move::Start));
            }
        }
        moves
    }

    /// The session's mode holds for all its agents.
    pub(super) fn permission_mode(&self) -> PermissionMode {
        self.timeline
            .session()
            .settings
            .as_ref()
            .map_or(PermissionMode::Manual, |settings| settings.permission_mode())
    }

    fn needs_approval(&self, call: &ToolCall) -> bool {
        let unattended = matches!(self.permission_mode(), PermissionMode::Yolo | PermissionMode::Auto);
        !unattended && risk(call) != ToolRisk::None && !self.is_granted(call)
    }

    fn is_granted(&self, call: &ToolCall) -> bool {
        call.plan.as_ref().is_some_and(|plan| self.timeline.state().grants.contains(&plan.grant_key))
    }

    fn record_start(&mut self, agent_id: &str, call: &ToolCall) {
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
        match Call::parse(&call.name, call.input_json()) {
            Err(reason) => self.finish_call(agent_id, &call.id, Err(reason)),
            Ok(Call::Local(local)) => {
                // A rejected call is over by now, so one that was asked about was approved.
                let approved = call.approval_id.is_some() || self.is_granted(call);
                let job = self.add_job(agent_id, JobKind::Tool { call_id: call.id.clone() });
                self.actions.push(Action::RunTool {
                    job,
                    agent_id: agent_id.to_owned(),
                    call: local,
                    approved,
                });
            }
            Ok(Call::TodoList(todos)) => {
                if let Some(todos) = todos {
                    let list = TodoList { items: toolbox::todos(todos), updated_at_ms: self.now_ms };
                    self.record(agent_id, Kind::TodosReplaced(list));
                }
                let list = self.agent(agent_id).and_then(|agent| agent.todos.as_ref());
                let output = toolbox::describe_todos(list.map_or(&[], |list| &list.items));
                self.finish_call(agent_id, &call.id, Ok(output));
            }
            Ok(Call::AskUserQuestion(questions)) => self.ask(agent_id, &call.id, questions),
            Ok(Call::Agent(request)) => {
                if let Err(reason) = self.delegate(agent_id, &call.id, request) {
                    self.finish_call(agent_id, &call.id, Err(reason));
                }
            }
        }
    }

    pub(super) fn show_progress(&mut self, agent_id: &str, tool_call_id: String, progress: ToolProgress) {
        let progressed =
            ToolProgressed { turn: self.turn_number(agent_id), tool_call_id, progress: Some(progress) };
        self.record(agent_id, Kind::ToolProgressed(progressed));
    }

    /// Both sides of `result` are text for the model.
    pub(super) fn finish_call(&mut self, agent_id: &str, call_id: &str, result: Result<String, String>) {
        let is_error = result.is_err();
        let (Ok(output) | Err(output)) = result;
        let turn = self.turn_number(agent_id);
        self.record(
            agent_id,
            Kind::ToolFinished(ToolFinished { turn, tool_call_id: call_id.to_owned(), output, is_error }),
        );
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
