//! The switch, and the life of the link.

use std::{env, fs};

use tokio::io::{AsyncBufReadExt, BufReader};

use super::{CREDENTIAL, Relay, SWITCH, file, get, link, off, open, set, until_status};
use crate::harness::{Json, Role, Server, Site, Socket, V1, assert_contains, until, within};

#[tokio::test]
async fn switching_off_revokes_the_link_and_the_address_stays() {
    let relay = Relay::start().await;
    let server = Server::on(relay.machine().await, &[]).await;
    assert_eq!(server.api.get(SWITCH).await, off());
    let on = set(&server.api, true).await.data();
    let first = open(&server, on["url"].text());
    assert_eq!(first.url().await, format!("{}/d/{}", relay.url, on["device_id"].text()));
    assert_eq!(set(&server.api, true).await.data(), on);
    let socket = Socket::open(&first, V1).await;

    assert_eq!(set(&server.api, false).await.data(), off());
    socket.closed().await;
    assert_contains(until_status(&first, 503).await.refusal(50001), "the device is offline");
    assert_eq!(server.myelin(&["token", "list"]).await.stdout, "");

    let second = open(&server, set(&server.api, true).await.data()["url"].text());
    assert_eq!(second.url().await, first.url().await);
    second.get("/api/v1/sessions").await;
    get(&first, "/api/v1/sessions").await.refusal(40101);
}

#[tokio::test]
async fn a_link_outlasts_restarts_until_it_is_revoked() {
    let relay = Relay::start().await;
    let (mut server, remote) = relay.device(&[]).await;
    let (first, address) = (link(&server).await, remote.url().await);
    until("the address to be printed", async || server.log().contains(&format!("Remote   {address}/\n")))
        .await;
    assert_eq!(fs::read_to_string(server.home.join("remote-control.link")).unwrap().trim(), first);
    server.restart().await;
    assert_eq!(link(&server).await, first);

    let socket = Socket::open(&remote, V1).await;
    server.myelin(&["token", "revoke", "remote-control"]).await.expect_code(0);
    socket.closed().await;
    get(&remote, "/api/v1/sessions").await.refusal(40101);
    open(&server, set(&server.api, true).await.data()["url"].text()).get("/api/v1/sessions").await;
}

#[tokio::test]
async fn a_gateway_that_crashes_comes_back_with_the_switch_as_it_was() {
    let relay = Relay::start().await;
    let server = Server::on(relay.machine().await, &[]).await;
    let on = set(&server.api, true).await.data();
    until("`up` to hear of it", async || server.log().contains("Remote Control is on.")).await;
    server.kill(Role::Gateway).await;
    assert_eq!(link(&server).await, on["url"]);

    set(&server.api, false).await.data();
    // The gateway tells `up` before it gets round to another request.
    server.session().await;
    server.kill(Role::Gateway).await;
    assert_eq!(server.api.get(SWITCH).await, off());
}

#[tokio::test]
async fn a_gateway_that_cannot_reopen_the_tunnel_after_a_crash_still_serves_the_machine() {
    let relay = Relay::start().await;
    let site = relay.machine().await.with_variable("MYELIN_RELAY_TOKEN", "");
    let credential = file(&site, "credential", CREDENTIAL);
    let server = Server::on(site.with_variable("MYELIN_RELAY_TOKEN_FILE", &credential), &["--rc"]).await;
    let first = link(&server).await;

    fs::remove_file(&credential).unwrap();
    server.kill(Role::Gateway).await;
    let status = server.api.get(SWITCH).await;
    assert_eq!(status["state"], "off");
    assert_contains(status["error"].text(), &credential);

    fs::write(&credential, CREDENTIAL).unwrap();
    assert_eq!(set(&server.api, true).await.data()["url"], first);
}

#[tokio::test]
async fn a_server_starts_while_its_relay_is_down_and_a_link_left_behind_can_be_revoked() {
    let mut relay = Relay::start().await;
    relay.kill().await;
    let server = Server::on(relay.machine().await, &["--rc"]).await;
    until("the reason", async || server.api.get(SWITCH).await["error"].to_string().contains("cannot reach"))
        .await;
    relay.start_again().await;
    open(&server, &link(&server).await).get("/api/v1/sessions").await;

    let mut server = Server::on(relay.machine().await, &[]).await;
    set(&server.api, true).await.data();
    server.restart().await;
    assert_contains(&server.myelin(&["token", "list"]).await.stdout, "remote-control\toperator");
    assert_eq!(set(&server.api, false).await.data(), off());
    assert_eq!(server.myelin(&["token", "list"]).await.stdout, "");
}

#[tokio::test]
async fn a_terminal_is_shown_the_link_and_its_qr_code() {
    let (relay, site) = (Relay::start().await, Site::new().await);
    let (screen, terminal) = pty_process::open().unwrap();
    let _up = pty_process::Command::new(
        env::var_os("MYELIN_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_myelin").into()),
    )
    .args(["up", "--no-open", "--port=0", "--rc", "--relay", &relay.url])
    .env_clear()
    .envs([("MYELIN_HOME", &site.home), ("TMPDIR", &site.elsewhere("tmp"))])
    .env("MYELIN_RELAY_TOKEN", CREDENTIAL)
    .kill_on_drop(true)
    .spawn(terminal)
    .unwrap();
    let (mut lines, mut shown) = (BufReader::new(screen).lines(), String::new());
    while !shown.contains("#token=") {
        shown += &within("the link", lines.next_line()).await.unwrap().unwrap();
    }
    let link = fs::read_to_string(site.home.join("remote-control.link")).unwrap();
    assert!(shown.ends_with(link.trim()) && !link.contains(&site.token()), "{shown}");
    // The top edge of each of the three squares by which a scanner finds a code.
    assert!(shown.matches("█▀▀▀▀▀█").count() >= 3, "{shown}");
}
