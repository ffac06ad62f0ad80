//! The entry point: sends a request in the API that its model speaks.

use std::sync::Arc;

use crate::concession::{Concessions, Learned};
use crate::dialect::Dialect;
use crate::http::{Post, Transport};
use crate::prompt::Prompt;
use crate::signature::Signer;
use crate::{Api, Error, Model, Reply, Request, anthropic, gemini, openai_chat, openai_responses};

/// Calls models. Clones share their connections, and what they have learned about each server.
#[derive(Clone, Default)]
pub struct Client {
    transport: Arc<Transport>,
    learned: Arc<Learned>,
}

impl Client {
    /// Does no I/O: connections and TLS roots wait for the first call that needs them.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends the request, and returns once the provider has accepted it. If the provider objects to
    /// something that the request can do without, it is sent again without that.
    #[tracing::instrument(name = "model_request", level = "debug", skip_all, fields(model = model.name))]
    pub async fn stream(&self, model: &Model, request: Request<'_>) -> Result<Reply, Error> {
        let known = self.learned.about(model);
        let mut prompt = Prompt { model, request, concessions: known };
        let mut post = encode(prompt)?;
        loop {
            match self.transport.post(model, &post).await {
                Ok(response) => {
                    if prompt.concessions != known {
                        self.learned.record(model, prompt.concessions);
                    }
                    return Ok(Reply::new(response, decoder(model)));
                }
                Err(error) => (prompt.concessions, post) = concede(prompt, &post, error)?,
            }
        }
    }
}

/// The first concession that answers `error` and changes what is sent. Without one, the error stands.
fn concede(prompt: Prompt<'_>, refused: &Post, error: Error) -> Result<(Concessions, Post), Error> {
    for concession in prompt.concessions.answering(&error) {
        let concessions = prompt.concessions.with(concession);
        let post = encode(Prompt { concessions, ..prompt })?;
        if post != *refused {
            tracing::info!(?concession, %error, "the provider refused the request; sending it in another form");
            return Ok((concessions, post));
        }
    }
    Err(error)
}

fn encode(prompt: Prompt<'_>) -> Result<Post, Error> {
    match prompt.model.api {
        Api::OpenAiChat | Api::KimiChat => openai_chat::encode(prompt),
        Api::OpenAiResponses => openai_responses::encode(prompt),
        Api::Anthropic => anthropic::encode(prompt),
        Api::Gemini => gemini::encode(prompt),
    }
}

fn decoder(model: &Model) -> Box<dyn Dialect> {
    let signer = Signer::of(model);
    match model.api {
        Api::OpenAiChat | Api::KimiChat => Box::new(openai_chat::Decoder::new(signer)),
        Api::OpenAiResponses => Box::new(openai_responses::Decoder::new(signer)),
        Api::Anthropic => Box::new(anthropic::Decoder::new(signer)),
        Api::Gemini => Box::new(gemini::Decoder::new(signer)),
    }
}
