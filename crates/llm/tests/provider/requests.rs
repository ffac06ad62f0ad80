//! What the provider receives.

use std::sync::Arc;

use myelin_llm::{Block, Client, ErrorKind, Message, Part, Request, ToolCall, ToolSpec};
use serde_json::json;
use serde_json::value::to_raw_value;

use crate::support::*;

#[tokio::test]
async fn a_conversation_is_sent_in_the_chat_format() {
    let call = |id: &str, signature: Option<&str>| ToolCall {
        id: id.into(),
        name: "f".into(),
        arguments: "{}".into(),
        signature: signature.map(Into::into),
    };
    let parts = |text: &str| vec![Part::Text(text.into())];
    let thought = |text: &str| Block::Thinking { text: text.into(), signature: None };
    let messages = [
        Message::User { parts: parts("go") },
        Message::Assistant {
            blocks: vec![
                thought("hm"),
                Block::Call(call("c1", Some("chat|m|sig"))),
                Block::Call(call("c2", None)),
            ],
        },
        Message::Tool { call_id: "c1".into(), name: "f".into(), parts: parts("one"), is_error: false },
        Message::Tool { call_id: "c2".into(), name: "f".into(), parts: parts("two"), is_error: true },
        Message::Assistant { blocks: vec![thought("so"), Block::Text("done".into())] },
    ]
    .map(Arc::new);
    let schema = to_raw_value(&json!({"type": "object", "properties": {}})).unwrap();
    let tools = [ToolSpec { name: "f", description: "d", parameters: &schema }];
    let request =
        Request { system: "be brief", messages: &messages, tools: &tools, thinking: Some("high"), ..ASK };
    let mut provider = Provider::start([sse(&hello())]).await;
    provider.model.max_output_tokens = Some(99);
    Client::new().stream(&provider.model, request).await.unwrap();

    let function = json!({"name": "f", "arguments": "{}"});
    let expected = json!({
        "model": "m",
        "messages": [
            {"role": "system", "content": "be brief"},
            {"role": "user", "content": "go"},
            {"role": "assistant", "content": null, "reasoning_content": "hm", "tool_calls": [
                {"type": "function", "id": "c1", "function": function,
                 "extra_content": {"google": {"thought_signature": "sig"}}},
                {"type": "function", "id": "c2", "function": function},
            ]},
            {"role": "tool", "tool_call_id": "c1", "content": "one"},
            {"role": "tool", "tool_call_id": "c2", "content": "two"},
            {"role": "assistant", "content": "done"},
            {"role": "user", "content": "Continue."},
        ],
        "tools": [{"type": "function", "function": {"name": "f", "description": "d", "parameters": {"type": "object", "properties": {}}}}],
        "stream": true,
        "stream_options": {"include_usage": true},
        "max_tokens": 99,
        "reasoning_effort": "high",
    });
    assert_eq!(provider.seen()[0].body, expected);
}

#[tokio::test]
async fn what_is_unset_is_left_out() {
    for thinking in [None, Some("on"), Some("off")] {
        let mut provider = Provider::start([sse(&hello())]).await;
        provider.model.api_key = Some("".into());
        Client::new().stream(&provider.model, Request { thinking, ..ASK }).await.unwrap();
        let seen = &provider.seen()[0];
        let expected =
            json!({"model": "m", "messages": [], "stream": true, "stream_options": {"include_usage": true}});
        assert_eq!(seen.body, expected);
        assert!(!seen.head.contains("authorization"));
    }
}

#[tokio::test]
async fn the_output_limit_is_renamed_once_if_the_provider_asks() {
    let complaint =
        || response(400, "", "'max_tokens' is not supported. Use 'max_completion_tokens' instead.");
    let mut provider = Provider::start([complaint(), sse(&hello()), complaint(), complaint()]).await;
    provider.model.max_output_tokens = Some(99);
    assert_eq!(provider.ask().await.text, "hello");
    let body = &provider.seen()[1].body;
    assert_eq!((body.get("max_tokens"), &body["max_completion_tokens"]), (None, &json!(99)));
    assert_eq!(provider.ask().await.error().kind, ErrorKind::Rejected);
    assert_eq!(provider.seen().len(), 4);
}

#[tokio::test]
async fn the_key_and_custom_headers_are_sent_once_each() {
    let mut provider = Provider::start([sse(&hello())]).await;
    provider.model.base_url = provider.model.base_url.replace("//", "//user:pass@");
    provider.model.api_key = Some("sk-1\r\n".into());
    provider.model.headers = vec![("User-Agent".into(), "mine".into())];
    provider.ask().await.done();
    let head = &provider.seen()[0].head;
    assert!(head.starts_with("POST /v1/chat/completions HTTP/1.1\r\n"), "{head}");
    let values = |name| head.lines().filter_map(|line| line.strip_prefix(name)).collect::<Vec<_>>();
    assert_eq!(values("authorization: "), ["Bearer sk-1"]);
    assert_eq!(values("user-agent: "), ["mine"]);
    assert_eq!(values("content-type: "), ["application/json"]);
}

#[tokio::test]
async fn a_header_that_cannot_be_sent_is_named_but_not_quoted() {
    let mut provider = Provider::start([]).await;
    provider.model.headers = vec![("x-team".into(), "one\ntwo".into())];
    let error = provider.ask().await.error();
    assert_eq!(
        (error.kind, &*error.message),
        (ErrorKind::Rejected, "the header x-team holds a control character")
    );
    assert!(provider.seen().is_empty());
}
