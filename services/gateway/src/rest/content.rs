//! The parts of a prompt, as a client sends them.

use base64::{Engine, engine::general_purpose::STANDARD};
use myelin_proto::{
    Attachment, AttachmentKind, ContentPart, SkillUse, attachment::Source, content_part::Kind,
};
use serde::Deserialize;
use utoipa::ToSchema;

use super::fields::Text;
use crate::error::Error;

/// Not a tagged enum, which would hide the path of a field that is wrong.
#[derive(Deserialize, ToSchema)]
#[schema(
    description = "`text` needs `text`, `image` and `video` a `source`, and `file` a `file_id` or a `path`."
)]
pub(super) struct NewContentPart {
    r#type: NewContentType,
    text: Option<String>,
    source: Option<NewSource>,
    file_id: Option<Text>,
    path: Option<Text>,
    name: Option<String>,
    media_type: Option<Text>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum NewContentType {
    Text,
    Image,
    Video,
    File,
}

#[derive(Deserialize, ToSchema)]
struct NewSource {
    kind: NewSourceKind,
    url: Option<Text>,
    /// For `base64`, with `media_type`.
    data: Option<Text>,
    media_type: Option<Text>,
    /// For `file` and `session_media`.
    file_id: Option<Text>,
    /// In the workspace.
    path: Option<Text>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum NewSourceKind {
    Url,
    Base64,
    File,
    SessionMedia,
    Path,
}

/// A field within one part, and what is wrong with it.
type Fault = (&'static str, &'static str);

fn required<T>(value: Option<T>, field: &'static str) -> Result<T, Fault> {
    value.ok_or((field, "is required"))
}

impl NewSource {
    fn into_proto(self) -> Result<Source, Fault> {
        Ok(match self.kind {
            NewSourceKind::Url => Source::Url(required(self.url, "source.url")?.into()),
            NewSourceKind::Base64 => {
                let data = String::from(required(self.data, "source.data")?);
                Source::Data(STANDARD.decode(data).map_err(|_| ("source.data", "must be base64"))?)
            }
            NewSourceKind::File | NewSourceKind::SessionMedia => {
                Source::FileId(required(self.file_id, "source.file_id")?.into())
            }
            NewSourceKind::Path => Source::Path(required(self.path, "source.path")?.into()),
        })
    }
}

impl NewContentPart {
    fn into_proto(self) -> Result<ContentPart, Fault> {
        let kind = match self.r#type {
            NewContentType::Text => return required(self.text, "text").map(ContentPart::text),
            NewContentType::Image => AttachmentKind::Image,
            NewContentType::Video => AttachmentKind::Video,
            NewContentType::File => AttachmentKind::File,
        };
        let (media_type, source) = match (kind, self.file_id, self.path) {
            (AttachmentKind::File, Some(id), None) => (self.media_type, Source::FileId(id.into())),
            (AttachmentKind::File, None, Some(path)) => (self.media_type, Source::Path(path.into())),
            (AttachmentKind::File, ..) => {
                return Err(("file_id", "is required unless path is given, and not with it"));
            }
            _ => {
                let mut source = required(self.source, "source")?;
                (source.media_type.take(), source.into_proto()?)
            }
        };
        let attachment = Attachment {
            kind: kind.into(),
            media_type: media_type.map(String::from).unwrap_or_default(),
            name: self.name.unwrap_or_default(),
            size: 0,
            source: Some(source),
        };
        Ok(ContentPart { kind: Some(Kind::Attachment(attachment)) })
    }
}

/// Reads the list that a request has in `field`.
pub(super) fn read(field: &str, parts: Vec<NewContentPart>) -> Result<Vec<ContentPart>, Error> {
    let read = parts.into_iter().enumerate().map(|(at, part)| {
        part.into_proto()
            .map_err(|(inner, complaint)| Error::invalid(format!("{field}.{at}.{inner}"), complaint))
    });
    read.collect()
}

#[derive(Deserialize, ToSchema)]
pub(super) struct NewSkillUse {
    pub name: String,
    pub args: Option<String>,
}

impl From<NewSkillUse> for ContentPart {
    fn from(NewSkillUse { name, args }: NewSkillUse) -> Self {
        let skill = SkillUse { name, arguments: args.unwrap_or_default(), instructions: String::new() };
        Self { kind: Some(Kind::Skill(skill)) }
    }
}
