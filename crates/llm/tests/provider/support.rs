//! A provider that writes exactly the bytes it is told to, and a reader that sums up a reply.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use myelin_llm::{
    Abilities, Api, Block, Client, Completion, Error, Model, Piece, Progress, Reply, Request, ToolCall,
};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;

pub(crate) const ASK: Request<'static> =
    Request { system: "", messages: &[], tools: &[], thinking: None, max_output_tokens: None, cache_key: "" };
pub(crate) const DONE: &str = "data: [DONE]\n\n";

pub(crate) enum Step {
    Write(String),
    Pause(Duration),
    /// Says nothing more until the client hangs up.
    Hold,
    Close,
}

pub(crate) fn head(status: u16, headers: &str) -> Step {
    Step::Write(format!("HTTP/1.1 {status} X\r\n{headers}transfer-encoding: chunked\r\n\r\n"))
}

pub(crate) fn sse_head() -> Step {
    head(200, "content-type: text/event-stream\r\n")
}

/// One chunk of the body. An empty one ends it.
pub(crate) fn part(text: &str) -> Step {
    Step::Write(format!("{:x}\r\n{text}\r\n", text.len()))
}

pub(crate) fn response(status: u16, headers: &str, body: &str) -> Vec<Step> {
    let length = body.len();
    vec![Step::Write(format!("HTTP/1.1 {status} X\r\n{headers}content-length: {length}\r\n\r\n{body}"))]
}

pub(crate) fn sse(body: &str) -> Vec<Step> {
    response(200, "content-type: text/event-stream\r\n", body)
}

pub(crate) fn event(data: Value) -> String {
    format!("data: {data}\n\n")
}

pub(crate) fn delta(delta: Value) -> String {
    event(json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]}))
}

pub(crate) fn say(text: &str) -> String {
    delta(json!({"content": text}))
}

pub(crate) fn finish(reason: &str) -> String {
    event(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}))
}

pub(crate) fn hello() -> String {
    say("hello") + &finish("stop") + DONE
}

#[derive(Clone)]
pub(crate) struct Seen {
    pub(crate) connection: usize,
    pub(crate) head: String,
    pub(crate) body: Value,
}

type Responder = Box<dyn Fn(&Seen) -> Vec<Step> + Send + Sync>;

struct State {
    respond: Responder,
    seen: Mutex<Vec<Seen>>,
    hung_up: Notify,
}

pub(crate) struct Provider {
    pub(crate) model: Model,
    state: Arc<State>,
    _server: JoinSet<()>,
}

impl Provider {
    /// Answers each request with the next script.
    pub(crate) async fn start(scripts: impl IntoIterator<Item = Vec<Step>>) -> Self {
        let scripts = Mutex::new(scripts.into_iter().collect::<VecDeque<_>>());
        Self::answering(move |_| scripts.lock().unwrap().pop_front().unwrap()).await
    }

    pub(crate) async fn answering(respond: impl Fn(&Seen) -> Vec<Step> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let model = Model {
            api: Api::OpenAiChat,
            base_url: format!("http://{}/v1", listener.local_addr().unwrap()),
            api_key: None,
            name: "m".into(),
            headers: Vec::new(),
            max_output_tokens: None,
            idle_timeout: Duration::from_secs(600),
            abilities: Abilities::default(),
        };
        let state =
            Arc::new(State { respond: Box::new(respond), seen: Mutex::default(), hung_up: Notify::new() });
        let (mut server, shared) = (JoinSet::new(), state.clone());
        server.spawn(async move {
            let mut connections = JoinSet::new();
            for number in 0.. {
                connections.spawn(serve(listener.accept().await.unwrap().0, number, shared.clone()));
            }
        });
        Self { model, state, _server: server }
    }

    pub(crate) fn speaking(mut self, api: Api, name: &str) -> Self {
        (self.model.api, self.model.name) = (api, name.into());
        self
    }

    pub(crate) fn last_body(&self) -> Value {
        self.seen().pop().unwrap().body
    }

    pub(crate) async fn send(&self, request: Request<'_>) -> Answer {
        Answer::read(Client::new().stream(&self.model, request).await).await
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.state.seen.lock().unwrap().clone()
    }

