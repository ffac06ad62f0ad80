//! A user and a model that act at random, and a record of what the server acknowledged to that user.

use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::harness::{
    Audience, Call, Envelope, Json, Model, PIXEL, Pages, Reply, Session, Turn, eventually, until,
};

/// Each command adds its own line to this file in the project.
pub const COMMAND_LOG: &str = "commands.log";
const BUSY: u64 = 40901;
const NOTHING_TO_COMPACT: u64 = 40910;
const NOTHING_TO_UNDO: u64 = 40911;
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
        match self.rng.random_range(0..17) {
            0 => Call::new("NoSuchTool", "{}"),
            1 => Call::new("Bash", r#"{"command": "ls"#),
            2 => Call::read("missing.txt"),
            3 => Call::new("TodoList", json!({"todos": [{"title": self.word(), "status": "in_progress"}]})),
            4 => Call::write(&self.name(), self.word()),
            5 | 6 => Call::question(),
            7 | 8 if may_delegate => Call::subagent(&self.turn(false)),
            9 if may_delegate => Call::new(
                "Agent",
                json!({"prompt": self.turn(false), "description": "Aside", "run_in_background": true}),
            ),
            10 | 11 => Call::new(
                "Bash",
                json!({"command": self.command(), "description": "Aside", "run_in_background": true}),
            ),
            12 => Call::new(["EnterPlanMode", "ExitPlanMode"].choose(self.rng).unwrap(), "{}"),
            _ => Call::bash(self.command()),
        }
    }

    fn command(&mut self) -> String {
        let seconds = [0.03, 0.03, 0.2].choose(self.rng).unwrap();
        format!("echo {} | tee -a {COMMAND_LOG}; sleep {seconds}; echo 🦀 >&2", self.name())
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

/// Prompts, steers, answers, aborts, reshapes and watches one session, whether or not the server is up.
pub struct User {
    pub session: Session,
    /// The first was there from the start and never hangs up. The others come and go.
    pub audiences: Vec<Audience>,
    /// The ids of the prompts that were acknowledged, in order.
    pub prompts: Vec<String>,
    /// The interactions whose answer was acknowledged, and the state that it gave them.
    pub answers: Vec<(String, &'static str)>,
    /// The turns that it asked to have removed, whether or not that was acknowledged.
    doomed: Vec<Turn>,
    /// The forks that were acknowledged, each with the turns that it must begin with.
    forks: Vec<(Session, Vec<Turn>)>,
    unsent: Vec<String>,
    rng: StdRng,
}

impl User {
    pub async fn new(session: Session, unsent: Vec<String>, seed: u64) -> Self {
        let (audiences, rng) = (vec![Audience::join(&session).await], StdRng::seed_from_u64(seed));
        let (prompts, answers, doomed, forks) = Default::default();
        Self { session, audiences, prompts, answers, doomed, forks, unsent, rng }
    }

    /// Whether a prompt or an interaction was in a turn that may have been removed.
    pub fn may_have_removed(&self, id: &str) -> bool {
        self.doomed.iter().any(|turn| turn.0.to_string().contains(&format!("{id:?}")))
    }

    /// Each fork still has its original's past, and goes on from there in every dialect.
    pub async fn check_forks(&self) {
        for (fork, past) in &self.forks {
            let mut audience = Audience::join(fork).await;
            assert_eq!(fork.run("go on here").await.state(), "completed");
            assert_eq!(fork.turns().await[..past.len()], past[..]);
            audience.converge(&Pages::read(fork).await).await;
        }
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
            0..50 if is_idle && !self.prompts.is_empty() => self.reshape().await?,
            90.. if state["main_turn_active"] == false && !is_idle => self.reshape().await?,
            _ if is_idle => self.submit().await,
            0..6 => self.submit().await,
            6..8 => drop(self.send(":abort", &json!({})).await?.data()),
            8..10 => self.abort_last_prompt().await?,
            10..15 if self.audiences.len() < 3 => self.audiences.push(Audience::join(&self.session).await),
            15..20 => self.audiences[1..].iter_mut().for_each(Audience::disconnect),
            20..30 => self.steer().await?,
            30 => self.set_plan_mode().await?,
            31..34 => self.stop_or_detach_task().await?,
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
        if self.rng.random_bool(0.2) {
            let image = json!({"type": "image", "source": {"kind": "base64", "media_type": "image/png", "data": PIXEL}});
            body["content"].as_array_mut().unwrap().push(image);
        }
        let mut attempts = 0;
        let reply = eventually("a prompt to be taken", async || {
            attempts += 1;
            self.send("/prompts", &body).await
        });
        let reply = reply.await;
        assert!(reply.code() == 0 || (reply.code() == 40927 && attempts > 1), "{reply:?}");
        self.prompts.push(id);
    }

    /// Any of these is refused if a task's end has started a turn meanwhile.
    async fn reshape(&mut self) -> Option<()> {
        let mut turns = Turn::all_in(&self.read("/transcript?agent_id=main&page_size=100").await?);
        turns.retain(|turn| turn.state() != "running");
        let last_prompted = turns.iter().rposition(|turn| turn.0["origin"]["kind"] == "user");
        let (action, first_doomed, refusal) = match self.rng.random_range(0..10) {
            0..4 => (":undo", last_prompted, NOTHING_TO_UNDO),
            4 => (":clear", Some(0), BUSY),
            5..7 => (":compact", None, NOTHING_TO_COMPACT),
            7 => (":fork", None, BUSY),
            _ => return self.set_plan_mode().await,
        };
        self.doomed.extend(turns.drain(first_doomed.unwrap_or(turns.len())..));
        let reply = self.send(action, &json!({})).await?;
        assert!([0, BUSY, refusal].contains(&reply.code()), "{action}: {reply:?}");
        if action == ":fork" && reply.code() == 0 {
            self.forks.push((self.session.api.session(reply.data()["id"].text()), turns));
        }
        Some(())
    }

    async fn set_plan_mode(&mut self) -> Option<()> {
        let body = json!({"agent_config": {"plan_mode": self.rng.random_bool(0.5)}});
        self.send("/profile", &body).await?.data();
        Some(())
    }

    async fn steer(&self) -> Option<()> {
        let reply = self.send("/prompts:steer", &json!({"prompt_ids": [self.prompts.last()?]})).await?;
        assert!(matches!(reply.code(), 0 | 40402), "{reply:?}");
        Some(())
    }

    async fn stop_or_detach_task(&mut self) -> Option<()> {
        let running = self.read("/tasks?status=running").await?;
        let id = running["items"].list().choose(&mut self.rng)?["id"].text();
        let action = ["cancel", "detach"].choose(&mut self.rng)?;
        let reply = self.send(&format!("/tasks/{id}:{action}"), &json!({})).await?;
        assert!(matches!(reply.code(), 0 | 40406 | 40904), "{action}: {reply:?}");
        Some(())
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
