//! Servers that are processes: their tools, their results and their lifetimes.

use myelin_tools::mcp::{Servers, State};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{SERVER, Session, assert_fails, names, script, script_with, tool};
use crate::scene::{FAMILY, SECRET, until};

const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

async fn connected(server: Value) -> Session {
    let session = Session::new(json!({ "s": server }));
    assert_eq!(session.refresh().await.problems, [""; 0]);
    session
}

fn wrapped(prelude: &str) -> Value {
    json!({ "command": "bash", "args": ["-c", format!("{prelude}\nbash \"$0\"; exit"), SERVER] })
}

#[tokio::test]
async fn an_awkward_tool_is_renamed_and_an_unusable_one_is_dropped_alone() {
    let session = Session::new(json!({ "s": script() }));
    let schema = json!({ "type": "object", "anyOf": [{ "required": ["a"] }, { "required": ["b"] }] });
    let tools = json!([
        { "name": "3d.render", "inputSchema": schema },
        { "name": "untyped", "inputSchema": {} },
        { "name": "scalar", "inputSchema": { "type": "string" } },
        { "name": "schemaless" },
        tool("3d_render"),
        tool("3d_render"),
    ]);
    session.scene.put("tools.json", tools.to_string());

    let listing = session.refresh().await;
    let [plain, renamed, untyped] = &listing.tools[..] else { panic!("{listing:?}") };
    assert_eq!(plain.name, "mcp__s__3d_render");
    assert!(renamed.name.starts_with("mcp__s__3d_render_"));
    assert_eq!(untyped.parameters.get(), r#"{"type":"object"}"#);
    assert_eq!(session.call(&renamed.name, json!({ "a": 1 })).await.output, "ran 3d.render");
    assert!(session.has_heard(r#""arguments":{"a":1}"#));
    assert_eq!(listing.problems.len(), 3, "{listing:?}");
    assert!(listing.problems[0].contains("scalar"));

    let again = session.refresh().await;
    assert_eq!((names(&again), again.problems.len()), (names(&listing), 0));
    assert_eq!(session.lines("started").len(), 1);
}

#[tokio::test]
async fn text_that_was_cut_inside_a_character_costs_only_that_character() {
    let session = Session::new(json!({ "s": script() }));
    session
        .scene
        .put("tools.json", b"[{\"name\":\"t\",\"description\":\"\xE9 \\ud83d\",\"inputSchema\":{}}]");
    assert_eq!(session.refresh().await.tools[0].description, "\u{fffd} \u{fffd}");
}

#[tokio::test]
async fn no_more_tools_are_offered_than_providers_take() {
    let session = Session::new(json!({ "s": script() }));
    let many: Value = (0..130).map(|number| tool(&format!("t{number:03}"))).collect();
    session.scene.put("tools.json", many.to_string());
    let listing = session.refresh().await;
    assert_eq!(listing.tools.len(), 100);
    assert!(listing.problems[0].contains("mcp__s__t100"));
}

#[tokio::test]
async fn twenty_five_sessions_leave_no_process_behind() {
    let session = Session::new(json!({ "s": wrapped("sleep 60 & echo $! >> started") }));
    for number in 0..25 {
        let servers = Servers::default();
        assert_eq!(servers.refresh(&session.scene.workspace, false).await.tools.len(), 5);
        if number % 2 == 0 {
            servers.close().await;
            assert!(!servers.has_connections());
        }
    }
    assert_eq!(session.lines("started").len(), 50);
    until("every process is gone", || session.running() == 0).await;
}

#[tokio::test]
async fn closing_waits_for_stubborn_grandchildren() {
    let session = connected(wrapped(FAMILY)).await;
    session.scene.family_starts().await;
    assert!(session.servers.has_connections());
    session.servers.close().await;
    assert_eq!((session.scene.living(), session.running()), (0, 0));
}

#[tokio::test]
async fn a_server_that_dies_fails_that_call_and_serves_the_next() {
    let session = connected(script()).await;
    assert_fails(session.call("mcp__s__die", json!({})).await, "closed the connection");
    until("the death is explained", || session.servers.statuses()[0].state == State::Error).await;
    let error = session.servers.statuses().remove(0).error.unwrap();
    assert_eq!(error, "it exited with code 3; it said: out of cheese");
    assert_eq!(session.call("mcp__s__echo", json!({})).await.output, "ran echo");
}

#[tokio::test]
async fn a_failing_server_is_reported_once_and_holds_up_one_turn_only() {
    let silent = json!({ "command": "sleep", "args": ["60"], "startupTimeoutMs": 50 });
    let session =
        Session::new(json!({ "absent": { "command": "no-such-program" }, "s": script(), "silent": silent }));
    let listing = session.refresh().await;
    assert_eq!(listing.tools.len(), 5);
    assert!(listing.problems[0].contains("cannot start no-such-program"), "{listing:?}");
    assert!(listing.problems[1].contains("did not answer within 0.05 s"), "{listing:?}");

    session.configure(
        json!({ "late": wrapped("[ -e ready ] || exit 1; until [ -e go ]; do sleep 0.02; done") }),
    );
    assert_eq!(session.refresh().await.problems.len(), 1);
    session.scene.put("ready", "");
    while session.servers.statuses()[0].state == State::Error {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        assert!(session.refresh().await.problems.is_empty());
    }
    assert_eq!(session.servers.statuses()[0].state, State::Connecting);
    session.scene.put("go", "");
    until("the retry connects", || session.servers.statuses()[0].state == State::Connected).await;
    assert_eq!(session.refresh().await.tools.len(), 5);
}

#[tokio::test]
async fn an_abandoned_refresh_starts_no_second_process() {
    let session =
        Session::new(json!({ "s": wrapped("echo >> waiting; until [ -e go ]; do sleep 0.02; done") }));
    tokio::select! {
        _ = session.refresh() => panic!("it cannot have connected"),
        () = until("it starts", || session.lines("waiting").len() == 1) => {}
    }
    session.scene.put("go", "");
    assert_eq!(session.refresh().await.tools.len(), 5);
    assert_eq!(session.lines("waiting").len(), 1);
}

#[tokio::test]
async fn the_server_is_told_of_a_cancelled_call() {
    let session = connected(script()).await;
    let cancel = CancellationToken::new();
    let call = session.servers.call("mcp__s__hang", "", &session.scene.workspace, cancel.clone());
    let (outcome, ()) = tokio::join!(call, async {
        until("the call arrives", || session.has_heard("hang")).await;
        cancel.cancel();
    });
    assert_fails(outcome, "Cancelled");
    until("the server is told", || session.has_heard("notifications/cancelled")).await;
    assert_eq!(session.call("mcp__s__echo", json!({})).await.output, "ran echo");
}

#[tokio::test]
async fn slow_and_malformed_calls_become_messages() {
    let session = connected(script_with("toolTimeoutMs", json!(50))).await;
    assert_fails(session.call("mcp__s__hang", json!({})).await, "did not answer within 0.05 s");
    until("the server is told", || session.has_heard("notifications/cancelled")).await;
    assert_fails(session.call("mcp__s__echo", json!([1])).await, "must be a JSON object");
    assert_fails(session.call("mcp__s__other", json!({})).await, "no tool named mcp__s__other");
}

#[tokio::test]
async fn results_are_bounded_and_images_become_media() {
    let session = connected(script()).await;
    let canned = async |result: Value| {
        session.scene.put("result.json", result.to_string());
        session.call("mcp__s__canned", json!({})).await
    };
    let text = |text: &str| json!({ "type": "text", "text": text });
    let image = |data: &str| json!({ "type": "image", "mimeType": "image/jpeg", "data": data });

    let long = canned(json!({ "content": [text(&"界".repeat(100_000)), text("end")] })).await.output;
    assert!(long.len() < 40_000 && long.contains("Output truncated") && long.ends_with("end"));
    assert_fails(canned(json!({ "content": [text("no")], "isError": true })).await, "no");
    assert_eq!(canned(json!({ "content": [] })).await.output, "[No output.]");
    for (said, shown) in [("one", "one\n{\"n\":1}"), ("{\"n\": 1}", "{\"n\": 1}")] {
        assert_eq!(
            canned(json!({ "content": [text(said)], "structuredContent": { "n": 1 } })).await.output,
            shown
        );
    }
    let outcome = canned(json!({ "content": [image(PIXEL), image("AAAA"), image("?")] })).await;
    assert_eq!(outcome.media.iter().map(|media| &*media.media_type).collect::<Vec<_>>(), ["image/png"]);
    assert_eq!(outcome.output.matches("left out").count(), 2);
}

#[tokio::test]
async fn a_changed_list_of_tools_is_picked_up() {
    let session = Session::new(json!({ "s": script() }));
    session.offer(&["announce"]);
    session.refresh().await;
    session.offer(&["announce", "new"]);
    session.call("mcp__s__announce", json!({})).await;
    until("the list is read again", || session.servers.statuses()[0].tool_count == 2).await;
    assert_eq!(names(&session.refresh().await), ["mcp__s__announce", "mcp__s__new"]);
}

#[tokio::test]
async fn variables_reach_the_server_and_no_error() {
    let session = connected(script_with("env", json!({ "SETTING": "hunter2-token" }))).await;
    assert_eq!(session.call("mcp__s__setting", json!({})).await.output, "hunter2-token");

    let mut noisy = wrapped("echo \"bad key $SETTING $INNOCENT\" >&2; exit 1");
    noisy["env"] = json!({ "SETTING": "hunter2-token" });
    session.configure(json!({ "s": noisy }));
    let problem = session.refresh().await.problems.remove(0);
    assert!(problem.ends_with("exited with code 1; it said: bad key [hidden]"), "{problem}");
    assert!(!problem.contains(SECRET));
}

#[tokio::test]
async fn where_there_is_a_sandbox_commands_cannot_see_a_servers_variables() {
    let session = connected(script_with("env", json!({ "SETTING": "hunter2-token" }))).await;
    let pid = session.lines("started").remove(0);
    let command = format!("cat /proc/{pid}/environ /proc/{pid}/cmdline ~/.myelin/mcp.json");
    let control = myelin_tools::Control { approved: false, ..crate::scene::control() };
    let call = crate::scene::call("Bash", json!({ "command": command }));
    let outcome = call.run(session.scene.workspace.clone(), control).await;
    assert!(outcome.is_error && !outcome.output.contains("hunter2"), "{outcome:?}");
}
