//! One session is given many turns, and then treated like one that has a single page of them.

use std::ops::Range;

use anyhow::{Result, ensure};
use clap::Args;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::json;

use super::at_least;
use crate::{
    api::{Api, Session},
    bench::{Bench, Cost},
    frames::Dialect,
    model::say,
    report::{Report, percentile},
    viewer::Viewer,
};

const PAGE_TURNS: usize = 20;
/// Enough to fill a page of messages too.
const SHORT_TURNS: usize = 50;
/// Prompts wait in the server's queue, so that it never waits for the generator.
const QUEUED_PROMPTS: usize = 16;
const SENTENCE: &str = "The change is made and its tests pass. ";

#[derive(Args, Serialize)]
pub(crate) struct Long {
    #[arg(long, default_value_t = 10_000, value_parser = at_least(SHORT_TURNS))]
    turns: usize,
}

impl Long {
    pub(super) async fn run(&self, bench: &mut Bench, report: &mut Report) -> Result<()> {
        let prompt = bench.model.script(|_| say(SENTENCE.repeat(10)));
        let short = bench.watched_session(Dialect::V1).await?;
        talk(bench.api(), &short, &prompt, 0..SHORT_TURNS).await?;
        let long = bench.watched_session(Dialect::V1).await?;
        let fifth = self.turns / 5;
        let ((), first) = bench.measure(talk(bench.api(), &long, &prompt, 0..fifth)).await?;
        talk(bench.api(), &long, &prompt, fifth..self.turns - fifth).await?;
        let ((), last) =
            bench.measure(talk(bench.api(), &long, &prompt, self.turns - fifth..self.turns)).await?;
        report.millis("server CPU per turn, first fifth", first.cpu / fifth as u32);
        report.millis("server CPU per turn, last fifth", last.cpu / fifth as u32);
        report.mebibytes("memory", bench.server.processes().memory());

        let sessions =
            [("short", short.session.clone(), SHORT_TURNS), ("long", long.session.clone(), self.turns)];
        drop((short, long));
        for (name, session, turns) in &sessions {
            bench.server.settle().await;
            report.cost(
                &format!("{name}: open"),
                bench.repeat(20, || open(bench.api(), session, *turns)).await?,
            );
            if let Some(cost) = open_cold(bench, session, *turns).await? {
                report.cost(&format!("{name}: open after a restart"), cost);
            }
        }
        for (name, session, turns) in &sessions {
            let api = bench.api();
            let (size, cost) = bench.measure(api.export(session)).await?;
            report.cost(&format!("{name}: export"), cost);
            report.mebibytes(&format!("{name}: export: size"), size);

            let (fork, cost) = bench.measure(api.post::<Session>(&session.path(":fork"), json!({}))).await?;
            report.cost(&format!("{name}: fork"), cost);
            open(api, &fork, *turns).await?;
            bench.server.settle().await;

            let ((), cost) = bench.measure(api.act(&session.path(":undo"), json!({"count": 1}))).await?;
            report.cost(&format!("{name}: undo"), cost);
            open(api, session, turns - 1).await?;
        }
        report.mebibytes("memory at the end", bench.server.processes().memory());
        Ok(())
    }
}

async fn talk(api: &Api, viewer: &Viewer, prompt: &str, turns: Range<usize>) -> Result<()> {
    for turn in turns.clone() {
        viewer.until_turns(turn.saturating_sub(QUEUED_PROMPTS)).await?;
        api.prompt(&viewer.session, &format!("{prompt} in turn {turn}")).await?;
    }
    viewer.until_turns(turns.end).await?;
    ensure!(viewer.seen().text.starts_with(SENTENCE), "the last turn has the wrong answer");
    Ok(())
}

#[derive(Deserialize)]
struct Transcript {
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    /// Only a turn has one.
    ordinal: Option<usize>,
}

/// What the clients of all three dialects do, taken together.
async fn open(api: &Api, session: &Session, turns: usize) -> Result<()> {
    api.get::<IgnoredAny>(&session.path("/snapshot")).await?;
    Viewer::join(api, session.clone(), Dialect::Transcript).await?;
    let query = format!("?agent_id=main&page_size={PAGE_TURNS}");
    api.get::<IgnoredAny>(&session.path(&format!("/history{query}"))).await?;
    let page: Transcript = api.get(&session.path(&format!("/transcript{query}"))).await?;
    let is_newest = page.items.iter().filter_map(|item| item.ordinal).eq(turns - PAGE_TURNS..turns);
    ensure!(is_newest, "the transcript's page does not hold the last of {turns} turns");
    Ok(())
}

/// The medians of a few restarts.
async fn open_cold(bench: &mut Bench, session: &Session, turns: usize) -> Result<Option<Cost>> {
    let (mut times, mut cpus) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        if bench.server.restart().await?.is_none() {
            return Ok(None);
        }
        bench.server.settle().await;
        let ((), cost) = bench.measure(open(bench.api(), session, turns)).await?;
        times.push(cost.time);
        cpus.push(cost.cpu);
    }
    Ok(Some(Cost { time: percentile(&mut times, 50), cpu: percentile(&mut cpus, 50) }))
}
