//! Read, Write and Edit.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use serde_json::json;

use crate::scene::{Scene, call, control};

#[tokio::test]
async fn an_edit_changes_only_the_bytes_it_names() {
    let cases: [(&[u8], &str, &str, &[u8]); 11] = [
        (b"x=1\r\ny=2\r\n", "y=2", "y=3", b"x=1\r\ny=3\r\n"),
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc\r\n"),
        (b"a\r\nb\r\nc", "\nb\n", "\n", b"a\r\nc"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\nb\r\nc\n", "c", "c\nd", b"a\nb\r\nc\nd\n"),
        (b"a\nb\r\nc\n", "b", "b\nd", b"a\nb\r\nd\r\nc\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"\xEF\xBB\xBFone\n", "one", "two", b"\xEF\xBB\xBFtwo\n"),
        (b"caf\xE9 one \xFF\0", "one", "two", b"caf\xE9 two \xFF\0"),
        (b"a\rb", "b", "$0\\1", b"a\r$0\\1"),
        (b"gone", "gone", "", b""),
    ];
    let scene = Scene::new();
    for (before, old, new, after) in cases {
        scene.put("f", before);
        scene.ok("Edit", json!({ "path": "f", "old_string": old, "new_string": new })).await;
        assert_eq!(scene.get("f").escape_ascii().to_string(), after.escape_ascii().to_string());
    }
}

#[tokio::test]
async fn an_edit_needs_one_match_unless_told_otherwise() {
    let scene = Scene::new();
    scene.put("f", "aaa\r\nb b\nb\r\n");
    for (old, because) in [("z", "not found"), ("b", "more than once"), ("aa", "more than once")] {
        scene.fails("Edit", json!({ "path": "f", "old_string": old, "new_string": "c" }), because).await;
    }
    let all = json!({ "path": "f", "old_string": "b", "new_string": "c\n", "replace_all": true });
    assert_eq!(scene.ok("Edit", all).await, "Replaced 3 occurrences in f.");
    assert_eq!(scene.get("f"), b"aaa\r\nc\n c\n\nc\r\n\r\n");
}

#[tokio::test]
async fn parallel_edits_of_one_file_all_land() {
    let scene = Scene::new();
    scene.put("f", "abcdefgh");
    let mut edits = tokio::task::JoinSet::new();
    for letter in 'a'..='h' {
        let edit = json!({ "path": "f", "old_string": letter, "new_string": letter.to_ascii_uppercase() });
        edits.spawn(call("Edit", edit).run(scene.workspace.clone(), control()));
    }
    edits.join_all().await;
    assert_eq!(scene.get("f"), b"ABCDEFGH");
}

#[tokio::test]
async fn writing_keeps_a_files_conventions() {
    let scene = Scene::new();
    scene.ok("Write", json!({ "path": "new/deep/f", "content": "a\r\nb\n" })).await;
    assert_eq!(scene.get("new/deep/f"), b"a\r\nb\n");

    scene.put("f", b"\xEF\xBB\xBFold\r\n");
    scene.ok("Write", json!({ "path": "f", "content": "a\n" })).await;
    scene.ok("Write", json!({ "path": "f", "content": "b\n", "mode": "append" })).await;
    assert_eq!(scene.get("f"), b"\xEF\xBB\xBFa\r\nb\r\n");

    scene.put("wide", b"\xFF\xFEa\0");
    scene.fails("Write", json!({ "path": "wide", "content": "b", "mode": "append" }), "not UTF-8 text").await;

    scene.put("long", [b'\xFF'; 100_000]);
    scene.ok("Write", json!({ "path": "long", "content": "end", "mode": "append" })).await;
    assert!(scene.get("long") == [&[b'\xFF'; 100_000][..], b"end"].concat());
}

#[tokio::test]
async fn writing_goes_through_links_and_keeps_mode_and_owner() {
    let scene = Scene::new();
    scene.put("real", "old");
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(scene.path("real"), Some(1234), Some(5678)).unwrap();
    }
    fs::set_permissions(scene.path("real"), Permissions::from_mode(0o751)).unwrap();
    scene.link("link", "real");
    scene.link("dangling", "made");
    let identity =
        || scene.path("real").metadata().map(|file| (file.mode(), file.uid(), file.gid())).unwrap();
    let (before, mut held_open) = (identity(), fs::File::open(scene.path("real")).unwrap());

    scene.ok("Write", json!({ "path": "link", "content": "new" })).await;
    scene.ok("Edit", json!({ "path": "link", "old_string": "new", "new_string": "newer" })).await;
    scene.ok("Write", json!({ "path": "dangling", "content": "x" })).await;

    assert_eq!((scene.get("real"), scene.get("made"), identity()), (b"newer".into(), b"x".into(), before));
    assert!(scene.path("link").is_symlink() && scene.path("dangling").is_symlink());
    assert_eq!(
        std::io::read_to_string(&mut held_open).unwrap(),
        "old",
        "a reader never sees a half-written file"
    );
    assert_eq!(fs::read_dir(scene.path("")).unwrap().count(), 4, "no draft is left behind");
}

#[tokio::test]
async fn reading_numbers_a_window_of_lines() {
    let scene = Scene::new();
    scene.put("f", b"\xEF\xBB\xBFone\r\n\r\nthr\xE9e\r\nfour");
    scene.put("empty", "");
    let cases = [
        (json!({ "path": "f" }), "1\tone\n2\t\n3\tthr\u{FFFD}e\n4\tfour"),
        (json!({ "path": "f", "line_offset": 2, "n_lines": 1 }), "2\t"),
        (json!({ "path": "f", "line_offset": -1 }), "4\tfour"),
        (json!({ "path": "f", "line_offset": i64::MIN, "n_lines": 1, "column_offset": 1 }), "1\tne"),
        (json!({ "path": "f", "max_chars": 4 }), "1\tone\n2\t\n[More follows: continue with line_offset=3.]"),
        (json!({ "path": "empty" }), "[The file is empty.]"),
    ];
    for (arguments, expected) in cases {
        assert_eq!(scene.ok("Read", arguments).await, expected);
    }
    scene.fails("Read", json!({ "path": "f", "line_offset": 5 }), "past the last line, 4").await;
}

#[tokio::test]
async fn a_huge_line_is_read_in_pieces_that_join_up() {
    let scene = Scene::new();
    for shift in ["", "a", "ab"] {
        let line = format!("{shift}{}", "界".repeat(150_000));
        scene.put("f", &line);
        let mut joined = String::new();
        for column in [0, 60_000, 120_000] {
            let output = scene.ok("Read", json!({ "path": "f", "column_offset": column })).await;
            assert_eq!(output.ends_with(&format!("column_offset={}.]", column + 60_000)), column < 120_000);
            joined += output.lines().next().unwrap().strip_prefix("1\t").unwrap();
        }
        assert!(joined == line);
    }
    scene.put("f", "\n".repeat(5000));
    assert!(scene.ok("Read", json!({ "path": "f" })).await.ends_with("line_offset=2001.]"));
}

#[tokio::test]
async fn what_is_not_a_text_file_is_refused_without_waiting() {
    let scene = Scene::new();
    scene.put("folder/binary", b"\x7FELF\0\0");
    scene.link("loop", "loop");
    assert!(std::process::Command::new("mkfifo").arg(scene.path("fifo")).status().unwrap().success());
    let cases = [
        ("fifo", "not a regular file"),
        ("/dev/zero", "not a regular file"),
        ("folder", "is a folder"),
        ("folder/binary", "not UTF-8 text"),
        ("missing", "No such file"),
        ("loop", "too many levels"),
    ];
    for (path, because) in cases {
        scene.fails("Read", json!({ "path": path }), because).await;
    }
    scene.fails("Write", json!({ "path": "fifo", "content": "" }), "not a regular file").await;
    scene.fails("Grep", json!({ "path": "fifo", "pattern": "a" }), "not a regular file").await;
    assert_eq!(scene.ok("Grep", json!({ "pattern": "ELF" })).await, "No matches.");
}

#[tokio::test]
async fn a_cancelled_call_changes_nothing() {
    let scene = Scene::new();
    let calls = [
        ("Write", json!({ "path": "f", "content": "x" })),
        ("Bash", json!({ "command": "echo > f" })),
        ("Grep", json!({ "pattern": "x" })),
    ];
    for (tool, arguments) in calls {
        let control = control();
        control.cancel.cancel();
        assert_eq!(call(tool, arguments).run(scene.workspace.clone(), control).await.output, "Cancelled.");
    }
    assert!(!scene.path("f").exists());
}
