//! File access for the server's own purposes, such as attachments, behind the same guard as the tools.

use std::io::{self, Read as _, Write as _};
use std::path::{Component, Path, PathBuf};

use rustix::fs::Mode;

use super::replace::Claim;
use crate::Workspace;
use crate::guard::{Access, open_file, open_folder};

impl Workspace {
    /// The content of a file that Read would read without asking. Blocks.
    pub fn read_bytes(&self, path: &Path, max_bytes: u64) -> Result<Vec<u8>, String> {
        let name = path.to_str().ok_or_else(|| format!("The path {path:?} is not UTF-8."))?;
        let target = self.resolve(name, Access::Read)?;
        if !self.is_ordinary(&target) {
            return Err(format!(
                "Cannot read {name}: it is outside the workspace or looks like a credential."
            ));
        }
        read_whole(&target, max_bytes).map_err(|error| format!("Cannot read {name}: {error}."))
    }

    /// Creates or replaces a file in the session's folder, following no link on the way. Blocks.
    pub fn put_session_file(&self, relative: &Path, bytes: &[u8]) -> Result<(), String> {
        put_below(&self.session_dir, relative, bytes)
            .map_err(|error| format!("Cannot write {} in the session's folder: {error}.", relative.display()))
    }
}

/// Reads the regular file at a resolved path, unless it is too large.
pub(super) fn read_whole(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it is over {max_bytes} bytes"));
    let file = open_file(path)?;
    let size = file.metadata()?.len();
    if size > max_bytes {
        return Err(too_large());
    }
    let mut content = Vec::with_capacity(size as usize);
    // The file may still be growing.
    file.take(max_bytes.saturating_add(1)).read_to_end(&mut content)?;
    if content.len() as u64 > max_bytes { Err(too_large()) } else { Ok(content) }
}

fn put_below(folder: &Path, relative: &Path, bytes: &[u8]) -> io::Result<()> {
    let stays_inside = relative.components().all(|part| matches!(part, Component::Normal(_)));
    let Some(parent) = relative.parent().filter(|_| stays_inside) else {
        return Err(io::Error::other("the path must name a file inside it"));
    };
    open_folder(&folder.join(parent).components().collect::<PathBuf>(), Mode::RWXU)?;
    // The rename replaces a link at the file's own name instead of following it.
    Claim::new(&folder.join(relative)).replace(None, |file| file.write_all(bytes))
}
