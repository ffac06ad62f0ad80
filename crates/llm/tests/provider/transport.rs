//! Connections, deadlines, redirects and size limits.

use std::time::Duration;

use myelin_llm::{Client, ErrorKind, Finish, Piece, Progress};
use serde_json::json;
use tokio::net::TcpSocket;
use tokio::time::timeout;

use crate::support::*;

#[tokio::test]
async fn silence_ends_the_call_and_closes_the_connection() {
    let thought = part(&delta(json!({"reasoning": "hm"})));
    for script in [vec![Step::Hold], vec![sse_head(), thought, Step::Hold]] {
        let mut provider = Provider::start([script]).await;
        provider.model.idle_timeout = Duration::from_millis(300);
        let error = provider.ask().await.error();
        assert_eq!(
            (error.kind, &*error.message),
            (ErrorKind::Connection, "the provider sent nothing for 300ms")
        );
        provider.expect_hang_up().await;
    }
}

#[tokio::test]
async fn keep_alive_comments_put_off_the_idle_deadline() {
    let beats = (0..30).flat_map(|_| [Step::Pause(Duration::from_millis(50)), part(":\n\n")]);
    let script = [sse_head()].into_iter().chain(beats).chain([part(&hello()), part("")]);
    let mut provider = Provider::start([script.collect()]).await;
    provider.model.idle_timeout = Duration::from_secs(1);
    assert_eq!(provider.ask().await.done().finish, Finish::Stop);
}

#[tokio::test]
async fn giving_up_on_a_read_loses_nothing_and_does_not_restart_the_deadline() {
    let script = vec![sse_head(), Step::Pause(Duration::from_millis(20)), part(&say("a")), Step::Hold];
    let mut provider = Provider::start([script]).await;
    provider.model.idle_timeout = Duration::from_millis(500);
    let mut reply = Client::new().stream(&provider.model, ASK).await.unwrap();
    let mut results = Vec::new();
    while results.len() < 2 {
        results.extend(timeout(Duration::from_millis(1), reply.next()).await);
    }
    assert_eq!(results[0], Ok(Progress::Pieces(vec![Piece::Text("a".into())])));
    assert_eq!(results[1].as_ref().unwrap_err().kind, ErrorKind::Connection);
}

#[tokio::test]
async fn dropping_the_reply_hangs_up() {
    let provider = Provider::start([vec![sse_head(), part(&say("a")), Step::Hold]]).await;
    let model = provider.model.clone();
    let call = tokio::spawn(async move { Client::new().stream(&model, ASK).await?.next().await });
    call.await.unwrap().unwrap();
    provider.expect_hang_up().await;
}

#[tokio::test]
async fn the_connection_is_reused() {
    let script = || vec![sse_head(), part(&hello()), part("\n"), part("")];
    let provider = Provider::start([script(), response(429, "", "slow"), script()]).await;
    let client = Client::new();
    for text in ["hello", "", "hello"] {
        assert_eq!(Answer::read(client.clone().stream(&provider.model, ASK).await).await.text, text);
    }
    assert_eq!(provider.seen().iter().map(|seen| seen.connection).collect::<Vec<_>>(), [0, 0, 0]);
}

#[tokio::test]
async fn a_body_left_open_after_the_answer_is_not_waited_for() {
    let closed = Provider::start([vec![sse_head(), part(&hello()), Step::Hold]]).await;
    let answer = timeout(Duration::from_secs(30), closed.ask()).await.unwrap();
    assert_eq!(answer.done().finish, Finish::Stop);

    let mut finished =
        Provider::start([vec![sse_head(), part(&(say("a") + &finish("stop"))), Step::Hold]]).await;
    finished.model.idle_timeout = Duration::from_millis(500);
    assert_eq!(finished.ask().await.done().finish, Finish::Stop);
}

#[tokio::test]
async fn a_refused_connection_names_the_origin_alone() {
    // Bound but not listening, so that the port stays ours.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let mut provider = Provider::start([]).await;
    provider.model.base_url = format!("http://user:hunter2@{address}/v1");
    let error = provider.ask().await.error();
    assert_eq!(error.kind, ErrorKind::Connection);
    assert!(
        error.message.starts_with(&format!("no answer from http://{address}: Connection refused")),
        "{error}"
    );
}

#[tokio::test]
async fn redirects_are_followed_only_within_the_origin() {
    let redirect = |status, target: &str| response(status, &format!("location: {target}\r\n"), "");
    let mut provider = Provider::start([redirect(307, "/v2"), sse(&hello())]).await;
    provider.model.api_key = Some("sk-1".into());
    assert_eq!(provider.ask().await.text, "hello");
    let head = &provider.seen()[1].head;
    assert!(head.starts_with("POST /v2 ") && head.contains("Bearer sk-1"), "{head}");

    let other = Provider::start([sse(&hello())]).await;
    let error = Answer::to(redirect(307, &other.model.base_url)).await.error();
    assert_eq!((error.kind, error.status), (ErrorKind::Rejected, Some(307)));
    assert!(error.message.contains(&other.model.base_url), "{error}");
    assert!(other.seen().is_empty());

    assert_eq!(Answer::to(redirect(302, "/login")).await.error().status, Some(302));
    let endless = Provider::start((0..6).map(|_| redirect(308, "/again"))).await;
    assert_eq!(endless.ask().await.error().status, Some(308));
}

#[tokio::test]
async fn an_oversized_event_or_reply_is_rejected() {
    let mebibyte = "x".repeat(1 << 20);
    for (piece, count, message) in [
        (mebibyte.clone(), 17, "an event in the reply is larger than 16 MiB"),
        (format!("data: {mebibyte}\n"), 17, "an event in the reply is larger than 16 MiB"),
        (say(&mebibyte), 66, "the reply is larger than 64 MiB"),
        (format!(": {mebibyte}\n"), 257, "the reply's stream is longer than 256 MiB"),
    ] {
        let flood = (0..count).map(|_| part(&piece));
        let script = [sse_head(), part(&say("a"))].into_iter().chain(flood).chain([Step::Hold]);
        let error = Answer::to(script.collect()).await.error();
        assert_eq!((error.kind, &*error.message), (ErrorKind::Rejected, message));
    }
}
