//! One module for each kind of load. A scenario fails if the server's answers are wrong.

mod connections;
mod long;
mod soak;
mod stored;
mod stream;
mod subagents;
mod tree;
mod write;

use anyhow::Result;
use clap::{Subcommand, builder::RangedU64ValueParser};
use serde::Serialize;

use crate::{bench::Bench, report::Report};

#[derive(Subcommand, Serialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub(crate) enum Scenario {
    /// Many sessions stream at once: token latency, CPU for a token, memory.
    Stream(stream::Stream),
    /// Many idle sockets, and an event that goes to all of them.
    Connections(connections::Connections),
    /// Many stored sessions: list pages, start-up, idle memory.
    Stored(stored::Stored),
    /// A session of many turns: opening it beside a short one, fork, undo, export.
    Long(long::Long),
    /// Mixed work for a long time: memory, descriptors and processes as it goes.
    Soak(soak::Soak),
    /// A tool call that writes a large file: the bytes that each dialect sends.
    Write(write::Write),
    /// Grep and file suggestions in a tree of many files.
    Tree(tree::Tree),
    /// A turn that starts many subagents at once.
    Subagents(subagents::Subagents),
}

impl Scenario {
    pub(crate) async fn run(&self, bench: &mut Bench, report: &mut Report) -> Result<()> {
        match self {
            Self::Stream(scenario) => scenario.run(bench, report).await,
            Self::Connections(scenario) => scenario.run(bench, report).await,
            Self::Stored(scenario) => scenario.run(bench, report).await,
            Self::Long(scenario) => scenario.run(bench, report).await,
            Self::Soak(scenario) => scenario.run(bench, report).await,
            Self::Write(scenario) => scenario.run(bench, report).await,
            Self::Tree(scenario) => scenario.run(bench, report).await,
            Self::Subagents(scenario) => scenario.run(bench, report).await,
        }
    }
}

/// Parses a size.
fn at_least(least: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least as u64..=u32::MAX.into())
}
