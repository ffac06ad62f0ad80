//! Cutting and decoding text without splitting a character.

use std::borrow::Cow;
use std::io;

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// For a file that holds a NUL, as binary files and UTF-16 do.
pub(crate) fn not_text() -> io::Error {
    io::Error::other("it is not UTF-8 text; use Bash")
}

/// At most the first `limit` bytes.
pub(crate) fn head(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// At most the last `limit` bytes.
pub(crate) fn tail(text: &str, limit: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..]
}

/// At most the first `limit` bytes, with a mark if there was more.
pub(crate) fn abridge(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit { text.into() } else { format!("{}…", head(text, limit)).into() }
}

/// A short title that is safe to print in a terminal.
pub(crate) fn one_line(text: &str) -> String {
    abridge(text.trim_end(), 200).replace(char::is_control, " ")
}

/// A line without its LF or CRLF.
pub(crate) fn without_line_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

/// Adds a bracketed remark for the model on a line of its own.
pub(crate) fn push_note(output: &mut String, note: &str) {
    if !output.is_empty() && !output.ends_with('\n') {
        output.push('\n');
    }
    output.extend(["[", note, "]"]);
}

/// How many bytes at the end begin a character that later bytes may complete.
pub(crate) fn unfinished_character(bytes: &[u8]) -> usize {
    let is_unfinished = |length: &usize| {
        str::from_utf8(&bytes[bytes.len() - length..]).is_err_and(|error| error.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(is_unfinished).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_anywhere_decodes_like_the_whole() {
        let bytes = b"a\xC3\xA9\xE7\x95\x8C\xFF\xF0\x9F\x98\x80\xE7\x95z\x80";
        for split in 0..=bytes.len() {
            let (ready, later) = bytes.split_at(split - unfinished_character(&bytes[..split]));
            let decoded = String::from_utf8_lossy(ready) + String::from_utf8_lossy(later);
            assert_eq!(decoded, String::from_utf8_lossy(bytes), "split at {split}");
        }
    }

    #[test]
    fn a_title_has_no_control_characters() {
        assert_eq!(one_line("echo a\n\x1b[2Jecho b\n"), "echo a  [2Jecho b");
    }
}
