//! How text is cut for matching. The index, the live scan, queries and snippets all go by these rules.

use std::borrow::Cow;

use unicode_normalization::{IsNormalized, UnicodeNormalization, char::is_combining_mark, is_nfkc_quick};

/// Longer words are told apart by their beginning alone.
const TERM_BYTES: usize = 128;
/// A word with more parts is taken for encoded data, whose stretches nobody asks for.
const IDENTIFIER_PARTS: usize = 12;
/// The most neighbouring parts of an identifier that make one term.
const STRETCH_PARTS: usize = 6;

pub(crate) fn normalize(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfkc_quick(text.chars()) == IsNormalized::Yes {
        return text.into();
    }
    text.nfkc().collect::<String>().into()
}

/// Unlike `str::to_lowercase`, it ignores context, so a part of a text folds as it does in the whole.
pub(crate) fn lower(character: char) -> impl Iterator<Item = char> {
    character.to_lowercase().map(|lower| if lower == 'ς' { 'σ' } else { lower })
}

/// The form in which a literal is compared.
pub(crate) fn fold(text: &str) -> String {
    if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        normalize(text).chars().flat_map(lower).collect()
    }
}

/// Scripts in which spaces do not mark words. Korean has spaces, but attaches particles to its words.
fn is_unspaced(character: char) -> bool {
    matches!(character,
        '\u{0e01}'..='\u{0e4e}' | '\u{0e81}'..='\u{0ece}' // Thai, Lao
        | '\u{1000}'..='\u{103f}' | '\u{1780}'..='\u{17d3}' // Myanmar, Khmer
        | '\u{3005}'..='\u{3007}' | '\u{3041}'..='\u{3096}' | '\u{30a1}'..='\u{30fa}' | '\u{30fc}' // Kana
        | '\u{3400}'..='\u{4dbf}' | '\u{4e00}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' // Han
        | '\u{20000}'..='\u{3ffff}'
        | '\u{1100}'..='\u{11ff}' | '\u{ac00}'..='\u{d7a3}' // Hangul
    )
}

/// A word, or a stretch of an unspaced script.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    start: usize,
    text: &'a str,
    unspaced: bool,
}

/// The runs of a normalized text.
pub(crate) fn runs(text: &str) -> impl Iterator<Item = Run<'_>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + text[end..].find(|c: char| is_unspaced(c) || c.is_alphanumeric())?;
        let rest = &text[start..];
        let unspaced = rest.starts_with(is_unspaced);
        let continues = |c: char| match is_unspaced(c) {
            true => unspaced,
            false => !unspaced && (c.is_alphanumeric() || (!c.is_ascii() && is_combining_mark(c))),
        };
        end = start + rest.find(|c| !continues(c)).unwrap_or(rest.len());
        Some(Run { start, text: &text[start..end], unspaced })
    })
}

impl Run<'_> {
    /// The terms by which a passage is found, each with its offset: a word and stretches of its camel-case
    /// parts, or single characters and pairs.
    pub(crate) fn offered(self, scratch: &mut String, mut emit: impl FnMut(&str, usize)) {
        if self.unspaced {
            let all = windows(self.text, 1).chain(windows(self.text, 2));
            return all.for_each(|(at, term)| emit(term, self.start + at));
        }
        emit(word_term(self.text, scratch), self.start);
        for_each_stretch(self.text, |at, stretch| emit(word_term(stretch, scratch), self.start + at));
    }

    /// The terms that a query asks for: a word whole, or pairs, or a character that stands alone.
    pub(crate) fn asked(self) -> Vec<String> {
        if !self.unspaced {
            return vec![word_term(self.text, &mut String::new()).to_owned()];
        }
        let size = self.text.chars().take(2).count();
        windows(self.text, size).map(|(_, term)| term.to_owned()).collect()
    }
}

pub(crate) fn for_each_term(text: &str, emit: &mut dyn FnMut(&str)) {
    let mut scratch = String::new();
    runs(&normalize(text)).for_each(|run| run.offered(&mut scratch, |term, _| emit(term)));
}

fn windows(text: &str, characters: usize) -> impl Iterator<Item = (usize, &str)> {
    let bounds = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    bounds.clone().zip(bounds.skip(characters)).map(|(from, to)| (from, &text[from..to]))
}

/// Each part of a camel-case word and each stretch of neighbouring parts, short of the whole. Stretches also
/// undo a wrong cut, as in `user|I|Ds` and `O|Auth|2`.
fn for_each_stretch(word: &str, mut emit: impl FnMut(usize, &str)) {
    let mut cuts = Vec::from_iter(humps(word));
    if cuts.is_empty() {
        return;
    }
    let is_identifier =
        cuts.len() + numbers(word).count() < IDENTIFIER_PARTS && word.contains(char::is_lowercase);
    if is_identifier {
        cuts.extend(numbers(word));
    }
    cuts.extend([0, word.len()]);
    cuts.sort_unstable();
    for (place, &from) in cuts.iter().enumerate() {
        let ends = cuts[place + 1..].iter().take(if is_identifier { STRETCH_PARTS } else { 1 });
        ends.filter(|&to| to - from < word.len()).for_each(|&to| emit(from, &word[from..to]));
    }
}

/// Where digits follow a letter.
fn numbers(word: &str) -> impl Iterator<Item = usize> {
    let pairs = word.bytes().zip(word.bytes().enumerate().skip(1));
    pairs.filter_map(|(before, (at, this))| (this.is_ascii_digit() && !before.is_ascii_digit()).then_some(at))
}

/// Where the parts after the first begin in a word such as `parseHTTPRequest`.
fn humps(word: &str) -> impl Iterator<Item = usize> {
    let pairs = word.chars().zip(word.char_indices().skip(1));
    pairs.filter_map(|(before, (at, this))| {
        let starts_word = || word[at + this.len_utf8()..].starts_with(char::is_lowercase);
        (this.is_uppercase() && (!before.is_uppercase() || starts_word())).then_some(at)
    })
}

/// In lower case, and without accents on Latin and Greek letters. In other scripts a mark makes another letter.
fn word_term<'a>(word: &str, term: &'a mut String) -> &'a str {
    const CYRILLIC: char = '\u{400}';
    term.clear();
    if word.is_ascii() {
        term.push_str(word);
        term.make_ascii_lowercase();
    } else {
        for character in word.chars().flat_map(lower).nfd() {
            if !(is_combining_mark(character) && term.ends_with(|base| base < CYRILLIC)) {
                term.push(character);
            }
        }
    }
    &term[..term.floor_char_boundary(TERM_BYTES)]
}

/// The gram that starts at each character of a folded text: three characters, or two if either is of an
/// unspaced script. A text has all the grams of its substrings.
pub(crate) fn grams(folded: &str) -> impl Iterator<Item = &str> {
    folded.char_indices().map_while(|(start, _)| {
        let mut weight = 0;
        let (at, last) = folded[start..].char_indices().find(|(_, character)| {
            weight += 1 + u8::from(is_unspaced(*character));
            weight >= 3
        })?;
        Some(&folded[start..start + at + last.len_utf8()])
    })
}

/// A literal too short for a gram is the beginning of one, even at the end of the text.
pub(crate) fn for_each_gram(text: &str, emit: &mut dyn FnMut(&str)) {
    grams(&(fold(text) + " ")).for_each(emit);
}
