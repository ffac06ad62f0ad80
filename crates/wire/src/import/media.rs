//! A recording's content parts, with inline images and video taken out as files.

use myelin_proto::import_session_request::File;
use myelin_proto::{Attachment, AttachmentKind, ContentPart, attachment::Source, content_part};

use crate::record::{self, Input};

#[derive(Default)]
pub(super) struct Media {
    pub(super) files: Vec<File>,
}

impl Media {
    pub(super) fn content(&mut self, input: Input) -> Vec<ContentPart> {
        let parts = input.into_parts().into_iter().map(|part| {
            let attachment = match part {
                record::ContentPart::Text { text } | record::ContentPart::Think { think: text, .. } => {
                    return ContentPart::text(text);
                }
                record::ContentPart::ImageUrl { image_url } => {
                    self.attach(AttachmentKind::Image, image_url.url)
                }
                record::ContentPart::VideoUrl { video_url } => {
                    self.attach(AttachmentKind::Video, video_url.url)
                }
                record::ContentPart::AudioUrl { audio_url } => {
                    self.attach(AttachmentKind::File, audio_url.url)
                }
            };
            attachment.map_or_else(
                || ContentPart::text("[An attachment that the recording does not hold.]"),
                |attachment| ContentPart { kind: Some(content_part::Kind::Attachment(attachment)) },
            )
        });
        parts.collect()
    }

    fn attach(&mut self, kind: AttachmentKind, url: String) -> Option<Attachment> {
        let attachment = Attachment { kind: kind.into(), ..Attachment::default() };
        if kind != AttachmentKind::File && (url.starts_with("https://") || url.starts_with("http://")) {
            return Some(Attachment { source: Some(Source::Url(url)), ..attachment });
        }
        let (media_type, data) = record::inline_media(&url)?;
        let (id, size) = (format!("f_imported_{}", self.files.len()), data.len() as u64);
        self.files.push(File { id: id.clone(), media_type: media_type.clone(), data });
        Some(Attachment { media_type, size, source: Some(Source::FileId(id)), ..attachment })
    }
}
