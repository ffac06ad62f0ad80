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

/// Those whom it admits are left out of the walk, which it would end.
const SHUTDOWN: &str = "POST /shutdown";

/// Paths are under `/api/v1`, and `S` is a session's.
const ROUTES: &[(&str, Rank)] = &[
    ("GET /healthz", Anyone),
    ("GET /meta", Viewer),
    ("GET /auth", Viewer),
    ("GET /whoami", Viewer),
    ("GET S/events", Viewer),
    ("GET /connections", Admin),
    (SHUTDOWN, Admin),
    ("GET /api/v2/sessions", Viewer),
    ("POST /api/v2/sessions:archive", Operator),
    ("POST /api/v2/sessions:restore", Operator),
    ("POST S:wait", Viewer),
    ("POST S/export", Viewer),
    ("DELETE /workspaces/{workspace_id}", Operator),
    ("POST /workspaces/{workspace_id}/add-dir", Operator),
    ("POST /search", Viewer),
    ("GET /config", Viewer),
    ("POST /config", Admin),
    ("GET /models", Viewer),
    ("POST /models/{alias}:set_default", Admin),
    ("GET /providers", Viewer),
    ("POST /providers", Admin),
    ("GET /providers/{provider_id}", Admin),
    ("PUT /providers/{provider_id}", Admin),
    ("DELETE /providers/{provider_id}", Admin),
    ("POST /providers/{provider_id}:refresh", Operator),
    ("POST /providers:refresh", Operator),
    ("POST /providers:refresh_oauth", Operator),
    ("POST /providers:import_catalog", Admin),
    ("POST /providers:import_registry", Admin),
    ("GET /catalog/providers", Viewer),
    ("GET /catalog/providers/{catalog_id}", Viewer),
    ("GET /oauth/login", Viewer),
    ("POST /oauth/login", Admin),
    ("DELETE /oauth/login", Admin),
    ("POST /oauth/logout", Admin),
    ("GET /oauth/region", Viewer),
    ("GET /oauth/usage", Viewer),
    ("GET /oauth/userinfo", Viewer),
    ("GET /capabilities", Viewer),
    ("GET /capabilities/{capability_id}", Viewer),
    ("POST /capabilities/{capability_id}:install", Admin),
    ("GET /plugins/marketplace", Viewer),
    ("POST /plugins", Admin),
    ("POST /plugins/{plugin_id}:enable", Admin),
    ("POST /plugins/{plugin_id}:disable", Admin),
    ("POST /plugins/{plugin_id}:remove", Admin),
    ("GET /remote-control", Viewer),
    ("POST /remote-control", Admin),
    ("GET /gui/store/getItem", Viewer),
    ("GET /gui/store/length", Viewer),
    ("POST /gui/store/setItem", Admin),
    ("POST /gui/store/removeItem", Admin),
    ("POST /gui/store/clear", Admin),
    ("GET /tools", Viewer),
    ("GET S/runtime", Viewer),
    ("POST S/runtime", Operator),
    ("GET /mcp/servers", Operator),
    ("POST /mcp/servers/{name}:restart", Operator),
    ("GET /api/v2/mcp/servers", Admin),
    ("POST /api/v2/mcp/servers", Admin),
    ("GET /api/v2/mcp/servers/{name}", Admin),
    ("PUT /api/v2/mcp/servers/{name}", Admin),
    ("DELETE /api/v2/mcp/servers/{name}", Admin),
    ("POST /api/v2/mcp/servers:test", Admin),
    ("POST /api/v2/mcp/servers:inspect", Admin),
    ("GET /api/v2/mcp/auth-statuses", Admin),
    ("POST /api/v2/mcp/auth:begin", Admin),
    ("POST /api/v2/mcp/auth:complete", Admin),
    ("POST /api/v2/mcp/auth:cancel", Admin),
    ("POST /api/v2/mcp/auth:reset", Admin),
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
    ("POST S/fs:list", Operator),
    ("POST S/fs:list_many", Operator),
    ("POST S/fs:stat", Operator),
    ("POST S/fs:stat_many", Operator),
    ("POST S/fs:read", Operator),
    ("POST S/fs:mkdir", Operator),
    ("POST S/fs:search", Operator),
    ("POST S/fs:grep", Operator),
    ("POST S/fs:git_status", Operator),
    ("POST S/fs:diff", Operator),
    ("POST S/fs:open", Operator),
    ("POST S/fs:open-in", Operator),
    ("POST S/fs:reveal", Operator),
    ("GET S/fs/{path}:download", Operator),
    ("POST /workspace/fs:search", Operator),
    ("POST /workspace/fs:suggest", Operator),
    ("POST /fs:suggest", Operator),
    ("GET /fs:home", Admin),
    ("GET /fs:browse", Admin),
    ("GET /fs:content", Admin),
    ("POST /fs:mkdir", Admin),
    ("GET S/terminals", Admin),
    ("POST S/terminals", Admin),
    ("GET S/terminals/{terminal_id}", Admin),
    ("POST S/terminals/{terminal_id}:close", Admin),
    ("GET S/transcript", Viewer),
    ("GET S/transcript/ops", Viewer),
    ("GET S/transcript/user-messages", Viewer),
    ("GET S/transcript/plan", Viewer),
    ("POST S/prompts:steer", Operator),
    ("POST S/prompts/{prompt_id}:steer", Operator),
    ("POST S:compact", Operator),
    ("POST S:undo", Operator),
    ("POST S:clear", Operator),
    ("POST S:btw", Operator),
    ("POST S:fork", Operator),
    ("GET S/children", Viewer),
    ("POST S/children", Operator),
    ("POST S/title/generate", Operator),
    ("GET S/goal", Viewer),
    ("GET S/tasks", Viewer),
    ("GET S/tasks/{task_id}", Viewer),
    ("POST S/tasks/{task_id}:cancel", Operator),
    ("POST S/tasks/{task_id}:detach", Operator),
    ("GET S/skills", Viewer),
    ("POST S/skills/{skill_name}:activate", Operator),
    ("GET S/file-history/changes", Viewer),
    ("GET S/file-history/content", Viewer),
    ("GET S/media/{file_id}", Viewer),
    ("POST S:delete", Operator),
    ("POST /files", Operator),
    ("GET /files/{file_id}", Viewer),
    ("DELETE /files/{file_id}", Operator),
    ("PATCH /workspaces/{workspace_id}", Operator),
    ("GET /workspaces/{workspace_id}/skills", Viewer),
    ("GET /workspaces/{workspace_id}/trust", Viewer),
    ("POST /workspaces/{workspace_id}/trust", Admin),
    ("POST /workspaces/{workspace_id}/untrust", Admin),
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
    ("SessionService/ListEvents", Viewer),
    ("LendingService/Lend", Operator),
    ("SessionService/WatchSession", Viewer),
    ("ImportService/ImportSession", Admin),
    ("WorkspaceService/RegisterWorkspace", Operator),
    ("WorkspaceService/ListWorkspaces", Viewer),
    ("WorkspaceService/GetWorkspace", Viewer),
    ("WorkspaceService/ListSkills", Viewer),
    ("WorkspaceService/UpdateWorkspace", Operator),
    ("WorkspaceService/RemoveWorkspace", Operator),
    ("CatalogueService/QuerySessions", Viewer),
    ("CatalogueService/QueryGroups", Viewer),
    ("AgentService/GetAgent", Viewer),
    ("DebugService/WatchEvents", Admin),
    ("SessionService/DeleteSession", Operator),
    ("SessionService/SteerPrompts", Operator),
    ("ConversationService/Compact", Operator),
    ("ConversationService/Undo", Operator),
    ("ConversationService/Clear", Operator),
    ("ConversationService/Fork", Operator),
    ("ConversationService/CreateSideAgent", Operator),
    ("ConversationService/GenerateTitle", Operator),
    ("ConversationService/ListFileChanges", Viewer),
    ("TaskService/ListTasks", Viewer),
    ("TaskService/GetTask", Viewer),
    ("TaskService/CancelTask", Operator),
    ("TaskService/DetachTask", Operator),
    ("FileService/UploadFile", Operator),
    ("FileService/DeleteFile", Operator),
    ("FileService/DownloadFile", Viewer),
    ("FeedService/WatchText", Viewer),
    ("FeedService/ReadText", Viewer),
    ("ConfigService/GetConfig", Viewer),
    ("ConfigService/UpdateConfig", Admin),
    ("ConfigService/ListProviders", Viewer),
    ("ConfigService/GetProvider", Admin),
    ("ConfigService/PutProvider", Admin),
    ("ConfigService/DeleteProvider", Admin),
    ("ConfigService/SetDefaultModel", Admin),
    ("PreferenceService/GetPreference", Viewer),
    ("PreferenceService/CountPreferences", Viewer),
    ("PreferenceService/SetPreference", Admin),
    ("PreferenceService/ClearPreferences", Admin),
    ("ToolService/ListTools", Viewer),
    ("ToolService/ConnectMcpServers", Operator),
    ("ToolService/ListMcpServers", Admin),
    ("ToolService/PutMcpServer", Admin),
    ("ToolService/DeleteMcpServer", Admin),
    ("ToolService/ProbeMcpServer", Admin),
    ("ProjectService/ListFolders", Operator),
    ("ProjectService/StatPaths", Operator),
    ("ProjectService/ReadPath", Operator),
    ("ProjectService/MakeFolder", Operator),
    ("ProjectService/FindPaths", Operator),
    ("ProjectService/Grep", Operator),
    ("ProjectService/GetGitStatus", Operator),
    ("ProjectService/GetGitDiff", Operator),
    ("HostService/GetUserHome", Admin),
    ("HostService/BrowseHost", Admin),
    ("HostService/MakeHostFolder", Admin),
    ("HostService/ReadHostPath", Admin),
    ("HostService/FindHostPaths", Operator),
    ("HostService/ListGitBranches", Viewer),
    ("TerminalService/OpenTerminal", Admin),
    ("TerminalService/ListTerminals", Admin),
    ("TerminalService/GetTerminal", Admin),
    ("TerminalService/WriteTerminal", Admin),
    ("TerminalService/ResizeTerminal", Admin),
    ("TerminalService/CloseTerminal", Admin),
    ("TerminalService/WatchTerminal", Admin),
    ("ServerService/GetServer", Viewer),
    ("ServerService/WatchServer", Viewer),
    ("ServerService/Backup", Admin),
    ("ServerService/Drain", Admin),
];

