//! Confinement and process tracking on Linux.

mod mounts;
mod rules;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, Mode, OFlags};
use rustix::process::{DumpableBehavior, Pid, Signal};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::request::{Mechanism, Policy};

/// What root keeps: enough to install packages and run services, nothing that reaches past the sandbox.
const KEPT_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::SETFCAP)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::SYS_CHROOT)
    .union(CapabilitySet::AUDIT_WRITE);

/// A binary held open, so that it can still be run after an upgrade has replaced it on disk.
#[derive(Debug)]
pub(super) struct Executable(OwnedFd);

impl Executable {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        open_path(path).map(Self)
    }

    pub(super) fn path(&self) -> PathBuf {
        descriptor_path(&self.0)
    }
}

/// A handle on the file itself, or on the link if it is one.
fn open_path(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?)
}

fn descriptor_path(descriptor: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into()
}

/// Where an open file really is.
pub(crate) fn real_path(file: &File, _opened_as: &Path) -> io::Result<PathBuf> {
    fs::read_link(descriptor_path(file))
}

pub(super) fn shield_process() -> io::Result<()> {
    Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Confines this process and all that it starts, for good.
pub(super) fn confine(mechanism: Mechanism, policy: &Policy) -> io::Result<()> {
    match mechanism {
        Mechanism::Unconfined => return Ok(()),
        Mechanism::Landlock => rules::hide(policy, &disks())?,
        Mechanism::Namespace => {
            mounts::hide(policy, &disks())?;
            match &policy.writable {
                Some(folders) => rules::confine_writes(folders)?,
                None if is_root() => rules::isolate_from_other_processes()?,
                None => {}
            }
        }
    }
    // Without this, root would get every capability back from the next exec.
    rustix::thread::set_no_new_privs(true)?;
    let held = rustix::thread::capabilities(None)?.permitted;
    let kept = if is_root() { held & KEPT_CAPABILITIES } else { CapabilitySet::empty() };
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

/// The block devices that this user may open. Through them the home could be read raw.
fn disks() -> Vec<PathBuf> {
    const WITHOUT_DISKS: [&str; 7] = ["shm", "pts", "mqueue", "char", "disk", "cpu", "hugepages"];
    let (mut disks, mut folders) = (Vec::new(), vec![PathBuf::from("/dev")]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(kind) = entry.file_type() else { continue };
            let allows = |access| rustix::fs::access(entry.path(), access).is_ok();
            if kind.is_dir() && !WITHOUT_DISKS.iter().any(|name| entry.file_name() == *name) {
                folders.push(entry.path());
            } else if kind.is_block_device() && (allows(Access::READ_OK) || allows(Access::WRITE_OK)) {
                disks.push(entry.path());
            }
        }
    }
    disks
}

/// Makes orphaned descendants this process's children, so that none gets away by forking twice.
pub(super) fn become_supervisor() -> io::Result<()> {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    rustix::thread::set_name(c"myelin-sandbox")?;
    shield_process()
}

/// A subreaper without children has no descendants, so there is nothing to wait for.
pub(super) async fn wait_for_strays(_group: Pid) {}

pub(super) fn signal_descendants(_group: Pid, signals: &[Signal]) {
    let mut children = HashMap::<Pid, Vec<Pid>>::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(pid) = parse_pid(entry.file_name().as_encoded_bytes())
            && let Some(parent) = parent_of(&entry.path())
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut pending = children.remove(&rustix::process::getpid()).unwrap_or_default();
    while let Some(pid) = pending.pop() {
        pending.extend(children.remove(&pid).unwrap_or_default());
        for signal in signals {
            // It may have ended since it was listed.
            let _ = rustix::process::kill_process(pid, *signal);
        }
    }
}

/// `stat` reads `pid (name) state parent ...`, where the name may hold any bytes.
fn parent_of(process: &Path) -> Option<Pid> {
    let stat = fs::read(process.join("stat")).ok()?;
    let after_name = &stat[memchr::memrchr(b')', &stat)?..];
    parse_pid(after_name.split(|byte| *byte == b' ').nth(2)?)
}

fn parse_pid(digits: &[u8]) -> Option<Pid> {
    Pid::from_raw(str::from_utf8(digits).ok()?.parse().ok()?)
}
