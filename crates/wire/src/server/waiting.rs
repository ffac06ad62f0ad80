//! A prompt that the engine does not queue waits here for another client's turn, since turns cannot nest.

use super::methods::{OpenCall, Work, status};
use super::{Server, commands};
use crate::record::Message;

pub(super) enum Waiting {
    /// A slash command that has yet to run.
    Command(String),
    /// A whole turn that has yet to be shown.
    Turn(Vec<Message>),
    Cancelled,
}

impl Server {
    pub(super) fn wait_with(&mut self, waiting: Waiting) {
        if let Some(call) = &mut self.call {
            call.work = Work::Waiting(waiting);
        }
    }

    /// Goes on with the open call, if it has nothing left to wait for.
    pub(super) async fn end_wait(&mut self) {
        let Some(OpenCall { id, work: Work::Waiting(waiting) }) = &self.call else { return };
        let outcome = match waiting {
            Waiting::Cancelled => Ok(status("cancelled")),
            _ if self.reader.renderer().is_in_turn() => return,
            Waiting::Turn(messages) => {
                messages.iter().for_each(|message| self.output.send(message));
                Ok(status("finished"))
            }
            Waiting::Command(text) => {
                let (id, text) = (id.clone(), text.clone());
                let Some(command) = commands::parse(&text) else { return };
                let Some(outcome) = self.run_command(&id, command).await.transpose() else { return };
                outcome
            }
        };
        self.finish_call(outcome);
    }
}
