//! Providers, their models, and which model is the default.

use reqwest::Method;
use serde_json::{Value, json};

use super::{config_text, send};
use crate::harness::{API_KEY, Json, Server, Site, assert_contains};

fn form(server: &Server, id: &str, models: &[&str]) -> Value {
    let models: Vec<_> =
        models.iter().map(|name| json!({"model": name, "max_context_size": 100_000})).collect();
    json!({"id": id, "new_id": id, "type": "openai", "base_url": server.model.base_url, "models": models})
}

async fn default_model(server: &Server) -> Value {
    server.api.get("/api/v1/config").await["default_model"].take()
}

#[tokio::test]
async fn the_first_provider_makes_a_server_ready_and_a_second_leaves_the_default_alone() {
    let server = Server::on(Site::unconfigured().await, &[]).await;
    for id in ["first", "second"] {
        let created = server.api.attempt("/api/v1/providers", form(&server, id, &["a:8b", "b"])).await;
        assert_eq!((created.status, default_model(&server).await), (201, json!("first/a:8b")));
    }
    assert_eq!(server.session().await.run("hello").await.state(), "completed");

    server.api.post("/api/v1/models/second%2Fa:8b:set_default", json!({})).await;
    send(&server, Method::PUT, "/api/v1/providers/second", form(&server, "third", &["c", "a:8b"]))
        .await
        .data();
    assert_eq!(default_model(&server).await, "third/a:8b");
    send(&server, Method::PUT, "/api/v1/providers/third", form(&server, "first", &["c"]))
        .await
        .refusal(40921);
    send(&server, Method::PUT, "/api/v1/providers/third", form(&server, "third", &["c", "c"]))
        .await
        .refusal(40001);
    assert_eq!(send(&server, Method::DELETE, "/api/v1/providers/third", json!({})).await.status, 204);
    assert_eq!(default_model(&server).await, Value::Null);
    assert_eq!(server.api.get("/api/v1/models").await["items"].column("model"), ["first/a:8b", "first/b"]);
}

#[tokio::test]
async fn replacing_a_provider_keeps_its_key_its_other_settings_and_the_aliases_that_sessions_use() {
    let server = Server::start().await;
    let session = server.session().await;
    session.run("before").await;
    let headers = json!({"providers": {"scripted": {"custom_headers": {"X-Team": "blue"}}}});
    server.api.post("/api/v1/config", headers).await;
    server.api.post("/api/v1/config", json!({"models": {"scripted": {"max_output_size": 900}}})).await;

    let mut renamed = form(&server, "renamed", &["new", "scripted"]);
    let replaced = send(&server, Method::PUT, "/api/v1/providers/scripted", renamed.clone()).await.data();
    assert_eq!(replaced["provider"]["models"], json!(["renamed/new", "scripted"]));
    assert_eq!(default_model(&server).await, "scripted");
    assert_eq!(server.api.get("/api/v1/providers/renamed").await["api_key"], API_KEY);
    assert_contains(&config_text(&server), "[providers.renamed.custom_headers]\nX-Team = \"blue\"");
    assert_contains(&config_text(&server), "max_output_size = 900");
    assert_eq!(session.run("after").await.state(), "completed");

    renamed["api_key"] = json!("");
    let cleared = send(&server, Method::PUT, "/api/v1/providers/renamed", renamed).await.data();
    assert_eq!(cleared["provider"]["has_api_key"], false);
    assert!(!config_text(&server).contains(API_KEY));
}

#[tokio::test]
async fn a_model_from_variables_is_listed_and_stays_out_of_the_file() {
    let site = Site::unconfigured().await;
    let url = site.model.base_url.clone();
    let site = site.with_variable("MYELIN_MODEL", "plain").with_variable("OPENAI_BASE_URL", &url);
    let server = Server::on(site.with_variable("OPENAI_API_KEY", API_KEY), &[]).await;
    let config = server.api.get("/api/v1/config").await;
    assert_eq!(config["default_model"], "plain");
    assert_eq!(server.api.get("/api/v1/models").await["items"].column("model"), ["plain"]);
    let provider = server.api.get("/api/v1/providers/environment").await;
    assert_eq!((&provider["has_api_key"], &provider["api_key"]), (&json!(true), &Value::Null));

    server.api.post("/api/v1/config", config).await;
    server.api.post("/api/v1/models/plain:set_default", json!({})).await;
    assert!(!config_text(&server).contains("plain"));
    let refused = send(&server, Method::DELETE, "/api/v1/providers/environment", json!({})).await;
    assert_contains(refused.refusal(40001), "variables");
    server.api.post("/api/v1/providers", form(&server, "other", &["a"])).await;
    let refused = server.api.attempt("/api/v1/models/other%2Fa:set_default", json!({})).await;
    assert_contains(refused.refusal(40001), "MYELIN_MODEL");
}
