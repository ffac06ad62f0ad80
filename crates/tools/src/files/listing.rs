//! One page of search results, bounded in lines and bytes.

use std::fmt::{self, Write as _};

use crate::text::push_note;

const DEFAULT_LINES: usize = 250;
const MOST_BYTES: usize = 60_000;

pub(super) struct Listing {
    text: String,
    offset: usize,
    /// The position after the page's last line.
    end: usize,
    /// How many lines were skipped or kept.
    position: usize,
    has_more: bool,
}

impl Listing {
    /// A `limit` of 0 leaves only the bound on bytes.
    pub(super) fn new(offset: Option<usize>, limit: Option<usize>) -> Self {
        let offset = offset.unwrap_or(0);
        let end = match limit.unwrap_or(DEFAULT_LINES) {
            0 => usize::MAX,
            limit => offset.saturating_add(limit),
        };
        Self { text: String::new(), offset, end, position: 0, has_more: false }
    }

    pub(super) fn push(&mut self, line: impl fmt::Display) {
        if self.position == self.end || self.text.len() >= MOST_BYTES {
            self.has_more = true;
            return;
        }
        if self.position >= self.offset {
            let _ = writeln!(self.text, "{line}");
        }
        self.position += 1;
    }

    /// Whether a line has been turned away, so that searching on is of no use.
    pub(super) fn is_full(&self) -> bool {
        self.has_more
    }

    fn is_empty(&self) -> bool {
        self.position == 0
    }

    pub(super) fn finish(mut self) -> String {
        self.text.pop();
        if self.has_more {
            push_note(&mut self.text, &format!("More follows: continue with offset={}.", self.position));
        } else if self.is_empty() {
            self.text.push_str("No matches.");
        } else if self.text.is_empty() {
            self.text = format!("No more matches: there are {} in all.", self.position);
        }
        self.text
    }
}
