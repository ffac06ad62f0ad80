//! A terminal's latest output, numbered and bounded.

use std::collections::VecDeque;

use myelin_proto::TerminalOutput;

const KEPT_BYTES: usize = 1 << 20;
/// What an output costs beside its text, so that many small ones are bounded too.
const OVERHEAD: usize = 64;

#[derive(Default)]
pub(super) struct Scrollback {
    outputs: VecDeque<String>,
    bytes: usize,
    last_seq: u64,
}

impl Scrollback {
    pub(super) fn push(&mut self, data: String) {
        self.last_seq += 1;
        self.bytes += data.len() + OVERHEAD;
        self.outputs.push_back(data);
        while self.bytes > KEPT_BYTES
            && let Some(oldest) = self.outputs.pop_front()
        {
            self.bytes -= oldest.len() + OVERHEAD;
        }
    }

    pub(super) fn last_seq(&self) -> u64 {
        self.last_seq
    }

    /// What is kept of the outputs after number `seq`.
    pub(super) fn after(&self, seq: u64) -> Vec<TerminalOutput> {
        let count = self.last_seq.saturating_sub(seq).min(self.outputs.len() as u64);
        let texts = self.outputs.range(self.outputs.len() - count as usize..);
        let numbered = (self.last_seq - count + 1..).zip(texts);
        numbered.map(|(seq, data)| TerminalOutput { seq, data: data.clone() }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_output_goes_and_the_numbers_stay() {
        let mut scrollback = Scrollback::default();
        (0..5).for_each(|_| scrollback.push("x".repeat(KEPT_BYTES / 4)));
        let numbers = |since| scrollback.after(since).iter().map(|output| output.seq).collect::<Vec<_>>();
        assert_eq!([0, 4, 5, u64::MAX].map(numbers), [vec![3, 4, 5], vec![5], vec![], vec![]]);
    }
}
