//! Searching documents that are in no index, by reading each.

use tantivy::fieldnorm::FieldNormReader;

use crate::{
    document::Document,
    query::{Found, Pattern, Query},
    rank::{Best, Statistics},
    text,
};

pub(crate) fn search(query: &Query, documents: &[Document]) -> Found {
    let mut best = Best::new(query.limit(), query.after);
    let mut offer = |place: usize, score| {
        let Document { id, agent_id, workspace_id, passage, .. } = &documents[place];
        if query.admits(passage.role, passage.at_ms)
            && query.agent_id.iter().all(|wanted| wanted == agent_id)
            && query.workspace_id.iter().all(|wanted| wanted == workspace_id)
        {
            best.offer(query.rank(score, passage.at_ms, *id), place);
        }
    };
    let texts = documents.iter().map(|document| document.passage.text.as_str());
    let statistics = match &query.pattern {
        Pattern::Literal(literal) => {
            let matches = texts.enumerate().filter(|(_, text)| text::fold(text).contains(literal));
            matches.for_each(|(place, _)| offer(place, 0.0));
            None
        }
        Pattern::Terms { terms, all } => {
            let tallies: Vec<_> = texts.map(|text| Tally::of(text, terms)).collect();
            let statistics = query.statistics.clone().unwrap_or_else(|| statistics(&tallies, terms.len()));
            let weights = statistics.weights();
            for (place, tally) in tallies.iter().enumerate() {
                let held = tally.counts.iter().zip(&weights).filter(|(count, _)| **count > 0);
                if held.clone().count() >= if *all { terms.len() } else { 1 } {
                    let length = FieldNormReader::fieldnorm_to_id(tally.length);
                    offer(place, held.map(|(count, weight)| weight.score(length, *count)).sum());
                }
            }
            Some(statistics)
        }
    };
    let hits = best.into_sorted().into_iter().map(|(rank, place)| (rank, documents[place].clone()));
    Found { hits: hits.collect(), statistics, ..Found::default() }
}

struct Tally {
    /// In terms.
    length: u32,
    /// Of each of the query's terms.
    counts: Vec<u32>,
}

impl Tally {
    fn of(text: &str, wanted: &[String]) -> Self {
        let mut tally = Self { length: 0, counts: vec![0; wanted.len()] };
        text::for_each_term(text, &mut |term| {
            tally.length += 1;
            if let Some(place) = wanted.iter().position(|wanted| wanted == term) {
                tally.counts[place] += 1;
            }
        });
        tally
    }
}

fn statistics(tallies: &[Tally], wanted: usize) -> Statistics {
    let holders = |place: usize| tallies.iter().filter(|tally| tally.counts[place] > 0).count() as u64;
    Statistics {
        documents: tallies.len() as u64,
        terms: tallies.iter().map(|tally| u64::from(tally.length)).sum(),
        holders: (0..wanted).map(holders).collect(),
    }
}
