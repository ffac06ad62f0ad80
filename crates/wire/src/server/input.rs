//! From Wire's content parts to the engine's.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use myelin_proto::attachment::Source;
use myelin_proto::{Attachment, AttachmentKind, content_part};

use super::rpc::{Code, Error};
use crate::record::{ContentPart, Input};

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
    let (media_type, source) = match url.strip_prefix("data:") {
        None => (String::new(), Source::Url(url)),
        Some(rest) => {
            let decoded = rest.split_once(";base64,").and_then(|(media_type, encoded)| {
                Some((media_type.to_owned(), Source::Data(BASE64_STANDARD.decode(encoded).ok()?)))
            });
            decoded.ok_or_else(|| Code::InvalidParams.saying("a data: URL must hold valid base64"))?
        }
    };
    let (kind, source) = (kind.into(), Some(source));
    Ok(content_part::Kind::Attachment(Attachment { kind, media_type, source, ..Attachment::default() }))
}
