//! A store that is damaged, full, too new, or restored from a backup.

use reqwest::Method;
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
use serde_json::json;
use sqlx::Connection;

use crate::harness::{
    Audience, Call, Envelope, Gate, Json, Pages, Reply, Role, Server, Session, Site, Socket, V1,
    assert_contains, until,
};

/// The first half of a record. SQLite and PostgreSQL both take these.
const TORN: &str = "substr(body, 1, length(body) / 2)";
const GARBAGE: &str = "'garbage'";

/// A stopped server with one session of three turns, and that session's pages.
async fn stored_session() -> (Server, Session, Pages) {
    let mut server = Server::start().await;
    server.model.script("two", [Reply::saying("Looking.").call(Call::read("absent"))]);
    let session = server.session().await;
    for prompt in ["one", "two", "three"] {
        session.run(prompt).await;
    }
    let pages = Pages::read(&session).await;
    server.stop().await;
    (server, session, pages)
}

/// Returns the prompts that the model is still told of.
async fn assert_usable(server: &Server, session: &Session) -> Vec<String> {
    assert_eq!(server.api.get("/api/v1/sessions").await["items"].column("id"), [&session.id]);
    for read in ["/snapshot", "/history", "/messages"] {
        session.get(read).await;
    }
    let turn = session.run("next").await;
    assert_eq!((turn.prompt(), turn.state()), ("next", "completed"));
    server.model.last_request("next").contents("user").into_iter().map(str::to_owned).collect()
}

#[tokio::test]
async fn what_is_derived_from_the_log_is_made_again_when_damaged() {
    for damage in [GARBAGE, "substr(body, 1, 0)", TORN] {
        for rows in
            ["items SET body = {} WHERE turn = 1", "checkpoints SET body = {}", "sessions SET body = {}"]
        {
            let (mut server, session, pages) = stored_session().await;
            let edit = format!("UPDATE {}", rows.replace("{}", damage));
            println!("{edit}");
            server.edit_store(&edit).await;
            server.start_again().await;
            pages.assert_unchanged(&session).await;
            assert_eq!(assert_usable(&server, &session).await, ["one", "two", "three", "next"]);
        }
    }
}

#[tokio::test]
async fn a_torn_entry_in_the_middle_of_the_log_is_kept_and_blocks_nothing() {
    let (mut server, session, _) = stored_session().await;
    let middle = "(SELECT position FROM log ORDER BY position LIMIT 1 OFFSET 3)";
    server.edit_store(&format!("UPDATE log SET body = {TORN} WHERE position = {middle}")).await;
    server.start_again().await;

    let mut socket = Socket::open(&server.api, V1).await;
    socket
        .request("subscribe", json!({"session_ids": [session.id], "cursors": {&session.id: {"seq": 0}}}))
        .await;
    socket.first("resync_required").await;
    assert_eq!(assert_usable(&server, &session).await, ["one", "two", "three", "next"]);
}

#[tokio::test]
async fn a_session_outlives_the_loss_of_any_entry_together_with_its_checkpoint() {
    let (server, session, _) = stored_session().await;
    let mut store = server.open_store().await;
    let entries: i64 = sqlx::query_scalar("SELECT count(*) FROM log").fetch_one(&mut store).await.unwrap();
    store.close().await.unwrap();

    // The first entry says whose session it is.
    for offset in 1..entries {
        println!("entry {offset}");
        let site = Site::new().await.with_store(&server.store_file());
        let entry = format!("(SELECT position FROM log ORDER BY position LIMIT 1 OFFSET {offset})");
        site.edit_store(&format!("UPDATE log SET body = {GARBAGE} WHERE position = {entry}")).await;
        site.edit_store(&format!("UPDATE checkpoints SET body = {GARBAGE}")).await;
        let copy = Server::on(site, &[]).await;
        let remembered = assert_usable(&copy, &copy.api.session(&session.id)).await;
        assert_eq!(remembered, ["one", "two", "three", "next"]);
        assert_contains(&copy.log(), "damaged log entry");
    }
}

#[tokio::test]
async fn damage_at_the_tail_of_a_running_turn_ends_it_without_running_its_tool_again() {
    let mut server = Server::start().await;
    server.model.script("build", [Reply::calling(Call::bash("echo >> started; sleep 300"))]);
    let session = server.yolo_session().await;
    session.run("one").await;
    session.prompt("build").await;
    server.line_in("started").await;
    server.crash().await;
    server
        .edit_store(&format!(
            "UPDATE log SET body = {GARBAGE} WHERE position = (SELECT max(position) FROM log)"
        ))
        .await;
    server.start_again().await;

    assert_eq!(session.finish().await.state(), "cancelled");
    assert_eq!(assert_usable(&server, &session).await[..2], ["one", "build"]);
    assert_eq!(server.read("started"), "\n");
    assert_contains(&server.log(), "damaged log entry");
    server.stop().await;
    // It is still there, for whoever wants to look into it.
    server.edit_store(&format!("DELETE FROM log WHERE body = {GARBAGE}")).await;
}

