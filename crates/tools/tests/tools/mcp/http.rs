//! Streamable HTTP, against a local server that can forget its sessions.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing};
use myelin_tools::Environment;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{Session, assert_fails, names, tool};

const TOKEN: &str = env!("CARGO_PKG_NAME");

#[derive(Default)]
struct Remote {
    /// The one session that it knows. Raising it plays a restart.
    session: u32,
    unknown_session: StatusCode,
    refuses_calls: bool,
    calls_received: u32,
    calls_run: u32,
}

type Shared = Arc<Mutex<Remote>>;

async fn answer(State(remote): State<Shared>, headers: HeaderMap, Json(request): Json<Value>) -> Response {
    let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
    if header("authorization") != format!("Bearer {TOKEN}") {
        let token = header("authorization").trim_start_matches("Bearer ");
        return (StatusCode::FORBIDDEN, format!("unknown token {token}")).into_response();
    }
    let mut remote = remote.lock();
    let (session, method) = (remote.session.to_string(), request["method"].as_str().unwrap());
    remote.calls_received += u32::from(method == "tools/call");
    let result = match method {
        "initialize" => {
            let server = json!({ "name": "s", "version": "1" });
            json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": server })
        }
        _ if header("mcp-session-id") != session => return remote.unknown_session.into_response(),
        "tools/list" if request["params"]["cursor"] == "2" => json!({ "tools": [tool("count")] }),
        "tools/list" => json!({ "tools": [tool("first")], "nextCursor": "2" }),
        "tools/call" if remote.refuses_calls => return remote.unknown_session.into_response(),
        "tools/call" => {
            remote.calls_run += 1;
            json!({ "content": [{ "type": "text", "text": remote.calls_run.to_string() }] })
        }
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    let body = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
    ([("mcp-session-id", session)], Json(body)).into_response()
}

async fn serve(unknown_session: StatusCode) -> (String, Shared, AbortOnDropHandle<()>) {
    let remote = Arc::new(Mutex::new(Remote { unknown_session, ..Remote::default() }));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let router = Router::new().route("/mcp", routing::post(answer)).with_state(remote.clone());
    let task = tokio::spawn(async move { axum::serve(listener, router).await.unwrap() });
    (url, remote, AbortOnDropHandle::new(task))
}

#[tokio::test]
async fn an_expired_session_is_renewed_and_the_refused_call_is_repeated_once() {
    let (url, remote, _task) = serve(StatusCode::NOT_FOUND).await;
    let session = Session::new(json!({ "s": { "url": url, "bearerTokenEnvVar": "CARGO_PKG_NAME" } }));
    assert_eq!(names(&session.refresh().await), ["mcp__s__count", "mcp__s__first"]);
    assert_eq!(session.call("mcp__s__count", json!({})).await.output, "1");
    remote.lock().session += 1;
    assert_eq!(session.call("mcp__s__count", json!({})).await.output, "2");
    assert_eq!(remote.lock().calls_received, 3);

    remote.lock().refuses_calls = true;
    assert_fails(session.call("mcp__s__count", json!({})).await, "404");
    assert_eq!(remote.lock().calls_received, 5);
}

#[tokio::test]
async fn a_clients_token_comes_before_the_servers() {
    let (url, _remote, _task) = serve(StatusCode::NOT_FOUND).await;
    let mut session = Session::new(json!({ "s": { "url": url, "bearerTokenEnvVar": "CARGO_MANIFEST_DIR" } }));
    assert!(session.refresh().await.tools.is_empty());
    session.scene.workspace.environment =
        Environment::new([("CARGO_MANIFEST_DIR".into(), TOKEN.into())], &[TOKEN]);
    assert_eq!(names(&session.refresh().await), ["mcp__s__count", "mcp__s__first"]);
}

#[tokio::test]
async fn a_server_that_answers_400_to_an_old_session_costs_one_call() {
    let (url, remote, _task) = serve(StatusCode::BAD_REQUEST).await;
    let headers = json!({ "Authorization": format!("Bearer {TOKEN}") });
    let session = Session::new(json!({ "s": { "url": url, "headers": headers } }));
    session.refresh().await;
    remote.lock().session += 1;
    assert_fails(session.call("mcp__s__count", json!({})).await, "400");
    assert_eq!(session.call("mcp__s__count", json!({})).await.output, "1");
}

#[tokio::test]
async fn errors_quote_neither_headers_nor_the_address() {
    let (url, _, _task) = serve(StatusCode::NOT_FOUND).await;
    let (gone, _, task) = serve(StatusCode::NOT_FOUND).await;
    task.abort();
    let _ = task.await;
    let session = Session::new(json!({
        "a": { "url": url, "headers": { "Authorization": "Bearer hunter2" } },
        "b": { "url": url, "headers": { "X-Key": "hunter2\nx" } },
        "c": { "url": format!("{gone}?key=hunter2") },
    }));
    let problems = session.refresh().await.problems;
    assert_eq!(problems.len(), 3);
    for (problem, cause) in problems.iter().zip(["403", "headers:", "refused"]) {
        assert!(problem.contains(cause) && !problem.contains("hunter2"), "{problem}");
    }
}
