//! What providers want back, what they refuse, and moving between them.

use std::sync::Arc;

use axum::{Router, extract::State, http::header::CONTENT_TYPE, response::IntoResponse, routing::post};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::server_with;
use crate::harness::{Call, Json, Reply, Server, Session, assert_contains};

#[tokio::test]
async fn a_calls_signature_returns_unchanged_after_a_restart() {
    let mut server = Server::start().await;
    server.model.script("look", [Reply::calling(Call::read("absent").signed("c2ln|bmVk"))]);
    let session = server.session().await;
    session.run("look").await;
    server.restart().await;
    session.run("next").await;

    for request in ["look", "next"].map(|prompt| server.model.last_request(prompt)) {
        let call = &request.messages("assistant")[0]["tool_calls"][0];
        assert_eq!(call["extra_content"]["google"]["thought_signature"], "c2ln|bmVk");
    }
}

#[tokio::test]
async fn refused_input_is_left_out_only_once_that_is_what_gets_an_answer() {
    let mut server = Server::start().await;
    server.write("notes", "indigestible");
    server.model.script("the task", [Reply::refusing(400, "your credit is too low")]);
    server.model.script("read", [Reply::calling(Call::read("notes")), Reply::refusing(400, "bad result")]);
    server.model.script("next", [Reply::saying("Fine.").after(Reply::refusing(403, "flagged"))]);
    let session = server.session().await;
    for (prompt, state) in
        [("the task", "failed"), ("try again", "completed"), ("read", "failed"), ("next", "completed")]
    {
        assert_eq!(session.run(prompt).await.state(), state);
    }
    server.restart().await;
    session.run("later").await;

    assert!(server.model.requests("next")[0].holds("indigestible"));
    for request in ["next", "later"].map(|prompt| server.model.last_request(prompt)) {
        assert!(request.holds("the task") && !request.holds("indigestible"));
    }
    assert_contains(session.turns().await[2].tool_outputs()[0], "indigestible");
}

type Requests = Arc<Mutex<Vec<Value>>>;

/// Answers as Anthropic's API does: signed thinking, and then a call if this is the first request.
async fn messages(
    State(requests): State<Requests>,
    axum::Json(body): axum::Json<Value>,
) -> impl IntoResponse {
    let mut requests = requests.lock();
    requests.push(body);
    let (block, delta, stop_reason) = if requests.len() == 1 {
        let call = json!({"type": "tool_use", "id": "toolu_1", "name": "Read", "input": {}});
        (call, json!({"type": "input_json_delta", "partial_json": r#"{"path":"absent"}"#}), "tool_use")
    } else {
        (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": "Seen."}), "end_turn")
    };
    let events = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 20}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Hm 🦀"}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "SEAL"}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "content_block_start", "index": 1, "content_block": block}),
        json!({"type": "content_block_delta", "index": 1, "delta": delta}),
        json!({"type": "content_block_stop", "index": 1}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 5}}),
        json!({"type": "message_stop"}),
    ];
    let stream = events.map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].text())).concat();
    ([(CONTENT_TYPE, "text/event-stream")], stream)
}

async fn run_on(session: &Session, model: &str, prompt: &str) {
    let mut body = Session::prompt_body(prompt);
    body["model"] = model.into();
    session.post("/prompts", body).await;
    assert_eq!(session.finish().await.state(), "completed");
}

#[tokio::test]
async fn signed_thinking_goes_back_only_to_its_own_api_and_survives_a_restart() {
    let (listener, requests) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Requests::default());
    let address = listener.local_addr().unwrap();
    let routes = Router::new().route("/v1/messages", post(messages)).with_state(requests.clone());
    let _serving = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()));
    let mut server = server_with(&format!(
        "[providers.other]\ntype = 'anthropic'\nbase_url = 'http://{address}'\napi_key = 'unused'\n\
         [models.other]\nprovider = 'other'\nmodel = 'claude-sonnet-4-5'\n"
    ))
    .await;
    server.model.script("second", [Reply::default().think("Unsigned").say("From chat.")]);
    let session = server.session().await;
    run_on(&session, "other", "first").await;
    run_on(&session, "scripted", "second").await;
    server.restart().await;
    run_on(&session, "other", "third").await;

    let chat = server.model.last_request("second");
    assert!(chat.holds("Seen.") && !chat.holds("SEAL"));
    let last = requests.lock().pop().unwrap();
    let blocks = last["messages"].list().iter().filter_map(|message| message["content"].as_array()).flatten();
    let thoughts: Vec<_> = blocks.filter(|block| block["type"] == "thinking").collect();
    assert_eq!(thoughts, [&json!({"type": "thinking", "thinking": "Hm 🦀", "signature": "SEAL"}); 2]);
    assert!(last.to_string().contains("From chat."));
}
