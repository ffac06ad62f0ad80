//! What becomes of each kind of unfinished work when the engine dies.

use crate::harness::{
    Audience, Call, Gate, Json, Pages, Reply, Role, Server, Session, Turn, assert_contains, process, until,
};

const ELEVEN_MINUTES_PASS: &str = "UPDATE sessions SET touched_at = touched_at - 660000";

fn endless_command() -> Reply {
    Reply::calling(Call::bash("sleep 300 & echo $$ $! >> started; wait"))
}

async fn prompts_that_ran(session: &Session) -> Vec<String> {
    session.turns().await.iter().map(|turn| format!("{} {}", turn.prompt(), turn.state())).collect()
}

#[tokio::test]
async fn a_pending_approval_keeps_its_id_however_long_it_waits_and_takes_effect_once() {
    let mut server = Server::start().await;
    server.model.script("own", [Reply::calling(Call::bash("echo own >> ran"))]);
    server.model.script("child", [Reply::calling(Call::bash("echo child >> ran")), Reply::saying("Helped.")]);
    server.model.script("parent", [Reply::calling(Call::subagent("child"))]);
    let mut waiting = Vec::new();
    for prompt in ["own", "parent"] {
        let session = server.session().await;
        session.prompt(prompt).await;
        waiting.push((session.approval().await, session));
    }

    server.crash().await;
    server.edit_store(ELEVEN_MINUTES_PASS).await;
    server.start_again().await;
    for _ in 0..3 {
        server.kill(Role::Engine).await;
    }
    for (id, session) in &waiting {
        assert_eq!(&session.approval().await, id);
        session.approve(id).await.data();
        assert_eq!(session.finish().await.tool_states(), ["done"]);
        session.approve(id).await.refusal(40902);
        session.approve("approval_invented").await.refusal(40404);
    }
    assert_eq!(server.read("ran"), "own\nchild\n");
    assert_contains(server.model.last_request("parent").contents("tool")[0], "Helped.");
}

#[tokio::test]
async fn a_pending_question_keeps_its_id_and_its_answer_reaches_the_model() {
    let server = Server::start().await;
    server.model.script("ask", [Reply::calling(Call::question())]);
    let session = server.session().await;
    session.prompt("ask").await;
    let id = session.question().await;

    server.kill(Role::Engine).await;
    assert_eq!(session.question().await, id);
    session.answer(&id).await.data();
    assert_eq!(session.finish().await.state(), "completed");
    assert_contains(server.model.last_request("ask").contents("tool")[0], "Blue");
}

#[tokio::test]
async fn a_model_call_is_asked_again_and_the_queue_keeps_its_order() {
    let (server, gate) = (Server::start().await, Gate::default());
    server.model.script("first", [Reply::saying("Half ").wait(&gate).say("and half.")]);
    let session = server.session().await;
    for prompt in ["first", "second", "third"] {
        session.prompt(prompt).await;
    }
    gate.reached(1).await;

    server.kill(Role::Engine).await;
    gate.reached(2).await;
    assert_eq!(session.get("/prompts").await["queued"].list().len(), 2);
    gate.open();
    session.finish().await;
    assert_eq!(prompts_that_ran(&session).await, ["first completed", "second completed", "third completed"]);
    let first = session.turns().await.remove(0);
    assert_eq!((first.step_states(), &*first.answer()), (vec!["interrupted", "completed"], "Half and half."));
}

#[tokio::test]
async fn a_started_command_dies_with_the_engine_and_never_runs_again() {
    let server = Server::start().await;
    server.model.script("build", [endless_command()]);
    let session = server.yolo_session().await;
    let mut audience = Audience::join(&session).await;
    session.prompt("build").await;
    let started = server.line_in("started").await;

    server.kill(Role::Engine).await;
    for pid in started.split(' ') {
        process::ended(process::parse(pid)).await;
    }
    let turn = session.finish().await;
    assert_eq!((turn.state(), turn.tool_states()), ("completed", vec!["error"]));
    assert_contains(server.model.last_request("build").contents("tool")[0], "outcome is unknown");
    assert_eq!(server.read("started").lines().count(), 1);

    assert_eq!(session.get("/status").await["busy"], false);
    assert_eq!(session.transcript().await["meta"]["activity"], "idle");
    assert!(session.get("/snapshot").await["in_flight_turn"].is_null());
    assert_eq!(session.run("next").await.state(), "completed");
    audience.converge(&Pages::read(&session).await).await;
}

/// The turn has ended, the queue waits, and the next prompt releases it.
async fn assert_abandoned(server: &Server, session: &Session, prompt: &str) {
    assert_eq!(session.finish().await.state(), "cancelled");
    assert_eq!(session.get("/prompts").await["queued"].list().len(), 1);
    assert!(server.model.requests(&format!("after {prompt}")).is_empty());
    session.prompt("go on").await;
    until("the queue to run", async || session.turns().await.len() == 3).await;
    session.finish().await;
    let expected =
        [format!("{prompt} cancelled"), format!("after {prompt} completed"), "go on completed".into()];
    assert_eq!(prompts_that_ran(session).await, expected);
}

#[tokio::test]
async fn three_crashes_in_a_row_end_the_turn_and_hold_the_queue() {
    let (server, gate) = (Server::start().await, Gate::default());
    server.model.script("poison", [Reply::default().wait(&gate)]);
    let session = server.session().await;
    session.prompt("poison").await;
    session.prompt("after poison").await;
    for attempt in 1..=3 {
        gate.reached(attempt).await;
        // The request may leave before its step is stored, and a read waits for that.
        assert_eq!(session.turns().await.iter().flat_map(Turn::step_states).count(), attempt);
        server.kill(Role::Engine).await;
    }
    assert_abandoned(&server, &session, "poison").await;
    assert_eq!(server.model.requests("poison").len(), 3);
}

#[tokio::test]
async fn work_cut_off_over_ten_minutes_ago_does_not_restart() {
    let (mut server, gate) = (Server::start().await, Gate::default());
    server.model.script("think", [Reply::default().wait(&gate)]);
    server.model.script("build", [endless_command()]);
    server.model.script("side", [Reply::default().wait(&gate)]);
    server.model.script("delegate", [Reply::calling(Call::subagent("side"))]);
    let mut sessions = Vec::new();
    for prompt in ["think", "build", "delegate"] {
        let session = server.yolo_session().await;
        session.prompt(prompt).await;
        session.prompt(&format!("after {prompt}")).await;
        sessions.push((session, prompt));
    }
    gate.reached(2).await;
    server.line_in("started").await;

    server.crash().await;
    server.edit_store(ELEVEN_MINUTES_PASS).await;
    server.start_again().await;
    for (session, prompt) in sessions {
        assert_abandoned(&server, &session, prompt).await;
        assert_eq!(server.model.requests(prompt).len(), 1);
    }
}
