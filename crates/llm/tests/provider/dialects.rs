//! How answers go wrong, or depart from the usual, in Responses, Messages and Gemini.

use std::time::Duration;

use myelin_llm::Api::{self, Anthropic, Gemini, OpenAiResponses};
use myelin_llm::ErrorKind::{Auth, Connection, ContextOverflow, Overloaded, RateLimit, Rejected};
use myelin_llm::{Block, Finish, Usage};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::strict::{MODELS, events};
use crate::support::*;

async fn answer(api: Api, script: Vec<Step>) -> Answer {
    Provider::start([script]).await.speaking(api, "m").ask().await
}

fn stream(events: impl IntoIterator<Item = Value>) -> Vec<Step> {
    sse(&events.into_iter().map(event).collect::<String>())
}

/// The usual answer up to the end of its text, and the rest.
fn halves(api: Api) -> (String, String) {
    let events = events(api, "m");
    let middle = events.iter().position(|event| event.contains("it\"")).unwrap() + 1;
    (events[..middle].concat(), events[middle..].concat())
}

#[tokio::test]
async fn a_cut_or_silent_stream_is_transient_and_keeps_its_text() {
    for (api, _) in MODELS {
        let start = halves(api).0;
        let cut = answer(api, sse(&start)).await;
        assert_eq!((&*cut.text, cut.error().kind), ("on it", Connection), "{api:?}");

        let mut provider =
            Provider::start([vec![sse_head(), part(&start), Step::Hold]]).await.speaking(api, "m");
        provider.model.idle_timeout = Duration::from_millis(200);
        assert_eq!(provider.ask().await.error().message, "the provider sent nothing for 200ms");
        provider.expect_hang_up().await;
    }
}

#[tokio::test]
async fn comments_and_unknown_events_are_skipped() {
    for (api, _) in MODELS {
        let (start, rest) = halves(api);
        let unknown = event(json!({"type": "novelty", "item": 1, "message": "x", "error": null}));
        let answer = answer(api, sse(&format!(":\n\n{start}{unknown}{rest}"))).await;
        assert_eq!((&*answer.text, answer.done().finish), ("on it", Finish::ToolCalls), "{api:?}");
    }
}

#[tokio::test]
async fn an_error_inside_a_stream_follows_the_text_before_it() {
    let typed = |kind| json!({"type": "error", "error": {"type": kind, "message": "no"}});
    let failed = |code| json!({"type": "response.failed", "response": {"status": "failed", "error": {"code": code, "message": "no"}}});
    for (api, report, kind) in [
        (Anthropic, typed("overloaded_error"), Overloaded),
        (Anthropic, typed("rate_limit_error"), RateLimit),
        (Anthropic, typed("permission_error"), Auth),
        (Anthropic, typed("billing_error"), Rejected),
        (OpenAiResponses, failed("server_error"), Overloaded),
        (OpenAiResponses, failed("context_length_exceeded"), ContextOverflow),
        (OpenAiResponses, failed("invalid_prompt"), Rejected),
        (
            OpenAiResponses,
            json!({"type": "error", "code": "rate_limit_exceeded", "message": "no"}),
            RateLimit,
        ),
        (Gemini, json!({"error": {"code": 503, "message": "no", "status": "UNAVAILABLE"}}), Overloaded),
    ] {
        let answer = answer(api, sse(&(halves(api).0 + &event(report.clone())))).await;
        assert_eq!((&*answer.text, answer.error().kind), ("on it", kind), "{report}");
        assert!(answer.error().message.ends_with("no"));
    }
}

