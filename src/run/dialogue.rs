//! One approval or questionnaire, as prompts to show and lines to understand.

use myelin_proto::interaction::Kind;
use myelin_proto::tool_display::{self, PlanReview};
use myelin_proto::{Answer, ApprovalResponse, Decision, Interaction, Question, QuestionResponse};

use crate::report::Report;

pub(super) struct Dialogue {
    pub(super) interaction: Interaction,
    /// To a questionnaire's first questions.
    answers: Vec<Answer>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Progress {
    NotUnderstood,
    NextQuestion,
    Done(Response),
}

#[derive(Debug, PartialEq)]
pub(super) enum Response {
    Approval(ApprovalResponse),
    /// `None` dismisses the questions.
    Answers(Option<QuestionResponse>),
}

impl Dialogue {
    pub(super) fn new(interaction: Interaction) -> Self {
        Self { interaction, answers: Vec::new() }
    }

    /// What is being asked now.
    pub(super) fn subject(&self) -> Option<Report> {
        let (agent, id) = (self.interaction.agent_id.clone(), self.interaction.id.clone());
        if let Some(Kind::Approval(approval)) = &self.interaction.kind {
            let (tool, plan) = (approval.tool_name.clone(), approval.plan.clone().unwrap_or_default());
            return Some(Report::Approval { agent, id, tool, plan });
        }
        Some(Report::Question { agent, id, question: self.question()?.clone() })
    }

    pub(super) fn prompt(&self) -> &'static str {
        match self.question() {
            None if self.review().is_some_and(|review| !review.options.is_empty()) => {
                "Go ahead? [y]es, an option's number, or [n]o and what to change: "
            }
            None if self.review().is_some() => "Go ahead? [y]es, or [n]o and what to change: ",
            None => "Allow? [y]es, [a]lways, or [n]o and what to do instead: ",
            Some(question) if question.multi_select => "Numbers, your own words, or - to skip: ",
            Some(_) => "A number, your own words, or - to skip: ",
        }
    }

    pub(super) fn take(&mut self, line: &str) -> Progress {
        let Some(question) = self.question() else {
            let response = self.review().map_or_else(|| decision(line), |review| verdict(review, line));
            return response.map_or(Progress::NotUnderstood, |it| Progress::Done(Response::Approval(it)));
        };
        let Some(answer) = answer(question, line) else { return Progress::NotUnderstood };
        self.answers.push(answer);
        match self.question() {
            Some(_) => Progress::NextQuestion,
            None => Progress::Done(self.without_more_input()),
        }
    }

    /// Rejects an approval, and sends a questionnaire the answers that it has so far.
    pub(super) fn without_more_input(&self) -> Response {
        if let Some(Kind::Approval(_)) = self.interaction.kind {
            return Response::Approval(rejection("Nobody is there to approve this."));
        }
        let said_something = |answer: &Answer| answer.text.is_some() || !answer.option_ids.is_empty();
        let response = QuestionResponse { answers: self.answers.clone(), ..QuestionResponse::default() };
        Response::Answers(self.answers.iter().any(said_something).then_some(response))
    }

    /// The plan, if that is what is to be approved.
    pub(super) fn review(&self) -> Option<&PlanReview> {
        let Some(Kind::Approval(approval)) = &self.interaction.kind else { return None };
        match approval.plan.as_ref()?.display.as_ref()?.kind.as_ref()? {
            tool_display::Kind::PlanReview(review) => Some(review),
            _ => None,
        }
    }

    fn question(&self) -> Option<&Question> {
        match &self.interaction.kind {
            Some(Kind::Questionnaire(form)) => form.questions.get(self.answers.len()),
            _ => None,
        }
    }
}

/// A yes with anything after it is not understood: "yes, but only..." must not approve.
fn decision(line: &str) -> Option<ApprovalResponse> {
    let is_separator = |character: char| character.is_whitespace() || matches!(character, ',' | ':');
    let (word, rest) = line.split_once(is_separator).unwrap_or((line, ""));
    let approval = |for_session| ApprovalResponse {
        decision: Decision::Approved.into(),
        for_session,
        ..ApprovalResponse::default()
    };
    match (word.to_ascii_lowercase().as_str(), rest.trim()) {
        ("y" | "yes", "") => Some(approval(false)),
        ("a" | "always", "") => Some(approval(true)),
        ("n" | "no", feedback) => Some(rejection(feedback)),
        _ => None,
    }
}

