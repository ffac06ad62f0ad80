//! One word of a command, with its quoting removed.

use tree_sitter::Node;

#[derive(Debug)]
pub(super) struct Word<'a> {
    pub(super) written: &'a str,
    /// Without quotes and escapes. Expansions stay as they were written.
    pub(super) value: String,
    /// Whether `value` is what the program gets, whatever the variables and files are.
    pub(super) is_fixed: bool,
}

impl<'a> Word<'a> {
    pub(super) fn new(node: Node<'_>, source: &'a str) -> Self {
        let written = text(node, source);
        let mut word = Self { written, value: String::new(), is_fixed: true };
        let mut letters = written.chars().peekable();
        let mut quote = None;
        while let Some(letter) = letters.next() {
            match (quote, letter) {
                (None, '\'' | '"') => quote = Some(letter),
                (Some(open), _) if open == letter => quote = None,
                (Some('\''), _) => word.value.push(letter),
                (_, '\\') => match letters.next_if(|next| quote.is_none() || "$`\"\\\n".contains(*next)) {
                    Some('\n') => {}
                    escaped => word.value.push(escaped.unwrap_or(letter)),
                },
                (None, '{') if letters.next_if_eq(&'}').is_some() => word.value.push_str("{}"),
                (_, '$' | '`') | (None, '*' | '?' | '[' | '{' | '(') => {
                    word.is_fixed = false;
                    word.value.push(letter);
                }
                _ => word.value.push(letter),
            }
        }
        word
    }

    /// The value, unless it needs its quotes: without them, `"git status"` would pass for two words.
    pub(super) fn simplest(&self) -> &str {
        if self.value.is_empty() || self.value.contains(char::is_whitespace) {
            self.written
        } else {
            &self.value
        }
    }

    /// The value without its folders.
    pub(super) fn program(&self) -> &str {
        self.value.rsplit('/').next().unwrap_or_default()
    }
}

pub(super) fn text<'a>(node: Node<'_>, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}

pub(super) fn join(words: &[Word<'_>]) -> String {
    words.iter().map(|word| word.value.as_str()).collect::<Vec<_>>().join(" ")
}
