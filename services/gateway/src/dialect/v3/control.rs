//! The frames of v3 that concern the connection itself.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Deserialize, ToSchema)]
#[schema(as = v3::Request)]
pub(crate) struct Request {
    #[serde(rename = "type")]
    pub action: Action,
    pub id: i64,
    pub session_id: String,
    /// Keeps only these agents' messages. Absent means all, and empty means none.
    pub agent_ids: Option<BTreeSet<String>>,
    /// Drops the messages of exactly these types.
    #[serde(default)]
    pub omit: BTreeSet<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = v3::Action)]
pub(crate) enum Action {
    Subscribe,
    Unsubscribe,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schema(as = v3::Control)]
pub(crate) enum Control<'a> {
    Hello {
        protocol_version: &'static str,
        server_id: &'a str,
        capabilities: &'static [&'static str],
    },
    Ack {
        id: i64,
        code: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        msg: Option<&'a str>,
    },
    Error {
        code: u32,
        msg: &'a str,
    },
}

impl<'a> Control<'a> {
    pub(crate) fn hello(server_id: &'a str) -> Self {
        Self::Hello { protocol_version: "3", server_id, capabilities: &["step_replay_v1"] }
    }

    pub(crate) fn done(id: i64) -> Self {
        Self::Ack { id, code: 0, msg: None }
    }
}
