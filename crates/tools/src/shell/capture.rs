//! Reads a command's two pipes as text, for live progress and for the model's excerpt.

use std::os::fd::AsFd;
use std::path::PathBuf;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStderr, ChildStdout};
use tokio::time::{Instant, timeout_at};

use super::overflow::Excerpt;
use super::progress::Throttle;
use crate::Stream;
use crate::sandbox::Process;
use crate::text::unfinished_character;

/// The default capacity of a pipe.
const CHUNK_BYTES: usize = 64 << 10;

pub(super) struct Capture {
    pipes: Pipes,
    throttle: Throttle,
    excerpt: Excerpt,
}

pub(super) enum Event {
    Text(Stream, String),
    ProgressDue,
}

impl Capture {
    pub(super) fn new(
        process: &mut Process,
        session_dir: PathBuf,
        throttle: Throttle,
    ) -> Result<Self, String> {
        let (stdout, stderr) = process.take_output().ok_or("The command has no output pipes.")?;
        let pipes = Pipes { stdout: Pipe::new(stdout), stderr: Pipe::new(stderr) };
        Ok(Self { pipes, throttle, excerpt: Excerpt::new(session_dir) })
    }

    /// Safe to cancel, unlike `handle`. Never resolves once there is nothing more to do.
    pub(super) async fn next_event(&mut self) -> Event {
        let Pipes { stdout, stderr } = &mut self.pipes;
        tokio::select! {
            biased;
            () = self.throttle.due() => Event::ProgressDue,
            text = stdout.read(), if stdout.is_open => Event::Text(Stream::Stdout, text),
            text = stderr.read(), if stderr.is_open => Event::Text(Stream::Stderr, text),
        }
    }

    pub(super) async fn handle(&mut self, event: Event) {
        match event {
            Event::Text(stream, text) => {
                self.throttle.push(stream, &text);
                self.excerpt.push(&text).await;
            }
            Event::ProgressDue => self.throttle.send(),
        }
    }

    /// Reads to the end of both pipes, or until `deadline` if they are held open, and returns the excerpt.
    pub(super) async fn finish(mut self, deadline: Instant) -> (String, Pipes) {
        while (self.pipes.stdout.is_open || self.pipes.stderr.is_open) && Instant::now() < deadline {
            if let Ok(event) = timeout_at(deadline, self.next_event()).await {
                self.handle(event).await;
            }
        }
        // On a busy machine the deadline can pass with the shell's own output still unread.
        let (stdout, stderr) = (self.pipes.stdout.remainder(), self.pipes.stderr.remainder());
        self.handle(Event::Text(Stream::Stdout, stdout)).await;
        self.handle(Event::Text(Stream::Stderr, stderr)).await;
        self.throttle.finish().await;
        (self.excerpt.finish().await, self.pipes)
    }
}

pub(super) struct Pipes {
    stdout: Pipe<ChildStdout>,
    stderr: Pipe<ChildStderr>,
}

impl Pipes {
    /// Reads on to the end, because a background process would die of writing to a closed pipe.
    pub(super) fn discard(self) -> impl Future<Output = ()> {
        async fn drain(mut reader: impl AsyncRead + Unpin) {
            let _ = tokio::io::copy(&mut reader, &mut tokio::io::sink()).await;
        }
        let (stdout, stderr) = (self.stdout.reader, self.stderr.reader);
        async move { _ = tokio::join!(drain(stdout), drain(stderr)) }
    }
}

struct Pipe<R> {
    reader: R,
    /// Between reads, holds only the start of a character whose end has not arrived.
    buffer: Vec<u8>,
    is_open: bool,
}

impl<R: AsyncRead + AsFd + Unpin> Pipe<R> {
    fn new(reader: R) -> Self {
        Self { reader, buffer: Vec::with_capacity(CHUNK_BYTES), is_open: true }
    }

    async fn read(&mut self) -> String {
        self.is_open = matches!(self.reader.read_buf(&mut self.buffer).await, Ok(1..));
        let complete = self.buffer.len() - unfinished_character(&self.buffer);
        let text = String::from_utf8_lossy(&self.buffer[..complete]).into_owned();
        self.buffer.drain(..complete);
        text
    }

    /// What is in the pipe right now, without waiting.
    fn remainder(&mut self) -> String {
        if self.is_open {
            self.buffer.reserve(rustix::io::ioctl_fionread(&self.reader).unwrap_or(0) as usize);
            let _ = rustix::io::read(&self.reader, rustix::buffer::spare_capacity(&mut self.buffer));
        }
        String::from_utf8_lossy(&self.buffer).into_owned()
    }
}
