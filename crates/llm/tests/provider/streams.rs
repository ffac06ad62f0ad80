//! Text, reasoning, usage and the ways in which an answer ends.

use myelin_llm::{Client, Completion, ErrorKind, Finish, Piece, Progress, Usage};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn what_has_arrived_comes_merged_without_waiting_for_more() {
    let think = |text| delta(json!({"reasoning_content": text, "content": ""}));
    let body = think("h") + &think("m") + &say("a") + &say("\"界\"\n");
    let provider = Provider::start([vec![sse_head(), part(&body), Step::Hold]]).await;
    let mut reply = Client::new().stream(&provider.model, ASK).await.unwrap();
    let expected = vec![Piece::Thinking("hm".into()), Piece::Text("a\"界\"\n".into())];
    assert_eq!(reply.next().await, Ok(Progress::Pieces(expected)));
}

#[tokio::test]
async fn a_burst_of_http_chunks_is_merged_too() {
    let tokens = (0..1000).map(|_| part(&say("x")));
    let script = [sse_head()].into_iter().chain(tokens).chain([part(&finish("stop")), part("")]);
    let answer = Answer::to(script.collect()).await;
    assert_eq!(answer.text, "x".repeat(1000));
    assert!(answer.batches < 100, "{} batches", answer.batches);
}

#[tokio::test]
async fn reasoning_is_read_once_under_either_name() {
    for fields in [
        json!({"reasoning": "hm"}),
        json!({"reasoning_content": "hm", "reasoning": null}),
        json!({"reasoning_content": "hm", "reasoning": "hm"}),
        json!({"reasoning_content": "", "reasoning": "hm"}),
    ] {
        assert_eq!(Answer::to(sse(&(delta(fields) + &hello()))).await.thinking, "hm");
    }
}

#[tokio::test]
async fn content_may_be_an_array_of_parts() {
    let body = delta(json!({"content": [
        {"type": "thinking", "thinking": [{"type": "text", "text": "h"}]},
        {"type": "thinking", "thinking": "m"},
        {"type": "reference", "reference_ids": [1]},
        {"type": "text", "text": "oh "},
    ]}));
    let answer = Answer::to(sse(&(body + &hello()))).await;
    assert_eq!((&*answer.thinking, &*answer.text), ("hm", "oh hello"));
}

#[tokio::test]
async fn halves_of_a_surrogate_pair_are_joined_or_replaced() {
    let cases: [(&[&str], &str); 4] = [
        (&[r"a\ud83d", "", r"\uDE00b\ud83d", r"\ude01\ud83d", r"\ude02"], "a😀b😁😂"),
        (&[r"\ud83d\ude00 \\ud83d \u754c\n"], "😀 \\ud83d 界\n"),
        (&[r"\ude00 \ud83d界 \ud83d\ud83d\ude00"], "\u{fffd} \u{fffd}界 \u{fffd}😀"),
        (&[r"\ud83d", r"\ude00", r"\ude00"], "😀\u{fffd}"),
    ];
    for (pieces, expected) in cases {
        let body = String::from_iter(pieces.iter().map(|piece| say("@").replace('@', piece)));
        let answer = Answer::to(sse(&(body + &finish("stop")))).await;
        assert_eq!((&*answer.text, answer.done().finish), (expected, Finish::Stop));
    }
}

#[tokio::test]
async fn a_refusal_is_shown_and_marked() {
    let answer =
        Answer::to(sse(&(delta(json!({"content": null, "refusal": "No."})) + &finish("stop")))).await;
    assert_eq!((&*answer.text, answer.done().finish), ("No.", Finish::Filtered));
}

#[tokio::test]
async fn framing_and_filler_do_not_change_the_answer() {
    let filler = event(json!({"choices": [], "prompt_filter_results": []}))
        + &event(json!({"choices": null, "error": null, "usage": null}))
        + &event(json!({"choices": [{"delta": null, "finish_reason": ""}]}));
    for body in [
        format!(":\n\n: busy\n\ndata:\n\nevent: ping\ndata: now\n\n{}", hello()),
        format!("\u{feff}{}", hello().replace('\n', "\r\n")),
        hello().replace("data: ", "data:"),
        filler + &hello(),
        hello() + "data: rubbish\n\n",
        say("hello") + &finish("stop"),
        say("hello") + finish("stop").trim_end(),
        say("hello") + DONE,
    ] {
        for script in [sse(&body), response(200, "content-type: application/json\r\n", &body)] {
            let answer = Answer::to(script).await;
            assert_eq!((&*answer.text, answer.done().finish), ("hello", Finish::Stop), "{body}");
        }
    }
}

#[tokio::test]
async fn finish_reasons_are_mapped() {
    for (reason, expected) in [
        ("length", Finish::Length),
        ("MAX_TOKENS", Finish::Length),
        ("content_filter", Finish::Filtered),
        ("tool_calls", Finish::Stop),
        ("eos", Finish::Stop),
    ] {
        let body = say("a") + &finish(reason) + &finish("stop") + DONE;
        assert_eq!(Answer::to(sse(&body)).await.done().finish, expected, "{reason}");
    }
    assert_eq!(Answer::to(sse(&(say("a") + &finish("error")))).await.error().kind, ErrorKind::Overloaded);
}