const INDEXER_METHODS: &[(&str, Rank)] = &[("SearchService/Search", Viewer)];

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
    let reply = Envelope::of(api.request(method.parse().unwrap(), path).await).await;
    // A download says in its status that there is no such file.
    if reply.body["code"] == 40407 { Verdict::Admitted } else { verdict_of(reply.status) }
}

#[tokio::test]
async fn every_route_admits_exactly_the_roles_in_the_table() {
    let server = Server::start().await;
    let session = server.session().await;
    let in_full = |route: &str| {
        route.replace(" S", " /sessions/{session_id}").replace(' ', " /api/v1").replace("/api/v1/api", "/api")
    };

    let document = Envelope::of(server.api.request(Method::GET, "/openapi.json").await).await.body;
    let served = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let listed: BTreeSet<_> = ROUTES.iter().map(|(route, _)| in_full(route)).collect();
    assert_eq!(served.collect::<BTreeSet<_>>().symmetric_difference(&listed).collect::<Vec<_>>(), [""; 0]);

    for (rank, token) in callers(&server).await {
        let api = server.api.with_token(token.as_deref());
        for (route, needed) in ROUTES.iter().filter(|(route, needed)| *route != SHUTDOWN || rank < *needed) {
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
    let listed: BTreeSet<_> =
        METHODS.iter().chain(INDEXER_METHODS).map(|(method, _)| (*method).to_owned()).collect();
    assert_eq!(described.collect::<BTreeSet<_>>().symmetric_difference(&listed).collect::<Vec<_>>(), [""; 0]);

    let server = Server::start().await;
    server.api.post("/api/v1/search", json!({"query": "is the indexer up"})).await;
    let callers = callers(&server).await;
    let roles = [("indexer", INDEXER_METHODS), ("engine", METHODS)];
    for ((role, methods), (rank, token)) in
        roles.iter().flat_map(|role| callers.iter().map(move |it| (role, it.clone())))
    {
        let grpc = Grpc::connect_to(role, &server, token.as_deref()).await;
        let own = methods.iter().map(|(method, needed)| (format!("myelin.v1.{method}"), *needed));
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
