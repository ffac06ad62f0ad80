//! Where a session's tools work.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::guard::is_credential;
use crate::{Environment, Sandbox, SandboxMode};

/// Everything that a tool needs to know about its session.
#[derive(Clone, Debug)]
pub struct Workspace {
    /// The project folder, canonical.
    pub root: PathBuf,
    /// The one part of the home that tools may reach. Created on first need.
    pub session_dir: PathBuf,
    pub sandbox: Arc<Sandbox>,
    pub environment: Environment,
}

pub fn plan_file(session_dir: &Path) -> PathBuf {
    session_dir.join("plan.md")
}

impl Workspace {
    /// Where the model writes its plan in plan mode.
    pub fn plan_file(&self) -> PathBuf {
        plan_file(&self.session_dir)
    }

    /// Whether a resolved path is the session's own: in the project or the session's folder.
    pub(crate) fn contains(&self, path: &Path) -> bool {
        path.starts_with(&self.root) || path.starts_with(&self.session_dir)
    }

    /// Whether a resolved path may be read without asking.
    pub(crate) fn is_ordinary(&self, path: &Path) -> bool {
        self.contains(path) && !is_credential(path)
    }

    /// A resolved path as the model should see it: relative to the root when inside it.
    pub(crate) fn shorten<'a>(&self, path: &'a Path) -> Cow<'a, str> {
        match path.strip_prefix(&self.root) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".into(),
            Ok(inside) => inside.to_string_lossy(),
            Err(_) => path.to_string_lossy(),
        }
    }

    /// The only folders where tools may write, if the sandbox's mode names any.
    pub(crate) fn writable_folders(&self) -> Option<Vec<PathBuf>> {
        (self.sandbox.mode() == SandboxMode::Workspace).then(|| {
            let temporary =
                ["/tmp", "/var/tmp", "/dev/shm"].into_iter().chain(self.environment.get("TMPDIR"));
            let temporary = temporary.filter_map(|folder| std::fs::canonicalize(folder).ok());
            temporary.chain([self.root.clone(), self.session_dir.clone()]).collect()
        })
    }
}
