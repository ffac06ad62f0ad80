//! Each agent's latest batches of changes, for a reader that missed some.

use std::collections::{HashMap, VecDeque};

use myelin_proto::{AgentTimeline, Batch, Update};
use prost::Message;

const BATCHES: usize = 2000;
/// For all of a session's agents together.
const BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Journal {
    agents: HashMap<String, Batches>,
    bytes: usize,
}

/// Consecutive, and encoded, which takes a fraction of the memory.
#[derive(Default)]
struct Batches {
    encoded: VecDeque<Box<[u8]>>,
    latest: u64,
}

impl Journal {
    pub(super) fn add(&mut self, update: &Update) {
        let Some(event) = update.event.as_ref().filter(|event| event.batch > 0) else { return };
        // The bytes of a `Batch` without its number.
        let mut encoded =
            Vec::with_capacity(prost::encoding::message::encoded_len_repeated(2, &update.changes));
        prost::encoding::message::encode_repeated(2, &update.changes, &mut encoded);
        self.bytes += encoded.len();

        let batches = self.agents.entry(event.agent_id.clone()).or_default();
        let kept = if event.batch == batches.latest + 1 { BATCHES - 1 } else { 0 };
        let dropped = batches.encoded.drain(..batches.encoded.len().saturating_sub(kept));
        self.bytes -= dropped.map(|old| old.len()).sum::<usize>();
        batches.encoded.push_back(encoded.into());
        batches.latest = event.batch;
        if self.bytes > BYTES {
            self.halve();
        }
    }

    /// Drops every agent's oldest batches in turn, until half the room is free.
    fn halve(&mut self) {
        while self.bytes > BYTES / 2 {
            self.agents.retain(|_, batches| {
                batches.encoded.pop_front().inspect(|old| self.bytes -= old.len()).is_some()
            });
        }
    }

    /// `None` unless all the batches after `seen` are held.
    pub(super) fn after(&self, agent: &AgentTimeline, seen: u64) -> Option<Vec<Batch>> {
        let missed = usize::try_from(agent.batch.checked_sub(seen)?).ok()?;
        if missed == 0 {
            return Some(Vec::new());
        }
        let held = &self.agents.get(agent.id()).filter(|batches| batches.latest == agent.batch)?.encoded;
        let wanted = held.range(held.len().checked_sub(missed)?..).zip(seen + 1..);
        wanted.map(|(encoded, number)| Some(Batch { number, ..Batch::decode(&**encoded).ok()? })).collect()
    }
}
