//! Thinking, output limits, cache keys and URLs, as each API and model takes them.

use myelin_llm::Api::{self, Anthropic, Gemini, KimiChat, OpenAiChat, OpenAiResponses};
use myelin_llm::Request;
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::strict::events;
use crate::support::*;

async fn provider(api: Api, name: &'static str) -> Provider {
    Provider::answering(move |_| sse(&events(api, name).concat())).await.speaking(api, name)
}

/// Every field of the request that bears on thinking.
async fn thinking_fields(provider: &Provider, thinking: &str, max_output_tokens: Option<u32>) -> Value {
    let history = [user([text("go")])];
    provider.send(Request { thinking: Some(thinking), max_output_tokens, ..request(&history) }).await.done();
    let body = provider.last_body();
    let places = [
        "/thinking",
        "/output_config/effort",
        "/reasoning_effort",
        "/reasoning",
        "/generationConfig/thinkingConfig",
    ];
    places.iter().filter_map(|place| body.pointer(place).cloned()).collect()
}

#[tokio::test]
async fn thinking_is_asked_for_in_each_model_s_own_way() {
    let budget = |tokens: u32| json!([{"type": "enabled", "budget_tokens": tokens}]);
    let adaptive = json!({"type": "adaptive", "display": "summarized"});
    let mut bound = adaptive.clone();
    bound["block_binding"] = json!({"prefix_mismatch_behavior": "drop_block"});
    let (off, none) = (json!([{"type": "disabled"}]), json!([]));
    let tokens = |shown: bool, budget: i32| json!([{"includeThoughts": shown, "thinkingBudget": budget}]);
    let level = |shown: bool, level: &str| json!([{"includeThoughts": shown, "thinkingLevel": level}]);
    for (api, name, asked, cap, expected) in [
        (OpenAiChat, "gpt-4o", "high", None, none.clone()),
        (OpenAiChat, "gpt-5", "off", None, json!(["minimal"])),
        (OpenAiResponses, "gpt-4.1", "high", None, none.clone()),
        (OpenAiResponses, "gpt-5.4", "off", None, json!([{"effort": "none", "summary": "auto"}])),
        (OpenAiResponses, "o3", "on", None, json!([{"summary": "auto"}])),
        (KimiChat, "kimi-k2.6", "high", None, json!([{"type": "enabled"}])),
        (KimiChat, "kimi-k2.6", "off", None, off.clone()),
        (KimiChat, "kimi-k2.7-code", "off", None, none.clone()),
        (KimiChat, "kimi-k3", "medium", None, json!(["high"])),
        (KimiChat, "moonshot-v1-8k", "on", None, none.clone()),
        (Anthropic, "claude-3-5-haiku-latest", "high", None, none.clone()),
        (Anthropic, "claude-sonnet-4-5", "high", None, budget(16_384)),
        (Anthropic, "claude-sonnet-4-5", "high", Some(4000), budget(2000)),
        (Anthropic, "claude-sonnet-4-5", "high", Some(1000), off.clone()),
        (Anthropic, "claude-opus-4-6", "xhigh", None, json!([adaptive, "high"])),
        (Anthropic, "claude-opus-4-7", "", None, none.clone()),
        (Anthropic, "claude-opus-5", "off", None, off),
        (Anthropic, "claude-opus-5-5", "off", None, json!([bound, "low"])),
        (Anthropic, "glm-5", "on", None, budget(4096)),
        (Gemini, "gemini-2.0-flash", "high", None, none),
        (Gemini, "gemini-2.5-flash", "off", None, tokens(false, 0)),
        (Gemini, "gemini-2.5-flash", "on", None, tokens(true, -1)),
        (Gemini, "gemini-2.5-flash", "", Some(2000), tokens(true, 1000)),
        (Gemini, "gemini-2.5-pro", "off", None, tokens(false, 128)),
        (Gemini, "gemini-3-flash-preview", "off", None, level(false, "MINIMAL")),
        (Gemini, "gemini-3-pro-preview", "medium", None, level(true, "HIGH")),
    ] {
        let mut provider = provider(api, name).await;
        assert_eq!(thinking_fields(&provider, asked, cap).await, expected, "{name} {asked}");
        provider.model.abilities.thinking = Some(false);
        assert_eq!(thinking_fields(&provider, asked, cap).await, json!([]), "{name} {asked}");
    }
}

#[tokio::test]
async fn the_lower_output_limit_holds_and_the_cache_key_goes_where_it_is_known() {
    for (api, place, key) in [
        (OpenAiChat, "/max_tokens", None),
        (KimiChat, "/max_completion_tokens", Some("s1")),
        (OpenAiResponses, "/max_output_tokens", Some("s1")),
        (Anthropic, "/max_tokens", None),
        (Gemini, "/generationConfig/maxOutputTokens", None),
    ] {
        let mut provider = provider(api, "m").await;
        for (own, cap) in
            [(Some(500), None), (None, Some(500)), (Some(500), Some(900)), (Some(900), Some(500))]
        {
            provider.model.max_output_tokens = own;
            provider.send(Request { max_output_tokens: cap, ..request(&[]) }).await.done();
            let body = provider.last_body();
            assert_eq!(
                (body.pointer(place), body["prompt_cache_key"].as_str()),
                (Some(&json!(500)), key),
                "{api:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_base_url_may_leave_out_the_version() {
    for (api, name, base, expected) in [
        (Anthropic, "m", "", "/v1/messages"),
        (Anthropic, "m", "/v1/", "/v1/messages"),
        (Anthropic, "m", "/v1/team/anthropic", "/v1/team/anthropic/v1/messages"),
        (Gemini, "m", "/", "/v1beta/models/m:streamGenerateContent?alt=sse"),
        (Gemini, "models/m", "/v1?a=b", "/v1/models/m:streamGenerateContent?a=b&alt=sse"),
        (OpenAiResponses, "m", "/api/v4", "/api/v4/responses"),
    ] {
        let mut provider = provider(api, name).await;
        provider.model.base_url = provider.model.base_url.replace("/v1", base);
        provider.ask().await.done();
        assert_eq!(provider.seen()[0].head.split(' ').nth(1), Some(expected));
    }
}
