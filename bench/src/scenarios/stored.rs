//! Sessions are created without turns. Run it at two sizes to see what depends on their number.

use anyhow::{Result, ensure};
use clap::Args;
use serde::{Serialize, de::IgnoredAny};

use super::at_least;
use crate::{
    api::Page,
    bench::{Bench, many},
    processes::CpuClock,
    report::{Report, percentile},
};

const PAGE_SIZE: usize = 50;
const READS: u32 = 100;
const RESTARTS: usize = 5;

#[derive(Args, Serialize)]
pub(crate) struct Stored {
    #[arg(long, default_value_t = 100_000, value_parser = at_least(4 * PAGE_SIZE))]
    sessions: usize,
}

impl Stored {
    pub(super) async fn run(&self, bench: &mut Bench, report: &mut Report) -> Result<()> {
        let creating = many(self.sessions, async |_| bench.api().create_session(bench.folder()).await);
        let (sessions, cost) = bench.measure(creating).await?;
        report.millis("time to create all", cost.time);
        report.micros_each("server CPU per session created", cost.cpu, self.sessions);
        report.mebibytes("memory after creating", bench.server.processes().memory());
        bench.server.settle().await;

        measure_starts(bench, report).await?;

        let middle = &sessions[self.sessions / 2].id;
        for (name, path, length) in [
            ("first page", format!("/api/v1/sessions?page_size={PAGE_SIZE}"), Some(PAGE_SIZE)),
            (
                "middle page",
                format!("/api/v1/sessions?page_size={PAGE_SIZE}&before_id={middle}"),
                Some(PAGE_SIZE),
            ),
            ("v2 page, with its total", format!("/api/v2/sessions?page_size={PAGE_SIZE}"), Some(PAGE_SIZE)),
            ("workspaces, with their counts", "/api/v1/workspaces".to_owned(), None),
        ] {
            let read = async || {
                let listed = bench.api().get::<Page<IgnoredAny>>(&path).await?.items.len();
                ensure!(length.map_or(listed > 0, |length| listed == length), "{path} lists {listed}");
                Ok(())
            };
            report.cost(name, bench.repeat(READS, read).await?);
        }
        Ok(())
    }
}

async fn measure_starts(bench: &mut Bench, report: &mut Report) -> Result<()> {
    let (mut times, mut cpus, mut memories) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..RESTARTS {
        let Some(time) = bench.server.restart().await? else { return Ok(()) };
        bench.server.settle().await;
        let processes = bench.server.processes();
        times.push(time);
        cpus.push(processes.cpu_clock().since(&CpuClock::default()));
        memories.push(processes.memory());
    }
    report.millis("time to ready", percentile(&mut times, 50));
    report.millis("server CPU from its start until idle", percentile(&mut cpus, 50));
    report.mebibytes("idle memory", percentile(&mut memories, 50));
    Ok(())
}
