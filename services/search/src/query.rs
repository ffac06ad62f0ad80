//! A request that has been checked, and the page that answers it.

use std::ops::RangeInclusive;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use myelin_proto::{
    ApiError, PassageRole, SearchCutoff, SearchHit, SearchMode, SearchOrder, SearchRequest, SearchResponse,
};
use prost::Message;

use crate::{
    document::{Document, digest},
    rank::{Rank, Statistics},
    snippet::snippet,
    text,
};

const MAX_CHARS: usize = 1024;
const MAX_TERMS: usize = 32;
const DEFAULT_PAGE: u32 = 20;
const MAX_PAGE: u32 = 50;

pub(crate) enum Pattern {
    /// Sorted and distinct.
    Terms { terms: Vec<String>, all: bool },
    /// Folded.
    Literal(String),
}

pub(crate) struct Query {
    pub(crate) pattern: Pattern,
    pub(crate) agent_id: Option<String>,
    pub(crate) workspace_id: Option<String>,
    pub(crate) times: RangeInclusive<i64>,
    pub(crate) order: SearchOrder,
    pub(crate) after: Option<Rank>,
    /// Those of the first page, so that scores hold still while the index changes.
    pub(crate) statistics: Option<Statistics>,
    roles: Vec<PassageRole>,
    page_size: usize,
    fingerprint: u64,
}

/// What the index or a scan found.
#[derive(Default)]
pub(crate) struct Found {
    /// Best first, and at most [`Query::limit`].
    pub(crate) hits: Vec<(Rank, Document)>,
    pub(crate) cutoff: SearchCutoff,
    /// What the scores were worked out from.
    pub(crate) statistics: Option<Statistics>,
}

#[derive(Message)]
struct PageToken {
    #[prost(fixed64, tag = 1)]
    fingerprint: u64,
    #[prost(message, tag = 2)]
    after: Option<Rank>,
    #[prost(message, tag = 3)]
    statistics: Option<Statistics>,
}

impl Pattern {
    fn new(query: &str, mode: SearchMode) -> Result<Self, ApiError> {
        let refuse = |message: &str| Err(ApiError::invalid("query", message));
        if query.chars().nth(MAX_CHARS).is_some() {
            return refuse(&format!("must be at most {MAX_CHARS} characters"));
        }
        if query.trim().is_empty() {
            return refuse("must not be blank");
        }
        if mode == SearchMode::Literal {
            let literal = text::fold(query);
            return match literal.chars().nth(1) {
                Some(_) => Ok(Self::Literal(literal)),
                None => refuse("must be at least 2 characters in literal mode"),
            };
        }
        let mut terms: Vec<_> = text::runs(&text::normalize(query)).flat_map(text::Run::asked).collect();
        terms.sort();
        terms.dedup();
        match terms.len() {
            0 => refuse("has no letters or digits; use literal mode to search for symbols"),
            1..=MAX_TERMS => Ok(Self::Terms { terms, all: mode != SearchMode::AnyTerm }),
            _ => refuse(&format!(
                "must have at most {MAX_TERMS} distinct terms; literal mode takes longer text"
            )),
        }
    }
}

impl Query {
    pub(crate) fn new(mut request: SearchRequest) -> Result<Self, ApiError> {
        let pattern = Pattern::new(&request.query, request.mode())?;
        let page_size = match std::mem::take(&mut request.page_size) {
            0 => DEFAULT_PAGE,
            size @ 1..=MAX_PAGE => size,
            _ => return Err(ApiError::invalid("page_size", format!("must be at most {MAX_PAGE}"))),
        };
        let mut roles = vec![PassageRole::User, PassageRole::Assistant, PassageRole::Title];
        roles.extend(request.include_tool_calls.then_some(PassageRole::Tool));
        roles.retain(|role| [PassageRole::Unspecified, *role].contains(&request.role()));
        if roles.is_empty() {
            return Err(ApiError::invalid("role", "can be tool only with include_tool_calls"));
        }
        let order = match (request.order(), &pattern) {
            (order @ (SearchOrder::Newest | SearchOrder::Oldest), _) => order,
            (_, Pattern::Literal(_)) => SearchOrder::Newest,
            (_, Pattern::Terms { .. }) => SearchOrder::Score,
        };
        let token = std::mem::take(&mut request.page_token);
        let mut query = Self {
            fingerprint: digest(&request.encode_to_vec()),
            agent_id: request.agent_id,
            workspace_id: request.workspace_id,
            times: request.start_ms.unwrap_or(i64::MIN)..=request.end_ms.unwrap_or(i64::MAX),
            after: None,
            statistics: None,
            page_size: page_size as usize,
            pattern,
            order,
            roles,
        };
        if !token.is_empty() {
            let token = query.read_token(&token);
            let token =
                token.ok_or_else(|| ApiError::invalid("page_token", "does not belong to this query"))?;
            (query.after, query.statistics) = (token.after, token.statistics);
        }
        Ok(query)
    }

    fn read_token(&self, token: &str) -> Option<PageToken> {
        let token = PageToken::decode(URL_SAFE_NO_PAD.decode(token).ok()?.as_slice()).ok()?;
        let is_sound = |Statistics { documents, holders, .. }: &Statistics| {
            holders.len() == self.terms().len() && holders.iter().all(|holders| holders <= documents)
        };
        (token.fingerprint == self.fingerprint && token.statistics.iter().all(is_sound)).then_some(token)
    }

    pub(crate) fn terms(&self) -> &[String] {
        match &self.pattern {
            Pattern::Terms { terms, .. } => terms,
            Pattern::Literal(_) => &[],
        }
    }

    /// One hit more than a page tells that there is another.
    pub(crate) fn limit(&self) -> usize {
        self.page_size + 1
    }

    pub(crate) fn admits(&self, role: i32, at_ms: i64) -> bool {
        self.times.contains(&at_ms) && self.roles.iter().any(|wanted| i32::from(*wanted) == role)
    }

    pub(crate) fn rank(&self, score: f32, at_ms: i64, id: u64) -> Rank {
        match self.order {
            SearchOrder::Oldest => Rank { score: 0, time: !at_ms, id: !id },
            SearchOrder::Newest => Rank { score: 0, time: at_ms, id },
            _ => Rank { score: score.to_bits(), time: at_ms, id },
        }
    }

    /// The hits have no session titles yet.
    pub(crate) fn page(&self, found: Found) -> SearchResponse {
        let Found { mut hits, cutoff, statistics } = found;
        let has_more = hits.len() > self.page_size;
        hits.truncate(self.page_size);
        let token = hits.last().filter(|_| has_more).map(|(last, _)| {
            let token = PageToken { fingerprint: self.fingerprint, after: Some(*last), statistics };
            URL_SAFE_NO_PAD.encode(token.encode_to_vec())
        });
        let hits = hits.into_iter().map(|(rank, document)| SearchHit {
            snippet: snippet(&document.passage.text, &self.pattern),
            turn: (!document.agent_id.is_empty()).then_some(document.turn),
            session_id: document.session_id,
            workspace_id: document.workspace_id,
            session_title: String::new(),
            agent_id: document.agent_id,
            step: document.passage.step,
            role: document.passage.role,
            at_ms: document.passage.at_ms,
            score: f32::from_bits(rank.score),
        });
        SearchResponse {
            hits: hits.collect(),
            next_page_token: token.unwrap_or_default(),
            cutoff: cutoff.into(),
            ..SearchResponse::default()
        }
    }
}
