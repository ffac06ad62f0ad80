//! Puts a session's approvals and questions to the user one at a time, and sends the answers.

use std::collections::{HashSet, VecDeque};
use std::future;
use std::io::{self, BufRead, IsTerminal};

use myelin_proto::{
    AnswerQuestionRequest, ErrorReason, Interaction, InteractionState, ResolveApprovalRequest, SessionState,
};
use rustix::termios::{QueueSelector, tcflush};
use tokio::task::{JoinHandle, spawn_blocking};

use super::dialogue::{Dialogue, Progress, Response};
use super::output::{Closed, Output};
use crate::report::{Report, name_of};
use myelin_client::{LocalEngine, reason_of, sessions};

pub(super) struct Asker {
    session_id: String,
    /// The first is the one being asked.
    waiting: VecDeque<Waiting>,
    /// Answered here, and not yet seen to settle.
    answered: HashSet<String>,
    /// A read cannot be cancelled, so one that outlives its question serves the next.
    reading: Option<JoinHandle<Option<String>>>,
    interactive: bool,
}

struct Waiting {
    dialogue: Dialogue,
    /// It comes from this run's turn, not from one that the prompt is queued behind.
    own: bool,
    shown: bool,
}

impl Asker {
    pub(super) fn new(session_id: String) -> Self {
        let (waiting, answered) = Default::default();
        Self { session_id, waiting, answered, reading: None, interactive: io::stdin().is_terminal() }
    }

    /// Whether a snapshot should say what became of interactions that have settled.
    pub(super) fn awaits_news(&self) -> bool {
        !self.waiting.is_empty() || !self.answered.is_empty()
    }

    pub(super) fn catch_up(
        &mut self,
        state: &SessionState,
        own: bool,
        output: &mut Output,
    ) -> Result<(), Closed> {
        for interaction in state.agents.iter().flat_map(|timeline| &timeline.interactions) {
            match interaction.state() {
                InteractionState::Pending => self.opened(interaction.clone(), own, output)?,
                _ => self.settled(interaction, output)?,
            }
        }
        Ok(())
    }

    pub(super) fn opened(
        &mut self,
        interaction: Interaction,
        own: bool,
        output: &mut Output,
    ) -> Result<(), Closed> {
        if self.answered.contains(&interaction.id) || self.position(&interaction.id).is_some() {
            return Ok(());
        }
        // Piped answers were written for this run's turn, so only a person may answer for another.
        if own || self.interactive {
            self.waiting.push_back(Waiting { dialogue: Dialogue::new(interaction), own, shown: false });
            return Ok(());
        }
        output.notice("The turn ahead of this prompt is waiting for an answer from another client.")
    }

    pub(super) fn settled(&mut self, interaction: &Interaction, output: &mut Output) -> Result<(), Closed> {
        let was_asked = self.position(&interaction.id).and_then(|index| self.waiting.remove(index));
        let elsewhere_by = match was_asked {
            Some(waiting) if waiting.shown => interaction.settled_by.clone(),
            _ if self.answered.remove(&interaction.id) => None,
            _ => return Ok(()),
        };
        let state = name_of(interaction.state().as_str_name());
        output.show(&Report::Settled { id: interaction.id.clone(), state, elsewhere_by })
    }

    /// Shows the next question if it is new, and its prompt if other output has come since.
    pub(super) fn ask(&mut self, output: &mut Output) -> Result<(), Closed> {
        let Some(first) = self.waiting.front_mut() else { return Ok(()) };
        if !std::mem::replace(&mut first.shown, true) {
            if self.interactive {
                // What was typed before the question appeared is no answer to it.
                let _ = tcflush(io::stdin(), QueueSelector::IFlush);
                self.reading.take_if(|reading| reading.is_finished());
            }
            first.dialogue.subject().iter().try_for_each(|subject| output.show(subject))?;
        }
        output.prompt(first.dialogue.prompt())
    }

    /// The next line of input, or `None` at its end. Waits forever if nothing is being asked, and loses
    /// nothing when dropped.
    pub(super) async fn next_line(&mut self) -> Option<String> {
        if self.waiting.is_empty() {
            return future::pending().await;
        }
        let line = self.reading.get_or_insert_with(|| spawn_blocking(read_line)).await;
        self.reading = None;
        line.ok().flatten()
    }

    pub(super) async fn take_line(
        &mut self,
        line: Option<String>,
        engine: &mut LocalEngine,
        output: &mut Output,
    ) -> anyhow::Result<()> {
        let Some(first) = self.waiting.front_mut() else { return Ok(()) };
        let echoed = self.interactive && line.is_some() && io::stderr().is_terminal();
        output.answered((!echoed).then(|| line.as_deref().unwrap_or_default()))?;
        let response = match line.map(|line| first.dialogue.take(&line)) {
            Some(Progress::Done(response)) => response,
            Some(Progress::NotUnderstood) => return Ok(()),
            Some(Progress::NextQuestion) => {
                first.shown = false;
                return Ok(());
            }
            None if !first.own => {
                self.waiting.pop_front();
                return Ok(());
            }
            None => {
                let response = first.dialogue.without_more_input();
                output.notice(match response {
                    Response::Approval(_) if first.dialogue.review().is_some() => {
                        "The plan is not approved, as the input has ended."
                    }
                    Response::Approval(_) => {
                        "Rejected, as the input has ended. Pass --yolo to run unattended."
                    }
                    Response::Answers(_) => "Left unanswered, as the input has ended.",
                })?;
                response
            }
        };
        output.flush()?;
        let id = first.dialogue.interaction.id.clone();
        let outcome = send(engine, self.session_id.clone(), id.clone(), response).await;
        match outcome.as_ref().err().and_then(reason_of) {
            Some(
                ErrorReason::AlreadySettled | ErrorReason::ApprovalNotFound | ErrorReason::QuestionNotFound,
            ) => {
                output.notice("That had been settled already.")?;
            }
            _ => outcome?,
        }
        self.waiting.pop_front();
        self.answered.insert(id);
        Ok(())
    }

    fn position(&self, id: &str) -> Option<usize> {
        self.waiting.iter().position(|waiting| waiting.dialogue.interaction.id == id)
    }
}

fn read_line() -> Option<String> {
    let line = io::stdin().lock().split(b'\n').next()?.ok()?;
    Some(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').trim().to_owned())
}

async fn send(
    engine: &mut LocalEngine,
    session_id: String,
    id: String,
    response: Response,
) -> anyhow::Result<()> {
    match response {
        Response::Approval(response) => {
            let request = &ResolveApprovalRequest { session_id, approval_id: id, response: Some(response) };
            engine.call(|link| async { sessions(link).resolve_approval(request.clone()).await }).await?;
        }
        Response::Answers(response) => {
            let request = &AnswerQuestionRequest { session_id, question_id: id, response };
            engine.call(|link| async { sessions(link).answer_question(request.clone()).await }).await?;
        }
    }
    Ok(())
}
