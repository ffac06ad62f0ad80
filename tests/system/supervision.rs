//! `myelin up` and its roles: one dying without the other, draining, and leaving nothing behind.

use crate::harness::{
    Audience, Call, Gate, Pages, Reply, Role, Server,
    process::{self, Signal},
    until,
};

#[tokio::test]
async fn sockets_stay_open_and_converge_when_only_the_engine_dies() {
    let (server, gate) = (Server::start().await, Gate::default());
    let lost = Reply::default().think("Hm").say("Lost 🦀 words").call(Call::bash("true")).wait(&gate);
    server.model.script("talk", [Reply::saying("Kept.").after(lost)]);
    let session = server.session().await;
    let mut audience = Audience::join(&session).await;
    session.prompt("talk").await;
    until("text to stream", async || {
        audience.poll().await;
        audience.events.steps.first().is_some_and(|step| !step.answer.is_empty())
    })
    .await;

    let gateway = server.pid(Role::Gateway).await;
    server.kill(Role::Engine).await;
    assert_eq!(session.finish().await.answer(), "Kept.");
    audience.converge(&Pages::read(&session).await).await;
    assert_eq!((audience.connections(), server.pid(Role::Gateway).await), (1, gateway));
}

#[tokio::test]
async fn a_turn_goes_on_while_there_is_no_gateway() {
    let (server, gate) = (Server::start().await, Gate::default());
    server.model.script("work", [Reply::saying("Working.").wait(&gate).call(Call::bash("echo yes > done"))]);
    let session = server.yolo_session().await;
    let mut audience = Audience::join(&session).await;
    session.prompt("work").await;
    gate.reached(1).await;

    // A supervisor that is stopped starts no successor.
    server.signal(Signal::STOP);
    let gateway = server.pid(Role::Gateway).await;
    process::signal(gateway, Signal::KILL);
    process::ended(gateway).await;
    gate.open();
    server.line_in("done").await;
    server.signal(Signal::CONT);

    until("a new gateway", async || server.api.try_get("/api/v1/healthz").await.is_some()).await;
    assert_eq!(session.finish().await.step_states(), ["completed", "completed"]);
    audience.converge(&Pages::read(&session).await).await;
}

#[tokio::test]
async fn sigterm_lets_a_running_command_finish_and_the_turn_goes_on_at_the_next_start() {
    let mut server = Server::start().await;
    let command = "echo >> started; until [ -e go ]; do sleep 0.02; done; echo whole";
    server.model.script("work", [Reply::calling(Call::bash(command))]);
    let session = server.yolo_session().await;
    session.prompt("work").await;
    server.line_in("started").await;

    let grpc = server.grpc().await;
    server.signal(Signal::TERM);
    until("the drain to begin", async || !grpc.is_serving().await).await;
    server.write("go", "");
    assert!(server.ended().await.success());

    server.start_again().await;
    let turn = session.finish().await;
    assert_eq!((turn.state(), turn.tool_outputs().concat().trim()), ("completed", "whole"));
    assert_eq!((turn.step_states(), &*server.read("started")), (vec!["completed", "completed"], "\n"));
}

#[tokio::test]
async fn killing_up_leaves_no_process_behind() {
    let mut server = Server::start().await;
    let stubborn = "trap '' TERM; setsid sleep 300 & echo $PPID $$ $! > started; wait";
    server.model.script("work", [Reply::calling(Call::bash(stubborn))]);
    server.yolo_session().await.prompt("work").await;
    let mut all: Vec<_> = server.line_in("started").await.split(' ').map(process::parse).collect();
    all.extend([server.pid(Role::Engine).await, server.pid(Role::Gateway).await]);
    all.push(server.pid(Role::Indexer).await);
    assert!(all.iter().copied().all(process::is_alive));

    server.signal(Signal::KILL);
    server.ended().await;
    for pid in all {
        process::ended(pid).await;
    }
}

#[tokio::test]
async fn a_second_server_on_one_home_is_refused_and_harms_nothing() {
    let server = Server::start().await;
    let second = server.myelin(&["up", "--no-open", "--port=0"]).await.expect_code(1);
    assert!(second.stderr.contains("already serving"), "{second:?}");
    assert_eq!(server.session().await.run("hello").await.state(), "completed");
}
