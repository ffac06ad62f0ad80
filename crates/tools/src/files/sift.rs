//! Rules files out on all cores, so that a search that must go in name order opens only the rest.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::iter;
use std::path::Path;
use std::time::{Duration, Instant};

use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkMatch};
use ignore::DirEntry;
use rayon::prelude::*;

use crate::guard::open_file;

/// How far sifting runs ahead of a search, which may stop at any file.
const MOST_AHEAD: usize = 512;
/// How long it walks, and then how long it reads, before the search and other sessions' get their turn.
const SLICE: Duration = Duration::from_millis(50);
/// A longer file is left to the search itself, which can be interrupted.
const MOST_BYTES: u64 = 256 << 10;

pub(crate) enum Sifted {
    /// It was read, and holds no match.
    Barren,
    Candidate(DirEntry),
}

struct Ahead {
    file: DirEntry,
    /// Absent until it has been read.
    is_barren: Option<bool>,
}

/// Gives one result for each entry that is wanted, in their order.
pub(crate) fn sift(
    mut entries: impl Iterator<Item = DirEntry>,
    mut is_wanted: impl FnMut(&DirEntry) -> bool,
    matcher: &RegexMatcher,
    settings: &SearcherBuilder,
) -> impl Iterator<Item = Sifted> {
    let mut ahead = VecDeque::<Ahead>::new();
    iter::from_fn(move || {
        if ahead.front().is_none_or(|next| next.is_barren.is_none()) {
            let started = Instant::now();
            while (ahead.is_empty() || ahead.len() < MOST_AHEAD && started.elapsed() < SLICE)
                && let Some(file) = entries.next()
            {
                ahead.extend(is_wanted(&file).then_some(Ahead { file, is_barren: None }));
            }
            read(&mut ahead, matcher, settings);
        }
        let Ahead { file, is_barren } = ahead.pop_front()?;
        Some(if is_barren == Some(true) { Sifted::Barren } else { Sifted::Candidate(file) })
    })
}

fn read(ahead: &mut VecDeque<Ahead>, matcher: &RegexMatcher, settings: &SearcherBuilder) {
    let started = Instant::now();
    let unread = ahead.par_iter_mut().filter(|next| next.is_barren.is_none() && started.elapsed() < SLICE);
    unread.for_each_init(
        || settings.build(),
        // The search itself meets a failure again, and knows what to make of it.
        |searcher, next| {
            next.is_barren = Some(is_barren(next.file.path(), matcher, searcher).unwrap_or(false))
        },
    );
}

fn is_barren(path: &Path, matcher: &RegexMatcher, searcher: &mut Searcher) -> io::Result<bool> {
    let (mut start, mut first) = (open_file(path)?.take(MOST_BYTES), FirstMatch { is_found: false });
    searcher.search_reader(matcher, &mut start, &mut first)?;
    Ok(!first.is_found && start.limit() > 0)
}

/// Binary data counts as a match, since how much is searched before it depends on the searcher's past.
struct FirstMatch {
    is_found: bool,
}

impl Sink for FirstMatch {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, _: &SinkMatch<'_>) -> io::Result<bool> {
        self.is_found = true;
        Ok(false)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_found = true;
        Ok(false)
    }
}
