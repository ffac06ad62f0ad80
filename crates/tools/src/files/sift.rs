//! Rules files out on all cores, so that a search that must go in name order opens only the rest.

use std::io::{self, Read};
use std::iter;
use std::path::Path;

use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkMatch};
use ignore::DirEntry;
use rayon::prelude::*;

use crate::guard::open_file;

/// How far sifting runs ahead of a search, which may stop at any file.
const BATCH_FILES: usize = 512;
/// A longer file is left to the search itself, since all searches share the threads that sift.
const MOST_BYTES: u64 = 256 << 10;

pub(crate) enum Sifted {
    /// It was read, and holds no match.
    Barren,
    Candidate(DirEntry),
}

/// Gives one result for each file, in their order.
pub(crate) fn sift(
    mut files: impl Iterator<Item = DirEntry>,
    matcher: &RegexMatcher,
    searcher: &SearcherBuilder,
) -> impl Iterator<Item = Sifted> {
    let batches = iter::from_fn(move || {
        let batch: Vec<DirEntry> = files.by_ref().take(BATCH_FILES).collect();
        let judge = |searcher: &mut Searcher, file: DirEntry| {
            // The search itself meets a failure again, and knows what to make of it.
            let is_barren = is_barren(file.path(), matcher, searcher).unwrap_or(false);
            if is_barren { Sifted::Barren } else { Sifted::Candidate(file) }
        };
        (!batch.is_empty())
            .then(|| batch.into_par_iter().map_init(|| searcher.build(), judge).collect::<Vec<_>>())
    });
    batches.flatten()
}

fn is_barren(path: &Path, matcher: &RegexMatcher, searcher: &mut Searcher) -> io::Result<bool> {
    let (mut start, mut first) = (open_file(path)?.take(MOST_BYTES), FirstMatch { is_found: false });
    searcher.search_reader(matcher, &mut start, &mut first)?;
    Ok(!first.is_found && start.limit() > 0)
}

struct FirstMatch {
    is_found: bool,
}

impl Sink for FirstMatch {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, _: &SinkMatch<'_>) -> io::Result<bool> {
        self.is_found = true;
        Ok(false)
    }
}
