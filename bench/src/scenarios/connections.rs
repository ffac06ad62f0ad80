//! Sockets are held through a heartbeat. Then sessions are created, of which every socket must hear.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use tokio::time::sleep;

use super::at_least;
use crate::{
    bench::{Bench, many},
    frames::Dialect,
    report::Report,
    viewer::Viewer,
};

const SESSIONS: usize = 4;
const EVENTS: usize = 10;

#[derive(Args, Serialize)]
pub(crate) struct Connections {
    #[arg(long, default_value_t = 10_000, value_parser = at_least(1))]
    connections: usize,
    /// How long they are left idle.
    #[arg(long, default_value_t = 10, value_parser = at_least(1))]
    seconds: usize,
    #[arg(long, default_value = "v1")]
    dialect: Dialect,
}

impl Connections {
    pub(super) async fn run(&self, bench: &Bench, report: &mut Report) -> Result<()> {
        let api = bench.api();
        let sessions = many(SESSIONS, async |_| api.create_session(bench.folder()).await).await?;
        bench.server.settle().await;
        let memory_before = bench.server.processes().memory();

        let join =
            async |number: usize| Viewer::join(api, sessions[number % SESSIONS].clone(), self.dialect).await;
        let (viewers, opening) = bench.measure(many(self.connections, join)).await?;
        report.millis("time to open and subscribe all", opening.time);
        report.micros_each("server CPU per connection opened", opening.cpu, self.connections);

        let holding = async {
            sleep(Duration::from_secs(self.seconds as u64)).await;
            Ok(())
        };
        report
            .millis("server CPU per idle second", bench.measure(holding).await?.1.cpu / self.seconds as u32);
        let memory = bench.server.processes().memory();
        report.mebibytes("memory", memory);
        let added = memory.saturating_sub(memory_before) as f64;
        report.add("memory per connection", added / 1024.0 / self.connections as f64, "KiB");

        let (latencies, announcing) = bench.measure(announce(bench, &viewers)).await?;
        report.micros_each("global event: server CPU per listener", announcing.cpu, latencies.len());
        report.latencies("global event latency", latencies);
        Ok(())
    }
}

/// The time from each request until each socket had heard.
async fn announce(bench: &Bench, viewers: &[Viewer]) -> Result<Vec<Duration>> {
    let before: Vec<_> = viewers.iter().map(|viewer| viewer.seen().sessions_announced).collect();
    let mut latencies = Vec::new();
    for event in 0..EVENTS {
        let start = Instant::now();
        bench.api().create_session(bench.folder()).await?;
        for (viewer, before) in viewers.iter().zip(&before) {
            viewer.until("a global event", |seen| seen.sessions_announced > before + event).await?;
            latencies.extend(viewer.seen().last_announced_at.map(|heard| heard - start));
        }
    }
    Ok(latencies)
}
