//! From records to events: agents and their turns. Whatever a recording leaves open is closed.

use std::collections::{HashMap, HashSet};

use myelin_proto::import_session_request::File;
use myelin_proto::{
    AgentCreated, CancelReason, CompactionEnded, CompactionStarted, ContentPart, Delegation, Event, Failure,
    FailureKind, MAIN_AGENT, Origin, Point, Prompt, PromptState, PromptSubmitted, Summary, Task, TaskState,
    TextKind, TurnEnded, TurnStarted, compaction_ended, event::Kind, step_end, task, turn_ended::Cause,
};

use super::media::Media;
use super::steps::OpenStep;
use crate::record::{self, Message, Record, SubagentEvent};

const MAIN: usize = 0;
const LOST_PROMPT: &str = "[The recording does not hold this turn's prompt.]";
const CLEARED: &str = "The user cleared the context here. Nothing before this point matters.";

/// An agent is named by its place in `agents`.
#[derive(Default)]
pub(super) struct Converter {
    pub(super) events: Vec<Event>,
    pub(super) media: Media,
    pub(super) agents: Vec<Agent>,
    /// By the recording's id for them, or in old recordings by their call's.
    subagents: HashMap<String, usize>,
    pub(super) now_ms: i64,
    /// Steps report their usage, so one that does not was cut short.
    pub(super) reports_usage: bool,
}

#[derive(Default)]
pub(super) struct Agent {
    pub(super) id: String,
    pub(super) turn: Option<OpenTurn>,
    pub(super) step: Option<OpenStep>,
    pub(super) call_ids: HashSet<String>,
    turn_count: u32,
    /// For a subagent at work: its parent, and the task that waits for it there.
    task: Option<(usize, Task)>,
}

#[derive(Default)]
pub(super) struct OpenTurn {
    pub(super) number: u32,
    pub(super) prompt_id: String,
    pub(super) step_count: u32,
    started_at_ms: i64,
    interrupted: bool,
    clears: bool,
}

pub(super) fn convert(records: Vec<Record>) -> (Vec<Event>, Vec<File>) {
    let has_usage = |record: &Record| matches!(&record.message, Message::StatusUpdate(status) if status.token_usage.is_some());
    let mut converter = Converter { reports_usage: records.iter().any(has_usage), ..Converter::default() };
    converter.agents.push(Agent { id: MAIN_AGENT.into(), ..Agent::default() });
    for record in records {
        let at_ms = (record.timestamp * 1000.0).round() as i64;
        // A turn whose end is missing ended with its last record, not when the next one began.
        if matches!(record.message, Message::TurnBegin { .. }) {
            converter.end_turn(MAIN);
        }
        converter.now_ms = converter.now_ms.max(at_ms);
        converter.take(MAIN, record.message);
    }
    converter.end_turn(MAIN);
    (converter.events, converter.media.files)
}

impl Converter {
    fn take(&mut self, agent: usize, message: Message) {
        match message {
            Message::TurnBegin { user_input } => {
                let input = self.media.content(user_input);
                self.begin_turn(agent, input);
            }
            Message::TurnEnd {} => self.end_turn(agent),
            Message::StepBegin { .. } => self.begin_step(agent).asks_model = true,
            Message::StepInterrupted {} => {
                self.agents[agent].turn.iter_mut().for_each(|turn| turn.interrupted = true)
            }
            Message::StepRetry(retry) => self.retry(agent, retry),
            Message::SteerInput { user_input } => self.steer(agent, user_input),
            Message::ContentPart(record::ContentPart::Text { text }) => {
                self.write(agent, TextKind::Answer, &text)
            }
            Message::ContentPart(record::ContentPart::Think { think, .. }) => {
                self.write(agent, TextKind::Thinking, &think);
            }
            Message::StatusUpdate(status) => self.measure(agent, status.token_usage),
            Message::ToolCall(call) => self.begin_call(agent, call),
            Message::ToolCallPart { arguments_part } => {
                self.extend_call(agent, &arguments_part.unwrap_or_default())
            }
            Message::ToolResult { tool_call_id, return_value } => {
                self.finish_call(agent, &tool_call_id, return_value)
            }
            Message::QuestionRequest(request) => self.ask(request),
            Message::ApprovalRequest(request) => self.request_approval(request),
            Message::ApprovalResponse(response) => self.resolve_approval(response),
            Message::SubagentEvent(wrapped) => self.take_from_subagent(agent, wrapped),
            // The rest is not part of the conversation. The stored recording keeps it.
            _ => {}
        }
    }

    /// Returns the event's place.
    pub(super) fn record(&mut self, agent: usize, kind: Kind) -> usize {
        let agent_id = self.agents[agent].id.clone();
        self.events.push(Event { at_ms: self.now_ms, agent_id, kind: Some(kind), ..Event::default() });
        self.events.len() - 1
    }

    /// Unique in the session, as long as an event is recorded between two of a kind.
    pub(super) fn new_id(&self, prefix: &str) -> String {
        format!("{prefix}_imported_{}", self.events.len())
    }

    pub(super) fn submit(&mut self, agent: usize, id: String, state: PromptState, content: Vec<ContentPart>) {
        let (origin, created_at_ms) = (origin_of(agent).into(), self.now_ms);
        let prompt = Prompt { id, state: state.into(), origin, content, created_at_ms, ..Prompt::default() };
        let queue_length = u32::from(state == PromptState::Queued);
        self.record(agent, Kind::PromptSubmitted(PromptSubmitted { prompt: Some(prompt), queue_length }));
    }

