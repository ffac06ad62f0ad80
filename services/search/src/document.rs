//! A passage with its place: what is searched, and what the index stores.

use myelin_proto::{Passage, TextUnit};
use sha2::{Digest, Sha256};

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Document {
    /// Settles ties. It is the same wherever it is worked out, and rises through an agent's conversation.
    #[prost(fixed64, tag = 1)]
    pub(crate) id: u64,
    #[prost(string, tag = 2)]
    pub(crate) session_id: String,
    #[prost(string, tag = 3)]
    pub(crate) workspace_id: String,
    #[prost(string, tag = 4)]
    pub(crate) agent_id: String,
    #[prost(uint32, tag = 5)]
    pub(crate) turn: u32,
    #[prost(message, required, tag = 6)]
    pub(crate) passage: Passage,
}

impl Document {
    pub(crate) fn all_in(unit: TextUnit) -> impl Iterator<Item = Self> {
        let TextUnit { session_id, workspace_id, agent_id, turn, passages, .. } = unit;
        let agent = digest(&[session_id.as_bytes(), agent_id.as_bytes()].concat());
        let first_id = (agent >> 1) + (u64::from(turn) << 24);
        passages.into_iter().zip(first_id..).map(move |(passage, id)| Self {
            id,
            session_id: session_id.clone(),
            workspace_id: workspace_id.clone(),
            agent_id: agent_id.clone(),
            turn,
            passage,
        })
    }
}

/// A hash that outlasts the process, as one that is stored or handed to a client must.
pub(crate) fn digest(bytes: &[u8]) -> u64 {
    Sha256::digest(bytes).first_chunk().copied().map_or(0, u64::from_le_bytes)
}
