//! Lists of sessions, and what scripts do with many: batches, waiting, export and removing a workspace.

use std::{
    fs,
    io::{Cursor, read_to_string},
};

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{
    API_KEY, Call, Envelope, Gate, Json, Reply, Role, Server, Session, Socket, V1, V3, assert_contains,
};

const LIST: &str = "/api/v2/sessions";

async fn session_in(server: &Server, folder: &str) -> Session {
    let cwd = server.project.join(folder);
    fs::create_dir_all(&cwd).unwrap();
    let created = server.api.post("/api/v1/sessions", json!({"metadata": {"cwd": cwd}})).await;
    server.api.session(created["id"].text())
}

async fn list(server: &Server, query: &str) -> Value {
    server.api.get(&format!("{LIST}?{query}")).await
}

/// Follows the tokens to the end.
async fn every_page(server: &Server, query: &str, key: &str) -> Vec<Value> {
    let (mut all, mut token) = (Vec::new(), String::new());
    loop {
        let page = list(server, &format!("{query}{token}")).await;
        all.extend_from_slice(page[key].list());
        let Some(next) = page["next_page_token"].as_str() else {
            assert_eq!(page["total"], all.len());
            return all;
        };
        token = format!("&page_token={next}");
    }
}

#[tokio::test]
async fn pages_and_groups_agree_with_the_whole_list_in_every_order() {
    let server = Server::start().await;
    server.model.script("hello", [Reply::saying("Hi.")]);
    let mut sessions = Vec::new();
    for folder in ["a", "b", "a", "c", "b", "a", "a"] {
        sessions.push(session_in(&server, folder).await);
    }
    sessions[1].run("hello").await;
    sessions[5].post(":archive", json!({})).await;

    for (sort, time, sign) in [
        ("updated_at_desc", "updated_at", -1),
        ("updated_at_asc", "updated_at", 1),
        ("created_at_desc", "created_at", -1),
    ] {
        let whole = list(&server, &format!("sort=meta.{sort}")).await["items"].list().to_vec();
        assert_eq!(whole.len(), 6);
        assert!(whole.is_sorted_by_key(|item| sign * item["meta"][time].as_i64().unwrap()), "{sort}");
        assert_eq!(every_page(&server, &format!("sort=meta.{sort}&page_size=2"), "items").await, whole);
        assert_eq!(
            list(&server, &format!("sort=meta.{sort}&page_size=4&page=2")).await["items"].list(),
            &whole[4..]
        );

        let query = format!("sort=meta.{sort}&view=by_workspace&page_size=1&group.page_size=2");
        let groups = every_page(&server, &query, "groups").await;
        assert_eq!(groups.len(), 3);
        assert!(groups.is_sorted_by_key(|group| sign * group["sessions"][0]["meta"][time].as_i64().unwrap()));
        for group in &groups {
            let members: Vec<_> =
                whole.iter().filter(|item| item["workspace"] == group["workspace"]).collect();
            assert_eq!(group["total"], members.len());
            assert_eq!(group["sessions"], json!(members[..members.len().min(2)]));
        }
    }

    let prompted = list(&server, "meta.has_prompt=true").await;
    assert_eq!(prompted["items"].column("id"), [&sessions[1].id]);
    let at = &prompted["items"][0]["meta"]["updated_at"];
    let bounded = list(&server, &format!("meta.updated_after={at}&meta.updated_before={at}")).await;
    assert_eq!(bounded["items"], prompted["items"]);
    let archived = list(&server, "meta.archived=true&fields=id,archived").await;
    assert_eq!(archived["items"], json!([{"id": sessions[5].id, "archived": true}]));
    assert_eq!(list(&server, "meta.archived=all&page_size=1").await["total"], 7);
}

#[tokio::test]
async fn a_token_outlives_its_session_but_not_its_query() {
    let server = Server::start().await;
    for _ in 0..3 {
        server.session().await;
    }
    let (whole, first) = (list(&server, "").await, list(&server, "page_size=1").await);
    server.api.session(first["items"][0]["id"].text()).post(":delete", json!({})).await;
    let token = format!("page_token={}", first["next_page_token"].text());
    assert_eq!(list(&server, &format!("page_size=1&{token}")).await["items"][0], whole["items"][1]);

    for (query, code) in [
        (format!("page_size=1&meta.archived=all&{token}"), 40922),
        ("page_token=zz".to_owned(), 40922),
        ("activity.status=asleep".to_owned(), 40001),
        ("page=0".to_owned(), 40001),
        ("include=svn".to_owned(), 40001),
    ] {
        Envelope::of(server.api.request(Method::GET, &format!("{LIST}?{query}")).await).await.refusal(code);
    }
}

#[tokio::test]
async fn a_list_can_include_each_workspaces_branch() {
    let server = Server::start().await;
    session_in(&server, "plain").await;
    let tracked = session_in(&server, "tracked").await;
    let mut init = std::process::Command::new("git");
    init.args(["init", "--quiet", "--initial-branch=topic"]).current_dir(server.project.join("tracked"));
    // Without git, no folder has a branch.
    let branch = init.status().is_ok_and(|status| status.success()).then_some("topic");
    let listed = list(&server, "include=git").await;
    assert_eq!(listed["total"], 2);
    for item in listed["items"].list() {
        let branch = branch.filter(|_| item["id"] == tracked.id);
        assert_eq!(item["git"], json!({"branch": branch, "pull_request": null}));
    }
}

