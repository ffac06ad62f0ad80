//! The request body, borrowed from the caller's history.

use std::borrow::Cow;

use reqwest::header::HeaderName;
use serde::Serialize;
use serde_json::value::RawValue;

use super::REDACTED;
use super::settings::{Settings, claude};
use crate::Error;
use crate::concession::Concession;
use crate::http::{KeyHeader, Post, endpoint};
use crate::json::is_false;
use crate::prompt::{
    Content, MediaRules, PDF, Prompt, Rules, Source, Step, Turn, WEB_IMAGES, is_plain_id,
    without_trailing_thinking,
};
use crate::schema::{self, Support};

/// Counted in base64.
const MAX_IMAGE_BYTES: usize = 5 << 20;

const RULES: Rules = Rules {
    media: MediaRules {
        inline: |kind, bytes| kind == PDF || (WEB_IMAGES.contains(&kind) && bytes <= MAX_IMAGE_BYTES),
        linked: |url, is_video| !is_video && url.starts_with("https://"),
    },
    is_valid_id: is_plain_id,
    calls_need_tools: true,
};

pub(crate) fn encode(prompt: Prompt<'_>) -> Result<Post, Error> {
    let turns = prompt.turns(&RULES);
    let (settings, claude) = (Settings::of(prompt, &turns), claude(prompt));
    let (replays_thinking, beta) = (settings.replays_thinking(claude), settings.beta());
    let mut messages: Vec<_> = turns.iter().map(|turn| Message::of(turn, replays_thinking)).collect();
    let tools = prompt.request.tools.iter().map(|tool| Tool {
        name: tool.name,
        description: tool.description,
        input_schema: schema::adapt(tool.parameters, Support::Full),
        eager_input_streaming: claude.is_some() && !prompt.concedes(Concession::NoExtensions),
    });
    let mut tools: Vec<_> = tools.map(Cached::from).collect();
    let mut system: Vec<_> = prompt.system().map(|text| Block::Text { text }.into()).into_iter().collect();

    // All four breakpoints. The one where the last request ended finds its cache entry even when this
    // step added more than the 20 blocks that the API looks back over.
    end_prefix(&mut tools);
    end_prefix(&mut system);
    for message in messages.iter_mut().rev().step_by(2).take(2) {
        end_prefix(&mut message.content);
    }

    let body = Body { model: &prompt.model.name, tools, system, messages, stream: true, settings };
    let url = endpoint(&prompt.model.base_url, "messages", |_| Some("v1"))?;
    let mut post =
        Post::new(url, KeyHeader { name: HeaderName::from_static("x-api-key"), prefix: "" }, &body)?;
    post.headers.push(("anthropic-version", "2023-06-01"));
    post.headers.extend(beta.map(|beta| ("anthropic-beta", beta)));
    Ok(post)
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Cached<Tool<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Cached<Block<'a>>>,
    messages: Vec<Message<'a>>,
    stream: bool,
    #[serde(flatten)]
    settings: Settings,
}

/// Something at which a cached prefix may end.
#[derive(Serialize)]
struct Cached<T> {
    #[serde(flatten)]
    item: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheControl>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum CacheControl {
    Ephemeral,
}

impl<T> From<T> for Cached<T> {
    fn from(item: T) -> Self {
        Self { item, cache_control: None }
    }
}

fn end_prefix<T>(items: &mut [Cached<T>]) {
    if let Some(last) = items.last_mut() {
        last.cache_control = Some(CacheControl::Ephemeral);
    }
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: Cow<'a, RawValue>,
    /// Otherwise a long argument arrives all at once, after a long silence.
    #[serde(skip_serializing_if = "is_false")]
    eager_input_streaming: bool,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Cached<Block<'a>>>,
}

impl<'a> Message<'a> {
    fn of(turn: &'a Turn<'a>, replays_thinking: bool) -> Self {
        match turn {
            Turn::User { results, messages } => {
                let results = results.iter().map(|result| Block::ToolResult {
                    tool_use_id: &result.id,
                    // An error may hold only text.
                    is_error: result.is_error && result.content.iter().all(|part| part.media().is_none()),
                    content: result.content.iter().map(Block::from).collect(),
                });
                let said = messages.iter().flatten().map(Block::from);
                Self { role: "user", content: results.chain(said).map(Cached::from).collect() }
            }
            Turn::Assistant(steps) => {
                let blocks = without_trailing_thinking(steps).iter().filter_map(|step| match step {
                    Step::Thinking { text, signature } => {
                        let signature = signature.filter(|_| replays_thinking)?;
                        Some(match signature.strip_prefix(REDACTED) {
                            Some(data) => Block::RedactedThinking { data },
                            None => Block::Thinking { thinking: text, signature },
                        })
                    }
                    Step::Text(text) => Some(Block::Text { text }),
                    Step::Call(call) => {
                        Some(Block::ToolUse { id: &call.id, name: &call.name, input: call.arguments })
                    }
                });
                Self { role: "assistant", content: blocks.map(Cached::from).collect() }
            }
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: MediaSource<'a>,
    },
    Document {
        source: MediaSource<'a>,
    },
    Thinking {
        thinking: &'a str,
        signature: &'a str,
    },
    RedactedThinking {
        data: &'a str,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Vec<Block<'a>>,
        #[serde(skip_serializing_if = "is_false")]
        is_error: bool,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum MediaSource<'a> {
    Base64 { media_type: &'a str, data: &'a str },
    Url { url: &'a str },
}

impl<'a> From<&'a Content<'a>> for Block<'a> {
    fn from(content: &'a Content<'a>) -> Self {
        let media = match content {
            Content::Text(text) => return Self::Text { text },
            Content::Media(media) => *media,
        };
        let source = match media {
            Source::Inline { media_type, base64 } => MediaSource::Base64 { media_type, data: base64 },
            Source::Url { url, .. } => MediaSource::Url { url },
        };
        if media.is_pdf() { Self::Document { source } } else { Self::Image { source } }
    }
}
