//! `myelin search`. If the home has no indexer, this process is one for as long as the query takes.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use myelin_client::LocalEngine;
use myelin_proto::search_service_client::SearchServiceClient;
use myelin_proto::{
    PassageRole, SearchCutoff, SearchHit, SearchMode, SearchOrder, SearchRequest, SearchResponse,
};
use myelin_service::{Home, Link, Socket};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::report::{self, name_of, printable};
use crate::say;

const MAX_PAGE: usize = 50;
const RETRY: Duration = Duration::from_millis(50);
const PROGRESS_EVERY: Duration = Duration::from_secs(2);
const INDEXER_PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Words that a message must hold, in any order
    #[arg(required = true)]
    query: Vec<String>,
    /// Find messages with any of the words
    #[arg(long)]
    any: bool,
    /// Find the query as one piece of text, punctuation and parts of words included
    #[arg(long, conflicts_with = "any")]
    literal: bool,
    /// Search only this session, which may be archived
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Search only the sessions of this workspace
    #[arg(long, value_name = "ID")]
    workspace: Option<String>,
    #[arg(long)]
    role: Option<RoleName>,
    /// Search the commands and paths of tool calls too
    #[arg(long)]
    tools: bool,
    #[arg(long, default_value = "score")]
    sort: Sort,
    /// The most hits to print
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..))]
    limit: u16,
    /// Print one JSON object for each hit
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum RoleName {
    User,
    Assistant,
    Title,
    Tool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Sort {
    Score,
    Newest,
    Oldest,
}

impl Flags {
    fn request(&self) -> SearchRequest {
        let mode = match (self.literal, self.any) {
            (true, _) => SearchMode::Literal,
            (_, true) => SearchMode::AnyTerm,
            _ => SearchMode::AllTerms,
        };
        let role = self.role.map_or(PassageRole::Unspecified, |role| match role {
            RoleName::User => PassageRole::User,
            RoleName::Assistant => PassageRole::Assistant,
            RoleName::Title => PassageRole::Title,
            RoleName::Tool => PassageRole::Tool,
        });
        let order = match self.sort {
            Sort::Score => SearchOrder::Score,
            Sort::Newest => SearchOrder::Newest,
            Sort::Oldest => SearchOrder::Oldest,
        };
        SearchRequest {
            query: self.query.join(" "),
            mode: mode.into(),
            session_id: self.session.clone(),
            workspace_id: self.workspace.clone(),
            role: role.into(),
            include_tool_calls: self.tools || self.role == Some(RoleName::Tool),
            order: order.into(),
            ..SearchRequest::default()
        }
    }
}

pub(crate) async fn main(home: Home, flags: Flags) -> anyhow::Result<ExitCode> {
    let engine = LocalEngine::attach(&home).await?;
    let stop = CancellationToken::new();
    let mut indexer = tokio::spawn(myelin_search::run(home.clone().into(), None, stop.clone()));
    let outcome = tokio::select! {
        outcome = print_hits(Searcher::new(&home, engine), &flags) => outcome,
        ended = &mut indexer => {
            ended??;
            bail!("the indexer stopped");
        }
    };
    stop.cancel();
    indexer.await??;
    outcome
}

/// Like `grep`, it fails if there is no hit.
async fn print_hits(mut searcher: Searcher, flags: &Flags) -> anyhow::Result<ExitCode> {
    let (mut request, mut printed, limit) = (flags.request(), 0, usize::from(flags.limit));
    loop {
        request.page_size = MAX_PAGE.min(limit - printed) as u32;
        let page = searcher.page(&request).await?;
        let print = if flags.json { print_json } else { print_text };
        match page.hits.iter().try_for_each(print) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
            outcome => outcome?,
        }
        printed += page.hits.len();
        if page.cutoff() != SearchCutoff::Unspecified {
            say("the search was cut short, so hits may be missing; narrow it");
        }
        request.page_token = page.next_page_token;
        if printed == 0 {
            say("nothing found");
            return Ok(ExitCode::FAILURE);
        }
        if request.page_token.is_empty() {
            return Ok(ExitCode::SUCCESS);
        }
        if printed >= limit {
            say("there are more hits; raise --limit to see them");
            return Ok(ExitCode::SUCCESS);
        }
    }
}

struct Searcher {
    engine: LocalEngine,
    indexer: Link,
}

impl Searcher {
    fn new(home: &Home, engine: LocalEngine) -> Self {
        Self { engine, indexer: Link::new(home, Socket::Indexer, INDEXER_PATIENCE) }
    }

    /// Waits for an index that is being built.
    async fn page(&mut self, request: &SearchRequest) -> anyhow::Result<SearchResponse> {
        let mut report_at = Instant::now() + PROGRESS_EVERY;
        loop {
            let page = self.engine.call(|owner| {
                let mut client = SearchServiceClient::new(owner.through(&self.indexer));
                async move { client.search(request.clone()).await }
            });
            let page = page.await?;
            let state = page.index.clone().unwrap_or_default();
            if let Some(reason) = state.degraded.filter(|_| !page.live) {
                bail!("cannot search: {reason}");
            }
            if !state.building {
                return Ok(page);
            }
            if Instant::now() > report_at {
                say(&format!("indexing: {} of {} sessions", state.indexed_sessions, state.total_sessions));
                report_at = Instant::now() + PROGRESS_EVERY;
            }
            sleep(RETRY).await;
        }
    }
}

fn print_text(hit: &SearchHit) -> io::Result<()> {
    let time = jiff::Timestamp::from_millisecond(hit.at_ms).unwrap_or_default();
    let mut place = name_of(hit.role().as_str_name());
    if let Some(turn) = hit.turn {
        place += &format!(", turn {turn} of {}", hit.agent_id);
    }
    let (title, snippet) = (printable::exact(&hit.session_title), printable::prose(&hit.snippet));
    writeln!(io::stdout(), "{}  {time:.0}  {title} ({place})\n    {snippet}", hit.session_id)
}

fn print_json(hit: &SearchHit) -> io::Result<()> {
    let object = json!({
        "session_id": hit.session_id,
        "workspace_id": hit.workspace_id,
        "session_title": hit.session_title,
        "agent_id": hit.agent_id,
        "role": name_of(hit.role().as_str_name()),
        "turn": hit.turn,
        "step": hit.step,
        "time": hit.at_ms,
        "score": hit.score,
        "snippet": hit.snippet,
    });
    report::json::write(&mut io::stdout(), &object)
}
