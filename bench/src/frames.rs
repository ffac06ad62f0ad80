//! The three WebSocket dialects, read only as far as a measurement needs.

use std::borrow::Cow;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

const MAIN_AGENT: &str = "main";

#[derive(Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Dialect {
    V1,
    Transcript,
    V3,
}

/// Turns and text are the main agent's.
#[derive(Debug, PartialEq)]
pub(crate) enum Event<'a> {
    /// With its answer.
    Ping(String),
    Subscribed,
    SessionCreated,
    TurnStarted,
    Text(Cow<'a, str>),
    TurnEnded,
}

impl Dialect {
    pub(crate) const ALL: [Self; 3] = [Self::V1, Self::Transcript, Self::V3];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::V1 => "v1",
            Self::Transcript => "transcript",
            Self::V3 => "v3",
        }
    }

    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::V1 | Self::Transcript => "/api/v1/ws",
            Self::V3 => "/api/v3/ws",
        }
    }

    pub(crate) fn subscription(self, session_id: &str) -> Value {
        match self {
            Self::V1 => json!({"type": "subscribe", "id": "1", "payload": {"session_ids": [session_id]}}),
            Self::Transcript => {
                let payload = json!({"session_id": session_id, "transcript": {"*": "delta"}});
                json!({"type": "subscribe_v2", "id": "1", "payload": payload})
            }
            Self::V3 => json!({"type": "subscribe", "id": 1, "session_id": session_id}),
        }
    }
}

/// The fields of any dialect's frames. v1 has most of them in `payload`, and v3 has no payload.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Frame<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
    code: i64,
    agent_id: &'a str,
    status: &'a str,
    subtype: &'a str,
    /// A list in v3's `user`.
    #[serde(borrow)]
    text: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload<'a> {
    #[serde(alias = "agentId")]
    agent_id: &'a str,
    #[serde(borrow)]
    delta: Cow<'a, str>,
    ops: Vec<Op<'a>>,
    not_found: Vec<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Op<'a> {
    op: &'a str,
    #[serde(borrow)]
    text: Cow<'a, str>,
    turn: Option<Turn<'a>>,
}

#[derive(Deserialize)]
struct Turn<'a> {
    state: &'a str,
}

/// Fails on a frame by which the server refuses something or gives up on the reader.
pub(crate) fn read(text: &str) -> Result<Vec<Event<'_>>> {
    let frame: Frame =
        serde_json::from_str(text).or_else(|_| bail!("a frame is not understood: {text:.300}"))?;
    let payload = || frame.payload.map(|json| serde_json::from_str::<Payload>(json.get())).transpose();
    Ok(match frame.r#type {
        "ping" => vec![Event::Ping(json!({"type": "pong", "payload": frame.payload}).to_string())],
        "ack" => {
            let is_found = payload()?.is_none_or(|payload| payload.not_found.is_empty());
            ensure!(frame.code == 0 && is_found, "the subscription was refused: {text}");
            vec![Event::Subscribed]
        }
        "error" | "resync_required" => bail!("the server sent {text}"),
        "event.session.created" => vec![Event::SessionCreated],
        "session" if frame.subtype == "created" => vec![Event::SessionCreated],
        kind @ ("turn.started" | "assistant.delta" | "turn.ended" | "transcript.ops" | "turn") => {
            match payload()? {
                Some(payload) if payload.agent_id == MAIN_AGENT => v1_events(kind, payload),
                None if frame.agent_id == MAIN_AGENT => match frame.text {
                    Some(text) => vec![Event::Text(serde_json::from_str(text.get())?)],
                    None => vec![turn_event(frame.status)],
                },
                _ => Vec::new(),
            }
        }
        _ => Vec::new(),
    })
}

fn v1_events<'a>(kind: &str, payload: Payload<'a>) -> Vec<Event<'a>> {
    let of_op = |op: Op<'a>| match op.turn {
        Some(turn) => Some(turn_event(turn.state)),
        None => (op.op == "append").then_some(Event::Text(op.text)),
    };
    match kind {
        "turn.started" => vec![Event::TurnStarted],
        "assistant.delta" => vec![Event::Text(payload.delta)],
        "turn.ended" => vec![Event::TurnEnded],
        _ => payload.ops.into_iter().filter_map(of_op).collect(),
    }
}

fn turn_event(state: &str) -> Event<'static> {
    if matches!(state, "queued" | "running") { Event::TurnStarted } else { Event::TurnEnded }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_dialect_gives_the_text_of_the_main_agent_alone() {
        for (agent, expected) in [("main", vec![Event::Text("a\n".into())]), ("agent-0", vec![])] {
            let ops = json!([{"op": "meta.merge"}, {"op": "append", "text": "a\n"}]);
            for frame in [
                json!({"type": "assistant.delta", "payload": {"agentId": agent, "delta": "a\n"}}),
                json!({"type": "transcript.ops", "payload": {"agent_id": agent, "ops": ops}}),
                json!({"type": "assistant.delta", "agent_id": agent, "text": "a\n"}),
            ] {
                assert_eq!(read(&frame.to_string()).unwrap(), expected, "{frame}");
            }
        }
    }

    #[test]
    fn a_refusal_fails_the_run() {
        assert_eq!(read(r#"{"type": "ack", "id": 1, "code": 0}"#).unwrap(), [Event::Subscribed]);
        assert!(read(r#"{"type": "ack", "id": 1, "code": 40401}"#).is_err());
        assert!(read(r#"{"type": "ack", "code": 0, "payload": {"not_found": ["s"]}}"#).is_err());
        assert!(read(r#"{"type": "resync_required", "payload": {}}"#).is_err());
    }
}
