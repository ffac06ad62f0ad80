//! The request body, borrowed from the caller's history.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::concession::Concession;
use crate::http::Post;
use crate::json::non_empty;
use crate::prompt::{
    Content, MediaRules, PDF, Prompt, Rules, Source, Step, Turn, WEB_IMAGES, is_plain_id, joined_text,
    without_trailing_thinking,
};
use crate::schema::{self, Support};
use crate::{Error, openai};

/// The API refuses a lower limit.
const MIN_OUTPUT_TOKENS: u32 = 16;

const RULES: Rules = Rules {
    media: MediaRules {
        inline: |kind, _| WEB_IMAGES.contains(&kind) || kind == PDF,
        linked: openai::is_image_url,
    },
    is_valid_id: is_plain_id,
    calls_need_tools: false,
};

pub(crate) fn encode(prompt: Prompt<'_>) -> Result<Post, Error> {
    let turns = prompt.turns(&RULES);
    let has_phases = prompt.version("gpt") >= Some((5, 3));
    let mut input = Vec::with_capacity(turns.len());
    for turn in &turns {
        match turn {
            Turn::Assistant(steps) => assistant(without_trailing_thinking(steps), has_phases, &mut input),
            Turn::User { results, messages } => {
                input.extend(results.iter().map(|result| Item::FunctionCallOutput {
                    call_id: &result.id,
                    output: Input::of(&result.content),
                }));
                let user = |content| Item::Message { role: "user", content, phase: None };
                input.extend(messages.iter().map(|content| user(Input::of(content))));
            }
        }
    }
    let reasons = openai::thinking(prompt).is_some();
    let summary = (!prompt.concedes(Concession::NoSummary)).then_some("auto");
    let tools = prompt.request.tools.iter().map(|tool| Tool {
        name: tool.name,
        description: tool.description,
        parameters: schema::adapt(tool.parameters, Support::Full),
        strict: false,
    });
    let body = Body {
        model: &prompt.model.name,
        instructions: prompt.system(),
        tools: tools.collect(),
        input,
        stream: true,
        store: false,
        include: (reasons && !prompt.concedes(Concession::NoPastReasoning))
            .then_some(["reasoning.encrypted_content"]),
        reasoning: reasons.then(|| Reasoning { effort: openai::effort(prompt), summary }),
        max_output_tokens: prompt.output_limit().map(|limit| limit.max(MIN_OUTPUT_TOKENS)),
        prompt_cache_key: prompt.cache_key(),
    };
    Post::new(openai::url(prompt, "responses")?, openai::BEARER, &body)
}

/// Items go without their ids, which the API would look up among responses that it never stored.
fn assistant<'a>(steps: &'a [Step<'a>], has_phases: bool, input: &mut Vec<Item<'a>>) {
    let has_calls = steps.iter().any(|step| matches!(step, Step::Call(_)));
    let phase = has_phases.then_some(if has_calls { "commentary" } else { "final_answer" });
    input.extend(steps.iter().filter_map(|step| {
        Some(match step {
            Step::Thinking { text, signature } => Item::Reasoning {
                encrypted_content: (*signature)?,
                summary: non_empty(text).map(|text| Summary { text }).into_iter().collect(),
            },
            Step::Text(text) => {
                Item::Message { role: "assistant", content: Input::Text(Cow::Borrowed(text)), phase }
            }
            Step::Call(call) => {
                Item::FunctionCall { call_id: &call.id, name: &call.name, arguments: call.arguments.get() }
            }
        })
    }));
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    input: Vec<Item<'a>>,
    stream: bool,
    store: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Reasoning<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<&'a str>,
}

#[derive(Serialize)]
struct Reasoning<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Cow<'a, RawValue>,
    /// Left out, it would be on, and make every optional argument required.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Input<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'static str>,
    },
    Reasoning {
        summary: Vec<Summary<'a>>,
        encrypted_content: &'a str,
    },
    FunctionCall {
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Input<'a>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "summary_text")]
struct Summary<'a> {
    text: &'a str,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Input<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum Part<'a> {
    #[serde(rename = "input_text")]
    Text { text: &'a str },
    #[serde(rename = "input_image")]
    Image { image_url: Source<'a>, detail: &'static str },
    #[serde(rename = "input_file")]
    File { filename: &'static str, file_data: Source<'a> },
}

impl<'a> Input<'a> {
    fn of(content: &'a [Content<'a>]) -> Self {
        if content.iter().all(|content| content.media().is_none()) {
            return Self::Text(joined_text(content));
        }
        let parts = content.iter().map(|content| match *content {
            Content::Text(ref text) => Part::Text { text },
            Content::Media(file_data) if file_data.is_pdf() => Part::File { filename: "file.pdf", file_data },
            Content::Media(image_url) => Part::Image { image_url, detail: "auto" },
        });
        Self::Parts(parts.collect())
    }
}
