//! From Wire's content parts to the engine's.

use myelin_proto::attachment::Source;
use myelin_proto::{Attachment, AttachmentKind, content_part};

use super::rpc::{Code, Error};
use crate::record::{ContentPart, Input, inline_media};

pub(super) fn content(input: Input) -> Result<Vec<myelin_proto::ContentPart>, Error> {
    let kinds = input.into_parts().into_iter().map(|part| match part {
        ContentPart::Text { text } | ContentPart::Think { think: text, .. } => {
            Ok(content_part::Kind::Text(text))
        }
        ContentPart::ImageUrl { image_url } => attachment(AttachmentKind::Image, image_url.url),
        ContentPart::VideoUrl { video_url } => attachment(AttachmentKind::Video, video_url.url),
        ContentPart::AudioUrl { .. } => Err(Code::ModelCannot.saying("Myelin does not take audio")),
    });
    kinds.map(|kind| Ok(myelin_proto::ContentPart { kind: Some(kind?) })).collect()
}

fn attachment(kind: AttachmentKind, url: String) -> Result<content_part::Kind, Error> {
    let (media_type, source) = match inline_media(&url) {
        Some((media_type, bytes)) => (media_type, Source::Data(bytes)),
        None if url.starts_with("data:") => {
            return Err(Code::InvalidParams.saying("a data: URL must hold valid base64"));
        }
        None => (String::new(), Source::Url(url)),
    };
    let (kind, source) = (kind.into(), Some(source));
    Ok(content_part::Kind::Attachment(Attachment { kind, media_type, source, ..Attachment::default() }))
}
