//! Systems other than Linux: nothing is confined, and descendants are known only by their process group.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Pid, Signal};

use super::request::{Mechanism, Policy};

#[derive(Debug)]
pub(super) struct Executable(PathBuf);

impl Executable {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        path.canonicalize().map(Self)
    }

    pub(super) fn path(&self) -> PathBuf {
        self.0.clone()
    }
}

pub(crate) fn real_path(_: &File, opened_as: &Path) -> io::Result<PathBuf> {
    opened_as.canonicalize()
}

pub(super) fn shield_process() -> io::Result<()> {
    Ok(())
}

pub(super) fn confine(mechanism: Mechanism, _: &Policy) -> io::Result<()> {
    if mechanism == Mechanism::Unconfined { Ok(()) } else { Err(io::Error::other("it needs Linux")) }
}

pub(super) fn become_supervisor() -> io::Result<()> {
    Ok(())
}

/// Orphans go to init here, so their end cannot be waited for, only looked for.
pub(super) async fn wait_for_strays(group: Pid) {
    while rustix::process::test_kill_process_group(group).is_ok() {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

pub(super) fn signal_descendants(group: Pid, signals: &[Signal]) {
    for signal in signals {
        let _ = rustix::process::kill_process_group(group, *signal);
    }
}
