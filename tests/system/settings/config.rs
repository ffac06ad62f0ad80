//! Edits of `config.toml`, by route and by hand.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use futures_util::future::join_all;
use serde_json::json;

use super::config_text;
use crate::harness::{API_KEY, Json, Server, Site, Socket, V1, V3, assert_contains};

const CONFIG: &str = "/api/v1/config";

#[tokio::test]
async fn an_edit_keeps_comments_line_endings_the_link_and_the_mode() {
    let site = Site::unconfigured().await;
    let (link, target) = (site.home.join("config.toml"), site.elsewhere("dotfile.toml"));
    let text = "\u{feff}# Mine\r\nsandbox   = 'on' # always\r\n\r\n# Loops\r\n[loop_control]\r\nmax_steps_per_turn = 5 # few\r\n";
    fs::write(&target, text).unwrap();
    fs::set_permissions(&target, Permissions::from_mode(0o640)).unwrap();
    symlink(&target, &link).unwrap();
    let server = Server::on(site, &[]).await;

    let patch =
        json!({"sandbox": "on", "loop_control": {"maxStepsPerTurn": 7}, "thinking": {"effort": "low"}});
    assert_eq!(server.api.post(CONFIG, patch).await["loop_control"], json!({"maxStepsPerTurn": 7}));
    assert_eq!(config_text(&server), text.replace('5', "7") + "\r\n[thinking]\r\neffort = \"low\"\r\n");
    assert!(link.is_symlink());
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);

    fs::set_permissions(&target, Permissions::from_mode(0o440)).unwrap();
    assert_contains(server.api.attempt(CONFIG, json!({"yolo": true})).await.refusal(50003), "read-only");
}

#[tokio::test]
async fn an_edit_that_is_wrong_anywhere_changes_nothing() {
    let server = Server::start().await;
    let before = config_text(&server);
    for (mut patch, field) in [
        (json!({"default_model": "absent"}), "default_model"),
        (json!({"providers": {"scripted": null}}), "models.scripted.provider"),
        (json!({"providers": {"scripted": {"type": API_KEY}}}), "providers.scripted.type"),
        (json!({"loop_control": {"max_steps_per_turn": 0}}), "loop_control.max_steps_per_turn"),
    ] {
        patch["default_plan_mode"] = json!(true);
        let refused = server.api.attempt(CONFIG, patch).await;
        assert!(!refused.refusal(40001).contains(API_KEY));
        assert_eq!(refused.body["details"][0]["path"], field);
        assert_eq!(config_text(&server), before);
    }
}

#[tokio::test]
async fn edits_at_the_same_time_all_take_effect() {
    let server = Server::start().await;
    let add = |n| server.api.post(CONFIG, json!({"models": {format!("m{n}"): {"provider": "scripted"}}}));
    join_all((0..24).map(add)).await;
    assert_eq!(server.api.get("/api/v1/models").await["items"].list().len(), 25);
}

#[tokio::test]
async fn secrets_are_never_shown_and_survive_a_client_sending_back_what_it_read() {
    let server = Server::start().await;
    let sockets = [Socket::open(&server.api, V1).await, Socket::open(&server.api, V3).await];
    server.configure(
        r#"token = "SECRET"
        [thinking]
        note = "SECRET"
        [services.search]
        api_key = "SECRET"
        [[hooks]]
        event = "Stop"
        command = "notify --key SECRET"
        [providers.proxy]
        type = "openai"
        base_url = "http://me:SECRET@127.0.0.1:1/v1?key=SECRET"
        api_key = "SECRET"
        custom_headers = { X-Key = "SECRET" }
        oauth = { refresh = "SECRET" }
        [models.proxied]
        provider = "proxy"
        api_key = "SECRET"
        "#,
    );
    let (before, mut shown) = (config_text(&server), server.api.get(CONFIG).await);
    let proxy = json!({"type": "openai", "base_url": "http://127.0.0.1:1/v1", "has_api_key": true});
    assert_eq!(shown["providers"]["proxy"], proxy);
    let changed = sockets[0].first("event.config.changed").await;
    let announced = sockets[1].first("config").await;
    assert_eq!((&changed["payload"]["config"], &announced["config"]), (&shown, &shown));
    assert_eq!(announced["changed_fields"], json!(["hooks", "models", "providers", "thinking", "services"]));

    shown["default_permission_mode"] = json!("auto");
    let mut said = server.api.post(CONFIG, shown).await.to_string();
    assert_eq!(config_text(&server).replace("default_permission_mode = \"auto\"\n", ""), before);
    for path in ["/api/v1/providers", "/api/v1/models"] {
        said += &server.api.get(path).await.to_string();
    }
    assert!(!said.contains("SECRET") && !said.contains(API_KEY), "{said}");
}

#[tokio::test]
async fn a_file_that_breaks_is_announced_and_left_for_its_author_to_mend() {
    let server = Server::start().await;
    let (v1, v3) = (Socket::open(&server.api, V1).await, Socket::open(&server.api, V3).await);
    let good = server.api.get(CONFIG).await;
    server.configure("yolo = ");
    assert_contains(
        v1.first("event.config.warning").await["payload"]["warnings"][0]["message"].text(),
        "line 1",
    );
    assert_contains(v3.first("config.warning").await["warnings"][0].text(), "line 1");
    assert_eq!(server.api.get(CONFIG).await, good);
    assert_contains(server.api.attempt(CONFIG, json!({"yolo": true})).await.refusal(40001), "line 1");
    assert!(config_text(&server).starts_with("yolo = \n"));

    server.configure("");
    v3.find(|frame| frame["warnings"] == json!([])).await.unwrap();
    assert_eq!(server.api.post(CONFIG, json!({"yolo": true})).await["default_permission_mode"], "yolo");
}
