//! A measurement, not a check: what the relay adds to a token's way from the model to a client.

use std::time::{Duration, Instant};

use futures_util::{SinkExt, StreamExt};
use reqwest::Upgraded;
use serde_json::json;
use tokio::time::sleep;
use tokio_tungstenite::{WebSocketStream, tungstenite::Message};

use super::Relay;
use crate::harness::{Api, Gate, Reply, Server, Socket, V1, within};

const TOKENS: usize = 1000;
/// Long enough for every process to go back to sleep, as it does between a real model's tokens.
const PAUSE: Duration = Duration::from_millis(2);

/// A turn that gives one token each time that it is let, and a client that follows it.
struct Path {
    gates: Vec<Gate>,
    socket: WebSocketStream<Upgraded>,
    delays: Vec<Duration>,
}

impl Path {
    async fn open(server: &Server, api: &Api, prompt: &str) -> Self {
        let gates: Vec<Gate> = (0..TOKENS).map(|_| Gate::default()).collect();
        server
            .model
            .script(prompt, [gates.iter().fold(Reply::default(), |reply, gate| reply.wait(gate).say("a "))]);
        let (session, socket) = (server.session().await, Socket::upgrade(api, V1).await.unwrap());
        let mut path = Self { gates, socket, delays: Vec::new() };
        let subscribe = json!({"type": "subscribe", "id": "1", "payload": {"session_ids": [session.id]}});
        path.socket.send(Message::text(subscribe.to_string())).await.unwrap();
        path.receive(r#""type":"ack""#).await;
        session.prompt(prompt).await;
        path
    }

    async fn receive(&mut self, wanted: &str) {
        loop {
            let frame = within(wanted, self.socket.next()).await.unwrap().unwrap().into_text().unwrap();
            if frame.contains(wanted) {
                return;
            } else if frame.contains(r#""type":"ping""#) {
                self.socket.send(Message::Pong(Default::default())).await.unwrap();
            }
        }
    }

    async fn time_a_token(&mut self) {
        let gate = self.gates[self.delays.len()].clone();
        gate.reached(1).await;
        sleep(PAUSE).await;
        let start = Instant::now();
        gate.open();
        self.receive("assistant.delta").await;
        self.delays.push(start.elapsed());
    }

    fn percentiles_ms(mut self) -> [f64; 3] {
        self.delays.sort();
        [50, 90, 99].map(|percent| self.delays[TOKENS * percent / 100].as_secs_f64() * 1e3)
    }
}

#[tokio::test]
#[ignore = "a measurement, for a quiet machine and a release binary"]
async fn time_tokens_directly_and_through_the_relay() {
    let relay = Relay::start().await;
    let (server, remote) = relay.device(&[]).await;
    let mut direct = Path::open(&server, &server.api, "direct").await;
    let mut relayed = Path::open(&server, &remote, "relayed").await;
    // In turns, so that whatever else the machine does falls on both alike.
    for _ in 0..TOKENS {
        direct.time_a_token().await;
        relayed.time_a_token().await;
    }
    let (direct, relayed) = (direct.percentiles_ms(), relayed.percentiles_ms());
    let added = [0, 1, 2].map(|at| relayed[at] - direct[at]);
    println!("ms       median     p90     p99");
    for (name, [median, p90, p99]) in [("direct", direct), ("relayed", relayed), ("added", added)] {
        println!("{name:7} {median:7.3} {p90:7.3} {p99:7.3}");
    }
}
