//! Uploads, attachments, images that tools read, and file history.

use reqwest::{Method, Response, header::*};
use serde_json::{Value, json};

use crate::harness::{Api, Call, Envelope, Json, PIXEL, Reply, Server, assert_contains};

const FORM_END: &str = "\r\n--edge--\r\n";

async fn send_form(api: &Api, name: &str, media_type: &str, rest: &str) -> Envelope {
    let form = format!(
        "--edge\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{name}\"\r\n\
         Content-Type: {media_type}\r\n\r\n{rest}"
    );
    let request = api.request(Method::POST, "/api/v1/files").await;
    Envelope::of(request.header(CONTENT_TYPE, "multipart/form-data; boundary=edge").body(form)).await
}

async fn upload(api: &Api, name: &str, media_type: &str, text: &str) -> String {
    send_form(api, name, media_type, &format!("{text}{FORM_END}")).await.data()["id"].text().to_owned()
}

async fn download(api: &Api, path: &str, range: Option<&str>) -> Response {
    let request = api.request(Method::GET, path).await;
    range.into_iter().fold(request, |request, range| request.header(RANGE, range)).send().await.unwrap()
}

fn prompt_with(text: &str, part: Value) -> Value {
    json!({"content": [{"type": "text", "text": text}, part]})
}

#[tokio::test]
async fn an_upload_beyond_the_limit_on_bodies_comes_back_whole_or_in_part_and_never_as_a_page() {
    let server = Server::start().await;
    let text = "<script>0123456789</script>".repeat(700_000);
    let path = format!("/api/v1/files/{}", upload(&server.api, "页 1.html", "text/html", &text).await);

    let whole = download(&server.api, &path, None).await;
    assert_eq!(whole.headers()[CONTENT_TYPE], "application/octet-stream");
    assert_eq!(whole.headers()[CONTENT_DISPOSITION], "attachment; filename*=UTF-8''%E9%A1%B5%201%2Ehtml");
    assert_contains(whole.headers()[CONTENT_SECURITY_POLICY].to_str().unwrap(), "sandbox");
    assert!(whole.text().await.unwrap() == text);
    for (range, part) in [("bytes=1000000-3000000", &text[1_000_000..=3_000_000]), ("bytes=-9", "</script>")]
    {
        let response = download(&server.api, &path, Some(range)).await;
        assert_eq!(response.status(), 206);
        assert!(response.text().await.unwrap() == part, "{range}");
    }
    assert_eq!(download(&server.api, &path, Some("bytes=99000000-")).await.status(), 416);
    assert_eq!(send_form(&server.api, "cut", "text/plain", "no closing boundary").await.code(), 40002);
    assert_eq!(server.api.attempt("/api/v1/files", json!({})).await.code(), 40001);
}

#[tokio::test]
async fn an_attached_file_can_be_read_by_tools_after_its_upload_is_deleted() {
    let server = Server::start().await;
    let id = upload(&server.api, "../notes.txt", "text/plain", "remember the milk").await;
    let session = server.session().await;
    session.post("/prompts", prompt_with("see", json!({"type": "file", "file_id": id}))).await;
    session.finish().await;
    Envelope::of(server.api.request(Method::DELETE, &format!("/api/v1/files/{id}")).await).await.data();

    let media = download(&server.api, &session.path(&format!("/media/{id}")), None).await;
    assert_eq!(media.text().await.unwrap(), "remember the milk");
    assert_eq!(session.messages().await[0]["content"][1]["file_id"], id);
    let transcript = session.get("/transcript?agent_id=main").await;
    assert_eq!(transcript["attachments"][0]["source"], json!({"kind": "file", "fileId": id}));
    session.run("and").await;
    let told = server.model.last_request("and").messages("user")[0].to_string();
    let path = told.split([' ', ']']).find(|word| word.ends_with("/notes.txt")).unwrap();
    server.model.script("read", [Reply::calling(Call::read(path))]);
    assert_contains(session.run("read").await.tool_outputs()[0], "remember the milk");
}

#[tokio::test]
async fn images_from_every_source_and_from_a_tool_reach_the_model_after_a_restart() {
    let mut server = Server::start().await;
    let paint = Call::bash(format!("echo {PIXEL} | base64 -d > dot.png"));
    let look = Call::new("ReadMediaFile", json!({"path": "dot.png"}));
    server.model.script("paint", [Reply::calling(paint), Reply::calling(look)]);
    let session = server.yolo_session().await;
    assert_eq!(session.run("paint").await.tool_states(), ["done", "done"]);

    let show = async |source: Value| {
        let reply =
            session.attempt("/prompts", prompt_with("see", json!({"type": "image", "source": source}))).await;
        session.finish().await;
        reply
    };
    let url = format!("{}/dot.png", server.model.base_url);
    let kept = show(json!({"kind": "base64", "media_type": "image/png", "data": PIXEL})).await.data();
    for source in [
        kept["content"][1]["source"].clone(),
        json!({"kind": "path", "path": "dot.png"}),
        json!({"kind": "url", "url": url}),
    ] {
        show(source).await.data();
    }
    for (source, field) in [
        (json!({"kind": "base64", "data": "?"}), "content.1.source.data"),
        (json!({"kind": "base64", "data": "bm90IGFuIGltYWdl"}), "content.1"),
        (json!({"kind": "path", "path": "absent.png"}), "content.1"),
    ] {
        assert_eq!(show(source).await.body["details"][0]["path"], field);
    }
    server.restart().await;
    session.run("next").await;

    let request = server.model.last_request("next");
    assert_eq!(request.0.to_string().matches(&format!("data:image/png;base64,{PIXEL}")).count(), 4);
    assert!(request.holds(&url));
}

#[tokio::test]
async fn file_history_has_each_turns_net_changes_with_those_of_its_subagents() {
    let server = Server::start().await;
    server.write("old", "one\ntwo\n");
    server.model.script("delegated", [Reply::calling(Call::write("new", "a\nb\n"))]);
    let calls = [Call::edit("old", "two", "2"), Call::edit("old", "2", "deux"), Call::subagent("delegated")];
    server.model.script("edit", calls.map(Reply::calling));
    server.model.script("again", [Reply::calling(Call::write("old", "other"))]);
    let session = server.yolo_session().await;
    session.run("edit").await;
    session.run("again").await;

    let changes = session.get("/file-history/changes?turn_id=0").await["changes"].take();
    let rows = changes
        .list()
        .iter()
        .map(|row| json!([row["path"], row["status"], row["additions"], row["deletions"]]));
    assert_eq!(rows.collect::<Value>(), json!([["new", "added", 2, 0], ["old", "modified", 1, 1]]));
    for (phase, text) in [("start", "one\ntwo\n"), ("end", "one\ndeux\n")] {
        let kept = session.get(&format!("/file-history/content?turn_id=0&path=old&phase={phase}")).await;
        assert_eq!(kept["content"]["content"], text);
    }
    assert_eq!(
        session.get("/file-history/changes?turn_id=2").await,
        json!({"changes": [], "recorded": false})
    );
}
