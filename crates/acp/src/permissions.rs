//! Approvals and questions, both put to the editor as permission requests.

use std::path::PathBuf;

use agent_client_protocol::is_incoming_transport_closed;
use agent_client_protocol::v1::schema::{
    self as acp, PermissionOption, PermissionOptionKind, RequestPermissionOutcome, ToolCallContent,
    ToolCallUpdateFields,
};
use myelin_proto::tool_display::Kind;
use myelin_proto::{
    Answer, Approval, ApprovalResponse, Decision, Interaction, MAIN_AGENT, Question, QuestionResponse,
    interaction,
};

use crate::{Editor, calls};

/// A larger file is not read to show what a write would replace.
const LARGEST_PREVIEW_BYTES: u64 = 4 << 20;

pub(crate) enum Reply {
    Approval(ApprovalResponse),
    /// `None` dismisses the questions.
    Answers(Option<QuestionResponse>),
    /// The editor's user stopped the main agent's turn instead.
    Cancelled,
}

/// Puts one interaction to the editor. Dropping the future of [`Self::ask`] withdraws the request.
pub(crate) struct Asker {
    pub(crate) editor: Editor,
    pub(crate) session_id: String,
    pub(crate) cwd: PathBuf,
    pub(crate) interaction: Interaction,
    /// The call adds to a file instead of replacing it.
    pub(crate) appends: bool,
}

impl Asker {
    /// A subagent may outlive the turn that the user stopped, so its request is declined instead.
    pub(crate) async fn ask(self) -> Reply {
        let of_subagent = self.interaction.agent_id != MAIN_AGENT;
        let reply = match &self.interaction.kind {
            Some(interaction::Kind::Approval(approval)) => {
                let declined =
                    ApprovalResponse { decision: Decision::Cancelled.into(), ..Default::default() };
                self.approval(approval).await.or(of_subagent.then_some(declined)).map(Reply::Approval)
            }
            Some(interaction::Kind::Questionnaire(form)) => {
                self.answers(&form.questions).await.or(of_subagent.then_some(None)).map(Reply::Answers)
            }
            None => None,
        };
        reply.unwrap_or(Reply::Cancelled)
    }

    async fn approval(&self, approval: &Approval) -> Option<ApprovalResponse> {
        let allow = ApprovalResponse { decision: Decision::Approved.into(), ..ApprovalResponse::default() };
        let once = |id: String, name: &str| PermissionOption::new(id, name, PermissionOptionKind::AllowOnce);
        let mut options = vec![(once("approve_once".into(), "Allow"), allow.clone())];
        match calls::display(approval.plan.as_ref()) {
            Some(Kind::PlanReview(review)) => {
                options.extend(review.options.iter().enumerate().map(|(at, option)| {
                    let response =
                        ApprovalResponse { selected_label: Some(option.label.clone()), ..allow.clone() };
                    (once(format!("plan_{at}"), &option.label), response)
                }));
            }
            _ => options.push((
                PermissionOption::new(
                    "approve_always",
                    "Allow for this session",
                    PermissionOptionKind::AllowAlways,
                ),
                ApprovalResponse { for_session: true, ..allow },
            )),
        }
        let heading = calls::heading(&approval.tool_name, approval.plan.as_ref(), &self.cwd);
        let reject = ApprovalResponse { decision: Decision::Rejected.into(), ..ApprovalResponse::default() };
        self.choose(heading.content(self.preview(approval).await), options, "Reject", reject).await
    }

    async fn preview(&self, approval: &Approval) -> Option<Vec<ToolCallContent>> {
        let plan = approval.plan.as_ref();
        let content = match calls::display(plan)? {
            Kind::Command(run) => calls::fenced(&run.command).into(),
            Kind::External(call) => calls::fenced(&call.input_json).into(),
            Kind::Fetch(fetch) => calls::fenced(&fetch.url).into(),
            Kind::PlanReview(review) => review.plan.as_str().into(),
            Kind::Write(_) => {
                let mut diff = calls::intended_diff(plan, &self.cwd)?;
                let file = tokio::fs::metadata(&diff.path).await;
                if file.is_ok_and(|file| file.is_file() && file.len() <= LARGEST_PREVIEW_BYTES) {
                    diff.old_text = tokio::fs::read_to_string(&diff.path).await.ok();
                }
                if self.appends {
                    diff.new_text.insert_str(0, diff.old_text.as_deref().unwrap_or_default());
                }
                diff.into()
            }
            _ => calls::intended_diff(plan, &self.cwd)?.into(),
        };
        Some(vec![content])
    }

    /// A permission request has one answer, so each question is a request and takes one option.
    async fn answers(&self, questions: &[Question]) -> Option<Option<QuestionResponse>> {
        let mut answers = Vec::new();
        for question in questions {
            let options = question.options.iter().map(|option| {
                let offer =
                    PermissionOption::new(option.id.clone(), &option.label, PermissionOptionKind::AllowOnce);
                (offer, Some(option.id.clone()))
            });
            let explained = question.options.iter().filter(|option| !option.description.is_empty());
            let notes = explained.map(|option| format!("{}: {}", option.label, option.description).into());
            let fields =
                ToolCallUpdateFields::new().title(question.text.as_str()).content(notes.collect::<Vec<_>>());
            if let Some(option_id) = self.choose(fields, options.collect(), "Skip", None).await? {
                let (question_id, multiple) = (question.id.clone(), question.multi_select);
                answers.push(Answer { question_id, option_ids: vec![option_id], multiple, text: None });
            }
        }
        Some((!answers.is_empty()).then(|| QuestionResponse { answers, ..QuestionResponse::default() }))
    }

    /// An error, or an option that was not offered, counts as the refusal. `None` if the turn was cancelled.
    async fn choose<T>(
        &self,
        fields: ToolCallUpdateFields,
        options: Vec<(PermissionOption, T)>,
        refusal_name: &str,
        refusal: T,
    ) -> Option<T> {
        let Interaction { agent_id, turn, tool_call_id, .. } = &self.interaction;
        let call = acp::ToolCallUpdate::new(calls::id(agent_id, *turn, tool_call_id), fields);
        let refuse = PermissionOption::new("reject", refusal_name, PermissionOptionKind::RejectOnce);
        let offers = options.iter().map(|(offer, _)| offer.clone()).chain([refuse]).collect();
        let request = acp::RequestPermissionRequest::new(self.session_id.clone(), call, offers);
        let chosen = match self.editor.send_request(request).block_task().await.map(|answer| answer.outcome) {
            Ok(RequestPermissionOutcome::Selected(selected)) => Some(selected.option_id),
            Ok(RequestPermissionOutcome::Cancelled) => return None,
            // An editor that leaves has given no answer, and another client still may.
            Err(error) if self.editor.is_incoming_closed() || is_incoming_transport_closed(&error) => {
                std::future::pending().await
            }
            Ok(_) | Err(_) => None,
        };
        let picked = options.into_iter().find(|(offer, _)| Some(&offer.option_id) == chosen.as_ref());
        Some(picked.map_or(refusal, |(_, value)| value))
    }
}
