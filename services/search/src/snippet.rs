//! The part of a passage that is shown for a hit.

use std::iter;

use unicode_normalization::{
    IsNormalized, UnicodeNormalization, char::canonical_combining_class, is_nfkc_quick,
};

use crate::{query::Pattern, text};

const CHARS_BEFORE: usize = 60;
const CHARS_AFTER: usize = 140;

pub(crate) fn snippet(passage: &str, pattern: &Pattern) -> String {
    let (before, after) = passage.split_at(first_match(passage, pattern).unwrap_or(0));
    let start = before.char_indices().nth_back(CHARS_BEFORE - 1).map_or(0, |(at, _)| at);
    let end = before.len() + after.char_indices().nth(CHARS_AFTER).map_or(after.len(), |(at, _)| at);
    let ellipsis = |is_cut| if is_cut { "…" } else { "" };
    let words = passage[start..end].split_whitespace().collect::<Vec<_>>().join(" ");
    [ellipsis(start > 0), &words, ellipsis(end < passage.len())].concat()
}

fn first_match(passage: &str, pattern: &Pattern) -> Option<usize> {
    match pattern {
        Pattern::Literal(literal) => {
            let at = text::fold(passage).find(literal)?;
            Some(as_written(passage, at, |character| text::lower(character).map(char::len_utf8).sum()))
        }
        Pattern::Terms { terms, .. } => {
            let (normal, mut scratch) = (text::normalize(passage), String::new());
            let at = text::runs(&normal).find_map(|run| {
                let mut first = None;
                run.offered(&mut scratch, |term, at| {
                    if first.is_none() && terms.iter().any(|wanted| wanted == term) {
                        first = Some(at);
                    }
                });
                first
            })?;
            Some(if normal == passage { at } else { as_written(passage, at, char::len_utf8) })
        }
    }
}

/// Where in `passage` an offset lies that was found after normalizing, with each character `width` bytes long.
fn as_written(passage: &str, offset: usize, width: impl Fn(char) -> usize) -> usize {
    if passage.is_ascii() {
        return offset;
    }
    // Normalizing never reaches across the start of such a character.
    let stands_alone =
        |c| canonical_combining_class(c) == 0 && is_nfkc_quick(iter::once(c)) != IsNormalized::Maybe;
    let (mut start, mut passed) = (0, 0);
    for (end, _) in passage.char_indices().filter(|(_, character)| stands_alone(*character)) {
        passed += passage[start..end].nfkc().map(&width).sum::<usize>();
        if passed > offset {
            break;
        }
        start = end;
    }
    start
}
