//! What a provider's failures are taken to mean, and what their messages may hold.

use std::time::Duration;

use myelin_llm::ErrorKind::{Auth, ContextOverflow, Overloaded, RateLimit, Rejected};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn responses_are_classified_by_status_and_text() {
    for (status, code, text, kind) in [
        (400, "", "scripted 400", Rejected),
        (404, "model_not_found", "no such model", Rejected),
        (401, "", "bad key", Auth),
        (403, "", "not allowed", Auth),
        (400, "", "API key not valid", Auth),
        (402, "", "pay first", Rejected),
        (429, "insufficient_quota", "check your plan", Rejected),
        (429, "", "per-minute token limit reached; quota resets soon", RateLimit),
        (408, "", "too slow", Overloaded),
        (500, "", "oops", Overloaded),
        (529, "", "busy", Overloaded),
        (400, "context_length_exceeded", "too much", ContextOverflow),
        (400, "", "Your request exceeded model token limit: 8000", ContextOverflow),
        (500, "", "the request exceeds the available context size", ContextOverflow),
        (413, "", "too large", ContextOverflow),
    ] {
        let body = json!({"error": {"message": text, "code": code}}).to_string();
        let error = Answer::to(response(status, "", &body)).await.error();
        assert_eq!((error.kind, error.status), (kind, Some(status)), "{text}");
        assert_eq!(error.to_string(), format!("{status} {text}"));
        assert_eq!(error.is_transient(), matches!(kind, RateLimit | Overloaded));
    }
}

#[tokio::test]
async fn the_message_is_found_in_every_shape_of_report() {
    for (body, expected) in [
        (r#"{"error":"no"}"#, "400 no"),
        (r#"{"object":"error","message":"no"}"#, "400 no"),
        (r#"{"detail":"no"}"#, "400 no"),
        (r#"[{"error":{"message":"no"}}]"#, "400 no"),
        (r#"{"error":{"message":"failed","metadata":{"raw":"no"}}}"#, "400 failed: no"),
        (r#"{"detail":[{"msg":"no"}]}"#, r#"400 {"detail":[{"msg":"no"}]}"#),
        ("<p>\r\n  no\u{1b}</p>", "400 <p> no </p>"),
        ("", "400 Bad Request"),
    ] {
        assert_eq!(Answer::to(response(400, "", body)).await.error().message, expected);
    }
}

#[tokio::test]
async fn an_error_inside_a_stream_follows_the_text_before_it() {
    for (report, kind, message) in [
        (r#"data: {"error":{"message":"busy","code":500}}"#, Overloaded, "500 busy"),
        (r#"data: {"error":{"message":"slow","code":"429"}}"#, RateLimit, "429 slow"),
        (r#"data: {"error":{"message":"no","type":"invalid_request_error"}}"#, Rejected, "no"),
        (r#"data: {"error":"busy"}"#, Overloaded, "busy"),
        (r#"data: {"object":"error","message":"no","code":400}"#, Rejected, "400 no"),
        (r#"data: {"choices":[{"error":{"message":"gone","code":502}}]}"#, Overloaded, "502 gone"),
        (
            r#"error: {"code":400,"message":"context size exceeded"}"#,
            ContextOverflow,
            "400 context size exceeded",
        ),
        ("event: error\ndata: busy", Overloaded, "busy"),
    ] {
        let answer = Answer::to(sse(&format!("{}{}{report}\n\n{DONE}", say("a"), say("b")))).await;
        let error = answer.error();
        assert_eq!((&*answer.text, error.kind, &*error.message), ("ab", kind, message));
    }
}

#[tokio::test]
async fn an_error_may_be_the_whole_body_of_a_success() {
    let error = Answer::to(response(200, "", r#"{"error":{"message":"slow","code":429}}"#)).await.error();
    assert_eq!((error.kind, &*error.message), (RateLimit, "429 slow"));
}

#[tokio::test]
async fn retry_after_is_read_in_each_form() {
    for (headers, millis) in [
        ("retry-after: 0", Some(0)),
        ("retry-after: 2.5", Some(2500)),
        ("retry-after: 1\r\nretry-after-ms: 250", Some(250)),
        ("retry-after: Sun, 06 Nov 1994 08:49:37 GMT\r\ndate: Sun, 06 Nov 1994 08:49:30 GMT", Some(7000)),
        ("retry-after: Sun, 06 Nov 1994 08:49:37 GMT", Some(0)),
        ("retry-after: -1", None),
        ("retry-after: 1e99", None),
        ("retry-after: soon", None),
    ] {
        let error = Answer::to(response(429, &format!("{headers}\r\n"), "")).await.error();
        assert_eq!(error.retry_after, millis.map(Duration::from_millis), "{headers}");
    }
}

#[tokio::test]
async fn a_long_message_is_cut_between_characters() {
    for shift in 0..3 {
        let body = "x".repeat(shift) + &"界".repeat(100_000);
        let message = Answer::to(vec![head(500, ""), part(&body), Step::Hold]).await.error().message;
        assert!(message.len() < 1100 && message.ends_with("界 …"), "{message}");
    }
}

#[tokio::test]
async fn echoed_credentials_are_hidden() {
    // The last word is the Basic form of the URL's user and password.
    let echo = "sk-0123456789 team-token p@ss p%40ss query-key dXNlcjpwQHNz";
    let report = json!({"error": {"message": echo}});
    for script in [response(401, "", &report.to_string()), sse(&event(report)), response(200, "", echo)] {
        let mut provider = Provider::start([script]).await;
        let model = &mut provider.model;
        model.api_key = Some("sk-0123456789".into());
        model.headers = vec![("x-team".into(), "Bearer team-token".into())];
        model.base_url = model.base_url.replace("//", "//user:p%40ss@") + "?key=query-key";
        let message = provider.ask().await.error().message;
        assert!(message.ends_with("*** *** *** *** *** ***"), "{message}");
    }
}

#[tokio::test]
async fn hiding_leaves_no_half_key_and_spares_ordinary_words() {
    for (key, body, ending) in [
        ("sk-0123456789", "x".repeat(992) + "sk-0123456789", "xx***"),
        ("k", "unknown key: k".to_owned(), "401 unknown key: ***"),
    ] {
        let mut provider = Provider::start([response(401, "", &body)]).await;
        provider.model.api_key = Some(key.into());
        let message = provider.ask().await.error().message;
        assert!(message.ends_with(ending), "{message}");
    }
}
