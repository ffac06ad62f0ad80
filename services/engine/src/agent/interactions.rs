//! Approvals and questions: asking a person, and acting on the answer.

use myelin_proto::{
    ApiError, Approval, ApprovalResponse, Decision, ErrorReason, Interaction, InteractionState, MAIN_AGENT,
    PermissionMode, Question, QuestionResponse, Questionnaire, ToolCall, ToolRisk, event::Kind, interaction,
    question,
};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::{Core, ToolResult};
use crate::limits;

impl Core {
    pub(super) fn request_approval(&mut self, agent_id: &str, call: &ToolCall) {
        let approval = Approval { tool_name: call.name.clone(), plan: call.plan.clone(), response: None };
        self.open_interaction(agent_id, &call.id, "approval", interaction::Kind::Approval(approval));
    }

    /// Gives the call's output if there is nobody to ask.
    pub(super) fn ask(
        &mut self,
        agent_id: &str,
        call_id: &str,
        asked: Vec<myelin_tools::Question>,
    ) -> Option<String> {
        if self.permission_mode(agent_id) == PermissionMode::Auto {
            return Some(unanswered("Nobody is there to answer. Decide yourself."));
        }
        let questions = asked.into_iter().enumerate().map(|(i, asked)| {
            let options = asked.options.into_iter().enumerate().map(|(j, option)| question::Option {
                id: format!("opt_{i}_{j}"),
                label: option.label,
                description: option.description,
            });
            let (text, header, multi_select) = (asked.question, asked.header, asked.multi_select);
            Question { id: format!("q_{i}"), text, header, options: options.collect(), multi_select }
        });
        let questionnaire = Questionnaire { questions: questions.collect(), response: None };
        self.open_interaction(agent_id, call_id, "question", interaction::Kind::Questionnaire(questionnaire));
        None
    }

    fn open_interaction(&mut self, agent_id: &str, call_id: &str, prefix: &str, kind: interaction::Kind) {
        let interaction = Interaction {
            id: format!("{prefix}_{}", Uuid::new_v4()),
            agent_id: agent_id.to_owned(),
            turn: self.turn_number(agent_id),
            tool_call_id: call_id.to_owned(),
            state: InteractionState::Pending.into(),
            created_at_ms: self.now_ms,
            kind: Some(kind),
            ..Interaction::default()
        };
        self.record(agent_id, Kind::InteractionOpened(Box::new(interaction)));
    }

    pub(crate) fn resolve_approval(
        &mut self,
        id: &str,
        response: ApprovalResponse,
        by: String,
    ) -> Result<Interaction, ApiError> {
        let (state, refusal) = match response.decision() {
            Decision::Unspecified => return Err(ApiError::invalid("decision", "is required")),
            Decision::Approved => (InteractionState::Approved, None),
            Decision::Rejected => {
                (InteractionState::Rejected, Some("The user rejected this call, so it did not run."))
            }
            Decision::Cancelled => {
                (InteractionState::Cancelled, Some("The user cancelled this call, so it did not run."))
            }
        };
        let feedback = response.feedback.clone().filter(|feedback| !feedback.trim().is_empty());
        limits::check_length("feedback", feedback.as_deref().unwrap_or(""), limits::ANSWER_BYTES)?;
        let mut interaction = self.pending(id);
        let Some(interaction::Kind::Approval(approval)) = &mut interaction.kind else {
            return Err(ApiError::new(ErrorReason::ApprovalNotFound, format!("there is no approval {id:?}")));
        };
        let is_plan_review = approval.plan.as_ref().is_some_and(|plan| plan.risk() == ToolRisk::PlanReview);
        let ends_turn = response.end_turn && interaction.agent_id == MAIN_AGENT;
        let choice = response.selected_label.clone();
        approval.response = Some(response);
        let settled = self.settle(interaction, state, Some(by));
        if let Some(refusal) = refusal {
            let output =
                feedback.map_or_else(|| refusal.to_owned(), |words| format!("{refusal} They said: {words}"));
            let result = ToolResult { ends_turn, ..Err(output).into() };
            self.record_result(&settled.agent_id, settled.tool_call_id.clone(), result);
        } else if is_plan_review
            && let Some(call) = self.open_call(&settled.agent_id, &settled.tool_call_id).cloned()
        {
            // Carried out here, where the choice is known.
            self.record_start(&settled.agent_id, &call);
            let output = self.exit_plan_mode(
                choice.into_iter().chain(feedback).reduce(|choice, words| format!("{choice}. {words}")),
            );
            self.finish_call(&settled.agent_id, &call.id, Ok(output));
        }
        Ok(settled)
    }

