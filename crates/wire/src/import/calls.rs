//! From records to events: tool calls, and the approvals and questions that go with them.

use std::collections::BTreeSet;
use std::mem;

use myelin_proto::{
    Answer, Approval, ApprovalResponse, ContentPart, Decision, Interaction, InteractionState, Question,
    QuestionResponse, Questionnaire, Todo, TodoList, TodoStatus, ToolCall, ToolCallState, ToolFinished,
    ToolPlan, ToolStarted, event::Kind, interaction,
};
use serde_json::{Map, Value};

use super::plan::{output_of, plan_of, questions_of};
use super::steps::Piece;
use super::turns::Converter;
use crate::record::{self, ApprovalRequest, DisplayBlock, Input, QuestionRequest, ReturnValue, Verdict};

const NO_RESULT: &str = "The recording holds no result for this call.";

#[derive(Default)]
pub(super) struct OpenCall {
    pub(super) call: ToolCall,
    pub(super) is_finished: bool,
    pub(super) subagents: BTreeSet<usize>,
    recorded_id: String,
    /// The place of its start among the events.
    started_at: usize,
    /// Each with the recording's id for it.
    interactions: Vec<(String, Interaction)>,
}

impl OpenCall {
    pub(super) fn plan(&self) -> ToolPlan {
        let plan = plan_of(&self.call.name, &self.call.input_text);
        ToolPlan { action: if plan.action.is_empty() { self.call.name.clone() } else { plan.action }, ..plan }
    }
}

impl Converter {
    pub(super) fn begin_call(&mut self, agent: usize, recorded: record::ToolCall) {
        self.replying_step(agent);
        // Some providers number their calls afresh in each turn.
        let is_fresh = !recorded.id.is_empty() && self.agents[agent].call_ids.insert(recorded.id.clone());
        let call = ToolCall {
            id: if is_fresh { recorded.id.clone() } else { self.new_id("call") },
            name: recorded.function.name,
            input_text: recorded.function.arguments.unwrap_or_default(),
            state: ToolCallState::Waiting.into(),
            ..ToolCall::default()
        };
        let started_at = self.record(agent, Kind::ToolStarted(ToolStarted::default()));
        let open = OpenCall { call, recorded_id: recorded.id, started_at, ..OpenCall::default() };
        self.replying_step(agent).pieces.push(Piece::Call(Box::new(open)));
    }

    pub(super) fn extend_call(&mut self, agent: usize, arguments: &str) {
        if let Some(open) = self.agents[agent].step.as_mut().and_then(|step| step.calls().next_back()) {
            open.call.input_text.push_str(arguments);
        }
    }

    /// Fills in the call's start, now that its arguments are whole.
    pub(super) fn seal_call(&mut self, turn: u32, open: OpenCall) -> ToolCall {
        let (plan, mut call) = (Some(open.plan()), open.call);
        call.input_is_json = call.input_text.is_empty()
            || serde_json::from_str::<Map<String, Value>>(&call.input_text).is_ok();
        (call.input_sent, call.plan) = (call.input_text.len() as u64, plan.clone());
        let (tool_call_id, tool_name, input_json) =
            (call.id.clone(), call.name.clone(), call.input_json().into());
        let started = ToolStarted { turn, tool_call_id, tool_name, input_json, plan };
        self.events[open.started_at].kind = Some(Kind::ToolStarted(started));
        call
    }

    pub(super) fn open_call(&mut self, agent: usize, recorded_id: &str) -> Option<&mut OpenCall> {
        self.agents[agent]
            .step
            .as_mut()?
            .calls()
            .find(|open| !open.is_finished && open.recorded_id == recorded_id)
    }

    pub(super) fn abandon_calls(&mut self, agent: usize) {
        let open =
            self.agents[agent].step.iter_mut().flat_map(|step| step.calls()).filter(|open| !open.is_finished);
        for id in open.map(|open| open.recorded_id.clone()).collect::<Vec<_>>() {
            let result = ReturnValue { is_error: true, message: NO_RESULT.into(), ..ReturnValue::default() };
            self.finish_call(agent, &id, result);
        }
    }

    pub(super) fn finish_call(&mut self, agent: usize, recorded_id: &str, result: ReturnValue) {
        let Some(open) = self.open_call(agent, recorded_id) else { return };
        open.is_finished = true;
        let (tool_call_id, interactions) = (open.call.id.clone(), mem::take(&mut open.interactions));
        mem::take(&mut open.subagents).into_iter().for_each(|child| self.end_turn(child));
        for (_, mut interaction) in interactions {
            let state = match &mut interaction.kind {
                Some(interaction::Kind::Questionnaire(form)) if !result.is_error => {
                    form.response = answers(&form.questions, &result.output);
                    if form.response.is_some() {
                        InteractionState::Answered
                    } else {
                        InteractionState::Dismissed
                    }
                }
                _ => InteractionState::Cancelled,
            };
            self.settle(agent, interaction, state);
        }
        if let Some(items) = result.display.iter().find_map(todos) {
            self.record(agent, Kind::TodosReplaced(TodoList { items, updated_at_ms: self.now_ms }));
        }
        let (turn, output, is_error) = (self.turn(agent).number, output_of(&result), result.is_error);
        let media = ContentPart::attachments(&self.media.content(result.output)).cloned().collect();
        let finished =
            ToolFinished { turn, tool_call_id, output, is_error, media, ..ToolFinished::default() };
        self.record(agent, Kind::ToolFinished(finished));
    }

