//! Follows one prompt's turn through live events and snapshots, and reports each thing in it once.
//!
//! Deltas are not stored, so no replay can return them. After a gap the tracker reads the turn itself and
//! reports what lies beyond its cursor, which works however long the gap was.

use std::collections::HashMap;
use std::mem;

use myelin_proto::event::Kind;
use myelin_proto::{
    AgentTimeline, Event, Failure, Finish, Frame, Input, MAIN_AGENT, Marker, PromptState, Reply,
    SessionState, Step, StepEnd, TextKind, ToolCall, ToolCallState, Turn, TurnState, Usage, frame, marker,
    step_end, turn_ended,
};

use super::{Ending, Outcome, Report, notes};

pub(crate) struct Tracker {
    session_id: String,
    prompt_id: String,
    /// The prompt's turn is this one or a later one. It is this one only if the prompt is steered into it.
    earliest_turn: u32,
    /// The turn that read the prompt.
    turn: Option<u32>,
    /// The position of the last marker that was reported.
    noted: u64,
    agents: HashMap<String, Cursor>,
    usage: Usage,
    reports: Vec<Report>,
    outcome: Option<Outcome>,
}

/// How much of one agent's work has been reported: all before this step, and this much of it.
#[derive(Default)]
struct Cursor {
    turn: u32,
    step: u32,
    answer: String,
    thinking_bytes: usize,
    calls: HashMap<String, Call>,
    ended: bool,
}

struct Call {
    name: String,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Known,
    Started,
    Finished,
}

impl Tracker {
    /// For a prompt that the engine has accepted, in a session that had `turn_count` turns before.
    pub(crate) fn new(session_id: String, prompt_id: String, turn_count: u32) -> Self {
        let (agents, usage, reports) = Default::default();
        Self {
            session_id,
            prompt_id,
            earliest_turn: turn_count.saturating_sub(1),
            turn: None,
            noted: 0,
            agents,
            usage,
            reports,
            outcome: None,
        }
    }

    /// Whether the prompt has left the queue, so that what happens in the session is its work.
    pub(crate) fn has_started(&self) -> bool {
        self.turn.is_some()
    }

    /// The turns that a snapshot must hold for [`Self::catch_up`].
    pub(crate) fn turns_needed(&self) -> HashMap<String, u32> {
        let tracked = self.agents.iter().map(|(agent, cursor)| (agent.clone(), cursor.turn));
        tracked.chain([(MAIN_AGENT.to_owned(), self.earliest_turn)]).collect()
    }