    pub(crate) async fn expect_hang_up(&self) {
        tokio::time::timeout(Duration::from_secs(30), self.state.hung_up.notified()).await.unwrap();
    }

    pub(crate) async fn ask(&self) -> Answer {
        self.send(ASK).await
    }
}

async fn serve(socket: TcpStream, connection: usize, state: Arc<State>) -> Option<()> {
    socket.set_nodelay(true).unwrap();
    let mut socket = BufReader::new(socket);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            socket.read_line(&mut head).await.ok().filter(|read| *read > 0)?;
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        socket.read_exact(&mut body).await.unwrap();
        let seen = Seen { connection, head, body: serde_json::from_slice(&body).unwrap() };
        let script = (state.respond)(&seen);
        state.seen.lock().unwrap().push(seen);
        for step in script {
            match step {
                Step::Write(text) => socket.write_all(text.as_bytes()).await.ok()?,
                Step::Pause(time) => tokio::time::sleep(time).await,
                Step::Close => return None,
                Step::Hold => {
                    let _ = socket.read_u8().await;
                    state.hung_up.notify_one();
                    return None;
                }
            }
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Answer {
    pub(crate) thinking: String,
    pub(crate) text: String,
    /// A missing id reads as empty.
    pub(crate) calls: Vec<ToolCall>,
    pub(crate) batches: usize,
    pieces: Vec<Piece>,
    end: Option<Result<Completion, Error>>,
}

impl Answer {
    pub(crate) async fn to(script: Vec<Step>) -> Self {
        Provider::start([script]).await.ask().await
    }

    pub(crate) async fn read(reply: Result<Reply, Error>) -> Self {
        let mut answer = Self::default();
        let end = async {
            let mut reply = reply?;
            loop {
                match reply.next().await? {
                    Progress::Pieces(pieces) => answer.add(pieces),
                    Progress::Done(completion) => return Ok(completion),
                }
            }
        };
        answer.end = Some(end.await);
        answer
    }

    fn add(&mut self, pieces: Vec<Piece>) {
        assert!(!pieces.is_empty());
        self.batches += 1;
        self.pieces.extend(pieces.clone());
        for piece in pieces {
            match piece {
                Piece::Thinking(text) => self.thinking += &text,
                Piece::ThinkingSignature(_) => {}
                Piece::Text(text) => self.text += &text,
                Piece::CallStart { id, name } => {
                    assert_ne!(id.as_deref(), Some(""));
                    let id = id.unwrap_or_default();
                    self.calls.push(ToolCall { id, name, arguments: String::new(), signature: None });
                }
                Piece::CallArguments { call, text } => self.calls[call].arguments += &text,
                Piece::CallSignature { call, signature } => self.calls[call].signature = Some(signature),
            }
        }
    }

    /// The answer as a caller would keep it.
    pub(crate) fn blocks(&self) -> Vec<Block> {
        let (mut blocks, mut calls) = (Vec::new(), self.calls.iter().cloned());
        for piece in self.pieces.iter().cloned() {
            match (piece, blocks.last_mut()) {
                (Piece::Thinking(more), Some(Block::Thinking { text, signature: None }))
                | (Piece::Text(more), Some(Block::Text(text))) => *text += &more,
                (Piece::ThinkingSignature(it), Some(Block::Thinking { signature: open @ None, .. })) => {
                    *open = Some(it)
                }
                (Piece::ThinkingSignature(it), _) => {
                    blocks.push(Block::Thinking { text: String::new(), signature: Some(it) })
                }
                (Piece::Thinking(text), _) => blocks.push(Block::Thinking { text, signature: None }),
                (Piece::Text(text), _) => blocks.push(Block::Text(text)),
                (Piece::CallStart { .. }, _) => blocks.push(Block::Call(calls.next().unwrap())),
                (Piece::CallArguments { .. } | Piece::CallSignature { .. }, _) => {}
            }
        }
        blocks
    }

    #[track_caller]
    pub(crate) fn done(&self) -> Completion {
        self.end.clone().unwrap().unwrap()
    }

    #[track_caller]
    pub(crate) fn error(&self) -> Error {
        self.end.clone().unwrap().unwrap_err()
    }
}
