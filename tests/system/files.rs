//! The routes that show a workspace's files, and the rest of the machine's.

use std::{fs, os::unix::fs::symlink};

use reqwest::{Method, Response};
use serde_json::{Value, json};

use crate::harness::{Api, Envelope, Json, Server, assert_contains};

pub fn put(server: &Server, name: &str, content: impl AsRef<[u8]>) {
    let path = server.project.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

async fn fetch(api: &Api, path: &str, headers: &[(&str, &str)]) -> Response {
    let request = api.request(Method::GET, path).await;
    headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).send().await.unwrap()
}

async fn code_of_get(api: &Api, path: &str) -> u64 {
    Envelope::of(api.request(Method::GET, path).await).await.code()
}

#[tokio::test]
async fn a_listing_follows_its_options() {
    let server = Server::start().await;
    let session = server.session().await;
    for (name, text) in
        [("a.txt", "1"), ("B.txt", "333"), ("z/y/x", ""), (".gitignore", "out\n"), ("out/o", "")]
    {
        put(&server, name, text);
    }
    let names = async |options| session.post("/fs:list", options).await["items"].column("name").join(" ");
    assert_eq!(names(json!({})).await, "z a.txt B.txt");
    assert_eq!(names(json!({"sort": "size_desc"})).await, "B.txt a.txt z");
    assert_eq!(names(json!({"exclude_globs": ["*.txt"], "follow_gitignore": false})).await, "out z");
    assert_eq!(names(json!({"show_hidden": true, "sort": "name_asc", "limit": 2})).await, ".gitignore a.txt");

    let deep = session.post("/fs:list", json!({"depth": 3, "limit": 4})).await;
    assert_eq!(
        (deep["children_by_path"]["z"].column("path"), &deep["truncated"]),
        (vec!["z/y"], &json!(true))
    );
    let many = session.post("/fs:list_many", json!({"paths": ["./z", "none", ".."]})).await;
    assert_eq!(many["results"]["./z"].column("path"), ["z/y"]);
    assert_eq!(["none", ".."].map(|path| many["partial_errors"][path]["code"].number()), [40409, 41304]);

    assert_contains(session.attempt("/fs:list", json!({"depth": 11})).await.refusal(40001), "depth");
    assert_contains(
        session.attempt("/fs:list", json!({"exclude_globs": ["["]})).await.refusal(40001),
        "exclude_globs",
    );
    assert_contains(session.attempt("/fs:reveal", json!({"path": "z"})).await.refusal(40001), "desktop");
    assert_contains(session.attempt("/fs:shred", json!({})).await.refusal(40001), "shred");
}

#[tokio::test]
async fn no_path_leads_out_of_the_workspace() {
    let server = Server::start().await;
    let (session, outside) = (server.session().await, server.elsewhere("outside"));
    fs::create_dir_all(&outside).unwrap();
    fs::write(outside.join("note"), "private").unwrap();
    put(&server, "inner", "public");
    for (target, name) in
        [(outside.clone(), "door"), (outside.join("note"), "window"), ("inner".into(), "alias")]
    {
        symlink(target, server.project.join(name)).unwrap();
    }
    for path in ["../outside/note", "door/note", "window", "door/new", outside.join("note").to_str().unwrap()]
    {
        for action in ["read", "stat", "list", "mkdir", "diff"] {
            session.attempt(&format!("/fs:{action}"), json!({"path": path})).await.refusal(41304);
        }
        let download = session.path(&format!("/fs/{}:download", path.replace('/', "%2F")));
        assert_eq!(code_of_get(&server.api, &download).await, 41304, "{path}");
    }
    assert!(!outside.join("new").exists());
    assert_eq!(session.post("/fs:grep", json!({"pattern": "private"})).await["files"], json!([]));
    assert_eq!(session.post("/fs:search", json!({"query": "note"})).await["items"], json!([]));
    assert_eq!(session.post("/fs:read", json!({"path": "alias"})).await["content"], "public");
    assert_eq!(session.post("/fs:stat", json!({"path": "alias"})).await["is_symlink_to"], "inner");
    session.attempt("/fs:read", json!({"path": "a\0b"})).await.refusal(40001);
}

