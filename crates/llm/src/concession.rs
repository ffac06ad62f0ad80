//! What a request gives up when a server objects to it.
//!
//! A model's name and URL do not tell what its server accepts, and history that is refused once would be
//! refused at every later prompt. So a refusal that names its cause is answered with a plainer request.

use std::sync::{PoisonError, RwLock};

use crate::{Error, ErrorKind, Model};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Concession {
    /// `max_completion_tokens` in place of `max_tokens`.
    NewerLimit,
    /// A `reasoning_content` beside every call, even where there was no reasoning.
    ReasoningWithCalls,
    /// No earlier reasoning and no signatures.
    NoPastReasoning,
    /// None of the optional fields that proxies and imitations lag behind on.
    NoExtensions,
    NoSummary,
    NoThinkingSettings,
    /// Only the media that the model has yet to answer.
    NoOldMedia,
    NoMedia,
    /// What strict chat templates want: roles that alternate, and call ids of nine letters and digits.
    StrictTemplate,
    /// `/v1` after a base URL that has no version.
    Versioned,
}

use Concession::*;

const MEDIA: &[&str] = &[
    "image",
    "video",
    "audio",
    "pdf",
    "media type",
    "media_type",
    "mime",
    "multimodal",
    "download",
    "fetch",
];

/// The words that call for each concession, in the order in which they are tried.
const COMPLAINTS: &[(Concession, &[&str])] = &[
    (NewerLimit, &["max_completion_tokens"]),
    (ReasoningWithCalls, &["reasoning_content is missing", "missing `reasoning_content`", "be passed back"]),
    (NoPastReasoning, &["signature", "encrypted", "reasoning_content", "extra_content", "`thinking` block"]),
    (NoExtensions, &["eager_input_streaming", "block_binding", "anthropic-beta", "prompt_cache_key"]),
    (NoSummary, &["reasoning summar", "reasoning.summary"]),
    (NoThinkingSettings, &["thinking", "reasoning", "effort"]),
    (NoOldMedia, MEDIA),
    (NoMedia, MEDIA),
    (StrictTemplate, &["must alternate", "length of 9"]),
    // Any 404 calls for this one.
    (Versioned, &[]),
];

/// These are facts about a server. The rest depend on one request's history or settings.
const LASTING: &[Concession] =
    &[NewerLimit, ReasoningWithCalls, NoExtensions, NoSummary, StrictTemplate, Versioned];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Concessions(u16);

impl Concessions {
    pub(crate) fn has(self, concession: Concession) -> bool {
        self.with(concession) == self
    }

    pub(crate) fn with(self, concession: Concession) -> Self {
        Self(self.0 | 1 << concession as u16)
    }

    /// The concessions not yet made that `error` may be asking for.
    pub(crate) fn answering(self, error: &Error) -> impl Iterator<Item = Concession> + use<> {
        let text = error.message.to_lowercase();
        let is_complaint = match error.status {
            Some(400 | 404 | 415 | 422) => error.kind == ErrorKind::Rejected,
            // llama.cpp answers so to input that it cannot take.
            Some(500) => ["not supported", "must alternate"].iter().any(|words| text.contains(words)),
            _ => false,
        };
        let is_missing = error.status == Some(404);
        COMPLAINTS
            .iter()
            .filter(move |(concession, words)| {
                let is_named = words.iter().any(|word| text.contains(word));
                is_complaint
                    && !self.has(*concession)
                    && (is_named || (*concession == Versioned && is_missing))
            })
            .map(|(concession, _)| *concession)
    }
}

/// The lasting concessions that have worked, so that each costs one refused request and not one per step.
#[derive(Default)]
pub(crate) struct Learned(RwLock<Vec<Lesson>>);

struct Lesson {
    base_url: String,
    name: String,
    concessions: Concessions,
}

/// Model names come from callers, so there may be any number of them.
const MAX_LESSONS: usize = 256;

impl Lesson {
    fn is_about(&self, model: &Model) -> bool {
        self.name == model.name && self.base_url == model.base_url
    }
}

impl Learned {
    pub(crate) fn about(&self, model: &Model) -> Concessions {
        let lessons = self.0.read().unwrap_or_else(PoisonError::into_inner);
        lessons
            .iter()
            .find(|lesson| lesson.is_about(model))
            .map(|lesson| lesson.concessions)
            .unwrap_or_default()
    }

    pub(crate) fn record(&self, model: &Model, made: Concessions) {
        let lasting = LASTING.iter().copied().filter(|concession| made.has(*concession));
        let concessions = lasting.fold(Concessions::default(), Concessions::with);
        let mut lessons = self.0.write().unwrap_or_else(PoisonError::into_inner);
        lessons.retain(|lesson| !lesson.is_about(model));
        lessons.truncate(MAX_LESSONS - 1);
        lessons.insert(0, Lesson { base_url: model.base_url.clone(), name: model.name.clone(), concessions });
    }
}