#[tokio::test]
async fn a_session_beyond_mending_takes_no_list_with_it() {
    let (mut server, session, _) = stored_session().await;
    for table in ["log", "checkpoints", "sessions"] {
        server.edit_store(&format!("UPDATE {table} SET body = {GARBAGE}")).await;
    }
    server.start_again().await;
    assert_contains(session.attempt_prompt("next").await.refusal(50003), "damaged");
    assert_usable(&server, &server.session().await).await;
}

#[tokio::test]
async fn a_full_disk_refuses_new_work_loses_nothing_and_passes() {
    let (server, gate) = (Server::start().await, Gate::default());
    server.model.script("running", [Reply::saying("Text.").wait(&gate).call(Call::bash("echo >> ran"))]);
    let (busy, idle) = (server.yolo_session().await, server.session().await);
    let mut audience = Audience::join(&busy).await;
    idle.run("before").await;
    busy.prompt("running").await;
    busy.prompt("queued").await;
    gate.reached(1).await;

    let (engine, usual) = (server.pid(Role::Engine).await, getrlimit(Resource::Fsize));
    prlimit(Some(engine), Resource::Fsize, Rlimit { current: Some(0), ..usual }).unwrap();
    idle.attempt_prompt("refused").await.refusal(50003);
    server.api.attempt("/api/v1/sessions", json!({"metadata": {"cwd": server.project}})).await.refusal(50003);
    gate.open();
    until("the turn's commit to fail", async || server.log().contains(&busy.id)).await;
    busy.attempt_prompt("refused").await.refusal(50003);
    assert_eq!(server.read("ran"), "", "a command ran although its start was not stored");
    assert_eq!(idle.turns().await.len(), 1);

    prlimit(Some(engine), Resource::Fsize, usual).unwrap();
    assert_eq!(busy.finish().await.prompt(), "queued");
    assert_eq!((&*busy.turns().await[0].answer(), &*server.read("ran")), ("Text.Done.", "\n"));
    assert_eq!(server.model.requests("running").len(), 3, "the lost step, its repeat, and the last");
    idle.run("after").await;
    assert_eq!(server.model.last_request("after").contents("user"), ["before", "after"]);
    audience.converge(&Pages::read(&busy).await).await;
    assert_eq!(server.pid(Role::Engine).await, engine);
}

#[tokio::test]
async fn a_page_that_a_full_disk_keeps_from_being_mended_is_refused_until_it_is_whole() {
    let (mut server, session, pages) = stored_session().await;
    server.edit_store(&format!("UPDATE items SET body = {GARBAGE} WHERE turn = 1")).await;
    server.start_again().await;

    let (engine, usual) = (server.pid(Role::Engine).await, getrlimit(Resource::Fsize));
    prlimit(Some(engine), Resource::Fsize, Rlimit { current: Some(0), ..usual }).unwrap();
    let history = server.api.request(Method::GET, &format!("/api/v1/sessions/{}/history", session.id)).await;
    Envelope::of(history).await.refusal(50003);
    prlimit(Some(engine), Resource::Fsize, usual).unwrap();
    pages.assert_unchanged(&session).await;
}

#[tokio::test]
async fn a_store_from_a_newer_version_is_refused_and_left_whole() {
    let (mut server, session, pages) = stored_session().await;
    server.edit_store("INSERT INTO format (version) VALUES (9999)").await;
    let refused = server.myelin(&["up", "--no-open", "--port=0"]).await.expect_code(1);
    assert!(refused.stderr.contains("9999") && refused.stderr.contains("upgrade"), "{refused:?}");

    server.edit_store("DELETE FROM format WHERE version = 9999").await;
    server.start_again().await;
    pages.assert_unchanged(&session).await;
}

#[tokio::test]
async fn a_backup_made_during_work_restores_to_a_working_home() {
    let (server, gate) = (Server::start().await, Gate::default());
    server.model.script("running", [Reply::saying("Never finished").wait(&gate)]);
    let (idle, busy) = (server.session().await, server.session().await);
    idle.run("hello").await;
    busy.prompt("running").await;
    busy.prompt("queued").await;
    let file = server.elsewhere("backup.db");
    server.myelin(&["backup", file.to_str().unwrap()]).await.expect_code(0);
    let again = server.myelin(&["backup", file.to_str().unwrap()]).await.expect_code(1);
    assert_contains(&again.stderr, "exists");

    let restored = Server::on(Site::new().await.with_store(&file), &[]).await;
    Pages::read(&idle).await.assert_unchanged(&restored.api.session(&idle.id)).await;
    assert_eq!(restored.api.session(&busy.id).finish().await.prompt(), "queued");
    assert_eq!(restored.model.last_request("queued").contents("user"), ["running", "queued"]);
}
