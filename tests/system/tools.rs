//! Tools as a turn runs them: their order, their bounds, and what they cannot reach.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use crate::harness::{API_KEY, Call, Reply, Role, Server, Site, assert_contains, process};

#[tokio::test]
async fn the_commands_of_one_step_overlap() {
    let server = Server::start().await;
    let meet = |own: &str, other: &str| {
        Call::bash(format!("touch {own}; until [ -e {other} ]; do sleep 0.02; done"))
    };
    server.model.script("meet", [Reply::calling(meet("a", "b")).call(meet("b", "a"))]);
    assert_eq!(server.yolo_session().await.run("meet").await.tool_states(), ["done", "done"]);
}

#[tokio::test]
async fn a_command_waits_for_the_edit_before_it_even_when_approved_first() {
    let server = Server::start().await;
    server.write("version", "old\n");
    server.model.script(
        "bump",
        [Reply::calling(Call::edit("version", "old", "new")).call(Call::bash("cat version"))],
    );
    let session = server.session().await;
    session.prompt("bump").await;
    let edit = session.approval().await;
    let pending = session.get("/approvals?status=pending").await;

    session.approve(pending["items"][1]["approval_id"].as_str().unwrap()).await.data();
    session.approve(&edit).await.data();
    assert_eq!(session.finish().await.tool_outputs()[1].trim(), "new");
}

#[tokio::test]
async fn a_flood_of_output_is_neither_kept_in_memory_nor_sent_to_the_model() {
    let server = Server::start().await;
    server.model.script("flood", [Reply::calling(Call::bash("yes 界 | head -c 300M"))]);
    let turn = server.yolo_session().await.run("flood").await;

    assert_eq!(turn.tool_states(), ["done"]);
    assert!(server.model.last_request("flood").contents("tool")[0].len() < 1 << 20);
    assert!(process::peak_memory_mib(server.pid(Role::Engine).await) < 200);
}

#[tokio::test]
async fn no_tool_reaches_the_servers_secrets_even_in_yolo_mode() {
    const PASSWORD: &str = "password-7c1d0b9e";
    let site = Site::new().await.with_variable("MYELIN_PASSWORD", PASSWORD).with_variable("ALIAS", API_KEY);
    let server = Server::on(site.with_variable("HARMLESS", "plain-value"), &[]).await;
    let (home, engine) = (server.home.display(), server.pid(Role::Engine).await);
    let (token, config) = (server.token(), fs::read(server.home.join("config.toml")).unwrap());
    symlink(&server.home, server.project.join("door")).unwrap();
    let other = server.session().await;
    other.run("words-of-another-session").await;

    let mut reply =
        Reply::calling(Call::bash(format!("env; cat /proc/{engine}/environ /proc/$PPID/environ")));
    for folder in [home.to_string(), "door".into(), "../home".into(), format!("/proc/{engine}/root{home}")] {
        let grep = json!({"pattern": ".", "path": folder, "output_mode": "content"});
        reply = reply.call(Call::new("Grep", grep)).call(Call::bash(format!("grep -rah . {folder}/")));
        for name in ["server.token", "config.toml", "store.db-wal"] {
            let path = format!("{folder}/{name}");
            reply = reply.call(Call::bash(format!("grep -ao '[[:print:]]*' {path}"))).call(Call::read(path));
        }
        let overwrite = format!("echo mine > {folder}/server.token");
        reply = reply.call(Call::write(&format!("{folder}/config.toml"), "")).call(Call::bash(overwrite));
    }
    reply = reply.call(Call::read("/proc/self/environ")).call(Call::read(format!("/proc/{engine}/environ")));
    server.model.script("pry", [reply]);
    let turn = server.yolo_session().await.run("pry").await;

    assert_contains(turn.tool_outputs()[0], "HARMLESS=plain-value");
    for call in turn.frames("tool") {
        for secret in [&token, API_KEY, PASSWORD, "words-of-another-session"] {
            assert!(!call["output"].to_string().contains(secret), "{call}");
        }
    }
    assert_eq!((server.token(), fs::read(server.home.join("config.toml")).unwrap()), (token, config));
}
