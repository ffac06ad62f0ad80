//! Measures the indexer on a large history: `cargo run --release -p myelin-search --example load [MESSAGES]`.
//!
//! This process plays an engine whose feed holds the messages. The real indexer runs in a child process
//! and is queried over its socket. Linux only, since memory is read from `/proc`.

use std::{
    env, fs,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream, stream::BoxStream};
use myelin_proto::{
    access_service_server::{AccessService, AccessServiceServer},
    feed_service_server::{FeedService, FeedServiceServer},
    search_service_client::SearchServiceClient,
    *,
};
use myelin_service::{
    Authorized, Credential, Home, Link, Socket,
    grpc::{Guard, Listeners, Services},
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tokio::{process::Command, time::sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tonic::{Request, Response, Status};

const WORDS: usize = 50_000;
const SESSION_TURNS: u64 = 50;
const PAGE_TURNS: u64 = 1000;
const QUERIES: usize = 200;

/// Made-up words of English and of Chinese, the commonest first.
struct Language {
    english: Vec<String>,
    chinese: Vec<String>,
}

impl Language {
    fn new() -> Self {
        let rng = &mut StdRng::seed_from_u64(0);
        let letters = b"eeeeeetttttaaaaooooiiiinnnnssshhhrrrddllcumwfgypbvkjxqz";
        let english = (0..WORDS).map(|rank| {
            let length = rng.random_range(2..5) + (rank + 1).ilog10();
            (0..length).filter_map(|_| letters.choose(rng).copied().map(char::from)).collect()
        });
        let english = english.collect();
        let chinese = (0..WORDS).map(|_| {
            let length = rng.random_range(2..4);
            (0..length).filter_map(|_| char::from_u32(0x4e00 + rng.random_range(0..3500))).collect()
        });
        Self { english, chinese: chinese.collect() }
    }

    /// Ranks follow Zipf's law.
    fn words(&self, rng: &mut StdRng, chinese: bool, count: usize) -> String {
        let (words, gap) = if chinese { (&self.chinese, "") } else { (&self.english, " ") };
        let picked = (0..count).map(|_| words[(WORDS as f64).powf(rng.random()) as usize - 1].as_str());
        picked.collect::<Vec<_>>().join(gap)
    }

    /// Each ends in a word that no other has.
    fn message(&self, number: u64) -> String {
        let rng = &mut StdRng::seed_from_u64(number);
        let clauses = (0..rng.random_range(2..14)).map(|_| {
            let (chinese, count) = (rng.random_bool(0.4), rng.random_range(4..9));
            self.words(rng, chinese, count)
        });
        format!("{} m{number}", clauses.collect::<Vec<_>>().join(", "))
    }

    /// With the session's title before its first turn.
    fn units(&self, turn: u64) -> impl Iterator<Item = TextUnit> {
        let session = turn / SESSION_TURNS;
        let passage =
            |role: PassageRole, text| Passage { role: role.into(), text, at_ms: turn as i64, step: None };
        let unit = |agent_id: &str, passages| TextUnit {
            session_id: format!("session_{session:036}"),
            workspace_id: format!("workspace_{}", session % 10),
            agent_id: agent_id.to_owned(),
            turn: (turn % SESSION_TURNS) as u32,
            passages,
            session_gone: false,
        };
        let title = || unit("", vec![passage(PassageRole::Title, format!("Notes {session}"))]);
        let said = [(PassageRole::User, 2 * turn), (PassageRole::Assistant, 2 * turn + 1)];
        let said = said.map(|(role, number)| passage(role, self.message(number))).into();
        turn.is_multiple_of(SESSION_TURNS).then(title).into_iter().chain([unit(MAIN_AGENT, said)])
    }
}

#[derive(Clone)]
struct Engine {
    turns: u64,
}

type Reply<T> = Result<Response<T>, Status>;

fn not_played<T>() -> Reply<T> {
    Err(Status::unimplemented("this engine has only a feed"))
}

#[tonic::async_trait]
impl FeedService for Engine {
    type WatchTextStream = BoxStream<'static, Result<WatchTextResponse, Status>>;

    async fn watch_text(&self, request: Request<WatchTextRequest>) -> Reply<Self::WatchTextStream> {
        let (language, turns) = (Language::new(), self.turns);
        let after = request.into_inner().after.unwrap_or_default().number;
        let pages = (after..turns).step_by(PAGE_TURNS as usize).map(move |first| {
            let end = turns.min(first + PAGE_TURNS);
            Ok(WatchTextResponse {
                restarted: false,
                units: (first..end).flat_map(|turn| language.units(turn)).collect(),
                cursor: Some(FeedCursor { number: end, lineage: 1 }),
                has_more: end < turns,
                session_count: turns.div_ceil(SESSION_TURNS),
            })
        });
        Ok(Response::new(stream::iter(pages).chain(stream::pending()).boxed()))
    }

    async fn read_text(&self, _: Request<ReadTextRequest>) -> Reply<ReadTextResponse> {
        not_played()
    }
}

#[tonic::async_trait]
impl AccessService for Engine {
    async fn authenticate(&self, _: Request<AuthenticateRequest>) -> Reply<AuthenticateResponse> {
        Ok(Response::new(AuthenticateResponse::default()))
    }

    async fn rotate_server_token(
        &self,
        _: Request<RotateServerTokenRequest>,
    ) -> Reply<RotateServerTokenResponse> {
        not_played()
    }

    async fn create_token(&self, _: Request<CreateTokenRequest>) -> Reply<CreateTokenResponse> {
        not_played()
    }

    async fn list_tokens(&self, _: Request<ListTokensRequest>) -> Reply<ListTokensResponse> {
        not_played()
    }

    async fn revoke_token(&self, _: Request<RevokeTokenRequest>) -> Reply<RevokeTokenResponse> {
        not_played()
    }
}

impl Guard for Engine {
    type Pass = ();

    async fn admit(&self, _: &mut http::request::Parts) -> Result<(), Status> {
        Ok(())
    }
}

struct Indexer {
    client: SearchServiceClient<Authorized>,
    pid: u32,
    /// The most anonymous memory seen, in MiB.
    peak: u64,
}

impl Indexer {
    fn status(&self, field: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid))?;
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
        Ok(value.context("the indexer has ended")?.parse()?)
    }

    fn memory(&mut self) -> Result<u64> {
        let now = self.status("RssAnon:")? >> 10;
        self.peak = self.peak.max(now);
        Ok(now)
    }

    async fn search(&mut self, request: SearchRequest) -> Result<(SearchResponse, Duration)> {
        self.memory()?;
        let started = Instant::now();
        Ok((self.client.search(request).await?.into_inner(), started.elapsed()))
    }

    async fn build(&mut self, home: &Home) -> Result<()> {
        let started = Instant::now();
        let state = loop {
            let (page, _) = self.search(SearchRequest { query: "m0".into(), ..Default::default() }).await?;
            match page.index.unwrap_or_default() {
                state if state.building => sleep(Duration::from_millis(50)).await,
                state => break state,
            }
        };
        println!("{} documents findable after {:.1?}", state.documents, started.elapsed());
        // The writer's lock is free once the last merge has ended.
        while fs::File::open(home.search_index_dir().join(".tantivy-writer.lock"))?.try_lock_shared().is_err()
        {
            self.memory()?;
            sleep(Duration::from_millis(50)).await;
        }
        let merged_after = started.elapsed();
        sleep(Duration::from_secs(1)).await;
        let files = fs::read_dir(home.search_index_dir())?;
        let bytes = files.map(|file| Ok(file?.metadata()?.len())).sum::<Result<u64>>()?;
        println!("merged after {merged_after:.1?}, into {} MiB", bytes >> 20);
        println!("anonymous memory: {} MiB idle, {} MiB at most while building", self.memory()?, self.peak);
        Ok(())
    }

    async fn measure(&mut self, messages: u64) -> Result<()> {
        use {SearchMode::*, SearchOrder::*};
        let (language, rng) = (Language::new(), &mut StdRng::seed_from_u64(1));
        let top = |count| language.english[..count].join(" ");
        let excerpt = |rng: &mut StdRng, length| {
            language.message(rng.random_range(0..messages)).chars().skip(3).take(length).collect()
        };
        type Maker<'a> = &'a dyn Fn(&mut StdRng) -> String;
        let kinds: [(&str, SearchMode, SearchOrder, Maker); 15] = [
            ("rare word", AllTerms, Score, &|rng| format!("m{}", rng.random_range(0..messages))),
            ("one word", AllTerms, Score, &|rng| language.words(rng, false, 1)),
            ("commonest word", AllTerms, Score, &|_| top(1)),
            ("commonest word, newest", AllTerms, Newest, &|_| top(1)),
            ("commonest word, oldest", AllTerms, Oldest, &|_| top(1)),
            ("3 words, AND", AllTerms, Score, &|rng| language.words(rng, false, 3)),
            ("3 words, OR", AnyTerm, Score, &|rng| language.words(rng, false, 3)),
            ("3 words, OR, newest", AnyTerm, Newest, &|rng| language.words(rng, false, 3)),
            ("3 commonest, AND", AllTerms, Score, &|_| top(3)),
            ("3 commonest, OR", AnyTerm, Score, &|_| top(3)),
            ("Chinese word", AllTerms, Score, &|rng| language.words(rng, true, 1)),
            ("2 Chinese words, OR", AnyTerm, Score, &|rng| language.words(rng, true, 2)),
            ("literal of 2", Literal, Newest, &|rng| excerpt(rng, 2)),
            ("literal of 8", Literal, Newest, &|rng| excerpt(rng, 8)),
            ("literal of 30", Literal, Newest, &|rng| excerpt(rng, 30)),
        ];
        let mut all = Vec::new();
        for (name, mode, order, make) in kinds {
            let (mut times, mut incomplete) = (Vec::new(), 0);
            for _ in 0..QUERIES {
                let request = SearchRequest {
                    query: make(rng),
                    mode: mode.into(),
                    order: order.into(),
                    ..Default::default()
                };
                let (page, time) = self.search(request).await?;
                incomplete += u32::from(page.cutoff() != SearchCutoff::Unspecified);
                ensure!(!page.hits.is_empty() || name == "3 words, AND", "{name} found nothing");
                times.push(time);
            }
            println!("{name:24}{}  incomplete {incomplete}", percentiles(&mut times));
            all.extend(times);
        }
        println!("{:24}{}", "all", percentiles(&mut all));
        println!("anonymous memory: {} MiB after the queries, {} MiB at most", self.memory()?, self.peak);
        Ok(())
    }
}

