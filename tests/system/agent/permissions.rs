//! Plan mode, permission rules, and fetching from a private address.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use axum::Router;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::server_with;
use crate::harness::{Call, Json, Reply, Server, Session, assert_contains};

async fn reject(session: &Session, feedback: &str) {
    let answer = json!({"decision": "rejected", "feedback": feedback});
    session.post(&format!("/approvals/{}", session.approval().await), answer).await;
}

#[tokio::test]
async fn plan_mode_refuses_edits_until_a_plan_is_approved_even_across_a_restart() {
    let mut server = Server::start().await;
    let edit = || Reply::calling(Call::write("code", "text"));
    server.model.script("delegated", [edit()]);
    server.model.script("think", [edit().call(Call::subagent("delegated"))]);
    let session = server.yolo_session().await;
    let mut prompt = Session::prompt_body("think");
    prompt["plan_mode"] = true.into();
    session.post("/prompts", prompt).await;
    let turn = session.finish().await;
    assert_eq!((turn.tool_states(), &*server.read("code")), (vec!["error", "done"], ""));

    let plan_file = turn.tool_outputs()[0].split_whitespace().find(|word| word.ends_with(".md")).unwrap();
    let submit = |plan| {
        [Reply::calling(Call::write(plan_file, plan)), Reply::calling(Call::new("ExitPlanMode", "{}"))]
    };
    server.model.script("plan", [&submit("First")[..], &submit("Second"), &[edit()]].concat());
    session.prompt("plan").await;
    reject(&session, "think again").await;
    session.approval().await;
    server.restart().await;
    assert_eq!(session.get("/status").await["plan_mode"], true);
    session.approve(&session.approval().await).await.data();
    session.finish().await;

    assert_eq!((&session.get("/status").await["plan_mode"], &*server.read("code")), (&json!(false), "text"));
    assert!(server.model.last_request("plan").holds("think again"));
    let plans = session.get("/transcript/plan?agent_id=main").await["plans"].take();
    assert_eq!(plans.column("plan"), ["First", "Second"]);
    assert_eq!(plans[0]["review"], json!({"state": "rejected", "feedback": "think again"}));
    assert_eq!(plans[1]["review"]["state"], "approved");
}

#[tokio::test]
async fn a_rule_that_allows_one_command_does_not_allow_the_rest_of_its_line() {
    let server = server_with("[[permission.rules]]\ndecision = 'allow'\npattern = 'Bash(git *)'\n").await;
    server.write("x", "precious");
    let lines = ["git status", "git status; rm -rf x"];
    server.model.script("go", lines.map(|line| Reply::calling(Call::bash(line))));
    let session = server.session().await;
    session.prompt("go").await;

    session.approval().await;
    let asked = session.get("/approvals?status=pending").await;
    assert_eq!(asked["items"][0]["tool_input_display"]["command"], lines[1]);
    reject(&session, "no").await;
    session.finish().await;
    assert_eq!(server.read("x"), "precious");
}

#[tokio::test]
async fn a_rule_that_denies_holds_in_yolo_and_for_subagents() {
    let server = server_with("[[permission.rules]]\ndecision = 'deny'\npattern = 'Bash(rm *)'\n").await;
    server.write("x", "precious");
    server.model.script("delegated", [Reply::calling(Call::bash("rm x"))]);
    server
        .model
        .script("go", [Reply::calling(Call::bash("git status; rm -rf x")).call(Call::subagent("delegated"))]);
    let turn = server.yolo_session().await.run("go").await;

    assert_contains(turn.tool_outputs()[0], "Bash(rm *)");
    assert_eq!(server.read("x"), "precious");
}

#[tokio::test]
async fn a_loopback_server_is_not_contacted_until_the_fetch_is_approved() {
    let (listener, visits) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    let (url, counter) = (format!("http://{}/page", listener.local_addr().unwrap()), visits.clone());
    let routes = Router::new().fallback(async move || format!("visit {}", counter.fetch_add(1, SeqCst) + 1));
    let _serving = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()));
    let server = Server::start().await;
    server.model.script("fetch", vec![Reply::calling(Call::new("FetchURL", json!({"url": url}))); 2]);
    let session = server.session().await;
    session.prompt("fetch").await;

    reject(&session, "not yet").await;
    let approval = session.approval().await;
    let asked = session.get("/approvals?status=pending").await;
    assert_eq!(asked["items"][0]["tool_input_display"], json!({"kind": "url_fetch", "url": url}));
    assert_eq!(visits.load(SeqCst), 0);
    session.approve(&approval).await.data();
    assert_contains(session.finish().await.tool_outputs()[1], "visit 1");
}

#[tokio::test]
async fn an_approval_does_not_outweigh_what_changed_while_it_waited() {
    let server = Server::start().await;
    let (outside, session) = (server.elsewhere("outside"), server.session().await);
    std::fs::write(&outside, "untouched").unwrap();
    server.model.script("write", [Reply::calling(Call::write("notes", "text"))]);
    session.prompt("write").await;
    let approval = session.approval().await;
    std::os::unix::fs::symlink(&outside, server.project.join("notes")).unwrap();
    session.approve(&approval).await;
    assert_contains(session.finish().await.tool_outputs()[0], "leads somewhere else");
    assert_eq!(std::fs::read_to_string(outside).unwrap(), "untouched");

    server.model.script("touch", [Reply::calling(Call::bash("touch made"))]);
    session.prompt("touch").await;
    let approval = session.approval().await;
    server.configure("[[permission.rules]]\ndecision = 'deny'\npattern = 'Bash(touch *)'\n");
    // Asking for the server's warnings has it read the file at once.
    session.get("/warnings").await;
    session.approve(&approval).await;
    assert_contains(session.finish().await.tool_outputs()[0], "denies");
}

#[tokio::test]
async fn what_a_command_leaves_running_ends_when_its_session_is_archived() {
    let server = Server::start().await;
    server.model.script("serve", [Reply::calling(Call::bash("sleep 300 & echo $! > pid"))]);
    let session = server.yolo_session().await;
    session.run("serve").await;
    let process = std::path::Path::new("/proc").join(server.read("pid").trim());
    assert!(process.exists());
    session.post(":archive", json!({})).await;
    crate::harness::eventually("the process to end", async || (!process.exists()).then_some(())).await;
}
