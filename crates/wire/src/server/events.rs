//! The session's events, whoever caused them: showing and recording them, and ending the open call.

use myelin_proto::event::Kind;
use myelin_proto::{
    Event, FailureKind, MAIN_AGENT, PromptState, WatchSessionResponse, turn_ended, watch_session_response,
};
use serde_json::{Value, json};
use tonic::Status;

use super::Server;
use super::methods::{OpenCall, Work, status};
use super::rpc::{Code, Error};
use super::waiting::Waiting;
use crate::record::Record;
use crate::render::{Reader, undone_turns};

impl Server {
    pub(super) async fn take_watch_message(&mut self, message: WatchSessionResponse) -> Result<(), Status> {
        let Some(watch_session_response::Kind::Updates(batch)) = message.kind else { return Ok(()) };
        for event in batch.updates.into_iter().filter_map(|update| update.event) {
            let position = event.position;
            if !event.is_volatile() {
                let records = self.reader.take(&self.engine.transport(), &event).await?;
                let undid = undone_turns(&event).is_some();
                self.take_event(event, records).await;
                if undid {
                    self.rewrite_journal().await?;
                }
            } else if event.agent_id == MAIN_AGENT {
                let piece = match event.kind {
                    Some(Kind::TextDelta(delta)) => self.pieces.text(delta),
                    Some(Kind::ToolInputDelta(delta)) => self.pieces.tool_input(delta),
                    _ => None,
                };
                piece.inspect(|piece| self.output.send(piece));
            }
            self.reach(position).await;
        }
        Ok(())
    }

    pub(super) async fn rewrite_journal(&mut self) -> Result<(), Status> {
        let records =
            Reader::new(&self.session.id).standing(&self.engine.transport(), self.reader.position()).await?;
        self.journal.restart(&records);
        Ok(())
    }

    /// Takes a durable event.
    pub(super) async fn take_event(&mut self, event: Event, records: Vec<Record>) {
        self.journal.add(&records);
        let (Some(kind), is_main) = (event.kind, event.agent_id == MAIN_AGENT) else { return };
        // A request in the record is only a trace. The real one is sent by whatever awaits its answer.
        for Record { message, .. } in
            records.into_iter().filter(|record| record.message.request_id().is_none())
        {
            let was_streamed = is_main && matches!(kind, Kind::ReplyRecorded(_));
            let unsent = if was_streamed { self.pieces.rest_of(message) } else { Some(message) };
            unsent.inspect(|message| self.output.send(message));
        }
        match kind {
            Kind::InteractionOpened(opened) => self.ask(*opened).await,
            Kind::InteractionSettled(settled) => self.take_settled(&settled),
            Kind::WarningRaised(note) => (self.warn)(&note.text),
            Kind::StepStarted(_) if is_main => self.pieces.start_step(),
            kind if is_main => {
                if let Some(outcome) = self.outcome_of_call(kind) {
                    self.finish_call(outcome);
                }
            }
            _ => {}
        }
    }

    /// `None` unless the event ends the open call.
    fn outcome_of_call(&mut self, kind: Kind) -> Option<Result<Value, Error>> {
        let OpenCall { work, .. } = self.call.as_mut()?;
        match (&mut *work, kind) {
            (Work::Prompt(own), Kind::TurnEnded(ended)) if own.joined || ended.prompt_id == own.id => {
                Some(match ended.cause {
                    None => Ok(status("finished")),
                    Some(turn_ended::Cause::Cancelled(_)) => Ok(status("cancelled")),
                    Some(turn_ended::Cause::Failure(failure)) => match failure.kind() {
                        FailureKind::MaxSteps => {
                            Ok(json!({"status": "max_steps_reached", "steps": self.reader.renderer().step()}))
                        }
                        FailureKind::ModelNotConfigured => Err(Code::NoModel.saying(failure.message)),
                        FailureKind::Internal => Err(Code::Internal.saying(failure.message)),
                        _ => Err(Code::ProviderFailed.saying(failure.message)),
                    },
                })
            }
            (Work::Prompt(own), Kind::PromptWithdrawn(withdrawn)) => {
                (withdrawn.prompt_id == own.id).then(|| Ok(status("cancelled")))
            }
            (Work::Prompt(own), Kind::PromptSubmitted(submitted)) => {
                let prompt = submitted.prompt?;
                let renderer = self.reader.renderer();
                if prompt.id != own.id || prompt.state() != PromptState::Blocked {
                    None
                } else if own.cancelled || !renderer.is_in_turn() {
                    Some(Ok(status(if own.cancelled { "cancelled" } else { "finished" })))
                } else {
                    *work = Work::Waiting(Waiting::Turn(renderer.blocked_turn(&prompt)));
                    None
                }
            }
            // Another client has steered it into the turn that it was waiting behind.
            (Work::Prompt(own), Kind::InputAdded(added)) => {
                own.joined |= added.input?.prompt_id() == own.id;
                None
            }
            (Work::Compaction(outcome), Kind::CompactionEnded(ended)) => {
                *outcome = Some(Ok(status(if ended.completed.is_some() { "finished" } else { "cancelled" })));
                None
            }
            (Work::Compaction(Some(outcome)), Kind::FailureNoted(failure)) => {
                *outcome = Err(Code::ProviderFailed.saying(failure.message));
                None
            }
            // This closes the commit that ended the compaction.
            (Work::Compaction(outcome), Kind::ActivityChanged(_)) => outcome.take(),
            _ => None,
        }
    }
}
