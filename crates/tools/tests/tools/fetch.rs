//! FetchURL against servers on the loopback interface.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, Redirect};
use axum::routing::get;
use myelin_tools::{Call, Control, Display, Outcome, Risk};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use crate::rules::rules;
use crate::scene::{Scene, call, control};

const PAGE: &str = "<head><style>p{}</style></head><script>hidden()</script><h1>Title</h1>\
    <p>Fish &amp; <a href='/chips'>chips</a></p><pre>a\n  b</pre>";

struct Site {
    port: u16,
    visits: Arc<AtomicUsize>,
    _server: AbortOnDropHandle<()>,
}

impl Site {
    async fn new() -> Self {
        let visits = Arc::new(AtomicUsize::new(0));
        let counter = visits.clone();
        let redirect = async |Query(query): Query<HashMap<String, String>>| Redirect::temporary(&query["to"]);
        let endless = || futures_util::stream::repeat_with(|| std::io::Result::Ok("x".repeat(1 << 16)));
        let router = Router::new()
            .route("/count", get(async move || counter.fetch_add(1, Ordering::SeqCst).to_string()))
            .route("/page", get(Html(PAGE)))
            .route("/deep", get(async || Html("<span><b>".repeat(10_000) + "bottom")))
            .route("/latin", get(([(CONTENT_TYPE, "text/plain; charset=\"ISO-8859-1\"")], &b"caf\xE9"[..])))
            .route("/binary", get(&b"\x89PNG\0"[..]))
            .route("/gone", get((StatusCode::GONE, "moved away")))
            .route("/endless", get(async move || axum::body::Body::from_stream(endless())))
            .route("/silent", get(std::future::pending::<()>))
            .route("/loop", get(Redirect::temporary("/loop")))
            .route("/go", get(redirect));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let server = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { port, visits, _server: AbortOnDropHandle::new(server) }
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    fn visits(&self) -> usize {
        self.visits.load(Ordering::SeqCst)
    }
}

async fn fetch(url: &str, control: Control) -> Outcome {
    call("FetchURL", json!({ "url": url })).run(Scene::new().workspace, control).await
}

#[tokio::test]
async fn pages_become_text() {
    let (scene, site) = (Scene::new(), Site::new().await);
    let text = async |path| scene.ok("FetchURL", json!({ "url": site.url(path) })).await;
    let page = text("/page").await;
    for expected in ["# Title", "Fish & ", "/chips", "a\n  b"] {
        assert!(page.contains(expected), "{page}");
    }
    assert!(!page.contains("hidden") && !page.contains("p{}"), "{page}");
    assert_eq!(text("/latin").await, "café");
    assert!(text("/deep").await.contains("bottom"));
    assert_eq!(text("/go?to=/latin").await, format!("café\n[Redirected to {}]", site.url("/latin")));
    let endless = text("/endless").await;
    assert!(endless.len() < 101_000 && endless.contains("left out"));
}

#[tokio::test]
async fn failures_say_what_happened() {
    let (scene, site) = (Scene::new(), Site::new().await);
    for (path, because) in [
        ("/binary", "not text"),
        ("/gone", "410 Gone.\nmoved away"),
        ("/loop", "more than 10 times"),
        ("/go?to=file:///nowhere", "must start with http"),
    ] {
        scene.fails("FetchURL", json!({ "url": site.url(path) }), because).await;
    }
    for url in ["file:///nowhere", "page.example", "http://a.example@b.example/", ""] {
        assert!(Call::parse("FetchURL", &json!({ "url": url }).to_string()).unwrap_err().contains("url:"));
    }
    let control = control();
    let (cancel, url) = (control.cancel.clone(), site.url("/silent"));
    let (outcome, ()) = tokio::join!(biased; fetch(&url, control), async { cancel.cancel() });
    assert_eq!(outcome, Outcome::failure("Cancelled.".into()));
}

#[tokio::test]
async fn a_local_address_is_not_contacted_unless_agreed() {
    let (scene, site) = (Scene::new(), Site::new().await);
    for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        let url = format!("http://{host}:{}/count", site.port);
        assert_eq!(scene.plan("FetchURL", json!({ "url": url })).unwrap().risk, Risk::SensitiveRead);
        // Running it unasked is what happens when a name looked public as the call was planned.
        let outcome = fetch(&url, Control { approved: false, ..control() }).await;
        assert!(outcome.is_error && outcome.output.contains("directly"), "{outcome:?}");
    }
    assert_eq!(site.visits(), 0);

    let url = format!("http://localhost:{}/count", site.port);
    assert_eq!(fetch(&url, Control { approved: false, unattended: true, ..control() }).await.output, "0");
    assert!(fetch(&url, Control { approved: false, ..control() }).await.is_error, "no connection is reused");
}

#[test]
fn a_public_address_is_an_ordinary_read() {
    // Planning an address in digits touches no network.
    let plan = Scene::new().plan("FetchURL", json!({ "url": "HTTPS://1.1.1.1:443/a#b" })).unwrap();
    assert_eq!((plan.risk, plan.display), (Risk::Read, Display::Fetch { url: "https://1.1.1.1/a".into() }));
}

#[tokio::test]
async fn an_approval_covers_one_origin() {
    let (first, second) = (Site::new().await, Site::new().await);
    for target in [second.url("/count"), format!("http://localhost:{}/count", second.port)] {
        let outcome = fetch(&first.url(&format!("/go?to={target}")), control()).await;
        assert!(outcome.is_error && outcome.output.starts_with(&target), "{outcome:?}");
    }
    assert_eq!(second.visits(), 0);
    fetch(&first.url(&format!("/go?to={}", second.url("/count"))), Control { unattended: true, ..control() })
        .await;
    assert_eq!(second.visits(), 1);
}

#[tokio::test]
async fn a_redirect_does_not_get_round_a_rule() {
    let (scene, site) = (Scene::new(), Site::new().await);
    let rules = rules(&[("allow", "FetchURL"), ("deny", "FetchURL(127.0.0.1/count)")]);
    let fetch = call("FetchURL", json!({ "url": site.url("/go?to=/count") })).restricted_by(&rules);
    let outcome = fetch.run(scene.workspace.clone(), Control { unattended: true, ..control() }).await;
    assert!(outcome.output.contains("permission rule") && site.visits() == 0, "{outcome:?}");
}
