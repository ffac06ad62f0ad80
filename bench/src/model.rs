//! A model with OpenAI's chat API. A prompt names a script, and the script gives each of the turn's replies.

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::{
    Router,
    body::Body,
    extract::{DefaultBodyLimit, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
    serve::ListenerExt,
};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream, stream::BoxStream};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::{net::TcpListener, time::sleep};
use tokio_util::task::AbortOnDropHandle;

/// The model's alias in the server's configuration.
pub(crate) const NAME: &str = "bench";
const PROMPT_START: &str = "Follow script ";
const BYTES_PER_TOKEN: usize = 4;

pub(crate) type Reply = BoxStream<'static, Piece>;
type Script = Box<dyn Fn(Step) -> Reply + Send + Sync>;
type Scripts = Arc<RwLock<Vec<Script>>>;

pub(crate) struct Model {
    scripts: Scripts,
    _serving: AbortOnDropHandle<io::Result<()>>,
}

/// How far a turn has come.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Step {
    /// From 0.
    pub(crate) number: usize,
    /// Of the calls in the reply before.
    pub(crate) results: Vec<String>,
}

pub(crate) enum Piece {
    Text(String),
    /// Begins a call of this tool.
    Call(&'static str),
    /// Continues the latest call.
    Arguments(String),
}

impl Model {
    pub(crate) async fn serve(address: SocketAddr) -> Result<Self> {
        let listener =
            TcpListener::bind(address).await.with_context(|| format!("cannot listen at {address}"))?;
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let scripts = Scripts::default();
        let routes = Router::new().route("/v1/chat/completions", post(complete));
        let routes = routes.layer(DefaultBodyLimit::disable()).with_state(scripts.clone());
        let serving = tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Self { scripts, _serving: AbortOnDropHandle::new(serving) })
    }

    /// Gives the prompt that plays this script. Anything may be added to it after a space.
    pub(crate) fn script(&self, script: impl Fn(Step) -> Reply + Send + Sync + 'static) -> String {
        let mut scripts = self.scripts.write();
        scripts.push(Box::new(script));
        format!("{PROMPT_START}{}", scripts.len() - 1)
    }

    /// A script that makes these calls at once, and then answers with their results.
    pub(crate) fn calling(&self, tool: &'static str, calls: Vec<Value>) -> String {
        self.script(move |step| {
            if step.number > 0 {
                return say(step.results.join("\n"));
            }
            let pieces =
                calls.iter().flat_map(|call| [Piece::Call(tool), Piece::Arguments(call.to_string())]);
            stream::iter(pieces.collect::<Vec<_>>()).boxed()
        })
    }
}

pub(crate) fn say(text: impl Into<String>) -> Reply {
    stream::iter([Piece::Text(text.into())]).boxed()
}

/// A pause before each piece keeps the server from joining them.
pub(crate) fn paced(pieces: impl IntoIterator<Item = Piece>, pause: Duration) -> impl Stream<Item = Piece> {
    stream::iter(pieces).then(move |piece| async move {
        sleep(pause).await;
        piece
    })
}

#[derive(Deserialize)]
struct Request<'a> {
    /// Only the last few are parsed.
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    #[serde(default)]
    content: Value,
}

impl Message {
    fn texts(&self) -> impl Iterator<Item = &str> {
        let parts = self.content.as_array().into_iter().flatten();
        self.content.as_str().into_iter().chain(parts.filter_map(|part| part["text"].as_str()))
    }
}

/// The script that the latest prompt names. A request of the server's own, as for a summary, has none.
fn place(request: &[u8]) -> serde_json::Result<Option<(usize, Step)>> {
    let mut step = Step::default();
    for message in serde_json::from_slice::<Request>(request)?.messages.iter().rev() {
        let message: Message = serde_json::from_str(message.get())?;
        match message.role.as_str() {
            "assistant" => step.number += 1,
            "tool" if step.number == 0 => step.results.insert(0, message.texts().collect()),
            "user" if !message.texts().all(|text| text.starts_with("<system-reminder>")) => {
                let named = |text: &str| text.strip_prefix(PROMPT_START)?.split(' ').next()?.parse().ok();
                return Ok(message.texts().find_map(named).map(|script| (script, step)));
            }
            _ => {}
        }
    }
    Ok(None)
}

async fn complete(State(scripts): State<Scripts>, request: Bytes) -> Response {
    let reply = match place(&request) {
        Ok(place) => place.and_then(|(script, step)| Some(scripts.read().get(script)?(step))),
        Err(error) => return (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
    };
    let pieces = reply.unwrap_or_else(|| say("Scripts were followed."));
    // The server compacts a long session by this count.
    let mut encoder = Encoder { prompt_tokens: request.len() / BYTES_PER_TOKEN, calls: 0 };
    let events = pieces.map(Some).chain(stream::iter([None])).map(move |piece| match piece {
        Some(piece) => Ok::<_, Infallible>(encoder.event(piece)),
        None => Ok(encoder.end()),
    });
    ([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(events)).into_response()
}

struct Encoder {
    prompt_tokens: usize,
    calls: usize,
}

impl Encoder {
    fn event(&mut self, piece: Piece) -> String {
        let delta = match piece {
            Piece::Text(text) => json!({"content": text}),
            Piece::Call(name) => {
                let id = format!("call_{}", ulid::Ulid::generate());
                let function = json!({"name": name, "arguments": ""});
                self.calls += 1;
                json!({"tool_calls": [{"index": self.calls - 1, "id": id, "type": "function", "function": function}]})
            }
            Piece::Arguments(text) => {
                json!({"tool_calls": [{"index": self.calls.saturating_sub(1), "function": {"arguments": text}}]})
            }
        };
        format!("data: {{\"choices\":[{{\"index\":0,\"delta\":{delta}}}]}}\n\n")
    }

    fn end(&self) -> String {
        let reason = if self.calls > 0 { "tool_calls" } else { "stop" };
        let usage = json!({"prompt_tokens": self.prompt_tokens, "completion_tokens": 1});
        let last = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage});
        format!("data: {last}\n\ndata: [DONE]\n\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_placed_by_its_latest_prompt() {
        let place_of =
            |messages: &[Value]| place(json!({"messages": messages}).to_string().as_bytes()).unwrap();
        let says = |role, text| json!({"role": role, "content": text});
        let mut messages = vec![
            says("user", "Follow script 1"),
            says("assistant", "Done."),
            json!({"role": "user", "content": [{"type": "text", "text": "Follow script 12 again"}]}),
            json!({"role": "assistant", "tool_calls": []}),
            says("tool", "first"),
            says("tool", "second"),
            says("user", "<system-reminder>Be brief."),
        ];
        let results = vec!["first".to_owned(), "second".to_owned()];
        assert_eq!(place_of(&messages), Some((12, Step { number: 1, results })));
        messages.push(says("user", "Summarise this."));
        assert_eq!(place_of(&messages), None);
    }
}
