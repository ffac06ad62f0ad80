//! `myelin wire` beside other clients, across crashes, and with the flags that SDKs pass.

mod client;
mod sharing;

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use self::client::{SESSION, Wire};
use crate::harness::{Call, Gate, Json, Reply, Role, Server, Site, assert_contains, process, within};

fn lending() -> Value {
    json!({"external_tools": [{"name": "lookup", "description": "", "parameters": {"type": "object"}}]})
}

fn lookup() -> Reply {
    Reply::calling(Call::new("lookup", "{}"))
}

fn returning(output: &str) -> Value {
    json!({"return_value": {"is_error": false, "output": output, "message": "", "display": []}})
}

#[tokio::test]
async fn either_side_sees_the_others_turns_and_answers_their_approvals() {
    let server = Server::start().await;
    server.write("list", "a\nb\nc\nd\ne\nf\n");
    server.model.script("edit", [Reply::calling(Call::edit("list", "e", "E")), Reply::saying("Edited.")]);
    server.model.script("run", [Reply::calling(Call::bash("echo ran > log")), Reply::saying("Ran.")]);
    let (mut wire, rest) = (Wire::start(&server, &[], json!({})).await, server.api.session(SESSION));

    wire.prompt("edit").await;
    let request = wire.next("ApprovalRequest").await;
    assert_eq!(request["id"], rest.approval().await);
    rest.approve(request["id"].text()).await.data();
    assert_eq!(wire.next("ApprovalResponse").await["response"], "approve");
    wire.answer(&request, json!({"response": "reject"})).await;
    wire.finished().await;
    let hunk = json!([{
        "type": "diff", "path": server.project.join("list"), "is_summary": false,
        "old_text": "b\nc\nd\ne\nf", "new_text": "b\nc\nd\nE\nf", "old_start": 2, "new_start": 2,
    }]);
    assert_eq!([&request["display"], &wire.all("ToolResult")[0]["return_value"]["display"]], [&hunk; 2]);

    rest.prompt("run").await;
    let request = wire.next("ApprovalRequest").await;
    wire.answer(&request, json!({"response": "approve"})).await;
    wire.next("TurnEnd").await;
    assert_eq!((&*wire.text(), &*server.read("log")), ("Edited.Ran.", "ran\n"));
    wire.end().await;

    let file = fs::read_to_string(server.home.join("sessions").join(SESSION).join("wire.jsonl")).unwrap();
    assert_eq!(file.matches("TurnEnd").count(), 2);
    assert_eq!(server.myelin(&["export", SESSION]).await.expect_code(0).stdout, file);
}

#[tokio::test]
async fn a_killed_client_ends_its_turn_and_leaves_nothing_of_its_own_behind() {
    let server = Server::start().await;
    server.model.script("look", [lookup()]);
    server.model.script("run", [Reply::calling(Call::bash("true"))]);
    let mut wire = Wire::start(&server, &["--yolo"], lending()).await;
    wire.prompt("look").await;
    wire.next("ToolCallRequest").await;
    wire.child.kill().await.unwrap();

    let rest = server.api.session(SESSION);
    assert_eq!(rest.finish().await.state(), "cancelled");
    rest.prompt("run").await;
    rest.approval().await;
    let offered = |prompt, tool| server.model.last_request(prompt).tool_names().contains(&tool);
    assert_eq!([offered("look", "lookup"), offered("look", "AskUserQuestion")], [true, false]);
    assert_eq!([offered("run", "lookup"), offered("run", "AskUserQuestion")], [false, true]);
}

#[tokio::test]
async fn another_clients_turn_goes_on_when_the_lender_dies() {
    let server = Server::start().await;
    server.model.script("look", [lookup(), Reply::saying("Never mind.")]);
    let (mut wire, rest) = (Wire::start(&server, &[], lending()).await, server.api.session(SESSION));
    rest.prompt("look").await;
    wire.next("ToolCallRequest").await;
    wire.child.kill().await.unwrap();

    let turn = rest.finish().await;
    assert_contains(turn.tool_outputs()[0], "went away");
    assert_eq!(turn.answer(), "Never mind.");
}

#[tokio::test]
async fn a_deny_rule_holds_for_a_lent_tool() {
    let site =
        Site::new().await.with_config("[[permission.rules]]\ndecision = \"deny\"\npattern = \"lookup\"\n");
    let server = Server::on(site, &[]).await;
    server.model.script("look", [lookup(), Reply::saying("Denied.")]);
    let mut wire = Wire::start(&server, &[], lending()).await;
    assert_eq!(wire.turn("look").await, "Denied.");
    assert_contains(wire.all("ToolResult")[0]["return_value"]["output"].text(), "denies");
}