    pub(crate) fn take_reports(&mut self) -> Vec<Report> {
        mem::take(&mut self.reports)
    }

    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        self.outcome.as_ref()
    }

    pub(crate) fn catch_up(&mut self, state: &SessionState) {
        let Some(main) = state.agent(MAIN_AGENT) else { return };
        let Some(turn) = main.turns.iter().find(|turn| self.was_read_by(turn)) else {
            return self.check_still_queued(main);
        };
        self.turn = Some(turn.number);
        // Subagents go first, as the main agent's latest step waits for them.
        for timeline in state.agents.iter().filter(|timeline| timeline.id() != MAIN_AGENT) {
            let within = |started_at_ms| turn.ended_at_ms.is_none_or(|end| started_at_ms <= end);
            let turns = timeline.turns.iter().filter(|other| within(other.started_at_ms));
            turns.flat_map(|turn| &turn.steps).for_each(|step| self.read_step(timeline.id(), step));
        }
        turn.steps.iter().for_each(|step| self.read_step(MAIN_AGENT, step));
        let during = |marker: &&Marker| {
            marker.after_turn == Some(turn.number) && turn.ended_at_ms.is_none_or(|end| marker.at_ms <= end)
        };
        // The turn's own failure is in its outcome.
        let is_news = |marker: &&Marker| marker.kind != turn.failure.clone().map(marker::Kind::Notice);
        main.markers.iter().filter(during).filter(is_news).for_each(|marker| self.note(MAIN_AGENT, marker));
        if turn.state() != TurnState::Running {
            self.finish(turn.state(), turn.failure.as_ref());
        }
    }

    fn is_own(&self, input: &Input) -> bool {
        input.prompt_id() == self.prompt_id
    }

    fn was_read_by(&self, turn: &Turn) -> bool {
        turn.prompt_id == self.prompt_id
            || turn.steps.iter().flat_map(Step::inputs).any(|input| self.is_own(input))
    }

    fn check_still_queued(&mut self, main: &AgentTimeline) {
        match main.prompts.iter().find(|prompt| prompt.id == self.prompt_id) {
            Some(prompt) if prompt.state() == PromptState::Queued => {}
            Some(prompt) if prompt.state() == PromptState::Blocked => {
                let reason = main.markers.iter().rev().find_map(|marker| match &marker.kind {
                    Some(marker::Kind::Hook(result)) if marker.position < prompt.position => {
                        Some(result.reason.clone())
                    }
                    _ => None,
                });
                self.conclude(Ending::Blocked, reason);
            }
            _ => self.conclude(Ending::Cancelled, None),
        }
    }

    /// Call it after the marker's event has been applied.
    pub(crate) fn note(&mut self, agent: &str, marker: &Marker) {
        if self.has_started() && self.outcome.is_none() && marker.position > self.noted {
            self.noted = marker.position;
            self.reports.extend(notes::of_marker(agent, marker));
        }
    }

    pub(crate) fn apply(&mut self, event: Event) {
        let (agent, Some(kind)) = (event.agent_id, event.kind) else { return };
        match kind {
            _ if self.outcome.is_some() => {}
            Kind::TurnStarted(turn) if turn.prompt_id == self.prompt_id => self.turn = Some(turn.turn),
            Kind::InputAdded(added) if added.input.as_ref().is_some_and(|input| self.is_own(input)) => {
                self.turn = Some(added.turn)
            }
            Kind::PromptWithdrawn(prompt) if prompt.prompt_id == self.prompt_id => {
                self.finish(TurnState::Cancelled, None);
            }
            _ if !self.has_started() => {}
            Kind::TurnEnded(turn) if agent == MAIN_AGENT && Some(turn.turn) == self.turn => match &turn.cause
            {
                Some(turn_ended::Cause::Failure(failure)) => self.finish(turn.state(), Some(failure)),
                _ => self.finish(turn.state(), None),
            },
            Kind::CompactionStarted(_) => {
                self.reports.push(Report::Notice { message: "Summarising the conversation.".into() })
            }
            Kind::TaskEnded(task) if task.detached => self.reports.push(notes::task_ended(&task)),
            Kind::StepStarted(step) => self.begin_step(&agent, step.turn, step.step),
            Kind::TextDelta(delta) => self.add_text(&agent, delta.kind(), delta.text),
            Kind::ReplyRecorded(reply) => self.read_frames(&agent, &reply.frames),
            Kind::StepEnded(step) => self.end_step(&agent, step.end.as_ref(), step.reply.as_ref()),
            Kind::ToolStarted(tool) => {
                self.advance(&agent, &tool.tool_call_id, &tool.tool_name, Stage::Started);
                let (id, name, input) = (tool.tool_call_id, tool.tool_name, tool.input_json);
                self.reports.push(Report::ToolStarted {
                    agent,
                    id,
                    name,
                    input,
                    plan: tool.plan.unwrap_or_default(),
                });
            }
            Kind::ToolProgressed(tool) => {
                let text = tool.progress.unwrap_or_default().text;
                self.reports.push(Report::ToolOutput { agent, id: tool.tool_call_id, text });
            }
            Kind::ToolFinished(tool) => {
                let (id, output, is_error) = (tool.tool_call_id, tool.output, tool.is_error);
                if let Some(call) = self.cursor(&agent).calls.get_mut(&id) {
                    call.stage = Stage::Finished;
                    let name = call.name.clone();
                    self.reports.push(Report::ToolFinished { agent, id, name, output, is_error });
                }
            }
            _ => {}
        }
    }

    fn cursor(&mut self, agent: &str) -> &mut Cursor {
        self.agents.entry(agent.to_owned()).or_default()
    }

    fn begin_step(&mut self, agent: &str, turn: u32, step: u32) {
        *self.cursor(agent) = Cursor { turn, step, ..Cursor::default() };
        self.reports.push(Report::Step { agent: agent.to_owned(), number: step });
    }

    fn read_step(&mut self, agent: &str, step: &Step) {
        let cursor = self.cursor(agent);
        let (reached, this) = ((cursor.turn, cursor.step), (step.turn, step.number));
        if this < reached {
            return;
        }
        if this > reached {
            self.begin_step(agent, step.turn, step.number);
        }
        if !matches!(step.end_kind(), Some(step_end::Kind::Retried(_) | step_end::Kind::Crashed(_))) {
            self.read_frames(agent, &step.frames);
        }
        if step.end.is_some() {
            self.end_step(agent, step.end.as_ref(), step.reply.as_ref());
        }
    }

    fn read_frames(&mut self, agent: &str, frames: &[Frame]) {
        let cursor = self.cursor(agent);
        let (mut answer_seen, mut thinking_seen) = (cursor.answer.len(), cursor.thinking_bytes);
        for frame in frames.iter().filter_map(|frame| frame.kind.as_ref()) {
            match frame {
                frame::Kind::Text(block) => {
                    let seen = match block.kind() {
                        TextKind::Thinking => &mut thinking_seen,
                        _ => &mut answer_seen,
                    };
                    let unseen = block.text.get(*seen..).unwrap_or_default().to_owned();
                    *seen = seen.saturating_sub(block.text.len());
                    self.add_text(agent, block.kind(), unseen);
                }
                frame::Kind::ToolCall(call) => self.read_call(agent, call),
                frame::Kind::Input(_) => {}
            }
        }
    }

    fn read_call(&mut self, agent: &str, call: &ToolCall) {
        let (state, id, name) = (call.state(), &call.id, &call.name);
        self.advance(agent, id, name, Stage::Known);
        // A call that asked and failed may have been rejected, and so never started.
        let has_started = matches!(state, ToolCallState::Running | ToolCallState::Done)
            || (state == ToolCallState::Failed && call.approval_id.is_none());
        if has_started && self.advance(agent, id, name, Stage::Started) {
            let (input, plan) = (call.input_json().to_owned(), call.plan.clone().unwrap_or_default());
            let (agent, id, name) = (agent.to_owned(), id.clone(), name.clone());
            self.reports.push(Report::ToolStarted { agent, id, name, input, plan });
        }
        if matches!(state, ToolCallState::Done | ToolCallState::Failed)
            && self.advance(agent, id, name, Stage::Finished)
        {
            let (output, is_error) = (call.output.clone(), state == ToolCallState::Failed);
            let (agent, id, name) = (agent.to_owned(), id.clone(), name.clone());
            self.reports.push(Report::ToolFinished { agent, id, name, output, is_error });
        }
    }

    /// Whether the call had not reached `stage` before.
    fn advance(&mut self, agent: &str, id: &str, name: &str, stage: Stage) -> bool {
        let known = || Call { name: name.to_owned(), stage: Stage::Known };
        let call = self.cursor(agent).calls.entry(id.to_owned()).or_insert_with(known);
        let is_news = call.stage < stage;
        if is_news {
            call.stage = stage;
        }
        is_news
    }

    fn add_text(&mut self, agent: &str, kind: TextKind, text: String) {
        if text.is_empty() {
            return;
        }
        let cursor = self.cursor(agent);
        let report = if kind == TextKind::Thinking {
            cursor.thinking_bytes += text.len();
            Report::Thinking { agent: agent.to_owned(), text }
        } else {
            cursor.answer.push_str(&text);
            Report::Text { agent: agent.to_owned(), text }
        };
        self.reports.push(report);
    }

    fn end_step(&mut self, agent: &str, end: Option<&StepEnd>, reply: Option<&Reply>) {
        if mem::replace(&mut self.cursor(agent).ended, true) {
            return;
        }
        self.usage += reply.and_then(|reply| reply.usage).unwrap_or_default();
        if reply.is_some_and(|reply| reply.finish() == Finish::MaxTokens) {
            let message = "the reply was cut off at the model's output limit".to_owned();
            self.reports.push(Report::Warning { agent: agent.to_owned(), message });
        }
        let (reason, delay_ms) = match end.and_then(|end| end.kind.as_ref()) {
            Some(step_end::Kind::Retried(retry)) => {
                (retry.failure.clone().unwrap_or_default().message, retry.delay_ms)
            }
            Some(step_end::Kind::Crashed(_)) => ("the engine stopped during the model call".to_owned(), 0),
            _ => return,
        };
        self.cursor(agent).answer.clear();
        self.reports.push(Report::Retry { agent: agent.to_owned(), reason, delay_ms });
    }

    fn finish(&mut self, state: TurnState, failure: Option<&Failure>) {
        let status = match state {
            TurnState::Completed => Ending::Completed,
            TurnState::Cancelled => Ending::Cancelled,
            _ => Ending::Failed,
        };
        self.conclude(status, failure.map(|failure| failure.message.clone()));
    }

    fn conclude(&mut self, status: Ending, error: Option<String>) {
        self.outcome = Some(Outcome {
            status,
            session_id: Some(self.session_id.clone()),
            text: mem::take(&mut self.cursor(MAIN_AGENT).answer),
            error,
            usage: self.usage,
        });
    }
}

