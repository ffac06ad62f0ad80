//! Approvals, questions and answers.

use myelin_proto::{self as proto, interaction::Kind};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Display, Time, non_empty};

const DAY_MS: i64 = 24 * 60 * 60 * 1000;

#[derive(Debug, Clone, Serialize, ToSchema)]
pub(crate) struct ApprovalItem<'a> {
    pub approval_id: &'a str,
    pub session_id: &'a str,
    pub turn_id: u32,
    pub tool_call_id: &'a str,
    pub tool_name: &'a str,
    pub action: &'a str,
    pub tool_input_display: Display<'a>,
    pub created_at: Time,
    /// A day after `created_at`, as the protocol has it. The approval can still be answered later.
    pub expires_at: Time,
}

impl<'a> ApprovalItem<'a> {
    pub(crate) fn new(session_id: &'a str, interaction: &'a proto::Interaction) -> Option<Self> {
        let Some(Kind::Approval(approval)) = &interaction.kind else { return None };
        let plan = approval.plan.as_ref();
        let action = plan.map_or("", |plan| &plan.action);
        Some(Self {
            approval_id: &interaction.id,
            session_id,
            turn_id: interaction.turn,
            tool_call_id: &interaction.tool_call_id,
            tool_name: &approval.tool_name,
            action,
            tool_input_display: plan
                .and_then(Display::of)
                .unwrap_or(Display::Generic { summary: action, detail: None }),
            created_at: Time(interaction.created_at_ms),
            expires_at: Time(interaction.created_at_ms.saturating_add(DAY_MS)),
        })
    }
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub(crate) struct QuestionItem<'a> {
    pub question_id: &'a str,
    pub session_id: &'a str,
    pub turn_id: u32,
    pub tool_call_id: &'a str,
    pub questions: Vec<Question<'a>>,
    pub created_at: Time,
}

impl<'a> QuestionItem<'a> {
    pub(crate) fn new(session_id: &'a str, interaction: &'a proto::Interaction) -> Option<Self> {
        let Some(Kind::Questionnaire(questionnaire)) = &interaction.kind else { return None };
        Some(Self {
            question_id: &interaction.id,
            session_id,
            turn_id: interaction.turn,
            tool_call_id: &interaction.tool_call_id,
            questions: questionnaire.questions.iter().map(Question::from).collect(),
            created_at: Time(interaction.created_at_ms),
        })
    }
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub(crate) struct Question<'a> {
    id: &'a str,
    question: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    header: Option<&'a str>,
    options: Vec<QuestionOption<'a>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    multi_select: bool,
    allow_other: bool,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
struct QuestionOption<'a> {
    id: &'a str,
    label: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
}

impl<'a> From<&'a proto::Question> for Question<'a> {
    fn from(question: &'a proto::Question) -> Self {
        let options = question.options.iter().map(|option| QuestionOption {
            id: &option.id,
            label: &option.label,
            description: non_empty(&option.description),
        });
        Self {
            id: &question.id,
            question: &question.text,
            header: non_empty(&question.header),
            options: options.collect(),
            multi_select: question.multi_select,
            allow_other: true,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Answer {
    Single { option_id: String },
    Multi { option_ids: Vec<String> },
    Other { text: String },
    MultiWithOther { option_ids: Vec<String>, other_text: String },
    Skipped,
}

impl Answer {
    pub(crate) fn into_proto(self, question_id: String) -> proto::Answer {
        let (option_ids, text, multiple) = match self {
            Self::Single { option_id } => (vec![option_id], None, false),
            Self::Multi { option_ids } => (option_ids, None, true),
            Self::Other { text } => (Vec::new(), Some(text), false),
            Self::MultiWithOther { option_ids, other_text } => (option_ids, Some(other_text), true),
            Self::Skipped => (Vec::new(), None, false),
        };
        proto::Answer { question_id, option_ids, text, multiple }
    }
}

impl From<&proto::Answer> for Answer {
    fn from(answer: &proto::Answer) -> Self {
        match (answer.option_ids.as_slice(), answer.text.clone(), answer.multiple) {
            ([], None, _) => Self::Skipped,
            ([], Some(text), false) => Self::Other { text },
            ([only], None, false) => Self::Single { option_id: only.clone() },
            (ids, None, _) => Self::Multi { option_ids: ids.to_vec() },
            (ids, Some(other_text), _) => Self::MultiWithOther { option_ids: ids.to_vec(), other_text },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_answer_comes_back_from_the_engine_unchanged() {
        let one = || vec!["opt_0_1".to_owned()];
        for answer in [
            Answer::Single { option_id: "opt_0_1".into() },
            Answer::Multi { option_ids: one() },
            Answer::Other { text: "teal".into() },
            Answer::MultiWithOther { option_ids: one(), other_text: "teal".into() },
            Answer::MultiWithOther { option_ids: Vec::new(), other_text: "teal".into() },
            Answer::Skipped,
        ] {
            assert_eq!(Answer::from(&answer.clone().into_proto("q_0".into())), answer);
        }
    }
}
