//! Edit: replaces exact text and leaves every other byte as it was.

use std::borrow::Cow;
use std::io::{self, BufWriter, Read as _, Write as _};
use std::ops::Range;

use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;

use super::replace::{Claim, starts_with_crlf_line, with_crlf};
use super::{FileTool, Job};
use crate::call::{Arguments, require_text};
use crate::guard::{Access, open_file};
use crate::{Call, Display, Outcome};

const LARGEST_FILE_MIB: u64 = 32;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Edit {
    path: String,
    /// The exact text, without Read's line numbers.
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

impl Arguments for Edit {
    const NAME: &str = "Edit";
    const DESCRIPTION: &str = "Replace text in a file. old_string must occur exactly once unless replace_all \
        is set. The file keeps its line endings.";

    fn into_call(self) -> Result<Call, String> {
        require_text("path", &self.path)?;
        require_text("old_string", &self.old_string)?;
        if self.old_string == self.new_string {
            return Err("new_string: is the same as old_string".into());
        }
        super::call(self)
    }
}

impl FileTool for Edit {
    fn path(&self) -> &str {
        &self.path
    }

    fn access(&self) -> Access {
        Access::Write
    }

    fn describe(&self, path: String) -> (&'static str, Display) {
        let verb = if self.replace_all == Some(true) { "Replacing every match in" } else { "Editing" };
        (verb, Display::Edit { path, before: self.old_string.clone(), after: self.new_string.clone() })
    }

    fn run(&self, job: &Job) -> io::Result<Outcome> {
        let claim = Claim::new(&job.target);
        let file = open_file(&job.target)?;
        let size = file.metadata()?.len();
        if size > LARGEST_FILE_MIB << 20 {
            return Err(io::Error::other(format!("it is over {LARGEST_FILE_MIB} MiB; change it with Bash")));
        }
        let mut content = Vec::new();
        (&file).read_to_end(&mut content)?;

        // Text that spells out a carriage return means the exact bytes.
        let is_verbatim = self.old_string.contains('\r');
        let view = if is_verbatim { View::verbatim(&content) } else { View::without_crlf(&content) };
        let count = self.count_matches(&view.text)?;
        let change = job.change(claim, Some(&file), |new| {
            let mut new = BufWriter::new(new);
            self.write_edited(&content, &view, &mut new)?;
            new.flush()
        })?;
        let plural = if count == 1 { "" } else { "s" };
        let output =
            format!("Replaced {count} occurrence{plural} in {}.", job.workspace.shorten(&job.target));
        Ok(Outcome { change, ..Outcome::success(output) })
    }
}

impl Edit {
    fn count_matches(&self, text: &[u8]) -> io::Result<usize> {
        let finder = memmem::Finder::new(&self.old_string);
        let Some(first) = finder.find(text) else {
            return Err(io::Error::other(
                "old_string was not found; Read the file and copy the text exactly",
            ));
        };
        // Searching again from the next byte also catches a second match that overlaps the first.
        if self.replace_all != Some(true) && finder.find(&text[first + 1..]).is_some() {
            let advice = "old_string occurs more than once; include more around it, or set replace_all";
            return Err(io::Error::other(advice));
        }
        Ok(finder.find_iter(&text[first..]).count())
    }

    fn write_edited(&self, content: &[u8], view: &View, output: &mut impl io::Write) -> io::Result<()> {
        let crlf_string = with_crlf(&self.new_string);
        let ends_in_crlf =
            memchr::memrchr(b'\n', content).is_some_and(|index| content[..index].ends_with(b"\r"));
        let mut copied = 0;
        // The ending of the line that the latest match starts on, and how far that is known to hold.
        let (mut is_crlf, mut line_end) = (false, 0);
        for start in memmem::find_iter(&view.text, &self.old_string) {
            let found = view.in_file(start..start + self.old_string.len());
            if !view.crlf_breaks.is_empty() && found.start >= line_end {
                let rest = &content[found.start..];
                is_crlf = starts_with_crlf_line(rest).unwrap_or(ends_in_crlf);
                line_end = memchr::memchr(b'\n', rest).map_or(content.len(), |index| found.start + index);
            }
            output.write_all(&content[copied..found.start])?;
            output.write_all(if is_crlf { &crlf_string } else { &self.new_string }.as_bytes())?;
            copied = found.end;
        }
        output.write_all(&content[copied..])
    }
}

/// A file's content as the model knows it, with the way back to the real bytes.
struct View<'a> {
    text: Cow<'a, [u8]>,
    /// Where `text` has an LF that is CRLF in the file.
    crlf_breaks: Vec<usize>,
}

impl<'a> View<'a> {
    fn verbatim(content: &'a [u8]) -> Self {
        Self { text: content.into(), crlf_breaks: Vec::new() }
    }

    fn without_crlf(content: &'a [u8]) -> Self {
        let (mut text, mut crlf_breaks, mut copied) = (Vec::new(), Vec::new(), 0);
        for index in memmem::find_iter(content, b"\r\n") {
            text.extend_from_slice(&content[copied..index]);
            crlf_breaks.push(text.len());
            copied = index + 1;
        }
        if crlf_breaks.is_empty() {
            return Self::verbatim(content);
        }
        text.extend_from_slice(&content[copied..]);
        Self { text: text.into(), crlf_breaks }
    }

    fn in_file(&self, range: Range<usize>) -> Range<usize> {
        let shift = |offset| offset + self.crlf_breaks.partition_point(|&line_break| line_break < offset);
        shift(range.start)..shift(range.end)
    }
}