#[tokio::test]
async fn a_turn_survives_the_engine_and_no_lent_call_is_made_twice() {
    let (server, gate) = (Server::start().await, Gate::default());
    let last = Reply::saying("Found it.").after(Reply::saying("Fou").wait(&gate));
    server.model.script("look", [lookup(), lookup(), last]);
    let mut wire = Wire::start(&server, &[], lending()).await;
    wire.prompt("look").await;
    let first = wire.next("ToolCallRequest").await;
    server.kill(Role::Engine).await;

    let second = wire.next("ToolCallRequest").await;
    assert_ne!(first["id"], second["id"]);
    wire.answer(&first, returning("too late")).await;
    wire.answer(&second, returning("in time")).await;
    wire.next("ContentPart").await;
    server.kill(Role::Engine).await;
    assert_eq!(wire.next("StepRetry").await["n"], 3);
    wire.finished().await;

    assert_eq!(
        (&*wire.text(), wire.all("TurnBegin").len(), wire.all("ToolResult").len()),
        ("FouFound it.", 1, 2)
    );
    let request = server.model.last_request("look");
    assert_contains(request.contents("tool")[0], "outcome is unknown");
    assert_eq!(request.contents("tool")[1], "in time");
}

#[tokio::test]
async fn a_cancel_takes_back_a_prompt_that_waits_for_the_clients_hook() {
    let server = Server::start().await;
    let mut wire =
        Wire::start(&server, &[], json!({"hooks": [{"id": "gate", "event": "UserPromptSubmit"}]})).await;
    wire.prompt("unchecked").await;
    wire.next("HookRequest").await;
    wire.begin("cancel", Value::Null).await;
    assert_eq!([wire.result().await, wire.result().await], [json!({}), json!({"status": "cancelled"})]);
    assert!(server.model.requests("unchecked").is_empty());
}

#[tokio::test]
async fn a_plan_is_reviewed_through_a_question() {
    let server = Server::start().await;
    let plan_file = myelin_tools::plan_file(&server.home.join("sessions").join(SESSION));
    let exit = || Reply::calling(Call::new("ExitPlanMode", "{}"));
    let write = Reply::calling(Call::write(plan_file.to_str().unwrap(), "1. Paint it."));
    server.model.script("plan", [write, exit(), exit(), Reply::saying("Painting.")]);
    let capabilities = json!({"capabilities": {"supports_question": true, "supports_plan_mode": true}});
    let mut wire = Wire::start(&server, &["--plan"], capabilities).await;

    wire.prompt("plan").await;
    for choice in ["Say which colour", "Approve"] {
        assert_eq!(wire.next("PlanDisplay").await["content"], "1. Paint it.");
        let request = wire.next("QuestionRequest").await;
        wire.answer(&request, json!({"answers": {request["questions"][0]["question"].text(): choice}})).await;
    }
    assert_eq!(wire.next("StatusUpdate").await["plan_mode"], false);
    wire.finished().await;
    assert!(server.model.last_request("plan").holds("Say which colour"));
}

