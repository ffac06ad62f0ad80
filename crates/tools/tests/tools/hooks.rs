//! Hooks as real commands.

use myelin_tools::SandboxMode;
use myelin_tools::hooks::{self, Event, Hook};
use serde_json::{Value, json};

use crate::scene::{FAMILY, HOST, SECRET, Scene, put};

fn hook(mut table: Value) -> Hook {
    table["event"] = "PreToolUse".into();
    serde_json::from_value(table).unwrap()
}

async fn run(scene: &Scene, commands: &[&str], input: &str) -> Option<String> {
    let hooks: Vec<_> = commands.iter().map(|command| hook(json!({ "command": command }))).collect();
    hooks::run(&hooks.iter().collect::<Vec<_>>(), input, &scene.workspace).await
}

#[tokio::test]
async fn exit_code_two_and_a_json_denial_block_and_nothing_else_does() {
    let scene = Scene::new();
    let decide = |decision| {
        let output = json!({ "permissionDecision": decision, "permissionDecisionReason": "use rg" });
        format!("echo '{}'", json!({ "hookSpecificOutput": output }))
    };
    for (command, reason) in [
        ("cat /dev/stdin >&2; exit 2", Some(r#"{"a":"$(x)"}"#)),
        ("exit 2", Some("Blocked by a PreToolUse hook.")),
        (&decide("deny"), Some("use rg")),
        (&decide("allow"), None),
        ("echo fine", None),
        ("echo broken >&2; exit 1", None),
        ("kill -9 $$", None),
        ("sleep 5 & echo early >&2; exit 2", Some("early")),
    ] {
        assert_eq!(run(&scene, &[command], r#"{"a":"$(x)"}"#).await.as_deref(), reason, "{command}");
    }
}

#[tokio::test]
async fn hooks_run_together_and_each_command_once() {
    let scene = Scene::new();
    let waits = "until [ -e mark ]; do sleep 0.02; done; echo first >&2; exit 2";
    let marks = "echo >> mark; echo second >&2; exit 2";
    assert_eq!(run(&scene, &["true", waits, marks, marks], "{}").await.unwrap(), "first");
    assert_eq!(scene.get("mark"), b"\n");
}

#[tokio::test]
async fn large_input_and_output_stall_nothing() {
    let scene = Scene::new();
    let input = "x".repeat(1 << 20);
    assert_eq!(run(&scene, &["wc -c >&2; exit 2"], &input).await.unwrap(), "1048576");
    let reason = run(&scene, &["yes | head -c 2000000 | tee /dev/stderr; exit 2"], &input).await.unwrap();
    assert!(reason.len() < 20_000 && reason.ends_with('…'));
}

#[tokio::test]
async fn a_timeout_allows_unless_the_hook_fails_closed() {
    let scene = Scene::new();
    let open = hook(json!({ "command": "sleep 60; exit 2", "timeout": 1 }));
    let closed = hook(json!({ "command": "sleep 60", "timeout": 1, "fail_mode": "closed" }));
    let reason = hooks::run(&[&open, &closed], "{}", &scene.workspace).await.unwrap();
    assert_eq!(reason, "Blocked because a PreToolUse hook failed: it timed out after 1 s");
}

#[tokio::test]
async fn dropping_the_run_ends_every_process() {
    let scene = Scene::new();
    let command = format!("{FAMILY}\nwait");
    let commands = [command.as_str()];
    tokio::select! {
        _ = run(&scene, &commands, "{}") => panic!("the hook cannot have ended"),
        () = scene.family_starts() => {}
    }
    scene.family_ends().await;
}

#[tokio::test]
async fn a_script_in_the_homes_hooks_folder_runs_without_the_servers_secrets() {
    let scene = Scene::new();
    put(&scene.home.join("hooks/check.sh"), "echo \"[$INNOCENT]\" >&2; exit 2");
    assert_eq!(run(&scene, &["bash ~/.myelin/hooks/check.sh"], "{}").await.unwrap(), "[]");
}

#[tokio::test]
async fn a_projects_hooks_are_read_from_both_files() {
    let scene = Scene::with(SandboxMode::Off, HOST.as_ref());
    assert!(hooks::of_project(&scene.workspace).0.is_empty());
    scene.put(
        ".myelin/config.toml",
        "\u{FEFF}model = 'x'\r\n[[hooks]]\r\nevent = 'Stop'\r\ncommand = 'exit 2'\r\n",
    );
    scene.put(
        ".kimi-code/config.toml",
        "[[hooks]]\nevent = 'PreToolUse'\nmatcher = 'Edit|^Bash$'\ncommand = 'x'",
    );
    let [stop, before] = &hooks::of_project(&scene.workspace).0[..] else { panic!("expected two") };
    assert!(stop.matches(Event::Stop, "") && !stop.matches(Event::PreToolUse, ""));
    assert_eq!(
        ["MultiEdit", "Bash", "Bash2"].map(|tool| before.matches(before.event(), tool)),
        [true, true, false]
    );
    assert_eq!(hooks::run(&[stop], "{}", &scene.workspace).await.unwrap(), "Blocked by a Stop hook.");
}

#[test]
fn a_mistake_is_named_with_its_file_and_line() {
    let scene = Scene::new();
    for (line, cause) in
        [("matcher = '('", "matcher:"), ("timeout = 0", "timeout:"), ("comand = 'x'", "comand")]
    {
        scene.put(".myelin/config.toml", format!("[[hooks]]\nevent = 'Stop'\ncommand = 'x'\n{line}"));
        let error = hooks::of_project(&scene.workspace).1.remove(0);
        assert!(error.contains(".myelin/config.toml, line 4") && error.contains(cause), "{error}");
    }
    std::fs::remove_file(scene.path(".myelin/config.toml")).unwrap();
    scene.link(".myelin/config.toml", scene.home.join("server.token"));
    let error = hooks::of_project(&scene.workspace).1.remove(0);
    assert!(error.contains("protected") && !error.contains(SECRET), "{error}");
}

#[test]
fn a_broken_file_spares_the_others_hooks_and_a_misplaced_rule_is_named() {
    let scene = Scene::new();
    scene.put(".myelin/config.toml", "[[hooks]]\nevent = 'Stop'\ncommand = 'x'\n[[permission.rules]]");
    scene.put(".kimi-code/config.toml", "[[hooks]]\nevent = 'Other'");
    let (hooks, problems) = hooks::of_project(&scene.workspace);
    assert_eq!((hooks.len(), problems.len()), (1, 2));
    assert!(problems[0].contains("permission has no effect") && problems[1].contains(".kimi-code"));
}

#[tokio::test]
async fn without_a_sandbox_a_projects_hook_does_not_run() {
    // A launcher that always fails plays a system with neither mechanism.
    let scene = Scene::with(SandboxMode::On, "/usr/bin/false".as_ref());
    scene.put(".myelin/config.toml", "[[hooks]]\nevent = 'Stop'\ncommand = 'true'\nfail_mode = 'closed'");
    let hook = hooks::of_project(&scene.workspace).0.remove(0);
    let reason = hooks::run(&[&hook], "{}", &scene.workspace).await.unwrap();
    assert!(reason.contains("cannot enforce the sandbox"), "{reason}");
}
