//! Text and media for a model to read, with a note in place of any media that it cannot take.

use std::borrow::Cow;

use serde::{Serialize, Serializer};

use crate::Part;

pub(crate) const WEB_IMAGES: &[&str] = &["image/png", "image/jpeg", "image/gif", "image/webp"];
pub(crate) const PDF: &str = "application/pdf";

/// The media that an API takes.
pub(crate) struct MediaRules {
    /// Given a media type and the length of the base64 text.
    pub(crate) inline: fn(&str, usize) -> bool,
    /// Given a URL and whether it leads to a video.
    pub(crate) linked: fn(&str, bool) -> bool,
}

pub(crate) enum Content<'a> {
    /// Never blank.
    Text(Cow<'a, str>),
    Media(Source<'a>),
}

/// Serialises as a URL: its own, or a `data:` one.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Inline { media_type: &'a str, base64: &'a str },
    Url { url: &'a str, is_video: bool },
}

impl<'a> Content<'a> {
    /// `None` for blank text. Without `rules`, all media becomes a note.
    pub(super) fn of(part: &'a Part, rules: Option<&MediaRules>) -> Option<Self> {
        let source = match part {
            Part::Text(text) => return (!text.trim().is_empty()).then(|| Self::Text(text.into())),
            Part::Media { media_type, base64 } => Source::Inline { media_type, base64 },
            Part::MediaUrl { url, is_video } => {
                match url.strip_prefix("data:").and_then(|data| data.split_once(";base64,")) {
                    Some((media_type, base64)) => Source::Inline { media_type, base64 },
                    None => Source::Url { url, is_video: *is_video },
                }
            }
        };
        let is_taken = rules.is_some_and(|rules| match source {
            Source::Inline { media_type, base64 } => {
                !base64.is_empty() && (rules.inline)(media_type, base64.len())
            }
            Source::Url { url, is_video } => (rules.linked)(url, is_video),
        });
        Some(if is_taken { Self::Media(source) } else { Self::Text(source.note().into()) })
    }

    pub(crate) fn media(&self) -> Option<Source<'a>> {
        match self {
            Self::Text(_) => None,
            Self::Media(source) => Some(*source),
        }
    }
}

/// The text alone, as paragraphs. A lone text is not copied.
pub(crate) fn joined_text<'a>(content: &'a [Content<'_>]) -> Cow<'a, str> {
    let texts = content.iter().filter_map(|content| match content {
        Content::Text(text) => Some(Cow::Borrowed(&**text)),
        Content::Media(_) => None,
    });
    texts.reduce(|all, text| all + "\n\n" + text).unwrap_or_default()
}

impl Source<'_> {
    pub(crate) fn is_video(self) -> bool {
        match self {
            Self::Inline { media_type, .. } => media_type.starts_with("video/"),
            Self::Url { is_video, .. } => is_video,
        }
    }

    pub(crate) fn is_pdf(self) -> bool {
        matches!(self, Self::Inline { media_type: PDF, .. })
    }

    fn note(self) -> String {
        match self {
            Self::Inline { media_type, .. } => {
                format!("[A file of type {media_type:.100} is left out: this model cannot take it.]")
            }
            Self::Url { url, is_video } => {
                let kind = if is_video { "video" } else { "image" };
                format!("[The {kind} at {url:.500} is left out: this model cannot take it.]")
            }
        }
    }
}

impl Serialize for Source<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Inline { media_type, base64 } => {
                serializer.collect_str(&format_args!("data:{media_type};base64,{base64}"))
            }
            Self::Url { url, .. } => serializer.serialize_str(url),
        }
    }
}
