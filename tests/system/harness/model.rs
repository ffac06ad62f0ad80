//! An OpenAI-compatible chat endpoint that follows scripts, and is as strict as the strictest provider.

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::Arc,
};

use axum::{
    Router,
    body::Body,
    extract::{DefaultBodyLimit, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
    serve::ListenerExt,
};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Json,
    script::{Call, CallId, Part, Reply},
};

pub struct Model {
    pub base_url: String,
    book: Arc<Mutex<Book>>,
    _serving: AbortOnDropHandle<io::Result<()>>,
}

#[derive(Default)]
struct Book {
    scripts: HashMap<String, Vec<Reply>>,
    /// By prompt.
    requests: HashMap<String, Vec<Request>>,
    faults: Vec<String>,
}

/// The body of a request.
#[derive(Clone, Debug)]
pub struct Request(pub Value);

impl Model {
    /// Stand for the prompt of the engine's own requests.
    pub const SUMMARY: &str = "Summarise the conversation above";
    pub const TITLE: &str = "Write a title for the conversation above";

    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base_url = format!("http://{}/v1", listener.local_addr().unwrap());
        let book = Arc::<Mutex<Book>>::default();
        let routes = Router::new().route("/v1/chat/completions", post(complete));
        let routes = routes.layer(DefaultBodyLimit::disable()).with_state(book.clone());
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serving = tokio::spawn(axum::serve(listener, routes).into_future());
        Self { base_url, book, _serving: AbortOnDropHandle::new(serving) }
    }

    /// Sets the replies, one for each step, of any turn whose prompt is this text. A step that is asked
    /// for again gets its reply again. Past the end of a script, or without one, the model says "Done."
    pub fn script(&self, prompt: &str, replies: impl IntoIterator<Item = Reply>) {
        self.book.lock().scripts.insert(prompt.to_owned(), replies.into_iter().collect());
    }

    /// The requests of the turns that had this prompt.
    pub fn requests(&self, prompt: &str) -> Vec<Request> {
        self.book.lock().requests.get(prompt).cloned().unwrap_or_default()
    }

    pub fn last_request(&self, prompt: &str) -> Request {
        self.requests(prompt).pop().unwrap_or_else(|| panic!("the model was never asked {prompt:?}"))
    }

    /// Forgets all scripts and requests.
    pub fn clear(&self) {
        let mut book = self.book.lock();
        assert_eq!(book.faults, [""; 0], "the model was sent malformed requests");
        *book = Book::default();
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.book.lock().faults.iter().for_each(|fault| println!("malformed request: {fault}"));
        } else {
            self.clear();
        }
    }
}

impl Request {
    pub fn messages(&self, role: &str) -> Vec<&Value> {
        self.0["messages"].list().iter().filter(|message| message["role"] == role).collect()
    }

    pub fn contents(&self, role: &str) -> Vec<&str> {
        self.messages(role).iter().filter_map(|message| message["content"].as_str()).collect()
    }

    /// Whether any message holds this text, which must need no escaping in JSON.
    pub fn holds(&self, text: &str) -> bool {
        self.0["messages"].to_string().contains(text)
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.0["tools"].as_array().into_iter().flatten().map(|tool| tool["function"]["name"].text()).collect()
    }

    /// The turn's prompt, and how many replies it has had.
    fn place(&self) -> (String, usize) {
        let mut replies = 0;
        for message in self.0["messages"].list().iter().rev() {
            replies += usize::from(message["role"] == "assistant");
            let text = first_text(message).unwrap_or_default();
            if message["role"] == "user" && !text.starts_with("<system-reminder>") {
                let own = [Model::SUMMARY, Model::TITLE].into_iter().find(|start| text.starts_with(start));
                return (own.unwrap_or(text).to_owned(), replies);
            }
        }
        (String::new(), replies)
    }

