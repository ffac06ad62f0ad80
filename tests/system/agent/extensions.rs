//! Instructions, skills, hooks and MCP servers, and the trust that a project's own need.

use std::fs;

use serde_json::{Value, json};

use super::server_with;
use crate::harness::{Call, Json, Reply, Server, Session, Site, assert_contains, process, until};

/// Offers one tool, and starts a process of its own.
const MCP_SERVER: &str = r#"
sleep 300 > /dev/null & echo $$ $! > mcp-pids
while read -r line; do
  [[ $line =~ \"id\":([0-9]+) ]] || continue
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"t","version":"1"}}' ;;
    *tools/list*) result='{"tools":[{"name":"ping","inputSchema":{"type":"object"}}]}' ;;
    *) result='{"content":[{"type":"text","text":"pong"}]}' ;;
  esac
  echo "{\"jsonrpc\":\"2.0\",\"id\":${BASH_REMATCH[1]},\"result\":$result}"
done
"#;

fn mcp_config(script: &str) -> String {
    json!({"mcpServers": {"own": {"command": "bash", "args": ["-c", script]}}}).to_string()
}

fn hook(event: &str, matcher: &str, command: &str) -> String {
    format!("[[hooks]]\nevent = '{event}'\nmatcher = '{matcher}'\ncommand = '{command}'\n")
}

/// Adds what it hears to the project's file with the event's name.
fn listener(event: &str) -> String {
    hook(event, "", &format!("echo \"$(cat)\" >> {event}"))
}

async fn set_trust(session: &Session, action: &str) {
    let workspace = session.get("").await["workspace_id"].take();
    session.api.post(&format!("/api/v1/workspaces/{}/{action}", workspace.text()), json!({})).await;
}

#[tokio::test]
async fn instructions_of_the_user_and_the_project_reach_the_model_and_follow_edits() {
    let server = Server::start().await;
    fs::write(server.home.join("AGENTS.md"), "Be brief.").unwrap();
    let session = server.session().await;
    for rule in ["Indent with tabs.", "Indent with spaces."] {
        server.write("AGENTS.md", rule);
        session.run("go").await;
        let request = server.model.last_request("go");
        assert_contains(request.contents("system")[0].split_once("Be brief.").unwrap().1, rule);
    }
}

#[tokio::test]
async fn a_skill_is_loaded_by_the_model_activated_by_a_user_or_sent_with_a_prompt() {
    let server = Server::start().await;
    server.write(".agents/skills/tidy/SKILL.md", "---\ndescription: Tidies up\n---\nSweep $ARGUMENTS.\n");
    server.write(
        ".agents/skills/inner/SKILL.md",
        "---\ndescription: Hidden\nuser-invocable: false\n---\nHush.\n",
    );
    server
        .model
        .script("go", [Reply::calling(Call::new("Skill", json!({"skill": "tidy", "args": "the hall"})))]);
    let session = server.session().await;
    assert_eq!(session.get("/skills").await["skills"].column("name"), ["inner", "tidy"]);
    assert_eq!(session.attempt("/skills/inner:activate", json!({})).await.code(), 40912);
    session.run("go").await;
    session.post("/skills/tidy:activate", json!({"args": "the attic"})).await;
    assert_eq!(session.finish().await.prompt(), "/tidy the attic");
    let mut prompt = Session::prompt_body("please");
    prompt["skills"] = json!([{"name": "tidy", "args": "the cellar"}]);
    session.post("/prompts", prompt).await;
    session.finish().await;
    server.myelin(&["run", "--continue", "/skill:tidy the yard"]).await.expect_code(0);
    assert_contains(&server.myelin(&["run", "/skill:absent"]).await.expect_code(1).stderr, "absent");
    session.run("next").await;

    let request = server.model.last_request("next");
    for text in ["Tidies up", "Sweep the yard.", "Sweep the hall.", "Sweep the attic.", "Sweep the cellar."] {
        assert!(request.holds(text), "{text}");
    }
}

#[tokio::test]
async fn every_hook_event_is_heard_with_its_details() {
    let expected = [
        ("SessionStart", "source", "startup"),
        ("UserPromptSubmit", "prompt", "work"),
        ("PreToolUse", "tool_name", "Bash"),
        ("Notification", "notification_type", "permission_prompt"),
        ("PostToolUse", "tool_output", "hello\n"),
        ("PostToolUseFailure", "tool_name", "Read"),
        ("SubagentStart", "prompt", "delegated"),
        ("SubagentStop", "response", "Done."),
        ("Stop", "hook_event_name", "Stop"),
        ("PreCompact", "trigger", "manual"),
        ("PostCompact", "trigger", "manual"),
        ("StopFailure", "error_type", "provider_rejected"),
        ("SessionEnd", "reason", "archive"),
    ];
    let server = server_with(&expected.map(|(event, ..)| listener(event)).concat()).await;
    let calls = [Call::bash("echo hello"), Call::read("absent"), Call::subagent("delegated")];
    server.model.script("work", calls.map(Reply::calling));
    server.model.script("fail", [Reply::refusing(400, "no")]);
    let session = server.session().await;
    session.prompt("work").await;
    session.approve(&session.approval().await).await.data();
    session.finish().await;
    session.post(":compact", json!({})).await;
    session.run("fail").await;
    session.post(":archive", json!({})).await;

    for (event, field, value) in expected {
        let is_it = |heard: Value| heard[field] == value && heard["session_id"] == session.id;
        until(event, async || server.read(event).lines().flat_map(serde_json::from_str).any(is_it)).await;
    }
}

