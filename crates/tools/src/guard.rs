//! The path guard for tools that run inside the server.
//!
//! A path is first resolved to one without links and judged. Whatever is then opened must turn out to be at
//! that very path, so a link swapped in between gains nothing.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::Workspace;
use crate::sandbox::platform;

/// The kernel's own limit on links followed in one path.
const MOST_LINKS: u32 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

impl Workspace {
    /// Where `path` leads, if tools may go there. The file need not exist.
    pub(crate) fn resolve(&self, path: &str, access: Access) -> Result<PathBuf, String> {
        let absolute = match (Path::new(path).strip_prefix("~"), self.environment.get("HOME")) {
            (Ok(rest), Some(home)) => self.root.join(home).join(rest),
            _ => self.root.join(path),
        };
        self.trace(&absolute)
            .and_then(|resolved| self.permit(&resolved, access).map(|()| resolved))
            .map_err(|reason| format!("Cannot use {path}: {reason}."))
    }

    /// Where an absolute path leads. That place is yet to be judged.
    pub(crate) fn trace(&self, absolute: &Path) -> Result<PathBuf, &'static str> {
        let mut resolved = PathBuf::new();
        self.follow(&mut resolved, absolute, &mut 0).map(|()| resolved)
    }

    /// Whether a resolved path is out of every tool's reach.
    pub(crate) fn is_hidden(&self, path: &Path) -> bool {
        let is_excepted = || path.starts_with(&self.session_dir) || self.sandbox.shares(path);
        (self.sandbox.hides(path) && !is_excepted()) || exposes_memory(path)
    }

    /// Unlike `canonicalize`, this follows links to files that do not exist yet, and none that are hidden.
    fn follow(&self, resolved: &mut PathBuf, path: &Path, links: &mut u32) -> Result<(), &'static str> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = resolved.pop(),
                Component::RootDir | Component::Prefix(_) => resolved.push(component),
                Component::Normal(name) => {
                    resolved.push(name);
                    let Ok(target) = fs::read_link(&resolved) else { continue };
                    self.permit(resolved, Access::Read)?;
                    *links += 1;
                    if *links > MOST_LINKS {
                        return Err("too many levels of symbolic links");
                    }
                    resolved.pop();
                    self.follow(resolved, &target, links)?;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn permit(&self, path: &Path, access: Access) -> Result<(), &'static str> {
        if self.is_hidden(path) || (access == Access::Write && path == self.sandbox.launcher()) {
            return Err("it is protected, and no tool may reach it");
        }
        if access == Access::Write && self.sandbox.shares(path) {
            return Err("it is protected, and tools may only read it");
        }
        if access == Access::Write
            && let Some(folders) = self.writable_folders()
            && !folders.iter().any(|folder| path.starts_with(folder))
        {
            return Err("the sandbox allows writing only in the workspace and temporary folders");
        }
        Ok(())
    }
}

/// A process's entries in `/proc`, or the kernel's view of all memory.
fn exposes_memory(path: &Path) -> bool {
    let entry = path.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next());
    entry.is_some_and(|name| name == "kcore" || name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
}

/// Whether a file's name suggests that it holds keys or passwords.
pub(crate) fn is_credential(path: &Path) -> bool {
    const NAMES: &[&str] = &[
        ".envrc",
        ".netrc",
        ".npmrc",
        ".pypirc",
        ".pgpass",
        ".git-credentials",
        "credentials",
        "credentials.json",
        "credentials.toml",
    ];
    const BEGINNINGS: &[&str] = &[".env.", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
    const ENDINGS: &[&str] = &[".env", ".pem", ".key", ".p12", ".pfx", ".jks", ".ppk"];
    const PUBLIC_ENDINGS: &[&str] = &[".example", ".sample", ".template", ".pub"];
    const FOLDERS: &[&str] = &[".ssh", ".gnupg", ".aws", ".kube"];

    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let ends_with_any = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    !ends_with_any(PUBLIC_ENDINGS)
        && (NAMES.contains(&name.as_str())
            || ends_with_any(ENDINGS)
            || BEGINNINGS.iter().any(|beginning| name.starts_with(beginning))
            || path.iter().any(|part| FOLDERS.iter().any(|folder| part == *folder))
            || path.ends_with(".docker/config.json"))
}

/// Opens the regular file at a resolved path for reading.
pub(crate) fn open_file(path: &Path) -> io::Result<File> {
    // Without NONBLOCK, opening a FIFO waits for a writer.
    let file = open_exactly(path, OFlags::NONBLOCK | OFlags::NOCTTY)?;
    match file.metadata()?.file_type() {
        kind if kind.is_file() => Ok(file),
        kind if kind.is_dir() => Err(io::Error::new(ErrorKind::IsADirectory, "it is a folder")),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

/// Opens the folder at a resolved path, creating it and its parents with `mode` if need be.
pub(crate) fn open_folder(path: &Path, mode: Mode) -> io::Result<File> {
    match (open_exactly(path, OFlags::DIRECTORY), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == ErrorKind::NotFound => {
            let parent = open_folder(parent, mode)?;
            match rustix::fs::mkdirat(&parent, name, mode) {
                Ok(()) | Err(Errno::EXIST) => open_exactly(path, OFlags::DIRECTORY),
                Err(error) => Err(error.into()),
            }
        }
        (result, _) => result,
    }
}

pub(crate) fn open_existing_folder(path: &Path) -> io::Result<File> {
    open_exactly(path, OFlags::DIRECTORY)
}

fn open_exactly(path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if platform::real_path(&file, path)? != path {
        return Err(io::Error::other("it was moved or replaced while being opened"));
    }
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_from_their_lookalikes() {
        for path in ["/p/.env", "/p/.env.local", "/p/prod.env", "/p/TLS.KEY", "/u/.ssh/work", "/p/id_ed25519"]
        {
            assert!(is_credential(Path::new(path)), "{path}");
        }
        for path in ["/p/.env.example", "/u/.ssh/id_rsa.pub", "/p/env.rs", "/p/credentials.rs", "/p/key.go"] {
            assert!(!is_credential(Path::new(path)), "{path}");
        }
    }

    #[test]
    fn a_folder_swapped_for_a_link_after_the_check_is_not_opened() {
        let scratch = tempfile::tempdir().unwrap();
        let base = scratch.path().canonicalize().unwrap();
        fs::create_dir(base.join("secret")).unwrap();
        fs::write(base.join("secret/token"), "t").unwrap();
        std::os::unix::fs::symlink("secret", base.join("checked")).unwrap();

        assert!(open_file(&base.join("secret/token")).is_ok());
        assert!(open_file(&base.join("checked/token")).is_err());
        assert!(open_folder(&base.join("checked/new/deeper"), Mode::RWXU).is_err());
        assert!(!base.join("secret/new").exists());
    }
}
