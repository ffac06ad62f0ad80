//! Searching the index as one commit left it.

use std::{
    cmp::Reverse,
    collections::HashMap,
    ops::Bound,
    time::{Duration, Instant},
};

use myelin_proto::{PassageRole, SearchCutoff, SearchOrder, SearchResponse};
use tantivy::{
    DocAddress, DocId, Result, Searcher, SegmentReader, Term,
    collector::DocSetCollector,
    columnar::Column,
    query::{
        Bm25StatisticsProvider, BooleanQuery, ConstScoreQuery, EnableScoring, Query as IndexQuery,
        RangeQuery, TermQuery, Weight,
    },
    schema::{Field, IndexRecordOption},
};

use super::schema::{Fields, ID, ROLE, TIME};
use crate::{
    document::Document,
    query::{Found, Pattern, Query},
    rank::{Best, Rank, Statistics},
    text,
};

const TIME_BUDGET: Duration = Duration::from_millis(500);
/// How many documents with all of a literal's grams are read to see whether they hold the literal.
const MAX_CANDIDATES: usize = 10_000;
/// More grams would hardly narrow the candidates.
const MAX_GRAMS: usize = 24;

#[derive(Clone)]
pub(crate) struct Snapshot {
    searcher: Searcher,
    fields: Fields,
    sessions: u64,
}

impl Snapshot {
    pub(super) fn new(searcher: Searcher, fields: Fields) -> Result<Self> {
        let titles = has(Term::from_field_i64(fields.role, PassageRole::Title as i64));
        Ok(Self { sessions: titles.count(&searcher)? as u64, searcher, fields })
    }

    pub(crate) fn sessions(&self) -> u64 {
        self.sessions
    }

    pub(crate) fn documents(&self) -> u64 {
        self.searcher.num_docs()
    }

    pub(crate) fn search(&self, query: &Query) -> Result<SearchResponse> {
        let mut page = query.page(self.find(query)?);
        let mut titles = HashMap::new();
        for hit in &mut page.hits {
            if !titles.contains_key(&hit.session_id) {
                titles.insert(hit.session_id.clone(), self.title(&hit.session_id)?);
            }
            hit.session_title.clone_from(&titles[&hit.session_id]);
        }
        Ok(page)
    }

    fn title(&self, session_id: &str) -> Result<String> {
        let found =
            self.searcher.search(&*has(self.fields.unit_term(session_id, "", 0)), &DocSetCollector)?;
        found.into_iter().next().map_or(Ok(String::new()), |address| Ok(self.document(address)?.passage.text))
    }

    fn document(&self, address: DocAddress) -> Result<Document> {
        self.fields.decode(&self.searcher.doc(address)?)
    }

    fn find(&self, query: &Query) -> Result<Found> {
        let deadline = Instant::now() + TIME_BUDGET;
        let (weight, statistics) = self.weigh(query)?;
        let mut found = Found { statistics, ..Found::default() };
        let mut after = query.after;
        // Every match of terms is a hit. Most candidates for a literal are, so a few are tried first.
        for limit in [4 * query.limit(), MAX_CANDIDATES] {
            let mut best = Best::new(limit, after);
            if !self.collect(query, &*weight, &mut best, deadline)? {
                found.cutoff = SearchCutoff::Deadline;
            }
            let candidates = best.into_sorted();
            for (rank, address) in &candidates {
                let document = self.document(*address)?;
                if !matches!(&query.pattern, Pattern::Literal(it) if !text::fold(&document.passage.text).contains(it))
                {
                    found.hits.push((*rank, document));
                }
                if found.hits.len() == query.limit() {
                    return Ok(found);
                }
                if limit == MAX_CANDIDATES && Instant::now() > deadline {
                    return Ok(Found { cutoff: SearchCutoff::Deadline, ..found });
                }
            }
            if candidates.len() < limit || found.cutoff == SearchCutoff::Deadline {
                return Ok(found);
            }
            after = candidates.last().map(|(rank, _)| *rank);
        }
        Ok(Found { cutoff: SearchCutoff::Candidates, ..found })
    }

    fn weigh(&self, query: &Query) -> Result<(Box<dyn Weight>, Option<Statistics>)> {
        let terms = query.terms().iter().map(|term| Term::from_field_text(self.fields.terms, term));
        let terms: Vec<_> = terms.collect();
        let counted = |term: &Term| -> Box<dyn IndexQuery> {
            Box::new(TermQuery::new(term.clone(), IndexRecordOption::WithFreqs))
        };
        let mut required = match &query.pattern {
            Pattern::Terms { all: true, .. } => terms.iter().map(counted).collect(),
            Pattern::Terms { .. } => {
                vec![Box::new(BooleanQuery::union(terms.iter().map(counted).collect())) as _]
            }
            Pattern::Literal(literal) => self.grams_of(literal),
        };
        for (field, id) in
            [(self.fields.agent, &query.agent_id), (self.fields.workspace, &query.workspace_id)]
        {
            if let Some(id) = id {
                required.push(Box::new(ConstScoreQuery::new(has(Term::from_field_text(field, id)), 0.0)));
            }
        }
        let whole = BooleanQuery::intersection(required);
        if query.order != SearchOrder::Score {
            return Ok((whole.weight(EnableScoring::disabled_from_searcher(&self.searcher))?, None));
        }
        let statistics = match &query.statistics {
            Some(statistics) => statistics.clone(),
            None => Statistics {
                documents: self.searcher.total_num_docs()?,
                terms: self.searcher.total_num_tokens(self.fields.terms)?,
                holders: terms.iter().map(|term| self.searcher.doc_freq(term)).collect::<Result<_>>()?,
            },
        };
        let frozen = Frozen { terms: &terms, statistics: &statistics };
        let weight =
            whole.weight(EnableScoring::enabled_from_statistics_provider(&frozen, &self.searcher))?;
        Ok((weight, Some(statistics)))
    }

