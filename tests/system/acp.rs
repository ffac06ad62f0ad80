//! `myelin acp` beside other clients, and across an engine's crash. `.ci/acp` covers the protocol itself.

use std::fmt::Display;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::harness::{Call, Gate, Json, Reply, Role, Server, Session, Turn, until, within};

struct Editor {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
    /// Every `session/update` so far.
    updates: Vec<Value>,
}

impl Editor {
    async fn start(server: &Server) -> Self {
        let mut process = server.spawn(&["acp"]);
        let output = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut editor = Self { process, output, updates: Vec::new() };
        editor.request("initialize", json!({"protocolVersion": 1})).await;
        editor.result("initialize").await;
        editor
    }

    async fn open(server: &Server) -> (Self, Session) {
        let mut editor = Self::start(server).await;
        editor.request("session/new", json!({"cwd": server.project, "mcpServers": []})).await;
        let session = server.api.session(editor.result("session/new").await["sessionId"].text());
        (editor, session)
    }

    async fn load(&mut self, server: &Server, session: &Session) {
        let params = json!({"sessionId": session.id, "cwd": server.project, "mcpServers": []});
        self.request("session/load", params).await;
        self.result("session/load").await;
    }

    async fn send(&mut self, line: impl Display) {
        self.process.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    /// The method serves as the request's id.
    async fn request(&mut self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params})).await;
    }

    async fn asked(&mut self) -> Value {
        self.read_until(|message| message["method"] == "session/request_permission").await
    }

    async fn decide(&mut self, outcome: Value) {
        let id = self.asked().await["id"].take();
        self.send(json!({"jsonrpc": "2.0", "id": id, "result": {"outcome": outcome}})).await;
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
    let request = editor.asked().await;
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
    editor.asked().await;
    drop(editor.process.stdin.take());
    assert!(within("the agent to leave", editor.process.wait()).await.unwrap().success());
    assert_eq!(session.finish().await.state(), "cancelled");
}

/// A session whose approval is pending, and whose editor died with the engine.
async fn after_a_reboot() -> (Server, Session) {
    let server = Server::start().await;
    server.model.script("work", [Reply::calling(Call::bash("echo ran > log"))]);
    let (mut editor, session) = Editor::open(&server).await;
    editor.prompt(&session, "work").await;
    let approval = session.approval().await;
    editor.process.kill().await.unwrap();
    server.kill(Role::Engine).await;
    assert_eq!(session.approval().await, approval);
    (server, session)
}

#[tokio::test]
async fn an_editor_adopts_a_dead_ones_turn_by_answering_its_approval() {
    let (server, session) = after_a_reboot().await;
    let mut editor = Editor::start(&server).await;
    editor.load(&server, &session).await;
    editor.decide(json!({"outcome": "selected", "optionId": "approve_once"})).await;
    assert_eq!((session.finish().await.state(), &*server.read("log")), ("completed", "ran\n"));
}

#[tokio::test]
async fn a_dead_editors_turn_gives_way_to_a_new_prompt() {
    let (server, session) = after_a_reboot().await;
    session.run("next").await;
    assert_eq!(session.turns().await.iter().map(Turn::state).collect::<Vec<_>>(), ["cancelled", "completed"]);
    assert_eq!(server.read("log"), "");
}

#[tokio::test]
async fn an_editor_can_stop_a_turn_from_elsewhere_but_does_not_by_leaving() {
    let server = Server::start().await;
    server.model.script("work", [Reply::calling(Call::bash("touch ran"))]);
    let (mut editor, session) = Editor::open(&server).await;
    session.prompt("work").await;
    editor.decide(json!({"outcome": "cancelled"})).await;
    assert_eq!(session.finish().await.state(), "cancelled");

    session.prompt("work").await;
    editor.asked().await;
    editor
        .send(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": session.id}}))
        .await;
    assert_eq!(session.finish().await.state(), "cancelled");

    session.prompt("work").await;
    editor.asked().await;
    drop(editor.process.stdin.take());
    within("the agent to leave", editor.process.wait()).await.unwrap();
    session.approve(&session.approval().await).await.data();
    assert_eq!(session.finish().await.state(), "completed");
}

#[tokio::test]
async fn a_steered_prompt_is_answered_when_the_turn_that_it_joined_ends() {
    let (server, gate) = (Server::start().await, Gate::default());
    server.model.script("talk", [Reply::saying("One.").wait(&gate)]);
    server.model.script("also", [Reply::saying("Two.")]);
    let (mut editor, session) = Editor::open(&server).await;
    session.prompt("talk").await;
    editor.shown("One.").await;
    editor.prompt(&session, "also").await;
    let queued = async || session.get("/prompts").await["queued"][0]["prompt_id"].clone();
    until("the prompt to be queued", async || queued().await.is_string()).await;
    session.post(&format!("/prompts/{}:steer", queued().await.text()), json!({})).await;
    gate.open();
    assert_eq!(editor.result("session/prompt").await["stopReason"], "end_turn");
    assert_eq!(editor.text("agent_message_chunk"), "One.Two.");
}

#[tokio::test]
async fn loading_an_open_session_shows_it_afresh_and_its_prompt_goes_on() {
    let server = Server::start().await;
    server.model.script("work", [Reply::saying("One.").call(Call::bash("true")), Reply::saying("Two.")]);
    let (mut editor, session) = Editor::open(&server).await;
    editor.prompt(&session, "work").await;
    editor.asked().await;
    editor.updates.clear();
    editor.load(&server, &session).await;
    editor.decide(json!({"outcome": "selected", "optionId": "approve_once"})).await;
    assert_eq!(editor.result("session/prompt").await["stopReason"], "end_turn");
    assert_eq!([editor.text("user_message_chunk"), editor.text("agent_message_chunk")], ["work", "One.Two."]);
}

#[tokio::test]
async fn a_prompt_cut_inside_a_surrogate_pair_is_answered() {
    let server = Server::start().await;
    let (mut editor, session) = Editor::open(&server).await;
    let params = json!({"sessionId": session.id, "prompt": [{"type": "text", "text": "cut HALF"}]});
    let request = json!({"jsonrpc": "2.0", "id": "cut", "method": "session/prompt", "params": params});
    editor.send(request.to_string().replace("HALF", r"\ud83d")).await;
    assert_eq!(editor.result("cut").await["stopReason"], "end_turn");
    assert_eq!(session.finish().await.prompt(), "cut \u{fffd}");
}

#[tokio::test]
async fn an_editor_that_reconnects_keeps_its_turn_though_another_prompt_waits() {
    let (server, gate) = (Server::start().await, Gate::default());
    server.model.script("work", [Reply::saying("One.").wait(&gate)]);
    let (mut editor, session) = Editor::open(&server).await;
    editor.prompt(&session, "work").await;
    editor.shown("One.").await;
    session.prompt("next").await;
    server.kill(Role::Engine).await;
    gate.open();
    assert_eq!(editor.result("session/prompt").await["stopReason"], "end_turn");
}