#[tokio::test]
async fn hooks_block_a_prompt_a_call_and_the_end_of_a_turn() {
    let hooks = [
        hook("UserPromptSubmit", "secret", "echo keep it >&2; exit 2"),
        hook("PreToolUse", "^Write$", "echo hands off >&2; exit 2"),
        hook("Stop", "", "echo -n run the tests >&2; exit 2"),
    ];
    let server = server_with(&hooks.concat()).await;
    server.model.script("work", [Reply::calling(Call::write("made", "text"))]);
    let session = server.yolo_session().await;
    assert_eq!(session.attempt_prompt("my secret").await.data()["status"], "blocked");

    assert_contains(session.run("work").await.tool_outputs()[0], "hands off");
    assert_eq!(server.read("made"), "");
    assert_eq!(server.model.last_request("run the tests").contents("user"), ["work", "run the tests"]);
    assert_eq!(session.outline().await, "user assistant tool assistant hook_result assistant");
}

#[tokio::test]
async fn a_projects_hooks_and_servers_run_only_while_it_is_trusted() {
    let server = Server::start().await;
    server.write(".myelin/config.toml", &listener("UserPromptSubmit"));
    server.write(".mcp.json", &mcp_config(MCP_SERVER));
    server.model.script("go", [Reply::calling(Call::new("mcp__own__ping", "{}"))]);
    let session = server.yolo_session().await;
    assert_eq!(session.run("go").await.tool_states(), ["error"]);
    assert_eq!(server.read("UserPromptSubmit") + &server.read("mcp-pids"), "");

    set_trust(&session, "trust").await;
    assert_eq!(session.run("go").await.tool_outputs(), ["pong"]);
    set_trust(&session, "untrust").await;
    assert_eq!(session.run("go").await.tool_states(), ["error"]);
    assert_eq!(server.read("UserPromptSubmit").lines().count(), 1);
    servers_end(&server).await;
}

#[tokio::test]
async fn a_run_says_what_an_untrusted_project_goes_without() {
    let site = Site::new().await;
    let warnings = async || site.myelin(&["run", "hello"]).await.expect_code(0).stderr;
    assert!(!warnings().await.contains("myelin trust"));
    site.write(".mcp.json", &mcp_config(MCP_SERVER));
    assert_contains(&warnings().await, "project's MCP servers do not run");
    site.write(".mcp.json", "");
    site.write(".myelin/config.toml", &listener("UserPromptSubmit"));
    site.write(".kimi-code/config.toml", "[[hooks");
    assert_contains(&warnings().await, "project's hooks do not run");
    site.write(".kimi-code/config.toml", "");

    site.myelin(&["trust"]).await.expect_code(0);
    assert!(!warnings().await.contains("myelin trust"));
    site.myelin(&["trust", "--revoke"]).await.expect_code(0);
    assert_contains(&warnings().await, "myelin trust");
    assert_eq!(site.read("UserPromptSubmit").lines().count(), 1);
}

async fn servers_end(server: &Server) {
    for pid in server.line_in("mcp-pids").await.split(' ') {
        process::ended(process::parse(pid)).await;
    }
}

#[tokio::test]
async fn a_server_that_will_not_start_is_one_warning_and_turns_go_on() {
    let server = Server::start().await;
    fs::write(server.home.join("mcp.json"), mcp_config("exit 1")).unwrap();
    let session = server.session().await;
    for _ in 0..2 {
        assert_eq!(session.run("go").await.state(), "completed");
    }
    let page = session.transcript().await;
    let notices: Vec<_> = page["items"].list().iter().filter(|item| item["marker"] == "notice").collect();
    assert_eq!(notices.len(), 1, "{page}");
    assert_eq!(notices[0]["payload"]["level"], "warning");
    assert_contains(notices[0]["payload"]["message"].text(), "own");
}

#[tokio::test]
async fn a_servers_processes_end_when_its_session_is_archived_or_deleted() {
    let server = Server::start().await;
    fs::write(server.home.join("mcp.json"), mcp_config(MCP_SERVER)).unwrap();
    for action in [":archive", ":delete"] {
        let session = server.session().await;
        session.run("go").await;
        assert!(server.model.last_request("go").tool_names().contains(&"mcp__own__ping"));
        session.post(action, json!({})).await;
        servers_end(&server).await;
    }
}
