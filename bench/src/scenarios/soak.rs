//! Users take session after session through its whole life, and each also keeps one session all along.

use std::{
    cell::Cell,
    iter,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::Args;
use futures_util::{StreamExt, future::try_join_all, stream};
use serde::{Serialize, de::IgnoredAny};
use serde_json::json;
use tokio::time::sleep_until;

use super::at_least;
use crate::{
    api::Session,
    bench::Bench,
    frames::Dialect,
    model::{Model, Piece, paced, say},
    report::{Report, percentile},
};

const READINGS: u32 = 10;
const LOOKS_PER_READING: u32 = 21;
const WORD: &str = "heron ";

#[derive(Args, Serialize)]
pub(crate) struct Soak {
    #[arg(long, default_value_t = 1200, value_parser = at_least(1))]
    seconds: usize,
    #[arg(long, default_value_t = 6, value_parser = at_least(1))]
    users: usize,
}

struct Prompts {
    chat: String,
    endless: String,
    /// Each with a part of its answer.
    tools: Vec<(String, &'static str)>,
}

impl Soak {
    pub(super) async fn run(&self, bench: &Bench, report: &mut Report) -> Result<()> {
        let (start, length) = (Instant::now(), Duration::from_secs(self.seconds as u64));
        let rounds = Cell::new(0);
        let user = async |number: usize| -> Result<()> {
            let (prompts, dialect) =
                (Prompts::new(&bench.model, number), Dialect::ALL[number % Dialect::ALL.len()]);
            let lasting = bench.watched_session(dialect).await?;
            while start.elapsed() < length {
                bench.turn(&lasting, &prompts.chat, WORD).await?;
                live_a_session(bench, &prompts, dialect).await?;
                rounds.set(rounds.get() + 1);
            }
            Ok(())
        };
        let watching = async {
            let stretch = length / READINGS;
            for reading in 0..READINGS {
                let held = Held::during(bench, start + stretch * reading, stretch).await;
                held.report(report, &format!("up to {:?}", stretch * (reading + 1)));
            }
            Ok(())
        };
        let working = async { tokio::try_join!(try_join_all((0..self.users).map(user)), watching) };
        let (_, cost) = bench.measure(working).await?;

        report.count("sessions lived", rounds.get());
        report.millis("server CPU for each", cost.cpu / rounds.get().max(1) as u32);
        bench.server.settle().await;
        Held::now(bench).report(report, "at rest");
        Ok(())
    }
}

impl Prompts {
    fn new(model: &Model, user: usize) -> Self {
        let chat = model.script(|_| {
            paced(iter::repeat_with(|| Piece::Text(WORD.into())).take(40), Duration::from_millis(10)).boxed()
        });
        let path = format!("notes-{user}.txt");
        let call = |tool, arguments| model.calling(tool, vec![arguments]);
        let tools = vec![
            (call("Write", json!({"path": path, "content": WORD.repeat(200)})), "notes-"),
            (call("Read", json!({"path": path})), WORD),
            (call("Grep", json!({"pattern": WORD})), "notes-"),
            (call("Bash", json!({"command": format!("cat {path} | tr a-z A-Z")})), "HERON"),
            (call("Agent", json!({"prompt": chat, "description": "Watch birds"})), WORD),
        ];
        Self { chat, endless: model.script(|_| say(WORD).chain(stream::pending()).boxed()), tools }
    }
}

async fn live_a_session(bench: &Bench, prompts: &Prompts, dialect: Dialect) -> Result<()> {
    let (api, viewer) = (bench.api(), bench.watched_session(dialect).await?);
    let session = &viewer.session;
    api.prompt(session, &prompts.endless).await?;
    viewer.until("a reply to abort", |seen| !seen.text.is_empty()).await?;
    api.act(&session.path(":abort"), json!({})).await?;
    viewer.until_turns(1).await?;
    for (prompt, expected) in &prompts.tools {
        bench.turn(&viewer, prompt, expected).await?;
    }
    for view in ["/snapshot", "/messages", "/transcript?agent_id=main", "/history"] {
        api.get::<IgnoredAny>(&session.path(view)).await?;
    }
    api.get::<IgnoredAny>("/api/v1/sessions?page_size=20").await?;
    api.act("/api/v1/search", json!({"query": WORD})).await?;
    api.export(session).await?;
    let fork: Session = api.post(&session.path(":fork"), json!({})).await?;
    api.act(&fork.path(":undo"), json!({"count": 1})).await?;
    api.act(&fork.path(":delete"), json!({})).await?;
    api.act(&session.path(":delete"), json!({})).await
}

/// What the server's processes hold.
struct Held {
    memory: usize,
    anonymous_memory: usize,
    descriptors: usize,
    processes: usize,
}

impl Held {
    fn now(bench: &Bench) -> Self {
        let processes = bench.server.processes();
        Self {
            memory: processes.memory(),
            anonymous_memory: processes.anonymous_memory(),
            descriptors: processes.descriptors(),
            processes: processes.count(),
        }
    }

    /// The medians over a stretch of time. A leak moves them, and the work of a moment does not.
    async fn during(bench: &Bench, start: Instant, length: Duration) -> Self {
        let mut looks = Vec::new();
        for look in 1..=LOOKS_PER_READING {
            sleep_until((start + length * look / LOOKS_PER_READING).into()).await;
            looks.push(Self::now(bench));
        }
        let median = |of: fn(&Self) -> usize| percentile(&mut looks.iter().map(of).collect::<Vec<_>>(), 50);
        Self {
            memory: median(|held| held.memory),
            anonymous_memory: median(|held| held.anonymous_memory),
            descriptors: median(|held| held.descriptors),
            processes: median(|held| held.processes),
        }
    }

    fn report(&self, report: &mut Report, when: &str) {
        report.mebibytes(&format!("{when}: memory"), self.memory);
        report.mebibytes(&format!("{when}: anonymous memory"), self.anonymous_memory);
        report.count(&format!("{when}: descriptors"), self.descriptors);
        report.count(&format!("{when}: processes"), self.processes);
    }
}