#[cfg(test)]
mod tests {
    use myelin_proto::{Agent, StepStarted, TextBlock, TextDelta, TurnStarted};

    use super::*;

    fn tracker_after(events: Vec<Kind>) -> Tracker {
        let mut tracker = Tracker::new("s".into(), "mine".into(), 0);
        for kind in events {
            tracker.apply(Event { agent_id: MAIN_AGENT.into(), kind: Some(kind), ..Event::default() });
        }
        tracker
    }

    fn streamed(prompt_id: &str, text: &str) -> Vec<Kind> {
        vec![
            Kind::TurnStarted(TurnStarted { prompt_id: prompt_id.into(), ..TurnStarted::default() }),
            Kind::StepStarted(StepStarted { step: 1, ..StepStarted::default() }),
            Kind::TextDelta(TextDelta { text: text.into(), ..TextDelta::default() }),
        ]
    }

    fn step(number: u32, text: &str, end: Option<step_end::Kind>) -> Step {
        let frames = vec![TextBlock { text: text.into(), ..TextBlock::default() }.into()];
        Step { number, frames, end: end.map(|kind| StepEnd { kind: Some(kind) }), ..Step::default() }
    }

    fn state(prompt_id: &str, state: TurnState, steps: Vec<Step>) -> SessionState {
        let turn = Turn { prompt_id: prompt_id.into(), state: state.into(), steps, ..Turn::default() };
        let agent = Some(Agent { id: MAIN_AGENT.into(), ..Agent::default() });
        let main = AgentTimeline { agent, turns: vec![turn], ..AgentTimeline::default() };
        SessionState { agents: vec![main], ..SessionState::default() }
    }

