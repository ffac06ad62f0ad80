//! Search through the real engine's feed: what changes in a session shows, and the index looks after itself.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{
    Api, Call, Gate, Json, Reply, Role, Server, Session, Site, assert_contains, eventually,
    process::{self, Signal},
    until,
};

const SEARCH: &str = "/api/v1/search";

/// Hits as `title role turn`, oldest first. `None` unless the answer is whole.
async fn hits(api: &Api, mut body: Value) -> Option<Vec<String>> {
    body["sort"] = "time_asc".into();
    let page = api.try_post(SEARCH, &body).await?.data();
    let describe =
        |hit: &Value| format!("{} {} {}", hit["session_title"].text(), hit["role"].text(), hit["turn"]);
    let is_whole = page["index_state"]["state"] == "ready" && page["index_state"]["stale"].is_null();
    is_whole.then(|| page["items"].list().iter().map(describe).collect())
}

/// Waits for the index to give these hits, in any order.
async fn finds(api: &Api, query: &str, expected: &[&str]) {
    until(&format!("{query:?} to find {expected:?}"), async || {
        hits(api, json!({"query": query})).await.is_some_and(|mut hits| {
            hits.sort();
            hits == expected
        })
    })
    .await;
}

async fn live(session: &Session, query: &str) -> Vec<String> {
    hits(&session.api, json!({"query": query, "container": {"session_id": session.id}})).await.unwrap()
}

/// The model answers each prompt with "Noted."
async fn talk(server: &Server, title: &str, prompts: &[&str]) -> Session {
    let session = server.yolo_session().await;
    session.post("/profile", json!({"title": title})).await;
    for prompt in prompts {
        server.model.script(prompt, [Reply::saying("Noted.")]);
        session.run(prompt).await;
    }
    session
}

#[tokio::test]
async fn undo_fork_rename_archive_restore_and_delete_show_in_results() {
    let server = Server::start().await;
    let (api, session) = (&server.api, talk(&server, "A", &["otter one", "otter two"]).await);
    finds(api, "otter", &["A user 0", "A user 1"]).await;

    let fork = api.session(session.post(":fork", json!({"title": "B"})).await["id"].text());
    finds(api, "otter", &["A user 0", "A user 1", "B user 0", "B user 1"]).await;

    session.post(":undo", json!({"count": 1})).await;
    assert_eq!(live(&session, "otter").await, ["A user 0"]);
    finds(api, "two", &["B user 1"]).await;
    server.model.script("otter three", [Reply::saying("Noted.")]);
    session.run("otter three").await;
    finds(api, "three", &["A user 1"]).await;

    fork.post("/profile", json!({"title": "Beaver"})).await;
    finds(api, "beaver", &["Beaver title null"]).await;
    finds(api, "b", &[]).await;

    fork.post(":archive", json!({})).await;
    finds(api, "otter", &["A user 0", "A user 1"]).await;
    assert_eq!(live(&fork, "two").await, ["Beaver user 1"]);
    fork.post(":restore", json!({})).await;
    finds(api, "one", &["A user 0", "Beaver user 0"]).await;

    session.post(":delete", json!({})).await;
    assert_eq!(live(&session, "otter").await, [""; 0]);
    finds(api, "otter", &["Beaver user 0", "Beaver user 1"]).await;
    let state = &api.post(SEARCH, json!({"query": "otter"})).await["index_state"];
    assert_eq!(*state, json!({"state": "ready", "indexed_sessions": 1, "total_sessions": 1, "documents": 5}));
}

#[tokio::test]
async fn a_query_sees_every_change_acknowledged_before_it_or_says_that_it_is_stale() {
    let server = Server::start().await;
    for action in [":delete", ":undo", ":clear", ":archive"] {
        let session = talk(&server, "A", &["otter"]).await;
        finds(&server.api, "otter", &["A user 0"]).await;
        // The feed pauses after sending this change, so the next is still unsent when the query begins.
        session.post("/profile", json!({"title": "B"})).await;
        session.post(action, json!({})).await;
        let page = server.api.post(SEARCH, json!({"query": "otter"})).await;
        assert!(page["items"] == json!([]) || page["index_state"]["stale"] == true, "{action}: {page}");
        finds(&server.api, "otter", &[]).await;
    }
}

#[tokio::test]
async fn a_subagents_turns_go_with_the_turn_that_started_them() {
    let server = Server::start().await;
    let (api, session) = (&server.api, talk(&server, "A", &[]).await);
    let resume = json!({"description": "again", "prompt": "errand two", "resume": "agent-0"});
    for (prompt, errand, call) in [
        ("first", "errand one", Call::subagent("errand one")),
        ("second", "errand two", Call::new("Agent", resume)),
    ] {
        server.model.script(prompt, [Reply::default().call(call), Reply::saying("Noted.")]);
        server.model.script(errand, [Reply::saying("heron")]);
        session.run(prompt).await;
    }
    finds(api, "heron", &["A assistant 0", "A assistant 1"]).await;

    session.post(":undo", json!({"count": 1})).await;
    assert_eq!(live(&session, "heron").await, ["A assistant 0"]);
    let fork = api.session(session.post(":fork", json!({"title": "B"})).await["id"].text());
    finds(api, "heron", &["A assistant 0", "B assistant 0"]).await;

    fork.post(":clear", json!({})).await;
    finds(api, "heron", &["A assistant 0"]).await;
}

