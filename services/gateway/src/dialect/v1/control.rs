//! The frames of v1 that are not events: what a client asks, and what the server says of the connection.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{dialect::transcript::Grade, model::Time};

/// Enough of a client's frame to answer it, whatever its payload holds.
#[derive(Deserialize, ToSchema)]
#[schema(as = v1::RequestHead)]
pub(crate) struct Head {
    #[serde(rename = "type")]
    pub name: String,
    /// Comes back in the ack. Only `pong` may leave it out.
    pub id: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(tag = "type", content = "payload", rename_all = "snake_case")]
#[schema(as = v1::Request)]
pub(crate) enum Request {
    ClientHello {
        /// Checked if it is given.
        token: Option<String>,
        #[serde(default)]
        subscriptions: Vec<String>,
        #[serde(default)]
        cursors: BTreeMap<String, Cursor>,
        #[serde(default)]
        agent_filter: BTreeMap<String, BTreeSet<String>>,
    },
    Subscribe(Subscribe),
    SubscribeV2 {
        session_id: String,
        transcript: BTreeMap<String, Grade>,
        #[serde(default)]
        transcript_since: BTreeMap<String, u64>,
    },
    UnsubscribeV2 {
        session_id: String,
        agent_ids: Option<BTreeSet<String>>,
    },
    Unsubscribe {
        session_ids: Vec<String>,
    },
    Abort {
        session_id: String,
        prompt_id: String,
    },
    TerminalAttach {
        session_id: String,
        terminal_id: String,
        /// The last output that the client has.
        #[serde(default)]
        since_seq: u64,
    },
    TerminalDetach {
        session_id: String,
        terminal_id: String,
    },
    TerminalInput {
        session_id: String,
        terminal_id: String,
        data: String,
    },
    TerminalResize {
        session_id: String,
        terminal_id: String,
        cols: u32,
        rows: u32,
    },
    TerminalClose {
        session_id: String,
        terminal_id: String,
    },
    Pong {},
}

/// The maps are keyed by session id.
#[derive(Deserialize, ToSchema)]
#[schema(as = v1::Subscribe)]
pub(crate) struct Subscribe {
    pub session_ids: Vec<String>,
    #[serde(default)]
    pub cursors: BTreeMap<String, Cursor>,
    #[serde(default)]
    pub agent_filter: BTreeMap<String, BTreeSet<String>>,
}

/// The last durable event that a client has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = v1::Cursor)]
pub(crate) struct Cursor {
    pub seq: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v1::Ack)]
pub(crate) struct Ack<'a> {
    /// Always `ack`.
    #[serde(rename = "type")]
    name: &'static str,
    id: &'a str,
    code: u32,
    msg: &'a str,
    payload: AckPayload<'a>,
}

impl<'a> Ack<'a> {
    pub(crate) fn success(id: &'a str, payload: AckPayload<'a>) -> Self {
        Self { name: "ack", id, code: 0, msg: "success", payload }
    }

    pub(crate) fn refusal(id: &'a str, code: u32, msg: &'a str) -> Self {
        Self::success(id, AckPayload::Refused(NoPayload {})).failed(code, msg)
    }

    /// Keeps the payload, which says what did work.
    pub(crate) fn failed(self, code: u32, msg: &'a str) -> Self {
        Self { code, msg, ..self }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[schema(as = v1::AckPayload)]
pub(crate) enum AckPayload<'a> {
    Subscriptions(&'a Subscriptions),
    Hello {
        accepted_subscriptions: &'a [String],
        /// Unknown sessions too.
        resync_required: Vec<&'a str>,
        cursors: &'a BTreeMap<String, Cursor>,
    },
    Aborted {
        aborted: bool,
        at_seq: u64,
    },
    Attached {
        attached: bool,
        /// How many outputs from the past follow.
        replayed: u32,
    },
    Detached {
        detached: bool,
    },
    Accepted {
        accepted: bool,
    },
    Resized {
        resized: bool,
    },
    Closed {
        closed: bool,
    },
    Refused(NoPayload),
}

#[derive(Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = v1::NoPayload)]
pub(crate) struct NoPayload {}

#[derive(Debug, Default, Serialize, ToSchema)]
#[schema(as = v1::Subscriptions)]
pub(crate) struct Subscriptions {
    pub accepted: Vec<String>,
    pub not_found: Vec<String>,
    pub resync_required: Vec<String>,
    /// Where each accepted session stood as the subscription took effect.
    pub cursors: BTreeMap<String, Cursor>,
}

impl Subscriptions {
    pub(crate) fn as_hello(&self) -> AckPayload<'_> {
        let lost = self.resync_required.iter().chain(&self.not_found);
        AckPayload::Hello {
            accepted_subscriptions: &self.accepted,
            resync_required: lost.map(String::as_str).collect(),
            cursors: &self.cursors,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = v1::Control)]
pub(crate) struct Control<'a> {
    #[serde(flatten)]
    signal: Signal<'a>,
    timestamp: Time,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "type", content = "payload", rename_all = "snake_case")]
#[schema(as = v1::Signal)]
pub(crate) enum Signal<'a> {
    ServerHello {
        ws_connection_id: &'a str,
        protocol_version: u32,
        heartbeat_ms: u64,
        max_event_buffer_size: u64,
        capabilities: Capabilities,
    },
    Ping {
        nonce: String,
    },
    ResyncRequired {
        session_id: &'a str,
        reason: ResyncReason,
        current_seq: u64,
        epoch: &'a str,
    },
    TerminalOutput {
        session_id: &'a str,
        terminal_id: &'a str,
        /// Counts from 1. A reader that falls behind sees a gap.
        seq: u64,
        data: &'a str,
    },
    TerminalExit {
        session_id: &'a str,
        terminal_id: &'a str,
        /// Null if the shell was killed.
        exit_code: Option<i32>,
    },
    Error {
        code: u32,
        msg: &'a str,
        fatal: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        request_id: Option<&'a str>,
    },
}

impl<'a> Signal<'a> {
    pub(crate) fn hello(ws_connection_id: &'a str, heartbeat_ms: u64) -> Self {
        Self::ServerHello {
            ws_connection_id,
            protocol_version: 2,
            heartbeat_ms,
            max_event_buffer_size: myelin_proto::MAX_REPLAY,
            capabilities: Capabilities { event_batching: false, compression: false },
        }
    }

    pub(crate) fn at(self, timestamp: Time) -> Control<'a> {
        Control { signal: self, timestamp }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = v1::Capabilities)]
pub(crate) struct Capabilities {
    event_batching: bool,
    compression: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ResyncReason {
    BufferOverflow,
    SessionRecreated,
    EpochChanged,
}
