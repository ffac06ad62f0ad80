//! Stores of every released format, which each later Myelin must open whole. The files here never change.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::harness::{Call, Json, Model, Reply, Server, Site};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/system/formats").join(name)
}

/// A later version may add fields, and nothing else.
fn assert_holds(actual: &Value, expected: &Value, at: &str) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            for (key, expected) in expected {
                assert_holds(actual.get(key).unwrap_or(&Value::Null), expected, &format!("{at}.{key}"));
            }
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                assert_holds(actual, expected, &format!("{at}[{index}]"));
            }
        }
        _ => assert_eq!(actual, expected, "at {at}"),
    }
}

pub async fn assert_reads_as_recorded(server: &Server, version: u32) {
    let recorded = std::fs::read(fixture(&format!("{version}.json"))).unwrap();
    for (path, expected) in serde_json::from_slice::<Map<String, Value>>(&recorded).unwrap() {
        assert_holds(&server.api.get(&path).await, &expected, &path);
    }
}

#[tokio::test]
async fn a_version_1_store_opens_whole_and_its_sessions_go_on() {
    let server = Server::on(Site::new().await.with_store(&fixture("1.db")), &[]).await;
    assert_reads_as_recorded(&server, 1).await;
    assert!(server.myelin(&["token", "list"]).await.stdout.contains("dashboard"));

    let id = server.api.get("/api/v1/sessions?busy=true").await["items"][0]["id"].text().to_owned();
    let waiting = server.api.session(&id);
    waiting.answer(&waiting.question().await).await;
    assert_eq!(waiting.finish().await.prompt(), "queued");
    assert!(server.model.last_request("queued").holds("The gist."));
}

#[tokio::test]
async fn a_version_1_log_still_folds_to_the_same_sessions() {
    let site = Site::new().await.with_store(&fixture("1.db"));
    site.edit_store("UPDATE checkpoints SET body = x'00'; UPDATE items SET body = x'00'").await;
    assert_reads_as_recorded(&Server::on(site, &[]).await, 1).await;
}

#[tokio::test]
#[ignore = "writes the fixture for a new format: name its version in MYELIN_NEW_FORMAT"]
async fn record_a_fixture() {
    let version = std::env::var("MYELIN_NEW_FORMAT").unwrap();
    let server = Server::start().await;
    let todos = Call::new("TodoList", json!({"todos": [{"title": "Count", "status": "done"}]}));
    let edit = Reply::saying("Writing 笔记 😀").think("Hm.").call(Call::write("notes", "one\n"));
    server
        .model
        .script("work", [edit, Reply::calling(Call::subagent("count")).call(todos), Reply::saying("Done.")]);
    server.model.script("fail", [Reply::refusing(401, "no such key")]);
    server.model.script("ask", [Reply::calling(Call::question())]);
    server.model.script(Model::SUMMARY, [Reply::saying("The gist.")]);
    server.create_token("dashboard", "viewer").await;

    let archived = server.session().await;
    archived.prompt("work").await;
    archived.approve(&archived.approval().await).await;
    archived.finish().await;
    archived.run("fail").await;
    archived.run("regretted").await;
    archived.post(":undo", json!({})).await;
    let waiting =
        server.api.session(archived.post("/children", json!({"title": "Waiting"})).await["id"].text());
    archived.post(":archive", json!({})).await;
    waiting.post(":compact", json!({})).await;
    waiting.finish().await;
    waiting.prompt("ask").await;
    waiting.question().await;
    waiting.prompt("queued").await;

    let tails = [
        "",
        "/messages",
        "/history",
        "/history?agent_id=agent-0",
        "/prompts",
        "/file-history/changes?turn_id=0",
    ];
    let paths = [&archived, &waiting].into_iter().flat_map(|session| tails.map(|tail| session.path(tail)));
    let mut recorded = Map::new();
    for path in paths.chain([archived.path("/transcript?agent_id=main"), "/api/v1/workspaces".into()]) {
        recorded.insert(path.clone(), server.api.get(&path).await);
    }
    server.myelin(&["backup", fixture(&format!("{version}.db")).to_str().unwrap()]).await.expect_code(0);
    std::fs::write(fixture(&format!("{version}.json")), format!("{:#}\n", Value::Object(recorded))).unwrap();
}
