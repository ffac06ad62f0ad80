//! One reply starts all the subagents, and each streams a report for a second. Once for each dialect.

use std::{iter, time::Duration};

use anyhow::{Result, ensure};
use clap::Args;
use futures_util::StreamExt;
use serde::Serialize;
use serde_json::json;

use super::at_least;
use crate::{
    bench::Bench,
    frames::Dialect,
    model::{Piece, paced, say},
    report::Report,
};

const WORDS: u32 = 20;
const SIGN_OFF: &str = "That is all.";

#[derive(Args, Serialize)]
pub(crate) struct Subagents {
    #[arg(long, default_value_t = 50, value_parser = at_least(1))]
    subagents: usize,
}

impl Subagents {
    pub(super) async fn run(&self, bench: &Bench, report: &mut Report) -> Result<()> {
        let task = bench.model.script(|_| {
            let words = iter::repeat_with(|| Piece::Text("word ".into())).take(WORDS as usize);
            paced(words, Duration::from_secs(1) / WORDS).chain(say(SIGN_OFF)).boxed()
        });
        let calls =
            (0..self.subagents).map(|part| json!({"prompt": task, "description": format!("Part {part}")}));
        let prompt = bench.model.calling("Agent", calls.collect());
        for dialect in Dialect::ALL {
            let (name, viewer) = (dialect.name(), bench.watched_session(dialect).await?);
            let ((), cost) = bench.measure(bench.turn(&viewer, &prompt, SIGN_OFF)).await?;
            let seen = viewer.seen();
            let reports = seen.text.matches(SIGN_OFF).count();
            ensure!(reports == self.subagents, "{reports} subagents reported");
            report.millis(&format!("{name}: time for the turn"), cost.time);
            report.millis(&format!("{name}: server CPU per subagent"), cost.cpu / self.subagents as u32);
            report.add(
                &format!("{name}: received per subagent"),
                seen.bytes as f64 / 1024.0 / reports as f64,
                "KiB",
            );
        }
        report.mebibytes("memory", bench.server.processes().memory());
        Ok(())
    }
}
