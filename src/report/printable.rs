//! Makes untrusted text safe for a terminal, by spelling out the characters that would steer it.

use std::borrow::Cow;

/// For text that is only read. Line breaks, tabs and the joiners that scripts and emoji need stay.
pub(crate) fn prose(text: &str) -> Cow<'_, str> {
    spell_out(text, |character| steers(character) && !matches!(character, '\n' | '\t'))
}

/// For one line of what a person is asked to approve: nothing in it stays invisible but spaces and tabs.
pub(crate) fn exact(line: &str) -> Cow<'_, str> {
    spell_out(line, |character| (steers(character) && character != '\t') || is_invisible(character))
}

/// Control characters, and the overrides and isolates that reorder what follows them.
pub(super) fn steers(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// What the standard library would not print as it is, less the marks that are part of a script's letters.
fn is_invisible(character: char) -> bool {
    !character.is_ascii() && !character.is_alphabetic() && character.escape_debug().len() > 1
}

fn spell_out(text: &str, unsafe_to_print: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&unsafe_to_print) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if unsafe_to_print(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_keeps_its_layout_and_loses_its_control_codes() {
        let ordinary = "界 \"é\"\n\tकि 👩\u{200d}💻";
        assert_eq!(prose(ordinary), ordinary);
        assert_eq!(prose("\x1b[2J\r\u{9b}\u{202e}"), r"\u{1b}[2J\r\u{9b}\u{202e}");
    }

    #[test]
    fn nothing_hides_in_an_exact_line() {
        assert_eq!(exact("echo '界' \\ कि"), "echo '界' \\ कि");
        assert_eq!(exact("a\rb\x08c\u{200b}d\u{a0}e\n"), r"a\rb\u{8}c\u{200b}d\u{a0}e\n");
    }
}
