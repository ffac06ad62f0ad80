//! Bash: output, limits, and the life of child processes.

use std::fs;
use std::path::Path;

use myelin_tools::{Control, Outcome, Progress, SandboxMode, Stream};
use serde_json::json;
use tokio::sync::mpsc;

use crate::scene::{FAMILY, HOST, SECRET, Scene, call, control};

async fn with_progress(scene: &Scene, command: &str) -> (Outcome, Vec<Progress>) {
    let (progress, mut receiver) = mpsc::channel(4096);
    let bash = call("Bash", json!({ "command": command }));
    let outcome = bash.run(scene.workspace.clone(), Control { progress, ..control() }).await;
    (outcome, std::iter::from_fn(|| receiver.try_recv().ok()).collect())
}

fn overflow_path(output: &str) -> &str {
    let note = output.lines().find(|line| line.starts_with("[Output truncated")).unwrap();
    note.rsplit_once(" in ").unwrap().1.trim_end_matches(']')
}

#[tokio::test]
async fn output_and_status_are_reported() {
    let scene = Scene::new();
    let cases = [
        ("echo hi", "hi\n", false),
        ("true", "[No output.]", false),
        ("read x; echo done", "done\n", false),
        ("{ : < /dev/tty; } 2> /dev/null || echo no terminal", "no terminal\n", false),
        ("echo piped > /dev/stdout", "piped\n", false),
        (r"printf 'a\xff\xe7\x95'", "a\u{FFFD}\u{FFFD}", false),
        ("printf oops >&2; exit 3", "oops\n[The command failed with exit code 3.]", true),
        ("kill -9 0", "[The command was killed by signal 9.]", true),
    ];
    for (command, output, is_error) in cases {
        let outcome = scene.run("Bash", json!({ "command": command })).await;
        assert_eq!((outcome.output.as_str(), outcome.is_error), (output, is_error), "{command}");
    }
    scene.put("sub/inside", "");
    assert_eq!(scene.ok("Bash", json!({ "command": "ls", "cwd": "sub" })).await, "inside\n");
    scene.fails("Bash", json!({ "command": "ls", "cwd": "missing" }), "cannot enter").await;
    let variables = scene.ok("Bash", json!({ "command": "env" })).await;
    assert!(variables.contains("PATH=") && !variables.contains(SECRET) && !variables.contains("CARGO_PKG"));
}

#[tokio::test]
async fn a_long_command_reports_less_often_and_loses_nothing() {
    let command = format!("for n in $(seq 30); do echo $n; sleep 0.05; done # {}", "x".repeat(80 << 10));
    let start = std::time::Instant::now();
    let (outcome, progress) = with_progress(&Scene::new(), &command).await;
    // One a second, besides the first and the last.
    assert!(progress.len() as u64 <= start.elapsed().as_secs() + 2, "{progress:?}");
    assert_eq!(progress.into_iter().map(|progress| progress.text).collect::<String>(), outcome.output);
}

#[tokio::test]
async fn progress_arrives_before_the_result() {
    let (_, progress) = with_progress(&Scene::new(), "echo out; echo err >&2").await;
    assert_eq!(progress.len(), 2);
    assert!(progress.contains(&Progress { stream: Stream::Stdout, text: "out\n".into() }));
    assert!(progress.contains(&Progress { stream: Stream::Stderr, text: "err\n".into() }));
}

#[tokio::test]
async fn a_character_split_between_writes_stays_whole() {
    let command = r"printf '<\xf0\x9f'; sleep 0.1; printf '\x98\x80\xe6'; sleep 0.1; printf '\xb1\x89>'";
    let (outcome, progress) = with_progress(&Scene::new(), command).await;
    assert_eq!(outcome.output, "<😀汉>");
    assert_eq!(progress.into_iter().map(|progress| progress.text).collect::<String>(), "<😀汉>");
}

#[tokio::test]
async fn every_cut_lands_on_a_character_boundary() {
    let scene = Scene::new();
    for shift in ["", "a", "ab"] {
        let text = format!("{shift}{}{shift}", "界".repeat(6_000_000));
        scene.put("f", &text);
        let (Outcome { output, .. }, progress) = with_progress(&scene, &format!("cat f # {text:.300}")).await;
        assert!(output.starts_with(&format!("{shift}界")) && output.ends_with(&format!("界{shift}")));
        assert!(output.len() < 33_500 && !output.contains('\u{FFFD}'));
        assert!(
            progress.iter().all(|Progress { text, .. }| text.len() < 16_500 && !text.contains('\u{FFFD}'))
        );
        let saved = fs::read_to_string(overflow_path(&output)).unwrap();
        assert!(text.starts_with(&saved) && saved.len() == text.floor_char_boundary(16 << 20));
    }
}