#[tokio::test]
async fn the_home_is_out_of_reach_even_inside_a_workspace() {
    let server = Server::start().await;
    let (api, above, home) = (&server.api, server.home.parent().unwrap(), server.home.to_str().unwrap());
    let name = server.home.file_name().unwrap().to_str().unwrap();
    let session =
        api.session(api.post("/api/v1/sessions", json!({"metadata": {"cwd": above}})).await["id"].text());

    session.attempt("/fs:read", json!({"path": format!("{name}/server.token")})).await.refusal(40411);
    assert_eq!(session.post("/fs:grep", json!({"pattern": server.token()})).await["files"], json!([]));
    assert_eq!(session.post("/fs:search", json!({"query": "server.token"})).await["items"], json!([]));
    assert_eq!(code_of_get(api, &format!("/api/v1/fs:content?path={home}/server.token")).await, 40411);
    assert_eq!(code_of_get(api, &format!("/api/v1/fs:browse?path={home}")).await, 40411);
    api.attempt("/api/v1/fs:mkdir", json!({"path": format!("{home}/skills")})).await.refusal(40411);

    api.post("/api/v1/fs:mkdir", json!({"path": above.join("made")})).await;
    api.attempt("/api/v1/fs:mkdir", json!({"path": above.join("made")})).await.refusal(40919);
    api.attempt("/api/v1/fs:mkdir", json!({"path": above.join("no/parent")})).await.refusal(40409);
    let browsed = api.get(&format!("/api/v1/fs:browse?path={}", above.display())).await;
    let names = browsed["entries"].column("name");
    assert!(names.contains(&"made") && !names.contains(&name), "{names:?}");
    assert_eq!(
        api.get("/api/v1/fs:home").await,
        json!({"home": server.elsewhere("user"), "recent_roots": [above]})
    );
}

#[tokio::test]
async fn credentials_and_other_folders_are_for_admins() {
    let server = Server::start().await;
    let admin = server.session().await;
    let operator =
        server.api.with_token(Some(&server.create_token("operator", "operator").await)).session(&admin.id);
    put(&server, ".env", "KEY=hunter2");
    put(&server, "plain", "KEY=none");
    symlink(".env", server.project.join("settings")).unwrap();

    for path in [".env", "settings"] {
        assert_contains(operator.attempt("/fs:read", json!({"path": path})).await.refusal(40302), "admin");
        assert_eq!(code_of_get(&operator.api, &admin.path(&format!("/fs/{path}:download"))).await, 40302);
        assert_eq!(admin.post("/fs:read", json!({"path": path})).await["content"], "KEY=hunter2");
    }
    operator.attempt("/fs:diff", json!({"path": ".env"})).await.refusal(40302);
    assert_eq!(operator.post("/fs:grep", json!({"pattern": "KEY"})).await["files"].column("path"), ["plain"]);
    assert_eq!(
        admin.post("/fs:grep", json!({"pattern": "KEY"})).await["files"].column("path"),
        [".env", "plain"]
    );

    let other = server.elsewhere("other");
    fs::create_dir_all(other.join("plans")).unwrap();
    let suggest = |roots: Value| json!({"roots": roots, "query": "pla"});
    let own = operator.api.post("/api/v1/fs:suggest", suggest(json!([server.project]))).await;
    assert_eq!(own["items"].column("path"), ["plain"]);
    operator.api.attempt("/api/v1/fs:suggest", suggest(json!([other]))).await.refusal(40302);
    let both = server.api.post("/api/v1/fs:suggest", suggest(json!([server.project, other]))).await;
    assert_eq!(both["items"].column("path"), ["plain", other.join("plans").to_str().unwrap()]);
}

