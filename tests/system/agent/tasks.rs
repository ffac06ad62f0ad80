//! Background commands and subagents.

use serde_json::{Value, json};

use crate::harness::{
    Call, Gate, Json, Reply, Role, Server, Session, assert_contains, eventually, process, until,
};

/// Runs until the project has a file `go`.
const WAITER: &str = "echo $$ > started; echo early; until [ -e go ]; do sleep 0.02; done; echo late";

fn background_waiter() -> Call {
    Call::new("Bash", json!({"command": WAITER, "run_in_background": true, "description": "Waiting"}))
}

async fn task(session: &Session, status: &str) -> String {
    eventually(&format!("a {status} task"), async || {
        let listed = session.get(&format!("/tasks?status={status}")).await;
        Some(listed["items"].list().first()?["id"].text().to_owned())
    })
    .await
}

async fn output(session: &Session, id: &str) -> Value {
    session.get(&format!("/tasks/{id}?with_output=true")).await["output_preview"].take()
}

async fn turn_ends(session: &Session) {
    until("the turn to end", async || session.get("").await["main_turn_active"] == false).await;
}

#[tokio::test]
async fn the_end_of_a_command_wakes_an_idle_agent() {
    let server = Server::start().await;
    server.model.script("start", [Reply::calling(background_waiter())]);
    let session = server.yolo_session().await;
    session.prompt("start").await;
    turn_ends(&session).await;
    let id = task(&session, "running").await;
    until("output", async || output(&session, &id).await == "early\n").await;

    let inspect =
        Reply::calling(Call::new("TaskList", "{}")).call(Call::new("TaskOutput", json!({"task_id": id})));
    server.model.script("inspect", [inspect]);
    session.prompt("inspect").await;
    turn_ends(&session).await;
    let request = server.model.last_request("inspect");
    assert_contains(request.contents("tool")[1], &id);
    assert_contains(request.contents("tool")[2], "early");

    server.write("go", "");
    assert_eq!(session.finish().await.0["origin"]["kind"], "task");
    assert_contains(server.model.last_request("inspect").contents("user")[2], "late");
    assert_eq!(output(&session, &id).await, "early\nlate\n");
    assert!(session.outline().await.ends_with("assistant task assistant"));
}

#[tokio::test]
async fn a_busy_agent_hears_of_a_subagents_end_at_its_next_step() {
    let (server, parent, child) = (Server::start().await, Gate::default(), Gate::default());
    let delegate = Call::new(
        "Agent",
        json!({"prompt": "research", "description": "Research", "run_in_background": true}),
    );
    server
        .model
        .script("start", [Reply::calling(delegate), Reply::calling(Call::read("absent")).wait(&parent)]);
    server.model.script("research", [Reply::saying("The answer is 42.").wait(&child)]);
    let session = server.session().await;
    session.prompt("start").await;
    parent.reached(1).await;
    child.open();
    let id = task(&session, "completed").await;
    parent.open();

    assert_eq!(session.finish().await.prompt(), "start");
    assert!(server.model.last_request("start").holds("The answer is 42."));
    assert_eq!(output(&session, &id).await, "The answer is 42.");
    assert_eq!(session.outline().await, "user assistant tool assistant tool task assistant");
}

#[tokio::test]
async fn a_detached_command_or_subagent_frees_the_turn_and_reports_later() {
    let (server, gate) = (Server::start().await, Gate::default());
    server.model.script("research", [Reply::saying("It is late.").wait(&gate)]);
    let releases: [&dyn Fn(); 2] = [&|| server.write("go", ""), &|| gate.open()];
    for (call, release) in [Call::bash(WAITER), Call::subagent("research")].into_iter().zip(releases) {
        server.model.script("start", [Reply::calling(call)]);
        let session = server.yolo_session().await;
        session.prompt("start").await;
        let id = task(&session, "running").await;
        for detached in [true, false] {
            assert_eq!(session.post(&format!("/tasks/{id}:detach"), json!({})).await["detached"], detached);
        }
        turn_ends(&session).await;
        release();
        assert_eq!(session.finish().await.0["origin"]["kind"], "task");
        assert_contains(server.model.last_request("start").contents("user")[1], "late");
    }
}

#[tokio::test]
async fn a_task_that_is_cancelled_or_lost_ends_its_process_and_is_reported_with_the_next_prompt() {
    for (status, word) in [("cancelled", "killed"), ("failed", "lost")] {
        let server = Server::start().await;
        server.model.script("start", [Reply::calling(background_waiter())]);
        let session = server.yolo_session().await;
        session.prompt("start").await;
        let shell = process::parse(&server.line_in("started").await);
        turn_ends(&session).await;
        let id = task(&session, "running").await;
        if status == "cancelled" {
            session.post(&format!("/tasks/{id}:cancel"), json!({})).await;
        } else {
            server.kill(Role::Engine).await;
        }
        process::ended(shell).await;

        assert_eq!(session.finish().await.prompt(), "start");
        assert_eq!(task(&session, status).await, id);
        assert_eq!(session.attempt(&format!("/tasks/{id}:cancel"), json!({})).await.code(), 40904);
        session.run("next").await;
        assert!(server.model.last_request("next").holds(&format!("{id} ({word})")));
    }
}

#[tokio::test]
async fn the_model_can_stop_a_task() {
    let server = Server::start().await;
    server.model.script("start", [Reply::calling(background_waiter())]);
    let session = server.yolo_session().await;
    session.prompt("start").await;
    let shell = process::parse(&server.line_in("started").await);
    let stop = |id: &str| Call::new("TaskStop", json!({"task_id": id}));
    server.model.script("stop", [Reply::calling(stop(&task(&session, "running").await)).call(stop("none"))]);

    assert_eq!(session.run("stop").await.tool_states(), ["done", "error"]);
    process::ended(shell).await;
}
