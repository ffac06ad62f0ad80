//! The output limit and the thinking settings, which each generation of Claude takes differently.

use serde::Serialize;

use crate::concession::Concession;
use crate::prompt::{Prompt, Step, Thinking, Turn, Version};

const MIN_BUDGET: u32 = 1024;
/// Stands for a Claude whose name has no version.
const NEWEST: Version = (u8::MAX, 0);

#[derive(Serialize)]
pub(super) struct Settings {
    max_tokens: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Mode {
    Disabled,
    Enabled {
        budget_tokens: u32,
    },
    Adaptive {
        /// From 4.7 on, the text is withheld unless asked for.
        display: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        block_binding: Option<Binding>,
    },
}

/// From 5.1 on, a signature covers the system prompt, the tools and all earlier messages. Without this,
/// a change to any of them fails the request.
#[derive(Serialize)]
struct Binding {
    prefix_mismatch_behavior: &'static str,
}

#[derive(Serialize)]
struct OutputConfig {
    effort: &'static str,
}

/// `None` for another vendor's model.
pub(super) fn claude(prompt: Prompt<'_>) -> Option<Version> {
    prompt.is_named("claude").then(|| prompt.version("claude").unwrap_or(NEWEST))
}

impl Settings {
    pub(super) fn of(prompt: Prompt<'_>, turns: &[Turn<'_>]) -> Self {
        let version = claude(prompt);
        let max_tokens = prompt.model.max_output_tokens.unwrap_or_else(|| default_limit(version));
        let max_tokens = prompt.output_limit().map_or(max_tokens, |limit| limit.min(max_tokens));
        let (thinking, effort) = match (prompt.thinking(version.is_none_or(|it| it >= (3, 7))), version) {
            (None, _) => (None, None),
            (Some(asked), Some(version)) if version >= (4, 6) => adaptive(prompt, asked, version),
            (Some(Thinking::Unset), _) => (None, None),
            (Some(asked), _) => {
                let budget_tokens = asked.budget(max_tokens);
                let can_think = budget_tokens >= MIN_BUDGET && !is_in_unsigned_loop(turns);
                (Some(if can_think { Mode::Enabled { budget_tokens } } else { Mode::Disabled }), None)
            }
        };
        Self { max_tokens, thinking, output_config: effort.map(|effort| OutputConfig { effort }) }
    }

    /// Whether earlier thinking is sent. A Claude that is not thinking refuses it.
    pub(super) fn replays_thinking(&self, version: Option<Version>) -> bool {
        match self.thinking {
            Some(Mode::Disabled) => false,
            Some(_) => true,
            None => version.is_none(),
        }
    }

    pub(super) fn beta(&self) -> Option<&'static str> {
        matches!(self.thinking, Some(Mode::Adaptive { block_binding: Some(_), .. }))
            .then_some("thinking-binding-controls-2026-08-01")
    }
}

/// The API demands a limit, and refuses one above the model's own.
fn default_limit(claude: Option<Version>) -> u32 {
    match claude {
        Some(version) if version >= (4, 5) => 64_000,
        Some(version) if version >= (3, 7) => 32_000,
        Some(version) if version < (3, 5) => 4096,
        _ => 8192,
    }
}

fn adaptive(
    prompt: Prompt<'_>,
    asked: Thinking<'_>,
    version: Version,
) -> (Option<Mode>, Option<&'static str>) {
    let always_thinks = prompt.is_named("fable")
        || prompt.is_named("mythos")
        || (version >= (5, 5) && !prompt.is_named("haiku"));
    let effort = match asked {
        Thinking::Unset if version < (5, 0) => return (None, None),
        Thinking::Off if !always_thinks => return (Some(Mode::Disabled), None),
        Thinking::Off | Thinking::Effort("minimal" | "low") => Some("low"),
        Thinking::Effort("medium") => Some("medium"),
        Thinking::Effort("xhigh") if version >= (4, 7) => Some("xhigh"),
        Thinking::Effort("high" | "xhigh") => Some("high"),
        Thinking::Effort("max") => Some("max"),
        Thinking::Unset | Thinking::On | Thinking::Effort(_) => None,
    };
    let binds = version >= (5, 1) && !prompt.concedes(Concession::NoExtensions);
    let block_binding = binds.then_some(Binding { prefix_mismatch_behavior: "drop_block" });
    (Some(Mode::Adaptive { display: "summarized", block_binding }), effort)
}

/// With a budget, a run of tool calls has to open with signed thinking. One that another model began
/// does not, so thinking stays off until it ends.
fn is_in_unsigned_loop(turns: &[Turn<'_>]) -> bool {
    let is_prompt = |turn: &Turn<'_>| matches!(turn, Turn::User { results, .. } if results.is_empty());
    match turns.iter().rposition(is_prompt).and_then(|prompt| turns.get(prompt + 1)) {
        Some(Turn::Assistant(steps)) => {
            !matches!(steps.first(), Some(Step::Thinking { signature: Some(_), .. }))
        }
        _ => false,
    }
}
