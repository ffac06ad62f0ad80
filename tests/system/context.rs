//! The history that the model is sent. The scripted model itself refuses one that is malformed.

use std::collections::HashSet;

use crate::harness::{Audience, Call, Gate, Json, Pages, Reply, Server, assert_contains, process, until};

#[tokio::test]
async fn an_abort_ends_the_commands_processes_and_answers_every_call() {
    let server = Server::start().await;
    let running = Call::bash("sleep 300 & echo $! > started; wait");
    server.model.script("work", [Reply::calling(running).call(Call::write("never", "text"))]);
    let session = server.yolo_session().await;
    session.prompt("work").await;
    let sleeper = process::parse(&server.line_in("started").await);

    session.abort().await;
    process::ended(sleeper).await;
    assert_eq!(session.run("next").await.state(), "completed");
    assert_eq!(server.model.last_request("next").contents("tool").len(), 2);
    assert_eq!(server.read("never"), "");
}

#[tokio::test]
async fn an_abort_after_thinking_alone_leaves_no_empty_message() {
    let (server, gate) = (Server::start().await, Gate::default());
    server.model.script("ponder", [Reply::default().think("Well").wait(&gate)]);
    let session = server.session().await;
    session.prompt("ponder").await;
    until("thinking to stream", async || !session.turns().await[0].frames("thinking").is_empty()).await;

    session.abort().await;
    assert_eq!(session.run("next").await.state(), "completed");
    assert!(server.model.last_request("next").messages("assistant").is_empty());
}

#[tokio::test]
async fn broken_arguments_run_nothing_and_are_not_sent_back() {
    let server = Server::start().await;
    server.model.script("list", [Reply::calling(Call::new("Bash", r#"{"command": "echo x > ran"#))]);
    let turn = server.yolo_session().await.run("list").await;

    assert_eq!((turn.state(), turn.tool_states(), &*server.read("ran")), ("completed", vec!["error"], ""));
    assert_contains(server.model.last_request("list").contents("tool")[0], "Invalid arguments");
}

#[tokio::test]
async fn reasoning_returns_with_its_calls_and_the_prefix_is_stable_across_a_restart() {
    let mut server = Server::start().await;
    server.model.script("look", [Reply::default().think("I should 🦀 look.").call(Call::read("absent"))]);
    let session = server.session().await;
    session.run("look").await;
    server.restart().await;
    session.run("next").await;

    let [before, after] = ["look", "next"].map(|prompt| server.model.last_request(prompt));
    assert_eq!(after.messages("assistant")[0]["reasoning_content"], "I should 🦀 look.");
    assert!(after.0["messages"].list().starts_with(before.0["messages"].list()));
    assert_eq!(after.0["tools"], before.0["tools"]);
}

#[tokio::test]
async fn calls_get_ids_of_their_own_when_the_provider_repeats_or_omits_them() {
    let mut server = Server::start().await;
    let call = |id| Call::read("absent").with_id(id);
    let reply = || Reply::calling(call(Some("call_0"))).call(call(Some("call_0"))).call(call(None));
    let (gate, session) = (Gate::default(), server.session().await);
    server.model.script("aborted", [Reply::calling(call(Some("call_1"))).wait(&gate)]);
    server.model.script("look", [reply().after(reply().cut()), reply().call(call(Some("call_1")))]);
    session.prompt("aborted").await;
    until("the call to stream", async || !session.turns().await[0].frames("tool").is_empty()).await;
    session.abort().await;
    server.restart().await;
    let mut audience = Audience::join(&session).await;
    assert_eq!(session.run("look").await.state(), "completed");

    let turns = session.turns().await;
    let ids: Vec<_> =
        turns.iter().flat_map(|turn| turn.frames("tool")).map(|call| &call["toolCallId"]).collect();
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), ids.len(), "{ids:?}");
    assert_eq!(server.model.last_request("look").messages("tool").len(), 7);
    audience.converge(&Pages::read(&session).await).await;
}

#[tokio::test]
async fn text_of_a_reply_that_was_cut_is_neither_shown_nor_sent_twice() {
    let server = Server::start().await;
    let reply = Reply::saying("Whole.").after(Reply::saying("Who").cut()).after(Reply::refusing(503, "busy"));
    server.model.script("talk", [reply]);
    let session = server.session().await;
    assert_eq!(session.run("talk").await.answer(), "Whole.");
    session.run("next").await;
    assert_eq!(server.model.requests("talk").len(), 3);
    assert_eq!(server.model.last_request("next").contents("assistant"), ["Whole."]);
}
