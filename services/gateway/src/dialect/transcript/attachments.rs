//! What a transcript lists of the files that came with prompts.
//!
//! No operation removes an attachment, so they are derived from prompts, which outlast an undo as well.

use std::collections::HashMap;

use myelin_proto::{self as proto, attachment};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{dialect::ids::Id, model::non_empty};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = transcript::Attachment)]
pub(crate) struct Attachment {
    attachment_id: String,
    media_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Source>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schema(as = transcript::AttachmentSource)]
enum Source {
    Url {
        url: String,
    },
    #[serde(rename_all = "camelCase")]
    SessionMedia {
        file_id: String,
    },
    /// Clients offer to open a file only if it is named as an upload. The session's copy has the same id.
    #[serde(rename_all = "camelCase")]
    File {
        file_id: String,
    },
}

/// The ids of some content's attachments. The owner is the turn that it began, or else the steered prompt.
pub(super) fn ids(owner: impl std::fmt::Display, content: &[proto::ContentPart]) -> Vec<String> {
    proto::ContentPart::attachments(content)
        .zip(1..)
        .map(|(_, number)| format!("{owner}.att{number}"))
        .collect()
}

impl Attachment {
    fn new(attachment_id: String, attachment: &proto::Attachment) -> Self {
        let source = match &attachment.source {
            Some(attachment::Source::Url(url)) => Some(Source::Url { url: url.clone() }),
            _ if attachment.kind() == proto::AttachmentKind::File => {
                attachment.file_id().map(|id| Source::File { file_id: id.to_owned() })
            }
            _ => attachment.file_id().map(|id| Source::SessionMedia { file_id: id.to_owned() }),
        };
        let family = match attachment.kind() {
            proto::AttachmentKind::Image => "image/*",
            proto::AttachmentKind::Video => "video/*",
            proto::AttachmentKind::File | proto::AttachmentKind::Unspecified => "application/octet-stream",
        };
        Self {
            attachment_id,
            media_type: non_empty(&attachment.media_type).unwrap_or(family).to_owned(),
            name: non_empty(&attachment.name).map(str::to_owned),
            size: attachment.file_id().map(|_| attachment.size),
            source,
        }
    }

    fn named(ids: Vec<String>, content: &[proto::ContentPart]) -> impl Iterator<Item = Self> {
        ids.into_iter().zip(proto::ContentPart::attachments(content)).map(|(id, file)| Self::new(id, file))
    }

    pub(crate) fn of_turn(turn: &proto::Turn) -> impl Iterator<Item = Self> {
        Self::named(ids(Id::Turn(turn.number), &turn.input), &turn.input)
    }

    /// None until a turn has read the prompt.
    pub(super) fn of_prompt(prompt: &proto::Prompt) -> impl Iterator<Item = Self> {
        let ids = match prompt.turn {
            Some(_) if prompt.steered => ids(&prompt.id, &prompt.content),
            Some(turn) => ids(Id::Turn(turn), &prompt.content),
            None => Vec::new(),
        };
        Self::named(ids, &prompt.content)
    }

    /// Where a turn's number was used again, the later attachment replaces the earlier, as an upsert does.
    pub(super) fn of_prompts(prompts: &[proto::Prompt]) -> Vec<Self> {
        let (mut list, mut places) = (Vec::new(), HashMap::new());
        for attachment in prompts.iter().flat_map(Self::of_prompt) {
            let place = *places.entry(attachment.attachment_id.clone()).or_insert(list.len());
            match list.get_mut(place) {
                Some(earlier) => *earlier = attachment,
                None => list.push(attachment),
            }
        }
        list
    }
}