#[tokio::test]
async fn a_running_turn_is_searched_and_the_index_ends_up_agreeing_with_the_session() {
    let (server, gate) = (Server::start().await, Gate::default());
    let first = Reply::default().think("heron thought").say("heron 苍鹭").wait(&gate);
    let calls = first.call(Call::bash("echo heron-$((6*7))")).call(Call::subagent("heron errand"));
    server.model.script("heron prompt", [calls, Reply::saying("heron done")]);
    server.model.script("heron errand", [Reply::saying("heron report")]);
    let session = talk(&server, "A", &[]).await;
    session.prompt("heron prompt").await;
    finds(&server.api, "heron", &["A user 0"]).await;
    until("streamed text to be found", async || live(&session, "苍鹭").await == ["A assistant 0"]).await;
    gate.open();
    session.finish().await;
    finds(&server.api, "done", &["A assistant 0"]).await;

    let workspace = session.get("").await["workspace_id"].clone();
    let search = async |container: Value| {
        let body =
            json!({"query": "heron", "sort": "time_asc", "include_tool_calls": true, "container": container});
        server.api.post(SEARCH, body).await
    };
    let indexed = search(json!({"workspace_id": workspace})).await;
    let read = search(json!({"session_id": session.id})).await;
    assert_eq!((indexed["source"].text(), read["source"].text()), ("index", "live"));
    assert_eq!(indexed["items"], read["items"]);
    let mut snippets = read["items"].column("snippet");
    snippets.sort_unstable();
    assert_eq!(snippets, ["echo heron-$((6*7))", "heron done", "heron prompt", "heron report", "heron 苍鹭"]);
    assert_eq!(search(json!({"workspace_id": "another"})).await["items"], json!([]));
    finds(&server.api, "echo", &[]).await;
}

#[tokio::test]
async fn while_the_indexer_is_down_turns_go_on_and_it_catches_up_without_duplicates() {
    let server = Server::start().await;
    let session = talk(&server, "A", &["otter committed"]).await;
    finds(&server.api, "otter", &["A user 0"]).await;
    session.run("otter pending").await;

    // A supervisor that is stopped starts no successor.
    let indexer = server.pid(Role::Indexer).await;
    server.signal(Signal::STOP);
    process::signal(indexer, Signal::KILL);
    process::ended(indexer).await;
    assert_eq!(session.run("otter missed").await.state(), "completed");
    let refused = server.api.attempt(SEARCH, json!({"query": "otter"})).await;
    assert_contains(refused.refusal(50001), "search is unavailable: the indexer is not running");
    server.signal(Signal::CONT);

    let prompts = async || hits(&server.api, json!({"query": "otter", "role": "user"})).await;
    assert_eq!(eventually("a successor", prompts).await, ["A user 0", "A user 1", "A user 2"]);

    server.kill(Role::Engine).await;
    talk(&server, "B", &["beaver"]).await;
    finds(&server.api, "beaver", &["B user 0"]).await;
    assert_eq!(eventually("an answer", prompts).await.len(), 3);
    assert!(!server.log().contains("rebuilding"));
}

#[tokio::test]
async fn a_damaged_or_missing_index_is_rebuilt() {
    let mut server = Server::start().await;
    let index = server.home.join("search-index");
    talk(&server, "A", &["otter"]).await;
    finds(&server.api, "otter", &["A user 0"]).await;

    server.stop().await;
    let files = fs::read_dir(&index).unwrap().map(|entry| entry.unwrap().path());
    for path in files.filter(|path| path.extension().is_some_and(|extension| extension == "store")) {
        let mut bytes = fs::read(&path).unwrap();
        bytes[0] ^= 0xff;
        fs::write(path, bytes).unwrap();
    }
    server.start_again().await;
    finds(&server.api, "otter", &["A user 0"]).await;
    assert_contains(&server.log(), "rebuilding the search index");

    fs::rename(&index, server.elsewhere("taken")).unwrap();
    talk(&server, "B", &["otter"]).await;
    finds(&server.api, "otter", &["A user 0", "B user 0"]).await;
}

#[tokio::test]
async fn a_restored_backup_loses_later_text_even_if_it_has_outgrown_the_index() {
    let mut server = Server::start().await;
    talk(&server, "A", &["otter"]).await;
    let backup = server.elsewhere("backup.db");
    server.myelin(&["backup", backup.to_str().unwrap()]).await.expect_code(0);
    talk(&server, "Lost", &["otter"]).await;
    finds(&server.api, "otter", &["A user 0", "Lost user 0"]).await;
    server.stop().await;

    // The backup is written to elsewhere, so the indexer never sees its numbers fall.
    let mut other = Server::on(Site::new().await.with_store(&backup), &[]).await;
    talk(&other, "C", &["otter", "more", "and more"]).await;
    other.stop().await;
    fs::copy(other.store_file(), server.store_file()).unwrap();
    server.start_again().await;
    finds(&server.api, "otter", &["A user 0", "C user 0"]).await;
}

#[tokio::test]
async fn the_command_searches_with_or_without_a_server() {
    let site = Site::new().await;
    site.model.script("请修复登录页面", [Reply::saying("登录 is \x1b[2Jfixed")]);
    site.myelin(&["run", "请修复登录页面"]).await.expect_code(0);

    let found = site.myelin(&["search", "登录", "--role=assistant"]).await.expect_code(0).stdout;
    assert_contains(&found, "(assistant, turn 0 of main)\n    登录 is \\u{1b}[2Jfixed\n");
    assert_contains(&site.myelin(&["search", "absent"]).await.expect_code(1).stderr, "nothing found");
    assert_contains(&site.myelin(&["search", "--literal", "x"]).await.expect_code(1).stderr, "at least 2");

    let server = Server::on(site, &[]).await;
    let found = server.myelin(&["search", "--json", "--sort=oldest", "登录"]).await.expect_code(0).stdout;
    let found = Value::from_iter(found.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(found.column("role"), ["title", "user", "assistant"]);
}
