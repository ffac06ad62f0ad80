//! Replaces a file's content so that a reader or a crash sees the old or the new, never a mixture.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, PoisonError};

use rustix::fs::{AtFlags, Mode, OFlags};

use crate::guard::{open_file, open_folder};

/// The files being changed, so that parallel edits of one file take turns and neither is lost.
static CLAIMED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
static RELEASED: Condvar = Condvar::new();

/// The sole right, among this process's tools, to change the file at a resolved path.
pub(super) struct Claim<'a>(&'a Path);

impl<'a> Claim<'a> {
    pub(super) fn new(path: &'a Path) -> Self {
        let claimed = CLAIMED.lock().unwrap_or_else(PoisonError::into_inner);
        RELEASED
            .wait_while(claimed, |claimed| claimed.iter().any(|other| other == path))
            .unwrap_or_else(PoisonError::into_inner)
            .push(path.to_owned());
        Self(path)
    }

    /// The file as it is now, if there is one.
    pub(super) fn current(&self) -> io::Result<Option<File>> {
        match open_file(self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Has `fill` write a new file beside the `current` one, and renames it into place.
    pub(super) fn replace(
        self,
        current: Option<&File>,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let (parent, name) = self.0.parent().zip(self.0.file_name()).ok_or(ErrorKind::IsADirectory)?;
        let folder = open_folder(parent, Mode::from_raw_mode(0o777))?;
        let old = current.map(File::metadata).transpose()?;
        if old.is_some() {
            // A rename would succeed even on a file that its owner made read-only.
            rustix::fs::accessat(&folder, name, rustix::fs::Access::WRITE_OK, AtFlags::empty())?;
        }

        let draft = format!(".myelin-{:016x}.tmp", RandomState::new().hash_one(name));
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(if old.is_some() { 0o600 } else { 0o666 });
        let mut file = File::from(rustix::fs::openat(&folder, &draft, flags, mode)?);
        fill(&mut file)
            .and_then(|()| publish(&file, old.as_ref(), &folder, &draft, name))
            .inspect_err(|_| _ = rustix::fs::unlinkat(&folder, &draft, AtFlags::empty()))
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        CLAIMED.lock().unwrap_or_else(PoisonError::into_inner).retain(|path| path != self.0);
        RELEASED.notify_all();
    }
}

fn publish(file: &File, old: Option<&Metadata>, folder: &File, draft: &str, name: &OsStr) -> io::Result<()> {
    if let Some(old) = old {
        // Only root may give a file away; others can often still keep its group.
        let _ =
            fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
        file.set_permissions(old.permissions())?;
    }
    file.sync_all()?;
    rustix::fs::renameat(folder, draft, folder, name)?;
    folder.sync_all()
}

/// Whether the first line break in `bytes` is CRLF. `None` if there is no line break.
pub(super) fn starts_with_crlf_line(bytes: &[u8]) -> Option<bool> {
    memchr::memchr(b'\n', bytes).map(|index| bytes[..index].ends_with(b"\r"))
}

/// `text` with every line break as CRLF.
pub(super) fn with_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', "\r\n")
}
