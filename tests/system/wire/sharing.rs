//! A Wire client's calls while the session has work that it did not ask for.

use std::fs;

use serde_json::{Value, json};

use super::client::{SESSION, Wire};
use crate::harness::{Call, Gate, Json, Reply, Server, eventually, until};

/// A session in the middle of a turn that came over REST.
async fn busy(params: Value) -> (Server, Wire, Gate) {
    let (server, gate) = (Server::start().await, Gate::default());
    server.model.script("theirs", [Reply::saying("Theirs.").wait(&gate)]);
    let mut wire = Wire::start(&server, &[], params).await;
    server.api.session(SESSION).prompt("theirs").await;
    wire.next("ContentPart").await;
    (server, wire, gate)
}

fn brackets(wire: &Wire) -> Vec<&str> {
    wire.seen.iter().map(|message| message["type"].text()).filter(|kind| kind.starts_with("Turn")).collect()
}

#[tokio::test]
async fn the_end_of_a_clients_task_waits_for_its_next_turn() {
    let server = Server::start().await;
    let command = "until [ -e go ]; do sleep 0.02; done";
    let task =
        Call::new("Bash", json!({"command": command, "run_in_background": true, "description": "Wait"}));
    server.model.script("start", [Reply::calling(task)]);
    let (mut wire, rest) = (Wire::start(&server, &["--yolo"], json!({})).await, server.api.session(SESSION));
    wire.turn("start").await;
    server.write("go", "");
    until("the task's end", async || !rest.get("/tasks?status=completed").await["items"].list().is_empty())
        .await;

    wire.turn("next").await;
    assert_eq!(brackets(&wire), ["TurnBegin", "TurnEnd"]);
    assert_eq!(wire.all("Notification")[0]["type"], "task.completed");
    assert_eq!(rest.turns().await.len(), 2);
}

#[tokio::test]
async fn a_queued_prompt_cannot_steer_and_ends_with_the_turn_that_it_is_steered_into() {
    let (server, mut wire, gate) = busy(json!({})).await;
    wire.prompt("mine").await;
    wire.begin("steer", json!({"user_input": "more"})).await;
    assert_eq!(wire.result().await["code"], -32000);

    let rest = server.api.session(SESSION);
    let id = eventually("the queue", async || {
        Some(rest.get("/prompts").await["queued"].list().first()?["prompt_id"].clone())
    })
    .await;
    rest.post("/prompts:steer", json!({"prompt_ids": [id]})).await;
    gate.open();
    wire.finished().await;
    assert_eq!(brackets(&wire), ["TurnBegin", "TurnEnd"]);
    assert_eq!(wire.all("SteerInput"), [&json!({"user_input": "mine"})]);
}

#[tokio::test]
async fn a_command_waits_for_the_running_turn_and_can_be_cancelled() {
    let (_server, mut wire, gate) = busy(json!({})).await;
    wire.prompt("/yolo").await;
    wire.begin("cancel", Value::Null).await;
    assert_eq!([wire.result().await, wire.result().await], [json!({}), json!({"status": "cancelled"})]);

    wire.prompt("/yolo").await;
    wire.begin("steer", json!({"user_input": "more"})).await;
    assert_eq!(wire.result().await["code"], -32000);
    gate.open();
    wire.finished().await;
    assert_eq!(brackets(&wire), ["TurnBegin", "TurnEnd"].repeat(2));
    assert_eq!(wire.text(), "Theirs.Tools now run without asking.");
}

#[tokio::test]
async fn a_prompt_that_is_blocked_during_a_turn_gets_its_reason_after_it() {
    let hooks = json!({"hooks": [{"id": "gate", "event": "UserPromptSubmit", "matcher": "mine"}]});
    let (_server, mut wire, gate) = busy(hooks).await;
    wire.begin("prompt", json!({"user_input": [{"type": "text", "text": "mine"}]})).await;
    let request = wire.next("HookRequest").await;
    assert_eq!(request["target"], "");
    wire.answer(&request, json!({"action": "block", "reason": "Not now."})).await;
    // Submissions are answered in order, so the block is known by then.
    wire.begin("steer", json!({"user_input": ""})).await;
    wire.result().await;
    gate.open();
    wire.finished().await;
    assert_eq!(brackets(&wire), ["TurnBegin", "TurnEnd"].repeat(2));
    assert_eq!(wire.text(), "Theirs.Not now.");
}

#[tokio::test]
async fn undone_turns_leave_the_record() {
    let server = Server::start().await;
    let mut wire = Wire::start(&server, &[], json!({})).await;
    for text in ["one", "two", "three"] {
        wire.turn(text).await;
    }
    server.api.session(SESSION).post(":undo", json!({"count": 2})).await;
    wire.turn("four").await;
    wire.seen.clear();
    wire.begin("replay", Value::Null).await;
    wire.result().await;
    assert_eq!(wire.all("TurnBegin"), [&json!({"user_input": "one"}), &json!({"user_input": "four"})]);

    let file = fs::read_to_string(server.home.join("sessions").join(SESSION).join("wire.jsonl")).unwrap();
    assert_eq!(file.matches("TurnBegin").count(), 2);
    assert_eq!(server.myelin(&["export", SESSION]).await.expect_code(0).stdout, file);
}
