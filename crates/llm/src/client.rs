//! The entry point: sends a request in the API that its model speaks.

use std::sync::Arc;

use crate::http::Transport;
use crate::{Api, Error, Model, Reply, Request, openai_chat};

/// Calls models. Clones share their connections.
#[derive(Clone, Default)]
pub struct Client {
    transport: Arc<Transport>,
}

impl Client {
    /// Does no I/O: connections and TLS roots wait for the first call that needs them.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends the request, and returns once the provider has accepted it.
    #[tracing::instrument(name = "model_request", level = "debug", skip_all, fields(model = model.name))]
    pub async fn stream(&self, model: &Model, request: Request<'_>) -> Result<Reply, Error> {
        match model.api {
            Api::OpenAiChat => openai_chat::stream(&self.transport, model, request).await,
            api => Err(Error::rejected(format!("the {api:?} API is not supported yet"))),
        }
    }
}
