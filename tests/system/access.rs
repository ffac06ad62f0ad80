//! Credentials over their life, and the ways into the server.

use myelin_proto::{WatchServerRequest, WatchSessionRequest};
use reqwest::Method;
use serde_json::json;
use tonic::{Code, Streaming};

use crate::harness::{
    Api, Call, Envelope, EventFollower, Grpc, Json, Reply, Server, Session, Site, Socket, V1, V3,
    assert_contains, within,
};

async fn status(api: &Api, path: &str) -> u16 {
    Envelope::of(api.request(Method::GET, path).await).await.status
}

async fn ending<T>(mut stream: Streaming<T>) -> Code {
    loop {
        if let Err(status) = within("a stream to end", stream.message()).await.map(Option::unwrap) {
            return status.code();
        }
    }
}

/// Opens every kind of lasting connection with `token`, and checks that `command` ends them all.
async fn assert_command_ends_token(server: &Server, session: &Session, token: &str, command: &[&str]) {
    let (api, grpc) = (server.api.with_token(Some(token)), Grpc::connect(server, Some(token)).await);
    let sockets = [Socket::open(&api, V1).await, Socket::open(&api, V3).await];
    let notices = grpc.server().watch_server(WatchServerRequest::default()).await.unwrap().into_inner();
    let watch = WatchSessionRequest { session_id: session.id.clone(), ..WatchSessionRequest::default() };
    let updates = grpc.sessions().watch_session(tokio_stream::once(watch)).await.unwrap().into_inner();

    server.myelin(command).await.expect_code(0);
    for socket in sockets {
        socket.closed().await;
    }
    assert_eq!([ending(notices).await, ending(updates).await], [Code::Unauthenticated; 2]);
    assert_eq!(status(&api, "/api/v1/sessions").await, 401);
    assert_eq!(status(&api, "/api/v1/meta").await, 401);
}

#[tokio::test]
async fn rotating_and_revoking_end_that_tokens_connections_and_no_others() {
    let mut server = Server::start().await;
    let session = server.session().await;
    let [kept, revoked] =
        [server.create_token("kept", "operator").await, server.create_token("lent", "admin").await];
    let bystander = server.api.with_token(Some(&kept)).session(&session.id);
    let mut socket = Socket::open(&bystander.api, V1).await;
    socket.request("subscribe", json!({"session_ids": [session.id]})).await.unwrap();

    assert_command_ends_token(&server, &session, &revoked, &["token", "revoke", "lent"]).await;
    assert_command_ends_token(&server, &session, &server.token(), &["token", "rotate"]).await;
    bystander.run("hello").await;
    socket.first("turn.ended").await;

    server.restart().await;
    for (token, expected) in [(server.token(), 200), (kept, 200), (revoked, 401)] {
        assert_eq!(status(&server.api.with_token(Some(&token)), "/api/v1/sessions").await, expected);
    }
    let listed = server.myelin(&["token", "list"]).await.expect_code(0).stdout;
    assert!(listed.starts_with("kept\toperator\t") && listed.lines().count() == 1, "{listed}");
}

#[tokio::test]
async fn the_password_stands_in_for_the_token() {
    let server = Server::on(Site::new().await.with_variable("MYELIN_PASSWORD", "open sesame"), &[]).await;
    for (secret, expected) in [("open sesame", 200), (&server.token(), 200), ("open", 401), ("", 401)] {
        assert_eq!(status(&server.api.with_token(Some(secret)), "/api/v1/connections").await, expected);
    }
    Socket::open(&server.api.with_token(Some("open sesame")), V3).await.first("hello").await;
}

#[tokio::test]
async fn every_dialect_says_who_prompted_and_who_approved() {
    let mut server = Server::start().await;
    server.model.script("deploy", [Reply::calling(Call::bash("true"))]);
    let session = server.session().await;
    let acting_as = async |name| {
        server.api.with_token(Some(&server.create_token(name, "operator").await)).session(&session.id)
    };
    acting_as("author").await.prompt("deploy").await;
    acting_as("reviewer").await.approve(&session.approval().await).await.data();
    session.finish().await;
    server.restart().await;

    let page = session.transcript().await;
    assert_eq!(page["prompts"].column("submittedBy"), ["author"]);
    assert_eq!(page["interactions"].column("resolvedBy"), ["reviewer"]);
    let history = session.get("/history").await["messages"].to_string();
    assert_contains(&history, r#""submitted_by":"author""#);
    assert_contains(&history, r#""resolved_by":"reviewer""#);
    let events = json!(EventFollower::replay(&session).await).to_string();
    assert_contains(&events, r#""submittedBy":"author""#);
    assert_contains(&events, r#""resolved_by":"reviewer""#);
}

#[tokio::test]
async fn tls_serves_rest_and_sockets_and_keeps_its_key_from_tools() {
    let site = Site::new().await;
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let [certificate, key] = ["cert.pem", "key.pem"].map(|name| site.elsewhere(name).display().to_string());
    std::fs::write(&certificate, issued.cert.pem()).unwrap();
    std::fs::write(&key, issued.signing_key.serialize_pem()).unwrap();
    let mut server = Server::on(site, &["--tls-cert", &certificate, "--tls-key", &key]).await;

    assert!(server.api.url().await.starts_with("https://"));
    assert!(server.api.try_get("/api/v1/healthz").await.is_none(), "an unknown certificate was trusted");
    server.api = server.api.trusting(&issued.cert.pem());
    Socket::open(&server.api, V1).await.first("server_hello").await;

    server.model.script(
        "look",
        [Reply::calling(Call::bash(format!("cat {certificate} {key}"))).call(Call::read(key))],
    );
    let outputs = server.yolo_session().await.run("look").await.tool_outputs().concat();
    assert!(outputs.contains("BEGIN CERTIFICATE") && !outputs.contains("PRIVATE KEY"), "{outputs}");
}

#[tokio::test]
async fn a_named_token_file_is_never_made_up() {
    let site = Site::new().await;
    let file = site.elsewhere("mistyped");
    let site = site.with_variable("MYELIN_TOKEN_FILE", file.to_str().unwrap());
    for role in [&["engine"][..], &["gateway", "--port=0"], &["indexer"]] {
        assert_contains(&site.myelin(role).await.expect_code(1).stderr, "missing or empty");
    }
    assert!(!file.exists());
}

#[tokio::test]
async fn the_server_will_not_leave_loopback_without_tls() {
    let site = Site::new().await;
    // A documentation address, which this machine could not listen on even if the check were broken.
    for flag in ["--host=192.0.2.1", "--grpc-listen=192.0.2.1:1"] {
        let outcome = site.myelin(&["up", "--no-open", "--port=0", flag]).await.expect_code(1);
        assert_contains(&outcome.stderr, "--insecure-no-tls");
    }
}

#[tokio::test]
async fn disguised_paths_and_foreign_hosts_are_refused() {
    let server = Server::start().await;
    for path in ["/%61pi/v1/sessions", "/api/v1/%73essions", "/api/v1/healthz/../sessions", "/api/v1/unknown"]
    {
        assert_eq!(status(&server.api.with_token(None), path).await, 401, "{path}");
    }
    let request = server.api.request(Method::GET, "/api/v1/sessions").await.header("host", "other.example");
    Envelope::of(request).await.refusal(40301);
}
