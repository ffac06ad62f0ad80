//! JSON as JavaScript programs write it.

use std::borrow::Cow;

/// The length of `\ud83d`.
const ESCAPE_BYTES: usize = 6;

/// Replaces each escape of half a surrogate pair that stands alone with that of U+FFFD. JavaScript writes
/// one for a string that was cut inside an emoji, and no Rust string can hold it. Other text is not copied.
pub fn mend_surrogates(json: &str) -> Cow<'_, str> {
    let unit_at =
        |at: usize| u16::from_str_radix(json.get(at..at + ESCAPE_BYTES)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut next) = (Cow::Borrowed(json), 0);
    for (at, _) in json.match_indices('\\') {
        if at < next {
            continue;
        }
        next = at + 2;
        match unit_at(at) {
            Some(0xd800..0xdc00) if matches!(unit_at(at + ESCAPE_BYTES), Some(0xdc00..0xe000)) => {
                next = at + 2 * ESCAPE_BYTES;
            }
            Some(0xd800..0xe000) => mended.to_mut().replace_range(at..at + ESCAPE_BYTES, "\\ufffd"),
            _ => {}
        }
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_halves_are_replaced() {
        assert_eq!(mend_surrogates(r"é\ud83d \uDE00\ud83d\ud83d\ude00"), r"é\ufffd \ufffd\ufffd\ud83d\ude00");
        assert!(matches!(mend_surrogates(r"\\ud83d \ud83d\ude00 \u00e9 \é \ud8 \"), Cow::Borrowed(_)));
    }
}
