//! What an operator's tools see: probes, Prometheus metrics and JSON logs.

use std::net::{Ipv4Addr, SocketAddr};

use reqwest::Method;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpStream,
};

use crate::harness::{
    Call, Gate, Json, Model, Reply, Role, Server, Site, Socket, V3, assert_contains,
    process::{self, Signal},
    until, within,
};

#[derive(Clone, Copy)]
struct Ops(SocketAddr);

impl Ops {
    /// On a loopback address of its own, where the ports that follow are free too.
    fn unused() -> Self {
        let [second, third, fourth] = [(); 3].map(|()| rand::random_range(1..255));
        Self((Ipv4Addr::new(127, second, third, fourth), 28710).into())
    }

    /// Under `myelin up`.
    fn of(self, role: Role) -> Self {
        let offset = match role {
            Role::Gateway => 0,
            Role::Engine => 1,
            Role::Indexer => 2,
        };
        Self((self.0.ip(), self.0.port() + offset).into())
    }

    fn flag(self) -> String {
        format!("--ops-listen={}", self.0)
    }

    async fn get(self, path: &str) -> Option<(u16, String)> {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let response = client.get(format!("http://{}{path}", self.0)).send().await.ok()?;
        Some((response.status().as_u16(), response.text().await.ok()?))
    }

    async fn answers(self, path: &str, status: u16) {
        until(path, async || self.get(path).await.is_some_and(|answer| answer.0 == status)).await;
    }

    /// Waits until the series of a metric that have all of `labels` add up to `total`.
    async fn shows(self, name: &str, labels: &[&str], total: f64) {
        let value = |line: &str| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let is_it = series.is_empty() || series.starts_with('{');
            (is_it && labels.iter().all(|label| series.contains(label)))
                .then(|| value.parse::<f64>().unwrap())
        };
        until(&format!("{name} {labels:?} to be {total}"), async || {
            self.get("/metrics").await.unwrap().1.lines().filter_map(value).reduce(|sum, more| sum + more)
                == Some(total)
        })
        .await;
    }
}

async fn watched_server() -> (Server, Ops) {
    let ops = Ops::unused();
    (Server::on(Site::new().await, &[&ops.flag()]).await, ops)
}

#[tokio::test]
async fn a_gateway_is_alive_by_itself_and_ready_with_an_engine() {
    let (site, ops) = (Site::new().await, Ops::unused());
    let probe = async |flags: &[&str]| site.myelin(&[&["probe", &ops.flag()], flags].concat()).await;
    let mut gateway = site.spawn(&["gateway", "--port=0", &ops.flag()]);
    ops.answers("/livez", 200).await;
    probe(&["--live"]).await.expect_code(0);
    assert_contains(&probe(&[]).await.expect_code(1).stderr, "503");

    let mut engine = site.spawn(&["engine"]);
    ops.answers("/readyz", 200).await;
    probe(&[]).await.expect_code(0);
    engine.kill().await.unwrap();
    ops.answers("/readyz", 503).await;

    assert_contains(&site.myelin(&["indexer", &ops.flag()]).await.expect_code(1).stderr, "ops address");
    gateway.kill().await.unwrap();
    probe(&["--live"]).await.expect_code(1);
}

#[tokio::test]
async fn a_draining_engine_is_alive_and_not_ready() {
    let (server, ops) = watched_server().await;
    let (engine, gate) = (ops.of(Role::Engine), Gate::default());
    server.model.script("wait", [Reply::saying("One").wait(&gate)]);
    server.session().await.prompt("wait").await;
    gate.reached(1).await;
    engine.answers("/readyz", 200).await;

    process::signal(server.pid(Role::Engine).await, Signal::TERM);
    until("the drain", async || engine.get("/readyz").await == Some((503, "stopping\n".into()))).await;
    assert_eq!(engine.get("/livez").await.unwrap().0, 200);
    gate.open();
    engine.answers("/readyz", 200).await;
}

#[tokio::test]
async fn idle_connections_do_not_keep_a_probe_out() {
    let (server, ops) = watched_server().await;
    ops.answers("/readyz", 200).await;
    let mut idle = Vec::new();
    for _ in 0..100 {
        idle.push(TcpStream::connect(ops.0).await.unwrap());
    }
    server.myelin(&["probe", &ops.flag()]).await.expect_code(0);
}

