//! Every route and gRPC method, called with no token and with each role.
//!
//! The tables state the intent. A route or method that is served and not listed fails the test.

use std::collections::BTreeSet;

use prost::Message;
use prost_types::FileDescriptorSet;
use reqwest::Method;
use serde_json::json;
use tonic::Code;

use self::Rank::*;
use crate::harness::{Api, Call, Envelope, Grpc, Reply, Server, Socket, V1, V3};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Rank {
    Anyone,
    Viewer,
    Operator,
    Admin,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Unauthenticated,
    Forbidden,
    Admitted,
}

/// Paths are under `/api/v1`, and `S` is a session's.
const ROUTES: &[(&str, Rank)] = &[
    ("GET /healthz", Anyone),
    ("GET /meta", Viewer),
    ("GET /auth", Viewer),
    ("GET /connections", Admin),
    ("GET /workspaces", Viewer),
    ("POST /workspaces", Operator),
    ("GET /sessions", Viewer),
    ("POST /sessions", Operator),
    ("GET S", Viewer),
    ("POST S:abort", Operator),
    ("POST S:archive", Operator),
    ("POST S:restore", Operator),
    ("GET S/profile", Viewer),
    ("POST S/profile", Operator),
    ("GET S/status", Viewer),
    ("GET S/warnings", Viewer),
    ("GET S/prompts", Viewer),
    ("POST S/prompts", Operator),
    ("POST S/prompts/{prompt_id}:abort", Operator),
    ("GET S/approvals", Viewer),
    ("POST S/approvals/{approval_id}", Operator),
    ("GET S/questions", Viewer),
    ("POST S/questions/{question_id}", Operator),
    ("POST S/questions/{question_id}:dismiss", Operator),
    ("GET S/messages", Viewer),
    ("GET S/messages/{message_id}", Viewer),
    ("GET S/snapshot", Viewer),
    ("GET S/history", Viewer),
    ("GET S/transcript", Viewer),
    ("GET S/transcript/ops", Viewer),
    ("GET S/transcript/user-messages", Viewer),
];

/// Of the package `myelin.v1`. `Drain` is last because it stops the engine.
const METHODS: &[(&str, Rank)] = &[
    ("AccessService/Authenticate", Viewer),
    ("AccessService/RotateServerToken", Admin),
    ("AccessService/CreateToken", Admin),
    ("AccessService/ListTokens", Admin),
    ("AccessService/RevokeToken", Admin),
    ("SessionService/CreateSession", Operator),
    ("SessionService/GetSession", Viewer),
    ("SessionService/ListSessions", Viewer),
    ("SessionService/UpdateSession", Operator),
    ("SessionService/ArchiveSession", Operator),
    ("SessionService/RestoreSession", Operator),
    ("SessionService/SubmitPrompt", Operator),
    ("SessionService/GetPrompt", Viewer),
    ("SessionService/AbortPrompt", Operator),
    ("SessionService/ResolveApproval", Operator),
    ("SessionService/AnswerQuestion", Operator),
    ("SessionService/AttachClient", Admin),
    ("SessionService/GetTimeline", Viewer),
    ("SessionService/ListBatches", Viewer),
    ("SessionService/WatchSession", Viewer),
    ("WorkspaceService/RegisterWorkspace", Operator),
    ("WorkspaceService/ListWorkspaces", Viewer),
    ("ServerService/GetServer", Viewer),
    ("ServerService/WatchServer", Viewer),
    ("ServerService/Backup", Admin),
    ("ServerService/Drain", Admin),
];

const STANDARD_METHODS: [&str; 4] = [
    "grpc.health.v1.Health/Check",
    "grpc.health.v1.Health/Watch",
    "grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
];

fn expected(caller: Rank, needed: Rank) -> Verdict {
    match caller {
        _ if caller >= needed => Verdict::Admitted,
        Anyone => Verdict::Unauthenticated,
        _ => Verdict::Forbidden,
    }
}

/// From the least trusted to the most.
async fn callers(server: &Server) -> Vec<(Rank, Option<String>)> {
    let mut callers = vec![(Anyone, None), (Anyone, Some("not-a-token".to_owned()))];
    for (rank, role) in [(Viewer, "viewer"), (Operator, "operator"), (Admin, "admin")] {
        callers.push((rank, Some(server.create_token(role, role).await)));
    }
    callers
}

