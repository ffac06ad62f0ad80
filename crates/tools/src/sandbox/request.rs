//! What the server and the launcher say to each other, one line of JSON each way.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// How the launcher confines itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mechanism {
    Namespace,
    Landlock,
    Unconfined,
}

impl Mechanism {
    pub(super) const ALL: [Self; 3] = [Self::Namespace, Self::Landlock, Self::Unconfined];

    /// The launcher's only argument, so that `ps` shows it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Namespace => "namespace",
            Self::Landlock => "landlock",
            Self::Unconfined => "unconfined",
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) policy: Policy,
    /// `None` only tries whether the policy can be enforced.
    pub(super) program: Option<Program>,
}

/// All paths are canonical.
#[derive(Serialize, Deserialize)]
pub(crate) struct Policy {
    pub(super) home: PathBuf,
    /// Stays reachable although it is inside the home.
    pub(super) session_dir: Option<PathBuf>,
    pub(super) hidden: Vec<PathBuf>,
    pub(super) launcher: PathBuf,
    /// If set, nothing else can be written.
    pub(super) writable: Option<Vec<PathBuf>>,
}

/// The variables travel here so that ones like `LD_PRELOAD` cannot act on the launcher before it is confined.
#[derive(Serialize, Deserialize)]
pub(super) struct Program {
    pub(super) name: String,
    pub(super) arguments: Vec<String>,
    pub(super) cwd: PathBuf,
    pub(super) variables: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Exit {
    Code(i32),
    Signal(i32),
}

/// How the program ended, or why it did not start.
pub(super) type Report = Result<Exit, String>;

pub(super) fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
