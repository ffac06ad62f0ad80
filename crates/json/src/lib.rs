//! JSON as other programs write it.

use std::borrow::Cow;
use std::io;

use futures_util::{Stream, stream};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// The length of `\ud83d`.
const ESCAPE_BYTES: usize = 6;

/// Each line with its ending, mended so that a flaw in one string does not cost the whole message. A line of more
/// than `most_bytes` comes in pieces.
pub fn lines(input: impl AsyncRead + Unpin, most_bytes: u64) -> impl Stream<Item = io::Result<String>> {
    stream::try_unfold(BufReader::new(input), move |mut input| async move {
        let mut line = Vec::new();
        if (&mut input).take(most_bytes).read_until(b'\n', &mut line).await? == 0 {
            return Ok(None);
        }
        let line = String::from_utf8_lossy(&line);
        Ok(Some((mend_surrogates(line.trim_start_matches('\u{feff}')).into_owned(), input)))
    })
}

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
    use futures_util::TryStreamExt;

    use super::*;

    #[tokio::test]
    async fn a_flawed_line_is_mended_and_a_long_one_is_not_held_whole() {
        let input = &b"\xEF\xBB\xBF1\r\n\"\xE9\\ud83d\"\n12345678901234"[..];
        let lines: Vec<_> = lines(input, 12).try_collect().await.unwrap();
        assert_eq!(lines, ["1\r\n", "\"\u{fffd}\\ufffd\"\n", "123456789012", "34"]);
    }

    #[test]
    fn only_lone_halves_are_replaced() {
        assert_eq!(mend_surrogates(r"é\ud83d \uDE00\ud83d\ud83d\ude00"), r"é\ufffd \ufffd\ufffd\ud83d\ude00");
        assert!(matches!(mend_surrogates(r"\\ud83d \ud83d\ude00 \u00e9 \é \ud8 \"), Cow::Borrowed(_)));
    }
}
