//! What every scenario works with: a server, the model, a folder, and ways to measure.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use tempfile::TempDir;

use crate::{
    api::Api,
    frames::Dialect,
    model::Model,
    report::percentile,
    server::{Server, Target},
    viewer::Viewer,
};

/// The longest wait for any one thing, so that a run ends even if the server hangs.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
/// How many requests are in flight while a scenario is set up.
const REQUESTS_AT_ONCE: usize = 64;

pub(crate) struct Bench {
    pub(crate) server: Server,
    pub(crate) model: Model,
    folder: TempDir,
}

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub(crate) time: Duration,
    /// The server's.
    pub(crate) cpu: Duration,
}

impl Bench {
    pub(crate) async fn new(target: Target, model: Model) -> Result<Self> {
        Ok(Self {
            server: Server::reach(target).await?,
            model,
            folder: TempDir::with_prefix("myelin-bench-")?,
        })
    }

    pub(crate) fn api(&self) -> &Api {
        &self.server.api
    }

    /// The workspace of every session.
    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) async fn watched_session(&self, dialect: Dialect) -> Result<Viewer> {
        Viewer::join(self.api(), self.api().create_session(self.folder()).await?, dialect).await
    }

    /// Runs a turn in the viewer's session, whose answer must hold `expected`.
    pub(crate) async fn turn(&self, viewer: &Viewer, prompt: &str, expected: &str) -> Result<()> {
        let before = viewer.seen().turns_ended;
        self.api().prompt(&viewer.session, prompt).await?;
        viewer.until_turns(before + 1).await?;
        let answer = &viewer.seen().text;
        ensure!(answer.contains(expected), "the answer lacks {expected:?}: {answer:.500}");
        Ok(())
    }

    pub(crate) async fn measure<T>(&self, work: impl Future<Output = Result<T>>) -> Result<(T, Cost)> {
        let before = self.server.processes().cpu_clock();
        let start = Instant::now();
        let result = work.await?;
        let time = start.elapsed();
        Ok((result, Cost { time, cpu: self.server.processes().cpu_clock().since(&before) }))
    }

    /// The median time and the mean CPU of doing something again and again.
    pub(crate) async fn repeat(&self, times: u32, work: impl AsyncFn() -> Result<()>) -> Result<Cost> {
        let rounds = async {
            let mut samples = Vec::new();
            for _ in 0..times {
                let start = Instant::now();
                work().await?;
                samples.push(start.elapsed());
            }
            Ok(samples)
        };
        let (mut samples, total) = self.measure(rounds).await?;
        Ok(Cost { time: percentile(&mut samples, 50), cpu: total.cpu / times })
    }
}

/// Does `work` for each number below `count`, many at once, and gives the results in order.
pub(crate) async fn many<T>(count: usize, work: impl AsyncFn(usize) -> Result<T>) -> Result<Vec<T>> {
    stream::iter(0..count).map(|number| work(number)).buffered(REQUESTS_AT_ONCE).try_collect().await
}

pub(crate) async fn within<T>(what: &str, future: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(PATIENCE, future).await.with_context(|| format!("gave up waiting for {what}"))
}
