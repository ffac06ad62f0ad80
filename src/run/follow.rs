//! Watches a submitted prompt to its end, across engines.

use myelin_proto::event::Kind;
use myelin_proto::{
    ApiError, EVERY_AGENT, WatchSessionRequest, WatchSessionResponse, change, watch_session_response,
};
use tonic::{Code, Streaming};

use super::asker::Asker;
use super::output::{Closed, Output};
use super::submission::Submission;
use crate::report::{Outcome, Report, Tracker};
use myelin_client::{LocalEngine, is_passing, sessions};

pub(super) async fn follow(
    engine: &mut LocalEngine,
    submission: &Submission,
    queued: bool,
    output: &mut Output,
) -> anyhow::Result<Outcome> {
    let (session_id, prompt_id) = (submission.session_id.clone(), submission.prompt_id.clone());
    let tracker = Tracker::new(session_id.clone(), prompt_id.clone(), submission.turn_count);
    let asker = Asker::new(session_id.clone());
    output.show(&Report::Submitted { session_id, prompt_id, queued })?;
    let mut follower = Follower { engine, submission, tracker, asker, output };
    loop {
        let stream = follower.watch().await?;
        // Any engine but the one that took the prompt lacks this process's environment.
        submission.attach_client(follower.engine).await?;
        if let Some(outcome) = follower.read(stream).await? {
            return Ok(outcome);
        }
        follower.engine.reattach().await?;
    }
}

struct Follower<'a> {
    engine: &'a mut LocalEngine,
    submission: &'a Submission,
    tracker: Tracker,
    asker: Asker,
    output: &'a mut Output,
}

impl Follower<'_> {
    async fn watch(&mut self) -> anyhow::Result<Streaming<WatchSessionResponse>> {
        let request = &WatchSessionRequest {
            session_id: self.submission.session_id.clone(),
            from_turn: self.tracker.turns_needed(),
            recent_of: self.asker.awaits_news().then(|| EVERY_AGENT.to_owned()).into_iter().collect(),
            ..WatchSessionRequest::default()
        };
        let watch = |link| async { sessions(link).watch_session(tokio_stream::once(request.clone())).await };
        self.engine.call(watch).await
    }

    /// `None` if the stream broke before the turn ended.
    async fn read(&mut self, mut stream: Streaming<WatchSessionResponse>) -> anyhow::Result<Option<Outcome>> {
        loop {
            if let Some(outcome) = self.tracker.outcome() {
                return Ok(Some(outcome.clone()));
            }
            self.asker.ask(self.output)?;
            self.output.flush()?;
            tokio::select! {
                biased;
                message = stream.message() => match message {
                    Ok(Some(message)) => self.take(message)?,
                    Err(status) if !is_passing(&status) => return Err(ApiError::from(status).into()),
                    Err(status) if status.code() == Code::ResourceExhausted => return Ok(None),
                    Ok(None) | Err(_) => {
                        self.output.notice("Reconnecting to the engine.")?;
                        self.output.flush()?;
                        return Ok(None);
                    }
                },
                line = self.asker.next_line() => self.asker.take_line(line, self.engine, self.output).await?,
            }
        }
    }

    fn take(&mut self, message: WatchSessionResponse) -> Result<(), Closed> {
        match message.kind {
            Some(watch_session_response::Kind::Snapshot(snapshot)) => {
                let state = snapshot.state.unwrap_or_default();
                self.tracker.catch_up(&state);
                self.show_progress()?;
                self.asker.catch_up(&state, self.tracker.has_started(), self.output)
            }
            Some(watch_session_response::Kind::Updates(batch)) => {
                for update in batch.updates {
                    let Some(event) = update.event else { continue };
                    let agent = event.agent_id.clone();
                    match event.kind {
                        _ if self.tracker.outcome().is_some() => break,
                        Some(Kind::InteractionOpened(opened)) => {
                            self.asker.opened(*opened, self.tracker.has_started(), self.output)?;
                        }
                        Some(Kind::InteractionSettled(settled)) => {
                            self.asker.settled(&settled, self.output)?
                        }
                        _ => self.tracker.apply(event),
                    }
                    for change in update.changes {
                        if let Some(change::Kind::Marker(marker)) = change.kind {
                            self.tracker.note(&agent, &marker);
                        }
                    }
                    self.show_progress()?;
                }
                Ok(())
            }
            None => Ok(()),
        }
    }

    fn show_progress(&mut self) -> Result<(), Closed> {
        self.tracker.take_reports().iter().try_for_each(|report| self.output.show(report))
    }
}
