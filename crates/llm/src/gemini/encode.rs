//! The request body, borrowed from the caller's history.

use std::borrow::Cow;

use reqwest::header::HeaderName;
use serde::Serialize;
use serde_json::value::RawValue;

use super::settings::{GenerationConfig, is_modern, stand_in_signature};
use crate::Error;
use crate::http::{KeyHeader, Post, endpoint};
use crate::prompt::{
    CallResult, Content, MediaRules, PDF, Prompt, Rules, Source, Step, Turn, is_plain_id, joined_text,
};
use crate::schema::{self, Support};

/// What a function's response may hold, from Gemini 3 on.
const RESPONSE_MEDIA: &[&str] = &["image/png", "image/jpeg", "image/webp", PDF];

const RULES: Rules = Rules {
    media: MediaRules {
        inline: |kind, _| {
            RESPONSE_MEDIA.contains(&kind)
                || ["image/hei", "video/", "audio/"].iter().any(|start| kind.starts_with(start))
        },
        linked: |url, _| url.starts_with("https://"),
    },
    is_valid_id: is_plain_id,
    calls_need_tools: true,
};

pub(crate) fn encode(prompt: Prompt<'_>) -> Result<Post, Error> {
    let turns = prompt.turns(&RULES);
    let (is_modern, stand_in) = (is_modern(prompt), stand_in_signature(prompt));
    let contents = turns.iter().map(|turn| match turn {
        Turn::User { results, messages } => user(results, messages, is_modern),
        Turn::Assistant(steps) => model(steps, is_modern, stand_in),
    });
    let declarations = prompt.request.tools.iter().map(|tool| Declaration {
        name: tool.name,
        description: tool.description,
        parameters_json_schema: schema::adapt(tool.parameters, Support::Basic),
    });
    let body = Body {
        system_instruction: prompt.system().map(|text| Instruction { parts: [Data::Text(text)] }),
        tools: (!prompt.request.tools.is_empty())
            .then(|| [Tool::FunctionDeclarations(declarations.collect())]),
        contents: contents.collect(),
        generation_config: GenerationConfig::of(prompt),
    };
    let name = &prompt.model.name;
    let collection =
        if name.starts_with("models/") || name.starts_with("tunedModels/") { "" } else { "models/" };
    let path = format!("{collection}{name}:streamGenerateContent");
    let mut url = endpoint(&prompt.model.base_url, &path, |_| Some("v1beta"))?;
    url.query_pairs_mut().append_pair("alt", "sse");
    Post::new(url, KeyHeader { name: HeaderName::from_static("x-goog-api-key"), prefix: "" }, &body)
}

/// Media that cannot go inside its function's response follows the responses.
fn user<'a>(results: &'a [CallResult<'a>], messages: &'a [Vec<Content<'a>>], is_modern: bool) -> Message<'a> {
    let fits_inside = |source: &Source<'_>| {
        is_modern
            && matches!(source, Source::Inline { media_type, .. } if RESPONSE_MEDIA.contains(media_type))
    };
    let media = |result: &'a CallResult<'a>| result.content.iter().filter_map(Content::media);
    let responses = results.iter().map(|result| {
        let text = joined_text(&result.content);
        Data::FunctionResponse {
            id: is_modern.then_some(&result.id),
            name: &result.name,
            response: if result.is_error { Outcome::Error(text) } else { Outcome::Output(text) },
            parts: media(result).filter(fits_inside).map(Data::from).collect(),
        }
    });
    let beside = results.iter().flat_map(media).filter(|source| !fits_inside(source)).map(Data::from);
    let said = messages.iter().flatten().map(|content| match content {
        Content::Text(text) => Data::Text(text),
        Content::Media(source) => Data::from(*source),
    });
    let parts = responses.chain(beside).chain(said).map(|data| Part { data, thought_signature: None });
    Message { role: "user", parts: parts.collect() }
}

/// Thoughts are only summaries and are not sent back. A thinking block's signature belongs to the part
/// after it or, at the end, to the part before.
fn model<'a>(steps: &'a [Step<'a>], is_modern: bool, mut stand_in: Option<&'a str>) -> Message<'a> {
    let (mut parts, mut pending) = (Vec::new(), None);
    for step in steps {
        match step {
            Step::Thinking { signature, .. } => pending = signature.or(pending),
            Step::Text(text) => {
                parts.push(Part { data: Data::Text(text), thought_signature: pending.take() })
            }
            Step::Call(call) => parts.push(Part {
                data: Data::FunctionCall {
                    id: is_modern.then_some(&call.id),
                    name: &call.name,
                    args: call.arguments,
                },
                thought_signature: call.signature.or(pending.take()).or(stand_in.take()),
            }),
        }
    }
    if let Some(Part { data: Data::Text(_), thought_signature }) = parts.last_mut() {
        *thought_signature = thought_signature.or(pending);
    }
    Message { role: "model", parts }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    system_instruction: Option<Instruction<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<[Tool<'a>; 1]>,
    contents: Vec<Message<'a>>,
    generation_config: GenerationConfig,
}

#[derive(Serialize)]
struct Instruction<'a> {
    parts: [Data<'a>; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Tool<'a> {
    FunctionDeclarations(Vec<Declaration<'a>>),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Declaration<'a> {
    name: &'a str,
    description: &'a str,
    /// Unlike `parameters`, this takes JSON Schema and not a subset of OpenAPI.
    parameters_json_schema: Cow<'a, RawValue>,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    parts: Vec<Part<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(flatten)]
    data: Data<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Data<'a> {
    Text(&'a str),
    #[serde(rename = "inlineData")]
    Inline {
        mime_type: &'a str,
        data: &'a str,
    },
    #[serde(rename = "fileData")]
    File {
        file_uri: &'a str,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        name: &'a str,
        args: &'a RawValue,
    },
    FunctionResponse {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        name: &'a str,
        response: Outcome<'a>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        parts: Vec<Data<'a>>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome<'a> {
    Output(Cow<'a, str>),
    Error(Cow<'a, str>),
}

impl<'a> From<Source<'a>> for Data<'a> {
    fn from(source: Source<'a>) -> Self {
        match source {
            Source::Inline { media_type, base64 } => Self::Inline { mime_type: media_type, data: base64 },
            Source::Url { url, .. } => Self::File { file_uri: url },
        }
    }
}
