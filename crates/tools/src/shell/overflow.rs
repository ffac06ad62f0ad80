//! The start and end of a command's output for the model, with the rest in a capped file.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags};
use tokio::io::AsyncWriteExt;

use crate::guard::open_folder;
use crate::local::blocking;
use crate::text::{head, push_note, tail};

const HEAD_BYTES: usize = 12 << 10;
const TAIL_BYTES: usize = 20 << 10;
const FILE_BYTES: usize = 16 << 20;
const FOLDER_BYTES: u64 = 64 << 20;
const FOLDER_FILES: usize = 200;

pub(crate) struct Excerpt {
    session_dir: PathBuf,
    /// All of the output until it overflows, and its latest part afterwards.
    recent: String,
    total_bytes: u64,
    overflow: Option<Overflow>,
}

struct Overflow {
    head: String,
    /// The file, or why there is none. A full disk costs only the middle of the output.
    saved: Result<Saved, String>,
}

struct Saved {
    file: tokio::fs::File,
    path: PathBuf,
    bytes: usize,
    is_full: bool,
}

impl Excerpt {
    pub(crate) fn new(session_dir: PathBuf) -> Self {
        Self { session_dir, recent: String::new(), total_bytes: 0, overflow: None }
    }

    pub(crate) async fn push(&mut self, text: &str) {
        self.total_bytes += text.len() as u64;
        self.recent.push_str(text);
        match &mut self.overflow {
            Some(overflow) => overflow.save(text).await,
            None if self.recent.len() <= HEAD_BYTES + TAIL_BYTES => return,
            None => {
                let folder = self.session_dir.join("output");
                let saved = blocking(move || Saved::create(&folder).map_err(|error| error.to_string())).await;
                let head = head(&self.recent, HEAD_BYTES).to_owned();
                self.overflow.insert(Overflow { head, saved }).save(&self.recent).await;
            }
        }
        if self.recent.len() > 2 * TAIL_BYTES {
            self.recent.drain(..self.recent.len() - tail(&self.recent, TAIL_BYTES).len());
        }
    }

    pub(crate) async fn finish(self) -> String {
        let Some(Overflow { head: mut output, saved }) = self.overflow else { return self.recent };
        let tail = tail(&self.recent, TAIL_BYTES);
        let missing = self.total_bytes - (output.len() + tail.len()) as u64;
        let whereabouts = async { saved?.close().await.map_err(|error| error.to_string()) }.await;
        let whereabouts = whereabouts.unwrap_or_else(|error| format!("They could not be saved: {error}"));
        push_note(&mut output, &format!("Output truncated: {missing} bytes cut here. {whereabouts}"));
        output.extend(["\n", tail]);
        output
    }
}

impl Overflow {
    async fn save(&mut self, text: &str) {
        let Some(saved) = self.saved.as_mut().ok().filter(|saved| !saved.is_full) else { return };
        let fitting = head(text, FILE_BYTES - saved.bytes);
        saved.bytes += fitting.len();
        saved.is_full = fitting.len() < text.len();
        if let Err(error) = saved.file.write_all(fitting.as_bytes()).await {
            self.saved = Err(error.to_string());
        }
    }
}

impl Saved {
    /// Commands can write in the session's folder too, so nothing here follows a link.
    fn create(path: &Path) -> io::Result<Self> {
        let folder = open_folder(path, Mode::RWXU)?;
        make_room(&folder)?;
        let name = format!("{:016x}.log", RandomState::new().hash_one(path));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::openat(&folder, &name, flags, Mode::RUSR | Mode::WUSR)?);
        Ok(Self { file: file.into(), path: path.join(name), bytes: 0, is_full: false })
    }

    /// Tells the model where to look.
    async fn close(mut self) -> io::Result<String> {
        self.file.flush().await?;
        let part =
            if self.is_full { format!("first {} MiB", FILE_BYTES >> 20) } else { "whole output".into() };
        Ok(format!("Read or Grep the {part} in {}", self.path.display()))
    }
}

/// Removes the oldest files until one more of the largest size fits.
fn make_room(folder: &File) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in rustix::fs::Dir::read_from(folder)? {
        let name = entry?.file_name().to_owned();
        if name.to_bytes().ends_with(b".log")
            && let Ok(status) = rustix::fs::statat(folder, &name, AtFlags::SYMLINK_NOFOLLOW)
        {
            files.push(((status.st_mtime, status.st_mtime_nsec), status.st_size.unsigned_abs(), name));
        }
    }
    files.sort_unstable();
    let mut bytes = FILE_BYTES as u64;
    for (newer, (_, size, name)) in files.iter().rev().enumerate() {
        bytes = bytes.saturating_add(*size);
        if bytes > FOLDER_BYTES || newer + 1 >= FOLDER_FILES {
            // A parallel command may have removed it first.
            let _ = rustix::fs::unlinkat(folder, name, AtFlags::empty());
        }
    }
    Ok(())
}
