//! Grep: searches file contents with ripgrep's libraries.

use std::io;
use std::path::Path;

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::DirEntry;
use ignore::types::{Types, TypesBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use super::line_breaks::with_either_line_ending;
use super::listing::Listing;
use super::sift::{Sifted, sift};
use super::walk::{PathPattern, entries, walker};
use super::{FileTool, Job};
use crate::call::{Arguments, require_text};
use crate::guard::{Access, is_credential, open_file};
use crate::text::{abridge, not_text, push_note, without_line_ending};
use crate::{Call, Display, Outcome};

const SHOWN_LINE_BYTES: usize = 500;
const MOST_CONTEXT_LINES: usize = 1000;
/// Bounds one line with its context, or a whole file in a multiline search.
const BUFFER_BYTES: usize = 16 << 20;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grep {
    /// A regular expression in ripgrep's syntax.
    pattern: String,
    /// A file or folder. Default: the workspace.
    path: Option<String>,
    /// Only files that match this, such as `*.rs`.
    glob: Option<String>,
    /// Only files of this ripgrep type, such as `py`.
    #[serde(rename = "type")]
    file_type: Option<String>,
    /// Default files_with_matches.
    output_mode: Option<OutputMode>,
    /// Ignore case.
    #[serde(rename = "-i")]
    ignore_case: Option<bool>,
    /// Number the lines. Default true.
    #[serde(rename = "-n")]
    line_numbers: Option<bool>,
    /// Lines after each match.
    #[serde(rename = "-A")]
    after: Option<usize>,
    /// Lines before.
    #[serde(rename = "-B")]
    before: Option<usize>,
    /// Lines around.
    #[serde(rename = "-C")]
    around: Option<usize>,
    /// Most output lines. Default 250.
    head_limit: Option<usize>,
    /// Output lines to skip.
    offset: Option<usize>,
    /// Let a match span lines.
    multiline: Option<bool>,
    /// Also search what .gitignore excludes.
    include_ignored: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    Content,
    #[default]
    FilesWithMatches,
    CountMatches,
}

impl Arguments for Grep {
    const NAME: &str = "Grep";
    const DESCRIPTION: &str =
        "Search the contents of text files. Set output_mode to content to see the lines.";

    fn into_call(self) -> Result<Call, String> {
        require_text("pattern", &self.pattern)?;
        super::call(self)
    }
}

impl FileTool for Grep {
    fn path(&self) -> &str {
        self.path.as_deref().unwrap_or(".")
    }

    fn access(&self) -> Access {
        Access::Read
    }

    fn describe(&self, path: String) -> (&'static str, Display) {
        ("Searching", Display::Grep { path, pattern: self.pattern.clone() })
    }

    fn run(&self, job: &Job) -> io::Result<Outcome> {
        let (matcher, settings) = (self.matcher()?, self.searcher_settings());
        let mut searcher = settings.build();
        let glob = self.glob.as_deref().filter(|glob| !glob.is_empty());
        let glob = glob.map(|glob| PathPattern::new("glob", glob, &job.target)).transpose()?;
        let mut walker = walker(job, self.include_ignored == Some(true))?;
        if let Some(name) = self.file_type.as_deref().filter(|name| !name.is_empty()) {
            walker.types(file_type(name)?);
        }

        // With ripgrep, a glob starts at the working folder whatever the path is.
        let fits = |glob: &PathPattern, path: &Path| {
            glob.matches_from_either(path, &job.target, &job.workspace.root)
        };
        let is_restricted = job.fence.hides_below(&job.target, &job.workspace);
        let mut listing = Listing::new(self.offset, self.head_limit);
        let (mut credentials, mut restricted, mut unreadable) = (0, 0, 0);
        let is_wanted = |entry: &DirEntry| {
            let (path, kind) = (entry.path(), entry.file_type());
            if entry.depth() == 0 {
                return kind.is_some_and(|kind| !kind.is_dir());
            }
            if !kind.is_some_and(|kind| kind.is_file()) || glob.as_ref().is_some_and(|glob| !fits(glob, path))
            {
                return false;
            }
            // Permission to search a folder is not permission to read the keys in it.
            if is_credential(path) {
                credentials += 1;
            } else if is_restricted(path) {
                restricted += 1;
            } else {
                return true;
            }
            false
        };
        for file in sift(entries(job, &walker).map_while(Result::ok), is_wanted, &matcher, &settings) {
            job.check_cancelled()?;
            let Sifted::Candidate(entry) = file else { continue };
            let (path, is_target) = (entry.path(), entry.depth() == 0);
            let name = job.workspace.shorten(path);
            let sink = FileResults { grep: self, name: &name, is_target, listing: &mut listing, count: 0 };
            match open_file(path)
                .and_then(|file| searcher.search_reader(&matcher, job.interruptible(file), sink))
            {
                Err(error) if is_target => return Err(error),
                Err(_) => unreadable += 1,
                Ok(()) if listing.is_full() => break,
                Ok(()) => {}
            }
        }
        job.check_cancelled()?;

        let mut output = listing.finish();
        for (count, kind) in [
            (credentials, "credential-like"),
            (restricted, "rule-restricted"),
            (unreadable, "unreadable or oversized"),
        ] {
            if count > 0 {
                push_note(&mut output, &format!("Skipped {kind} files: {count}."));
            }
        }
        Ok(Outcome::success(output))
    }
}

impl Grep {
    fn mode(&self) -> OutputMode {
        self.output_mode.unwrap_or_default()
    }

    /// How many lines to show before and after a match.
    fn context(&self) -> (usize, usize) {
        let lines = |side: Option<usize>| side.or(self.around).unwrap_or(0).min(MOST_CONTEXT_LINES);
        if self.mode() == OutputMode::Content { (lines(self.before), lines(self.after)) } else { (0, 0) }
    }

    fn matcher(&self) -> io::Result<RegexMatcher> {
        let spans_lines = self.multiline == Some(true);
        let pattern = if spans_lines { with_either_line_ending(&self.pattern) } else { self.pattern.clone() };
        matcher_builder(self.ignore_case == Some(true), spans_lines)
            .build(&pattern)
            .map_err(|error| io::Error::other(format!("invalid pattern: {error}")))
    }

    fn searcher_settings(&self) -> SearcherBuilder {
        let (before, after) = self.context();
        let mut builder = searcher_builder(before, after);
        builder
            .multi_line(self.multiline == Some(true))
            .line_number(self.mode() == OutputMode::Content && self.line_numbers != Some(false));
        builder
    }
}

pub(crate) fn matcher_builder(ignore_case: bool, spans_lines: bool) -> RegexMatcherBuilder {
    let mut builder = RegexMatcherBuilder::new();
    builder
        .case_insensitive(ignore_case)
        .multi_line(true)
        .dot_matches_new_line(spans_lines)
        .crlf(true)
        .line_terminator((!spans_lines).then_some(b'\n'));
    builder
}

pub(crate) fn searcher_builder(lines_before: usize, lines_after: usize) -> SearcherBuilder {
    let mut builder = SearcherBuilder::new();
    builder
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(BUFFER_BYTES))
        .before_context(lines_before)
        .after_context(lines_after);
    builder
}

