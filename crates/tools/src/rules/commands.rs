//! Matches a rule's glob against the commands of a shell line.

use globset::GlobMatcher;

use super::pattern::{GLOB_SYNTAX, text_glob};
use super::shell::{Clarity, Line};

#[derive(Clone, Debug)]
pub(super) struct CommandPattern {
    /// `git *` has a second glob, for `git` alone.
    globs: Vec<GlobMatcher>,
    /// What every match starts with.
    beginning: String,
}

impl CommandPattern {
    pub(super) fn new(text: &str) -> Result<Self, String> {
        let globs =
            [text].into_iter().chain(text.strip_suffix(" *")).map(text_glob).collect::<Result<_, _>>()?;
        Ok(Self { globs, beginning: text[..text.find(GLOB_SYNTAX).unwrap_or(text.len())].into() })
    }

    fn matches_any(&self, spellings: &[String]) -> bool {
        spellings.iter().any(|spelling| self.globs.iter().any(|glob| glob.is_match(spelling)))
    }

    /// Whether any command of the line matches, in any disguise.
    pub(super) fn catches(&self, line: &Line) -> bool {
        self.matches_any(&line.aliases) || line.commands.iter().any(|spellings| self.matches_any(spellings))
    }

    /// Whether what is not known about the line leaves room for a command that matches.
    pub(super) fn might_catch(&self, line: &Line) -> bool {
        let could_become =
            |known: &String| known.starts_with(&self.beginning) || self.beginning.starts_with(known);
        line.clarity == Clarity::Opaque || line.beginnings.iter().any(could_become)
    }
}

/// Whether the patterns, between them, allow everything that the line does.
pub(super) fn cover(patterns: &[&CommandPattern], line: &Line) -> bool {
    let is_allowed = |spellings: &Vec<String>| patterns.iter().any(|pattern| pattern.matches_any(spellings));
    line.clarity == Clarity::Plain && !line.commands.is_empty() && line.commands.iter().all(is_allowed)
}
