//! Confinement by Landlock.
//!
//! Landlock only grants, and a right on a folder holds for all below it. To withhold a right from one path,
//! it is granted on the siblings of that path and of each of its ancestors instead.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr,
};
use rustix::fs::FileType;

use super::{is_root, open_path};
use crate::sandbox::SHARED_FOLDERS;
use crate::sandbox::request::Policy;

/// The first version that can forbid truncating a file (Linux 6.2).
const VERSION: ABI = ABI::V3;

type Rights = BitFlags<AccessFs>;

/// Enforces the whole policy, for systems that allow no mount namespace.
pub(super) fn hide(policy: &Policy, disks: &[PathBuf]) -> io::Result<()> {
    let (read, write) = (AccessFs::from_read(VERSION), AccessFs::from_write(VERSION));
    // Names stay visible, or no folder above the home could be listed.
    let contents = (read | write) & !AccessFs::ReadDir;
    let secrets = [&policy.home].into_iter().chain(&policy.hidden).chain(disks);
    let mut withheld: Vec<_> = secrets.map(|path| (path.as_path(), contents)).collect();
    withheld.push((&policy.launcher, rights_to_replace(&policy.launcher)));
    if is_root() {
        withheld.extend(["/proc", "/sys"].map(|settings| (Path::new(settings), write)));
    }

    let mut rules = Rules::new(AccessFs::from_all(VERSION))?;
    match &policy.writable {
        None => rules.grant(Path::new("/"), read | write, &withheld)?,
        Some(folders) => {
            rules.grant(Path::new("/"), read, &withheld)?;
            rules.grant_writes(folders, &withheld)?;
        }
    }
    for folder in SHARED_FOLDERS {
        rules.grant(&policy.home.join(folder), read, &[])?;
    }
    if let Some(session_dir) = &policy.session_dir {
        rules.grant(session_dir, read | write, &[])?;
    }
    rules.enforce()
}

/// The kernel already refuses writes to a running binary. Relying on that leaves its neighbours writable.
fn rights_to_replace(launcher: &Path) -> Rights {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    if identity(launcher) == identity(Path::new("/proc/self/exe")) {
        AccessFs::RemoveFile | AccessFs::RemoveDir
    } else {
        AccessFs::from_write(VERSION)
    }
}

pub(super) fn confine_writes(folders: &[PathBuf]) -> io::Result<()> {
    let mut rules = Rules::new(AccessFs::from_write(VERSION))?;
    rules.grant_writes(folders, &[])?;
    rules.enforce()
}

/// Any ruleset closes the memory and `/proc` entries of every process outside it.
///
/// Dropping capabilities does that only for processes that hold more, as the server's do. This adds the rest,
/// where the kernel has Landlock.
pub(super) fn isolate_from_other_processes() -> io::Result<()> {
    let Ok(mut rules) = Rules::new(AccessFs::MakeBlock | AccessFs::Refer) else { return Ok(()) };
    rules.grant(Path::new("/"), AccessFs::Refer.into(), &[])?;
    rules.enforce()
}

struct Rules(RulesetCreated);

impl Rules {
    fn new(handled: Rights) -> io::Result<Self> {
        let ruleset =
            Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(handled);
        let ruleset = ruleset.and_then(Ruleset::create);
        ruleset.map(Self).map_err(|_| io::Error::other("Landlock is off, or older than that of Linux 6.2"))
    }

    fn grant_writes(&mut self, folders: &[PathBuf], withheld: &[(&Path, Rights)]) -> io::Result<()> {
        self.grant(Path::new("/dev"), AccessFs::WriteFile | AccessFs::Truncate, withheld)?;
        folders.iter().try_for_each(|folder| self.grant(folder, AccessFs::from_write(VERSION), withheld))
    }

    /// Grants `rights` on `path` and below, except where they are `withheld`.
    fn grant(&mut self, path: &Path, mut rights: Rights, withheld: &[(&Path, Rights)]) -> io::Result<()> {
        let mut split = Rights::EMPTY;
        for (protected, denied) in withheld {
            if path.starts_with(protected) {
                rights &= !*denied;
            } else if protected.starts_with(path) {
                split |= *denied;
            }
        }
        self.add_rule(path, rights & !split)?;
        if rights.intersects(split) {
            for entry in fs::read_dir(path).into_iter().flatten().flatten() {
                self.grant(&entry.path(), rights & split, withheld)?;
            }
        }
        Ok(())
    }

    fn add_rule(&mut self, path: &Path, rights: Rights) -> io::Result<()> {
        // What has vanished or cannot be reached needs no grant.
        let Ok(handle) = open_path(path) else { return Ok(()) };
        let rights = match rustix::fs::fstat(&handle).map(|status| FileType::from_raw_mode(status.st_mode)) {
            Ok(FileType::Directory) => rights,
            Ok(FileType::Symlink) | Err(_) => Rights::EMPTY,
            Ok(_) => rights & AccessFs::from_file(VERSION),
        };
        if !rights.is_empty() {
            (&mut self.0).add_rule(PathBeneath::new(handle, rights)).map_err(io::Error::other)?;
        }
        Ok(())
    }

    fn enforce(self) -> io::Result<()> {
        self.0.restrict_self().map(drop).map_err(io::Error::other)
    }
}
