//! The relay's own rules: addresses, TLS and limits.

use std::net::Ipv4Addr;

use reqwest::{Method, RequestBuilder, Url};
use tokio_tungstenite::tungstenite::handshake::client::generate_key;

use super::{CREDENTIAL, Relay, SWITCH, file, get, link, open, set, until_status};
use crate::harness::{Envelope, Json, Server, Site, Socket, V1, V3, assert_contains};

fn as_upgrade(request: RequestBuilder) -> RequestBuilder {
    request
        .header("connection", "upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", generate_key())
}

#[tokio::test]
async fn under_a_domain_each_device_has_an_origin_of_its_own() {
    let relay = Relay::with(&["--domain=relay.test"]).await;
    let (one, other) = (relay.device(&[]).await, relay.device(&[]).await);
    // The names lead nowhere, so requests go to the relay's address and only say them.
    let [one_url, other_url] = [one.1.url().await, other.1.url().await].map(|url| Url::parse(&url).unwrap());
    let id = one.0.api.get(SWITCH).await["device_id"].text().to_owned();
    assert_eq!(one_url.host_str().unwrap(), format!("{id}.relay.test"));
    let api = one.1.at(&relay.url);
    let request = async |to: &Url, path| api.request(Method::GET, path).await.header("host", to.authority());

    let meta = Envelope::of(request(&one_url, "/api/v1/meta").await).await.data();
    assert_eq!(meta, one.0.api.get("/api/v1/meta").await);
    Envelope::of(request(&other_url, "/api/v1/meta").await).await.refusal(40101);
    assert_eq!(get(&api, &format!("/d/{id}/api/v1/meta")).await.status, 404);
    for (page, status) in [(&one_url, 101), (&other_url, 403)] {
        let socket =
            as_upgrade(request(&one_url, V3).await).header("origin", page.origin().ascii_serialization());
        assert_eq!(socket.send().await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn knowing_an_address_and_the_credential_is_not_enough_to_take_it() {
    let relay = Relay::start().await;
    let (server, remote) = relay.device(&[]).await;
    let (socket, id) = (Socket::open(&remote, V1).await, server.api.get(SWITCH).await["device_id"].take());
    let mut kept_open = Vec::new();
    for (credential, status) in
        [(None, 401), (Some("not-the-relay-credential"), 401), (Some(CREDENTIAL), 101)]
    {
        let request = remote.at(&relay.url).with_token(credential).request(Method::GET, "/tunnel").await;
        let request = as_upgrade(request).header("sec-websocket-protocol", "myelin-tunnel.1");
        let response = request.header("myelin-device-secret", id.text()).send().await.unwrap();
        assert_eq!(response.status(), status);
        kept_open.push(response);
    }
    assert_eq!(remote.get("/api/v1/meta").await, server.api.get("/api/v1/meta").await);
    assert!(socket.is_open());
}

#[tokio::test]
async fn a_relay_with_tls_is_dialled_only_if_its_certificate_is_trusted() {
    let files = Site::unconfigured().await;
    let [issued, unrelated] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let certificate = file(&files, "cert.pem", &issued.cert.pem());
    let key = file(&files, "key.pem", &issued.signing_key.serialize_pem());
    let flags = ["--single-owner", "--tls-cert", &certificate, "--tls-key", &key];
    let relay = Relay::on(Ipv4Addr::LOCALHOST, &flags).await;
    let trusting =
        async |roots| Server::on(relay.machine().await.with_variable("SSL_CERT_FILE", roots), &[]).await;

    let other_roots = file(&files, "other.pem", &unrelated.cert.pem());
    assert_contains(set(&trusting(&other_roots).await.api, true).await.refusal(50001), "certificate");
    let server = trusting(&certificate).await;
    set(&server.api, true).await.data();
    let remote = open(&server, &link(&server).await).trusting(&issued.cert.pem());
    assert!(remote.url().await.starts_with("https://"));
    Socket::open(&remote, V3).await.first("hello").await;
}

#[tokio::test]
async fn limits_refuse_at_once_and_free_themselves() {
    let relay = Relay::with(&["--single-owner", "--max-devices=1", "--max-requests=2"]).await;
    let (mut server, remote) = relay.device(&[]).await;
    let second = Server::on(relay.machine().await, &[]).await;
    assert_contains(set(&second.api, true).await.refusal(50001), "as many devices");

    let sockets = [Socket::open(&remote, V1).await, Socket::open(&remote, V3).await];
    assert_contains(get(&remote, "/api/v1/meta").await.refusal(42901), "as many requests");
    drop(sockets);
    until_status(&remote, 200).await;

    server.stop().await;
    until_status(&remote, 503).await;
    let page = remote.request(Method::GET, "/").await.header("accept", "text/html,*/*");
    assert!(Envelope::of(page).await.body.text().starts_with("the device is offline"));
    set(&second.api, true).await.data();
}

#[tokio::test]
async fn a_relay_that_would_be_unsafe_does_not_start() {
    for (credential, flags, reason) in [
        ("", &["--single-owner"][..], "MYELIN_RELAY_TOKEN"),
        ("guessable", &["--single-owner"], "16 or more"),
        (CREDENTIAL, &[], "--domain NAME"),
        (CREDENTIAL, &["--single-owner", "--listen=0.0.0.0:0"], "--insecure-no-tls"),
    ] {
        let site = Site::unconfigured().await.with_variable("MYELIN_RELAY_TOKEN", credential);
        let site = site.with_variable("MYELIN_RELAY_LISTEN", "127.0.0.1:0");
        assert_contains(&site.myelin(&[&["relay"], flags].concat()).await.expect_code(1).stderr, reason);
    }
}