#[tokio::test]
async fn a_download_resumes_and_is_never_a_page() {
    let server = Server::start().await;
    let content: Vec<u8> = (0..1_000_000_u32).map(|index| (index % 251) as u8).collect();
    put(&server, "a b/page.html", &content);
    let by_session = server.session().await.path("/fs/a%20b/page.html:download");
    for url in [by_session, format!("/api/v1/fs:content?path={}/a%20b/page.html", server.project.display())] {
        let whole = fetch(&server.api, &url, &[]).await;
        let header = |name| whole.headers()[name].to_str().unwrap().to_owned();
        assert_eq!(header("content-type"), "application/octet-stream");
        assert!(header("content-disposition").starts_with("attachment"));
        assert!(header("content-security-policy").starts_with("sandbox"));
        let etag = header("etag");
        assert!(whole.bytes().await.unwrap() == content);

        let part = fetch(&server.api, &url, &[("range", "bytes=300000-"), ("if-range", &etag)]).await;
        assert_eq!(part.headers()["content-range"], "bytes 300000-999999/1000000");
        assert!(part.bytes().await.unwrap() == content[300_000..]);
        assert_eq!(fetch(&server.api, &url, &[("range", "bytes=1000000-")]).await.status(), 416);
        assert_eq!(fetch(&server.api, &url, &[("if-none-match", &etag)]).await.status(), 304);

        put(&server, "a b/next", &content);
        fs::rename(server.project.join("a b/next"), server.project.join("a b/page.html")).unwrap();
        assert_eq!(fetch(&server.api, &url, &[("if-none-match", &etag)]).await.status(), 200);
        assert_eq!(
            fetch(&server.api, &url, &[("range", "bytes=5-"), ("if-range", &etag)]).await.status(),
            200
        );
    }
}

#[tokio::test]
async fn reading_splits_no_character_and_waits_for_no_pipe() {
    let server = Server::start().await;
    let session = server.session().await;
    put(&server, "text.ts", "a界b");
    let cut = session.post("/fs:read", json!({"path": "text.ts", "length": 3})).await;
    assert_eq!(
        [&cut["content"], &cut["truncated"], &cut["mime"]],
        [&json!("a"), &json!(true), &json!("text/plain")]
    );
    let inside = session.post("/fs:read", json!({"path": "text.ts", "offset": 2})).await;
    assert_eq!([&inside["encoding"], &inside["content"]], ["base64", "lYxi"]);
    assert_eq!(session.post("/fs:read", json!({"path": "text.ts", "offset": u64::MAX})).await["content"], "");

    rustix::fs::mkfifoat(rustix::fs::CWD, server.project.join("pipe"), rustix::fs::Mode::RWXU).unwrap();
    assert_contains(
        session.attempt("/fs:read", json!({"path": "pipe"})).await.refusal(40411),
        "not a regular file",
    );
}

#[tokio::test]
async fn grep_gives_each_match_its_own_context_up_to_the_limits() {
    let server = Server::start().await;
    let session = server.session().await;
    put(&server, "a.txt", "one\r\n😀 a.b\r\na.b\r\naxb\r\nfive\r\n");
    put(&server, "b.txt", "A.B\n");
    let found = session.post("/fs:grep", json!({"pattern": "a.b", "context_lines": 1})).await;
    let matches = json!([
        {"line": 2, "col": 4, "text": "😀 a.b", "before": ["one"], "after": ["a.b"]},
        {"line": 3, "col": 1, "text": "a.b", "before": ["😀 a.b"], "after": ["axb"]},
    ]);
    assert_eq!(
        (&found["files"], &found["truncated"]),
        (&json!([{"path": "a.txt", "matches": matches}]), &json!(false))
    );

    for (limit, most, expected) in [
        ("max_files", 2, [3, 1].as_slice()),
        ("max_files", 1, &[3]),
        ("max_matches_per_file", 2, &[2, 1]),
        ("max_total_matches", 2, &[2]),
    ] {
        let request = json!({"pattern": "a.b", "regex": true, "case_sensitive": false, limit: most});
        let found = session.post("/fs:grep", request).await;
        let counts: Vec<_> = found["files"].list().iter().map(|file| file["matches"].list().len()).collect();
        assert_eq!((&*counts, &found["truncated"]), (expected, &json!(expected != [3, 1])), "{limit}");
    }
    assert_contains(
        session.attempt("/fs:grep", json!({"pattern": "(", "regex": true})).await.refusal(40001),
        "pattern",
    );
}