    fn check(&self) -> Result<(), String> {
        let (mut seen, mut open) = (HashSet::new(), HashSet::new());
        for message in self.0["messages"].list() {
            if message["role"] == "tool" {
                if !open.remove(message["tool_call_id"].as_str().unwrap_or_default()) {
                    return Err(format!("a result answers no open call: {message}"));
                }
                continue;
            }
            if !open.is_empty() {
                break;
            }
            let calls = message["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
            if calls.is_empty() && first_text(message).is_none_or(|text| text.trim().is_empty()) {
                return Err(format!("a message is empty: {message}"));
            }
            for call in calls {
                let id = call["id"].as_str().unwrap_or_default();
                if id.is_empty() || !seen.insert(id) {
                    return Err(format!("a call has no id of its own: {call}"));
                }
                let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
                serde_json::from_str::<Map<_, _>>(arguments)
                    .map_err(|_| format!("a call's arguments are not a JSON object: {call}"))?;
                open.insert(id);
            }
        }
        if open.is_empty() { Ok(()) } else { Err(format!("calls have no result: {open:?}")) }
    }
}

fn first_text(message: &Value) -> Option<&str> {
    let content = &message["content"];
    content.as_str().or_else(|| content.as_array()?.iter().find_map(|part| part["text"].as_str()))
}

impl Book {
    fn reply_to(&mut self, request: Request) -> Reply {
        let ((prompt, step), verdict) = (request.place(), request.check());
        self.requests.entry(prompt.clone()).or_default().push(request);
        if let Err(fault) = verdict {
            self.faults.push(fault.clone());
            return Reply::refusing(400, fault);
        }
        match self.scripts.get_mut(&prompt).and_then(|script| script.get_mut(step)) {
            None => Reply::saying("Done."),
            Some(reply) if reply.false_starts.is_empty() => reply.clone(),
            Some(reply) => reply.false_starts.remove(0),
        }
    }
}

async fn complete(State(book): State<Arc<Mutex<Book>>>, axum::Json(body): axum::Json<Value>) -> Response {
    let Reply { parts, refusal, prompt_tokens, finish_reason, .. } = book.lock().reply_to(Request(body));
    if let Some((status, message)) = refusal {
        let body = axum::Json(json!({"error": {"message": message}}));
        return (StatusCode::from_u16(status).unwrap(), body).into_response();
    }
    let has_calls = parts.iter().any(|part| matches!(part, Part::Call(_)));
    let finish_reason = finish_reason.unwrap_or(if has_calls { "tool_calls" } else { "stop" });
    let finish = json!({
        "choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": prompt_tokens.unwrap_or(20), "completion_tokens": 5},
    });
    let end = stream::iter([Ok(format!("data: {finish}\n\ndata: [DONE]\n\n"))]);
    let events = stream::iter(parts.into_iter().enumerate()).then(|(index, part)| play(index, part));
    ([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(events.chain(end))).into_response()
}

async fn play(index: usize, part: Part) -> io::Result<String> {
    match part {
        Part::Thinking(text) => return Ok(event(json!({"reasoning_content": text}))),
        Part::Text(text) => return Ok(event(json!({"content": text}))),
        Part::Call(call) => return Ok(call_events(index, call)),
        Part::Wait(gate) => gate.pass().await,
        Part::Pause(duration) => tokio::time::sleep(duration).await,
        Part::Cut => {
            // Lets the server write out what came before.
            tokio::task::yield_now().await;
            return Err(io::ErrorKind::ConnectionReset.into());
        }
    }
    Ok(": still here\n\n".into())
}

fn call_events(index: usize, Call { id, name, arguments, signature }: Call) -> String {
    let id = match id {
        CallId::Fresh => Some(format!("call_{}", ulid::Ulid::generate())),
        CallId::Given(id) => id,
    };
    let (head, tail) = arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
    let mut fragments = [
        json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": head}}),
        json!({"index": index, "function": {"arguments": tail}}),
    ];
    if let Some(signature) = signature {
        fragments[0]["extra_content"] = json!({"google": {"thought_signature": signature}});
    }
    fragments.map(|fragment| event(json!({"tool_calls": [fragment]}))).concat()
}

fn event(delta: Value) -> String {
    format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]}))
}

#[test]
fn the_model_notices_each_kind_of_malformed_history() {
    let user = json!({"role": "user", "content": "go"});
    let result = json!({"role": "tool", "tool_call_id": "a", "content": "ok"});
    let call =
        |text| json!({"role": "assistant", "tool_calls": [{"id": "a", "function": {"arguments": text}}]});
    let passes = |messages: Value| Request(json!({"messages": messages})).check().is_ok();

    assert!(passes(json!([user, call("{}"), result])));
    assert!(!passes(json!([user, call("{}")])));
    assert!(!passes(json!([user, call("{}"), user, result])));
    assert!(!passes(json!([user, result])));
    assert!(!passes(json!([user, call("{"), result])));
    assert!(!passes(json!([user, call("{}"), result, call("{}"), result])));
    assert!(!passes(json!([user, {"role": "assistant", "content": ""}])));
}