pub(crate) fn shown_line(line: &[u8]) -> String {
    let line = without_line_ending(line);
    // The margin keeps a character that straddles the limit whole until `abridge` removes it.
    let text = String::from_utf8_lossy(&line[..line.len().min(SHOWN_LINE_BYTES + 4)]);
    abridge(&text, SHOWN_LINE_BYTES).into_owned()
}

fn file_type(name: &str) -> io::Result<Types> {
    let types = TypesBuilder::new().add_defaults().select(name).build();
    types.map_err(|error| io::Error::other(format!("invalid type: {error}")))
}

/// Lists one file's results in ripgrep's format.
struct FileResults<'a> {
    grep: &'a Grep,
    name: &'a str,
    /// The call named this file, so passing over it would look like finding nothing.
    is_target: bool,
    listing: &'a mut Listing,
    count: u64,
}

impl FileResults<'_> {
    /// Returns whether the page has room for more.
    fn push_line(&mut self, separator: char, number: Option<u64>, line: &[u8]) -> bool {
        let (name, text) = (self.name, shown_line(line));
        match number {
            Some(number) => self.listing.push(format_args!("{name}{separator}{number}{separator}{text}")),
            None => self.listing.push(format_args!("{name}{separator}{text}")),
        }
        !self.listing.is_full()
    }
}

impl Sink for FileResults<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.count += 1;
        Ok(match self.grep.mode() {
            OutputMode::FilesWithMatches => false,
            OutputMode::CountMatches => true,
            OutputMode::Content => found.lines().zip(0..).all(|(line, index)| {
                self.push_line(':', found.line_number().map(|first| first + index), line)
            }),
        })
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.push_line('-', context.line_number(), context.bytes()))
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        if self.is_target && self.count == 0 { Err(not_text()) } else { Ok(true) }
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.listing.push("--");
        Ok(!self.listing.is_full())
    }

    fn finish(&mut self, _: &Searcher, _: &grep_searcher::SinkFinish) -> io::Result<()> {
        match self.grep.mode() {
            OutputMode::FilesWithMatches if self.count > 0 => self.listing.push(self.name),
            OutputMode::CountMatches if self.count > 0 => {
                self.listing.push(format_args!("{}:{}", self.name, self.count));
            }
            _ => {}
        }
        Ok(())
    }
}
