//! Tool calls, in each of the ways that servers stream them.

use myelin_llm::{ErrorKind, Finish};
use serde_json::{Value, json};

use crate::support::{Answer, DONE, delta, finish, sse};

const A: &str = r#"{"a":1}"#;
const B: &str = r#"{"b":2}"#;

/// A fragment with only the fields that are not empty.
fn fragment(index: impl Into<Option<i32>>, id: &str, name: &str, arguments: &str) -> Value {
    let mut fragment = json!({});
    if let Some(index) = index.into() {
        fragment["index"] = index.into();
    }
    if !id.is_empty() {
        fragment["id"] = id.into();
    }
    for (key, value) in [("name", name), ("arguments", arguments)] {
        if !value.is_empty() {
            fragment["function"][key] = value.into();
        }
    }
    fragment
}

async fn answer(fragments: &[Value], reason: &str) -> Answer {
    let body: String = fragments.iter().map(|fragment| delta(json!({"tool_calls": [fragment]}))).collect();
    Answer::to(sse(&(body + &finish(reason) + DONE))).await
}

/// Checks the fragments both one to a chunk and all in one chunk.
async fn check(fragments: &[Value], expected: &[(&str, &str, &str)]) {
    let together = delta(json!({"tool_calls": fragments})) + &finish("tool_calls");
    for answer in [answer(fragments, "tool_calls").await, Answer::to(sse(&together)).await] {
        let calls: Vec<_> =
            answer.calls.iter().map(|call| (&*call.id, &*call.name, &*call.arguments)).collect();
        assert_eq!(calls, expected);
        assert_eq!(answer.done().finish, Finish::ToolCalls);
    }
}

#[tokio::test]
async fn interleaved_calls_are_told_apart_by_index_or_by_id() {
    let expected = [("c1", "f", A), ("c2", "g", B)];
    let by_index = [
        fragment(0, "c1", "f", ""),
        fragment(1, "c2", "g", "{\"b\""),
        fragment(0, "", "", A),
        fragment(1, "", "", ":2}"),
    ];
    check(&by_index, &expected).await;
    let by_id = [fragment(None, "c1", "f", ""), fragment(None, "c2", "g", B), fragment(None, "c1", "", A)];
    check(&by_id, &expected).await;
}

#[tokio::test]
async fn calls_may_lack_an_id_an_index_or_both() {
    check(&[fragment(0, "", "f", A), fragment(1, "", "f", A)], &[("", "f", A), ("", "f", A)]).await;
    check(&[fragment(None, "c1", "f", A), fragment(None, "c2", "f", A)], &[("c1", "f", A), ("c2", "f", A)])
        .await;
    let bare = [fragment(None, "", "g", ""), fragment(None, "", "f", A), fragment(None, "", "f", B)];
    check(&bare, &[("", "g", ""), ("", "f", A), ("", "f", B)]).await;
}

#[tokio::test]
async fn null_and_empty_fields_are_absent() {
    let fragments = [
        fragment(0, "c1", "f", "{\"a\""),
        json!({"index": 0, "id": "", "function": {"name": "", "arguments": null}}),
        json!({"index": null, "id": null, "function": {"name": null, "arguments": ":1}"}}),
        json!({"index": 1, "function": null}),
    ];
    check(&fragments, &[("c1", "f", A)]).await;
}

#[tokio::test]
async fn a_reused_index_or_id_still_starts_a_new_call() {
    let new_id = [fragment(0, "c1", "f", A), fragment(0, "c2", "f", ""), fragment(0, "", "", B)];
    check(&new_id, &[("c1", "f", A), ("c2", "f", B)]).await;
    check(&[fragment(0, "", "f", A), fragment(0, "", "f", B)], &[("", "f", A), ("", "f", B)]).await;
    check(&[fragment(0, "c", "f", A), fragment(1, "c", "f", A)], &[("c", "f", A), ("c", "f", A)]).await;
    check(&[fragment(0, "c", "f", A), fragment(0, "c", "g", B)], &[("c", "f", A), ("c", "g", B)]).await;
}

#[tokio::test]
async fn a_changing_index_or_id_does_not_split_a_call() {
    let expected = [("c1", "f", A)];
    check(
        &[fragment(0, "c1", "f", ""), fragment(0, "c2", "", "{\"a\""), fragment(0, "c3", "", ":1}")],
        &expected,
    )
    .await;
    check(
        &[fragment(0, "c1", "f", ""), fragment(1, "", "", "{\"a\""), fragment(2, "", "", ":1}")],
        &expected,
    )
    .await;
}

#[tokio::test]
async fn a_name_may_be_late_split_or_repeated() {
    let expected = [("c1", "read", A)];
    check(&[fragment(0, "c1", "", "{\"a\""), fragment(0, "", "read", ":1}")], &expected).await;
    check(&[fragment(0, "", "re", ""), fragment(0, "c1", "ad", ""), fragment(0, "", "", A)], &expected).await;
    let repeated = ["", "{\"a\":", "{}", "}", ""].map(|arguments| fragment(0, "c1", "read", arguments));
    check(&repeated, &[("c1", "read", r#"{"a":{}}"#)]).await;
}

#[tokio::test]
async fn a_call_sent_again_whole_counts_once() {
    let fragments = [fragment(0, "c1", "f", "{\"a\""), fragment(0, "", "", ":1}"), fragment(0, "c1", "f", A)];
    check(&fragments, &[("c1", "f", A)]).await;
}

#[tokio::test]
async fn arguments_may_be_an_object_missing_or_broken() {
    check(&[json!({"id": 7, "function": {"name": "f", "arguments": {"a": 1}}})], &[("7", "f", A)]).await;
    check(&[fragment(0, "c1", "f", "")], &[("c1", "f", "")]).await;
    check(&[fragment(0, "c1", "f", "{\"a")], &[("c1", "f", "{\"a")]).await;
}

#[tokio::test]
async fn calls_outrank_a_plain_stop_but_not_a_token_limit() {
    let call = [fragment(0, "c1", "f", A)];
    assert_eq!(answer(&call, "stop").await.done().finish, Finish::ToolCalls);
    assert_eq!(answer(&call, "length").await.done().finish, Finish::Length);
}

#[tokio::test]
async fn a_signature_stays_with_its_call_whenever_it_arrives() {
    let signed = |mut fragment: Value, signature: &str| {
        fragment["extra_content"] = json!({"google": {"thought_signature": signature}});
        fragment
    };
    let fragments = [
        signed(fragment(0, "c1", "f", ""), "early"),
        fragment(1, "c2", "f", A),
        fragment(2, "c3", "f", B),
        signed(fragment(1, "", "", ""), "late"),
    ];
    let calls = answer(&fragments, "stop").await.calls;
    let signatures: Vec<_> = calls.iter().map(|call| call.signature.as_deref()).collect();
    assert_eq!(signatures, [Some("chat|m|early"), Some("chat|m|late"), None]);
}

#[tokio::test]
async fn a_nameless_call_and_endless_calls_are_errors() {
    let nameless = answer(&[fragment(0, "c1", "", A)], "tool_calls").await.error();
    assert_eq!(nameless.message, "the reply holds a tool call without a name");
    let many: Vec<_> = (0..1025).map(|index| fragment(index, "", "f", A)).collect();
    assert_eq!(answer(&many, "tool_calls").await.error().kind, ErrorKind::Rejected);
}
