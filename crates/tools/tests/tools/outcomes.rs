//! What the engine builds on: session calls, exits, background commands, file versions and session files.

use std::fs;
use std::path::Path;

use myelin_tools::{Call, Control, Exit, FileChange, Risk, Shell, Version};
use serde_json::json;

use crate::scene::{SECRET, Scene, call, control};

#[test]
fn task_plan_and_skill_calls_are_parsed() {
    assert!(matches!(Call::parse("TaskList", ""), Ok(Call::TaskList { active_only: true, limit: 20 })));
    let stop = Call::parse("TaskStop", r#"{"task_id":"t","reason":"done"}"#);
    assert!(matches!(stop, Ok(Call::TaskStop { task_id }) if task_id == "t"));
    assert!(matches!(Call::parse("EnterPlanMode", "{}"), Ok(Call::EnterPlanMode)));
    let exit = Call::parse("ExitPlanMode", r#"{"options":[{"label":"a"}]}"#);
    assert!(matches!(exit, Ok(Call::ExitPlanMode(options)) if options[0].label == "a"));
    let skill = Call::parse("Skill", r#"{"skill":"s","args":"a b"}"#);
    assert!(matches!(skill, Ok(Call::Skill { name, arguments }) if name == "s" && arguments == "a b"));
    let agent = Call::parse("Agent", r#"{"prompt":"p","description":"d","run_in_background":true}"#);
    assert!(matches!(agent, Ok(Call::Agent(agent)) if agent.background));
    for (tool, arguments, expected) in [
        ("TaskList", r#"{"limit":101}"#, "limit:"),
        ("TaskOutput", r#"{"task_id":""}"#, "task_id:"),
        ("ExitPlanMode", r#"{"options":[{"label":"a"},{"label":"a"}]}"#, "options[1].label"),
    ] {
        assert!(Call::parse(tool, arguments).unwrap_err().contains(expected), "{tool} {arguments}");
    }
}

#[tokio::test]
async fn a_command_reports_how_it_ended() {
    let scene = Scene::new();
    for (command, code) in [("true", 0), ("exit 3", 3), ("kill -9 $$", 137)] {
        assert_eq!(scene.run("Bash", json!({ "command": command })).await.exit, Some(Exit::Code(code)));
    }
}

#[tokio::test]
async fn the_timeout_follows_where_the_command_runs() {
    let scene = Scene::new();
    let exit = async |command: &str, background: bool, unlimited: bool, detach: bool| {
        let arguments = json!({
            "command": command, "timeout": 1, "run_in_background": background, "disable_timeout": unlimited,
        });
        let bash = call("Bash", arguments);
        assert_eq!(bash.shell(), Some(Shell { command, description: None, background }));
        let control: Control = control();
        if detach {
            control.detached.cancel();
        }
        bash.run(scene.workspace.clone(), control).await.exit.unwrap()
    };
    let exits = tokio::join!(
        exit("sleep 30", true, false, false),
        exit("sleep 30", false, true, false),
        exit("sleep 1.5", true, true, false),
        exit("sleep 1.5", false, false, true),
    );
    assert_eq!(exits, (Exit::TimedOut, Exit::TimedOut, Exit::Code(0), Exit::Code(0)));
}

#[tokio::test]
async fn writes_and_edits_report_both_versions() {
    let scene = Scene::new();
    let kept = |text: &str| Version::Kept(text.into());
    let change = |before, after| Some(FileChange { path: "a/f".into(), before, after });
    let created = scene.run("Write", json!({ "path": "a/f", "content": "one\r\n" })).await;
    assert_eq!(created.change, change(None, kept("one\r\n")));
    let appended = scene.run("Write", json!({ "path": "a/f", "content": "two\n", "mode": "append" })).await;
    assert_eq!(appended.change, change(Some(kept("one\r\n")), kept("one\r\ntwo\r\n")));
    let edit = json!({ "path": "a/f", "old_string": "one", "new_string": "1" });
    let edited = scene.run("Edit", edit.clone()).await;
    assert_eq!(edited.change, change(Some(kept("one\r\ntwo\r\n")), kept("1\r\ntwo\r\n")));
    assert_eq!(scene.run("Edit", edit).await.change, None);

    scene.put("a/f", vec![b'x'; (4 << 20) + 1]);
    let shrunk = scene.run("Write", json!({ "path": "a/f", "content": "" })).await;
    assert_eq!(shrunk.change, change(Some(Version::TooLarge), kept("")));
}

#[tokio::test]
async fn only_the_real_plan_file_is_written_without_asking() {
    let scene = Scene::new();
    let plan = scene.workspace.plan_file();
    let write = json!({ "path": plan, "content": "steps" });
    assert_eq!(scene.plan("Write", write.clone()).unwrap().risk, Risk::PlanEdit);
    assert_eq!(scene.run("Write", write.clone()).await.change, None);
    assert_eq!(scene.workspace.read_bytes(&plan, 5).unwrap(), b"steps");

    fs::remove_file(&plan).unwrap();
    std::os::unix::fs::symlink(scene.path("main.rs"), &plan).unwrap();
    assert_eq!(scene.plan("Write", write).unwrap().risk, Risk::Edit);
}

#[test]
fn read_bytes_takes_only_ordinary_files_within_the_limit() {
    let scene = Scene::new();
    scene.put("a", "four");
    scene.put(".env", SECRET);
    scene.put("../outside", "");
    scene.link("token", scene.home.join("server.token"));
    assert_eq!(scene.workspace.read_bytes(Path::new("a"), u64::MAX).unwrap(), b"four");
    for (path, because) in [
        ("a", "over 3"),
        (".env", "credential"),
        ("../outside", "outside"),
        ("token", "protected"),
        (".", "folder"),
    ] {
        let error = scene.workspace.read_bytes(Path::new(path), 3).unwrap_err();
        assert!(error.contains(because), "{error}");
    }
}

#[test]
fn session_files_are_never_written_through_a_link() {
    let scene = Scene::new();
    let (folder, token) = (&scene.workspace.session_dir, scene.home.join("server.token"));
    let put = |path: &str| scene.workspace.put_session_file(Path::new(path), b"new");
    put("files/a").unwrap();
    assert_eq!(fs::read(folder.join("files/a")).unwrap(), b"new");

    std::os::unix::fs::symlink(&token, folder.join("planted")).unwrap();
    std::os::unix::fs::symlink(&scene.home, folder.join("up")).unwrap();
    put("planted").unwrap();
    for path in ["up/server.token", "up/made/a", "../../server.token", token.to_str().unwrap(), ""] {
        assert!(put(path).is_err(), "{path}");
    }
    assert_eq!(fs::read_to_string(token).unwrap(), SECRET);
    assert!(!scene.home.join("made").exists());
}