    pub(super) fn turn(&mut self, agent: usize) -> &mut OpenTurn {
        if self.agents[agent].turn.is_none() {
            self.begin_turn(agent, vec![ContentPart::text(LOST_PROMPT)]);
        }
        self.agents[agent].turn.get_or_insert_default()
    }

    fn begin_turn(&mut self, agent: usize, input: Vec<ContentPart>) {
        if self.agents[agent].turn.is_some() {
            self.end_turn(agent);
        }
        let awaited = self.agents[agent].task.as_ref().and_then(|(_, task)| task.subagent());
        let prompt_id = awaited.map_or_else(|| self.new_id("msg"), |child| child.prompt_id.clone());
        let number = self.agents[agent].turn_count;
        self.agents[agent].turn_count += 1;
        self.agents[agent].turn = Some(OpenTurn {
            number,
            prompt_id: prompt_id.clone(),
            started_at_ms: self.now_ms,
            clears: matches!(ContentPart::join_text(&input).trim(), "/clear" | "/reset"),
            ..OpenTurn::default()
        });
        self.submit(agent, prompt_id.clone(), PromptState::Running, input.clone());
        let origin = origin_of(agent).into();
        self.record(
            agent,
            Kind::TurnStarted(TurnStarted { turn: number, prompt_id, origin, input, ..Default::default() }),
        );
    }

    pub(super) fn end_turn(&mut self, agent: usize) {
        let step = self.agents[agent].step.as_ref();
        let answer = step.map(OpenStep::answer).unwrap_or_default();
        let (end, cause, state) = if self.agents[agent].turn.as_ref().is_some_and(|turn| turn.interrupted) {
            let failure = Failure::new(
                FailureKind::Internal,
                "the step was interrupted; the recording does not say why",
            );
            (step_end::Kind::Failed(failure.clone()), Some(Cause::Failure(failure)), TaskState::Failed)
        } else if step.is_some_and(|step| step.is_cut_short(self.reports_usage)) {
            let cause = Cause::Cancelled(CancelReason::User.into());
            (step_end::Kind::Aborted(step_end::Aborted {}), Some(cause), TaskState::Killed)
        } else {
            (step_end::Kind::Completed(step_end::Completed {}), None, TaskState::Completed)
        };
        self.end_step(agent, end);
        if let Some(turn) = self.agents[agent].turn.take() {
            let duration_ms = self.now_ms.abs_diff(turn.started_at_ms);
            let ended = TurnEnded { turn: turn.number, prompt_id: turn.prompt_id, duration_ms, cause };
            self.record(agent, Kind::TurnEnded(ended));
            if turn.clears && agent == MAIN {
                self.forget_before(turn.number + 1);
            }
        }
        if let Some((parent, task)) = self.agents[agent].task.take() {
            let task = Task { state: state.into(), ended_at_ms: Some(self.now_ms), outcome: answer, ..task };
            self.record(parent, Kind::TaskEnded(task));
        }
    }

    /// As a compaction, so that the turns stay readable and the model is not sent them.
    fn forget_before(&mut self, turn: u32) {
        let summary =
            Summary { text: CLEARED.into(), until: Some(Point { turn, step: 0 }), turn_count: turn };
        let completed = Some(compaction_ended::Completed { summary: Some(summary), ..Default::default() });
        self.record(MAIN, Kind::CompactionStarted(CompactionStarted { manual: true, instruction: None }));
        self.record(MAIN, Kind::CompactionEnded(CompactionEnded { completed }));
    }

    /// A subagent works only while the call that it serves is open.
    fn take_from_subagent(&mut self, parent: usize, wrapped: SubagentEvent) {
        let Some(recorded_id) = wrapped.parent_tool_call_id else { return };
        let Some(call) = self.open_call(parent, &recorded_id) else { return };
        let (call_id, description) = (call.call.id.clone(), call.plan().action);
        let profile = wrapped.subagent_type.unwrap_or_else(|| "coder".into());
        let key = format!("{parent}/{}", wrapped.agent_id.unwrap_or(call_id.clone()));
        let child = *self.subagents.entry(key).or_insert(self.agents.len());
        if child == self.agents.len() {
            let delegation = Some(Delegation {
                parent_agent_id: self.agents[parent].id.clone(),
                tool_call_id: call_id.clone(),
                profile: profile.clone(),
                description: description.clone(),
            });
            self.agents.push(Agent { id: format!("agent-{}", child - 1), ..Agent::default() });
            self.record(child, Kind::AgentCreated(AgentCreated { delegation, ..AgentCreated::default() }));
        }
        if matches!(*wrapped.event, Message::TurnBegin { .. }) {
            self.end_turn(child);
        }
        if self.agents[child].task.is_none() {
            let (agent_id, prompt_id) = (self.agents[child].id.clone(), self.new_id("msg"));
            let task = Task {
                id: self.new_id("agent"),
                turn: self.turn(parent).number,
                tool_call_id: call_id,
                state: TaskState::Running.into(),
                description,
                started_at_ms: self.now_ms,
                kind: Some(task::Kind::Subagent(task::Subagent {
                    agent_id,
                    profile,
                    prompt_id,
                    ..Default::default()
                })),
                ..Task::default()
            };
            self.record(parent, Kind::TaskStarted(task.clone()));
            self.agents[child].task = Some((parent, task));
        }
        if let Some(call) = self.open_call(parent, &recorded_id) {
            call.subagents.insert(child);
        }
        self.take(child, *wrapped.event);
    }
}

fn origin_of(agent: usize) -> Origin {
    if agent == MAIN { Origin::User } else { Origin::ParentAgent }
}
