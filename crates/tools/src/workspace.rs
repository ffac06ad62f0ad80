//! Where a session's tools work.

use std::path::PathBuf;
use std::sync::Arc;

use crate::{Environment, Sandbox};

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
