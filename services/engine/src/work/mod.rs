//! The jobs that a session starts. Each runs as a task of its own and reports back.

mod chat;
pub(crate) mod model;
mod plans;
pub(crate) mod spans;
pub(crate) mod summary;
pub(crate) mod tool;

use tokio::sync::mpsc;

use crate::agent::{JobId, Report};

/// A job's line to its session. A job that reports faster than the session can commit waits here.
#[derive(Clone)]
pub(crate) struct Reporter {
    pub(crate) job: JobId,
    pub(crate) session: mpsc::Sender<(JobId, Report)>,
}

impl Reporter {
    pub(crate) async fn send(&self, report: Report) {
        // A session that has stopped listening is about to cancel the job.
        let _ = self.session.send((self.job, report)).await;
    }
}
