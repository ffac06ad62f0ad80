//! A shell on a pseudo-terminal, in the sandbox.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use pty_process::{OwnedReadPty, OwnedWritePty, Size};
use rustix::fs::Access;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::Workspace;
use crate::sandbox::{Exit, Extras, Process};
use crate::text::unfinished_character;

const READ_BYTES: usize = 16 << 10;

/// Dropping the keyboard and the screen hangs up, and dropping the shell ends all that it started.
pub struct Terminal {
    pub shell: Shell,
    pub keyboard: Keyboard,
    pub screen: Screen,
}

pub struct Shell(Process);

pub struct Keyboard(OwnedWritePty);

pub struct Screen {
    pty: OwnedReadPty,
    /// Between reads, the start of a character whose end has not come.
    buffer: Vec<u8>,
}

impl Workspace {
    /// The program that `name` means, or else the user's shell. Blocks.
    pub fn find_shell(&self, name: Option<&str>) -> Option<String> {
        let can_run = |path: &PathBuf| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
        let find = |name: &str| {
            let folders = if name.contains('/') { "" } else { self.environment.get("PATH")? };
            let found =
                folders.split(':').map(|folder| self.root.join(Path::new(folder).join(name))).find(can_run);
            found?.into_os_string().into_string().ok()
        };
        match name {
            Some(name) => find(name),
            None => self.environment.get("SHELL").and_then(find).or_else(|| find("/bin/sh")),
        }
    }

    pub async fn open_terminal(
        &self,
        shell: &str,
        cwd: PathBuf,
        columns: u16,
        rows: u16,
    ) -> Result<Terminal, String> {
        let failed = |error: pty_process::Error| format!("Cannot open a terminal: {error}.");
        let (pty, device) = pty_process::open().map_err(failed)?;
        pty.resize(Size::new(rows, columns)).map_err(failed)?;
        let device = device.as_fd().try_clone_to_owned().map_err(|error| failed(error.into()))?;
        let extras = Extras::on_terminal(vec![("TERM".into(), "xterm-256color".into())], device);
        // What a person types is approved by that person.
        let process = self.spawn_with(shell, Vec::new(), |_| Ok(cwd), true, extras).await?;
        let (reader, writer) = pty.into_split();
        let screen = Screen { pty: reader, buffer: Vec::new() };
        Ok(Terminal { shell: Shell(process), keyboard: Keyboard(writer), screen })
    }
}

impl Shell {
    /// Its exit code, unless a signal ended it. An error says why it did not start. Safe to cancel.
    pub async fn exit(&mut self) -> io::Result<Option<i32>> {
        Ok(if let Exit::Code(code) = self.0.exit().await? { Some(code) } else { None })
    }

    /// Ends all that it started, and waits until that is gone.
    pub async fn end(mut self) {
        self.0.end().await;
    }
}

impl Keyboard {
    /// Waits while the terminal's input is full.
    pub async fn write(&mut self, text: &str) -> io::Result<()> {
        self.0.write_all(text.as_bytes()).await
    }

    pub fn resize(&self, columns: u16, rows: u16) -> io::Result<()> {
        self.0.resize(Size::new(rows, columns)).map_err(io::Error::other)
    }
}

impl Screen {
    /// The next output, in whole characters. `None` once no process has the terminal open. Safe to cancel.
    pub async fn read(&mut self) -> Option<String> {
        loop {
            self.buffer.reserve(READ_BYTES);
            // Linux reports the end as an error.
            let is_over = !matches!(self.pty.read_buf(&mut self.buffer).await, Ok(1..));
            let whole = self.buffer.len() - if is_over { 0 } else { unfinished_character(&self.buffer) };
            if whole > 0 {
                return Some(String::from_utf8_lossy(self.buffer.drain(..whole).as_slice()).into_owned());
            }
            if is_over {
                return None;
            }
        }
    }
}
