//! The session's `wire.jsonl`. It is made anew from the log at each start, so a torn line never lasts.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use myelin_service::Home;
use tempfile::NamedTempFile;

use crate::record::{FILE_NAME, Header, Record};
use crate::render::write_line;

pub(super) struct Journal {
    folder: PathBuf,
    state: State,
    unwritten: Vec<u8>,
    warn: fn(&str),
}

enum State {
    New,
    Open(File),
    /// The log still has everything, so the session goes on without the file.
    Failed,
}

impl Journal {
    pub(super) fn new(home: &Home, session_id: &str, warn: fn(&str)) -> Self {
        Self { folder: home.session_dir(session_id), state: State::New, unwritten: Vec::new(), warn }
    }

    pub(super) fn add(&mut self, records: &[Record]) {
        records.iter().for_each(|record| write_line(&mut self.unwritten, record));
    }

    pub(super) fn flush(&mut self) {
        let bytes = std::mem::take(&mut self.unwritten);
        let written = match &mut self.state {
            State::New => self.create(&bytes).map(|file| self.state = State::Open(file)),
            State::Open(file) => file.write_all(&bytes),
            State::Failed => Ok(()),
        };
        if let Err(error) = written {
            (self.warn)(&format!("cannot write {}: {error}", self.folder.join(FILE_NAME).display()));
            self.state = State::Failed;
        }
    }

    /// Another process that served the session has put its own file there.
    pub(super) fn was_replaced(&self) -> bool {
        matches!(&self.state, State::Open(file) if file.metadata().is_ok_and(|file| file.nlink() == 0))
    }

    /// The next flush makes the file anew.
    pub(super) fn restart(&mut self, records: &[Record]) {
        (self.state, self.unwritten) = (State::New, Vec::new());
        write_line(&mut self.unwritten, &Header::default());
        self.add(records);
    }

    /// The agent's tools can write in this folder, so whatever has the name is replaced and never opened.
    fn create(&self, bytes: &[u8]) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut staged = NamedTempFile::new_in(&self.folder)?;
        staged.write_all(bytes)?;
        Ok(staged.persist(self.folder.join(FILE_NAME))?)
    }
}
