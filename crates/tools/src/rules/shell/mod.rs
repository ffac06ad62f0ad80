//! Finds every command that a line of bash would run, and says how sure that is.

mod syntax;
mod word;
mod wrappers;

use tree_sitter::Node;

use self::word::Word;
use self::wrappers::Launch;

/// How deep `bash -c` and `eval` are followed.
const DEEPEST_SCRIPT: u32 = 4;
/// Bounds the work on one line, whose nested commands each repeat the text of those inside them.
const MOST_RECORDED_BYTES: usize = 4 << 20;
/// In a command's place, these mean that the parser and bash disagree about the structure.
const RESERVED_WORDS: &[&str] = &[
    "!", "{", "}", "[[", "]]", "case", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if",
    "select", "then", "until", "while",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Clarity {
    /// The line does nothing but run its commands.
    #[default]
    Plain,
    /// It also does something that no pattern describes, such as writing a file or defining a function.
    SideEffects,
    /// It may run commands that were not found.
    Opaque,
}

#[derive(Debug, Default)]
pub(super) struct Line {
    /// Each command that is written out, in the spellings that mean exactly the same.
    pub(super) commands: Vec<Vec<String>>,
    /// What those commands amount to: without assignments, folders, quotes and wrappers.
    pub(super) aliases: Vec<String>,
    /// The known start of each alias whose other words are only settled as the line runs.
    pub(super) beginnings: Vec<String>,
    pub(super) clarity: Clarity,
    recorded_bytes: usize,
}

impl Line {
    pub(super) fn parse(source: &str) -> Self {
        let mut line = Self::default();
        line.add_script(source, 0);
        line
    }

    fn blur(&mut self, clarity: Clarity) {
        self.clarity = self.clarity.max(clarity);
    }

    /// Whether there is room to record so many more bytes.
    fn reserve(&mut self, bytes: usize) -> bool {
        self.recorded_bytes += bytes;
        if self.recorded_bytes > MOST_RECORDED_BYTES {
            self.blur(Clarity::Opaque);
        }
        self.recorded_bytes <= MOST_RECORDED_BYTES
    }

    fn add_script(&mut self, source: &str, depth: u32) {
        let Some(tree) = (depth <= DEEPEST_SCRIPT).then(|| syntax::parse(source)).flatten() else {
            return self.blur(Clarity::Opaque);
        };
        self.blur(syntax::check_whole(tree.root_node(), source));
        // A stack of our own, because the model decides how deep the tree is.
        let mut pending = vec![(tree.root_node(), "")];
        while let Some((node, parent)) = pending.pop() {
            let children: Vec<_> = node.children(&mut node.walk()).collect();
            self.blur(syntax::check(node, &children, source));
            match node.kind() {
                "command" | "declaration_command" | "unset_command" => {
                    if !self.reserve(node.byte_range().len()) {
                        return;
                    }
                    self.add_command(&children, source, depth);
                }
                "variable_assignment" if !matches!(parent, "command" | "declaration_command") => {
                    self.blur(Clarity::SideEffects);
                }
                _ => {}
            }
            pending.extend(children.into_iter().map(|child| (child, node.kind())));
        }
    }

    fn add_command(&mut self, children: &[Node<'_>], source: &str, depth: u32) {
        let is_word = |node: &&Node<'_>| !node.kind().ends_with("_redirect") && node.kind() != "comment";
        let nodes: Vec<_> = children.iter().filter(is_word).collect();
        let words: Vec<_> = nodes.iter().map(|node| Word::new(**node, source)).collect();
        let assignments = nodes.iter().take_while(|node| node.kind() == "variable_assignment").count();

        let spell = |form: fn(&'_ Word<'_>) -> String| words.iter().map(form).collect::<Vec<_>>().join(" ");
        self.commands.push(vec![spell(|word| word.written.into()), spell(|word| word.simplest().into())]);

        let words = &words[assignments..];
        if words.first().is_some_and(|name| RESERVED_WORDS.contains(&name.written)) {
            self.blur(Clarity::Opaque);
        }
        for launch in wrappers::launches(words) {
            match launch {
                Launch::Program { words, has_more } => self.add_aliases(words, has_more),
                Launch::Script(script) if self.reserve(script.len()) => {
                    // Allowing `bash -c …` is a matter for a pattern that says so.
                    let written = self.commands.len();
                    self.add_script(&script, depth + 1);
                    self.aliases.extend(self.commands.drain(written..).flatten());
                }
                Launch::Script(_) | Launch::Unknown => self.blur(Clarity::Opaque),
            }
        }
    }

    fn add_aliases(&mut self, words: &[Word<'_>], has_more: bool) {
        let Some((name, arguments)) = words.split_first() else { return };
        if !name.is_fixed || !self.reserve(words.iter().map(|word| word.written.len()).sum()) {
            return self.blur(Clarity::Opaque);
        }
        let fixed = arguments.iter().take_while(|word| word.is_fixed).count();
        for name in [name.value.as_str(), name.program()] {
            let spell = |arguments: &[Word<'_>]| match arguments {
                [] => name.to_owned(),
                _ => format!("{name} {}", word::join(arguments)),
            };
            self.aliases.push(spell(arguments));
            if has_more || fixed < arguments.len() {
                self.beginnings.push(spell(&arguments[..fixed]) + " ");
            }
        }
    }
}
