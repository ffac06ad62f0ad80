//! Token counts, under the names that different servers give them.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Usage;

#[derive(Deserialize)]
struct Counts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<PromptDetails>,
    /// Moonshot.
    cached_tokens: Option<u64>,
    /// DeepSeek.
    prompt_cache_hit_tokens: Option<u64>,
    /// Proxies in front of Anthropic.
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

/// `None` for a placeholder of zeros, and for counts that cannot be read: an answer is good without them.
pub(super) fn parse(json: &RawValue) -> Option<Usage> {
    let counts: Counts = serde_json::from_str(json.get()).ok()?;
    let details = counts.prompt_tokens_details.unwrap_or_default();
    let largest = |counts: &[Option<u64>]| counts.iter().flatten().copied().max().unwrap_or(0);
    let cache_read = largest(&[
        details.cached_tokens,
        counts.cached_tokens,
        counts.prompt_cache_hit_tokens,
        counts.cache_read_input_tokens,
    ]);
    let cache_write = largest(&[details.cache_write_tokens, counts.cache_creation_input_tokens]);
    let cached = cache_read.saturating_add(cache_write);
    let prompt = counts.prompt_tokens.unwrap_or(0);
    let usage = match prompt.checked_sub(cached) {
        Some(input) => {
            // Some servers count reasoning only in the total.
            let rest = counts.total_tokens.zip(counts.prompt_tokens).map(|(all, of)| all.saturating_sub(of));
            Usage { input, output: largest(&[counts.completion_tokens, rest]), cache_read, cache_write }
        }
        // A prompt smaller than its cached part was counted without it.
        None => {
            Usage { input: prompt, output: counts.completion_tokens.unwrap_or(0), cache_read, cache_write }
        }
    };
    (usage != Usage::default()).then_some(usage)
}
