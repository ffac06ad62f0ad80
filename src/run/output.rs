//! Where a run's reports go: to the terminal, or as JSON to standard output.

use std::fmt;
use std::io::{self, BufWriter, Stderr, Stdout, Write};

use crate::report::{Report, Terminal, json};

/// The run's output cannot be written.
#[derive(Debug)]
pub(super) struct Closed(pub(super) io::Error);

impl fmt::Display for Closed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "cannot write the output: {}", self.0)
    }
}

impl std::error::Error for Closed {}

/// Buffers until [`Self::flush`]. Once a write has failed, every later one fails the same way.
pub(super) struct Output {
    terminal: Terminal<BufWriter<Stdout>, BufWriter<Stderr>>,
    json: Option<BufWriter<Stdout>>,
    failure: Option<io::ErrorKind>,
}

impl Output {
    pub(super) fn new(json: bool) -> Self {
        Self {
            terminal: Terminal::standard(),
            json: json.then(|| BufWriter::new(io::stdout())),
            failure: None,
        }
    }

    pub(super) fn show(&mut self, report: &Report) -> Result<(), Closed> {
        self.write(|output| {
            let Some(lines) = &mut output.json else { return output.terminal.show(report) };
            json::write(lines, report)?;
            // Whoever answers needs to see the question, wherever the JSON goes.
            if matches!(report, Report::Approval { .. } | Report::Question { .. } | Report::Settled { .. }) {
                lines.flush()?;
                output.terminal.show(report)?;
            }
            Ok(())
        })
    }

    pub(super) fn notice(&mut self, message: &str) -> Result<(), Closed> {
        self.show(&Report::Notice { message: message.to_owned() })
    }

    pub(super) fn prompt(&mut self, prompt: &str) -> Result<(), Closed> {
        self.write(|output| output.terminal.prompt(prompt))
    }

    pub(super) fn answered(&mut self, unechoed: Option<&str>) -> Result<(), Closed> {
        self.write(|output| output.terminal.answered(unechoed))
    }

    pub(super) fn flush(&mut self) -> Result<(), Closed> {
        self.write(|output| {
            output.json.as_mut().map_or(Ok(()), Write::flush)?;
            output.terminal.flush()
        })
    }

    fn write(&mut self, write: impl FnOnce(&mut Self) -> io::Result<()>) -> Result<(), Closed> {
        if let Some(kind) = self.failure {
            return Err(Closed(kind.into()));
        }
        write(self).inspect_err(|error| self.failure = Some(error.kind())).map_err(Closed)
    }
}
