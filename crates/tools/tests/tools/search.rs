//! Glob and Grep.

use serde_json::json;

use crate::scene::{Scene, put};

fn project() -> Scene {
    let scene = Scene::new();
    scene.put(".gitignore", "target\n");
    scene.put(".git/hook.rs", "needle\n");
    scene.put("target/built.rs", "needle\n");
    scene.put("src/a.rs", "\u{FEFF}one\r\nneedle\r\nthree\r\nfour\r\nfive\r\nNeedle\r\n");
    scene.put("src/deep/b.py", "needle\nneedle\n");
    scene.put("top.rs", "");
    scene
}

#[tokio::test]
async fn glob_lists_files_in_order() {
    let scene = project();
    let cases = [
        (json!({ "pattern": "*.rs" }), "src/a.rs\ntop.rs"),
        (json!({ "pattern": "./*.rs" }), "top.rs"),
        (json!({ "pattern": "src/**/*.{rs,py}" }), "src/a.rs\nsrc/deep/b.py"),
        (json!({ "pattern": scene.path("src/*") }), "src/a.rs"),
        (json!({ "pattern": "./*", "path": "src", "include_dirs": true }), "src/a.rs\nsrc/deep/"),
        (json!({ "pattern": "*.rs", "include_ignored": true }), "src/a.rs\ntarget/built.rs\ntop.rs"),
        (json!({ "pattern": "*.rs", "head_limit": 1 }), "src/a.rs\n[More follows: continue with offset=1.]"),
        (json!({ "pattern": "*.rs", "head_limit": 1, "offset": 1 }), "top.rs"),
        (json!({ "pattern": "*.go" }), "No matches."),
    ];
    for (arguments, expected) in cases {
        assert_eq!(scene.ok("Glob", arguments.clone()).await, expected, "{arguments}");
    }
    scene.fails("Glob", json!({ "pattern": "[" }), "invalid pattern").await;
    scene.fails("Glob", json!({ "pattern": "../*" }), "leaves this folder").await;
    scene.fails("Glob", json!({ "pattern": "*", "path": "missing" }), "No such file").await;
}

#[tokio::test]
async fn what_a_folder_above_the_repository_ignores_is_still_found() {
    let scene = project();
    put(&scene.workspace.root.with_file_name(".gitignore"), "*\n");
    assert_eq!(scene.ok("Glob", json!({ "pattern": "*.rs" })).await, "src/a.rs\ntop.rs");
}

#[tokio::test]
async fn grep_says_that_a_named_file_is_not_text() {
    let scene = Scene::new();
    scene.put("data", "\0needle\n");
    scene.fails("Grep", json!({ "pattern": "needle", "path": "data" }), "not UTF-8 text").await;
}

#[tokio::test]
async fn grep_reports_files_counts_and_lines() {
    let scene = project();
    let cases = [
        (json!({ "pattern": "needle" }), "src/a.rs\nsrc/deep/b.py"),
        (json!({ "pattern": "needle", "type": "py", "output_mode": "count_matches" }), "src/deep/b.py:2"),
        (
            json!({ "pattern": "needle", "glob": "!*.py", "include_ignored": true }),
            "src/a.rs\ntarget/built.rs",
        ),
        (json!({ "pattern": "needle", "glob": "!deep" }), "src/a.rs"),
        (json!({ "pattern": "needle", "glob": "!src/", "include_ignored": true }), "target/built.rs"),
        (json!({ "pattern": "needle", "path": "src/deep", "glob": "!*e*" }), "src/deep/b.py"),
        (json!({ "pattern": "needle", "path": "src", "glob": "src/*.rs" }), "src/a.rs"),
        (json!({ "pattern": r"needle\n[^\n]*e\n", "multiline": true }), "src/a.rs\nsrc/deep/b.py"),
        (json!({ "pattern": "^one$", "output_mode": "content", "-n": false }), "src/a.rs:one"),
        (
            json!({ "pattern": "needle", "path": "src/a.rs", "output_mode": "content", "-i": true, "-B": 1 }),
            "src/a.rs-1-one\nsrc/a.rs:2:needle\n--\nsrc/a.rs-5-five\nsrc/a.rs:6:Needle",
        ),
        (
            json!({ "pattern": "three.*four", "output_mode": "content", "multiline": true }),
            "src/a.rs:3:three\nsrc/a.rs:4:four",
        ),
        (
            json!({ "pattern": "needle", "output_mode": "content", "offset": 1, "head_limit": 1 }),
            "src/deep/b.py:1:needle\n[More follows: continue with offset=2.]",
        ),
    ];
    for (arguments, expected) in cases {
        assert_eq!(scene.ok("Grep", arguments.clone()).await, expected, "{arguments}");
    }
    scene.fails("Grep", json!({ "pattern": "(" }), "invalid pattern").await;
    scene.fails("Grep", json!({ "pattern": "a", "type": "nonesuch" }), "invalid type").await;
}

#[tokio::test]
async fn grep_bounds_lines_and_pages_on_character_boundaries() {
    let scene = Scene::new();
    let lines = ["", "a", "ab"].map(|shift| format!("{shift}{}\n", "界".repeat(1000)));
    scene.put("f", lines.concat().repeat(100));
    let output =
        scene.ok("Grep", json!({ "pattern": "界", "output_mode": "content", "head_limit": 0 })).await;
    assert!(output.len() < 61_000 && output.contains("界…\n") && output.contains("More follows"));
    assert!(!output.contains('\u{FFFD}'));
}

#[tokio::test]
async fn grep_shows_a_credential_only_when_it_is_the_target() {
    let scene = Scene::new();
    scene.put(".env", "KEY=1\n");
    scene.link("alias.txt", ".env");
    let everywhere = json!({ "pattern": "KEY", "output_mode": "content", "include_ignored": true });
    assert_eq!(scene.ok("Grep", everywhere).await, "No matches.\n[Skipped credential-like files: 1.]");
    let named = json!({ "pattern": "KEY", "output_mode": "content", "path": ".env" });
    assert_eq!(scene.ok("Grep", named).await, ".env:1:KEY=1");
}

#[tokio::test]
async fn grep_keeps_name_order_in_a_wide_tree_and_reads_long_files_to_their_end() {
    let scene = Scene::new();
    let name = |number: usize| format!("wide/{number:04}.txt");
    for number in 0..1200 {
        scene.put(&name(number), if number % 97 == 0 { "needle\n" } else { "hay\n" });
    }
    scene.put("wide/long.txt", "hay\n".repeat(100_000) + "needle\n");
    let expected: Vec<_> = (0..1200).step_by(97).map(name).chain(["wide/long.txt".to_owned()]).collect();
    assert_eq!(scene.ok("Grep", json!({ "pattern": "needle" })).await, expected.join("\n"));
}
