//! What OpenAI's two APIs, and Moonshot's variant, have in common.

use reqwest::Url;
use reqwest::header::AUTHORIZATION;

use crate::Error;
use crate::concession::Concession;
use crate::http::{KeyHeader, endpoint};
use crate::prompt::{Prompt, Thinking};

pub(crate) const BEARER: KeyHeader = KeyHeader { name: AUTHORIZATION, prefix: "Bearer " };

/// Their SDKs take the version as part of the base URL, and some servers have none. So it is added only
/// for hosts known to need it, and after a 404.
pub(crate) fn url(prompt: Prompt<'_>, path: &str) -> Result<Url, Error> {
    endpoint(&prompt.model.base_url, path, |host| {
        let is_known =
            matches!(host, "api.openai.com" | "api.moonshot.ai" | "api.moonshot.cn" | "api.kimi.com");
        (is_known || prompt.concedes(Concession::Versioned)).then_some("v1")
    })
}

pub(crate) fn thinking(prompt: Prompt<'_>) -> Option<Thinking<'_>> {
    prompt.thinking(!["gpt-3", "gpt-4", "chat-latest"].into_iter().any(|word| prompt.is_named(word)))
}

pub(crate) fn effort(prompt: Prompt<'_>) -> Option<&str> {
    match thinking(prompt)? {
        Thinking::Effort(effort) => Some(effort),
        Thinking::Unset | Thinking::On => None,
        // No value switches thinking off everywhere, so only OpenAI's own models get one.
        Thinking::Off => match prompt.version("gpt")? {
            _ if prompt.is_named("-pro") => None,
            _ if prompt.is_named("codex") => Some("low"),
            version if version <= (5, 0) => Some("minimal"),
            _ => Some("none"),
        },
    }
}

pub(crate) fn is_image_url(url: &str, is_video: bool) -> bool {
    !is_video && (url.starts_with("https://") || url.starts_with("http://"))
}
