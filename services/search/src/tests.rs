use std::{collections::BTreeMap, fs};

use myelin_proto::{
    FeedCursor, Passage, PassageRole, SearchCutoff, SearchHit, SearchMode, SearchOrder, SearchRequest,
    SearchResponse, TextUnit,
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tempfile::TempDir;

use crate::{document::Document, index::Index, query::Query, scan};

fn unit(session: &str, turn: u32, text: &str) -> TextUnit {
    let passage =
        Passage { role: PassageRole::User.into(), text: text.into(), at_ms: turn.into(), step: None };
    TextUnit {
        session_id: session.into(),
        agent_id: "main".into(),
        turn,
        passages: vec![passage],
        ..TextUnit::default()
    }
}

fn request(query: &str, mode: SearchMode) -> SearchRequest {
    SearchRequest { query: query.into(), mode: mode.into(), ..SearchRequest::default() }
}

fn index_of(units: Vec<TextUnit>) -> (Index, TempDir) {
    let scratch = tempfile::tempdir().unwrap();
    let mut index = Index::open(&scratch.path().join("index")).unwrap();
    index.commit(units, FeedCursor { number: 7, lineage: -3 }).unwrap();
    (index, scratch)
}

fn ask(index: &Index, request: SearchRequest) -> SearchResponse {
    index.snapshot().unwrap().search(&Query::new(request).unwrap()).unwrap()
}

fn every_page(
    mut request: SearchRequest,
    mut search: impl FnMut(SearchRequest) -> SearchResponse,
) -> Vec<SearchHit> {
    let mut hits = Vec::new();
    loop {
        let page = search(request.clone());
        assert_eq!(page.cutoff(), SearchCutoff::Unspecified);
        hits.extend(page.hits);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return hits;
        }
    }
}

#[test]
fn text_is_found_in_any_script_and_never_read_as_syntax() {
    use SearchMode::{AllTerms, Literal};
    let cases: &[(&str, SearchMode, &[&str], &[&str])] = &[
        ("请修复登录页面的错误", AllTerms, &["登录", "错", "登录页面"], &["登页", "录登"]),
        ("ﾃﾞｰﾀﾍﾞｰｽに接続できません", AllTerms, &["データベース", "接続"], &["接続に"]),
        ("데이터베이스에 연결할 수 없습니다", AllTerms, &["데이터베이스", "연결"], &["연습"]),
        ("ค้นหาข้อความ", AllTerms, &["ข้อความ"], &["ความค้น"]),
        ("Новый ПОИСК", AllTerms, &["поиск", "НОВЫЙ"], &["новыи", "поис"]),
        ("Cafe\u{301} İzmir ΟΔΟΣ", AllTerms, &["café", "CAFE", "izmir", "οδός"], &["caf"]),
        ("用Rust写parseHTTPRequest", AllTerms, &["rust 写", "http", "request", "parsehttprequest"], &["req"]),
        ("getUserById", AllTerms, &["getUser", "UserById", "getuser", "by_id"], &["getById", "getUse"]),
        ("parseHTTPRequest", AllTerms, &["HTTPRequest", "parseHttp"], &["parseRequest"]),
        ("userIDs parseURLs", AllTerms, &["ids", "urls", "user"], &["userURLs"]),
        ("OAuth2Client sha256", AllTerms, &["oauth", "oauth2", "OAuth2", "client"], &["oauth3", "sha"]),
        ("AbCdEfGhIjKlMnOpQrStUvWxYz", AllTerms, &["cd", "abcdefghijklmnopqrstuvwxyz"], &["cdef"]),
        ("snake_case", AllTerms, &["case", "-case +snake*", "(\"snake\")"], &["snake OR x", "terms:snake"]),
        (
            "Foo::bar_baz(x) ＡＢ",
            Literal,
            &["oo::BAR_b", "ｆｏｏ", "(x", "ab", ") a"],
            &["foo bar", "f.o", "bb"],
        ),
        ("abc bcd 全局搜索x", Literal, &["c b", "局搜", "索x", " 全"], &["abcd", "搜局"]),
    ];
    let (index, _scratch) = index_of(cases.iter().map(|(text, ..)| unit(text, 0, text)).collect());
    for (text, mode, found, missed) in cases {
        let finds = |query| ask(&index, request(query, *mode)).hits.iter().any(|hit| hit.session_id == *text);
        assert_eq!(found.iter().find(|query| !finds(query)), None, "not found in {text}");
        assert_eq!(missed.iter().find(|query| finds(query)), None, "found in {text}");
    }
}

