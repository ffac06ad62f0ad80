//! A request as adapters see it: its settings resolved, and its history made fit for any provider.

mod content;
mod history;

pub(crate) use self::content::{Content, MediaRules, PDF, Source, WEB_IMAGES, joined_text};
pub(crate) use self::history::{CallResult, Rules, Step, Turn, is_plain_id, without_trailing_thinking};
use crate::concession::{Concession, Concessions};
use crate::json::non_empty;
use crate::{Model, Request};

/// OpenAI's limit.
const MAX_CACHE_KEY_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct Prompt<'a> {
    pub(crate) model: &'a Model,
    pub(crate) request: Request<'a>,
    pub(crate) concessions: Concessions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Thinking<'a> {
    /// Whatever the model does when it is not told.
    Unset,
    Off,
    On,
    Effort(&'a str),
}

/// A model's generation, such as `(4, 5)`.
pub(crate) type Version = (u8, u8);

impl<'a> Prompt<'a> {
    pub(crate) fn concedes(&self, concession: Concession) -> bool {
        self.concessions.has(concession)
    }

    pub(crate) fn system(&self) -> Option<&'a str> {
        Some(self.request.system).filter(|system| !system.trim().is_empty())
    }

    pub(crate) fn output_limit(&self) -> Option<u32> {
        self.model.max_output_tokens.into_iter().chain(self.request.max_output_tokens).min()
    }

    pub(crate) fn cache_key(&self) -> Option<&'a str> {
        let key = self.request.cache_key;
        non_empty(&key[..key.floor_char_boundary(MAX_CACHE_KEY_BYTES)])
            .filter(|_| !self.concedes(Concession::NoExtensions))
    }

    /// What was asked for, or `None` if the model takes no thinking settings. `likely` is the adapter's
    /// guess at whether it does, which holds unless the configuration says.
    pub(crate) fn thinking(&self, likely: bool) -> Option<Thinking<'a>> {
        let is_able = self.model.abilities.thinking.unwrap_or(likely);
        (is_able && !self.concedes(Concession::NoThinkingSettings)).then_some(match self.request.thinking {
            None | Some("") => Thinking::Unset,
            Some("off" | "none") => Thinking::Off,
            Some("on") => Thinking::On,
            Some(effort) => Thinking::Effort(effort),
        })
    }

    pub(crate) fn is_named(&self, word: &str) -> bool {
        self.model.name.contains(word)
    }

    /// The version in a name such as `gemini-2.5-pro` or `claude-opus-4-1-20250805`.
    pub(crate) fn version(&self, family: &str) -> Option<Version> {
        version(&self.model.name, family)
    }
}

fn version(name: &str, family: &str) -> Option<Version> {
    let words = name.split_once(family)?.1.split(|c: char| !c.is_ascii_alphanumeric());
    let mut numbers = words.filter(|word| !word.is_empty()).map(|word| word.parse::<u8>().ok());
    // It comes first or after one word. Numbers further on are dates.
    let major = numbers.by_ref().take(2).flatten().next()?;
    Some((major, numbers.next().flatten().unwrap_or(0)))
}

impl Thinking<'_> {
    /// The effort in tokens, for models that take a budget. It leaves half of `limit` for the answer.
    pub(crate) fn budget(self, limit: u32) -> u32 {
        let wanted = match self {
            Self::Off => 0,
            Self::Effort("minimal") => 1024,
            Self::Effort("low") => 2048,
            Self::Effort("high") => 16_384,
            Self::Effort("xhigh" | "max") => 32_000,
            Self::Unset | Self::On | Self::Effort(_) => 8192,
        };
        wanted.min(limit / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_told_from_dates_and_sizes() {
        for (name, family, expected) in [
            ("claude-3-7-sonnet-20250219", "claude", Some((3, 7))),
            ("claude-sonnet-4-20250514", "claude", Some((4, 0))),
            ("us.anthropic.claude-opus-4-1-20250805-v1:0", "claude", Some((4, 1))),
            ("anthropic/claude-sonnet-4.6", "claude", Some((4, 6))),
            ("gpt-5-2025-08-07", "gpt", Some((5, 0))),
            ("gpt-4o-2024-08-06", "gpt", None),
            ("gpt-oss-20b", "gpt", None),
            ("models/gemini-2.5-flash-preview-09-2025", "gemini", Some((2, 5))),
            ("gemini-flash-latest", "gemini", None),
        ] {
            assert_eq!(version(name, family), expected, "{name}");
        }
    }
}
