//! Engines die, freeze and restart, and so does the database. Nothing acknowledged is lost, and no tool runs twice.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures_util::future::join_all;
use reqwest::Method;

use super::rig::{Cluster, answering};
use crate::harness::{
    Audience, Call, Envelope, Gate, Pages, Reply, Session, Site, assert_contains,
    process::{self, Signal},
    until,
};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_killed_owner_s_stream_approval_and_queue_go_on_in_the_other_engine() {
    let (mut cluster, gate) = (Cluster::start().await, Gate::default());
    cluster.model.script("talk", [Reply::saying("Half ").wait(&gate).say("and half.")]);
    cluster.model.script("ask", [Reply::calling(Call::bash("echo once >> ran"))]);
    let ([talking, talking_far], [asking, asking_far]) =
        (cluster.session("manual").await, cluster.session("manual").await);
    talking.prompt("talk").await;
    talking_far.prompt("queued").await;
    asking.prompt("ask").await;
    let approval = asking_far.approval().await;
    let mut audiences = [Audience::join(&talking).await, Audience::join(&talking_far).await];
    gate.reached(1).await;
    assert_eq!((cluster.owner(&talking).await, cluster.owner(&asking).await), (Some(0), Some(0)));

    cluster.engines[0].end(Signal::KILL).await;
    // Nobody has to ask for the turn to go on.
    gate.reached(2).await;
    gate.open();
    answering(&asking).await;
    assert_eq!(asking.approval().await, approval);
    asking_far.approve(&approval).await.data();
    assert_eq!(asking.finish().await.tool_states(), ["done"]);
    assert_eq!(cluster.read("ran"), "once\n");

    assert_eq!(talking.finish().await.prompt(), "queued");
    let first = talking.turns().await.remove(0);
    assert_eq!((first.step_states(), &*first.answer()), (vec!["interrupted", "completed"], "Half and half."));
    let pages = Pages::read(&talking).await;
    for audience in &mut audiences {
        audience.converge(&pages).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_owner_that_thaws_past_its_lease_writes_nothing_and_stops_its_tools() {
    let (cluster, gate) = (Cluster::start().await, Gate::default());
    cluster.model.script("build", [Reply::calling(Call::bash("echo $$ >> started; sleep 300"))]);
    let late = Reply::default().wait(&gate).call(Call::bash("echo stale >> ran"));
    cluster.model.script("think", [Reply::saying("Fresh.").after(late)]);
    let ([building, building_far], [thinking, thinking_far]) =
        (cluster.session("yolo").await, cluster.session("yolo").await);
    building.prompt("build").await;
    thinking.prompt("think").await;
    let tool = process::parse(&cluster.line_in("started").await);
    gate.reached(1).await;
    assert_eq!(cluster.owner(&building).await, Some(0));

    cluster.engines[0].signal(Signal::STOP);
    gate.open();
    assert_eq!(building_far.finish().await.tool_states(), ["error"]);
    assert_contains(cluster.model.last_request("build").contents("tool")[0], "outcome is unknown");
    assert_eq!(thinking_far.finish().await.answer(), "Fresh.");
    // The frozen engine's gateway finds the other by itself.
    answering(&thinking).await;
    let pages = [Pages::read(&building).await, Pages::read(&thinking).await];

    cluster.engines[0].signal(Signal::CONT);
    process::ended(tool).await;
    until("the engine to join again", async || {
        let count = sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM engines");
        count.fetch_one(&mut cluster.database.connect().await).await.unwrap() == 2
    })
    .await;
    pages[0].assert_unchanged(&building).await;
    pages[1].assert_unchanged(&thinking).await;
    assert_eq!((cluster.read("started").lines().count(), &*cluster.read("ran")), (1, ""));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_restart_of_the_database_refuses_work_and_loses_none() {
    let mut cluster = Cluster::start().await;
    cluster.model.script("ask", [Reply::calling(Call::bash("echo once >> ran"))]);
    cluster.model.script("build", [Reply::calling(Call::bash("echo $$ >> started; sleep 300"))]);
    let ([near, far], [building, _]) = (cluster.session("manual").await, cluster.session("yolo").await);
    near.prompt("ask").await;
    building.prompt("build").await;
    let (approval, tool) = tokio::join!(far.approval(), cluster.line_in("started"));

    cluster.database.crash().await;
    assert_ne!(near.attempt_prompt("refused").await.code(), 0);
    process::ended(process::parse(&tool)).await;
    until("the leases to run out", async || {
        cluster.engines.iter().all(|engine| engine.log().contains("waiting for the database"))
    })
    .await;
    cluster.database.start_again().await;
    until("the approval to be taken", async || far.approve(&approval).await.code() == 40902).await;
    answering(&near).await;
    assert_eq!(near.finish().await.tool_states(), ["done"]);
    assert_eq!(building.finish().await.tool_states(), ["error"]);
    assert_eq!(near.turns().await.len(), 1);
    assert_eq!(["ran", "started"].map(|name| cluster.read(name).lines().count()), [1, 1]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn connections_that_are_cut_or_fall_silent_cost_no_work() {
    let cluster = Cluster::start().await;
    let command = "echo >> started; until [ -e go ]; do sleep 0.05; done; rm go started";
    cluster.model.script("build", [Reply::calling(Call::bash(command))]);
    let [session, _] = cluster.session("yolo").await;
    let mut database = cluster.database.connect().await;
    for (signal, which) in [(Signal::TERM, "%"), (Signal::STOP, "COMMIT")] {
        session.prompt("build").await;
        cluster.line_in("started").await;
        let query = "SELECT pid FROM pg_stat_activity
            WHERE backend_type = 'client backend' AND pid <> pg_backend_pid() AND query LIKE $1";
        let backends: Vec<i32> =
            sqlx::query_scalar(query).bind(which).fetch_all(&mut database).await.unwrap();
        let backends = Vec::from_iter(backends.into_iter().filter_map(process::Pid::from_raw));
        assert!(!backends.is_empty());
        backends.iter().for_each(|pid| process::signal(*pid, signal));
        if signal == Signal::TERM {
            join_all(backends.iter().copied().map(process::ended)).await;
        }
        cluster.write("go", "");
        until("the turn to end", async || {
            let read = Envelope::of(session.api.request(Method::GET, &session.path("")).await).await;
            read.body["data"]["busy"] == false
        })
        .await;
        backends
            .iter()
            .filter(|_| signal == Signal::STOP)
            .for_each(|pid| process::signal(*pid, Signal::CONT));
        answering(&session).await;
        assert_eq!(session.finish().await.tool_states(), ["done"]);
    }
}

/// Prompts until told to stop, and gives the prompts that were acknowledged.
async fn keep_prompting(
    site: &Site,
    session: &Session,
    stop: &AtomicBool,
    done: &AtomicUsize,
) -> Vec<String> {
    let mut acknowledged = Vec::new();
    // A page of the transcript holds them all.
    for number in (0..100).take_while(|_| !stop.load(Ordering::Relaxed)) {
        let text = format!("{}-{number}", session.id);
        let call = Call::bash(format!("echo {text} >> ran; sleep 0.3"));
        site.model.script(&text, [Reply::saying("Running.").call(call)]);
        if session
            .api
            .try_post(&session.path("/prompts"), &Session::prompt_body(&text))
            .await
            .is_some_and(|reply| reply.code() == 0)
        {
            acknowledged.push(text);
        }
        until("the turn to end", async || {
            session.api.try_get(&session.path("")).await.is_some_and(|session| session["busy"] == false)
        })
        .await;
        done.fetch_add(1, Ordering::Relaxed);
    }
    acknowledged
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_rolling_restart_under_load_cuts_no_work_short() {
    let mut cluster = Cluster::start().await;
    let mut sessions = Vec::new();
    for at in 0..6 {
        sessions.push(cluster.session("yolo").await[at % 2].clone());
    }
    let mut audience = Audience::join(&sessions[0]).await;
    let (stop, done) = (AtomicBool::new(false), AtomicUsize::new(0));
    let Cluster { engines, site, .. } = &mut cluster;
    let some_turns = async || {
        let wanted = done.load(Ordering::Relaxed) + 2 * sessions.len();
        until("some turns", async || done.load(Ordering::Relaxed) >= wanted).await;
    };
    let restart = async {
        for at in [0, 1, 0] {
            some_turns().await;
            assert!(engines[at].end(Signal::TERM).await);
            engines[at].start_again(site);
        }
        some_turns().await;
        stop.store(true, Ordering::Relaxed);
    };
    let users = join_all(sessions.iter().map(|session| keep_prompting(site, session, &stop, &done)));
    let (acknowledged, ()) = tokio::join!(users, restart);

    let ran = cluster.read("ran");
    for (session, acknowledged) in sessions.iter().zip(acknowledged) {
        let turns = session.turns().await;
        assert!(acknowledged.iter().all(|text| turns.iter().any(|turn| turn.prompt() == text)));
        for turn in turns {
            assert_eq!((turn.state(), turn.tool_states()), ("completed", vec!["done"]));
            assert_eq!(ran.lines().filter(|line| *line == turn.prompt()).count(), 1);
        }
    }
    audience.converge(&Pages::read(&sessions[0]).await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_draining_engine_hands_over_what_waits_while_it_finishes_what_runs() {
    let (cluster, gate) = (Cluster::start().await, Gate::default());
    cluster.model.script("talk", [Reply::saying("Half ").wait(&gate).say("and half.")]);
    cluster.model.script("ask", [Reply::calling(Call::bash("echo once >> ran"))]);
    let ([talking, _], [asking, _]) = (cluster.session("manual").await, cluster.session("manual").await);
    talking.prompt("talk").await;
    asking.prompt("ask").await;
    let (approval, ()) = tokio::join!(asking.approval(), gate.reached(1));

    cluster.engines[0].signal(Signal::TERM);
    until("the handover", async || cluster.owner(&asking).await == Some(1)).await;
    assert_eq!(cluster.owner(&talking).await, Some(0));
    asking.approve(&approval).await.data();
    gate.open();
    process::ended(cluster.engines[0].pid()).await;
    answering(&talking).await;
    assert_eq!(talking.finish().await.step_states(), ["completed"]);
    assert_eq!(asking.finish().await.tool_states(), ["done"]);
}
