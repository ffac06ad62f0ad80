//! The spans of a session's turns and tool calls, which open and close with its events.
//!
//! They are named by OpenTelemetry's conventions for generative AI, and hold no text of the conversation.

use std::{collections::HashMap, sync::LazyLock, time::Instant};

use myelin_proto::{AgentTimeline, Event, ToolStarted, TurnEnded, TurnState, event::Kind};
use myelin_service::telemetry::{
    self, Cause, KeyValue,
    metrics::{Held, Histogram, seconds},
};
use tracing::{Span, info_span};

use crate::{
    agent::Core,
    metrics,
    toolbox::{self, Profile},
};

static TOOL_DURATION: LazyLock<Histogram<f64>> = LazyLock::new(|| {
    seconds("myelin.tool.duration", "Time from a tool call's start to its result", metrics::LENGTHY)
});

/// A session has one of these for as long as it is in memory.
pub(crate) struct Spans {
    /// What led to each prompt that has not started, by its id.
    causes: HashMap<String, Cause>,
    /// By agent id.
    turns: HashMap<String, Turn>,
    _loaded: Held,
}

struct Turn {
    span: Span,
    /// By call id.
    tools: HashMap<String, Tool>,
    _running: Held,
}

struct Tool {
    span: Span,
    started: Instant,
    label: String,
}

impl Default for Spans {
    fn default() -> Self {
        Self { causes: HashMap::new(), turns: HashMap::new(), _loaded: metrics::SESSIONS.hold() }
    }
}

impl Spans {
    /// The prompt's turn will be traced under `cause`.
    pub(crate) fn expect_prompt(&mut self, prompt_id: String, cause: &Span) {
        self.causes.insert(prompt_id, Cause::of(cause));
    }

    pub(crate) fn turn(&self, agent_id: &str) -> Span {
        self.turns.get(agent_id).map_or_else(Span::none, |turn| turn.span.clone())
    }

    pub(crate) fn tool(&self, agent_id: &str, call_id: Option<&str>) -> Span {
        let tool = call_id.and_then(|id| self.turns.get(agent_id)?.tools.get(id));
        tool.map_or_else(Span::none, |tool| tool.span.clone())
    }

    pub(crate) fn follow(&mut self, core: &Core, event: &Event) {
        let agent_id = &event.agent_id;
        match &event.kind {
            Some(Kind::TurnStarted(started)) => {
                let cause = self.causes.remove(&started.prompt_id);
                self.start_turn(core, agent_id, cause);
            }
            // The trace that it began in was not stored.
            Some(Kind::TurnResumed(_)) if is_in_turn(core, agent_id) => self.start_turn(core, agent_id, None),
            Some(Kind::TurnEnded(ended)) => {
                self.turns.remove(agent_id).into_iter().for_each(|turn| turn.end(ended))
            }
            Some(Kind::ToolStarted(started)) => {
                if let Some(turn) = self.turns.get_mut(agent_id) {
                    turn.tools.insert(started.tool_call_id.clone(), Tool::start(&turn.span, started));
                }
            }
            Some(Kind::ToolFinished(finished)) => {
                let tool =
                    self.turns.get_mut(agent_id).and_then(|turn| turn.tools.remove(&finished.tool_call_id));
                tool.into_iter().for_each(|tool| tool.end(finished.is_error));
            }
            Some(Kind::TaskStarted(task)) => {
                if let Some(subagent) = task.subagent() {
                    self.expect_prompt(
                        subagent.prompt_id.clone(),
                        &self.tool(agent_id, Some(&task.tool_call_id)),
                    );
                }
            }
            _ => {}
        }
    }

    /// Drops what belongs to prompts that will never start, and to turns that a failed commit undid.
    pub(crate) fn tidy(&mut self, core: &Core) {
        self.causes.retain(|prompt_id, _| core.open_prompt(prompt_id).is_some());
        self.turns.retain(|agent_id, _| is_in_turn(core, agent_id));
    }

    fn start_turn(&mut self, core: &Core, agent_id: &str, cause: Option<Cause>) {
        let span = info_span!(parent: None, "invoke_agent");
        cause.into_iter().for_each(|cause| cause.adopt(&span));
        let agent = core.timeline().agent(agent_id).and_then(|timeline| timeline.agent.as_ref());
        if let Some(agent) = agent.filter(|_| telemetry::is_on()) {
            let name = Profile::of(agent).name();
            telemetry::rename(&span, format!("invoke_agent {name}"));
            let attributes = [
                KeyValue::new("gen_ai.operation.name", "invoke_agent"),
                KeyValue::new("gen_ai.agent.name", name),
                KeyValue::new("gen_ai.agent.id", agent_id.to_owned()),
                KeyValue::new("gen_ai.conversation.id", core.timeline().session().id.clone()),
            ];
            telemetry::describe(&span, attributes);
        }
        let turn = Turn { span, tools: HashMap::new(), _running: metrics::TURNS.hold() };
        self.turns.insert(agent_id.to_owned(), turn);
    }
}

fn is_in_turn(core: &Core, agent_id: &str) -> bool {
    core.timeline().agent(agent_id).and_then(AgentTimeline::running_turn).is_some()
}

impl Turn {
    fn end(self, ended: &TurnEnded) {
        if telemetry::is_on() {
            telemetry::describe(&self.span, metrics::turn_outcome(ended));
            telemetry::conclude(&self.span, ended.state() == TurnState::Failed);
        }
    }
}

impl Tool {
    fn start(turn: &Span, call: &ToolStarted) -> Self {
        let span = info_span!(parent: None, "execute_tool");
        Cause::of(turn).adopt(&span);
        let mut label = String::new();
        if telemetry::is_on() {
            label = label_of(call).to_owned();
            // A name that no tool has is whatever the model wrote.
            let name = if label == telemetry::OTHER { &label } else { &call.tool_name };
            telemetry::rename(&span, format!("execute_tool {name}"));
            let attributes = [
                KeyValue::new("gen_ai.operation.name", "execute_tool"),
                KeyValue::new("gen_ai.tool.name", name.clone()),
                KeyValue::new("gen_ai.tool.call.id", call.tool_call_id.clone()),
                KeyValue::new("gen_ai.tool.type", "function"),
            ];
            telemetry::describe(&span, attributes);
        }
        Self { span, started: Instant::now(), label }
    }

    fn end(self, is_error: bool) {
        if telemetry::is_on() {
            let failure = is_error.then(|| KeyValue::new("error.type", "tool_error"));
            let labels = failure.iter().cloned().chain([KeyValue::new("myelin.tool", self.label)]);
            TOOL_DURATION.record(self.started.elapsed().as_secs_f64(), &labels.collect::<Vec<_>>());
            telemetry::describe(&self.span, failure);
            telemetry::conclude(&self.span, is_error);
        }
    }
}

/// Users choose the names of other tools than the built-in ones, so those share a series.
fn label_of(call: &ToolStarted) -> &str {
    match &call.plan {
        _ if toolbox::is_built_in(&call.tool_name) => &call.tool_name,
        Some(plan) if plan.lent => "lent",
        _ if call.tool_name.starts_with("mcp__") => "mcp",
        _ => telemetry::OTHER,
    }
}
