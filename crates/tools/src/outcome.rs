//! What a call leaves behind: the answer for the model, and facts for the session's record.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The answer for the model.
    pub output: String,
    pub is_error: bool,
    /// How a command ended, unless it was cancelled or never started.
    pub exit: Option<Exit>,
    /// Images for the model to see with the output.
    pub media: Vec<Media>,
    /// What Write or Edit did to an ordinary file of the project. Others may hold what few should see.
    pub change: Option<FileChange>,
}

impl Outcome {
    pub fn success(output: String) -> Self {
        Self { output, ..Self::default() }
    }

    pub fn failure(output: String) -> Self {
        Self { output, is_error: true, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// As in a shell, death by a signal is 128 plus its number.
    Code(i32),
    TimedOut,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Media {
    pub name: String,
    pub media_type: String,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    /// Relative to the root when inside it.
    pub path: String,
    /// `None` if the file did not exist.
    pub before: Option<Version>,
    pub after: Version,
}

/// A file's content at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Version {
    Kept(Vec<u8>),
    /// Over 4 MiB.
    TooLarge,
}
