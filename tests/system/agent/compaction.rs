//! Summarising the context: when it starts, what it asks for, and what a failure leaves.

use serde_json::json;

use super::server_with;
use crate::harness::{Call, Gate, Json, Model, Reply, Server, assert_contains};

const SMALL_WINDOW: &str = "max_context_size = 8000\nmax_output_size = 1000\n";
const OVERFLOW: &str = "This request is over the token limit.";

#[tokio::test]
async fn the_request_for_a_summary_obeys_the_output_cap_and_fits_the_window() {
    let server = server_with(SMALL_WINDOW).await;
    let session = server.session().await;
    assert_eq!(session.attempt(":compact", json!({})).await.code(), 40910);
    for (tokens, word) in [(6000, "some"), (20_000, "more")] {
        server.model.script(word, [Reply::saying(word.repeat(tokens))]);
        session.run(word).await;
        session.post(":compact", json!({"instruction": "keep the numbers"})).await;
        session.finish().await;

        let request = server.model.last_request(Model::SUMMARY);
        let output = request.0.get("max_completion_tokens").unwrap_or(&request.0["max_tokens"]).number();
        let input = request.0["messages"].to_string().len() as u64 / 4;
        assert!(output <= 1000 && input + output <= 8000, "{input} in, {output} out");
        assert!(request.holds("keep the numbers") && request.holds(&word.repeat(10)));
    }
    assert_eq!(session.outline().await, ["user assistant compaction_summary"; 2].join(" "));
}

#[tokio::test]
async fn a_full_context_is_summarised_before_the_turn_and_stays_so_after_a_restart() {
    let mut server = server_with(SMALL_WINDOW).await;
    server.model.script("first", [Reply::saying("A long answer.").counting(7000)]);
    server.model.script(Model::SUMMARY, [Reply::saying("The gist.")]);
    let session = server.session().await;
    session.run("first").await;
    assert_eq!(session.run("second").await.state(), "completed");
    server.restart().await;
    session.run("third").await;

    let [second, third] = ["second", "third"].map(|prompt| server.model.last_request(prompt));
    assert!(second.holds("The gist.") && !second.holds("A long answer."));
    assert!(third.0["messages"].list().starts_with(second.0["messages"].list()));
    assert_eq!(server.model.requests(Model::SUMMARY).len(), 1);
    assert_eq!(session.outline().await, "user assistant user compaction_summary assistant user assistant");
}

#[tokio::test]
async fn a_long_turn_is_summarised_in_its_middle_and_keeps_its_prompt() {
    let server = server_with(SMALL_WINDOW).await;
    server.write("big", &"a line of the file\n".repeat(1000));
    // What follows the summary is the first step again, as the model sees it.
    server
        .model
        .script("study", [Reply::saying("Studied.").after(Reply::calling(Call::read("big")).counting(3000))]);
    server.model.script(Model::SUMMARY, [Reply::saying("The file repeats itself.")]);
    let session = server.session().await;
    assert_eq!(session.run("study").await.answer(), "Studied.");
    session.run("next").await;

    assert!(server.model.last_request(Model::SUMMARY).holds("a line of the file"));
    for request in ["study", "next"].map(|prompt| server.model.last_request(prompt)) {
        assert_eq!(request.contents("user")[0], "study");
        assert!(request.holds("The file repeats itself.") && !request.holds("a line of the file"));
    }
    assert_eq!(session.outline().await, "user assistant tool compaction_summary assistant user assistant");
}

#[tokio::test]
async fn an_overflow_in_a_plain_400_is_compacted_and_retried() {
    let server = Server::start().await;
    server.model.script("first", [Reply::saying("A long answer.")]);
    server.model.script("second", [Reply::saying("It fits.").after(Reply::refusing(400, OVERFLOW))]);
    let session = server.session().await;
    session.run("first").await;

    assert_eq!(session.run("second").await.answer(), "It fits.");
    assert!(!server.model.last_request("second").holds("A long answer."));
}