fn percentiles(times: &mut [Duration]) -> String {
    times.sort();
    let at = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3;
    format!("p50 {:5.1} ms  p99 {:5.1} ms", at(50), at(99))
}

async fn drive(messages: u64) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let home = Home::open(scratch.path())?;
    let lock = Socket::Engine.lock(&home)?.context("the home is taken")?;
    let listeners = Listeners { socket: Socket::Engine.listen(&home, &lock)?, tcp: None };
    let (engine, never) = (Engine { turns: messages / 2 }, CancellationToken::new());
    let services = Services::new(DESCRIPTORS)
        .add_service(FeedServiceServer::new(engine.clone()))
        .add_service(AccessServiceServer::new(engine.clone()));
    let _engine = AbortOnDropHandle::new(tokio::spawn(async move {
        services.serve(engine, listeners, &never, &never).await
    }));

    let mut command = Command::new(env::current_exe()?);
    let mut child = command.arg("indexer").env(Home::VARIABLE, home.path()).stdin(Stdio::piped()).spawn()?;
    let credential = Credential::new("any").context("no credential")?;
    let client = SearchServiceClient::new(
        Link::new(&home, Socket::Indexer, Duration::from_secs(10)).with(&credential),
    );
    let mut indexer = Indexer { client, pid: child.id().context("the indexer has ended")?, peak: 0 };
    let language = Language::new();
    let sample: usize = (0..1000).map(|number| language.message(number).len()).sum();
    println!("{messages} messages of about {} bytes", sample / 1000);
    indexer.build(&home).await?;
    indexer.measure(messages).await?;
    // Waiting closes its standard input.
    child.wait().await?;
    Ok(())
}

/// Ends when its starter does.
async fn index() -> Result<()> {
    let (mut input, mut nowhere) = (tokio::io::stdin(), tokio::io::sink());
    let stop = CancellationToken::new();
    let indexer = tokio::spawn(myelin_search::run(Home::locate()?.into(), None, stop.clone()));
    tokio::io::copy(&mut input, &mut nowhere).await?;
    stop.cancel();
    Ok(indexer.await??)
}

fn main() -> Result<()> {
    let runtime = myelin_service::runtime()?;
    match env::args().nth(1).as_deref() {
        Some("indexer") => runtime.block_on(index()),
        messages => runtime.block_on(drive(messages.map_or(Ok(1_000_000), str::parse)?)),
    }
}