    /// With no response, the question is dismissed.
    pub(crate) fn answer_question(
        &mut self,
        id: &str,
        response: Option<QuestionResponse>,
        by: String,
    ) -> Result<Interaction, ApiError> {
        let mut interaction = self.pending(id);
        let Some(interaction::Kind::Questionnaire(questionnaire)) = &mut interaction.kind else {
            return Err(ApiError::new(ErrorReason::QuestionNotFound, format!("there is no question {id:?}")));
        };
        let (state, output) = match response {
            None => (InteractionState::Dismissed, unanswered("The user dismissed the question.")),
            Some(response) => {
                check_answers(&questionnaire.questions, &response)?;
                let note = response.note.clone();
                questionnaire.response = Some(response);
                let answers =
                    questionnaire.answers_in_words().map(|(asked, words)| (asked.to_owned(), words.into()));
                let mut output = Map::from_iter([("answers".to_owned(), Value::Object(answers.collect()))]);
                output.extend(note.map(|note| ("note".to_owned(), note.into())));
                (InteractionState::Answered, Value::Object(output).to_string())
            }
        };
        let settled = self.settle(interaction, state, Some(by));
        self.finish_call(&settled.agent_id, &settled.tool_call_id, Ok(output));
        Ok(settled)
    }

    pub(super) fn withdraw_interactions(&mut self, agent_id: &str) {
        for interaction in self.agent(agent_id).map(|agent| agent.interactions.clone()).unwrap_or_default() {
            self.settle(interaction, InteractionState::Cancelled, None);
        }
    }

    /// A blank one, of no kind, if none with this id is pending.
    fn pending(&self, id: &str) -> Interaction {
        self.timeline.state().pending_interactions().find(|open| open.id == id).cloned().unwrap_or_default()
    }

    fn settle(
        &mut self,
        mut interaction: Interaction,
        state: InteractionState,
        by: Option<String>,
    ) -> Interaction {
        if by.is_some() {
            self.note_answer(&interaction.agent_id);
        }
        interaction.set_state(state);
        interaction.settled_at_ms = Some(self.now_ms);
        interaction.settled_by = by;
        self.record(&interaction.agent_id, Kind::InteractionSettled(Box::new(interaction.clone())));
        interaction
    }
}

fn unanswered(note: &str) -> String {
    json!({"answers": {}, "note": note}).to_string()
}

fn check_answers(questions: &[Question], response: &QuestionResponse) -> Result<(), ApiError> {
    limits::check_length("note", response.note(), limits::ANSWER_BYTES)?;
    for (at, answer) in response.answers.iter().enumerate() {
        let field = format!("answers.{}", answer.question_id);
        let Some(question) = questions.iter().find(|question| question.id == answer.question_id) else {
            return Err(ApiError::invalid(field, "is not one of the questions"));
        };
        if response.answers[..at].iter().any(|earlier| earlier.question_id == answer.question_id) {
            return Err(ApiError::invalid(field, "is answered twice"));
        }
        if let Some(id) =
            answer.option_ids.iter().find(|id| question.options.iter().all(|option| option.id != **id))
        {
            return Err(ApiError::invalid(field, format!("has no option {id:?}")));
        }
        limits::check_length(&field, answer.text(), limits::ANSWER_BYTES)?;
    }
    Ok(())
}
