//! Records a file's content on both sides of a change, for the session's file history.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::Mode;

use super::Job;
use super::replace::Claim;
use crate::guard::is_credential;
use crate::guard::open_folder;
use crate::{FileChange, Version};

const LARGEST_VERSION_BYTES: u64 = 4 << 20;

impl Job {
    /// Replaces the claimed file. Both versions are read under the claim, so no other call falls between.
    pub(super) fn change(
        &self,
        claim: Claim<'_>,
        current: Option<&File>,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<Option<FileChange>> {
        if self.target == self.workspace.plan_file() {
            open_folder(&self.workspace.session_dir, Mode::RWXU)?;
        }
        if !self.target.starts_with(&self.workspace.root)
            || is_credential(&self.target)
            || self.target == self.workspace.plan_file()
        {
            return claim.replace(current, fill).map(|()| None);
        }
        let before = current.map(version).transpose()?;
        let mut change = None;
        claim.replace(current, |new| {
            fill(new)?;
            let path = self.workspace.shorten(&self.target).into_owned();
            change = Some(FileChange { path, before, after: version(new)? });
            Ok(())
        })?;
        Ok(change)
    }
}

/// Leaves the file's position where it was.
fn version(file: &File) -> io::Result<Version> {
    let size = file.metadata()?.len();
    if size > LARGEST_VERSION_BYTES {
        return Ok(Version::TooLarge);
    }
    let mut content = vec![0; size as usize];
    file.read_exact_at(&mut content, 0)?;
    Ok(Version::Kept(content))
}
