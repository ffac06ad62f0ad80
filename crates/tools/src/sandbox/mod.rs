//! The one way to start a process in a workspace.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

pub const LAUNCH_SUBCOMMAND: &str = "sandbox";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SandboxMode {
    Off,
    #[default]
    On,
    Workspace,
}

#[derive(Clone, Debug)]
pub struct SandboxSettings {
    pub mode: SandboxMode,
    pub home: PathBuf,
    pub launcher: PathBuf,
    pub hidden: Vec<PathBuf>,
}

#[derive(Debug)]
pub struct Sandbox {
    pub settings: SandboxSettings,
}

impl Sandbox {
    pub fn new(settings: SandboxSettings) -> Self {
        Self { settings }
    }
}

pub fn launch(_: Vec<OsString>) -> ExitCode {
    eprintln!("the launcher is not built");
    ExitCode::FAILURE
}

pub fn shield_process() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
}
