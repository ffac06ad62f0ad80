//! A user and a model that act at random, and a record of what the server acknowledged to that user.

use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::harness::{Audience, Call, Envelope, Json, Model, Reply, Session, eventually, until};

/// Each command adds its own line to this file in the project.
pub const COMMAND_LOG: &str = "commands.log";
const WORDS: [&str; 8] = ["plain ", "🦀", "👩‍👩‍👧 ", "界面", "e\u{301}", "\"quoted\\\" ", "line\n", "<b>𝄞</b>"];

/// Writes random scripts.
pub struct Playwright<'a> {
    pub model: &'a Model,
    pub rng: &'a mut StdRng,
}

impl Playwright<'_> {
    /// Returns the prompts of `count` turns.
    pub fn turns(&mut self, count: usize) -> Vec<String> {
        (0..count).map(|_| self.turn(true)).collect()
    }

    fn turn(&mut self, may_delegate: bool) -> String {
        let prompt = format!("task {} {}", self.name(), self.word().trim());
        let mut replies = Vec::new();
        for _ in 0..self.rng.random_range(0..=if may_delegate { 3 } else { 1 }) {
            let mut reply = self.prose();
            for _ in 0..self.rng.random_range(1..=3) {
                reply = reply.call(self.call(may_delegate)).pause(self.moment());
            }
            replies.push(self.maybe_after_a_cut(reply));
        }
        let last = self.prose().say(self.word());
        let fails = self.rng.random_bool(0.12);
        replies.push(if fails { Reply::refusing(400, "no such luck") } else { self.maybe_after_a_cut(last) });
        self.model.script(&prompt, replies);
        prompt
    }

    fn maybe_after_a_cut(&mut self, reply: Reply) -> Reply {
        if self.rng.random_bool(0.08) { reply.clone().after(reply.cut()) } else { reply }
    }

    fn prose(&mut self) -> Reply {
        let mut reply = Reply::default();
        for _ in 0..self.rng.random_range(0..8) {
            reply = if self.rng.random_bool(0.4) { reply.think(self.word()) } else { reply.say(self.word()) };
            reply = reply.pause(self.moment());
        }
        reply
    }

    fn call(&mut self, may_delegate: bool) -> Call {
        match self.rng.random_range(0..12) {
            0 => Call::new("NoSuchTool", "{}"),
            1 => Call::new("Bash", r#"{"command": "ls"#),
            2 => Call::read("missing.txt"),
            3 => Call::new("TodoList", json!({"todos": [{"title": self.word(), "status": "in_progress"}]})),
            4 => Call::write(&self.name(), self.word()),
            5 | 6 => Call::question(),
            7 | 8 if may_delegate => Call::subagent(&self.turn(false)),
            _ => Call::bash(format!("echo {} | tee -a {COMMAND_LOG}; sleep 0.03; echo 🦀 >&2", self.name())),
        }
    }

    fn word(&mut self) -> &'static str {
        WORDS.choose(self.rng).unwrap()
    }

    fn name(&mut self) -> String {
        format!("{:016x}", self.rng.random::<u64>())
    }

    fn moment(&mut self) -> Duration {
        Duration::from_millis(self.rng.random_range(0..12))
    }
}

/// Prompts, answers, aborts and watches one session, whether or not the server is up.
pub struct User {
    pub session: Session,
    /// The first was there from the start and never hangs up. The others come and go.
    pub audiences: Vec<Audience>,
    /// The ids of the prompts that were acknowledged, in order.
    pub prompts: Vec<String>,
    /// The interactions whose answer was acknowledged, and the state that it gave them.
    pub answers: Vec<(String, &'static str)>,
    unsent: Vec<String>,
    rng: StdRng,
}

impl User {
    pub async fn new(session: Session, unsent: Vec<String>, seed: u64) -> Self {
        let (audiences, rng) = (vec![Audience::join(&session).await], StdRng::seed_from_u64(seed));
        Self { session, audiences, prompts: Vec::new(), answers: Vec::new(), unsent, rng }
    }

    /// Returns once every prompt is sent and the session is idle.
    pub async fn work(&mut self) {
        until("the work to end", async || self.act().await == Some(true)).await;
    }

    /// Sends one more prompt, which releases a queue that was held, and works to the end.
    pub async fn wind_up(&mut self) {
        self.unsent.push("wind up".into());
        self.work().await;
    }

    /// Says whether all is done. `None` if a role is down.
    async fn act(&mut self) -> Option<bool> {
        for audience in &mut self.audiences {
            audience.poll().await;
        }
        let state = self.read("").await?;
        let is_idle = state["busy"] == false;
        if is_idle && self.unsent.is_empty() {
            return Some(true);
        }
        match self.rng.random_range(0..100) {
            _ if is_idle => self.submit().await,
            0..6 => self.submit().await,
            6..8 => drop(self.send(":abort", &json!({})).await?.data()),
            8..10 => self.abort_last_prompt().await?,
            10..15 if self.audiences.len() < 3 => self.audiences.push(Audience::join(&self.session).await),
            15..20 => self.audiences[1..].iter_mut().for_each(Audience::disconnect),
            _ if state["pending_interaction"] == "approval" => self.settle("approval").await?,
            _ if state["pending_interaction"] == "question" => self.settle("question").await?,
            _ => sleep(Duration::from_millis(self.rng.random_range(0..10))).await,
        }
        Some(false)
    }

    /// Repeats the request until it is answered, which its id makes safe.
    async fn submit(&mut self) {
        let Some(text) = self.unsent.pop() else { return };
        let (id, mut body) = (format!("prompt-{}", self.prompts.len()), Session::prompt_body(&text));
        body["prompt_id"] = id.clone().into();
        let mut attempts = 0;
        let reply = eventually("a prompt to be taken", async || {
            attempts += 1;
            self.send("/prompts", &body).await
        });
        let reply = reply.await;
        assert!(reply.code() == 0 || (reply.code() == 40927 && attempts > 1), "{reply:?}");
        self.prompts.push(id);
    }

    async fn abort_last_prompt(&self) -> Option<()> {
        let reply = self.send(&format!("/prompts/{}:abort", self.prompts.last()?), &json!({})).await?;
        assert!(matches!(reply.code(), 0 | 40402), "{reply:?}");
        Some(())
    }

    async fn settle(&mut self, kind: &str) -> Option<()> {
        let pending = self.read(&format!("/{kind}s?status=pending")).await?;
        let id = pending["items"].list().choose(&mut self.rng)?[format!("{kind}_id")].text().to_owned();
        let (action, body, code, state) = match (kind, self.rng.random_bool(0.75)) {
            ("approval", true) => ("", json!({"decision": "approved"}), 0, "approved"),
            ("approval", false) => ("", json!({"decision": "rejected", "feedback": "no 🙅"}), 0, "rejected"),
            (_, true) => ("", Session::answer_body(), 0, "answered"),
            (_, false) => (":dismiss", json!({}), 40909, "dismissed"),
        };
        let reply = self.send(&format!("/{kind}s/{id}{action}"), &body).await?;
        // Too many crashes can end the turn, and withdraw what it asked, between the two requests.
        if reply.code() != 40902 {
            assert_eq!(reply.code(), code, "{reply:?}");
            self.answers.push((id, state));
        }
        Some(())
    }

    async fn read(&self, tail: &str) -> Option<Value> {
        self.session.api.try_get(&self.session.path(tail)).await
    }

    async fn send(&self, tail: &str, body: &Value) -> Option<Envelope> {
        self.session.api.try_post(&self.session.path(tail), body).await
    }
}
