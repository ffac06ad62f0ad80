//! What messages carry: content parts, tools' results and display blocks.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::nullable;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a string or an array of content parts")]
pub enum Input {
    Text(String),
    Parts(Vec<ContentPart>),
}

impl Default for Input {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

impl Input {
    pub fn into_parts(self) -> Vec<ContentPart> {
        match self {
            Self::Text(text) => vec![ContentPart::Text { text }],
            Self::Parts(parts) => parts,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ContentPart {
    Text { text: String },
    Think { think: String, encrypted: Option<String> },
    ImageUrl { image_url: MediaUrl },
    AudioUrl { audio_url: MediaUrl },
    VideoUrl { video_url: MediaUrl },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MediaUrl {
    /// It may be a `data:` URL.
    pub url: String,
    pub id: Option<String>,
}

/// The media type and bytes of a `data:` URL in base64.
pub(crate) fn inline_media(url: &str) -> Option<(String, Vec<u8>)> {
    let (media_type, encoded) = url.strip_prefix("data:")?.split_once(";base64,")?;
    Some((media_type.to_owned(), BASE64_STANDARD.decode(encoded).ok()?))
}

/// The model reads `message` and `output`, and the user sees `display`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReturnValue {
    pub is_error: bool,
    #[serde(default, deserialize_with = "nullable")]
    pub output: Input,
    #[serde(default, deserialize_with = "nullable")]
    pub message: String,
    #[serde(default, deserialize_with = "nullable")]
    pub display: Vec<DisplayBlock>,
    pub extras: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum DisplayBlock {
    Brief {
        text: String,
    },
    Shell {
        language: String,
        command: String,
    },
    Diff(Diff),
    Todo {
        items: Vec<TodoItem>,
    },
    BackgroundTask {
        task_id: String,
        kind: String,
        status: String,
        description: String,
    },
    /// The whole block, with its type.
    #[serde(untagged)]
    Other(Value),
}

/// One hunk, or with `is_summary` a change that is too large to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    pub path: String,
    pub old_text: String,
    pub new_text: String,
    #[serde(default = "first_line")]
    pub old_start: usize,
    #[serde(default = "first_line")]
    pub new_start: usize,
    #[serde(default)]
    pub is_summary: bool,
}

fn first_line() -> usize {
    1
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TodoItem {
    pub title: String,
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Done,
}
