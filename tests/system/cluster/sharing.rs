//! What is done through one replica holds on all.

use std::fs;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use super::rig::Cluster;
use crate::harness::{
    Call, Envelope, EventFollower, Json, Outcome, Reply, Server, Site, Socket, V1, assert_contains,
    postgres::Postgres, process::Signal, until,
};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_cursor_from_one_gateway_resumes_on_the_other() {
    let cluster = Cluster::start().await;
    let [near, far] = cluster.session("yolo").await;
    let news = Socket::open(&far.api, V1).await;
    near.run("first").await;
    let seen = EventFollower::replay(&near).await;
    near.run("second").await;

    let (mut socket, last) = (Socket::open(&far.api, V1).await, seen.last().unwrap());
    let cursors = json!({&far.id: {"seq": last["seq"], "epoch": last["epoch"]}});
    socket.request("subscribe", json!({"session_ids": [far.id], "cursors": cursors})).await.unwrap();
    let all = EventFollower::replay(&near).await;
    socket.find(|frame| frame == all.last().unwrap()).await.unwrap();
    let resumed = Vec::from_iter(socket.take().into_iter().filter(|frame| frame["seq"].is_u64()));
    assert!(resumed.ends_with(&all[seen.len()..]), "{resumed:?}");
    // A connection with no subscription hears of the other engine's sessions.
    news.find(|frame| frame["type"] == "event.session.work_changed" && frame["session_id"] == far.id)
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn settings_hold_at_once_and_outlive_a_home_that_is_stale_or_new() {
    let mut cluster = Cluster::start().await;
    let [near, far] = cluster.gateways.clone();
    far.post("/api/v1/config", json!({"default_permission_mode": "yolo"})).await;
    assert_eq!(near.get("/api/v1/config").await["default_permission_mode"], "yolo");

    for (mode, is_new) in [("auto", false), ("manual", true)] {
        cluster.engines[0].end(Signal::TERM).await;
        far.post("/api/v1/config", json!({"default_permission_mode": mode})).await;
        if is_new {
            fs::remove_dir_all(&cluster.home).unwrap();
            myelin_service::write_atomically(&cluster.home.join("config.toml"), b"# stray").unwrap();
        }
        cluster.start_engine_again(0).await;
        until("the file to catch up", async || {
            fs::read_to_string(cluster.home.join("config.toml")).unwrap().contains(&format!("\"{mode}\""))
        })
        .await;
        assert_eq!(far.get("/api/v1/config").await["default_permission_mode"], mode);
    }

    assert_eq!(fs::read(cluster.home.join("exchanged/config.toml.replaced")).unwrap(), b"# stray");

    let add = async |at: usize| {
        cluster.gateways[at % 2]
            .post("/api/v1/config", json!({"models": {format!("m{at}"): {"provider": "scripted"}}}))
            .await
    };
    join_all((0..8).map(add)).await;
    assert_eq!(near.get("/api/v1/config").await["models"].as_object().unwrap().len(), 9);

    cluster.configure("default_permission_mode = \"yolo\"");
    until("an edit by hand to spread", async || {
        far.get("/api/v1/config").await["default_permission_mode"] == "yolo"
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tokens_and_uploads_hold_on_every_replica() {
    let cluster = Cluster::start().await;
    let [near, far] = &cluster.gateways;
    let admin = async |arguments: &[&str]| {
        let mut command = cluster.command(arguments);
        Outcome::of(command.env("MYELIN_TOKEN_FILE", cluster.elsewhere("token")).spawn().unwrap()).await
    };
    let token = admin(&["token", "create", "phone", "--role", "viewer"]).await.expect_code(0).stdout;
    let guest = far.with_token(Some(token.trim()));
    let socket = Socket::open(&guest, V1).await;
    admin(&["token", "revoke", "phone"]).await.expect_code(0);
    socket.closed().await;
    assert_eq!(Envelope::of(guest.request(Method::GET, "/api/v1/sessions").await).await.status, 401);
    assert_contains(&admin(&["token", "rotate"]).await.expect_code(1).stderr, "replace the file");
    assert_contains(&admin(&["backup", "copy.db"]).await.expect_code(1).stderr, "pg_dump");

    let form =
        "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.txt\"\r\n\r\nshared\r\n--b--\r\n";
    let upload = near.request(Method::POST, "/api/v1/files").await;
    let stored = Envelope::of(upload.header("content-type", "multipart/form-data; boundary=b").body(form))
        .await
        .data();
    let download = far.request(Method::GET, &format!("/api/v1/files/{}", stored["id"].text())).await;
    assert_eq!(Envelope::of(download).await.body, "shared");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn search_finds_all_that_both_engines_wrote_together() {
    let cluster = Cluster::start().await;
    let write = async |at: usize| {
        let gateway = &cluster.gateways[at % 2];
        let created = gateway.post("/api/v1/sessions", json!({"metadata": {"cwd": cluster.project}})).await;
        for turn in 0..4 {
            let word = format!("heron{at}x{turn}");
            gateway.session(created["id"].text()).run(&word).await;
            let query = json!({"query": word, "role": "user"});
            until("search to find it", async || {
                let found = cluster.gateways[1 - at % 2].post("/api/v1/search", query.clone()).await;
                found["items"].list().len() == 1
            })
            .await;
        }
    };
    join_all((0..12).map(write)).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tools_cannot_learn_the_database_s_url_or_the_token() {
    let cluster = Cluster::start().await;
    let (engine, token) = (cluster.engines[0].pid(), cluster.elsewhere("token"));
    let look =
        format!("env; tr '\\0' ' ' < /proc/{engine}/cmdline; cat /proc/{engine}/environ {}", token.display());
    cluster.model.script("look", [Reply::calling(Call::bash(look))]);
    let turn = cluster.session("yolo").await[1].run("look").await;
    let seen = turn.tool_outputs()[0];
    assert_contains(seen, "engine --listen");
    assert!(!seen.contains("postgres://") && !seen.contains(super::rig::TOKEN), "{seen}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_deployment_s_settings_apply_once_and_a_new_database_erases_none() {
    let (site, database) = tokio::join!(Site::new(), Postgres::start());
    let site =
        site.with_variable("MYELIN_APPLY_SETTINGS", "true").with_variable("MYELIN_DATABASE", &database.url);
    let mut server = Server::on(site, &[]).await;
    server.api.post("/api/v1/config", json!({"default_permission_mode": "auto"})).await;
    for (deployed, in_force) in [("", "auto"), ("default_permission_mode = \"yolo\"", "yolo")] {
        server.stop().await;
        fs::remove_dir_all(server.home.join("exchanged")).unwrap();
        server.configure(deployed);
        server.start_again().await;
        assert_eq!(server.api.get("/api/v1/config").await["default_permission_mode"], in_force);
    }

    server.stop().await;
    server.edit_store("DELETE FROM settings").await;
    server.start_again().await;
    assert_eq!(server.session().await.run("hello").await.state(), "completed");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn sessions_spread_over_the_engines_and_one_that_cannot_be_reached_stays_out() {
    let cluster = Cluster::start().await;
    until("a session to go to the other engine", async || {
        let [session, _] = cluster.session("yolo").await;
        assert_eq!(session.run("hello").await.state(), "completed");
        cluster.owner(&session).await == Some(1)
    })
    .await;
    let unreachable = Site::new().await.myelin(&["engine", "--database", &cluster.database.url]).await;
    assert_contains(&unreachable.expect_code(78).stderr, "--advertise");
}
