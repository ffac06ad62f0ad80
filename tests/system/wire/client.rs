//! A Wire client, as an editor would be one.

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout},
};

use crate::harness::{Json, Outcome, Site, within};

pub const SESSION: &str = "from-the-editor";

pub struct Wire {
    pub child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    /// Every event and request so far.
    pub seen: Vec<Value>,
    /// The result of `initialize`.
    pub hello: Value,
}

impl Wire {
    /// `params` join those of `initialize`.
    pub async fn start(site: &Site, flags: &[&str], mut params: Value) -> Self {
        let mut child = site.spawn(&[&["--session", SESSION, "--wire"], flags].concat());
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut wire = Self { child, lines, seen: Vec::new(), hello: Value::Null };
        params["protocol_version"] = "1.10".into();
        wire.begin("initialize", params).await;
        wire.hello = wire.result().await;
        wire
    }

    async fn send(&mut self, mut frame: Value) {
        frame["jsonrpc"] = "2.0".into();
        self.send_line(&frame.to_string()).await;
    }

    pub async fn send_line(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\r\n").as_bytes()).await.unwrap();
    }

    pub async fn begin(&mut self, method: &str, params: Value) {
        self.send(json!({"id": 1, "method": method, "params": params})).await;
    }

    pub async fn prompt(&mut self, text: &str) {
        self.begin("prompt", json!({"user_input": text})).await;
    }

    pub async fn answer(&mut self, request: &Value, result: Value) {
        self.send(json!({"id": request["id"], "result": result})).await;
    }

    async fn read(&mut self) -> Value {
        let line = within("a line from Wire", self.lines.next_line()).await.unwrap().expect("Wire has ended");
        println!("< {line}");
        let frame: Value = serde_json::from_str(&line).unwrap();
        self.seen.extend(frame.get("params").cloned());
        frame
    }

    /// The payload of the next message of this type, which must come before any response.
    pub async fn next(&mut self, kind: &str) -> Value {
        loop {
            let frame = self.read().await;
            if frame["params"]["type"].text() == kind {
                return frame["params"]["payload"].clone();
            }
        }
    }

    /// The next response's result, or its error.
    pub async fn result(&mut self) -> Value {
        loop {
            let frame = self.read().await;
            if let Some(outcome) = frame.get("result").or(frame.get("error")) {
                return outcome.clone();
            }
        }
    }

    /// Runs a turn that asks nothing, and gives its text.
    pub async fn turn(&mut self, text: &str) -> String {
        self.seen.clear();
        self.prompt(text).await;
        self.finished().await;
        self.text()
    }

    pub async fn finished(&mut self) {
        assert_eq!(self.result().await, json!({"status": "finished"}));
    }

    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.seen
            .iter()
            .filter(|message| message["type"] == kind)
            .map(|message| &message["payload"])
            .collect()
    }

    pub fn text(&self) -> String {
        self.all("ContentPart").iter().filter_map(|part| part["text"].as_str()).collect()
    }

    pub async fn end(mut self) {
        drop(self.child.stdin.take());
        assert_eq!(Outcome::of(self.child).await.expect_code(0).stderr, "");
    }
}