#[tokio::test]
async fn usage_is_read_after_the_finish_in_every_variant() {
    let cached = Usage { input: 40, output: 7, cache_read: 60, cache_write: 0 };
    let written = Usage { input: 30, cache_write: 10, ..cached };
    for (mut usage, expected) in [
        (json!({"prompt_tokens_details": null}), Usage { input: 100, cache_read: 0, ..cached }),
        (json!({"prompt_tokens_details": {"cached_tokens": 60}}), cached),
        (json!({"cached_tokens": 60}), cached),
        (json!({"prompt_cache_hit_tokens": 60, "prompt_tokens_details": {"cached_tokens": 60}}), cached),
        (json!({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10}}), written),
        (json!({"cache_read_input_tokens": 60, "cache_creation_input_tokens": 10}), written),
        (json!({"cache_read_input_tokens": 500}), Usage { input: 100, cache_read: 500, ..cached }),
        (json!({"cached_tokens": 60, "total_tokens": 120}), Usage { output: 20, ..cached }),
    ] {
        usage["prompt_tokens"] = 100.into();
        usage["completion_tokens"] = 7.into();
        let apart = json!({"choices": [{"delta": {"content": ""}}], "usage": usage});
        for chunk in [apart, json!({"choices": [{"usage": usage}]})] {
            let zeros = event(json!({"choices": [], "usage": {"prompt_tokens": 0}}));
            let rest = event(chunk) + &zeros + DONE;
            let script = vec![sse_head(), part(&(say("a") + &finish("stop"))), part(&rest), part("")];
            assert_eq!(Answer::to(script).await.done().usage, Some(expected), "{usage}");
        }
    }
}

#[tokio::test]
async fn unreadable_usage_does_not_cost_the_answer() {
    let answer = Answer::to(sse(&(event(json!({"usage": {"prompt_tokens": "many"}})) + &hello()))).await;
    assert_eq!(answer.done(), Completion { finish: Finish::Stop, usage: None });
}

#[tokio::test]
async fn an_unfinished_or_garbled_answer_is_transient_and_keeps_its_text() {
    for script in [
        sse(&say("a")),
        sse(&(say("a") + "data: {\"choi")),
        sse(&(say("a") + "data: rubbish\n\n" + &hello())),
        vec![sse_head(), part(&say("a")), Step::Close],
    ] {
        let answer = Answer::to(script).await;
        assert_eq!((&*answer.text, answer.error().kind), ("a", ErrorKind::Connection));
    }
}

#[tokio::test]
async fn the_tail_of_a_flood_arrives_though_nothing_follows_it() {
    let flood = say("a").repeat(5_000);
    let provider = Provider::start([vec![sse_head(), part(&flood), part(&say("z")), Step::Hold]]).await;
    let (mut reply, mut text) = (Client::new().stream(&provider.model, ASK).await.unwrap(), String::new());
    while !text.ends_with('z') {
        let Progress::Pieces(pieces) = reply.next().await.unwrap() else { panic!("it ended after {text}") };
        text.extend(
            pieces
                .into_iter()
                .filter_map(|piece| if let Piece::Text(text) = piece { Some(text) } else { None }),
        );
    }
    assert_eq!(text.len(), 5_001);
}

#[tokio::test]
async fn a_cut_after_the_finish_reason_loses_nothing() {
    let answer = Answer::to(vec![sse_head(), part(&(say("a") + &finish("stop"))), Step::Close]).await;
    assert_eq!((&*answer.text, answer.done().finish), ("a", Finish::Stop));
}

#[tokio::test]
async fn an_empty_answer_is_transient_unless_it_has_a_reason() {
    for script in [sse(""), sse(":\n\n"), sse(DONE), sse(&(say("") + &finish("stop"))), response(200, "", "")]
    {
        assert_eq!(Answer::to(script).await.error().kind, ErrorKind::Connection);
    }
    assert_eq!(Answer::to(sse(&finish("content_filter"))).await.done().finish, Finish::Filtered);
}

#[tokio::test]
async fn a_server_that_does_not_stream_is_understood() {
    let call = |id| json!({"id": id, "type": "function", "function": {"name": "f", "arguments": "{}"}});
    let message = json!({"content": "hi", "reasoning_content": "hm", "tool_calls": [call("c1"), call("c2")]});
    let body =
        json!({"choices": [{"message": message}], "usage": {"prompt_tokens": 3, "completion_tokens": 2}});
    let answer =
        Answer::to(response(200, "content-type: application/json\r\n", &format!("\n{body:#}"))).await;
    assert_eq!((&*answer.thinking, &*answer.text, answer.calls.len()), ("hm", "hi", 2));
    let usage = Some(Usage { input: 3, output: 2, ..Usage::default() });
    assert_eq!(answer.done(), Completion { finish: Finish::ToolCalls, usage });
}

#[tokio::test]
async fn a_page_that_is_no_model_is_rejected() {
    for body in ["<!doctype html><title>Sign in</title>", r#"{"status":"ok"}"#, "OK"] {
        let error = Answer::to(response(200, "", body)).await.error();
        assert_eq!(error.kind, ErrorKind::Rejected);
        assert_eq!(error.message, format!("the base URL does not lead to a model API; it answered: {body}"));
    }
}
