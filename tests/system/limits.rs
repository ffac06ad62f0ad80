//! Past each stated limit comes a clear refusal, and the server goes on serving.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::harness::{Call, Envelope, Json, Reply, Server, Session, Socket, V1, V3, assert_contains};

#[tokio::test]
async fn a_full_queue_refuses_a_prompt_until_there_is_room() {
    let server = Server::start().await;
    server.model.script("wait", [Reply::calling(Call::question())]);
    let session = server.session().await;
    session.prompt("wait").await;
    let queued = join_all((0..256).map(|_| session.prompt("later"))).await;

    assert_contains(session.attempt_prompt("one too many").await.refusal(40001), "256");
    session.post(&format!("/prompts/{}:abort", queued[0]), json!({})).await;
    session.prompt("fits again").await;
    assert_eq!(session.get("/prompts").await["queued"].list().len(), 256);
}

#[tokio::test]
async fn a_refusal_that_quotes_a_long_input_keeps_its_code() {
    let server = Server::start().await;
    let session = server.session().await;
    let long = "界".repeat(20_000);
    let settings = json!({"agent_config": {"model": long}});
    assert!(session.attempt("/profile", settings).await.refusal(40113).len() < 2000);
    server.api.attempt("/api/v1/sessions", json!({"workspace_id": long})).await.refusal(40410);
}

#[tokio::test]
async fn bad_bodies_are_refused_by_name_and_store_nothing() {
    let server = Server::start().await;
    let session = server.session().await;
    let before = session.get("").await;
    let send = async |body: String| {
        Envelope::of(server.api.request(Method::POST, &session.path("/prompts")).await.body(body)).await
    };

    send("{\"content\": [".into()).await.refusal(40002);
    assert_contains(send(format!("{{\"a\": {}", "[".repeat(10_000))).await.refusal(40001), "nested");
    let wrong =
        send(json!({"content": [{"type": "text", "text": "hi"}], "permission_mode": 7}).to_string()).await;
    assert_eq!(wrong.body["details"].column("path"), ["permission_mode"]);
    // The refusal must come from the declared length, without waiting for a body that is never sent.
    let request = server.api.request(Method::POST, &session.path("/prompts")).await;
    let silent = reqwest::Body::wrap_stream(futures_util::stream::pending::<std::io::Result<String>>());
    assert_contains(
        Envelope::of(request.header("content-length", 17 << 20).body(silent)).await.refusal(41301),
        "16 MiB",
    );
    assert_eq!(session.get("").await, before);
}

#[tokio::test]
async fn a_prompt_id_runs_once_also_across_a_restart() {
    let mut server = Server::start().await;
    let session = server.session().await;
    let mut body = Session::prompt_body("once");
    body["prompt_id"] = "mine".into();
    let attempts = join_all((0..8).map(|_| session.attempt("/prompts", body.clone()))).await;
    assert_eq!(attempts.iter().filter(|reply| reply.code() == 0).count(), 1);
    session.finish().await;

    server.restart().await;
    session.attempt("/prompts", body).await.refusal(40927);
    assert_eq!(server.model.requests("once").len(), 1);
}

#[tokio::test]
async fn a_bad_frame_gets_an_error_and_only_an_oversized_one_closes_the_socket() {
    let server = Server::start().await;
    for path in [V1, V3] {
        let mut socket = Socket::open(&server.api, path).await;
        socket.send("not json").await;
        assert_contains(&socket.first("error").await.to_string(), "40002");
        let request = json!({"session_id": "any", "session_ids": []});
        assert_eq!(socket.request("unsubscribe", request).await.unwrap()["code"], 0);

        socket.send(" ".repeat(2 << 20)).await;
        socket.closed().await;
    }
}

#[tokio::test]
async fn one_connection_subscribes_to_at_most_256_sessions() {
    let server = Server::start().await;
    let sessions = join_all((0..257).map(|_| server.session())).await;
    let mut socket = Socket::open(&server.api, V3).await;
    let mut request = async |kind, session: &Session| {
        socket.request(kind, json!({"session_id": session.id})).await.unwrap()
    };
    for session in &sessions[..256] {
        assert_eq!(request("subscribe", session).await["code"], 0);
    }
    assert_contains(request("subscribe", &sessions[256]).await["msg"].text(), "at most 256");
    request("unsubscribe", &sessions[0]).await;
    assert_eq!(request("subscribe", &sessions[256]).await["code"], 0);
}
