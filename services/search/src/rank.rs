//! The order of hits, and keeping the best of them.

use std::{cmp::Reverse, collections::BinaryHeap};

use tantivy::query::Bm25Weight;

/// A hit's place in the results, where the greater comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, prost::Message)]
pub(crate) struct Rank {
    /// The bits of a float that is not negative, which order as it does.
    #[prost(fixed32, tag = 1)]
    pub(crate) score: u32,
    /// This and the id are complemented when the oldest comes first.
    #[prost(int64, tag = 2)]
    pub(crate) time: i64,
    #[prost(fixed64, tag = 3)]
    pub(crate) id: u64,
}

/// What BM25 needs to know of all documents.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Statistics {
    #[prost(uint64, tag = 1)]
    pub(crate) documents: u64,
    #[prost(uint64, tag = 2)]
    pub(crate) terms: u64,
    /// How many documents hold each of the query's terms.
    #[prost(uint64, repeated, tag = 3)]
    pub(crate) holders: Vec<u64>,
}

impl Statistics {
    pub(crate) fn weights(&self) -> Vec<Bm25Weight> {
        let average = self.terms.max(1) as f32 / self.documents.max(1) as f32;
        let weight = |holders: &u64| Bm25Weight::for_one_term(*holders, self.documents.max(1), average);
        self.holders.iter().map(weight).collect()
    }
}

/// The best few of all that it is offered.
pub(crate) struct Best<T> {
    kept: BinaryHeap<Reverse<(Rank, T)>>,
    limit: usize,
    /// The last hit of the page before.
    after: Option<Rank>,
}

impl<T: Ord> Best<T> {
    pub(crate) fn new(limit: usize, after: Option<Rank>) -> Self {
        Self { kept: BinaryHeap::new(), limit, after }
    }

    /// False if nothing that ranks this high or lower would be kept.
    pub(crate) fn has_room_for(&self, rank: Rank) -> bool {
        self.kept.len() < self.limit || self.kept.peek().is_some_and(|Reverse((worst, _))| rank > *worst)
    }

    pub(crate) fn offer(&mut self, rank: Rank, value: T) {
        // A merge can change the last bit of a score, which must not bring the last hit back.
        if self.has_room_for(rank) && self.after.is_none_or(|after| rank < after && rank.id != after.id) {
            if self.kept.len() == self.limit {
                self.kept.pop();
            }
            self.kept.push(Reverse((rank, value)));
        }
    }

    pub(crate) fn into_sorted(self) -> Vec<(Rank, T)> {
        self.kept.into_sorted_vec().into_iter().map(|Reverse(hit)| hit).collect()
    }
}