#[tokio::test]
async fn each_vendor_s_overflow_is_recognised() {
    for (api, message) in [
        (Anthropic, "prompt is too long: 210000 tokens > 200000 maximum"),
        (Anthropic, "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000"),
        (OpenAiResponses, "Your input exceeds the context window of this model."),
        (Gemini, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
    ] {
        let body = json!({"error": {"message": message}}).to_string();
        assert_eq!(answer(api, response(400, "", &body)).await.error().kind, ContextOverflow, "{message}");
    }
}

#[tokio::test]
async fn gemini_s_retry_delay_is_read_from_the_body() {
    let details = json!([{"@type": "QuotaFailure"}, {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "7.5s"}]);
    let body =
        json!({"error": {"code": 429, "message": "You exceeded your current quota", "details": details}});
    let error = answer(Gemini, response(429, "", &body.to_string())).await.error();
    assert_eq!((error.kind, error.retry_after), (RateLimit, Some(Duration::from_millis(7500))));
}

#[tokio::test]
async fn limits_and_refusals_are_told_from_answers() {
    let stop = |reason| json!({"type": "message_delta", "delta": {"stop_reason": reason}});
    let incomplete = |reason| json!({"type": "response.incomplete", "response": {"status": "incomplete", "incomplete_details": {"reason": reason}}});
    let candidate = |reason| json!({"candidates": [{"finishReason": reason}]});
    for (api, end, finish) in [
        (Anthropic, stop("max_tokens"), Finish::Length),
        (Anthropic, stop("model_context_window_exceeded"), Finish::Length),
        (Anthropic, stop("refusal"), Finish::Filtered),
        (OpenAiResponses, incomplete("max_output_tokens"), Finish::Length),
        (OpenAiResponses, incomplete("content_filter"), Finish::Filtered),
        (Gemini, candidate("MAX_TOKENS"), Finish::Length),
        (Gemini, candidate("RECITATION"), Finish::Filtered),
        (Gemini, json!({"promptFeedback": {"blockReason": "SAFETY"}}), Finish::Filtered),
    ] {
        assert_eq!(answer(api, stream([end.clone()])).await.done().finish, finish, "{end}");
    }
    assert_eq!(answer(Gemini, stream([candidate("MALFORMED_FUNCTION_CALL")])).await.error().kind, Overloaded);
}

#[tokio::test]
async fn a_server_that_does_not_stream_is_understood() {
    let message = json!({"stop_reason": "tool_use", "usage": {"input_tokens": 3, "cache_creation_input_tokens": 5}, "content": [
        {"type": "text", "text": "hi"}, {"type": "tool_use", "name": "f", "input": {"a": 1}},
    ]});
    let usage =
        json!({"input_tokens": 8, "output_tokens": 0, "input_tokens_details": {"cache_write_tokens": 5}});
    let items = json!({"status": "completed", "usage": usage, "output": [
        {"type": "message", "content": [{"text": "hi"}]}, {"type": "function_call", "name": "f", "arguments": "{\"a\":1}"},
    ]});
    let chunks = json!([{"candidates": [{"finishReason": "STOP", "content": {"parts": [
        {"text": "hi"}, {"functionCall": {"name": "f", "args": {"a": 1}}},
    ]}}]}]);
    let written = Some(Usage { input: 3, cache_write: 5, ..Usage::default() });
    for (api, body, usage) in
        [(Anthropic, message, written), (OpenAiResponses, items, written), (Gemini, chunks, None)]
    {
        let answer = answer(api, response(200, "", &body.to_string())).await;
        assert_eq!(answer.blocks(), [Block::Text("hi".into()), call("", "f", r#"{"a":1}"#)], "{api:?}");
        assert_eq!(answer.done().usage, usage);
    }
}

#[tokio::test]
async fn gemini_s_signature_after_text_goes_back_on_that_text() {
    let chunk =
        |part: Value, reason| json!({"candidates": [{"content": {"parts": [part]}, "finishReason": reason}]});
    let signed = || chunk(json!({"text": "", "thoughtSignature": "sig"}), "STOP");
    let script = || stream([chunk(json!({"text": "hi"}), ""), signed()]);
    let provider = Provider::start([script(), script()]).await.speaking(Gemini, "m");
    let history = [user([text("go")]), assistant(provider.ask().await.blocks()), user([text("more")])];
    provider.send(request(&history)).await.done();
    assert_eq!(
        provider.last_body()["contents"][1]["parts"],
        json!([{"text": "hi", "thoughtSignature": "sig"}])
    );
    assert_eq!(answer(Gemini, stream([signed()])).await.error().kind, Connection);
}