    fn grams_of(&self, literal: &str) -> Vec<Box<dyn IndexQuery>> {
        let term = |gram: &str| Term::from_field_text(self.fields.grams, gram);
        let mut grams: Vec<_> = text::grams(literal).collect();
        if grams.is_empty() {
            let [first, last] =
                [term(literal), term(&format!("{literal}{}", char::MAX))].map(Bound::Included);
            return vec![Box::new(RangeQuery::new(first, last))];
        }
        grams.sort_unstable();
        grams.dedup();
        grams.iter().step_by(grams.len().div_ceil(MAX_GRAMS)).map(|gram| has(term(gram))).collect()
    }

    /// False if the deadline came first.
    fn collect(
        &self,
        query: &Query,
        weight: &dyn Weight,
        best: &mut Best<DocAddress>,
        deadline: Instant,
    ) -> Result<bool> {
        let segments = self.searcher.segment_readers().iter().zip(0..);
        let mut segments =
            segments.map(|(reader, place)| Segment::new(reader, place)).collect::<Result<Vec<_>>>()?;
        segments.sort_by_key(|segment| Reverse(segment.ceiling(query)));
        for segment in segments {
            if !best.has_room_for(segment.ceiling(query)) {
                break;
            }
            if Instant::now() > deadline {
                return Ok(false);
            }
            segment.collect(query, weight, best)?;
        }
        Ok(true)
    }
}

fn has(term: Term) -> Box<dyn IndexQuery> {
    Box::new(TermQuery::new(term, IndexRecordOption::Basic))
}

struct Segment<'a> {
    reader: &'a SegmentReader,
    place: u32,
    times: Column<i64>,
    roles: Column<i64>,
    ids: Column<u64>,
}

impl<'a> Segment<'a> {
    fn new(reader: &'a SegmentReader, place: u32) -> Result<Self> {
        let columns = reader.fast_fields();
        Ok(Self {
            reader,
            place,
            times: columns.i64(TIME)?,
            roles: columns.i64(ROLE)?,
            ids: columns.u64(ID)?,
        })
    }

    /// Nothing in it ranks higher.
    fn ceiling(&self, query: &Query) -> Rank {
        let at = |at_ms| Rank { id: u64::MAX, ..query.rank(f32::INFINITY, at_ms, 0) };
        at(self.times.min_value()).max(at(self.times.max_value()))
    }

    /// Scores every match. Skipping blocks by their stored best score is inexact, and would lose hits between pages.
    fn collect(&self, query: &Query, weight: &dyn Weight, best: &mut Best<DocAddress>) -> Result<()> {
        if query.order == SearchOrder::Score {
            return weight.for_each(self.reader, &mut |document, score| {
                if best.has_room_for(query.rank(score, i64::MAX, u64::MAX)) {
                    self.offer(query, document, score, best);
                }
            });
        }
        let mut matches = Vec::new();
        weight.for_each_no_score(self.reader, &mut |documents| matches.extend_from_slice(documents))?;
        // Documents lie roughly in order of time, so from the right end most are turned away by one comparison.
        if query.order == SearchOrder::Newest {
            matches.reverse();
        }
        matches.into_iter().for_each(|document| self.offer(query, document, 0.0, best));
        Ok(())
    }

    fn offer(&self, query: &Query, document: DocId, score: f32, best: &mut Best<DocAddress>) {
        let at_ms = self.times.first(document).unwrap_or(0);
        let role = || self.roles.first(document).and_then(|role| role.try_into().ok()).unwrap_or(0);
        if best.has_room_for(Rank { id: u64::MAX, ..query.rank(score, at_ms, 0) })
            && !self.reader.is_deleted(document)
            && query.admits(role(), at_ms)
        {
            let rank = query.rank(score, at_ms, self.ids.first(document).unwrap_or(0));
            best.offer(rank, DocAddress::new(self.place, document));
        }
    }
}

/// Has tantivy score by given statistics.
struct Frozen<'a> {
    terms: &'a [Term],
    statistics: &'a Statistics,
}

impl Bm25StatisticsProvider for Frozen<'_> {
    fn total_num_tokens(&self, _: Field) -> Result<u64> {
        Ok(self.statistics.terms.max(1))
    }

    fn total_num_docs(&self) -> Result<u64> {
        Ok(self.statistics.documents.max(1))
    }

    fn doc_freq(&self, term: &Term) -> Result<u64> {
        let mut known = self.terms.iter().zip(&self.statistics.holders);
        Ok(known.find(|(known, _)| *known == term).map_or(0, |(_, holders)| *holders))
    }
}