/// Choosing one of a plan's options approves it. Each plan is reviewed by itself, so there is no "always".
fn verdict(review: &PlanReview, line: &str) -> Option<ApprovalResponse> {
    let Ok(number) = line.parse::<usize>() else {
        return decision(line).filter(|response| !response.for_session);
    };
    let selected_label = Some(review.options.get(number.checked_sub(1)?)?.label.clone());
    Some(ApprovalResponse {
        decision: Decision::Approved.into(),
        selected_label,
        ..ApprovalResponse::default()
    })
}

fn rejection(feedback: &str) -> ApprovalResponse {
    let feedback = (!feedback.is_empty()).then(|| feedback.to_owned());
    ApprovalResponse { decision: Decision::Rejected.into(), feedback, ..ApprovalResponse::default() }
}

fn answer(question: &Question, line: &str) -> Option<Answer> {
    let skipped = Answer { question_id: question.id.clone(), ..Answer::default() };
    let chosen: Option<Vec<String>> = line
        .split([',', ' '])
        .filter(|word| !word.is_empty())
        .map(|word| Some(question.options.get(word.parse::<usize>().ok()?.checked_sub(1)?)?.id.clone()))
        .collect();
    match chosen {
        _ if line == "-" => Some(skipped),
        // A number that is no option's may well be the answer itself, such as a port.
        None => Some(Answer { text: Some(line.to_owned()), multiple: question.multi_select, ..skipped }),
        Some(mut option_ids) => {
            option_ids.sort();
            option_ids.dedup();
            let fits = option_ids.len() == 1 || (option_ids.len() > 1 && question.multi_select);
            fits.then_some(Answer { option_ids, multiple: question.multi_select, ..skipped })
        }
    }
}

#[cfg(test)]
mod tests {
    use myelin_proto::{Questionnaire, question};

    use super::*;

    fn questionnaire() -> Dialogue {
        let options = ["a", "b"].map(|id| question::Option { id: id.into(), ..Default::default() }).to_vec();
        let question =
            |multi_select| Question { options: options.clone(), multi_select, ..Question::default() };
        let form = Questionnaire { questions: [false, true, false].map(question).to_vec(), response: None };
        Dialogue::new(Interaction { kind: Some(Kind::Questionnaire(form)), ..Interaction::default() })
    }

    #[test]
    fn only_a_plain_yes_approves() {
        let read = |line| decision(line).map(|it| (it.decision(), it.for_session, it.feedback));
        assert_eq!(read("Y"), Some((Decision::Approved, false, None)));
        assert_eq!(read("always"), Some((Decision::Approved, true, None)));
        assert_eq!(read("n"), Some((Decision::Rejected, false, None)));
        assert_eq!(read("no, use make"), Some((Decision::Rejected, false, Some("use make".into()))));
        for line in ["", "yes but not that file", "a different one", "nope"] {
            assert_eq!(read(line), None, "{line}");
        }
    }

    #[test]
    fn a_plan_is_approved_by_a_yes_or_by_one_of_its_options() {
        let option = tool_display::plan_review::Option { label: "Small".into(), ..Default::default() };
        let review = PlanReview { options: vec![option], ..PlanReview::default() };
        let read = |line| verdict(&review, line).map(|it| (it.decision(), it.selected_label));
        assert_eq!(read("y"), Some((Decision::Approved, None)));
        assert_eq!(read("1"), Some((Decision::Approved, Some("Small".into()))));
        assert_eq!(read("no, shorter"), Some((Decision::Rejected, None)));
        assert_eq!(["0", "2", "a"].map(read), [None, None, None]);
    }

    #[test]
    fn questions_take_numbers_or_words_in_turn() {
        let mut dialogue = questionnaire();
        assert_eq!(dialogue.take(""), Progress::NotUnderstood);
        assert_eq!(dialogue.take("1 2"), Progress::NotUnderstood);
        assert_eq!(dialogue.take("2"), Progress::NextQuestion);
        assert_eq!(dialogue.take("2, 1"), Progress::NextQuestion);
        let Progress::Done(Response::Answers(Some(response))) = dialogue.take("8080") else { panic!() };
        let answers: Vec<_> =
            response.answers.into_iter().map(|it| (it.option_ids.concat(), it.text)).collect();
        assert_eq!(answers, [("b".into(), None), ("ab".into(), None), (String::new(), Some("8080".into()))]);
    }

    #[test]
    fn questions_without_any_answer_are_dismissed() {
        let mut dialogue = questionnaire();
        assert_eq!(dialogue.take("-"), Progress::NextQuestion);
        assert_eq!(dialogue.without_more_input(), Response::Answers(None));
    }
}