#[tokio::test]
async fn a_clients_own_models_serve_its_turns_and_commands_and_are_not_kept() {
    let server = Server::start().await;
    let config = json!({
        "default_model": "own",
        "providers": {"p": {
            "type": "openai_legacy", "base_url": server.model.base_url, "api_key": "sk-of-the-client",
            "custom_headers": null,
        }},
        "models": {"own": {"provider": "p", "model": "the-clients"}},
    });
    let skills = server.elsewhere("skills");
    fs::create_dir_all(skills.join("greet")).unwrap();
    fs::write(skills.join("greet/SKILL.md"), "---\nname: greet\ndescription: Greets\n---\nSay hello.")
        .unwrap();
    let flags = ["--config", &config.to_string(), "--skills-dir", skills.to_str().unwrap()];
    let mut wire = Wire::start(&server, &flags, json!({})).await;
    assert!(wire.hello["slash_commands"].column("name").contains(&"skill:greet"));

    wire.turn("mine").await;
    assert_eq!(server.model.last_request("mine").0["model"], "the-clients");
    wire.turn("/skill:greet warmly").await;
    assert_eq!(wire.all("TurnBegin")[0]["user_input"], "/skill:greet warmly");
    for (command, output) in [
        ("/compact", "summarised"),
        ("/reset", "empty"),
        ("/compact", "nothing to compact"),
        ("/skill:none", "no skill"),
        ("/skill:no.such", "no skill"),
        ("/add-dir /", "no command"),
    ] {
        assert_contains(&wire.turn(command).await, output);
        assert_eq!([&wire.seen[0]["type"], &wire.seen.last().unwrap()["type"]], ["TurnBegin", "TurnEnd"]);
    }
    wire.end().await;

    server.api.session(SESSION).run("theirs").await;
    assert_eq!(server.model.last_request("theirs").0["model"], "scripted");
    for file in ["store.db", "store.db-wal"].map(|name| fs::read(server.home.join(name)).unwrap()) {
        assert!(!String::from_utf8_lossy(&file).contains("sk-of-the-client"));
    }
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_at_the_start() {
    let server = Server::start().await;
    for (flag, value, problem) in [
        ("--session", "../up", "letters, digits"),
        ("--agent-file", "agent.yaml", "not supported"),
        ("--config", "sandbox = 'off'", "sets sandbox"),
        ("--config", "api_key = 'sk-secret", "line 1"),
        ("--config", "[providers.a]\ntype = 'sk-secret'", "providers.a.type"),
        ("--work-dir", "missing", "cannot find missing"),
    ] {
        let outcome = server.myelin(&["wire", flag, value]).await.expect_code(1);
        assert_contains(&outcome.stderr, problem);
        assert!(outcome.stdout.is_empty() && !outcome.stderr.contains("sk-secret"));
    }
}

#[tokio::test]
async fn half_an_emoji_is_read_as_a_replacement_character() {
    let server = Server::start().await;
    server.model.script("ab\u{fffd}", [Reply::saying("Read.")]);
    let mut wire = Wire::start(&server, &[], json!({})).await;
    wire.send_line(r#"{"jsonrpc":"2.0","id":1,"method":"prompt","params":{"user_input":"ab\ud83d"}}"#).await;
    wire.finished().await;
    assert_eq!(wire.text(), "Read.");
}

#[tokio::test]
async fn what_the_model_or_the_client_cannot_take_is_kept_from_it() {
    let server = Server::on(Site::new().await.with_config("capabilities = [\"thinking\"]\n"), &[]).await;
    let mut wire = Wire::start(&server, &[], json!({"capabilities": {"supports_plan_mode": true}})).await;
    let video = json!({"type": "video_url", "video_url": {"url": "data:video/mp4;base64,AAAA"}});
    wire.begin("prompt", json!({"user_input": [video]})).await;
    let error = wire.result().await;
    assert_eq!(error["code"], -32002);
    assert_contains(error["message"].text(), "video_in");

    wire.turn("plan").await;
    assert!(!server.model.last_request("plan").tool_names().contains(&"EnterPlanMode"));
}

#[tokio::test]
async fn a_hook_request_follows_the_events_that_lead_to_it() {
    let server = Server::start().await;
    let gate = Gate::default();
    server.model.script("run", [Reply::calling(Call::bash("true")), Reply::saying("Ran.").wait(&gate)]);
    let hooks =
        ["SessionStart", "PreToolUse", "PostToolUse"].map(|event| json!({"id": event, "event": event}));
    let mut wire = Wire::start(&server, &["--yolo"], json!({"hooks": hooks})).await;
    wire.prompt("run").await;
    for (event, cause) in [("PreToolUse", "ToolCall"), ("PostToolUse", "ToolResult")] {
        let request = wire.next("HookRequest").await;
        assert_eq!((request["event"].text(), wire.all(cause).is_empty()), (event, false));
        wire.answer(&request, json!({})).await;
    }
}

#[tokio::test]
async fn a_signal_ends_the_process_while_its_output_is_full() {
    let (server, gate) = (Server::start().await, Gate::default());
    server.model.script("flood", [Reply::saying("x".repeat(1 << 19)).wait(&gate)]);
    let mut wire = Wire::start(&server, &[], json!({})).await;
    wire.prompt("flood").await;
    gate.reached(1).await;
    process::signal(process::parse(&wire.child.id().unwrap().to_string()), Signal::TERM);
    assert!(within("the exit", wire.child.wait()).await.unwrap().success());
    assert_eq!(server.api.session(SESSION).finish().await.state(), "cancelled");
}
