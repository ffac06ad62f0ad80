//! What a provider API supplies in order to have its answers read.

use crate::output::Batch;
use crate::{Completion, Error};

/// Turns one answer into pieces. It does no I/O.
pub(crate) trait Dialect: Send + Sync {
    /// Reads the data of one server-sent event.
    fn event(&mut self, data: &str, out: &mut Batch) -> Result<(), Error>;

    /// Reads the body from a server that did not stream. `None` if it is not of this API at all.
    fn document(&mut self, body: &str, out: &mut Batch) -> Option<Result<(), Error>>;

    fn stage(&self) -> Stage;

    /// Releases anything held back. Called once, and only past [`Stage::Answering`].
    fn complete(&mut self, out: &mut Batch) -> Result<Completion, Error>;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    /// If the stream ends now, it was cut.
    #[default]
    Answering,
    /// The answer is whole, though its usage may still follow.
    Answered,
    /// The provider has said that nothing follows.
    Closed,
}
