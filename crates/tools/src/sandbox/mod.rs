//! The one way to start a process in a workspace.
//!
//! The server re-executes its own binary as a launcher, which confines itself, starts the program and stays
//! as its supervisor. A socket joins the two: the request goes down it, the exit status comes back, and its
//! closing, for whatever reason, tells the launcher to end every process that it started.

mod input;
mod launcher;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
pub(crate) mod platform;
mod request;
mod spawn;

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::input::Extras;
pub(crate) use self::launcher::GRACE;
pub use self::launcher::{LAUNCH_SUBCOMMAND, launch};
pub(crate) use self::request::Exit;
use self::request::Mechanism;
pub(crate) use self::spawn::Process;

/// How many finished commands may still have processes running. Past it, the oldest one's are ended.
const MOST_LEFTOVERS: usize = 256;
/// The folders of the home that can be read, though not written: their scripts run in the sandbox.
const SHARED_FOLDERS: [&str; 2] = ["skills", "hooks"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SandboxMode {
    /// Commands are supervised but not confined. The file tools still keep out of the home.
    Off,
    /// The server's secrets and binary are out of reach.
    #[default]
    On,
    /// As `On`, and only the workspace and temporary folders can be written.
    Workspace,
}

#[derive(Clone, Debug)]
pub struct SandboxSettings {
    pub mode: SandboxMode,
    /// The server's home folder, canonical. Tools cannot see into it.
    pub home: PathBuf,
    /// The binary whose `main` calls [`launch`]. Tools cannot replace it.
    pub launcher: PathBuf,
    /// Secret files outside the home, such as a TLS key.
    pub hidden: Vec<PathBuf>,
}

/// What tools are kept from, and the owner of the processes that they leave running.
#[derive(Debug)]
pub struct Sandbox {
    settings: SandboxSettings,
    executable: io::Result<platform::Executable>,
    /// What this kernel can enforce the mode with, or why it cannot.
    mechanism: OnceCell<Result<Mechanism, String>>,
    leftovers: Mutex<VecDeque<Leftover>>,
}

/// What a finished command left running. Dropping it ends those processes.
#[derive(Debug)]
struct Leftover {
    session_dir: PathBuf,
    since: SystemTime,
    task: AbortOnDropHandle<()>,
}

impl Sandbox {
    /// The kernel is probed later, before the first command.
    pub fn new(mut settings: SandboxSettings) -> Self {
        for path in settings.hidden.iter_mut().chain([&mut settings.launcher]) {
            if let Ok(canonical) = path.canonicalize() {
                *path = canonical;
            }
        }
        settings.hidden.retain(|path| !path.starts_with(&settings.home));
        // What a hidden folder holds cannot be covered again.
        settings.hidden.sort();
        settings.hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        let executable = platform::Executable::open(&settings.launcher);
        Self { settings, executable, mechanism: OnceCell::new(), leftovers: Mutex::default() }
    }

    pub(crate) fn mode(&self) -> SandboxMode {
        self.settings.mode
    }

    pub(crate) fn home(&self) -> &Path {
        &self.settings.home
    }

    pub(crate) fn launcher(&self) -> &Path {
        &self.settings.launcher
    }

    pub(crate) fn shares(&self, path: &Path) -> bool {
        let inside = path.strip_prefix(&self.settings.home);
        inside.is_ok_and(|inside| SHARED_FOLDERS.iter().any(|folder| inside.starts_with(folder)))
    }

    pub(crate) fn hides(&self, path: &Path) -> bool {
        path.starts_with(&self.settings.home)
            || self.settings.hidden.iter().any(|hidden| path.starts_with(hidden))
    }

    /// Lets what a finished command started run on, with `drain` reading its output, while this sandbox lives.
    pub(crate) fn keep_leftovers(
        &self,
        session_dir: &Path,
        process: Process,
        drain: impl Future<Output = ()> + Send + 'static,
    ) {
        let task = tokio::spawn(async move { _ = tokio::join!(process.outlive(), drain) });
        let mut leftovers = self.leftovers.lock().unwrap_or_else(PoisonError::into_inner);
        leftovers.retain(|leftover| !leftover.task.is_finished());
        if leftovers.len() == MOST_LEFTOVERS {
            leftovers.pop_front();
        }
        leftovers.push_back(Leftover {
            session_dir: session_dir.to_owned(),
            since: SystemTime::now(),
            task: AbortOnDropHandle::new(task),
        });
    }

    pub fn has_leftovers(&self, session_dir: &Path) -> bool {
        let leftovers = self.leftovers.lock().unwrap_or_else(PoisonError::into_inner);
        leftovers.iter().any(|leftover| leftover.session_dir == session_dir && !leftover.task.is_finished())
    }

    /// Ends what a session's commands have left running since a time.
    pub fn end_leftovers(&self, session_dir: &Path, since: SystemTime) {
        let mut leftovers = self.leftovers.lock().unwrap_or_else(PoisonError::into_inner);
        leftovers.retain(|leftover| leftover.session_dir != session_dir || leftover.since < since);
    }
}

/// Closes this process's memory, environment and open files to other processes of the same user.
///
/// Its `stat` and `task` entries in `/proc` stay readable; `smaps` takes root. It no longer dumps core.
pub fn shield_process() {
    if let Err(error) = platform::shield_process() {
        tracing::warn!(%error, "cannot close this process's /proc entries");
    }
}
