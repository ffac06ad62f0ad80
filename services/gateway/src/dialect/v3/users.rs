//! The `user` messages: prompts, and the input that tasks and hooks give the model.

use std::{borrow::Cow, slice};

use myelin_proto::{self as proto, ContentPart, attachment, content_part};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Author, Body, Message};
use crate::{
    dialect::{ids::Id, tasks::Headline},
    model::non_empty,
};

#[derive(Serialize, ToSchema)]
#[schema(as = v3::User)]
pub(crate) struct User<'a> {
    message_id: Id<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn_id: Option<Id<'a>>,
    /// `unread`, then `read` once it is in a turn.
    status: &'static str,
    text: Vec<Part<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    skill_activations: Vec<SkillActivation<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<UserOrigin<'a>>,
    /// It was taken out of the queue, and will stay unread.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    aborted: bool,
    /// A hook refused it, and it will stay unread.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    blocked: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    from_hook: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    submitted_by: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::Part)]
struct Part<'a> {
    /// `text`, `image` or `video`. Any other file is `text`.
    #[serde(rename = "type")]
    kind: &'static str,
    /// For an attachment, its name.
    text: Cow<'a, str>,
    meta: PartMeta<'a>,
}

/// Empty but for an attachment.
#[derive(Default, Serialize, ToSchema)]
#[schema(as = v3::PartMeta)]
struct PartMeta<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    media_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::SkillActivation)]
struct SkillActivation<'a> {
    skill_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    skill_args: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schema(as = v3::UserOrigin)]
enum UserOrigin<'a> {
    Task {
        task_id: &'a str,
        #[serde(flatten)]
        headline: Headline<'a>,
    },
}

impl<'a> Part<'a> {
    fn new(part: &'a ContentPart) -> Option<Self> {
        let plain = |text| Self { kind: "text", text, meta: PartMeta::default() };
        Some(match part.kind.as_ref()? {
            content_part::Kind::Text(text) => plain(text.into()),
            content_part::Kind::Skill(_) => plain(ContentPart::join_text(slice::from_ref(part)).into()),
            content_part::Kind::Attachment(file) => {
                let kind = match file.kind() {
                    proto::AttachmentKind::Image => "image",
                    proto::AttachmentKind::Video => "video",
                    proto::AttachmentKind::File | proto::AttachmentKind::Unspecified => "text",
                };
                let url = match &file.source {
                    Some(attachment::Source::Url(url)) => Some(url.as_str()),
                    _ => None,
                };
                let meta = PartMeta { media_type: non_empty(&file.media_type), file_id: file.file_id(), url };
                Self { kind, text: file.name.as_str().into(), meta }
            }
        })
    }
}

impl<'a> User<'a> {
    fn new(
        message_id: Id<'a>,
        turn: Option<u32>,
        content: &'a [ContentPart],
        notice: Option<&'a proto::TaskNotice>,
    ) -> Self {
        let activation = |skill: &'a proto::SkillUse| SkillActivation {
            skill_name: &skill.name,
            skill_args: non_empty(&skill.arguments),
        };
        Self {
            message_id,
            turn_id: turn.map(Id::Turn),
            status: if turn.is_some() { "read" } else { "unread" },
            text: content.iter().filter_map(Part::new).collect(),
            skill_activations: ContentPart::skills(content).map(activation).collect(),
            origin: notice
                .map(|notice| UserOrigin::Task { task_id: &notice.task_id, headline: notice.into() }),
            aborted: false,
            blocked: false,
            from_hook: false,
            submitted_by: None,
        }
    }
}

impl<'a> Author<'a> {
    pub(super) fn user(self, prompt: &'a proto::Prompt) -> Message<'a> {
        let body = User {
            aborted: never_ran(prompt) && prompt.state() == proto::PromptState::Aborted,
            blocked: prompt.state() == proto::PromptState::Blocked,
            submitted_by: prompt.submitted_by.as_deref(),
            ..User::new(Id::Prompt(&prompt.id), prompt.turn, &prompt.content, None)
        };
        self.says(prompt.created_at_ms, Body::User(body))
    }

    /// Nothing if a prompt began the turn.
    pub(super) fn turn_input(self, turn: &'a proto::Turn) -> Option<Message<'a>> {
        let notice = turn.notice.as_ref()?;
        let body = User::new(Id::TurnInput(turn.number), Some(turn.number), &turn.input, Some(notice));
        Some(self.says(turn.started_at_ms, Body::User(body)))
    }

    /// Nothing for a steered prompt, which has its own message.
    pub(super) fn step_input(self, turn: u32, step: u32, input: &'a proto::Input) -> Option<Message<'a>> {
        input.prompt_id.is_none().then(|| {
            let id = Id::StepInput(turn, step, input.number);
            let body = User {
                from_hook: input.origin() == proto::Origin::Hook,
                ..User::new(id, Some(turn), &input.content, input.notice.as_ref())
            };
            self.says(input.at_ms, Body::User(body))
        })
    }
}

/// Whether the prompt was blocked, or aborted while it was queued.
pub(super) fn never_ran(prompt: &proto::Prompt) -> bool {
    prompt.turn.is_none() && prompt.finished_at_ms.is_some()
}
