//! Asking the client about approvals and questions, and passing its answers on. Any other client of the
//! session may answer first.

use std::collections::HashMap;
use std::fs;

use myelin_client::{reason_of, sessions};
use myelin_proto::tool_display::PlanReview;
use myelin_proto::{
    Answer, AnswerQuestionRequest, ApprovalResponse, Decision, ErrorReason, Interaction, InteractionKind,
    Question, QuestionResponse, ResolveApprovalRequest, interaction,
};
use serde::Deserialize;
use serde_json::Value;

use super::Server;
use crate::record::Verdict;
use crate::render::{APPROVE, REJECT, REJECT_AND_EXIT, approval_response, plan_review, question_request};

const LARGEST_PREVIEW_BYTES: u64 = 4 << 20;

pub(super) struct Request {
    /// Its JSON-RPC id.
    pub(super) id: String,
    pub(super) about: About,
    pub(super) sent: bool,
}

pub(super) enum About {
    Interaction(Box<Interaction>),
    /// These two hold the number of a call on the loan.
    Tool(u64),
    Hook {
        call: u64,
        gates_prompt: bool,
    },
}

/// The default, which stands for an error or a malformed result, is a bare rejection.
#[derive(Default, Deserialize)]
struct ApprovalResult {
    response: Verdict,
    feedback: Option<String>,
}

/// The default dismisses.
#[derive(Default, Deserialize)]
struct QuestionResult {
    answers: HashMap<String, String>,
}

impl Request {
    pub(super) fn unsent(interaction: Interaction) -> Self {
        Self { id: interaction.id.clone(), about: About::Interaction(Box::new(interaction)), sent: false }
    }
}

impl Server {
    pub(super) async fn ask(&mut self, opened: Interaction) {
        let id = opened.id.clone();
        self.requests.push(Request::unsent(opened));
        self.send_requests(|request| request.id == id).await;
    }

    /// Sends those of the pending interactions that are wanted, and that the client can show.
    pub(super) async fn send_requests(&mut self, wanted: impl Fn(&Request) -> bool) {
        let (renderer, mut unanswerable) = (self.reader.renderer(), Vec::new());
        for request in self.requests.iter_mut().filter(|request| wanted(request)) {
            let About::Interaction(opened) = &request.about else { continue };
            if opened.category() == InteractionKind::Question && !self.capabilities.supports_question {
                // A turn that another client prompted is that client's to answer.
                unanswerable.extend((renderer.running_prompt() == Some("")).then(|| opened.id.clone()));
            } else if let Some(message) =
                question_request(opened).or_else(|| renderer.approval_request(opened, read))
            {
                self.output.send(&message);
                request.sent = true;
            }
        }
        for id in unanswerable {
            let dismissed = self.answer_question(id, None).await;
            self.note_failure(dismissed);
        }
    }

    pub(super) fn take_settled(&mut self, settled: &Interaction) {
        self.requests.retain(|request| request.id != settled.id);
        approval_response(settled).inspect(|message| self.output.send(message));
    }

    pub(super) async fn take_response(&mut self, id: &str, outcome: Result<Value, String>) {
        let Some(at) = self.requests.iter().position(|request| request.sent && request.id == id) else {
            return;
        };
        match self.requests.remove(at).about {
            About::Tool(call) => self.answer_tool(call, outcome).await,
            About::Hook { call, .. } => self.answer_hook(call, outcome).await,
            About::Interaction(opened) => {
                let settled = self.settle(&opened, outcome.unwrap_or_default()).await;
                // The turn is still waiting, so it must get an answer that the engine takes.
                if self.note_failure(settled) {
                    let refused = self.settle(&opened, Value::Null).await;
                    self.note_failure(refused);
                }
            }
        }
    }