#[tokio::test]
async fn overflow_can_be_read_back() {
    let scene = Scene::new();
    let output = scene.ok("Bash", json!({ "command": "seq 100000" })).await;
    assert!(
        output.starts_with("1\n2\n") && output.ends_with("\n100000\n") && output.contains("whole output")
    );
    let middle = json!({ "path": overflow_path(&output), "line_offset": 50_000, "n_lines": 1 });
    assert_eq!(scene.ok("Read", middle).await, "50000\t50000");
}

#[tokio::test]
async fn floods_fill_neither_the_disk_nor_wait_for_a_stalled_viewer() {
    let scene = Scene::new();
    let (progress, _stalled) = mpsc::channel(1);
    for _ in 0..5 {
        let flood = call("Bash", json!({ "command": r"head -c 20000000 /dev/zero | tr '\0' x" }));
        let outcome =
            flood.run(scene.workspace.clone(), Control { progress: progress.clone(), ..control() }).await;
        assert!(
            !outcome.is_error && outcome.output.len() < 33_500 && outcome.output.contains("first 16 MiB")
        );
        assert!(Path::new(overflow_path(&outcome.output)).exists());
    }
    let files = fs::read_dir(scene.workspace.session_dir.join("output")).unwrap();
    assert_eq!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>(), 64 << 20);
}

#[tokio::test]
async fn overflow_does_not_follow_a_planted_link() {
    let scene = Scene::new();
    let command = "ln -s ../.. ~/.myelin/sessions/one/output; seq 100000";
    assert!(scene.ok("Bash", json!({ "command": command })).await.contains("could not be saved"));
    assert_eq!(fs::read_dir(&scene.home).unwrap().count(), 2);
}

#[tokio::test]
async fn a_background_process_serves_later_calls_and_ends_with_the_sandbox() {
    let mut scene = Scene::new();
    let chatty = "(sleep 0.5; seq 100000 && echo > survived) &";
    assert!(
        scene
            .ok("Bash", json!({ "command": format!("{FAMILY} {chatty} echo up") }))
            .await
            .starts_with("up\n")
    );
    scene.family_starts().await;
    let check = "until [ -e survived ]; do sleep 0.05; done; kill -0 $(cat pids)";
    scene.ok("Bash", json!({ "command": check })).await;

    scene.workspace.sandbox = Scene::new().workspace.sandbox;
    scene.family_ends().await;
}

#[tokio::test]
async fn cancelling_ends_every_descendant_in_every_mode() {
    let cancel_in = async |mode| {
        let (scene, control) = (Scene::with(mode, Path::new(HOST)), control());
        let cancel = control.cancel.clone();
        let bash = call("Bash", json!({ "command": format!("echo begun; {FAMILY} wait") }));
        let (outcome, ()) = tokio::join!(bash.run(scene.workspace.clone(), control), async {
            scene.family_starts().await;
            cancel.cancel();
        });
        assert!(outcome.is_error && outcome.output.starts_with("begun\n"), "{outcome:?}");
        assert!(outcome.output.ends_with("[Cancelled.]"), "{outcome:?}");
        scene.family_ends().await;
    };
    tokio::join!(cancel_in(SandboxMode::Off), cancel_in(SandboxMode::On), cancel_in(SandboxMode::Workspace));
}

#[tokio::test]
async fn a_timeout_ends_every_descendant() {
    let scene = Scene::new();
    scene
        .fails("Bash", json!({ "command": format!("{FAMILY} wait"), "timeout": 3 }), "timed out after 3 s")
        .await;
    scene.family_ends().await;
}

#[tokio::test]
async fn dropping_the_call_ends_every_descendant() {
    let scene = Scene::new();
    tokio::select! {
        outcome = scene.run("Bash", json!({ "command": format!("{FAMILY} wait") })) => panic!("{outcome:?}"),
        () = scene.family_starts() => {}
    }
    scene.family_ends().await;
}
