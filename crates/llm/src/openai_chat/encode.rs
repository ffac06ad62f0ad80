//! The request body, and the settings in which OpenAI, Moonshot and other servers differ.

use std::borrow::Cow;

use reqwest::Url;
use serde::Serialize;
use serde_json::value::RawValue;

use super::messages::{ChatMessage, Reasoning, Style};
use crate::concession::Concession;
use crate::http::Post;
use crate::prompt::{MediaRules, Prompt, Rules, Thinking, WEB_IMAGES};
use crate::schema::{self, Support};
use crate::{Api, Error, gemini, openai};

const OPENAI: Rules = Rules {
    media: MediaRules { inline: |kind, _| WEB_IMAGES.contains(&kind), linked: openai::is_image_url },
    is_valid_id: |id| (1..=40).contains(&id.len()),
    calls_need_tools: false,
};

const STRICT_TEMPLATE: Rules = Rules {
    is_valid_id: |id| id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
    ..OPENAI
};

const KIMI: Rules = Rules {
    media: MediaRules {
        inline: |kind, _| WEB_IMAGES.contains(&kind) || KIMI_MEDIA.contains(&kind),
        // Moonshot fetches nothing but files uploaded to it.
        linked: |url, _| url.starts_with("ms://"),
    },
    // Its own ids hold the tool's name, and the model expects them back unchanged.
    is_valid_id: |id| !id.is_empty(),
    calls_need_tools: false,
};

const KIMI_MEDIA: &[&str] = &[
    "image/bmp",
    "image/heic",
    "image/heif",
    "video/mp4",
    "video/mpeg",
    "video/webm",
    "video/x-flv",
    "video/3gpp",
];

pub(crate) fn encode(prompt: Prompt<'_>) -> Result<Post, Error> {
    let url = openai::url(prompt, "chat/completions")?;
    let (is_kimi, is_openai) = (prompt.model.api == Api::KimiChat, is_openai(&url));
    let alternates = prompt.concedes(Concession::StrictTemplate);
    let turns = prompt.turns(if is_kimi {
        &KIMI
    } else if alternates {
        &STRICT_TEMPLATE
    } else {
        &OPENAI
    });
    let reasoning = if is_kimi || prompt.concedes(Concession::ReasoningWithCalls) {
        Reasoning::Required
    } else if is_openai {
        Reasoning::Never
    } else {
        Reasoning::WithCalls
    };
    let style = Style { reasoning, alternates, stand_in_signature: gemini::stand_in_signature(prompt) };
    // OpenAI's reasoning models refuse `max_tokens`, while many other servers refuse its successor or,
    // worse, ignore it.
    let has_newer_limit = is_kimi || is_openai || prompt.concedes(Concession::NewerLimit);
    let is_basic = is_kimi || prompt.is_named("kimi") || prompt.is_named("gemini");
    let support = if is_basic { Support::Basic } else { Support::Full };
    let (thinking, reasoning_effort) =
        if is_kimi { kimi_thinking(prompt) } else { (None, openai::effort(prompt)) };
    let tools = prompt.request.tools.iter().map(|tool| Tool::Function {
        name: tool.name,
        description: tool.description,
        parameters: schema::adapt(tool.parameters, support),
    });
    let body = Body {
        model: &prompt.model.name,
        tools: tools.collect(),
        messages: style.messages(prompt.system(), &turns),
        stream: true,
        stream_options: StreamOptions { include_usage: true },
        max_tokens: prompt.output_limit().filter(|_| !has_newer_limit),
        max_completion_tokens: prompt.output_limit().filter(|_| has_newer_limit),
        reasoning_effort,
        thinking,
        // Some servers refuse fields that they do not know.
        prompt_cache_key: prompt.cache_key().filter(|_| is_kimi || is_openai),
    };
    Post::new(url, openai::BEARER, &body)
}

fn is_openai(url: &Url) -> bool {
    url.host_str().is_some_and(|host| host.ends_with(".openai.com") || host.ends_with(".openai.azure.com"))
}

/// K3 always thinks and takes an effort. K2.7 and the `thinking` models always think and take nothing.
fn kimi_thinking(prompt: Prompt<'_>) -> (Option<Switch>, Option<&'static str>) {
    match prompt.thinking(!prompt.is_named("moonshot-v1")) {
        None | Some(Thinking::Unset) => (None, None),
        Some(thinking) if prompt.is_named("k3") => match thinking {
            Thinking::Off | Thinking::Effort("minimal" | "low") => (None, Some("low")),
            Thinking::Effort("medium" | "high") => (None, Some("high")),
            Thinking::Effort("xhigh" | "max") => (None, Some("max")),
            _ => (None, None),
        },
        Some(_) if prompt.is_named("k2.7") || prompt.is_named("thinking") => (None, None),
        Some(Thinking::Off) => (Some(Switch::Disabled), None),
        Some(_) => (Some(Switch::Enabled), None),
    }
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    /// OpenAI refuses an empty list.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<ChatMessage<'a>>,
    stream: bool,
    stream_options: StreamOptions,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Switch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<&'a str>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Switch {
    Enabled,
    Disabled,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "function", rename_all = "lowercase")]
enum Tool<'a> {
    Function { name: &'a str, description: &'a str, parameters: Cow<'a, RawValue> },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_openai_hosts_count_as_openai() {
        let check = |host| is_openai(&Url::parse(&format!("https://{host}/v1")).unwrap());
        assert_eq!(["api.openai.com", "team.openai.azure.com"].map(check), [true; 2]);
        assert_eq!(["localhost", "api.openai.com.example"].map(check), [false; 2]);
    }
}
