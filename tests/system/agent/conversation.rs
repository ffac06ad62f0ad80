//! Steering, undo, side questions, forks and titles.

use reqwest::Method;
use serde_json::json;

use crate::harness::{Call, Envelope, Gate, Json, Model, Reply, Server, Session, Turn, until};

async fn code_of_get(session: &Session, tail: &str) -> u64 {
    Envelope::of(session.api.request(Method::GET, &session.path(tail)).await).await.code()
}

#[tokio::test]
async fn a_steered_prompt_is_read_even_if_the_step_was_going_to_be_the_last() {
    let (server, gate) = (Server::start().await, Gate::default());
    server.model.script("talk", [Reply::saying("Nearly").wait(&gate).say(" done.")]);
    let session = server.session().await;
    session.prompt("talk").await;
    gate.reached(1).await;
    let extra = session.prompt("also this").await;
    assert_eq!(session.attempt("/prompts:steer", json!({"prompt_ids": [extra, "none"]})).await.code(), 40402);
    session.post(&format!("/prompts/{extra}:steer"), json!({})).await;
    gate.open();

    assert_eq!(session.finish().await.prompt(), "talk");
    assert_eq!(server.model.last_request("also this").contents("assistant"), ["Nearly done."]);
    assert_eq!(session.outline().await, "user assistant user assistant");
    assert_eq!(session.get(&format!("/messages/{extra}")).await, session.messages().await[2]);
}

#[tokio::test]
async fn the_ids_of_an_undone_turn_do_not_name_the_turn_that_takes_its_number() {
    let mut server = Server::start().await;
    server.model.script("regretted", [Reply::calling(Call::read("absent"))]);
    let session = server.session().await;
    session.run("kept").await;
    session.run("regretted").await;
    let before = session.messages().await;
    session.post(":undo", json!({})).await;
    server.restart().await;
    session.run("instead").await;

    assert_eq!(server.model.last_request("instead").contents("user"), ["kept", "instead"]);
    assert_eq!(session.outline().await, "user assistant user assistant");
    for (at, message) in before.iter().enumerate() {
        let code = code_of_get(&session, &format!("/messages/{}", message["id"].text())).await;
        assert_eq!(code, if at < 2 { 0 } else { 40403 }, "{message}");
    }
}

#[tokio::test]
async fn a_side_question_knows_the_running_turn_has_no_tools_and_leaves_no_trace() {
    let server = Server::start().await;
    server.model.script("work", [Reply::calling(Call::read("absent")), Reply::calling(Call::bash("true"))]);
    let session = server.session().await;
    session.prompt("work").await;
    let approval = session.approval().await;

    let agent_id = session.post(":btw", json!({})).await["agent_id"].take();
    let mut question = Session::prompt_body("what is going on");
    question["agent_id"] = agent_id.clone();
    session.post("/prompts", question).await;
    let page = format!("/transcript?agent_id={}", agent_id.text());
    until("the answer", async || Turn::all_in(&session.get(&page).await)[0].state() == "completed").await;
    let request = server.model.last_request("what is going on");
    assert_eq!(request.contents("user")[0], "work");
    assert!(request.holds("absent") && request.tool_names().is_empty());

    session.approve(&approval).await.data();
    session.finish().await;
    assert!(!server.model.last_request("work").holds("what is going on"));
    assert_eq!(session.outline().await, "user assistant tool assistant tool assistant");
}

#[tokio::test]
async fn a_fork_goes_its_own_way_and_outlives_its_original() {
    let mut server = Server::start().await;
    server.model.script("shared", [Reply::calling(Call::write("made", "text"))]);
    let original = server.yolo_session().await;
    original.run("shared").await;
    let fork = server.api.session(original.post(":fork", json!({})).await["id"].text());
    assert_eq!(fork.get("").await["title"], "Fork: shared");
    let child = original.post("/children", json!({"title": "Child"})).await;
    assert_eq!(original.get("/children").await["items"].column("id"), [child["id"].text()]);
    original.run("only there").await;
    original.post(":delete", json!({})).await;
    server.restart().await;

    assert_eq!(code_of_get(&original, "").await, 40401);
    assert_eq!(server.api.get("/api/v1/sessions").await["items"].list().len(), 2);
    fork.run("only here").await;
    assert_eq!(server.model.last_request("only here").contents("user"), ["shared", "only here"]);
    assert_eq!(fork.outline().await, "user assistant tool assistant user assistant");
    let kept = fork.get("/file-history/content?turn_id=0&path=made&phase=end").await;
    assert_eq!(kept["content"]["content"], "text");
}

#[tokio::test]
async fn a_title_is_generated_only_on_request_and_never_over_a_users() {
    let (server, gate) = (Server::start().await, Gate::default());
    let late = Reply::saying("Too late").wait(&gate);
    server.model.script(Model::TITLE, [late.after(Reply::saying("\"Mending the login\"\nBecause."))]);
    let session = server.session().await;
    assert_eq!(session.attempt("/title/generate", json!({})).await.code(), 40923);
    session.run("fix the\nlogin").await;
    assert_eq!(session.get("").await["title"], "fix the login");
    assert!(server.model.requests(Model::TITLE).is_empty());
    assert_eq!(session.post("/title/generate", json!({})).await["title"], "Mending the login");

    let (overtaken, ()) = tokio::join!(session.attempt("/title/generate", json!({"force": true})), async {
        gate.reached(1).await;
        session.post("/profile", json!({"title": "Mine"})).await;
        gate.open();
    });
    assert_eq!((overtaken.code(), &session.get("").await["title"]), (40923, &json!("Mine")));
}

#[tokio::test]
async fn features_that_are_not_built_can_be_switched_off_but_not_on() {
    let server = Server::start().await;
    let session = server.session().await;
    session.post("/profile", json!({"agent_config": {"swarm_mode": false}})).await;
    for config in [json!({"swarm_mode": true}), json!({"tower_mode": true}), json!({"goal_objective": "win"})]
    {
        let reply = session.attempt("/profile", json!({"agent_config": config})).await;
        assert!(reply.refusal(40001).contains("does not support"));
    }
    assert!(session.get("/goal").await.is_null());
}

#[tokio::test]
async fn undo_takes_back_plan_mode_and_todos_and_a_side_agent_never_sees_what_replaced_the_turn() {
    let server = Server::start().await;
    let todos = Call::new("TodoList", json!({"todos": [{"title": "Plan", "status": "pending"}]}));
    server.model.script("regretted", [Reply::calling(Call::new("EnterPlanMode", "{}")).call(todos)]);
    let session = server.session().await;
    session.run("kept").await;
    session.run("regretted").await;
    let side = session.post(":btw", json!({})).await["agent_id"].clone();
    session.post(":undo", json!({})).await;
    assert_eq!(session.get("/status").await["plan_mode"], false);
    assert_eq!(session.transcript().await["todos"][0]["items"], json!([]));

    session.run("replacement").await;
    session.post("/prompts", json!({"agent_id": side, "content": [{"type": "text", "text": "aside"}]})).await;
    session.finish().await;
    assert_eq!(server.model.last_request("aside").contents("user"), ["kept", "aside"]);
}