#[tokio::test]
async fn a_failed_summary_ends_the_turn_with_one_error_and_the_history_unchanged() {
    let server = Server::start().await;
    server.model.script("first", [Reply::saying("A long answer.")]);
    server.model.script("second", [Reply::refusing(400, OVERFLOW)]);
    server.model.script(Model::SUMMARY, [Reply::refusing(400, "no summaries today")]);
    let session = server.session().await;
    session.run("first").await;

    let turn = session.run("second").await;
    assert_eq!(turn.state(), "failed");
    assert_contains(turn.0["error"].text(), "no summaries today");
    let page = session.transcript().await;
    assert_eq!(page["items"].list().iter().filter(|item| item["marker"] == "notice").count(), 1);
    session.run("third").await;
    let [second, third] = ["second", "third"].map(|prompt| server.model.last_request(prompt));
    assert!(third.0["messages"].list().starts_with(second.0["messages"].list()));
}

#[tokio::test]
async fn a_compaction_that_is_aborted_or_crashes_leaves_the_context_and_frees_the_queue() {
    let (mut server, gate) = (Server::start().await, Gate::default());
    server.model.script("first", [Reply::saying("A long answer.")]);
    server.model.script(Model::SUMMARY, [Reply::saying("Half").wait(&gate)]);
    let session = server.session().await;
    session.run("first").await;
    for (round, prompt) in [(1, "after an abort"), (2, "after a crash")] {
        session.post(":compact", json!({})).await;
        gate.reached(round).await;
        assert_eq!(session.attempt_prompt(prompt).await.data()["status"], "queued");
        if round == 1 {
            session.abort().await;
        } else {
            server.crash().await;
            server.start_again().await;
        }
        assert_eq!(session.finish().await.prompt(), prompt);
        assert!(server.model.last_request(prompt).holds("A long answer."));
    }
}

#[tokio::test]
async fn undo_stops_at_a_compaction_and_clear_does_not() {
    let server = Server::start().await;
    server.model.script(Model::SUMMARY, [Reply::saying("The gist.")]);
    let session = server.session().await;
    session.run("before").await;
    session.post(":compact", json!({})).await;
    session.finish().await;
    session.run("regretted").await;

    let refused = session.attempt(":undo", json!({"count": 2})).await;
    let expected = json!({"reason": "compaction_boundary", "requestedCount": 2, "undoableCount": 1});
    assert_eq!((refused.code(), &refused.body["data"]), (40911, &expected));
    session.post(":undo", json!({})).await;
    assert_eq!(session.outline().await, "user assistant compaction_summary");
    session.run("instead").await;
    let request = server.model.last_request("instead");
    assert!(request.holds("The gist.") && !request.holds("regretted"));

    session.post(":clear", json!({})).await;
    session.run("afresh").await;
    assert_eq!(server.model.last_request("afresh").contents("user"), ["afresh"]);
    assert_eq!(session.outline().await, "user assistant");
}

#[tokio::test]
async fn a_context_that_is_full_of_its_prompt_is_not_summarised_at_every_step() {
    let server = server_with(SMALL_WINDOW).await;
    server.write("small", "four");
    server.model.script("look", [Reply::calling(Call::read("small")).counting(7000), Reply::saying("Seen.")]);
    assert_eq!(server.session().await.run("look").await.answer(), "Seen.");
    assert!(server.model.requests(Model::SUMMARY).is_empty());
}

#[tokio::test]
async fn steered_input_and_plan_mode_outlast_a_summary_of_their_step() {
    let (server, gate) = (server_with(SMALL_WINDOW).await, Gate::default());
    server.write("big", &"a line of the file\n".repeat(1000));
    server.model.script("study", [Reply::calling(Call::read("big")).wait(&gate).counting(3000)]);
    server.model.script(Model::SUMMARY, [Reply::saying("The gist.")]);
    let session = server.session().await;
    session.post("/profile", json!({"agent_config": {"plan_mode": true}})).await;
    session.prompt("study").await;
    gate.reached(1).await;
    let extra = session.prompt("leave production alone").await;
    session.post(&format!("/prompts/{extra}:steer"), json!({})).await;
    gate.open();
    session.finish().await;

    let request = server.model.last_request("leave production alone");
    assert!(
        request.holds("The gist.")
            && request.holds("Plan mode is on")
            && !request.holds("a line of the file")
    );
}
