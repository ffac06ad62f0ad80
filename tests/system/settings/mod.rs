//! Reading and changing the settings over REST.

mod config;
mod mcp;
mod providers;

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Envelope, Server, assert_contains};

async fn send(server: &Server, method: Method, path: &str, body: Value) -> Envelope {
    Envelope::of(server.api.request(method, path).await.json(&body)).await
}

fn config_text(server: &Server) -> String {
    fs::read_to_string(server.home.join("config.toml")).unwrap()
}

#[tokio::test]
async fn the_gui_store_is_bounded_and_survives_a_restart() {
    let mut server = Server::start().await;
    let api = server.api.clone();
    let set = async |key: &str, value: &str| {
        api.attempt("/api/v1/gui/store/setItem", json!({"key": key, "value": value})).await
    };
    let mebibyte = "x".repeat(1 << 20);
    set("theme", "dark\0界").await.data();
    assert_contains(set("large", &format!("{mebibyte}x")).await.refusal(40001), "value");
    for number in 0..15 {
        set(&number.to_string(), &mebibyte).await.data();
    }
    assert_contains(set("last", &mebibyte).await.refusal(40001), "16 MiB");
    set("0", &mebibyte).await.data();

    server.restart().await;
    assert_eq!(api.get("/api/v1/gui/store/getItem?key=theme").await, json!({"value": "dark\0界"}));
    assert_eq!(api.get("/api/v1/gui/store/length").await, json!({"length": 16}));
    assert_eq!(api.post("/api/v1/gui/store/clear", json!({})).await, Value::Null);
    assert_eq!(api.get("/api/v1/gui/store/length").await, json!({"length": 0}));
}

#[tokio::test]
async fn what_myelin_lacks_is_refused_with_the_reason() {
    let server = Server::start().await;
    let session = server.session().await;
    assert_eq!(session.post("/runtime", json!({"runtime_id": "local"})).await, session.get("/runtime").await);
    for (path, body, code, reason) in [
        ("/api/v1/oauth/login", json!({}), 40001, "API key"),
        ("/api/v1/providers:import_catalog", json!({}), 40001, "by hand"),
        ("/api/v1/providers/absent:refresh", json!({}), 40412, "absent"),
        ("/api/v1/models/scripted:polish", json!({}), 40001, "polish"),
        ("/api/v1/plugins", json!({"source": "/x"}), 40001, "plugins"),
        ("/api/v1/config", json!({"telemetry": true}), 40001, "telemetry"),
        ("/api/v2/mcp/auth:begin", json!({"source": "global", "name": "a"}), 40001, "OAuth"),
        (&session.path("/runtime"), json!({"runtime_id": "far"}), 40420, "local"),
    ] {
        assert_contains(server.api.attempt(path, body).await.refusal(code), reason);
    }
    assert_eq!(send(&server, Method::GET, "/api/v1/plugins", json!({})).await.status, 404);
}
