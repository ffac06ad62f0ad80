//! The history as chat messages, borrowed from the caller's.

use std::borrow::Cow;

use serde::Serialize;

use crate::prompt::{CallResult, Content, Source, Step, Turn, joined_text};

pub(super) struct Style {
    pub(super) reasoning: Reasoning,
    /// The server refuses two user messages in a row.
    pub(super) alternates: bool,
    pub(super) stand_in_signature: Option<&'static str>,
}

/// When earlier reasoning goes back as `reasoning_content`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reasoning {
    Never,
    /// Where it led to calls, which is when DeepSeek and its like need it.
    WithCalls,
    /// Always, and calls that had none get a blank one.
    Required,
}

impl Style {
    pub(super) fn messages<'a>(
        &self,
        system: Option<&'a str>,
        turns: &'a [Turn<'a>],
    ) -> Vec<ChatMessage<'a>> {
        let mut out = Vec::with_capacity(turns.len() + 1);
        out.extend(system.map(|content| ChatMessage::System { content }));
        for turn in turns {
            match turn {
                Turn::Assistant(steps) => out.push(self.assistant(steps)),
                Turn::User { results, messages } => {
                    out.extend(results.iter().map(tool_message));
                    let media = media_of(results);
                    let said = messages.iter().map(|content| content.iter().map(Part::from).collect());
                    let said = (!media.is_empty()).then_some(media).into_iter().chain(said);
                    if self.alternates {
                        let all: Vec<_> = said.flatten().collect();
                        out.extend((!all.is_empty()).then(|| user_message(all)));
                    } else {
                        out.extend(said.map(user_message));
                    }
                }
            }
        }
        out
    }

    fn assistant<'a>(&self, steps: &'a [Step<'a>]) -> ChatMessage<'a> {
        let (mut thought, mut said, mut tool_calls) = (Cow::Borrowed(""), Cow::Borrowed(""), Vec::new());
        for step in steps {
            match step {
                Step::Thinking { text, .. } => thought += *text,
                Step::Text(text) => said += &**text,
                Step::Call(call) => {
                    let signature =
                        call.signature.or(self.stand_in_signature.filter(|_| tool_calls.is_empty()));
                    tool_calls.push(Call {
                        id: &call.id,
                        function: Invocation { name: &call.name, arguments: call.arguments.get() },
                        extra_content: signature.map(|thought_signature| Extra::Google { thought_signature }),
                    });
                }
            }
        }
        let reasoning_content = match (self.reasoning, thought.is_empty(), tool_calls.is_empty()) {
            (Reasoning::Required, false, _) | (Reasoning::WithCalls, false, false) => Some(thought),
            // An empty one counts as missing.
            (Reasoning::Required, true, false) => Some(" ".into()),
            _ => None,
        };
        ChatMessage::Assistant { content: (!said.is_empty()).then_some(said), reasoning_content, tool_calls }
    }
}

/// The API has no mark for a failed call, so the output has to speak for itself.
fn tool_message<'a>(result: &'a CallResult<'a>) -> ChatMessage<'a> {
    let text = joined_text(&result.content);
    let content = if text.is_empty() { "The result is in the next user message.".into() } else { text };
    ChatMessage::Tool { tool_call_id: &result.id, content }
}

/// A tool message holds only text, so results' media follows in a user message.
fn media_of<'a>(results: &'a [CallResult<'a>]) -> Vec<Part<'a>> {
    let mut parts = Vec::new();
    for result in results {
        let mut media = result.content.iter().filter(|content| content.media().is_some()).peekable();
        if media.peek().is_some() {
            parts.push(Part::Text { text: format!("[From the result of the call {}]", result.id).into() });
            parts.extend(media.map(Part::from));
        }
    }
    parts
}

/// Text goes as a plain string, which is all that some servers take.
fn user_message(parts: Vec<Part<'_>>) -> ChatMessage<'_> {
    if !parts.iter().all(|part| matches!(part, Part::Text { .. })) {
        return ChatMessage::User { content: UserContent::Parts(parts) };
    }
    let texts =
        parts.into_iter().filter_map(|part| if let Part::Text { text } = part { Some(text) } else { None });
    let text = texts.reduce(|all, text| all + "\n\n" + text).unwrap_or_default();
    ChatMessage::User { content: UserContent::Text(text) }
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub(super) enum ChatMessage<'a> {
    System {
        content: &'a str,
    },
    User {
        content: UserContent<'a>,
    },
    Assistant {
        /// Null only beside calls.
        content: Option<Cow<'a, str>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<Cow<'a, str>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: Cow<'a, str>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum UserContent<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Part<'a> {
    Text { text: Cow<'a, str> },
    ImageUrl { image_url: Link<'a> },
    VideoUrl { video_url: Link<'a> },
}

#[derive(Serialize)]
pub(super) struct Link<'a> {
    url: Source<'a>,
}

impl<'a> From<&'a Content<'a>> for Part<'a> {
    fn from(content: &'a Content<'a>) -> Self {
        match *content {
            Content::Text(ref text) => Self::Text { text: Cow::Borrowed(text) },
            Content::Media(url) if url.is_video() => Self::VideoUrl { video_url: Link { url } },
            Content::Media(url) => Self::ImageUrl { image_url: Link { url } },
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub(super) struct Call<'a> {
    id: &'a str,
    function: Invocation<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Extra<'a>>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Extra<'a> {
    Google { thought_signature: &'a str },
}
