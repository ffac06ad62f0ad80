//! `myelin run`, with no server and no config file.

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::{
    API_KEY, Call, Gate, Json, Outcome, Reply, Server, Site, assert_contains,
    process::{self, Pid, Signal},
    until, within,
};

async fn site() -> Site {
    let site = Site::unconfigured().await;
    let url = site.model.base_url.clone();
    site.with_variable("OPENAI_BASE_URL", &url)
        .with_variable("OPENAI_API_KEY", API_KEY)
        .with_variable("MYELIN_MODEL", "tiny")
}

async fn engine_of(site: &Site) -> Pid {
    let socket = tokio::net::UnixStream::connect(site.home.join("engine.sock")).await.unwrap();
    Pid::from_raw(socket.peer_cred().unwrap().pid().unwrap()).unwrap()
}

fn json_lines(outcome: &Outcome) -> Value {
    outcome.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

#[tokio::test]
async fn variables_alone_are_enough_and_the_engine_leaves_afterwards() {
    let (site, gate) = (site().await, Gate::default());
    site.model.script("hello", [Reply::default().think("Greet.").say("Hello ").wait(&gate).say("there.")]);
    let mut run = site.spawn(&["run", "hello"]);
    let mut streamed = [0; 5];
    within("text to stream", run.stdout.as_mut().unwrap().read_exact(&mut streamed)).await.unwrap();
    let engine = engine_of(&site).await;
    gate.open();

    let outcome = Outcome::of(run).await.expect_code(0);
    assert_eq!((&streamed, &*outcome.stdout), (b"Hello", " there.\n"));
    assert_contains(&outcome.stderr, "Greet.");
    assert_eq!(site.model.last_request("hello").0["model"], "tiny");
    process::ended(engine).await;
}

#[tokio::test]
async fn it_reads_edits_and_tests_with_approvals_from_a_pipe() {
    let site = site().await;
    site.write("add.sh", "echo $(($1 - $2))\r\n");
    let test = || Reply::calling(Call::bash("[ $(bash <(tr -d '\\r' < add.sh) 2 3) = 5 ] && echo passed"));
    let fix = Reply::calling(Call::edit("add.sh", "$1 - $2", "$1 + $2"));
    let tidy = Reply::calling(Call::bash("rm add.sh"));
    site.model
        .script("fix", [Reply::calling(Call::read("add.sh")), fix, test(), tidy, Reply::saying("Fixed.")]);

    let outcome = site.myelin_with_input(&["run", "fix"], "y\r\nyes\nn keep it\n").await.expect_code(0);
    assert_eq!((&*outcome.stdout, &*site.read("add.sh")), ("Fixed.\n", "echo $(($1 + $2))\r\n"));
    let request = site.model.last_request("fix");
    for (at, part) in [(0, "$1 - $2"), (2, "passed"), (3, "keep it")] {
        assert_contains(request.contents("tool")[at], part);
    }
}

#[tokio::test]
async fn a_slip_in_the_config_and_a_reply_that_was_cut_off_are_both_told() {
    let site = Site::new().await.with_config("sandbox = 'workspace'");
    site.model.script("long", [Reply::saying("Half a sen").at_output_limit()]);
    let outcome = site.myelin(&["run", "long"]).await.expect_code(0);
    assert_contains(&outcome.stderr, "models.scripted.sandbox is not a setting");
    assert_contains(&outcome.stderr, "output limit");
}

#[tokio::test]
async fn a_piped_prompt_survives_a_byte_that_is_not_utf_8() {
    let site = site().await;
    let mut run = site.spawn(&["run", "-"]);
    run.stdin.take().unwrap().write_all(b"caf\xE9\r\n").await.unwrap();
    Outcome::of(run).await.expect_code(0);
    assert_eq!(site.model.requests("caf\u{fffd}").len(), 1);
}

#[tokio::test]
async fn only_yolo_runs_commands_with_nobody_there_and_only_for_that_run() {
    let site = site().await;
    site.model.script("work", [Reply::calling(Call::bash("echo ran$OPENAI_API_KEY >> log"))]);
    assert_contains(&site.myelin(&["run", "work"]).await.stderr, "--yolo");
    assert_eq!(site.read("log"), "");
    site.myelin(&["run", "--yolo", "work"]).await.expect_code(0);
    site.myelin(&["run", "--continue", "work"]).await;
    assert_eq!(site.read("log"), "ran\n");
}

#[tokio::test]
async fn json_output_tells_the_whole_turn_and_sessions_can_be_continued() {
    let site = site().await;
    site.model.script("first", [Reply::calling(Call::read("absent")), Reply::saying("One.")]);
    let lines = json_lines(&site.myelin(&["run", "--json", "first"]).await.expect_code(0));
    let kinds = ["submitted", "step", "tool_started", "tool_finished", "step", "text", "result"];
    assert_eq!(lines.column("type"), kinds);
    assert_eq!((lines[6]["status"].text(), lines[6]["text"].text()), ("completed", "One."));

    site.myelin(&["run", "apart"]).await.expect_code(0);
    site.myelin(&["run", "--continue", "latest"]).await.expect_code(0);
    site.myelin_with_input(&["run", "--session", lines[0]["session_id"].text()], "named\n")
        .await
        .expect_code(0);
    assert_eq!(site.model.last_request("latest").contents("user"), ["apart", "latest"]);
    assert_eq!(site.model.last_request("named").contents("user"), ["first", "named"]);
}

#[tokio::test]
async fn a_failed_turn_or_a_missing_model_gives_status_1_and_the_reason() {
    let site = site().await;
    site.model.script("fail", [Reply::refusing(400, "no such luck")]);
    assert_contains(&site.myelin(&["run", "fail"]).await.expect_code(1).stderr, "no such luck");
    let lines = json_lines(&site.myelin(&["run", "--json", "fail"]).await.expect_code(1));
    assert_eq!(lines.list().last().unwrap()["status"], "failed");

    let bare = Site::unconfigured().await;
    assert_contains(&bare.myelin(&["run", "hello"]).await.expect_code(1).stderr, "MYELIN_MODEL");
}

#[tokio::test]
async fn a_run_outlives_its_engine_and_prints_each_word_once() {
    let (site, gate) = (site().await, Gate::default());
    site.model.script("talk", [Reply::saying("Before, ").wait(&gate).say("after.")]);
    let run = site.spawn(&["run", "talk"]);
    gate.reached(1).await;
    process::signal(engine_of(&site).await, Signal::KILL);
    gate.reached(2).await;
    gate.open();
    assert_eq!(Outcome::of(run).await.expect_code(0).stdout, "Before, after.\n");
}

#[tokio::test]
async fn a_server_takes_a_run_over_from_the_engine_that_it_started() {
    let site = site().await;
    site.model.script("ask", [Reply::calling(Call::question())]);
    let mut run = site.spawn(&["run", "ask"]);
    let _silent_input = run.stdin.take();
    until("the run to begin", async || !site.model.requests("ask").is_empty()).await;

    let server = Server::on(site, &[]).await;
    let session = server.api.session(server.api.get("/api/v1/sessions").await["items"][0]["id"].text());
    session.answer(&session.question().await).await.data();
    assert_eq!(Outcome::of(run).await.expect_code(0).stdout, "Done.\n");
}

#[tokio::test]
async fn an_interrupt_aborts_the_turn_and_its_command() {
    let site = site().await;
    site.model.script("work", [Reply::calling(Call::bash("echo $$ > started; sleep 300"))]);
    let run = site.spawn(&["run", "--yolo", "work"]);
    let command = process::parse(&site.line_in("started").await);
    process::signal(process::parse(&run.id().unwrap().to_string()), Signal::INT);
    Outcome::of(run).await.expect_code(130);
    process::ended(command).await;
}

#[tokio::test]
async fn control_codes_never_reach_the_terminal() {
    const CODES: &str = "\x1b]0;title\x07\x1b[2J\u{9b}1m\rover\x08\u{202e}";
    let site = site().await;
    let reply = Reply::default().think(CODES).say(CODES).call(Call::bash(format!("echo '{CODES}'")));
    site.model.script("steer", [reply.call(Call::write(CODES, CODES)), Reply::refusing(400, CODES)]);

    for arguments in [&["run", "steer"][..], &["run", "--json", "steer"]] {
        let outcome = site.myelin_with_input(arguments, "y\ny\n").await.expect_code(1);
        for stream in [outcome.stdout, outcome.stderr] {
            assert_contains(&stream, "title");
            assert!(!stream.contains(['\x1b', '\x07', '\u{9b}', '\r', '\x08', '\u{202e}']), "{stream:?}");
        }
    }
}