#[tokio::test]
async fn a_batch_reports_on_each_id_once() {
    let server = Server::start().await;
    let id = server.session().await.id;
    for (action, left) in [("archive", 0), ("restore", 1)] {
        let report = server.api.post(&format!("{LIST}:{action}"), json!({"ids": [id, "nobody", id]})).await;
        assert_eq!(report["results"].column("id"), [&id, "nobody"]);
        assert_eq!(
            (&report["succeeded"], &report["results"][1]["error"]["code"]),
            (&json!(1), &json!(40401))
        );
        assert_eq!(list(&server, "").await["total"], left);
    }
    server.api.attempt(&format!("{LIST}:archive"), json!({"ids": []})).await.refusal(40001);
}

#[tokio::test]
async fn a_removed_workspace_loses_its_trust_and_keeps_its_sessions() {
    let server = Server::start().await;
    server.model.script("hello", [Reply::calling(Call::bash("echo hi")), Reply::saying("Hi.")]);
    let session = server.yolo_session().await;
    let id = session.get("").await["workspace_id"].clone();
    let path = format!("/api/v1/workspaces/{}", id.text());
    server.api.post(&format!("{path}/trust"), json!({})).await;
    let (v1, v3) = (Socket::open(&server.api, V1).await, Socket::open(&server.api, V3).await);
    v1.first("server_hello").await;
    v3.first("hello").await;

    Envelope::of(server.api.request(Method::DELETE, &path).await).await.data();
    assert_eq!(v1.first("event.workspace.deleted").await["payload"]["workspace_id"], id);
    assert_eq!(v3.find(|frame| frame["subtype"] == "deleted").await.unwrap()["workspace"]["id"], id);
    assert_eq!(server.api.get("/api/v1/workspaces").await["items"], json!([]));
    server.api.attempt("/api/v1/sessions", json!({"workspace_id": id})).await.refusal(40410);

    assert_eq!(session.run("hello").await.tool_states(), ["done"]);
    session.get("/skills").await;
    assert_eq!(list(&server, "view=by_workspace").await["groups"][0]["total"], 1);

    let again = server.api.post("/api/v1/workspaces", json!({"root": server.project})).await;
    assert_eq!((&again["id"], &again["session_count"]), (&id, &json!(1)));
    assert_eq!(server.api.get(&format!("{path}/trust")).await["trusted"], false);
}

#[tokio::test]
async fn a_script_can_follow_a_turn_by_waiting_even_through_a_restart() {
    let server = Server::start().await;
    let (session, gate) = (server.session().await, Gate::default());
    server.model.script("work", [Reply::calling(Call::bash("true")), Reply::saying("Done.").wait(&gate)]);
    let wait = async |timeout_ms: u64| session.post(":wait", json!({"timeout_ms": timeout_ms})).await;
    assert_eq!(wait(0).await["timed_out"], false);

    session.prompt("work").await;
    let asked = wait(50_000).await;
    assert_eq!(asked["pending_interactions"].column("kind"), ["approval"]);
    assert_eq!(list(&server, "activity.status=approval&activity.status=idle").await["total"], 1);
    session.approve(asked["pending_interactions"][0]["approval_id"].text()).await.data();
    gate.reached(1).await;
    assert_eq!(wait(1).await["timed_out"], true);

    let interfere = async {
        server.kill(Role::Engine).await;
        gate.open();
    };
    let (ended, ()) = tokio::join!(wait(50_000), interfere);
    assert_eq!(
        (&ended["timed_out"], &ended["session"]["last_turn_reason"]),
        (&json!(false), &json!("completed"))
    );
    server.api.session("nobody").attempt(":wait", json!({})).await.refusal(40401);
}

#[tokio::test]
async fn an_export_holds_the_conversation_and_no_secret() {
    let server = Server::start().await;
    server.model.script("pack me", [Reply::calling(Call::subagent("look around")), Reply::saying("Packed.")]);
    server.model.script("look around", [Reply::saying("Nothing here.")]);
    let session = server.yolo_session().await;
    session.run("pack me").await;

    let request = server.api.request(Method::POST, &session.path("/export")).await;
    let response = request.json(&json!({"web_log": server.token()})).send().await.unwrap();
    let mut zip = zip::ZipArchive::new(Cursor::new(response.bytes().await.unwrap())).unwrap();
    let expected = [
        ("session.json", session.id.as_str()),
        ("history/main.jsonl", "Packed."),
        ("history/agent-0.jsonl", "Nothing here."),
        ("wire.jsonl", "TurnEnd"),
    ];
    assert_eq!(zip.len(), expected.len());
    for (name, part) in expected {
        let text = read_to_string(zip.by_name(name).unwrap()).unwrap();
        assert_contains(&text, part);
        assert!(text.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{name}");
        assert!(!text.contains(API_KEY) && !text.contains(&server.token()), "{name}");
    }
}
