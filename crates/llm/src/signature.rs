//! Signatures as callers store them: marked with the API and model that issued them, as no other takes them.

use crate::{Api, Model};

#[derive(Default)]
pub(crate) struct Signer {
    mark: String,
}

impl Signer {
    pub(crate) fn of(model: &Model) -> Self {
        // These are stored in sessions, so they must never change.
        let api = match model.api {
            Api::OpenAiChat => "chat",
            Api::KimiChat => "kimi",
            Api::OpenAiResponses => "responses",
            Api::Anthropic => "anthropic",
            Api::Gemini => "gemini",
        };
        Self { mark: format!("{api}|{}|", model.name) }
    }

    pub(crate) fn mark(&self, signature: &str) -> String {
        [&self.mark, signature].concat()
    }

    /// The provider's own signature, unless another API or model issued it.
    pub(crate) fn own<'a>(&self, stored: Option<&'a str>) -> Option<&'a str> {
        stored?.strip_prefix(&self.mark)
    }
}
