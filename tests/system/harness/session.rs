//! One session, over REST.

use serde_json::{Value, json};

use super::{Api, Envelope, Json, eventually};

#[derive(Clone)]
pub struct Session {
    pub api: Api,
    pub id: String,
}

/// A turn as the transcript shows it.
#[derive(Debug, PartialEq)]
pub struct Turn(pub Value);

impl Session {
    /// `tail` is what follows the session's id, such as `/prompts` or `:abort`.
    pub fn path(&self, tail: &str) -> String {
        format!("/api/v1/sessions/{}{tail}", self.id)
    }

    pub async fn get(&self, tail: &str) -> Value {
        self.api.get(&self.path(tail)).await
    }

    pub async fn post(&self, tail: &str, body: Value) -> Value {
        self.attempt(tail, body).await.data()
    }

    pub async fn attempt(&self, tail: &str, body: Value) -> Envelope {
        self.api.attempt(&self.path(tail), body).await
    }

    pub fn prompt_body(text: &str) -> Value {
        json!({"content": [{"type": "text", "text": text}]})
    }

    pub async fn attempt_prompt(&self, text: &str) -> Envelope {
        self.attempt("/prompts", Self::prompt_body(text)).await
    }

    /// Returns the prompt's id.
    pub async fn prompt(&self, text: &str) -> String {
        self.attempt_prompt(text).await.data()["prompt_id"].text().to_owned()
    }

    /// Prompts, and waits for the end of a turn that asks nothing.
    pub async fn run(&self, text: &str) -> Turn {
        self.prompt(text).await;
        self.finish().await
    }

    /// Waits until the session is idle, and returns its last turn.
    pub async fn finish(&self) -> Turn {
        eventually("the session to be idle", async || (self.get("").await["busy"] == false).then_some(()))
            .await;
        self.turns().await.pop().unwrap()
    }

    pub async fn abort(&self) {
        self.post(":abort", json!({})).await;
    }

    pub async fn transcript(&self) -> Value {
        self.get("/transcript?agent_id=main&page_size=100").await
    }

    pub async fn turns(&self) -> Vec<Turn> {
        Turn::all_in(&self.transcript().await)
    }

    /// Oldest first. The session must be at rest, and its `message_count` must agree.
    pub async fn messages(&self) -> Vec<Value> {
        let page = self.get("/messages?page_size=100").await;
        assert_eq!(self.get("").await["message_count"], page["items"].list().len(), "{page}");
        page["items"].list().iter().rev().cloned().collect()
    }

    /// Each message's origin, or its role if it has none.
    pub async fn outline(&self) -> String {
        let messages = self.messages().await;
        let kinds = messages
            .iter()
            .map(|message| message["metadata"]["origin"]["kind"].as_str().unwrap_or(message["role"].text()));
        kinds.collect::<Vec<_>>().join(" ")
    }

    /// Waits for a pending approval, and returns its id.
    pub async fn approval(&self) -> String {
        self.pending("approval").await
    }

    pub async fn question(&self) -> String {
        self.pending("question").await
    }

    async fn pending(&self, kind: &str) -> String {
        eventually(&format!("a pending {kind}"), async || {
            let listed = self.get(&format!("/{kind}s?status=pending")).await;
            Some(listed["items"].list().first()?[format!("{kind}_id")].text().to_owned())
        })
        .await
    }

    pub async fn approve(&self, id: &str) -> Envelope {
        self.attempt(&format!("/approvals/{id}"), json!({"decision": "approved"})).await
    }

    /// Chooses "Blue" in a [`super::Call::question`].
    pub fn answer_body() -> Value {
        json!({"answers": {"q_0": {"kind": "single", "option_id": "opt_0_1"}}})
    }

    pub async fn answer(&self, id: &str) -> Envelope {
        self.attempt(&format!("/questions/{id}"), Self::answer_body()).await
    }
}

impl Turn {
    pub fn all_in(page: &Value) -> Vec<Self> {
        page["items"].list().iter().filter(|item| item["kind"] == "turn").cloned().map(Self).collect()
    }

    pub fn prompt(&self) -> &str {
        self.0["prompt"].text()
    }

    pub fn state(&self) -> &str {
        self.0["state"].text()
    }

    pub fn step_states(&self) -> Vec<&str> {
        self.0["steps"].column("state")
    }

    pub fn frames(&self, kind: &str) -> Vec<&Value> {
        let frames = self.0["steps"].list().iter().flat_map(|step| step["frames"].list());
        frames.filter(|frame| frame["kind"] == kind).collect()
    }

    /// The text of all its steps.
    pub fn answer(&self) -> String {
        self.frames("text").iter().map(|frame| frame["text"].text()).collect()
    }

    pub fn tool_states(&self) -> Vec<&str> {
        self.frames("tool").iter().map(|frame| frame["state"].text()).collect()
    }

    pub fn tool_outputs(&self) -> Vec<&str> {
        self.frames("tool").iter().map(|frame| frame["output"].text()).collect()
    }
}
