//! Input and output as Wire's content parts, with stored media as `data:` URLs.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use myelin_client::SKILL_PREFIX;
use myelin_proto::attachment::Source;
use myelin_proto::event::Kind;
use myelin_proto::{Attachment, AttachmentKind, Event, PromptState, ToolFinished, content_part};

use crate::record::{ContentPart, Input, MediaUrl};

/// The contents of a session's files, by id.
#[derive(Default)]
pub struct Files(pub HashMap<String, Vec<u8>>);

impl Files {
    /// The ids of the files that the rendering of an event shows.
    pub fn needed_by(event: &Event) -> Vec<&str> {
        let parts = match &event.kind {
            Some(Kind::TurnStarted(started)) => Some(&started.input),
            Some(Kind::InputAdded(added)) => added.input.as_ref().map(|input| &input.content),
            Some(Kind::PromptSubmitted(submitted)) => {
                let blocked =
                    submitted.prompt.as_ref().filter(|prompt| prompt.state() == PromptState::Blocked);
                blocked.map(|prompt| &prompt.content)
            }
            Some(Kind::ToolFinished(finished)) => {
                let versions = finished.file_change.iter().flat_map(|change| [&change.before, &change.after]);
                let versions = versions.flatten().filter_map(|version| version.file_id.as_deref());
                return finished.media.iter().filter_map(Attachment::file_id).chain(versions).collect();
            }
            _ => None,
        };
        let attachments = parts.into_iter().flat_map(|parts| myelin_proto::ContentPart::attachments(parts));
        attachments
            .filter(|file| file.kind() != AttachmentKind::File)
            .filter_map(Attachment::file_id)
            .collect()
    }
}

pub(super) fn input(parts: &[myelin_proto::ContentPart], files: &Files) -> Input {
    let parts = parts.iter().filter_map(|part| {
        Some(match part.kind.as_ref()? {
            content_part::Kind::Text(text) => ContentPart::Text { text: text.clone() },
            content_part::Kind::Attachment(attachment) => media(attachment, files),
            content_part::Kind::Skill(skill) => {
                let command = format!("/{SKILL_PREFIX}{} {}", skill.name, skill.arguments);
                ContentPart::Text { text: command.trim_end().to_owned() }
            }
        })
    });
    simplest(parts.collect())
}

pub(super) fn output(finished: &ToolFinished, files: &Files) -> Input {
    let text = ContentPart::Text { text: finished.output.clone() };
    simplest([text].into_iter().chain(finished.media.iter().map(|file| media(file, files))).collect())
}

fn simplest(mut parts: Vec<ContentPart>) -> Input {
    match &mut parts[..] {
        [ContentPart::Text { text }] => Input::Text(std::mem::take(text)),
        _ => Input::Parts(parts),
    }
}

fn media(attachment: &Attachment, files: &Files) -> ContentPart {
    let url = match &attachment.source {
        Some(Source::Url(url)) => Some(url.clone()),
        _ => attachment
            .file_id()
            .and_then(|id| files.0.get(id))
            .map(|bytes| format!("data:{};base64,{}", attachment.media_type, BASE64_STANDARD.encode(bytes))),
    };
    match (attachment.kind(), url.map(|url| MediaUrl { url, id: None })) {
        (AttachmentKind::Image, Some(image_url)) => ContentPart::ImageUrl { image_url },
        (AttachmentKind::Video, Some(video_url)) => ContentPart::VideoUrl { video_url },
        _ => ContentPart::Text { text: format!("[attached: {}]", attachment.name) },
    }
}
