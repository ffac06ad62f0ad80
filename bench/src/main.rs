//! Puts one kind of load on a server, checks what came of it, and prints what it cost.

mod api;
mod bench;
mod frames;
mod model;
mod processes;
mod report;
mod scenarios;
mod server;
mod viewer;

use std::{net::SocketAddr, path::PathBuf};

use anyhow::Result;
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{bench::Bench, model::Model, report::Report, scenarios::Scenario, server::Target};

/// A load generator for any server of Myelin's protocol that runs on this machine.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Where to serve the scripted model. The server needs a model named `bench` at http://ADDRESS/v1.
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:18628")]
    model_listen: SocketAddr,
    /// Add the figures to this file, as one line of JSON.
    #[arg(long, value_name = "FILE", env = "BENCH_JSON")]
    json: Option<PathBuf>,
    #[command(subcommand)]
    scenario: Scenario,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    // The other half of the cores is the server's. A scenario has this thread to itself, so it may read
    // `/proc` and write files without holding up the model or the viewers.
    let workers = std::thread::available_parallelism()?.get().div_ceil(2);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .build()?
        .block_on(run(arguments))
}

async fn run(arguments: Arguments) -> Result<()> {
    let model = Model::serve(arguments.model_listen).await?;
    let mut bench = Bench::new(arguments.target, model).await?;
    let mut report = Report::begin(&arguments.scenario)?;
    let outcome = arguments.scenario.run(&mut bench, &mut report).await;
    outcome.and(bench.server.stop().await)?;
    arguments.json.map_or(Ok(()), |file| report.append_to(&file))
}
