//! Read: a window of numbered lines, streamed so that the file's size does not matter.

use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read as _, Seek};
use std::num::{NonZeroU64, NonZeroUsize};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{FileTool, Job};
use crate::call::{Arguments, require_text};
use crate::guard::{Access, open_file};
use crate::text::{BYTE_ORDER_MARK, not_text, push_note, without_line_ending};
use crate::{Call, Display, Outcome};

const DEFAULT_LINES: u64 = 2000;
const MOST_LINES: u64 = 20_000;
const DEFAULT_CHARACTERS: usize = 60_000;
const MOST_CHARACTERS: usize = 200_000;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Read {
    path: String,
    /// The first line, from 1. Negative counts from the end.
    line_offset: Option<i64>,
    /// Characters to skip on the first line.
    column_offset: Option<usize>,
    /// Default 2000.
    n_lines: Option<NonZeroU64>,
    /// Default 60000, at most 200000.
    max_chars: Option<NonZeroUsize>,
}

impl Arguments for Read {
    const NAME: &str = "Read";
    const DESCRIPTION: &str = "Read a text file. Each line comes as its number, a tab and its text. \
        Relative paths, in every tool, start at the workspace.";

    fn into_call(self) -> Result<Call, String> {
        require_text("path", &self.path)?;
        if self.line_offset == Some(0) {
            return Err("line_offset: lines count from 1".into());
        }
        super::call(self)
    }
}

impl FileTool for Read {
    fn path(&self) -> &str {
        &self.path
    }

    fn access(&self) -> Access {
        Access::Read
    }

    fn describe(&self, path: String) -> (&'static str, Display) {
        ("Reading", Display::Read { path })
    }

    fn run(&self, job: &Job) -> io::Result<Outcome> {
        let mut file = open_file(&job.target)?;
        let offset = self.line_offset.unwrap_or(1);
        let mut first = offset.unsigned_abs();
        if offset < 0 {
            let total = skip_lines(&mut text_reader(job.interruptible(&file))?, u64::MAX)?;
            first = total.saturating_sub(first) + 1;
            file.rewind()?;
        }
        let mut reader = text_reader(job.interruptible(&file))?;
        let skipped = skip_lines(&mut reader, first - 1)?;
        match (reader.fill_buf()?.is_empty(), skipped) {
            (true, 0) => Ok(Outcome::success("[The file is empty.]".into())),
            (true, _) => Err(io::Error::other(format!("line_offset is past the last line, {skipped}"))),
            (false, _) => self.window(&mut reader, first).map(Outcome::success),
        }
    }
}

impl Read {
    fn window(&self, reader: &mut impl BufRead, first: u64) -> io::Result<String> {
        let lines = self.n_lines.map_or(DEFAULT_LINES, |lines| lines.get().min(MOST_LINES));
        let mut room = self.max_chars.map_or(DEFAULT_CHARACTERS, |most| most.get().min(MOST_CHARACTERS));
        let column = self.column_offset.unwrap_or(0);
        skip_characters(reader, column)?;

        let (mut output, mut line) = (String::new(), Vec::new());
        for number in first.. {
            line.clear();
            // Enough for `room` characters of the widest kind and a line ending.
            let most_bytes = room * 4 + 2;
            if reader.take(most_bytes as u64).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            let text = without_line_ending(&line);
            let (shown, characters) = first_characters(text, room);
            let is_cut = shown.len() < text.len() || text.len() == most_bytes;
            if number > first && (is_cut || number - first == lines) {
                // A caller that asked for this many lines has what it wanted.
                if self.n_lines.is_none_or(|asked| number - first < asked.get()) {
                    push_note(&mut output, &format!("More follows: continue with line_offset={number}."));
                }
                break;
            }
            let separator = if number > first { "\n" } else { "" };
            let _ = write!(output, "{separator}{number}\t{}", String::from_utf8_lossy(shown));
            if is_cut {
                let next = column.saturating_add(characters);
                let note =
                    format!("The line goes on: continue with line_offset={number}, column_offset={next}.");
                push_note(&mut output, &note);
                break;
            }
            // Stray bytes that start no character must use up room too.
            room = room.saturating_sub(characters.max(shown.len() / 4));
        }
        Ok(output)
    }
}

/// Refuses binary data and steps over a byte order mark.
fn text_reader(file: impl io::Read) -> io::Result<impl BufRead> {
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, file);
    let start = reader.fill_buf()?;
    if start.contains(&0) {
        return Err(not_text());
    }
    if start.starts_with(BYTE_ORDER_MARK) {
        reader.consume(BYTE_ORDER_MARK.len());
    }
    Ok(reader)
}

/// Skips up to `count` lines and returns how many there were.
fn skip_lines(reader: &mut impl BufRead, count: u64) -> io::Result<u64> {
    let mut skipped = 0;
    while skipped < count && reader.skip_until(b'\n')? > 0 {
        skipped += 1;
    }
    Ok(skipped)
}

/// Skips up to `count` characters, staying on the current line.
fn skip_characters(reader: &mut impl BufRead, mut count: usize) -> io::Result<()> {
    loop {
        let buffer = reader.fill_buf()?;
        let line = &buffer[..memchr::memchr(b'\n', buffer).unwrap_or(buffer.len())];
        let (skipped, characters) = first_characters(line, count);
        let (length, is_done) = (skipped.len(), buffer.is_empty() || skipped.len() < buffer.len());
        reader.consume(length);
        if is_done {
            return Ok(());
        }
        count -= characters;
    }
}

/// Up to `limit` characters from the start, and their number. Works on bytes, which need not be valid.
fn first_characters(bytes: &[u8], limit: usize) -> (&[u8], usize) {
    let mut count = 0;
    for (index, byte) in bytes.iter().enumerate() {
        let continues_a_character = byte & 0xC0 == 0x80;
        if !continues_a_character {
            if count == limit {
                return (&bytes[..index], count);
            }
            count += 1;
        }
    }
    (bytes, count)
}
