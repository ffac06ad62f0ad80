//! Refusals that a plainer request gets past.

use myelin_llm::{Api, Block, Client, ErrorKind};
use serde_json::json;

use crate::fixtures::*;
use crate::strict::events;
use crate::support::*;

/// A server that answers `complaint` to any request that holds `offence`.
async fn objecting(api: Api, name: &'static str, offence: &'static str, complaint: &'static str) -> Provider {
    let respond = move |seen: &Seen| match seen.body.to_string().contains(offence) {
        true => response(400, "", &json!({"error": {"message": complaint}}).to_string()),
        false => sse(&events(api, name).concat()),
    };
    Provider::answering(respond).await.speaking(api, name)
}

#[tokio::test]
async fn what_a_server_objects_to_is_left_out() {
    for (api, name, offence, complaint) in [
        (Api::Anthropic, "claude-opus-5-5", "redacted_thinking", "Invalid `signature` in `thinking` block"),
        (Api::Anthropic, "claude-opus-5-5", "block_binding", "thinking.block_binding: Extra inputs"),
        (Api::Anthropic, "claude-opus-4-6", "eager_input", "tools.0.eager_input_streaming: Extra inputs"),
        (Api::OpenAiResponses, "o3", "sealed", "The encrypted content could not be verified"),
        (
            Api::OpenAiResponses,
            "o3",
            r#""summary":"auto""#,
            "must be verified to generate reasoning summaries",
        ),
        (Api::OpenAiChat, "m", "reasoning_effort", "Unrecognized request argument: reasoning_effort"),
        (Api::OpenAiChat, "m", "reasoning_content", "property 'reasoning_content' is unsupported"),
        (
            Api::OpenAiChat,
            "m",
            r#"null,"tool_calls""#,
            "The reasoning_content must be passed back to the API",
        ),
        (Api::OpenAiChat, "m", "image_url", "unknown variant `image_url`, expected `text`"),
        (
            Api::OpenAiChat,
            "m",
            "call_a",
            "Tool call id was call_a but must be a-z, A-Z, 0-9, with a length of 9",
        ),
        (Api::OpenAiChat, "m", r#""content":"hi"}"#, "Conversation roles must alternate"),
        (Api::Gemini, "gemini-3-flash", r#":"gemini-3-flash""#, "Corrupted thought signature."),
    ] {
        let mut history = vec![user([text("hi")]), user([text("go")])];
        let first = Provider::start([sse(&events(api, name).concat())]).await.speaking(api, name);
        let blocks = first.send(request(&history)).await.blocks();
        add_step(&mut history, blocks);
        add_step(&mut history, vec![call("c9", "read", "{}")]);
        history.push(user([media("image/png")]));

        let provider = objecting(api, name, offence, complaint).await;
        assert_eq!(provider.send(request(&history)).await.text, "on it", "{complaint}");
        assert_eq!(provider.seen().len(), 2, "{complaint}");
    }
}

#[tokio::test]
async fn one_bad_image_does_not_cost_later_ones() {
    let provider = objecting(Api::Anthropic, "m", r#""image/gif""#, "Could not process image").await;
    let history =
        [user([media("image/gif")]), assistant([Block::Text("no".into())]), user([media("image/png")])];
    provider.send(request(&history)).await.done();
    assert_eq!(provider.last_body()["messages"][2]["content"][0]["source"]["media_type"], "image/png");
}

#[tokio::test]
async fn the_same_request_is_never_sent_twice() {
    let provider = objecting(Api::OpenAiChat, "m", "", "bad image signature while thinking").await;
    assert_eq!(provider.ask().await.error().kind, ErrorKind::Rejected);
    assert_eq!(provider.seen().len(), 1);
}

#[tokio::test]
async fn a_missing_version_is_found_once() {
    let respond =
        |seen: &Seen| if seen.head.starts_with("POST /v1/") { sse(&hello()) } else { response(404, "", "") };
    let mut provider = Provider::answering(respond).await;
    provider.model.base_url = provider.model.base_url.replace("/v1", "");
    let client = Client::new();
    for requests in [2, 3] {
        assert_eq!(Answer::read(client.stream(&provider.model, ASK).await).await.text, "hello");
        assert_eq!(provider.seen().len(), requests);
    }
}