    fn outline(tracker: &mut Tracker) -> Vec<String> {
        let outline = |report| match report {
            Report::Text { text, .. } => text,
            other => format!("<{}>", serde_json::to_value(other).unwrap()["type"].as_str().unwrap()),
        };
        tracker.take_reports().into_iter().map(outline).collect()
    }

    #[test]
    fn a_snapshot_adds_only_what_was_missed() {
        let mut tracker = tracker_after(streamed("mine", "界 one"));
        let mut first = step(1, "界 one two", Some(step_end::Kind::Completed(step_end::Completed {})));
        first.frames.push(ToolCall { state: ToolCallState::Done.into(), ..ToolCall::default() }.into());
        let running = state("mine", TurnState::Running, vec![first, step(2, "three", None)]);
        tracker.catch_up(&running);
        tracker.catch_up(&running);
        assert_eq!(
            outline(&mut tracker),
            ["<step>", "界 one", " two", "<tool_started>", "<tool_finished>", "<step>", "three"]
        );
        assert_eq!(tracker.outcome(), None);
    }

    #[test]
    fn text_lost_in_a_crash_is_declared_void() {
        let mut tracker = tracker_after(streamed("mine", "hal"));
        let crashed = step(1, "", Some(step_end::Kind::Crashed(step_end::Crashed {})));
        tracker.catch_up(&state("mine", TurnState::Completed, vec![crashed, step(2, "whole", None)]));
        assert_eq!(outline(&mut tracker), ["<step>", "hal", "<retry>", "<step>", "whole"]);
        let outcome = tracker.outcome().unwrap();
        assert_eq!((outcome.status, outcome.text.as_str()), (Ending::Completed, "whole"));
    }

    #[test]
    fn another_prompts_turn_is_neither_shown_nor_taken_for_ours() {
        let mut tracker = tracker_after(streamed("theirs", "private"));
        tracker.catch_up(&state("theirs", TurnState::Completed, vec![step(1, "private", None)]));
        assert_eq!(tracker.take_reports(), []);
        assert_eq!(tracker.outcome().unwrap().status, Ending::Cancelled);
    }
}
