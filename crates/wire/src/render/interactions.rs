//! Approvals and questions as requests. Wire asks about a plan with a question, and records no approvals.

use myelin_proto::tool_display::{Kind, PlanReview};
use myelin_proto::{Approval, Interaction, InteractionState, ToolRisk, interaction};

use super::{Renderer, display};
use crate::record::{
    ApprovalRequest, ApprovalResponse, Message, Question, QuestionOption, QuestionRequest, Verdict,
};

pub(crate) const APPROVE: &str = "Approve";
pub(crate) const REJECT: &str = "Reject";
pub(crate) const REJECT_AND_EXIT: &str = "Reject and Exit";

fn approval(interaction: &Interaction) -> Option<&Approval> {
    match &interaction.kind {
        Some(interaction::Kind::Approval(approval)) => Some(approval),
        _ => None,
    }
}

pub(crate) fn plan_review(interaction: &Interaction) -> Option<&PlanReview> {
    match display::shown(approval(interaction)?.plan.as_ref()?)? {
        Kind::PlanReview(review) => Some(review),
        _ => None,
    }
}

pub(super) fn recorded(opened: &Interaction) -> Vec<Message> {
    let plan = plan_review(opened)
        .map(|review| Message::PlanDisplay { content: review.plan.clone(), file_path: review.path.clone() });
    plan.into_iter().chain(question_request(opened)).collect()
}

/// `None` for an ordinary approval.
pub(crate) fn question_request(opened: &Interaction) -> Option<Message> {
    let questions = match opened.kind.as_ref()? {
        interaction::Kind::Approval(_) => vec![plan_question(plan_review(opened)?)],
        interaction::Kind::Questionnaire(asked) => asked.questions.iter().map(question).collect(),
    };
    let (id, tool_call_id) = (opened.id.clone(), opened.tool_call_id.clone());
    Some(Message::QuestionRequest(QuestionRequest { id, tool_call_id, questions }))
}

fn option(label: &str, description: &str) -> QuestionOption {
    QuestionOption { label: label.to_owned(), description: description.to_owned() }
}

fn question(asked: &myelin_proto::Question) -> Question {
    Question {
        question: asked.text.clone(),
        header: asked.header.clone(),
        options: asked.options.iter().map(|offered| option(&offered.label, &offered.description)).collect(),
        multi_select: asked.multi_select,
        ..Question::default()
    }
}

fn plan_question(review: &PlanReview) -> Question {
    let mut options: Vec<_> = review.options.iter().map(|way| option(&way.label, &way.description)).collect();
    if options.is_empty() {
        options.push(option(APPROVE, "Leave plan mode and carry the plan out"));
    }
    options.push(option(REJECT, "Stop here, and stay in plan mode"));
    // A question can have four options.
    options.extend((options.len() < 4).then(|| option(REJECT_AND_EXIT, "Stop here, and leave plan mode")));
    Question {
        question: "Go ahead with this plan?".into(),
        header: "Plan".into(),
        options,
        other_label: "Revise".into(),
        other_description: "Say what should change".into(),
        ..Question::default()
    }
}

/// `None` for what was asked as a question.
pub(crate) fn approval_response(settled: &Interaction) -> Option<Message> {
    let given =
        approval(settled).filter(|_| plan_review(settled).is_none())?.response.clone().unwrap_or_default();
    let response = match settled.state() {
        InteractionState::Approved if given.for_session => Verdict::ApproveForSession,
        InteractionState::Approved => Verdict::Approve,
        _ => Verdict::Reject,
    };
    let (request_id, feedback) = (settled.id.clone(), given.feedback.unwrap_or_default());
    Some(Message::ApprovalResponse(ApprovalResponse { request_id, response, feedback }))
}

impl Renderer {
    /// `read` gives the text of a file as it now is.
    pub(crate) fn approval_request(
        &self,
        opened: &Interaction,
        read: impl FnOnce(&str) -> Option<String>,
    ) -> Option<Message> {
        let (approval, agent) = (approval(opened)?, self.agents.get(&opened.agent_id)?);
        let plan = approval.plan.as_ref()?;
        let (action, current) = match display::shown(plan) {
            Some(Kind::Command(_)) => ("run command".into(), None),
            Some(Kind::Write(write)) => ("edit file".into(), read(&write.path)),
            Some(Kind::Edit(edit)) => ("edit file".into(), read(&edit.path)),
            Some(Kind::External(_)) if plan.risk() == ToolRisk::Command => {
                (format!("mcp:{}", approval.tool_name), None)
            }
            _ => (format!("use {}", approval.tool_name), None),
        };
        let background = agent.task.as_ref().filter(|task| task.detached);
        let child = agent.task.as_ref().and_then(|task| task.subagent());
        Some(Message::ApprovalRequest(ApprovalRequest {
            id: opened.id.clone(),
            tool_call_id: opened.tool_call_id.clone(),
            sender: approval.tool_name.clone(),
            action,
            description: plan.action.clone(),
            source_kind: Some(
                if background.is_some() { "background_agent" } else { "foreground_turn" }.into(),
            ),
            source_id: background.map(|task| &*task.id).or(self.running_prompt()).map(str::to_owned),
            agent_id: child.map(|child| child.agent_id.clone()),
            subagent_type: child.map(|child| child.profile.clone()),
            source_description: agent.task.as_ref().map(|task| task.description.clone()),
            display: display::preview(plan, agent.appends.contains(&opened.tool_call_id), current.as_deref()),
        }))
    }
}
