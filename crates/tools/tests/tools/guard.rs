//! What the file tools cannot reach.

use std::fs;
use std::path::Path;

use myelin_tools::SandboxMode;
use serde_json::json;

use crate::scene::{HOST, SECRET, Scene, call, control};

#[tokio::test]
async fn secrets_are_out_of_reach_by_every_route_in_every_mode() {
    for mode in [SandboxMode::Off, SandboxMode::On, SandboxMode::Workspace] {
        let scene = Scene::with(mode, Path::new(HOST));
        scene.link("token", scene.home.join("server.token"));
        scene.link("home", "../.myelin");
        scene.link("planted", scene.home.join("new"));
        let through_proc = format!("/proc/self/root{}/server.token", scene.home.display());
        let mut paths = vec![
            "token",
            "planted",
            "home/server.token",
            "missing/../home/server.token",
            "~/.myelin",
            "../.myelin/sessions/other/notes",
            "../.myelin/sessions/one/../../server.token",
            "../.myelin/sessions/one-more/notes",
            scene.key.to_str().unwrap(),
        ];
        if cfg!(target_os = "linux") {
            paths.extend([&through_proc, "/proc/self/environ", "/proc/thread-self/mem", "/proc/self/fd/0"]);
        }
        for path in paths {
            let calls = [
                ("Read", json!({ "path": path })),
                ("Write", json!({ "path": path, "content": "x" })),
                ("Edit", json!({ "path": path, "old_string": "secret", "new_string": "x" })),
                ("Glob", json!({ "path": path, "pattern": "*" })),
                ("Grep", json!({ "path": path, "pattern": "." })),
                ("Bash", json!({ "cwd": path, "command": "true" })),
            ];
            for (tool, arguments) in calls {
                assert!(scene.plan(tool, arguments.clone()).is_err(), "{tool} {path}");
                scene.fails(tool, arguments, "protected").await;
            }
        }
        assert_eq!(fs::read_to_string(scene.home.join("server.token")).unwrap(), SECRET);
    }
}

#[tokio::test]
async fn searching_from_above_passes_over_secrets() {
    let scene = Scene::new();
    scene.put("plain", SECRET);
    scene.link("home", &scene.home);
    let grep = json!({ "pattern": SECRET, "path": scene.base, "include_ignored": true });
    assert_eq!(scene.ok("Grep", grep).await, "plain");
    let glob = json!({ "pattern": "*", "path": scene.base, "include_ignored": true });
    assert_eq!(scene.ok("Glob", glob).await, "home\nplain");
}

#[tokio::test]
async fn the_sessions_own_folder_is_open() {
    let scene = Scene::new();
    let path = scene.workspace.session_dir.join("plan.md");
    scene.ok("Write", json!({ "path": path, "content": "steps" })).await;
    assert_eq!(scene.ok("Read", json!({ "path": path })).await, "1\tsteps");
}

#[tokio::test]
async fn the_binary_can_be_read_but_not_written() {
    let binary = tempfile::NamedTempFile::new().unwrap();
    let scene = Scene::with(SandboxMode::On, binary.path());
    scene.ok("Read", json!({ "path": binary.path() })).await;
    scene.fails("Write", json!({ "path": binary.path(), "content": "x" }), "protected").await;
}

#[test]
fn workspace_mode_confines_writes() {
    let scene = Scene::with(SandboxMode::Workspace, Path::new(HOST));
    scene.link("out", "/opt");
    let may_write = |path: &str| scene.plan("Write", json!({ "path": path, "content": "" })).is_ok();
    assert_eq!(["f", "/tmp/f", "/opt/f", "out/f"].map(may_write), [true, true, false, false]);
}

#[tokio::test]
async fn a_link_moved_after_planning_does_not_redirect_the_call() {
    let scene = Scene::new();
    scene.put(".env", "KEY=1");
    let read = call("Read", json!({ "path": "notes" }));
    read.plan(&scene.workspace).unwrap();
    scene.link("notes", ".env");
    let outcome = read.run(scene.workspace.clone(), control()).await;
    assert!(outcome.is_error && outcome.output.contains("somewhere else"), "{outcome:?}");
}
