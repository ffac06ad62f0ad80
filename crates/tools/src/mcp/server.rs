//! A configured server across its connections: when to try it again, and what to say about it.

use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::Transport;
use super::config::Entry;
use super::connection::{Keeper, Phase};
use super::transport::bearer_token;
use crate::Workspace;

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub name: String,
    pub transport: Transport,
    pub state: State,
    pub tool_count: usize,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Connecting,
    Connected,
    /// Disabled in its configuration.
    Disconnected,
    Error,
}

/// Dropping it ends its connection.
pub(super) struct Server {
    name: String,
    entry: Entry,
    workspace: Workspace,
    pub(super) phase: watch::Receiver<Phase>,
    /// How many attempts in a row failed before the present one.
    failures: u32,
    is_failure_reported: bool,
    _stop: DropGuard,
}

impl Server {
    /// False too if the session's present client has another token for it.
    pub(super) fn serves(&self, entry: &Entry, workspace: &Workspace) -> bool {
        self.entry == *entry && bearer_token(entry, &self.workspace) == bearer_token(entry, workspace)
    }

    pub(super) fn start(name: String, entry: Entry, workspace: Workspace, tasks: &TaskTracker) -> Self {
        let is_enabled = entry.config.is_enabled();
        let (sender, phase) = watch::channel(if is_enabled { Phase::Connecting } else { Phase::Disabled });
        let stop = CancellationToken::new();
        if is_enabled {
            tasks
                .spawn(Keeper::new(name.clone(), entry.clone(), workspace.clone(), sender).run(stop.clone()));
        }
        Self {
            name,
            entry,
            workspace,
            phase,
            failures: 0,
            is_failure_reported: false,
            _stop: stop.drop_guard(),
        }
    }

    pub(super) fn restart(&mut self, tasks: &TaskTracker) {
        *self = Self::start(self.name.clone(), self.entry.clone(), self.workspace.clone(), tasks);
    }

    /// Replaces a dead connection at once, and a failed attempt after a pause that doubles.
    pub(super) fn revive(&mut self, tasks: &TaskTracker) {
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.failures)).min(LONGEST_PAUSE);
        let phase = self.phase.borrow().clone();
        match phase {
            Phase::Lost { .. } => self.restart(tasks),
            Phase::Connected(connection, _) if connection.is_broken() => self.restart(tasks),
            Phase::Failed { at, .. } if at.elapsed() >= pause => {
                let history = (self.failures + 1, self.is_failure_reported);
                self.restart(tasks);
                (self.failures, self.is_failure_reported) = history;
            }
            _ => {}
        }
    }

    /// A server that failed last time is tried without holding up the turn.
    pub(super) fn is_worth_waiting_for(&self) -> bool {
        self.failures == 0
    }

    /// Why it cannot be used, once for each run of failures.
    pub(super) fn take_failure(&mut self) -> Option<String> {
        let cause = self.status().error.filter(|_| !self.is_failure_reported)?;
        self.is_failure_reported = true;
        Some(format!("The MCP server {:?} is not available: {cause}", self.name))
    }

    pub(super) fn status(&self) -> Status {
        let (state, tool_count, error) = match &*self.phase.borrow() {
            Phase::Disabled => (State::Disconnected, 0, None),
            Phase::Connecting => (State::Connecting, 0, None),
            Phase::Connected(_, catalog) => (State::Connected, catalog.tools.len(), None),
            Phase::Failed { cause, .. } | Phase::Lost { cause } => (State::Error, 0, Some(cause.clone())),
        };
        Status { name: self.name.clone(), transport: self.entry.config.transport(), state, tool_count, error }
    }
}

/// The phase that connecting leads to, or `None` if the server is closed first.
pub(super) async fn settled(mut phase: watch::Receiver<Phase>) -> Option<Phase> {
    phase.wait_for(|phase| !matches!(phase, Phase::Connecting)).await.ok().map(|phase| phase.clone())
}