#[tokio::test]
async fn metrics_follow_a_turn_through_every_role() {
    let (server, gateway) = watched_server().await;
    let (engine, indexer) = (gateway.of(Role::Engine), gateway.of(Role::Indexer));
    engine.shows("myelin_sessions_loaded", &[], 0.0).await;
    let socket = Socket::open(&server.api, V3).await;
    gateway.shows("myelin_websockets_open", &[], 1.0).await;

    let replies = [Reply::calling(Call::bash("true")).counting(300), Reply::saying("Done.").counting(400)];
    server.model.script("work", replies);
    let session = server.session().await;
    session.prompt("work").await;
    let approval = session.approval().await;
    engine.shows("myelin_turns_running", &[], 1.0).await;
    engine.shows("myelin_sessions_loaded", &[], 1.0).await;
    session.approve(&approval).await.data();
    session.finish().await;

    engine.shows("myelin_turns_running", &[], 0.0).await;
    for (name, label, total) in [
        ("myelin_turn_duration_seconds_count", r#"myelin_outcome="completed""#, 1.0),
        ("myelin_interaction_duration_seconds_count", r#"myelin_outcome="approved""#, 1.0),
        ("myelin_tool_duration_seconds_count", r#"myelin_tool="Bash""#, 1.0),
        ("gen_ai_client_operation_duration_seconds_count", r#"gen_ai_request_model="scripted""#, 2.0),
        ("gen_ai_client_operation_time_to_first_chunk_seconds_count", "", 2.0),
        ("gen_ai_client_token_usage_sum", r#"gen_ai_token_type="input""#, 700.0),
        ("rpc_server_call_duration_seconds_count", "SessionService/SubmitPrompt", 1.0),
    ] {
        engine.shows(name, &[label], total).await;
    }
    assert_contains(&engine.get("/metrics").await.unwrap().1, "myelin_commit_duration_seconds_count");
    let prompts = [r#"http_route="/api/v1/sessions/{session_id}/prompts""#, "POST"];
    gateway.shows("http_server_request_duration_seconds_count", &prompts, 1.0).await;
    drop(socket);
    gateway.shows("myelin_websockets_open", &[], 0.0).await;

    indexer.answers("/readyz", 200).await;
    indexer.shows("myelin_index_following", &[], 1.0).await;
    server.api.post("/api/v1/search", json!({"query": "work"})).await;
    indexer.shows("myelin_index_lag", &[], 0.0).await;
}

#[tokio::test]
async fn what_callers_and_models_make_up_gets_no_series() {
    let (server, gateway) = watched_server().await;
    let engine = gateway.of(Role::Engine);
    server.model.script("work", [Reply::calling(Call::new("MADEUP", "{}"))]);
    server.session().await.run("work").await;
    server.grpc().await.call_empty("myelin.v1.SessionService/MADEUP").await.unwrap_err();
    for (method, path) in
        [("MADEUP", "/api/v1/meta"), ("GET", "/api/MADEUP"), ("GET", "/api/v1/sessions/MADEUP")]
    {
        server.api.request(method.parse().unwrap(), path).await.send().await.unwrap();
    }

    engine.shows("myelin_tool_duration_seconds_count", &["_OTHER", "tool_error"], 1.0).await;
    engine.shows("rpc_server_call_duration_seconds_count", &["_OTHER", "UNIMPLEMENTED"], 1.0).await;
    gateway.shows("http_server_request_duration_seconds_count", &["_OTHER"], 1.0).await;
    gateway.shows("http_server_request_duration_seconds_count", &[r#"myelin_code="40401""#], 1.0).await;
    for ops in [gateway, engine] {
        assert!(!ops.get("/metrics").await.unwrap().1.contains("MADEUP"));
    }
}

#[tokio::test]
async fn a_call_whose_caller_gives_up_is_counted() {
    let (server, gateway) = watched_server().await;
    let (engine, gate) = (gateway.of(Role::Engine), Gate::default());
    server.model.script(Model::TITLE, [Reply::saying("A title").wait(&gate)]);
    let session = server.session().await;
    session.run("hello").await;
    tokio::select! {
        answer = session.attempt("/title/generate", json!({})) => panic!("{answer:?}"),
        () = gate.reached(1) => {}
    }
    engine.shows("rpc_server_call_duration_seconds_count", &["CANCELLED"], 1.0).await;
}

#[tokio::test]
async fn a_json_log_names_the_trace_of_a_request_that_failed() {
    let server = Server::start().await;
    let site = Site::new().await.with_variable("MYELIN_LOG_FORMAT", "json");
    let _engine = site.spawn(&["engine"]);
    let mut gateway = site.spawn(&["gateway", "--port=0"]);
    let mut lines = BufReader::new(gateway.stderr.take().unwrap()).lines();
    let mut logged = async |message: &str| loop {
        let line = within(message, lines.next_line()).await.unwrap().unwrap();
        let entry: Value = serde_json::from_str(&line).unwrap();
        if entry["message"] == message {
            break entry;
        }
    };
    let url = logged("listening").await["url"].text().to_owned();
    until("the token", async || site.home.join("server.token").exists()).await;

    // No indexer runs.
    let request =
        server.api.at(&url).with_token(Some(&site.token())).request(Method::POST, "/api/v1/search").await;
    let parent = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));
    request.header("traceparent", parent).json(&json!({"query": "any"})).send().await.unwrap();
    let entry = logged("a request failed").await;
    assert_eq!(["level", "service"].map(|key| entry[key].text()), ["WARN", "myelin-gateway"]);
    assert_eq!((entry["trace_id"].text(), entry["code"].number()), (&*"ab".repeat(16), 50001));
}
