//! Reading a session's log from the engine, as records.

use myelin_client::{session_file, sessions};
use myelin_proto::event::Kind;
use myelin_proto::{ApiError, ErrorReason, Event, ListEventsRequest, MAIN_AGENT, RECORDING_FILE};
use myelin_service::Authorized;
use serde::Serialize;
use tonic::Status;

use super::{Files, Renderer, seconds};
use crate::record::{Header, Line, Message, Record};

/// A session's whole record, less the turns that were undone.
pub async fn records(engine: Authorized, session_id: &str) -> Result<Vec<Record>, Status> {
    Reader::new(session_id).standing(&engine, u64::MAX).await
}

/// The contents of a session's `wire.jsonl`.
pub async fn jsonl(engine: Authorized, session_id: &str) -> Result<Vec<u8>, Status> {
    let mut file = Vec::new();
    write_line(&mut file, &Header::default());
    records(engine, session_id).await?.iter().for_each(|record| write_line(&mut file, record));
    Ok(file)
}

/// How many turns the event takes back, if it is an undo.
pub(crate) fn undone_turns(event: &Event) -> Option<usize> {
    let Some(Kind::TurnsRemoved(removed)) = &event.kind else { return None };
    let removal = removed.removal.as_ref().filter(|_| !removed.clear && event.agent_id == MAIN_AGENT)?;
    Some(removal.turn_count.saturating_sub(removal.from_turn) as usize)
}

pub(crate) fn write_line(buffer: &mut Vec<u8>, value: &impl Serialize) {
    // Neither a buffer nor a type whose keys are all strings can fail.
    let _ = serde_json::to_writer(&mut *buffer, value);
    buffer.push(b'\n');
}

/// Goes through a session's events once. After a failure it can go on from where it was.
pub struct Reader {
    session_id: String,
    renderer: Renderer,
    position: u64,
}

impl Reader {
    pub fn new(session_id: &str) -> Self {
        Self { session_id: session_id.to_owned(), renderer: Renderer::default(), position: 0 }
    }

    pub fn renderer(&self) -> &Renderer {
        &self.renderer
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// The records of the turns that still stand at a position. For a reader that has read nothing.
    pub(crate) async fn standing(&mut self, engine: &Authorized, until: u64) -> Result<Vec<Record>, Status> {
        let (mut all, mut turn_starts) = (Vec::new(), Vec::new());
        let take = |event: Event, records: Vec<Record>| {
            if let Some(count) = undone_turns(&event) {
                let first = turn_starts.drain(turn_starts.len().saturating_sub(count)..).next();
                return all.truncate(first.unwrap_or(all.len()));
            }
            // What these show as turns are none to the engine.
            let is_bare = matches!(
                event.kind,
                Some(Kind::PromptSubmitted(_) | Kind::CompactionStarted(_) | Kind::TurnsRemoved(_))
            );
            for record in records {
                if !is_bare && matches!(record.message, Message::TurnBegin { .. }) {
                    turn_starts.push(all.len());
                }
                all.push(record);
            }
        };
        self.read(engine, until, take).await?;
        Ok(all)
    }

    /// Hands over each stored event that is new, up to a position, with its records.
    pub async fn read(
        &mut self,
        engine: &Authorized,
        until: u64,
        mut each: impl FnMut(Event, Vec<Record>),
    ) -> Result<(), Status> {
        let request =
            ListEventsRequest { session_id: self.session_id.clone(), after_position: self.position };
        let mut commits = sessions(engine.clone()).list_events(request).await?.into_inner();
        while let Some(commit) = commits.message().await? {
            let mut recording = self.recording(engine, &commit.events).await?;
            for event in commit.events {
                if event.position > until {
                    return Ok(());
                }
                let records = match &mut recording {
                    Some(recording) => {
                        self.render(&event, &Files::default());
                        std::mem::take(recording)
                    }
                    None => self.take(engine, &event).await?,
                };
                each(event, records);
            }
        }
        Ok(())
    }

    /// Renders the next durable event.
    pub async fn take(&mut self, engine: &Authorized, event: &Event) -> Result<Vec<Record>, Status> {
        let mut files = Files::default();
        for id in Files::needed_by(event) {
            files.0.extend(self.download(engine, id).await?.map(|bytes| (id.to_owned(), bytes)));
        }
        Ok(self.render(event, &files))
    }

    fn render(&mut self, event: &Event, files: &Files) -> Vec<Record> {
        self.position = event.position;
        let messages = self.renderer.render(event, files).into_iter();
        messages.map(|message| Record { timestamp: seconds(event.at_ms), message }).collect()
    }

    /// An import is a first commit that holds turns. What it was made from has more than its events kept.
    async fn recording(&self, engine: &Authorized, commit: &[Event]) -> Result<Option<Vec<Record>>, Status> {
        if self.position > 0 || !commit.iter().any(|event| matches!(event.kind, Some(Kind::TurnStarted(_)))) {
            return Ok(None);
        }
        let Some(file) = self.download(engine, RECORDING_FILE).await? else { return Ok(None) };
        let text = String::from_utf8_lossy(&file);
        let records =
            text.trim_start_matches('\u{feff}').lines().filter_map(|line| match serde_json::from_str(line) {
                Ok(Line::Record(record)) => Some(*record),
                Ok(Line::Header(_)) | Err(_) => None,
            });
        Ok(Some(records.collect()))
    }

    /// `None` if there is no such file.
    async fn download(&self, engine: &Authorized, id: &str) -> Result<Option<Vec<u8>>, Status> {
        match session_file(engine.clone(), &self.session_id, id).await {
            Err(status) if ApiError::from(status.clone()).reason == ErrorReason::FileNotFound => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}
