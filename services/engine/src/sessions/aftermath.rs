//! What an actor does outside the store once something is committed: hooks, stray processes and deletion.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use myelin_proto::{ApiError, Event, Item, MAIN_AGENT, TurnState, event, watch_server_response};

use super::{actor::Actor, not_found, observers};
use crate::{blocking, storage_failed};

impl Actor {
    /// A process that a command leaves running ends if that turn is aborted, or the session is archived.
    pub(super) fn end_leftovers(&self, events: &[&Event]) {
        for event in events.iter().filter(|event| event.agent_id == MAIN_AGENT) {
            let since_ms = match &event.kind {
                Some(event::Kind::TurnEnded(ended)) if ended.state() == TurnState::Cancelled => {
                    event.at_ms.unsigned_abs().saturating_sub(ended.duration_ms)
                }
                Some(event::Kind::ArchiveChanged(changed)) if changed.archived => {
                    self.engine.terminals.end_session(&self.session_id);
                    0
                }
                _ => continue,
            };
            self.end_leftovers_since(UNIX_EPOCH + Duration::from_millis(since_ms));
        }
    }

    pub(super) fn has_leftovers(&self) -> bool {
        self.engine.config.current().sandbox.has_leftovers(&self.engine.home.session_dir(&self.session_id))
    }

    fn end_leftovers_since(&self, since: SystemTime) {
        self.engine
            .config
            .current()
            .sandbox
            .end_leftovers(&self.engine.home.session_dir(&self.session_id), since);
    }

    pub(super) fn notify_hooks(&mut self, events: &[&Event], items: &[Item]) {
        let starts_turn = events.iter().any(|event| matches!(event.kind, Some(event::Kind::TurnStarted(_))));
        let is_first = starts_turn && !std::mem::replace(&mut self.announced, true);
        // Most turns have no hooks, and know it.
        if self.jobs.surroundings.get().is_some_and(|found| found.hooks.is_empty())
            && !is_first
            && !self.jobs.lenders.has_hooks()
        {
            return;
        }
        let state = self.core.timeline().state();
        let observed = events.iter().filter_map(|event| observers::observe(event, state, items));
        let observations =
            is_first.then(|| observers::session_start(state)).into_iter().chain(observed).collect();
        observers::dispatch(self.jobs.site(&self.core, MAIN_AGENT), observations);
    }

    /// For an actor whose jobs have stopped. Gives what later callers are to be told.
    pub(super) async fn delete(&mut self) -> ApiError {
        let outcome = self.engine.store.delete_session(&self.session_id).await.map_err(storage_failed);
        if outcome.is_ok() {
            self.engine.terminals.end_session(&self.session_id);
            self.end_leftovers_since(UNIX_EPOCH);
            let folder = self.engine.home.session_dir(&self.session_id);
            // Most sessions never had a folder.
            let _ = blocking(|| std::fs::remove_dir_all(folder)).await;
            self.engine
                .announce(watch_server_response::Kind::SessionDeleted(self.core.timeline().session().clone()))
                .await;
        }
        for caller in self.deletions.drain(..) {
            let _ = caller.send(outcome.clone());
        }
        outcome.err().unwrap_or_else(|| not_found(&self.session_id))
    }
}
