//! What a client is sent must grow no faster than the work that it is told of.

use std::{convert::Infallible, io, time::Duration};

use axum::{Router, body::Body, http::header::CONTENT_TYPE, routing::post};
use futures_util::{StreamExt, stream};
use myelin_proto::{WatchSessionRequest, event, watch_session_response::Kind};
use prost::Message;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::TcpListener,
    process::{Child, ChildStdout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::harness::{Server, Site, Socket, V1, V3, within};

const FILE_BYTES: usize = 400_000;
const PIECE_BYTES: usize = 1000;
/// gRPC has most: the pieces, under two copies as the call doubles, and then input and display in two events and
/// three changes. Repeating the call for each piece would make 200.
const MOST_COPIES: usize = 13;

/// A server whose model answers a prompt by writing a large file of that name, a small piece at a time.
struct Scene {
    server: Server,
    _model: AbortOnDropHandle<io::Result<()>>,
}

impl Scene {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = Site::new().await;
        site.configure(&format!(
            "default_model = 'slow'\ndefault_permission_mode = 'yolo'\n[models.slow]\nprovider = 'slow'\n\
             [providers.slow]\ntype = 'openai'\nbase_url = 'http://{}'\n",
            listener.local_addr().unwrap()
        ));
        let reply = async |axum::Json(request)| ([(CONTENT_TYPE, "text/event-stream")], reply_to(&request));
        let model = axum::serve(listener, Router::new().route("/chat/completions", post(reply)));
        let model = AbortOnDropHandle::new(tokio::spawn(model.into_future()));
        Self { server: Server::on(site, &[]).await, _model: model }
    }

    #[track_caller]
    fn assert_linear(&self, file: &str, client: &str, received: usize) {
        assert_eq!(self.server.read(file).len(), FILE_BYTES);
        let expected = FILE_BYTES..MOST_COPIES * FILE_BYTES;
        assert!(expected.contains(&received), "{client} was sent {received} bytes");
    }
}

#[tokio::test]
async fn a_cleared_session_opens_without_all_its_old_prompts() {
    let server = Server::start().await;
    let session = server.session().await;
    for number in 0..12 {
        session.run(&format!("{number} {}", "x".repeat(40_000))).await;
    }
    session.post(":clear", json!({})).await;
    let page = session.get("/transcript?agent_id=main").await.to_string();
    assert!(page.contains("11 xxx") && !page.contains("5 xxx"), "the page has {} bytes", page.len());
}

fn reply_to(request: &Value) -> Body {
    let messages = request["messages"].as_array().unwrap();
    let (deltas, finish) = if messages.iter().any(|message| message["role"] == "tool") {
        (vec![json!({"content": "Written."})], "stop")
    } else {
        let path = &messages.iter().find(|message| message["role"] == "user").unwrap()["content"];
        let arguments = json!({"path": path, "content": "x".repeat(FILE_BYTES)}).to_string();
        let opening = json!({"index": 0, "id": "call", "function": {"name": "Write"}});
        let pieces = (arguments.as_bytes().chunks(PIECE_BYTES))
            .map(|piece| json!({"index": 0, "function": {"arguments": str::from_utf8(piece).unwrap()}}));
        (
            [opening].into_iter().chain(pieces).map(|call| json!({"tool_calls": [call]})).collect(),
            "tool_calls",
        )
    };
    let choices = deltas.into_iter().map(|delta| json!({"index": 0, "delta": delta}));
    let choices = choices.chain([json!({"index": 0, "delta": {}, "finish_reason": finish})]);
    Body::from_stream(stream::iter(choices).then(async |choice| {
        // The engine joins pieces that come together.
        tokio::time::sleep(Duration::from_millis(2)).await;
        Ok::<_, Infallible>(format!("data: {}\n\n", json!({"choices": [choice]})))
    }))
}

/// A JSON-RPC client of Wire or ACP that only counts what it is sent.
struct Counter {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
    received: usize,
}

impl Counter {
    fn start(site: &Site, arguments: &[&str]) -> Self {
        let mut process = site.spawn(arguments);
        Self { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process, received: 0 }
    }

    async fn call(&mut self, method: &str, params: Value) -> Value {
        let request = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
        self.process.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).await.unwrap();
        loop {
            let line = within(method, self.lines.next_line()).await.unwrap().unwrap();
            self.received += line.len();
            let message: Value = serde_json::from_str(&line).unwrap();
            if message["id"] == method {
                return message.get("result").unwrap_or_else(|| panic!("{message}")).clone();
            }
        }
    }
}

#[tokio::test]
async fn a_streamed_call_costs_each_watcher_a_few_copies_of_its_arguments() {
    let scene = Scene::start().await;
    let (server, session) = (&scene.server, scene.server.session().await);
    let mut sockets = Vec::new();
    for (dialect, path, kind, payload) in [
        ("v1", V1, "subscribe", json!({"session_ids": [session.id]})),
        ("transcript", V1, "subscribe_v2", json!({"session_id": session.id, "transcript": {"*": "delta"}})),
        ("v3", V3, "subscribe", json!({"session_id": session.id})),
    ] {
        let mut socket = Socket::open(&server.api, path).await;
        socket.request(kind, payload).await.unwrap();
        sockets.push((dialect, socket));
    }
    let request = WatchSessionRequest { session_id: session.id.clone(), ..Default::default() };
    let mut client = server.grpc().await.sessions().max_decoding_message_size(usize::MAX);
    let mut watch = client.watch_session(stream::iter([request])).await.unwrap().into_inner();

    session.prompt("watched").await;
    let (mut received, mut has_ended) = (0, false);
    while !has_ended {
        let response = within("an update", watch.message()).await.unwrap().unwrap();
        received += response.encoded_len();
        let Some(Kind::Updates(batch)) = response.kind else { continue };
        let mut events = batch.updates.into_iter().filter_map(|update| update.event?.kind);
        has_ended = events.any(|kind| matches!(kind, event::Kind::TurnEnded(_)));
    }
    scene.assert_linear("watched", "gRPC", received);
    // On v1's socket, this news comes after all that the turn sent.
    session.post("/profile", json!({"title": "The end"})).await;
    for (dialect, mut socket) in sockets {
        let is_last = |frame: &Value| {
            frame["payload"]["title"] == "The end"
                || (frame["type"] == "turn" && frame["status"] == "completed")
        };
        socket.find(is_last).await.unwrap();
        let received = socket.take().iter().map(|frame| frame.to_string().len()).sum();
        scene.assert_linear("watched", dialect, received);
    }
}

#[tokio::test]
async fn a_streamed_call_costs_each_local_client_a_few_copies_of_its_arguments() {
    let scene = Scene::start().await;

    let mut wire = Counter::start(&scene.server, &["--wire", "--yolo"]);
    wire.call("initialize", json!({"protocol_version": "1.10"})).await;
    wire.call("prompt", json!({"user_input": "wire"})).await;
    scene.assert_linear("wire", "Wire", wire.received);

    let mut acp = Counter::start(&scene.server, &["acp"]);
    acp.call("initialize", json!({"protocolVersion": 1})).await;
    let opened = acp.call("session/new", json!({"cwd": scene.server.project, "mcpServers": []})).await;
    let prompt = json!([{"type": "text", "text": "acp"}]);
    acp.call("session/prompt", json!({"sessionId": opened["sessionId"], "prompt": prompt})).await;
    scene.assert_linear("acp", "ACP", acp.received);

    let run = scene.server.myelin(&["run", "--json", "run"]).await.expect_code(0);
    scene.assert_linear("run", "myelin run", run.stdout.len());
}
