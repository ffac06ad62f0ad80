//! The folder that holds everything an installation keeps, and how files in it are written.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use tempfile::NamedTempFile;

/// An existing home folder, named by its canonical path.
#[derive(Clone, Debug)]
pub struct Home {
    path: Arc<Path>,
    named_token_file: Option<Arc<Path>>,
}

impl Home {
    /// The environment variable that names the home.
    pub const VARIABLE: &str = "MYELIN_HOME";

    /// Opens `$MYELIN_HOME`, or `~/.myelin` when that is unset or empty. `$MYELIN_TOKEN_FILE` may put
    /// the token elsewhere.
    pub fn locate() -> io::Result<Self> {
        let named = |variable| env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = named(Self::VARIABLE)
            .or_else(|| env::home_dir().map(|user| user.join(".myelin")))
            .ok_or_else(|| io::Error::other("this user has no home folder; set MYELIN_HOME"))?;
        let mut home = Self::open(&path)?;
        if let Some(file) = named("MYELIN_TOKEN_FILE") {
            home.named_token_file = Some(std::path::absolute(file)?.into());
        }
        Ok(home)
    }

    /// Opens the home at `path`, creating it for its owner alone if it is missing.
    pub fn open(path: &Path) -> io::Result<Self> {
        create_private_dir(path)
            .and_then(|()| fs::canonicalize(path))
            .map(|path| Self { path: path.into(), named_token_file: None })
            .map_err(at(path))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn config_file(&self) -> PathBuf {
        self.path.join("config.toml")
    }

    pub fn token_file(&self) -> PathBuf {
        self.named_token_file.as_deref().map_or_else(|| self.path.join("server.token"), Path::to_path_buf)
    }

    /// A token file that was named is someone else's to make.
    pub(crate) fn has_own_token_file(&self) -> bool {
        self.named_token_file.is_none()
    }

    pub fn store_file(&self) -> PathBuf {
        self.path.join("store.db")
    }

    /// Present if the home's last engine used PostgreSQL.
    pub fn lease_file(&self) -> PathBuf {
        self.path.join("lease")
    }

    pub fn search_index_dir(&self) -> PathBuf {
        self.path.join("search-index")
    }

    /// Where an engine that was started on demand writes its log.
    pub fn engine_log_file(&self) -> PathBuf {
        self.path.join("engine.log")
    }

    /// Where running gateways announce themselves.
    pub fn instances_dir(&self) -> PathBuf {
        self.path.join("server/instances")
    }

    /// The folder of one session's files. `id` must be one that the engine made.
    pub fn session_dir(&self, id: &str) -> PathBuf {
        self.path.join("sessions").join(id)
    }
}

/// Replaces the file at `path`, so that a reader or a crash finds either the old contents or the new.
///
/// The file, and any folder that has to be made for it, is for its owner alone.
pub fn write_atomically(path: &Path, contents: &[u8]) -> io::Result<()> {
    let write = || {
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        create_private_dir(folder)?;
        let mut staged = NamedTempFile::new_in(folder)?;
        staged.write_all(contents)?;
        staged.as_file().sync_all()?;
        staged.persist(path)?;
        Ok(())
    };
    write().map_err(at(path))
}

fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Names the path in an error, which the operating system's message does not.
pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn a_new_home_and_its_files_are_private() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::open(&scratch.path().join("nested/home")).unwrap();
        let file = home.instances_dir().join("one.json");
        write_atomically(&file, b"old").unwrap();
        write_atomically(&file, b"new").unwrap();

        assert_eq!((mode(home.path()), mode(&file)), (0o700, 0o600));
        assert_eq!(fs::read(&file).unwrap(), b"new");
        assert_eq!(fs::read_dir(home.instances_dir()).unwrap().count(), 1);
    }

    #[test]
    fn a_home_that_is_a_file_is_named_in_the_error() {
        let file = NamedTempFile::new().unwrap();
        let error = Home::open(file.path()).unwrap_err();
        assert!(error.to_string().starts_with(file.path().to_str().unwrap()), "{error}");
    }
}
