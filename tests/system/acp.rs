//! `myelin acp` beside other clients, and across an engine's crash. `.ci/acp` covers the protocol itself.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::harness::{Call, Gate, Json, Reply, Role, Server, Session, within};

struct Editor {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
    /// Every `session/update` so far.
    updates: Vec<Value>,
}

impl Editor {
    async fn open(server: &Server) -> (Self, Session) {
        let mut process = server.spawn(&["acp"]);
        let output = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut editor = Self { process, output, updates: Vec::new() };
        editor.request("initialize", json!({"protocolVersion": 1})).await;
        editor.result("initialize").await;
        editor.request("session/new", json!({"cwd": server.project, "mcpServers": []})).await;
        let session = server.api.session(editor.result("session/new").await["sessionId"].text());
        (editor, session)
    }

    /// The method serves as the request's id.
    async fn request(&mut self, method: &str, params: Value) {
        let line =
            format!("{}\n", json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}));
        self.process.stdin.as_mut().unwrap().write_all(line.as_bytes()).await.unwrap();
    }

    async fn prompt(&mut self, session: &Session, text: &str) {
        let params = json!({"sessionId": session.id, "prompt": [{"type": "text", "text": text}]});
        self.request("session/prompt", params).await;
    }

    async fn read_until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let line = within("a message", self.output.next_line()).await.unwrap().unwrap();
            let message: Value = serde_json::from_str(&line).unwrap();
            self.updates.extend(message["params"].get("update").cloned());
            if wanted(&message) {
                return message;
            }
        }
    }

    async fn result(&mut self, method: &str) -> Value {
        let response = self.read_until(|message| message["id"] == method).await;
        response.get("result").unwrap_or_else(|| panic!("{response}")).clone()
    }

    async fn shown(&mut self, text: &str) {
        self.read_until(|message| message["params"]["update"]["content"]["text"] == text).await;
    }

    fn text(&self, kind: &str) -> String {
        let chunks = self.updates.iter().filter(|update| update["sessionUpdate"] == kind);
        chunks.map(|chunk| chunk["content"]["text"].text()).collect()
    }
}

#[tokio::test]
async fn another_client_can_answer_an_approval_and_start_a_turn() {
    let (server, gate) = (Server::start().await, Gate::default());
    server
        .model
        .script("work", [Reply::calling(Call::bash("echo ran > log")), Reply::saying("Ran.").wait(&gate)]);
    server.model.script("more", [Reply::saying("More.")]);
    let (mut editor, session) = Editor::open(&server).await;
    editor.prompt(&session, "work").await;
    let request = editor.read_until(|message| message["method"] == "session/request_permission").await;
    session.approve(&session.approval().await).await.data();
    let withdrawal = editor.read_until(|message| message["method"] == "$/cancel_request").await;
    assert_eq!(withdrawal["params"]["requestId"], request["id"]);
    gate.open();
    assert_eq!(editor.result("session/prompt").await["stopReason"], "end_turn");
    assert_eq!(server.read("log"), "ran\n");

    session.prompt("more").await;
    editor.shown("More.").await;
    assert_eq!(editor.text("user_message_chunk"), "more");
}

#[tokio::test]
async fn a_prompt_outlives_the_engine_and_nothing_is_shown_twice() {
    let (server, gate) = (Server::start().await, Gate::default());
    let first = Reply::saying("One.").call(Call::read("absent"));
    server.model.script("work", [first, Reply::saying("Two.").after(Reply::saying("Lost").wait(&gate))]);
    let (mut editor, session) = Editor::open(&server).await;
    editor.prompt(&session, "work").await;
    editor.shown("Lost").await;
    server.kill(Role::Engine).await;
    assert_eq!(editor.result("session/prompt").await["stopReason"], "end_turn");
    assert_eq!(
        editor.text("agent_message_chunk"),
        "One.Lost\n\n*The reply broke off, and starts again.*\n\nTwo."
    );
    assert_eq!(editor.updates.iter().filter(|update| update["sessionUpdate"] == "tool_call").count(), 1);
}

#[tokio::test]
async fn an_editor_that_leaves_cancels_its_turn() {
    let server = Server::start().await;
    server.model.script("work", [Reply::calling(Call::bash("touch ran"))]);
    let (mut editor, session) = Editor::open(&server).await;
    editor.prompt(&session, "work").await;
    editor.read_until(|message| message["method"] == "session/request_permission").await;
    drop(editor.process.stdin.take());
    assert!(within("the agent to leave", editor.process.wait()).await.unwrap().success());
    assert_eq!(session.finish().await.state(), "cancelled");
}
