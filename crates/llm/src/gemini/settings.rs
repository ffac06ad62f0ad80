//! The output limit and the thinking settings, which each generation of Gemini takes differently.

use serde::Serialize;

use crate::prompt::{Prompt, Thinking, Version};

/// The range that Gemini 2.5 Pro, Flash and Flash-Lite all take.
const MIN_BUDGET: u32 = 512;
const MAX_BUDGET: u32 = 24_576;
/// Pro cannot stop thinking.
const LEAST_PRO_BUDGET: i64 = 128;
const AUTOMATIC_BUDGET: i64 = -1;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct GenerationConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking_config: Option<ThinkingConfig>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ThinkingConfig {
    include_thoughts: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking_budget: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking_level: Option<&'static str>,
}

/// `None` for a model such as Gemma. An alias such as `gemini-flash-latest` counts as the newest.
fn version(prompt: Prompt<'_>) -> Option<Version> {
    prompt.is_named("gemini").then(|| prompt.version("gemini").unwrap_or((u8::MAX, 0)))
}

/// Whether the model is Gemini 3 or later.
pub(super) fn is_modern(prompt: Prompt<'_>) -> bool {
    version(prompt) >= Some((3, 0))
}

/// From 3 on, the first call of each step must be signed. Google documents this for calls it did not make.
pub(crate) fn stand_in_signature(prompt: Prompt<'_>) -> Option<&'static str> {
    is_modern(prompt).then_some("skip_thought_signature_validator")
}

impl GenerationConfig {
    pub(super) fn of(prompt: Prompt<'_>) -> Self {
        let thinking_config = prompt.thinking(version(prompt) >= Some((2, 5))).map(|asked| {
            let (thinking_budget, thinking_level) =
                if is_modern(prompt) { (None, level(prompt, asked)) } else { (budget(prompt, asked), None) };
            let include_thoughts = asked != Thinking::Off && thinking_budget != Some(0);
            ThinkingConfig { include_thoughts, thinking_budget, thinking_level }
        });
        Self { max_output_tokens: prompt.output_limit(), thinking_config }
    }
}

fn level(prompt: Prompt<'_>, asked: Thinking<'_>) -> Option<&'static str> {
    let has_minimal = prompt.is_named("flash") && version(prompt) <= Some((3, 5));
    match asked {
        Thinking::Off | Thinking::Effort("minimal") if has_minimal => Some("MINIMAL"),
        Thinking::Off | Thinking::Effort("minimal" | "low") => Some("LOW"),
        Thinking::Effort("medium") if !prompt.is_named("gemini-3-pro") => Some("MEDIUM"),
        Thinking::Effort("medium" | "high" | "xhigh" | "max") => Some("HIGH"),
        Thinking::Unset | Thinking::On | Thinking::Effort(_) => None,
    }
}

fn budget(prompt: Prompt<'_>, asked: Thinking<'_>) -> Option<i64> {
    let limit = prompt.output_limit().unwrap_or(u32::MAX);
    let has_room = limit / 2 >= MAX_BUDGET;
    match (asked, asked.budget(limit).min(MAX_BUDGET)) {
        // Flash-Lite thinks only when told to.
        (Thinking::Unset, _) if has_room || prompt.is_named("lite") => None,
        (Thinking::On, _) if has_room => Some(AUTOMATIC_BUDGET),
        (_, budget @ MIN_BUDGET..) => Some(budget.into()),
        _ => Some(if prompt.is_named("pro") { LEAST_PRO_BUDGET } else { 0 }),
    }
}