#[test]
fn a_snippet_shows_the_match_as_it_was_written() {
    let text = format!("{}\n\nＮｅｅｄｌｅ，here {}", "㍿e\u{301}İ ".repeat(500), "x".repeat(500));
    let (index, _scratch) = index_of(vec![unit("a", 0, &text)]);
    for mode in [SearchMode::AllTerms, SearchMode::Literal] {
        let snippet = ask(&index, request("needle", mode)).hits.remove(0).snippet;
        assert!(snippet.starts_with('…') && snippet.ends_with("x…"), "{snippet}");
        assert!(snippet.contains("İ Ｎｅｅｄｌｅ，here"), "{snippet}");
    }
}

#[test]
fn pages_neither_repeat_nor_skip_while_the_index_grows() {
    let text = |turn| format!("otter {}", "filler ".repeat(turn as usize));
    let (mut index, _scratch) = index_of((0..9).map(|turn| unit("a", turn, &text(turn))).collect());
    let mut added = 0;
    let hits =
        every_page(SearchRequest { page_size: 2, ..request("otter", SearchMode::AllTerms) }, |request| {
            let page = ask(&index, request);
            added += 1;
            index.commit(vec![unit("b", added, &text(0)[6..])], FeedCursor::default()).unwrap();
            page
        });
    assert_eq!(Vec::from_iter(hits.iter().filter_map(|hit| hit.turn)), Vec::from_iter(0..9));
}

#[test]
fn a_literal_is_found_behind_many_false_candidates() {
    let decoys = (1..300).map(|turn| unit("a", turn, "abc bcd"));
    let (index, _scratch) = index_of(decoys.chain([unit("a", 0, "abcd")]).collect());
    let hits = every_page(request("abcd", SearchMode::Literal), |request| ask(&index, request));
    assert_eq!(Vec::from_iter(hits.iter().map(|hit| hit.turn)), [Some(0)]);
}

#[test]
fn an_index_is_kept_only_if_it_is_whole_and_current() {
    type Harm = fn(Vec<u8>) -> Vec<u8>;
    let flip: Harm = |mut bytes| {
        bytes[0] ^= 1;
        bytes
    };
    let outdate: Harm = |bytes| String::from_utf8(bytes).unwrap().replace("2 -3 7", "1 -3 7").into();
    let cases: [(&str, Harm, u64); 5] = [
        ("store", |same| same, 7),
        ("store", flip, 0),
        ("idx", |_| vec![], 0),
        ("meta.json", flip, 0),
        ("meta.json", outdate, 0),
    ];
    for (suffix, harm, number) in cases {
        let (_, scratch) = index_of(vec![unit("a", 0, "otter")]);
        let folder = scratch.path().join("index");
        let mut paths = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        let path = paths.find(|path| path.to_str().unwrap().ends_with(suffix)).unwrap();
        fs::write(&path, harm(fs::read(&path).unwrap())).unwrap();
        let index = Index::open(&folder).unwrap();
        assert_eq!(
            (index.cursor().number, index.snapshot().unwrap().documents()),
            (number, number.min(1)),
            "{suffix}"
        );
    }
}

/// Each word as it may be written, and the terms that find it, stated without the code under test.
const WORDS: &[(&str, &[&str])] = &[
    ("otter", &["otter"]),
    ("OTTER", &["otter"]),
    ("otters", &["otters"]),
    ("seaOtter", &["seaotter", "sea", "otter"]),
    ("sea_lion", &["sea", "lion"]),
    ("café", &["cafe"]),
    ("Поиск", &["поиск"]),
    ("登录页面", &["登录", "录页", "页面", "登", "录", "页", "面"]),
    ("页x2", &["页", "x2"]),
    ("검색을", &["검색", "색을", "검", "색", "을"]),
];
const ROLES: [PassageRole; 3] = [PassageRole::User, PassageRole::Assistant, PassageRole::Tool];

fn random_text(rng: &mut StdRng) -> String {
    Vec::from_iter((0..rng.random_range(1..6)).map(|_| WORDS.choose(rng).unwrap().0)).join(" ")
}

fn random_unit(rng: &mut StdRng) -> TextUnit {
    let session = rng.random_range(0..4);
    let mut unit = unit(&format!("s{session}"), rng.random_range(0..6), "");
    unit.workspace_id = format!("w{}", session % 2);
    unit.agent_id = (*["main", "agent-0"].choose(rng).unwrap()).into();
    unit.session_gone = rng.random_bool(0.02);
    let count = if unit.session_gone { 0 } else { rng.random_range(0..4) };
    unit.passages = Vec::from_iter((0..count).map(|step| Passage {
        role: (*ROLES.choose(rng).unwrap()).into(),
        text: random_text(rng),
        at_ms: rng.random_range(0..20),
        step: Some(step),
    }));
    unit
}

