//! Reads the files that extend the agent, whose text reaches the model without anyone being asked.

use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use crate::Workspace;
use crate::guard::{Access, is_credential, open_file};

const LARGEST_BYTES: usize = 1 << 20;

impl Workspace {
    /// The text of a file that tools could read too, or `None` if there is none. Blocks.
    pub(crate) fn read_text(&self, path: &Path) -> Result<Option<String>, String> {
        // When the project is the user's own folder, its `.myelin` is the home and not the project's.
        if is_absent(path) || self.is_hidden(path) {
            return Ok(None);
        }
        self.read_through_guard(path, path).map(Some)
    }

    /// The text of a file directly in the home, or `None` if there is none. Blocks.
    pub(crate) fn read_home_text(&self, name: &str) -> Result<Option<String>, String> {
        let path = self.sandbox.home().join(name);
        match fs::read_link(&path) {
            Ok(target) => self.read_through_guard(&path, &self.sandbox.home().join(target)).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(_) => read(&path).map(Some).map_err(|error| format!("{}: {error}", path.display())),
        }
    }

    fn read_through_guard(&self, named: &Path, path: &Path) -> Result<String, String> {
        let resolved = self.resolve(&path.to_string_lossy(), Access::Read)?;
        // Links to shared instructions are common. One to any other private file must not disclose it.
        let is_expected = resolved.starts_with(&self.root)
            || resolved.parent() == named.parent()
            || resolved.extension() == named.extension();
        if resolved != named && (!is_expected || is_credential(&resolved)) {
            return Err(format!("{}: it links to another kind of file", named.display()));
        }
        read(&resolved).map_err(|error| format!("{}: {error}", named.display()))
    }
}

fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| is_absence(&error))
}

pub(crate) fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn read(resolved: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    open_file(resolved)?.take(LARGEST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > LARGEST_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", LARGEST_BYTES >> 20)));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"))
}
