//! What a tunnel carries.

use std::{fs, time::Duration};

use futures_util::SinkExt;
use reqwest::{Method, Response, Url};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tokio_tungstenite::tungstenite::Message;

use super::{Relay, get, link, until_status};
use crate::harness::{
    Audience, Call, Envelope, Gate, Json, Pages, Reply, Role, Session, Socket, V1, V3, assert_contains,
    eventually, process::peak_memory_mib, until, within,
};

async fn subscribe(session: &Session) -> (Socket, Socket) {
    let (mut v1, mut v3) = (Socket::open(&session.api, V1).await, Socket::open(&session.api, V3).await);
    v1.request("subscribe", json!({"session_ids": [session.id]})).await.unwrap();
    v3.request("subscribe", json!({"session_id": session.id})).await.unwrap();
    (v1, v3)
}

#[tokio::test]
async fn a_turn_with_an_approval_streams_through_the_relay_in_every_dialect() {
    let (relay, gate) = (Relay::start().await, Gate::default());
    let (server, remote) = relay.device(&[]).await;
    let first = Reply::saying("One 🦀").wait(&gate).say(" moment.").call(Call::bash("echo done > proof"));
    server.model.script("work", [first, Reply::saying(" Done.")]);
    let local = server.session().await;
    let session = remote.session(&local.id);
    let (mut audience, (v1, v3)) = (Audience::join(&session).await, subscribe(&session).await);

    session.prompt("work").await;
    // The model is held, so these words were not kept back until its reply was whole.
    assert_eq!(v1.first("assistant.delta").await["payload"]["delta"], "One 🦀");
    v3.find(|frame| frame["text"] == "One 🦀").await.unwrap();
    gate.open();
    let approval = session.approval().await;
    for socket in [&v1, &v3] {
        socket.find(|frame| frame.to_string().contains(&approval)).await.unwrap();
    }
    session.approve(&approval).await.data();

    assert_eq!(session.finish().await.answer(), "One 🦀 moment. Done.");
    assert_eq!(server.read("proof"), "done\n");
    assert_eq!(local.transcript().await["interactions"].column("resolvedBy"), ["remote-control"]);
    audience.converge(&Pages::read(&local).await).await;
    assert_eq!(audience.connections(), 1);
}

#[tokio::test]
async fn clients_resume_with_no_gap_when_the_relay_restarts_in_mid_turn() {
    let (mut relay, gates) = (Relay::start().await, <[Gate; 2]>::default());
    let (server, remote) = relay.device(&[]).await;
    let before = Reply::saying("Before,").wait(&gates[0]).say(" during,").call(Call::read("absent"));
    server.model.script("talk", [before, Reply::default().wait(&gates[1]).say(" after.")]);
    let (local, first_link) = (server.session().await, link(&server).await);
    let session = remote.session(&local.id);
    let mut audience = Audience::join(&session).await;
    session.prompt("talk").await;
    until("the first words", async || {
        audience.poll().await && audience.events.steps.first().is_some_and(|step| step.answer == "Before,")
    })
    .await;

    relay.kill().await;
    gates[0].open();
    gates[1].reached(1).await;
    until("the loss to show", async || server.api.get(super::SWITCH).await["state"] == "starting").await;
    relay.start_again().await;
    assert_eq!(link(&server).await, first_link);
    until("the clients to resume", async || audience.poll().await && audience.connections() == 2).await;
    gates[1].open();

    assert_eq!(session.finish().await.answer(), "Before, during, after.");
    audience.converge(&Pages::read(&local).await).await;
}

/// Reads to the end, and returns how many bytes followed the repeating `pattern`.
async fn drain(mut download: Response, pattern: &[u8], mut halfway: Option<&Gate>) -> usize {
    let (mut length, twice) = (0, pattern.repeat(2));
    while let Some(chunk) = download.chunk().await.unwrap() {
        for piece in chunk.chunks(pattern.len()) {
            assert!(twice[length % pattern.len()..].starts_with(piece), "at byte {length}");
            length += piece.len();
        }
        halfway.take_if(|_| length > 50 << 20).inspect(|gate| gate.open());
    }
    length
}