fn random_request(rng: &mut StdRng) -> SearchRequest {
    let mode = *[SearchMode::AllTerms, SearchMode::AnyTerm, SearchMode::Literal].choose(rng).unwrap();
    let query = if mode == SearchMode::Literal {
        let text = random_text(rng) + " otter";
        text.chars().skip(rng.random_range(0..5)).take(rng.random_range(2..9)).collect()
    } else {
        let terms = (0..rng.random_range(1..4)).map(|_| *WORDS.choose(rng).unwrap().1.choose(rng).unwrap());
        Vec::from_iter(terms).join(" ")
    };
    SearchRequest {
        agent_id: rng.random_bool(0.2).then(|| "main".into()),
        workspace_id: rng.random_bool(0.2).then(|| "w1".into()),
        role: if rng.random_bool(0.2) { PassageRole::User.into() } else { 0 },
        start_ms: rng.random_bool(0.2).then(|| rng.random_range(0..10)),
        end_ms: rng.random_bool(0.2).then(|| rng.random_range(8..20)),
        include_tool_calls: rng.random(),
        order: rng.random_range(0..4),
        page_size: rng.random_range(1..20),
        ..request(&query, mode)
    }
}

fn plainly_matches(request: &SearchRequest, document: &Document) -> bool {
    let Passage { text, at_ms, role, .. } = &document.passage;
    let holds = |term| {
        WORDS
            .iter()
            .any(|(word, terms)| terms.contains(&term) && text.split(' ').any(|written| written == *word))
    };
    let is_match = match request.mode() {
        SearchMode::Literal => text.to_lowercase().contains(&request.query.to_lowercase()),
        SearchMode::AnyTerm => request.query.split(' ').any(holds),
        _ => request.query.split(' ').all(holds),
    };
    is_match
        && request.agent_id.iter().all(|id| *id == document.agent_id)
        && request.workspace_id.iter().all(|id| *id == document.workspace_id)
        && [0, *role].contains(&request.role)
        && (request.include_tool_calls || document.passage.role() != PassageRole::Tool)
        && (request.start_ms.unwrap_or(0)..=request.end_ms.unwrap_or(99)).contains(at_ms)
}

/// Returns how many hits the three agreed on.
fn check_agreement(request: &SearchRequest, index: &Index, documents: &[Document]) -> usize {
    let indexed = every_page(request.clone(), |request| ask(index, request));
    let live = every_page(request.clone(), |request| {
        let query = Query::new(request).unwrap();
        query.page(scan::search(&query, documents))
    });
    let plain = documents.iter().filter(|document| plainly_matches(request, document));
    let mut plain =
        Vec::from_iter(plain.map(|it| (&it.session_id, &it.agent_id, Some(it.turn), it.passage.step)));
    plain.sort();
    for hits in [&indexed, &live] {
        let mut places =
            Vec::from_iter(hits.iter().map(|hit| (&hit.session_id, &hit.agent_id, hit.turn, hit.step)));
        places.sort();
        assert_eq!(places, plain, "{request:?}");
        let sign = if request.order() == SearchOrder::Oldest { 1 } else { -1 };
        assert!(hits.is_sorted_by_key(|hit| (-hit.score, sign * hit.at_ms)), "{request:?}: {hits:?}");
    }
    // Scores differ, since the index counts deleted documents until it merges them away.
    if indexed.iter().all(|hit| hit.score == 0.0) {
        assert_eq!(indexed, live, "{request:?}");
    }
    plain.len()
}

#[tokio::test]
async fn the_index_the_live_scan_and_a_plain_scan_agree() {
    let seed =
        std::env::var("MYELIN_TEST_SEED").map_or_else(|_| rand::random(), |seed| seed.parse().unwrap());
    println!("MYELIN_TEST_SEED={seed}");
    let mut rng = StdRng::seed_from_u64(seed);
    let (mut index, _scratch) = index_of(Vec::new());
    let (mut held, mut agreed) = (BTreeMap::new(), 0);
    for _ in 0..10 {
        let units = Vec::from_iter((0..25).map(|_| random_unit(&mut rng)));
        for unit in units.clone() {
            held.retain(|(session_id, ..): &(String, _, _), _| {
                !(unit.session_gone && *session_id == unit.session_id)
            });
            held.insert((unit.session_id.clone(), unit.agent_id.clone(), unit.turn), unit);
        }
        index.commit(units, FeedCursor::default()).unwrap();
        if rng.random() {
            index.merged().await.unwrap();
        }
        let documents = Vec::from_iter(held.values().cloned().flat_map(Document::all_in));
        for _ in 0..30 {
            agreed += check_agreement(&random_request(&mut rng), &index, &documents);
        }
    }
    index.close_writer().await;
    assert!(agreed > 300, "only {agreed} hits were compared");
}
