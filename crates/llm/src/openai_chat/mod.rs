//! OpenAI's Chat Completions API, and the ways in which compatible servers depart from it.

mod calls;
mod chunk;
mod decode;
mod encode;
mod usage;

use reqwest::Url;
use reqwest::header::AUTHORIZATION;

use self::decode::Decoder;
use self::encode::{Body, LimitField};
use crate::http::{KeyHeader, Transport, endpoint};
use crate::{Error, ErrorKind, Model, Reply, Request};

pub(crate) async fn stream(
    transport: &Transport,
    model: &Model,
    request: Request<'_>,
) -> Result<Reply, Error> {
    let url = endpoint(&model.base_url, "chat/completions")?;
    let mut field = limit_field(&url);
    loop {
        let key_header = KeyHeader { name: AUTHORIZATION, prefix: "Bearer " };
        match transport.post(model, &url, key_header, &Body::new(model, request, field)).await {
            // A proxy in front of OpenAI shows itself only by passing on the complaint.
            Err(error) if field == LimitField::MaxTokens && asks_for_newer_limit(&error) => {
                field = LimitField::MaxCompletionTokens;
            }
            response => return Ok(Reply::new(response?, Decoder::default())),
        }
    }
}

/// OpenAI's reasoning models refuse `max_tokens`, while many other servers refuse its successor or,
/// worse, ignore it.
fn limit_field(url: &Url) -> LimitField {
    let host = url.host_str().unwrap_or_default();
    if host.ends_with(".openai.com") || host.ends_with(".openai.azure.com") {
        LimitField::MaxCompletionTokens
    } else {
        LimitField::MaxTokens
    }
}

fn asks_for_newer_limit(error: &Error) -> bool {
    error.kind == ErrorKind::Rejected && error.message.contains("max_completion_tokens")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_openai_hosts_get_the_newer_limit_at_once() {
        let newer = |host| {
            limit_field(&Url::parse(&format!("https://{host}/v1")).unwrap())
                == LimitField::MaxCompletionTokens
        };
        assert_eq!(["api.openai.com", "team.openai.azure.com"].map(newer), [true; 2]);
        assert_eq!(["localhost", "api.openai.com.example"].map(newer), [false; 2]);
    }
}