#[tokio::test]
async fn large_downloads_take_no_memory_and_hold_up_no_stream() {
    const STALLED: usize = 8;
    let (relay, halfway) = (Relay::start().await, Gate::default());
    let (server, remote) = relay.device(&[]).await;
    server.model.script("talk", [Reply::saying("Stalled,").wait(&halfway).say(" flowing.")]);
    let pattern: Vec<u8> = (0..=250).cycle().take(251 << 12).collect();
    fs::write(server.project.join("large"), pattern.repeat(102)).unwrap();
    let session = remote.session(&server.session().await.id);
    let (v1, _) = subscribe(&session).await;
    let processes = [relay.pid(), server.pid(Role::Gateway).await];
    let before = processes.map(peak_memory_mib);
    let start = async || remote.request(Method::GET, &session.path("/fs/large:download")).await.send().await;

    let download = start().await.unwrap();
    let (length, ()) = tokio::join!(drain(download, &pattern, Some(&halfway)), async {
        session.prompt("talk").await;
        v1.first("turn.ended").await;
    });
    assert!(length == pattern.len() * 102 && length > 100_000_000, "{length}");
    for (pid, before) in processes.into_iter().zip(before) {
        assert!(peak_memory_mib(pid) < before + 40, "from {before} MiB to {}", peak_memory_mib(pid));
    }

    // Nobody reads these, so each fills every buffer on its way.
    let mut stalled = Vec::new();
    for _ in 0..STALLED {
        stalled.push(start().await.unwrap());
    }
    for round in 1..=3 {
        server.model.script(&format!("round {round}"), [Reply::saying(format!("Answer {round}."))]);
        session.run(&format!("round {round}")).await;
        v1.find(|frame| frame["payload"]["delta"] == format!("Answer {round}.")).await.unwrap();
    }
    assert!(peak_memory_mib(processes[0]) < before[0] + 40);
}

#[tokio::test]
async fn clients_that_die_blocked_in_both_directions_give_their_streams_back() {
    const STREAMS: usize = 256;
    const BLOCKED_AFTER: Duration = Duration::from_secs(2);
    let relay = Relay::start().await;
    let (server, remote) = relay.device(&[]).await;
    // Each ack repeats its request's id. None is read, so in the end the gateway stops reading too.
    let request = json!({"type": "subscribe", "id": "x".repeat(30_000), "payload": {"session_ids": []}});
    let (request, mut deaf) =
        (Message::text(request.to_string()), Socket::upgrade(&remote, V1).await.unwrap());
    while let Ok(Ok(())) = timeout(BLOCKED_AFTER, deaf.send(request.clone())).await {}
    drop(deaf);

    // A download, with a request body that the gateway never reads.
    fs::write(server.project.join("large"), vec![0; 20 << 20]).unwrap();
    let url = remote.url().await + &server.session().await.path("/fs/large:download");
    let (url, token) = (Url::parse(&url).unwrap(), server.create_token("deaf", "operator").await);
    let head = format!(
        "GET {} HTTP/1.1\r\nhost: relay\r\nauthorization: Bearer {token}\r\ncontent-length: 9999999999\r\n\r\n",
        url.path()
    );
    let (mut deaf, mut status) = (TcpStream::connect(url.authority()).await.unwrap(), [0; 12]);
    deaf.write_all(head.as_bytes()).await.unwrap();
    within("the download to start", deaf.read_exact(&mut status)).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    while let Ok(Ok(())) = timeout(BLOCKED_AFTER, deaf.write_all(&[0; 8192])).await {}
    drop(deaf);

    let mut sockets = Vec::new();
    for _ in 0..STREAMS {
        sockets.push(eventually("a free stream", async || Socket::try_open(&remote, V3).await.ok()).await);
    }
    get(&remote, "/api/v1/meta").await.refusal(42901);
}

#[tokio::test]
async fn uploads_pages_and_odd_requests_arrive_as_they_would_directly() {
    let relay = Relay::start().await;
    let (_server, remote) = relay.device(&["--base-path=/agent"]).await;
    let (address, text) = (remote.url().await, "upload ".repeat(300_000));
    let form = format!(
        "--cut\r\ncontent-disposition: form-data; name=\"file\"; filename=\"a.txt\"\r\n\r\n{text}\r\n--cut--\r\n"
    );
    let upload = remote.request(Method::POST, "/api/v1/files").await.body(form);
    let uploaded =
        Envelope::of(upload.header("content-type", "multipart/form-data; boundary=cut")).await.data();
    let path = format!("/api/v1/files/{}", uploaded["id"].text());
    assert!(get(&remote, &path).await.body == text);
    let head = remote.request(Method::HEAD, &path).await.send().await.unwrap();
    assert_eq!(head.headers()["content-length"], text.len().to_string());

    let page = remote.with_token(None).request(Method::GET, "").await.send().await.unwrap();
    assert_eq!(page.url().as_str(), format!("{address}/"));
    assert_contains(page.headers()["content-type"].to_str().unwrap(), "text/html");
    let schema = get(&remote, "/openapi.json").await.body;
    assert_eq!(relay.url.clone() + schema["servers"][0]["url"].text(), address);

    assert_eq!(Socket::try_open(&remote, "/api/v1/meta").await.err().flatten().unwrap(), 400);
    let wordy = remote.request(Method::GET, "/api/v1/meta").await.header("cookie", "x".repeat(200_000));
    assert_eq!(Envelope::of(wordy).await.status, 431);
    let refused = remote.with_token(None).request(Method::POST, "/api/v1/files").await.body(text.repeat(4));
    Envelope::of(refused).await.refusal(40101);
    until_status(&remote, 200).await;
}
