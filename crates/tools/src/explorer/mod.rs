//! A workspace's files as a person browses them, behind the same guard as the tools.
//!
//! Unlike a tool, an explorer never leaves its root and reaches no part of the home. Methods that are not
//! `async` block.

mod filter;
mod find;
mod git;
mod grep;
mod list;
mod refusal;

use std::fs::{self, File, FileType, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::Mode;

pub use self::filter::Filter;
pub use self::find::{Found, Indexes, Match, find};
pub use self::git::{Change, Diff, Status};
pub use self::grep::{FileMatches, Grepped, LineMatch, Search};
pub use self::list::{Listing, Order};
pub use self::refusal::{Cause, Refusal};
use crate::Workspace;
use crate::guard::{Access, is_credential, open_existing_folder, open_file, open_folder};
use crate::text::unfinished_character;

/// How much of a file decides whether it is text.
const SAMPLE_BYTES: usize = 8 << 10;
/// The system's own limit.
const MOST_PATH_BYTES: usize = 4096;

#[derive(Clone, Debug)]
pub struct Explorer {
    pub workspace: Workspace,
    /// Whether the contents of files that look like credentials may be shown.
    pub shows_credentials: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Link,
}

#[derive(Debug)]
pub struct Entry {
    /// Relative to the root.
    pub path: String,
    pub kind: Kind,
    pub size: u64,
    pub modified_at_ms: i64,
    /// Changes when the file does.
    pub version: String,
    pub link_target: Option<String>,
}

#[derive(Debug)]
pub struct Opened {
    pub file: File,
    pub entry: Entry,
    pub is_binary: bool,
}

impl From<FileType> for Kind {
    fn from(kind: FileType) -> Self {
        match kind {
            _ if kind.is_dir() => Self::Folder,
            _ if kind.is_symlink() => Self::Link,
            _ => Self::File,
        }
    }
}

impl Explorer {
    /// Describes a link, not what it leads to.
    pub fn stat(&self, path: &str) -> Result<Entry, Refusal> {
        let target = self.locate_itself(path)?;
        Ok(self.entry(&target, &target.symlink_metadata().map_err(Refusal::at(path))?))
    }

    pub fn open(&self, path: &str) -> Result<Opened, Refusal> {
        let target = self.locate(path, Access::Read)?;
        self.permit_content(path, &target)?;
        let file = open_file(&target).map_err(Refusal::at(path))?;
        let mut sample = [0; SAMPLE_BYTES];
        let length = file.read_at(&mut sample, 0).map_err(Refusal::at(path))?;
        let cut = if length == SAMPLE_BYTES { unfinished_character(&sample) } else { 0 };
        let sample = &sample[..length - cut];
        let is_binary = sample.contains(&0) || str::from_utf8(sample).is_err();
        let entry = self.entry(&target, &file.metadata().map_err(Refusal::at(path))?);
        Ok(Opened { file, entry, is_binary })
    }

    /// A `recursive` call makes the parents too, and accepts a folder that exists.
    pub fn make_folder(&self, path: &str, recursive: bool) -> Result<Entry, Refusal> {
        let (target, mode) = (self.locate(path, Access::Write)?, Mode::RWXU | Mode::RWXG | Mode::RWXO);
        let made = match (target.symlink_metadata(), target.parent().zip(target.file_name())) {
            (Ok(there), _) if recursive && there.is_dir() => Ok(()),
            (Ok(_), _) | (_, None) => Err(std::io::ErrorKind::AlreadyExists.into()),
            _ if recursive => open_folder(&target, mode).map(drop),
            (_, Some((parent, name))) => {
                open_existing_folder(parent).and_then(|parent| Ok(rustix::fs::mkdirat(parent, name, mode)?))
            }
        };
        Ok(self.entry(&target, &made.and_then(|()| target.symlink_metadata()).map_err(Refusal::at(path))?))
    }

    /// Where a folder that exists really is.
    pub fn folder(&self, path: &str) -> Result<PathBuf, Refusal> {
        let target = self.locate(path, Access::Read)?;
        open_existing_folder(&target).map_err(Refusal::at(path))?;
        Ok(target)
    }

    /// Where `path` leads, which need not exist.
    fn locate(&self, path: &str, access: Access) -> Result<PathBuf, Refusal> {
        if path.len() > MOST_PATH_BYTES || path.contains('\0') {
            return Err(Refusal::invalid(
                "path",
                format!("must be at most {MOST_PATH_BYTES} bytes, without NUL"),
            ));
        }
        let Workspace { root, sandbox, .. } = &self.workspace;
        let denied = |reason: &str| Refusal::new(Cause::Denied, format!("{path}: {reason}"));
        let target = self.workspace.trace(&root.join(path)).map_err(denied)?;
        if !target.starts_with(root) {
            return Err(Refusal::new(Cause::Escapes, format!("{path}: it leads out of the workspace")));
        }
        if sandbox.hides(&target) {
            return Err(denied("it is one of Myelin's own files, which cannot be reached"));
        }
        self.workspace.permit(&target, access).map_err(denied)?;
        Ok(target)
    }

    /// As [`Self::locate`], but for a link it gives the link.
    fn locate_itself(&self, path: &str) -> Result<PathBuf, Refusal> {
        let target = self.locate(path, Access::Read)?;
        let named = Path::new(path);
        match named.parent().and_then(Path::to_str).zip(named.file_name()) {
            Some((parent, name)) if named != self.workspace.root => {
                Ok(self.locate(parent, Access::Read)?.join(name))
            }
            _ => Ok(target),
        }
    }

    fn permit_content(&self, path: &str, target: &Path) -> Result<(), Refusal> {
        if self.shows_credentials || !(is_credential(target) || is_credential(Path::new(path))) {
            return Ok(());
        }
        Err(Refusal::new(Cause::Credential, format!("{path} looks like a credential")))
    }

    fn entry(&self, path: &Path, status: &Metadata) -> Entry {
        let link_target = status.is_symlink().then(|| fs::read_link(path).ok()).flatten();
        Entry {
            path: self.workspace.shorten(path).into_owned(),
            kind: status.file_type().into(),
            size: status.len(),
            modified_at_ms: status
                .mtime()
                .saturating_mul(1000)
                .saturating_add(status.mtime_nsec() / 1_000_000),
            // Unlike the time of modification, the time of change cannot be set back.
            version: format!(
                "{:x}-{:x}-{:x}.{:x}",
                status.ino(),
                status.len(),
                status.ctime(),
                status.ctime_nsec()
            ),
            link_target: link_target.map(|target| target.to_string_lossy().into_owned()),
        }
    }
}
