//! An answer on its way: reads the body, hands its events to the dialect and decides how it ended.

use std::fmt;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep_until};

use crate::dialect::{Dialect, Stage};
use crate::http::{Response, sse};
use crate::output::Batch;
use crate::surrogates::Mender;
use crate::{Completion, Error, Finish, Progress};

/// The most that a model may write in one answer, and the most of a body that is not a stream.
const MAX_ANSWER_BYTES: usize = 64 << 20;
/// The most of the body that goes into one batch, so that a provider that never pauses still shows progress.
const BATCH_BYTES: usize = 128 << 10;
/// This much of the body in one batch is dozens of tokens at once, and more are likely to follow.
const FLOOD_BYTES: usize = 4 << 10;
/// How long the batch after such a one gathers. Passing a batch on costs as much as reading fifty tokens.
const FLOOD_GATHERING: Duration = Duration::from_millis(4);
/// How long a whole answer waits for its usage.
const USAGE_PATIENCE: Duration = Duration::from_secs(10);
/// How long a closed stream waits for the body to end, which is what frees the connection for reuse.
const END_PATIENCE: Duration = Duration::from_millis(25);

/// A model's answer as it streams. Dropping it cancels the call.
pub struct Reply {
    response: Response,
    events: sse::Decoder,
    surrogates: Mender,
    dialect: Box<dyn Dialect>,
    /// The body so far, kept until the first event in case the server turns out not to stream.
    document: Option<Vec<u8>>,
    batch: Batch,
    delivered: bool,
    delivered_bytes: usize,
    /// Set in a flood.
    gather_until: Option<Instant>,
    outcome: Option<Result<Completion, Error>>,
}

impl Reply {
    pub(crate) fn new(response: Response, dialect: Box<dyn Dialect>) -> Self {
        Self {
            response,
            events: sse::Decoder::default(),
            surrogates: Mender::default(),
            dialect,
            document: Some(Vec::new()),
            batch: Batch::default(),
            delivered: false,
            delivered_bytes: 0,
            gather_until: None,
            outcome: None,
        }
    }

    /// Waits for more of the answer. Pieces that came before a failure are returned before it, and the
    /// outcome repeats if asked for again. Cancel safe: dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Progress, Error> {
        let mut gathering = pin!(self.gather_until.map(sleep_until));
        let mut batched = 0;
        while self.outcome.is_none() {
            let body = &mut self.response.body;
            let read = match gathering.as_mut().as_pin_mut() {
                _ if self.batch.is_empty() => Some(body.next().await),
                _ if batched >= BATCH_BYTES => None,
                Some(limit) => body.next_before(limit).await,
                None => body.next_if_arrived().await,
            };
            let Some(read) = read else { break };
            if let Ok(Some(chunk)) = &read {
                batched += chunk.len();
            }
            let outcome = self.advance(read).transpose();
            self.outcome = outcome.map(|end| end.map_err(|error| self.response.secrets.scrub(error)));
        }
        match &self.outcome {
            Some(outcome) if self.batch.is_empty() => {
                if outcome.is_ok() {
                    self.response.body.drain(END_PATIENCE).await;
                }
                outcome.clone().map(Progress::Done)
            }
            _ => {
                self.delivered = true;
                self.delivered_bytes += self.batch.bytes();
                self.gather_until = (batched >= FLOOD_BYTES).then(|| Instant::now() + FLOOD_GATHERING);
                Ok(Progress::Pieces(self.batch.take()))
            }
        }
    }

    /// Takes in the result of one read. Returns the completion if that was the last.
    fn advance(&mut self, read: Result<Option<Bytes>, Error>) -> Result<Option<Completion>, Error> {
        match read {
            Ok(Some(chunk)) => {
                self.decode(&chunk)?;
                match self.dialect.stage() {
                    Stage::Answering => return Ok(None),
                    Stage::Answered => {
                        self.response.body.shorten_idle_timeout(USAGE_PATIENCE);
                        return Ok(None);
                    }
                    Stage::Closed => {}
                }
            }
            Ok(None) => self.end_of_body()?,
            // A whole answer is not worth asking for again just because its trailer was lost.
            Err(error) if error.is_transient() && self.dialect.stage() == Stage::Answered => {}
            Err(error) => return Err(error),
        }
        let completion = self.dialect.complete(&mut self.batch)?;
        if completion.finish == Finish::Stop && !self.delivered && self.batch.is_empty() {
            return Err(Error::connection("the model's reply was empty"));
        }
        Ok(Some(completion))
    }

    fn decode(&mut self, chunk: &[u8]) -> Result<(), Error> {
        let mut rest = chunk;
        while self.dialect.stage() != Stage::Closed
            && let Some(event) = self.events.next(&mut rest)?
        {
            self.document = None;
            match event.name {
                b"error" => return Err(Error::reported(None, &event.data)),
                b"ping" => {}
                _ => self.dialect.event(&self.surrogates.mend(&event.data), &mut self.batch)?,
            }
        }
        if let Some(document) = &mut self.document {
            document.extend_from_slice(chunk);
        }
        if self.document.as_ref().map_or(self.delivered_bytes, Vec::len) > MAX_ANSWER_BYTES {
            return Err(Error::rejected(format!("the reply is larger than {} MiB", MAX_ANSWER_BYTES >> 20)));
        }
        Ok(())
    }

    fn end_of_body(&mut self) -> Result<(), Error> {
        // Some servers leave out the blank line after their last event.
        self.decode(b"\n\n")?;
        if let Some(document) = self.document.take() {
            let text = String::from_utf8_lossy(&document);
            let text = text.trim_start_matches('\u{feff}').trim();
            match self.dialect.document(&self.surrogates.mend(text), &mut self.batch) {
                Some(result) => result?,
                None if text.is_empty() || self.response.is_event_stream => {}
                None => {
                    return Err(Error::rejected(format!(
                        "the base URL does not lead to a model API; it answered: {text}"
                    )));
                }
            }
        }
        match self.dialect.stage() {
            Stage::Answering => Err(Error::connection("the reply ended before the model had finished")),
            Stage::Answered | Stage::Closed => Ok(()),
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").field("outcome", &self.outcome).finish_non_exhaustive()
    }
}
