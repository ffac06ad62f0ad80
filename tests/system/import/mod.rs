//! `myelin import` and `myelin replay`.

use std::fs;
use std::path::Path;

use myelin_proto::{
    Event, ImportSessionRequest, MAIN_AGENT, Settings, StepStarted, TurnStarted, event::Kind,
};
use rand::RngExt;
use serde_json::{Value, json};
use tonic::Code;

use crate::harness::{
    Json, Outcome, Pages, Reply, Server, Session, Site, Turn, assert_contains, seeded, until,
};

/// Three turns: one with everything in it, one that failed, and one that breaks off during a call.
const HERONS: &str = include_str!("herons.wire.jsonl");

fn put(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn line(timestamp: u32, kind: &str, payload: Value) -> String {
    format!("{}\n", json!({"timestamp": timestamp, "message": {"type": kind, "payload": payload}}))
}

fn column(outcome: &Outcome, at: usize) -> Vec<&str> {
    outcome.stdout.lines().map(|row| row.split('\t').nth(at).unwrap()).collect()
}

async fn import(server: &Server, recording: &str, expected: &str) -> Session {
    server.write("wire.jsonl", recording);
    let outcome = server.myelin(&["import", "wire.jsonl"]).await.expect_code(0);
    assert_eq!(column(&outcome, 1), [expected], "{outcome:?}");
    server.api.session(column(&outcome, 0)[0])
}

fn records(file: &str) -> Vec<Value> {
    file.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn a_recording_can_be_read_searched_continued_and_exported() {
    let mut server = Server::start().await;
    let session = import(&server, HERONS, "imported").await;
    let turns = session.turns().await;
    assert_eq!(turns.iter().map(Turn::state).collect::<Vec<_>>(), ["completed", "failed", "cancelled"]);
    assert_eq!(turns[0].tool_outputs()[..2], ["\x1b[2Jpond\n\nIt ran.", "Three egrets."]);
    let entry = session.get("").await;
    assert_eq!(
        (entry["title"].text(), &entry["created_at"].text()[..10]),
        ("Count the herons", "2025-06-15")
    );
    until("the index to hold the subagent's answer", async || {
        let page = server.api.try_post("/api/v1/search", &json!({"query": "egrets"})).await;
        page.is_some_and(|page| page.body["data"]["items"][0]["session_id"] == session.id)
    })
    .await;

    let pages = Pages::read(&session).await;
    server.crash().await;
    server.start_again().await;
    pages.assert_unchanged(&session).await;
    server.model.script("Go on", [Reply::saying("Going.")]);
    assert_eq!(session.run("Go on").await.answer(), "Going.");
    let request = server.model.last_request("Go on");
    assert!(["Two herons", "Only grey ones", "data:image/png"].iter().all(|text| request.holds(text)));
    assert!(!request.holds("Void") && !server.project.join("ran").exists());

    let exported = records(&server.myelin(&["export", &session.id]).await.expect_code(0).stdout);
    let (old, new) = exported.split_at(records(HERONS).len());
    assert_eq!(old, records(HERONS));
    assert_eq!(new[0]["message"]["payload"]["user_input"], "Go on");
}

#[tokio::test]
async fn importing_again_adds_nothing_and_a_grown_recording_never_overwrites_later_work() {
    let server = Server::start().await;
    let start: String = HERONS.split_inclusive('\n').take(12).collect();
    let session = import(&server, &start, "imported").await;
    assert_eq!(import(&server, HERONS, "updated").await.id, session.id);
    let as_saved = format!("\u{feff}{}{{\"timestamp\": 17", HERONS.replace('\n', "\r\n\r\n"));
    for same in [&start, &as_saved] {
        import(&server, same, "unchanged").await;
    }
    assert_eq!(session.turns().await.len(), 3);

    session.run("Mine").await;
    import(&server, &(HERONS.to_owned() + &line(1_760_000_000, "TurnEnd", json!({}))), "kept").await;
    assert_eq!(session.turns().await[3].prompt(), "Mine");
    assert_eq!(server.api.get("/api/v1/sessions").await["items"].list().len(), 1);
}

#[tokio::test]
async fn each_fork_is_a_session_that_keeps_its_id_as_it_grows() {
    let server = Server::start().await;
    let turn = |at, text| line(at, "TurnBegin", json!({"user_input": text}));
    let mut forks = Vec::new();
    for (at, text) in [(2, "Left"), (3, "Right"), (3, "Round")] {
        let recording = turn(1, "Trunk") + &turn(at, text);
        forks.push((import(&server, &recording, "imported").await, recording, text));
    }
    for (session, recording, text) in forks.iter().rev() {
        assert_eq!(import(&server, &(recording.clone() + &turn(4, "On")), "updated").await.id, session.id);
        assert_eq!(import(&server, recording, "unchanged").await.id, session.id);
        assert_eq!(session.turns().await.iter().map(Turn::prompt).collect::<Vec<_>>(), ["Trunk", text, "On"]);
    }
}

#[tokio::test]
async fn a_folder_yields_its_recordings_and_names_what_it_leaves_out() {
    let server = Server::start().await;
    let kimi = server.elsewhere("kimi");
    // The folder's name is the MD5 of "/usr".
    let sessions = kimi.join("sessions/7d8fdfd7c15a233be456f2a7a7f5337a");
    put(&kimi.join("kimi.json"), r#"{"work_dirs": [{"path": "/"}, {"path": "/usr"}]}"#);
    let old = [
        line(1, "TurnBegin", json!({"user_input": "Forget this"})),
        "not JSON\n".into(),
        line(2, "TurnBegin", json!({"user_input": "/clear"})),
        line(3, "TurnBegin", json!({"user_input": "Old"})),
        line(4, "StepBegin", json!({"n": 1})),
        line(5, "TextPart", json!({"text": "Still here."})),
    ];
    put(&sessions.join("a/wire.jsonl"), &old.concat());
    put(&sessions.join("a/subagents/scout/wire.jsonl"), HERONS);
    put(&sessions.join("b/wire.jsonl"), "{\"type\": \"metadata\", \"protocol_version\": \"1.10\"}\n");
    put(&kimi.join("agents/main/wire.jsonl"), "{\"type\": \"note\", \"time\": 1750000000000}\n");

    let outcome = server.myelin(&["import", kimi.to_str().unwrap()]).await.expect_code(0);
    for part in ["a/wire.jsonl: line 2 is left out", "Kimi Code", "sessions: 1, skipped: 2, failed: 0"] {
        assert_contains(&outcome.stderr, part);
    }
    let session = server.api.session(column(&outcome, 0)[0]);
    assert_eq!(session.get("").await["metadata"]["cwd"], "/usr");
    let turns = session.turns().await;
    assert_eq!(
        (turns[0].prompt(), turns[2].state(), &*turns[2].answer()),
        ("Forget this", "completed", "Still here.")
    );
    session.run("Next").await;
    let request = server.model.last_request("Next");
    assert!(request.holds("Still here.") && !request.holds("Forget this"));
}

#[tokio::test]
async fn whatever_lines_are_lost_or_misplaced_the_rest_makes_a_sound_session() {
    let (server, mut random) = (Server::start().await, seeded());
    for number in 0..30 {
        let mut lines: Vec<&str> = HERONS.lines().filter(|_| random.random_bool(0.85)).collect();
        for _ in 0..number {
            let (from, to) = (random.random_range(0..lines.len()), random.random_range(0..lines.len()));
            lines[to] = lines[from];
        }
        let first = line(number, "TurnBegin", json!({"user_input": "Begin"}));
        server.write(&format!("{number}.wire.jsonl"), &(first + &lines.join("\n")));
    }
    let outcome = server.myelin(&["import", "."]).await.expect_code(0);
    assert_eq!(column(&outcome, 1), ["imported"; 30]);
    for id in column(&outcome, 0) {
        // The scripted model fails the test if it is sent a history that a provider would refuse.
        assert_eq!(server.api.session(id).run("Go on").await.state(), "completed");
    }
    assert!(!server.project.join("ran").exists());
}

#[tokio::test]
async fn the_engine_refuses_events_that_do_not_make_a_finished_conversation() {
    let server = Server::start().await;
    let cases = [
        (Kind::TurnStarted(TurnStarted::default()), "open"),
        (Kind::StepStarted(StepStarted::default()), "out of order"),
        (Kind::SettingsChanged(Settings::default()), "only the engine"),
    ];
    for (kind, cause) in cases {
        let request = ImportSessionRequest {
            identity: b"one".into(),
            cwd: server.project.to_str().unwrap().into(),
            events: vec![Event { agent_id: MAIN_AGENT.into(), kind: Some(kind), ..Event::default() }],
            ..ImportSessionRequest::default()
        };
        let refusal = server.grpc().await.imports().import_session(request).await.unwrap_err();
        assert_eq!(refusal.code(), Code::InvalidArgument);
        assert_contains(refusal.message(), cause);
    }
    assert_eq!(server.api.get("/api/v1/sessions").await["items"], json!([]));
}

#[tokio::test]
async fn a_replay_needs_no_engine_and_prints_no_control_codes() {
    let site = Site::new().await;
    site.write("wire.jsonl", HERONS);
    let of_file = site.myelin(&["replay", "wire.jsonl", "--speed", "100"]).await.expect_code(0);
    assert_eq!(of_file.stdout, "Void\nTwo herons, 鷺.\\u{1b}]0;x\\u{7}\n");
    for part in ["> Count the herons", "Shell touch ran", "\\u{1b}[2Jpond", "[scout]", "Chicks too?"] {
        assert_contains(&of_file.stderr, part);
    }
    assert!(!site.home.join("engine.sock").exists() && !site.project.join("ran").exists());

    let server = Server::on(site, &[]).await;
    let session = import(&server, HERONS, "imported").await;
    let of_session = server.myelin(&["replay", &session.id, "--speed", "inf"]).await.expect_code(0);
    assert_eq!((of_session.stdout, of_session.stderr), (of_file.stdout, of_file.stderr));
}
