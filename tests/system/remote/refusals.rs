//! What Remote Control will not do.

use reqwest::Method;
use serde_json::json;

use super::{CREDENTIAL, Relay, SWITCH, file, get, link, off, set};
use crate::harness::{Api, Call, Envelope, Reply, Role, Server, Site, Socket, V1, assert_contains};

#[tokio::test]
async fn through_the_tunnel_not_even_an_admin_is_local() {
    let relay = Relay::start().await;
    let (server, remote) = relay.device(&["--debug-endpoints", "--allow-remote-shutdown"]).await;
    let admin = remote.with_token(Some(&server.create_token("admin", "admin").await));
    let session = server.session().await;
    let terminal = session.post("/terminals", json!({"shell": "sh"})).await;
    server.api.get("/api/v1/debug/channels").await;

    for api in [&remote, &admin] {
        assert_eq!(get(api, "/api/v1/debug/channels").await.status, 404);
        assert_eq!(Socket::try_open(api, "/api/v1/debug/ws").await.err().flatten().unwrap(), 404);
        assert_contains(get(api, SWITCH).await.refusal(40001), "on the machine itself");
    }
    assert_contains(set(&admin, false).await.refusal(40001), "on the machine itself");
    assert_contains(admin.attempt("/api/v1/shutdown", json!({})).await.refusal(40302), "relay");
    assert_contains(admin.attempt(&session.path("/terminals"), json!({})).await.refusal(40001), "relay");
    let attach = json!({"session_id": session.id, "terminal_id": terminal["id"]});
    let ack = Socket::open(&admin, V1).await.request("terminal_attach", attach).await.unwrap();
    assert_eq!(ack["code"], 40001, "{ack}");
    assert_eq!(server.api.get(SWITCH).await["state"], "on");
}

#[tokio::test]
async fn the_tunnel_adds_no_credential_and_the_link_holds_only_an_operators() {
    let relay = Relay::start().await;
    let (server, remote) = relay.device(&[]).await;
    get(&remote.with_token(None), "/api/v1/sessions").await.refusal(40101);
    get(&remote.with_token(Some(CREDENTIAL)), "/api/v1/sessions").await.refusal(40101);
    assert_eq!(Socket::try_open(&remote.with_token(None), V1).await.err().flatten().unwrap(), 401);
    assert_eq!(remote.get("/api/v1/whoami").await["role"], "operator");
    get(&remote, "/api/v1/connections").await.refusal(40302);

    let viewer = server.api.with_token(Some(&server.create_token("viewer", "viewer").await));
    assert_eq!(viewer.get(SWITCH).await["url"], remote.url().await + "/");
}

async fn login(api: &Api, client: &str) -> u16 {
    Envelope::of(api.request(Method::GET, "/api/v1/meta").await.header("x-forwarded-for", client))
        .await
        .status
}

#[tokio::test]
async fn guessing_through_the_tunnel_bans_the_guesser_and_nobody_local() {
    for relay_trusts_header in [false, true] {
        let proxies = if relay_trusts_header { "--trusted-proxy=127.0.0.0/8" } else { "--trusted-proxy=" };
        let relay = Relay::with(&["--single-owner", proxies]).await;
        let (server, remote) = relay.device(&[]).await;
        for _ in 0..10 {
            assert_eq!(login(&remote.with_token(Some("guess")), "127.0.0.1").await, 401);
        }
        assert_eq!(login(&remote, "127.0.0.1").await, 429);
        assert_eq!(login(&remote, "127.0.0.2").await, if relay_trusts_header { 200 } else { 429 });
        assert_eq!(login(&server.api, "127.0.0.1").await, 200);
    }
}

