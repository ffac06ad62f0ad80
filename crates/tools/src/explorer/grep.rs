//! Searches file contents, and gives each match with its place and the lines around it.

use std::io;
use std::time::{Duration, Instant};

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, Sink, SinkContext, SinkMatch};
use ignore::DirEntry;
use tokio_util::sync::CancellationToken;

use super::filter::Sieve;
use super::{Explorer, Filter, Refusal};
use crate::files::Interruptible;
use crate::files::grep::{matcher_builder, searcher_builder, shown_line};
use crate::files::sift::{Sifted, sift};
use crate::guard::{is_credential, open_file};
use crate::text::without_line_ending;

const MOST_BYTES: usize = 8 << 20;
const LONGEST_SEARCH: Duration = Duration::from_secs(20);

#[derive(Debug)]
pub struct Search {
    pub pattern: String,
    pub is_regex: bool,
    pub ignore_case: bool,
    pub filter: Filter,
    pub most_files: usize,
    pub most_in_a_file: usize,
    pub most_matches: usize,
    pub context_lines: usize,
}

#[derive(Debug, Default)]
pub struct Grepped {
    pub files: Vec<FileMatches>,
    pub files_scanned: u32,
    pub truncated: bool,
}

#[derive(Debug)]
pub struct FileMatches {
    pub path: String,
    pub matches: Vec<LineMatch>,
}

#[derive(Debug)]
pub struct LineMatch {
    /// Both count from 1, the column in UTF-16 code units.
    pub line: u64,
    pub column: u32,
    pub text: String,
    pub before: Vec<String>,
    pub after: Vec<String>,
}

impl Explorer {
    /// Passes over files that are binary or unreadable, and credentials unless it shows them.
    pub fn grep(&self, search: &Search, cancel: &CancellationToken) -> Result<Grepped, Refusal> {
        let matcher =
            matcher_builder(search.ignore_case, false).fixed_strings(!search.is_regex).build(&search.pattern);
        let matcher = matcher.map_err(|error| Refusal::invalid("pattern", error))?;
        let settings = searcher_builder(search.context_lines, search.context_lines);
        let mut searcher = settings.build();
        let (sieve, start) = (Sieve::new(self, &search.filter)?, Instant::now());
        let (mut grepped, mut matches_left, mut bytes_left) =
            (Grepped::default(), search.most_matches, MOST_BYTES);
        let is_late = || cancel.is_cancelled() || start.elapsed() > LONGEST_SEARCH;
        let entries = sieve.walk(&self.folder(".")?, None).take_while(|_| !is_late());
        let is_wanted = |entry: &DirEntry| {
            entry.file_type().is_some_and(|kind| kind.is_file())
                && sieve.includes(entry)
                && (self.shows_credentials || !is_credential(entry.path()))
        };
        for file in sift(entries, is_wanted, &matcher, &settings).take_while(|_| !is_late()) {
            let Sifted::Candidate(entry) = file else {
                grepped.files_scanned += 1;
                continue;
            };
            let Ok(reader) = open_file(entry.path()) else { continue };
            grepped.files_scanned += 1;
            let room = if grepped.files.len() < search.most_files {
                matches_left.min(search.most_in_a_file)
            } else {
                0
            };
            let mut collector = Collector {
                matcher: &matcher,
                context_lines: search.context_lines,
                room,
                bytes_left: &mut bytes_left,
                recent: Vec::new(),
                matches: Vec::new(),
                overflowed: false,
            };
            // What was found before a file failed still holds.
            let _ = searcher.search_reader(&matcher, Interruptible { reader, cancel }, &mut collector);
            let Collector { matches, overflowed, .. } = collector;
            grepped.truncated |= overflowed;
            matches_left -= matches.len();
            if !matches.is_empty() {
                grepped
                    .files
                    .push(FileMatches { path: self.workspace.shorten(entry.path()).into_owned(), matches });
            } else if overflowed {
                break;
            }
        }
        grepped.truncated |= is_late();
        Ok(grepped)
    }
}

/// One file's matches. The searcher gives each line once, though it may be the context of several.
struct Collector<'a> {
    matcher: &'a RegexMatcher,
    context_lines: usize,
    room: usize,
    bytes_left: &'a mut usize,
    /// The last lines that were given, as many as a context has.
    recent: Vec<String>,
    matches: Vec<LineMatch>,
    overflowed: bool,
}

impl Collector<'_> {
    fn spend(&mut self, text: &str, copies: usize) {
        *self.bytes_left = self.bytes_left.saturating_sub((text.len() + size_of::<String>()) * copies);
    }

    /// Returns whether more lines are wanted.
    fn take(&mut self, line: u64, bytes: &[u8], is_match: bool) -> bool {
        let (text, reach) = (shown_line(bytes), self.context_lines as u64);
        let near = self.matches.iter_mut().rev().take_while(|earlier| line <= earlier.line + reach);
        let copies = near.map(|earlier| earlier.after.push(text.clone())).count();
        self.spend(&text, copies);
        if is_match && (self.matches.len() == self.room || *self.bytes_left == 0) {
            self.overflowed = true;
        } else if is_match {
            let before = self.recent.clone();
            before.iter().chain([&text]).for_each(|text| self.spend(text, 1));
            let column = self.column(without_line_ending(bytes));
            self.matches.push(LineMatch { line, column, text: text.clone(), before, after: Vec::new() });
        }
        self.recent.push(text);
        if self.recent.len() > self.context_lines {
            self.recent.remove(0);
        }
        !self.overflowed || copies > 0
    }

    fn column(&self, line: &[u8]) -> u32 {
        let start = self.matcher.find(line).ok().flatten().map_or(0, |found| found.start());
        String::from_utf8_lossy(&line[..start]).encode_utf16().count() as u32 + 1
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        Ok(self.take(found.line_number().unwrap_or_default(), found.bytes(), true))
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.take(context.line_number().unwrap_or_default(), context.bytes(), false))
    }
}