    pub(super) fn ask(&mut self, request: QuestionRequest) {
        let form = Questionnaire { questions: questions_of(request.questions), response: None };
        self.open(request.id, &request.tool_call_id, "question", |_| interaction::Kind::Questionnaire(form));
    }

    pub(super) fn request_approval(&mut self, request: ApprovalRequest) {
        self.open(request.id, &request.tool_call_id, "approval", |open| {
            interaction::Kind::Approval(Approval {
                tool_name: request.sender,
                plan: Some(open.plan()),
                response: None,
            })
        });
    }

    /// An approval for the session counts for its own call only: no file grants anything.
    pub(super) fn resolve_approval(&mut self, response: record::ApprovalResponse) {
        let found = self.agents.iter_mut().enumerate().find_map(|(at, agent)| {
            let mut asked = agent.step.as_mut()?.calls().map(|open| &mut open.interactions);
            let (_, interaction) =
                asked.find_map(|all| all.extract_if(.., |(id, _)| *id == response.request_id).next())?;
            Some((at, interaction))
        });
        let Some((agent, mut interaction)) = found else { return };
        let (state, decision) = match response.response {
            Verdict::Reject => (InteractionState::Rejected, Decision::Rejected),
            Verdict::Approve | Verdict::ApproveForSession => (InteractionState::Approved, Decision::Approved),
        };
        if let Some(interaction::Kind::Approval(approval)) = &mut interaction.kind {
            let feedback = Some(response.feedback).filter(|feedback| !feedback.is_empty());
            approval.response =
                Some(ApprovalResponse { decision: decision.into(), feedback, ..Default::default() });
        }
        self.settle(agent, interaction, state);
    }

    /// A subagent's requests are not wrapped, so the call tells whose it is.
    fn open(
        &mut self,
        request_id: String,
        call_id: &str,
        prefix: &str,
        kind: impl FnOnce(&OpenCall) -> interaction::Kind,
    ) {
        let Some(agent) = (0..self.agents.len()).rfind(|agent| self.open_call(*agent, call_id).is_some())
        else {
            return;
        };
        let mut interaction = Interaction {
            id: self.new_id(prefix),
            agent_id: self.agents[agent].id.clone(),
            turn: self.turn(agent).number,
            state: InteractionState::Pending.into(),
            created_at_ms: self.now_ms,
            ..Interaction::default()
        };
        let Some(open) = self.open_call(agent, call_id) else { return };
        (interaction.tool_call_id, interaction.kind) = (open.call.id.clone(), Some(kind(open)));
        open.interactions.push((request_id, interaction.clone()));
        self.record(agent, Kind::InteractionOpened(Box::new(interaction)));
    }

    fn settle(&mut self, agent: usize, interaction: Interaction, state: InteractionState) {
        let settled = Interaction { state: state.into(), settled_at_ms: Some(self.now_ms), ..interaction };
        self.record(agent, Kind::InteractionSettled(Box::new(settled)));
    }
}

/// The answers are recorded only in the tool's output, as `{"answers": {question: words}}`.
fn answers(questions: &[Question], output: &Input) -> Option<QuestionResponse> {
    let Input::Text(json) = output else { return None };
    let output: Value = serde_json::from_str(json).ok()?;
    let answers = questions.iter().filter_map(|question| {
        let words = output["answers"][&question.text].as_str()?;
        let chosen = question.options.iter().find(|option| option.label == words);
        Some(Answer {
            question_id: question.id.clone(),
            option_ids: chosen.map(|option| option.id.clone()).into_iter().collect(),
            text: chosen.is_none().then(|| words.to_owned()),
            multiple: question.multi_select,
        })
    });
    Some(QuestionResponse { answers: answers.collect(), ..Default::default() })
        .filter(|given| !given.answers.is_empty())
}

fn todos(block: &DisplayBlock) -> Option<Vec<Todo>> {
    let DisplayBlock::Todo { items } = block else { return None };
    let todos = items.iter().map(|item| {
        let status = match item.status {
            record::TodoStatus::Pending => TodoStatus::Pending,
            record::TodoStatus::InProgress => TodoStatus::InProgress,
            record::TodoStatus::Done => TodoStatus::Done,
        };
        Todo { title: item.title.clone(), status: status.into() }
    });
    Some(todos.collect())
}