    /// Says whether there was one. That someone else answered first is none.
    fn note_failure(&self, outcome: anyhow::Result<()>) -> bool {
        use ErrorReason::{AlreadySettled, ApprovalNotFound, QuestionNotFound};
        let failure = outcome.err().filter(|error| {
            !matches!(reason_of(error), Some(AlreadySettled | ApprovalNotFound | QuestionNotFound))
        });
        failure
            .inspect(|error| (self.warn)(&format!("the engine did not take an answer: {error:#}")))
            .is_some()
    }

    async fn settle(&mut self, opened: &Interaction, result: Value) -> anyhow::Result<()> {
        let answers = || QuestionResult::deserialize(&result).unwrap_or_default().answers;
        if let Some(interaction::Kind::Questionnaire(asked)) = &opened.kind {
            let given = answers();
            let answers: Vec<_> = asked
                .questions
                .iter()
                .filter_map(|question| Some(answer(question, given.get(&question.text)?)))
                .collect();
            let response = (!answers.is_empty()).then(|| QuestionResponse { answers, ..Default::default() });
            return self.answer_question(opened.id.clone(), response).await;
        }
        let Some(review) = plan_review(opened) else {
            let ApprovalResult { response, feedback } =
                ApprovalResult::deserialize(&result).unwrap_or_default();
            return self.resolve(&opened.id, decision(response, feedback)).await;
        };
        let choice = answers().into_values().next().unwrap_or_default();
        self.resolve(&opened.id, plan_decision(review, &choice)).await?;
        if choice == REJECT_AND_EXIT { self.set_plan_mode(false).await } else { Ok(()) }
    }

    async fn resolve(&mut self, id: &str, response: ApprovalResponse) -> anyhow::Result<()> {
        let (session_id, approval_id) = (self.session.id.clone(), id.to_owned());
        let request = &ResolveApprovalRequest { session_id, approval_id, response: Some(response) };
        self.engine
            .call(|link| async { sessions(link).resolve_approval(request.clone()).await })
            .await
            .map(drop)
    }

    async fn answer_question(
        &mut self,
        question_id: String,
        response: Option<QuestionResponse>,
    ) -> anyhow::Result<()> {
        let request = &AnswerQuestionRequest { session_id: self.session.id.clone(), question_id, response };
        self.engine
            .call(|link| async { sessions(link).answer_question(request.clone()).await })
            .await
            .map(drop)
    }
}

fn read(path: &str) -> Option<String> {
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= LARGEST_PREVIEW_BYTES)?;
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

fn decision(verdict: Verdict, feedback: Option<String>) -> ApprovalResponse {
    let feedback = feedback.filter(|feedback| !feedback.trim().is_empty());
    ApprovalResponse {
        decision: if verdict == Verdict::Reject { Decision::Rejected } else { Decision::Approved }.into(),
        for_session: verdict == Verdict::ApproveForSession,
        end_turn: verdict == Verdict::Reject && feedback.is_none(),
        feedback,
        selected_label: None,
    }
}

/// Free text asks for a revision.
fn plan_decision(review: &PlanReview, choice: &str) -> ApprovalResponse {
    match choice {
        REJECT | REJECT_AND_EXIT => decision(Verdict::Reject, None),
        _ if review.options.iter().any(|option| option.label == choice) => {
            ApprovalResponse { selected_label: Some(choice.to_owned()), ..decision(Verdict::Approve, None) }
        }
        APPROVE => decision(Verdict::Approve, None),
        _ => decision(Verdict::Reject, Some(choice.to_owned())),
    }
}

/// `words` is a label, labels joined by commas, or free text.
fn answer(question: &Question, words: &str) -> Answer {
    let id_of =
        |label: &str| Some(question.options.iter().find(|option| option.label == label.trim())?.id.clone());
    let several =
        || words.split(',').map(id_of).collect::<Option<Vec<_>>>().filter(|_| question.multi_select);
    let option_ids = id_of(words).map(|id| vec![id]).or_else(several).unwrap_or_default();
    let text = option_ids.is_empty().then(|| words.to_owned());
    Answer { question_id: question.id.clone(), option_ids, text, multiple: question.multi_select }
}
