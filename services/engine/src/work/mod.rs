//! The jobs that a session starts. Each runs as a task of its own and reports back.

pub(crate) mod model;
pub(crate) mod tool;

use std::{path::PathBuf, sync::Arc};

use myelin_tools::{Environment, Workspace};
use secrecy::ExposeSecret;
use tokio::sync::mpsc;

use crate::{
    agent::{JobId, Report},
    config::Variables,
    engine::Engine,
};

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

/// Where an agent's turn runs.
pub(crate) struct Site {
    pub(crate) engine: Arc<Engine>,
    pub(crate) session_id: String,
    pub(crate) cwd: String,
    pub(crate) client: Option<Arc<Variables>>,
}

impl Site {
    fn workspace(&self) -> Workspace {
        let (config, token) = (self.engine.config.current(), self.engine.access.server_token());
        let variables = self.client.as_ref().unwrap_or(&config.variables);
        let mut secrets = config.secrets(variables);
        secrets.push(token.expose_secret());
        Workspace {
            root: PathBuf::from(&self.cwd),
            session_dir: self.engine.home.session_dir(&self.session_id),
            sandbox: config.sandbox.clone(),
            environment: Environment::new(Variables::clone(variables), &secrets),
        }
    }
}
