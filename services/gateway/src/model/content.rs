//! The parts of a prompt or a message.

use std::{borrow::Cow, slice};

use myelin_proto::{self as proto, AttachmentKind, attachment::Source, content_part::Kind};
use serde::Serialize;
use utoipa::ToSchema;

use super::{RawJson, non_empty};

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum ContentPart<'a> {
    Text {
        text: Cow<'a, str>,
    },
    Image(Media<'a>),
    Video(Media<'a>),
    File {
        /// It can be downloaded from the session's `media` route.
        #[serde(skip_serializing_if = "Option::is_none")]
        file_id: Option<&'a str>,
        name: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        media_type: Option<&'a str>,
        size: u64,
    },
    Thinking {
        thinking: &'a str,
    },
    ToolUse {
        tool_call_id: &'a str,
        tool_name: &'a str,
        input: RawJson<'a>,
    },
    ToolResult {
        tool_call_id: &'a str,
        output: &'a str,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub(crate) struct Media<'a> {
    source: MediaSource<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum MediaSource<'a> {
    Url { url: &'a str },
    SessionMedia { file_id: &'a str },
}

impl<'a> From<&'a proto::Attachment> for ContentPart<'a> {
    fn from(attachment: &'a proto::Attachment) -> Self {
        let source = match &attachment.source {
            Some(Source::Url(url)) => MediaSource::Url { url },
            _ => MediaSource::SessionMedia { file_id: attachment.file_id().unwrap_or_default() },
        };
        let media = Media { source, name: non_empty(&attachment.name) };
        match attachment.kind() {
            AttachmentKind::Image => Self::Image(media),
            AttachmentKind::Video => Self::Video(media),
            AttachmentKind::File | AttachmentKind::Unspecified => Self::File {
                file_id: attachment.file_id(),
                name: &attachment.name,
                media_type: non_empty(&attachment.media_type),
                size: attachment.size,
            },
        }
    }
}

/// A skill is shown as the command that a person would type.
pub(crate) fn content(parts: &[proto::ContentPart]) -> Vec<ContentPart<'_>> {
    let shown = parts.iter().filter_map(|part| {
        Some(match part.kind.as_ref()? {
            Kind::Text(text) => ContentPart::Text { text: text.into() },
            Kind::Attachment(attachment) => attachment.into(),
            Kind::Skill(_) => {
                ContentPart::Text { text: proto::ContentPart::join_text(slice::from_ref(part)).into() }
            }
        })
    });
    shown.collect()
}
