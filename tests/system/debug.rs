//! The debug channel.

use prost::Message;
use prost_types::FileDescriptorSet;
use reqwest::{Method, StatusCode};
use serde_json::json;

use crate::harness::{Api, Envelope, Json, Reply, Server, Site, Socket};

const DEBUG: &str = "/api/v1/debug";
const SOCKET: &str = "/api/v1/debug/ws";

async fn start() -> Server {
    Server::on(Site::new().await, &["--debug-endpoints"]).await
}

async fn get(api: &Api, tail: &str) -> Envelope {
    Envelope::of(api.request(Method::GET, &format!("{DEBUG}{tail}")).await).await
}

#[tokio::test]
async fn it_takes_the_flag_and_an_admin() {
    let tails = ["/channels", "/workspaces", "/ServerService/GetServer"];
    let refused = async |api: Api, status: StatusCode| {
        for tail in tails {
            assert_eq!(get(&api, tail).await.status, status, "{tail}");
        }
        assert_eq!(Socket::upgrade(&api, SOCKET).await.err(), Some(Some(status)));
    };
    let (locked, server) = (Server::start().await, start().await);
    refused(locked.api.clone(), StatusCode::NOT_FOUND).await;
    refused(server.api.with_token(None), StatusCode::UNAUTHORIZED).await;
    let operator = server.create_token("operator", "operator").await;
    refused(server.api.with_token(Some(&operator)), StatusCode::FORBIDDEN).await;
}

#[tokio::test]
async fn the_channels_are_the_descriptors() {
    let server = start().await;
    let channels = get(&server.api, "/channels").await.data();
    let files = FileDescriptorSet::decode(myelin_proto::DESCRIPTORS).unwrap().file;
    let mut services: Vec<_> = files.iter().flat_map(|file| &file.service).collect();
    services.sort_by_key(|service| service.name());
    assert_eq!(channels.column("name"), services.iter().map(|service| service.name()).collect::<Vec<_>>());
    for (channel, service) in channels.list().iter().zip(services) {
        let methods: Vec<_> = service.method.iter().map(|method| method.name()).collect();
        assert_eq!(channel["methods"].column("name"), methods);
    }
    let shape = |name: &str| {
        let channel = channels.list().iter().find(|channel| channel["name"] == name).unwrap();
        (channel["scope"].text(), channel["methods"][0]["arity"].number())
    };
    assert_eq!(
        ["WorkspaceService", "TaskService", "AgentService"].map(shape),
        [("app", 2), ("session", 0), ("agent", 0)]
    );
}

#[tokio::test]
async fn every_kind_of_method_can_be_called() {
    let server = start().await;
    server.model.script("remember the walrus", [Reply::saying("I will.")]);
    let session = server.session().await;
    session.run("remember the walrus").await;
    let call = async |tail: &str, arguments| server.api.attempt(&format!("{DEBUG}{tail}"), arguments).await;
    let scope = format!("/session/{}", session.id);

    let by_position = call("/SessionService/UpdateSession", json!([session.id, "One"])).await.data();
    let by_name =
        call(&format!("{scope}/SessionService/UpdateSession"), json!({"title": "Two"})).await.data();
    let alone =
        get(&server.api, &format!("{scope}/SessionService/UpdateSession?arg=%22Three%22")).await.data();
    assert_eq!(
        [by_position, by_name, alone].map(|data| data["session"]["title"].clone()),
        ["One", "Two", "Three"]
    );

    let log = get(&server.api, &format!("{scope}/SessionService/ListEvents")).await.data();
    assert_eq!(log["messages"][0]["events"][0]["session_created"]["id"], session.id);
    let watch = get(&server.api, &format!("{scope}/SessionService/WatchSession")).await.data();
    assert_eq!(watch["messages"][0]["snapshot"]["state"]["session"]["title"], "Three");
    assert_eq!(watch["ended"], false);
    let found = call(&format!("{scope}/SearchService/Search"), json!({"query": "walrus"})).await.data();
    assert!(found.to_string().contains("remember the"), "{found}");

    let binding = get(&server.api, &format!("{scope}/agent/main/runtime-binding")).await.data();
    let snapshot =
        get(&server.api, &format!("/workspace/{}/snapshot", binding["binding"]["workspaceId"].text()))
            .await
            .data();
    assert_eq!(snapshot["metadata"]["root"], json!(server.project));
    assert_eq!(get(&server.api, "/workspaces").await.data()["workspaces"], json!([snapshot]));

    for (tail, arguments, code) in [
        ("/TaskService/ListTasks", json!([]), 40001),
        ("/ServerService/GetServer", json!([1]), 40001),
        ("/SessionService/GetSession", json!({"sesion_id": "typo"}), 40001),
        ("/session/nobody/ServerService/GetServer", json!([]), 40401),
        (&format!("{scope}/agent/agent-9/TaskService/ListTasks"), json!([]), 40401),
        (&format!("{scope}/TaskService/GetTask"), json!("nothing"), 40406),
    ] {
        call(tail, arguments).await.refusal(code);
    }
}

#[tokio::test]
async fn the_socket_shows_volatile_events_and_closes_with_its_token() {
    let server = start().await;
    server.model.script("hello", [Reply::saying("Hi.")]);
    let admin = server.create_token("admin", "admin").await;
    let socket = Socket::open(&server.api.with_token(Some(&admin)), SOCKET).await;
    let session = server.session().await;
    session.run("hello").await;
    for kind in ["session_created", "text_delta", "turn_ended"] {
        let frame = socket.first(kind).await;
        assert_eq!(
            (&frame["session_id"], &frame["timestamp"]),
            (&json!(session.id), &frame["event"]["at_ms"])
        );
    }
    server.myelin(&["token", "revoke", "admin"]).await.expect_code(0);
    socket.closed().await;
}
