//! Which servers `mcp.json` starts, and what is said of its mistakes.

use myelin_tools::SandboxMode;
use myelin_tools::mcp::{Config, State, probe};
use serde_json::json;

use super::{Session, assert_fails, names, script, script_with};
use crate::scene::{HOST, Scene, put, until};

#[tokio::test]
async fn a_projects_servers_run_only_while_it_is_trusted() {
    let user = json!({ "s": script_with("enabledTools", json!(["echo"])) });
    let session = Session::within(Scene::with(SandboxMode::Off, HOST.as_ref()), user);
    let project = json!({ "mcpServers": { "s": script_with("enabledTools", json!(["hang"])) } });
    session.scene.put(".mcp.json", format!("\u{FEFF}{project}\r\n"));
    for (trusted, expected) in [(false, "mcp__s__echo"), (true, "mcp__s__hang"), (false, "mcp__s__echo")] {
        assert_eq!(names(&session.servers.refresh(&session.scene.workspace, trusted).await), [expected]);
    }
    until("the replaced servers end", || session.running() == 1).await;
}

#[tokio::test]
async fn a_project_cannot_send_the_servers_variables_anywhere() {
    let session = Session::new(json!({}));
    let server = json!({ "url": "http://127.0.0.1:1/mcp", "bearerTokenEnvVar": "CARGO_MANIFEST_DIR" });
    session.scene.put(".myelin/mcp.json", json!({ "mcpServers": { "s": server } }).to_string());
    let listing = session.servers.refresh(&session.scene.workspace, true).await;
    assert!(listing.problems[0].contains("only the user's mcp.json may name"), "{listing:?}");
}

#[tokio::test]
async fn a_server_that_another_program_disabled_does_not_start() {
    let session = Session::new(json!({ "s": script_with("disabled", json!(true)) }));
    assert!(session.refresh().await.tools.is_empty());
    assert_eq!(session.running(), 0);
}

#[tokio::test]
async fn servers_follow_edits_and_restarts() {
    let session =
        Session::new(json!({ "s": script_with("disabledTools", json!(["canned", "die", "hang"])) }));
    assert_eq!(names(&session.refresh().await), ["mcp__s__echo", "mcp__s__setting"]);
    assert_fails(session.call("mcp__s__die", json!({})).await, "no tool named");

    assert!(session.restart("s").await && !session.restart("other").await);
    assert_eq!(session.lines("started").len(), 2);
    assert_eq!(session.call("mcp__s__echo", json!({})).await.output, "ran echo");

    session.configure(json!({ "s": script_with("enabled", json!(false)) }));
    assert!(session.refresh().await.tools.is_empty());
    assert_eq!(session.servers.statuses()[0].state, State::Disconnected);
    until("the server ends", || !session.servers.has_connections()).await;
    assert_eq!(session.running(), 0);
}

#[tokio::test]
async fn a_bad_entry_is_named_and_spares_the_others() {
    let session = Session::new(json!({
        "a": { "args": ["x"] },
        "b": { "url": "http://127.0.0.1:1/sse", "type": "sse" },
        "c": { "url": "localhost" },
        "d": { "command": "x", "env": "KEY=hunter2" },
        "e": { "command": "x", "toolTimeoutMs": 0 },
        "s": script(),
    }));
    let listing = session.refresh().await;
    assert_eq!((listing.tools.len(), listing.problems.len()), (5, 5), "{listing:?}");
    let fields = ["command:", "sse is not supported", "url:", "env: must be", "toolTimeoutMs:"];
    for (problem, field) in listing.problems.iter().zip(fields) {
        assert!(problem.contains(field) && !problem.contains("hunter2"), "{problem}");
    }

    put(&session.scene.home.join("mcp.json"), "{\n,");
    let problem = session.refresh().await.problems.remove(0);
    assert!(problem.contains("mcp.json") && problem.contains("line 2"), "{problem}");
    assert!(session.refresh().await.problems.is_empty());
}

#[test]
fn a_file_survives_a_round_trip_and_debug_shows_no_secret() {
    let server =
        json!({ "transport": "stdio", "command": "x", "env": { "KEY": "hunter2" }, "deferred": true });
    let file = json!({ "mcpServers": { "s": server }, "$schema": "theirs" });
    let config: Config = serde_json::from_value(file.clone()).unwrap();
    assert_eq!(serde_json::to_value(&config).unwrap(), file);
    assert!(!format!("{config:?}").contains("hunter2"));
}

#[tokio::test]
async fn a_probe_lists_tools_and_leaves_nothing_running() {
    let session = Session::new(json!({}));
    let attempt = |config| probe("s", serde_json::from_value(config).unwrap(), &session.scene.workspace);
    assert_eq!(attempt(script()).await.unwrap()[0].original_name, "canned");
    assert_eq!(session.running(), 0);
    assert!(attempt(json!({ "command": "false" })).await.unwrap_err().contains("code 1"));
}