fn verdict_of(status: u16) -> Verdict {
    match status {
        401 => Verdict::Unauthenticated,
        403 => Verdict::Forbidden,
        101 | 200 => Verdict::Admitted,
        other => panic!("unexpected status {other}"),
    }
}

async fn call(api: &Api, method: &str, path: &str) -> Verdict {
    verdict_of(Envelope::of(api.request(method.parse().unwrap(), path).await).await.status)
}

#[tokio::test]
async fn every_route_admits_exactly_the_roles_in_the_table() {
    let server = Server::start().await;
    let session = server.session().await;
    let in_full = |route: &str| route.replace(" S", " /sessions/{session_id}").replace(' ', " /api/v1");

    let document = Envelope::of(server.api.request(Method::GET, "/openapi.json").await).await.body;
    let served = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let listed: BTreeSet<_> = ROUTES.iter().map(|(route, _)| in_full(route)).collect();
    assert_eq!(served.collect::<BTreeSet<_>>().symmetric_difference(&listed).collect::<Vec<_>>(), [""; 0]);

    for (rank, token) in callers(&server).await {
        let api = server.api.with_token(token.as_deref());
        for (route, needed) in ROUTES {
            let route = in_full(route).replace("{session_id}", &session.id).replace(['{', '}'], "");
            let (method, path) = route.split_once(' ').unwrap();
            assert_eq!(call(&api, method, path).await, expected(rank, *needed), "{route} as {rank:?}");
        }
        for path in ["/openapi.json", "/asyncapi.json"] {
            assert_eq!(call(&api, "GET", path).await, expected(rank, Viewer), "{path} as {rank:?}");
        }
        for path in [V1, V3] {
            let status =
                Socket::upgrade(&api, path).await.map_or_else(|status| status.unwrap().as_u16(), |_| 101);
            assert_eq!(verdict_of(status), expected(rank, Viewer), "{path} as {rank:?}");
        }
    }
}

#[tokio::test]
async fn every_grpc_method_admits_exactly_the_roles_in_the_table() {
    let files = FileDescriptorSet::decode(myelin_proto::DESCRIPTORS).unwrap().file;
    let described = files.iter().flat_map(|file| &file.service).flat_map(|service| {
        service.method.iter().map(|method| format!("{}/{}", service.name(), method.name()))
    });
    let listed: BTreeSet<_> = METHODS.iter().map(|(method, _)| (*method).to_owned()).collect();
    assert_eq!(described.collect::<BTreeSet<_>>().symmetric_difference(&listed).collect::<Vec<_>>(), [""; 0]);

    let server = Server::start().await;
    for (rank, token) in callers(&server).await {
        let grpc = Grpc::connect(&server, token.as_deref()).await;
        let own = METHODS.iter().map(|(method, needed)| (format!("myelin.v1.{method}"), *needed));
        for (method, needed) in
            STANDARD_METHODS.map(|method| (method.to_owned(), Viewer)).into_iter().chain(own)
        {
            let verdict = match grpc.call_empty(&method).await.map_err(|status| status.code()) {
                Err(Code::Unauthenticated) => Verdict::Unauthenticated,
                Err(Code::PermissionDenied) => Verdict::Forbidden,
                Ok(()) | Err(Code::InvalidArgument | Code::NotFound) => Verdict::Admitted,
                Err(other) => panic!("{method} as {rank:?} gave {other:?}"),
            };
            assert_eq!(verdict, expected(rank, needed), "{method} as {rank:?}");
        }
    }
}

#[tokio::test]
async fn a_viewer_cannot_abort_over_a_socket() {
    let server = Server::start().await;
    let session = server.session().await;
    server.model.script("work", [Reply::calling(Call::bash("true"))]);
    let prompt = session.prompt("work").await;
    session.approval().await;

    for (role, code, busy) in [("viewer", 40302, true), ("operator", 0, false)] {
        let token = server.create_token(role, role).await;
        let mut socket = Socket::open(&server.api.with_token(Some(&token)), V1).await;
        let ack = socket.request("abort", json!({"session_id": session.id, "prompt_id": prompt})).await;
        assert_eq!((&ack.unwrap()["code"], &session.get("").await["busy"]), (&json!(code), &json!(busy)));
    }
}