#[tokio::test]
async fn a_guesser_gains_nothing_from_the_many_addresses_of_its_ipv6_network() {
    let relay = Relay::with(&["--single-owner", "--trusted-proxy=127.0.0.0/8"]).await;
    let (_server, remote) = relay.device(&[]).await;
    for host in 1..=10 {
        assert_eq!(login(&remote.with_token(Some("guess")), &format!("2001:db8::{host}:0:0:1")).await, 401);
    }
    assert_eq!(login(&remote, "2001:db8::1").await, 429);
    assert_eq!(login(&remote, "2001:db8:0:1::1").await, 200);
}

#[tokio::test]
async fn a_server_that_is_exposed_unguarded_or_without_a_relay_says_why_it_will_not_dial() {
    let relay = Relay::start().await;
    let without_credential = Site::new().await.with_variable("MYELIN_RELAY", &relay.url);
    for (site, flags, reason) in [
        (relay.machine().await, &["--host=0.0.0.0"][..], "listens on loopback"),
        (relay.machine().await, &["--dangerous-bypass-auth"], "--dangerous-bypass-auth"),
        (Site::new().await, &[], "--relay URL"),
        (without_credential, &[], "MYELIN_RELAY_TOKEN"),
    ] {
        let outcome = site.myelin(&[&["up", "--no-open", "--port=0", "--rc"], flags].concat()).await;
        assert_contains(&outcome.expect_code(1).stderr, reason);
    }
    let wrong = relay.machine().await.with_variable("MYELIN_RELAY_TOKEN", "not-the-relay-credential");
    for (site, flags, code, reason) in [
        (relay.machine().await, &["--dangerous-bypass-auth"][..], 40001, "--dangerous-bypass-auth"),
        (Site::new().await, &[], 50001, "--relay URL"),
        (wrong, &[], 50001, "refused the credential"),
    ] {
        let server = Server::on(site, flags).await;
        assert_contains(set(&server.api, true).await.refusal(code), reason);
        assert_eq!(server.api.get(SWITCH).await["state"], "off");
        assert_eq!(server.myelin(&["token", "list"]).await.stdout, "");
    }
}

#[tokio::test]
async fn one_process_on_a_machine_has_the_tunnel() {
    let relay = Relay::start().await;
    let (first, _) = relay.device(&[]).await;
    let same_machine =
        relay.machine().await.with_variable("TMPDIR", first.elsewhere("tmp").to_str().unwrap());
    let second = Server::on(same_machine, &[]).await;
    set(&second.api, true).await.refusal(40928);

    assert_eq!(set(&first.api, false).await.data(), off());
    assert_eq!(set(&second.api, true).await.data()["state"], "on");
    set(&first.api, true).await.refusal(40928);
}

#[tokio::test]
async fn the_agents_tools_reach_no_secret_of_the_tunnel() {
    let relay = Relay::start().await;
    for from_file in [false, true] {
        let mut site = relay.machine().await;
        let mut paths =
            ["key", "link"].map(|kind| format!("{}/remote-control.{kind}", site.home.display())).to_vec();
        if from_file {
            paths.push(file(&site, "credential", &format!("{CREDENTIAL}\r\n")));
            site = site
                .with_variable("MYELIN_RELAY_TOKEN", "")
                .with_variable("MYELIN_RELAY_TOKEN_FILE", &paths[2]);
        }
        let server = Server::on(site, &["--rc"]).await;
        let token = link(&server).await.split_once("#token=").unwrap().1.to_owned();
        let key = std::fs::read_to_string(&paths[0]).unwrap();
        paths.push(format!("/proc/{}/environ", server.pid(Role::Gateway).await));
        let look = Reply::calling(Call::bash(format!("env; cat {}", paths.join(" "))));
        server.model.script("look", [paths.iter().fold(look, |look, path| look.call(Call::read(&**path)))]);

        let seen = server.yolo_session().await.run("look").await.tool_outputs().concat();
        assert_contains(&seen, "PATH=");
        for secret in [CREDENTIAL, &key, &token] {
            assert!(!seen.contains(secret) && !server.log().contains(secret), "{seen}");
        }
    }
}
