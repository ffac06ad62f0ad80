//! The gateway's edge: pages, prefixes, foreign sites, shutdown, and several gateways on one home.

mod compatibility;
mod pages;
mod proxy;
mod sign_in;

use reqwest::{Method, StatusCode};
use serde_json::json;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;

use crate::harness::{Api, Json, Outcome, Reply, Server, Site, Socket, V1, V3, eventually};

/// The status of a request with one more header, which asks for a socket if the path is one's.
async fn status_with(api: &Api, path: &str, (name, value): (&str, &str)) -> StatusCode {
    let mut request = api.request(Method::GET, path).await.header(name, value);
    if path.ends_with("/ws") {
        request = request
            .header("connection", "upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", generate_key());
    }
    request.send().await.unwrap().status()
}

#[tokio::test]
async fn another_site_is_refused_unless_it_is_configured() {
    let flags = ["--allowed-host=other.example", "--cors-origin=https://other.example"];
    let (strict, told) = (Server::start().await, Server::on(Site::new().await, &flags).await);
    let (host, origin) = (("host", "other.example"), ("origin", "https://other.example"));
    for (path, header) in [("/api/v1/sessions", host), (V1, host), (V3, host), (V1, origin), (V3, origin)] {
        assert_eq!(status_with(&strict.api, path, header).await, 403, "{path} with {header:?}");
        assert!(status_with(&told.api, path, header).await.as_u16() <= 200, "{path} with {header:?}");
    }
    // It is the browser that keeps this reply from a foreign page.
    for (server, is_readable) in [(&strict, false), (&told, true)] {
        let request = server.api.request(Method::GET, "/api/v1/sessions").await.header(origin.0, origin.1);
        assert_eq!(
            request.send().await.unwrap().headers().contains_key("access-control-allow-origin"),
            is_readable
        );
    }
}

#[tokio::test]
async fn behind_a_trusted_proxy_a_ban_falls_on_the_real_client() {
    let login =
        async |api: &Api, clients| status_with(api, "/api/v1/meta", ("x-forwarded-for", clients)).await;
    for (proxies, after_guessing) in [("--trusted-proxy=127.0.0.1", 429), ("--trusted-proxy=127.0.0.9", 200)]
    {
        let server = Server::on(Site::new().await, &[proxies]).await;
        for _ in 0..10 {
            assert_eq!(login(&server.api.with_token(Some("guess")), "127.0.0.2").await, 401);
        }
        // What a client puts before the proxy's own entry counts for nothing.
        assert_eq!(login(&server.api, "127.0.0.3, 127.0.0.2").await, after_guessing);
        assert_eq!(login(&server.api, "127.0.0.2, 127.0.0.3").await, 200);
        server.api.get("/api/v1/meta").await;
    }
}

#[tokio::test]
async fn shutdown_stops_every_role() {
    let mut server = Server::start().await;
    assert_eq!(server.api.post("/api/v1/shutdown", json!({})).await, json!({"ok": true}));
    assert!(server.ended().await.success());
    assert!(!server.log().contains("starting it again"));
    assert_eq!(server.myelin(&["instances"]).await.expect_code(0).stdout, "");
}

#[tokio::test]
async fn a_second_gateway_serves_the_same_sessions_and_stops_alone() {
    let server = Server::start().await;
    server.model.script("hello", [Reply::saying("Hi.")]);
    let urls = async || -> Vec<String> {
        let listed = server.myelin(&["instances"]).await.expect_code(0).stdout;
        listed.lines().map(|row| row.split('\t').next().unwrap().to_owned()).collect()
    };
    let process = server.spawn(&["gateway", "--port=0"]);
    let second = server.api.at(&eventually("a second instance", async || urls().await.get(1).cloned()).await);

    let session = server.session().await;
    let mut socket = Socket::open(&second, V1).await;
    socket.request("subscribe", json!({"session_ids": [session.id]})).await.unwrap();
    session.run("hello").await;
    socket.first("turn.ended").await;
    assert_eq!(second.session(&session.id).transcript().await, session.transcript().await);

    second.post("/api/v1/shutdown", json!({})).await;
    Outcome::of(process).await.expect_code(0);
    assert_eq!(urls().await, [server.api.url().await]);
    assert_eq!(server.api.get("/api/v1/sessions").await["items"].column("id"), [&session.id]);
}
