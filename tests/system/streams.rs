//! Clients that come late, drop out or stop reading.

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use crate::harness::{
    Audience, Call, EventFollower, Gate, Json, Pages, Reply, Role, Server, Session, Socket, V1, eventually,
    until, within,
};

async fn subscribe_from(session: &Session, cursor: Value) -> Socket {
    let mut socket = Socket::open(&session.api, V1).await;
    let request = json!({"session_ids": [session.id], "cursors": {&session.id: cursor}});
    assert_eq!(socket.request("subscribe", request).await.unwrap()["code"], 0);
    socket
}

#[tokio::test]
async fn a_cursor_gets_exactly_the_events_after_it_or_a_demand_to_resync() {
    let server = Server::start().await;
    let session = server.session().await;
    for _ in 0..5 {
        session.run("hello").await;
    }
    let all = EventFollower::replay(&session).await;
    assert!(all.len() >= 40);

    let mut resumed = subscribe_from(&session, json!({"seq": 10, "epoch": all[0]["epoch"]})).await.take();
    resumed.retain(|frame| frame["seq"].is_u64() && frame["volatile"] != true);
    assert_eq!(resumed, all[10..]);
    for cursor in [json!({"seq": 10, "epoch": "ep_other"}), json!({"seq": all.len() + 1})] {
        let demand = subscribe_from(&session, cursor).await.first("resync_required").await;
        assert_eq!(demand["payload"]["current_seq"], all.len());
    }
}

#[tokio::test]
async fn a_client_that_reconnects_three_times_in_a_turn_sees_what_a_steady_one_does() {
    let server = Server::start().await;
    let gates: [Gate; 3] = Default::default();
    let step =
        |gate| Reply::default().think("𝄞").say("One 🦀").wait(gate).say(" two").call(Call::read("absent"));
    server.model.script("talk", gates.iter().map(step));
    let session = server.session().await;
    let (mut steady, mut flaky) = (Audience::join(&session).await, Audience::join(&session).await);
    session.prompt("talk").await;
    for gate in &gates {
        gate.reached(1).await;
        assert!(flaky.poll().await);
        flaky.disconnect();
        gate.open();
    }
    session.finish().await;

    let pages = Pages::read(&session).await;
    steady.converge(&pages).await;
    flaky.converge(&pages).await;
    assert_eq!((steady.connections(), flaky.connections()), (1, 4));
}

#[tokio::test]
async fn a_snapshot_taken_mid_sentence_joins_the_deltas_by_utf16_offset() {
    let (server, gate) = (Server::start().await, Gate::default());
    server.model.script("talk", [Reply::saying("A 🦀 ").wait(&gate).say("walks.")]);
    let session = server.session().await;
    session.prompt("talk").await;
    let snapshot = eventually("the first words", async || {
        Some(session.get("/snapshot").await)
            .filter(|read| read["in_flight_turn"]["assistant_text"] == "A 🦀 ")
    });
    let snapshot = snapshot.await;
    let socket =
        subscribe_from(&session, json!({"seq": snapshot["as_of_seq"], "epoch": snapshot["epoch"]})).await;

    gate.open();
    let delta = socket.first("assistant.delta").await;
    assert_eq!((delta["offset"].number(), delta["payload"]["delta"].text()), (5, "walks."));
}

#[tokio::test]
async fn a_transcript_cursor_from_before_a_crash_is_not_taken_for_a_current_one() {
    let (server, gate) = (Server::start().await, Gate::default());
    server.model.script("talk", [Reply::saying("Again.").after(Reply::saying("Unsaved").wait(&gate))]);
    let session = server.session().await;
    session.prompt("talk").await;
    until("text to stream", async || session.turns().await[0].answer() == "Unsaved").await;
    let seen = session.transcript().await["seq"].number();

    server.kill(Role::Engine).await;
    session.finish().await;
    let missed = session.get(&format!("/transcript/ops?agent_id=main&since_seq={seen}")).await;
    assert_eq!(missed["complete"], false);
}

#[tokio::test]
async fn a_reader_that_stalls_is_told_to_resync_and_costs_the_others_nothing() {
    const PIECE: usize = 256 << 10;
    const PIECES: usize = 48;
    let server = Server::start().await;
    server
        .model
        .script("flood", [(0..PIECES).fold(Reply::default(), |reply, _| reply.say("x".repeat(PIECE)))]);
    let session = server.session().await;
    let subscribe = json!({"type": "subscribe", "id": "1", "payload": {"session_ids": [session.id]}});
    let mut stalled = Socket::upgrade(&server.api, V1).await.unwrap();
    stalled.send(Message::text(subscribe.to_string())).await.unwrap();
    while !stalled.next().await.unwrap().unwrap().to_text().unwrap().contains(r#""ack""#) {}
    let mut reader = subscribe_from(&session, json!({"seq": 0})).await;

    session.prompt("flood").await;
    reader.first("turn.ended").await;
    let deltas = reader.take().into_iter().filter(|frame| frame["type"] == "assistant.delta");
    assert_eq!(deltas.map(|frame| frame["payload"]["delta"].text().len()).sum::<usize>(), PIECE * PIECES);

    let gateway_gave_up =
        async || server.api.get("/api/v1/connections").await["connections"].list().len() == 1;
    until("the stalled reader to be dropped", gateway_gave_up).await;
    let mut last = Value::Null;
    while let Some(Ok(Message::Text(text))) = within("the rest", stalled.next()).await {
        last = serde_json::from_str(&text).unwrap();
        assert_ne!(last["type"], "turn.ended", "the backlog was kept");
    }
    assert_eq!(last["type"], "resync_required");
    assert!(reader.is_open());
}
