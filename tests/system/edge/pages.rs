//! Hosting a web UI.

use std::fs;

use reqwest::{Method, Response};
use serde_json::json;

use crate::harness::{Api, Json, Server, Site, assert_contains};

pub(super) const SCRIPT: &str = "/assets/app-Bq3x_A9f.js";

/// Writes a small UI, and gives the flag that serves it.
pub(super) fn web_assets(site: &Site) -> String {
    let folder = site.elsewhere("ui");
    fs::create_dir_all(folder.join("assets")).unwrap();
    let page =
        format!(r#"<!doctype html><title>A page</title><script type="module" src="{SCRIPT}"></script>"#);
    for (name, text) in
        [("index.html", page), (&SCRIPT[1..], "console.log(1);\n".repeat(500)), (".env", "A=1".into())]
    {
        fs::write(folder.join(name), text).unwrap();
    }
    format!("--web-assets={}", folder.display())
}

pub(super) async fn fetch(api: &Api, path: &str, headers: &[(&str, &str)]) -> Response {
    let request = api.with_token(None).request(Method::GET, path).await;
    headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).send().await.unwrap()
}

async fn start(more_flags: &[&str]) -> Server {
    let site = Site::new().await;
    let flag = web_assets(&site);
    Server::on(site, &[&[flag.as_str()], more_flags].concat()).await
}

#[tokio::test]
async fn the_console_is_in_the_binary() {
    let server = Server::start().await;
    let page = fetch(&server.api, "/", &[]).await;
    assert_eq!(page.headers()["cache-control"], "no-cache");
    assert_contains(page.headers()["content-security-policy"].to_str().unwrap(), "default-src 'none'");
    let tag = page.headers()["etag"].to_str().unwrap().to_owned();
    assert_eq!(fetch(&server.api, "/", &[("if-none-match", &tag)]).await.status(), 304);

    let page = page.text().await.unwrap();
    let script = page.split('"').find(|piece| piece.ends_with(".js")).unwrap().strip_prefix('.').unwrap();
    let packed = fetch(&server.api, script, &[("accept-encoding", "gzip")]).await;
    let headers = ["content-encoding", "cache-control"].map(|name| &packed.headers()[name]);
    assert_eq!(headers, ["gzip", "public, max-age=31536000, immutable"]);
    let plain = fetch(&server.api, script, &[]).await.text().await.unwrap();
    assert!(packed.bytes().await.unwrap().len() < plain.len() / 2);

    // Its links are relative, so at any other depth the page would be broken.
    assert_eq!(fetch(&server.api, "/sessions/one", &[]).await.status(), 404);
}

#[tokio::test]
async fn a_viewer_learns_its_role_and_pages_through_the_log() {
    let server = Server::on(Site::new().await, &["--debug-endpoints"]).await;
    let viewer = server.api.with_token(Some(&server.create_token("audience", "viewer").await));
    for (api, expected) in [
        (&viewer, json!({"name": "audience", "role": "viewer", "debug_endpoints": false})),
        (&server.api, json!({"name": "server", "role": "admin", "debug_endpoints": true})),
    ] {
        assert_eq!(api.get("/api/v1/whoami").await, expected);
    }

    let events = server.session().await.path("/events");
    let whole = viewer.get(&events).await;
    assert!(whole["items"][0]["session_created"].is_object(), "{whole}");
    let (mut after, all) = (0, whole["items"].list());
    assert!(all.len() > 1, "{whole}");
    for (place, event) in all.iter().enumerate() {
        let page = viewer.get(&format!("{events}?page_size=1&after_position={after}")).await;
        assert_eq!(page, json!({"items": [event], "has_more": place + 1 < all.len()}));
        after = event["position"].number();
    }
}

#[tokio::test]
async fn pages_fall_back_revalidate_and_compress() {
    let server = start(&[]).await;
    for path in ["/", "/sessions/one", "/assets"] {
        let page = fetch(&server.api, path, &[]).await;
        assert_eq!(page.headers()["cache-control"], "no-cache");
        assert_contains(
            page.headers()["content-security-policy"].to_str().unwrap(),
            "img-src 'self' data: blob:",
        );
        let tag = page.headers()["etag"].to_str().unwrap().to_owned();
        assert_contains(&page.text().await.unwrap(), "A page");
        assert_eq!(fetch(&server.api, path, &[("if-none-match", &tag)]).await.status(), 304);
    }

    let script = fetch(&server.api, SCRIPT, &[("accept-encoding", "gzip")]).await;
    let headers = ["content-type", "content-encoding", "cache-control"].map(|name| &script.headers()[name]);
    assert_eq!(headers, ["text/javascript", "gzip", "public, max-age=31536000, immutable"]);
    assert!(script.bytes().await.unwrap().len() < 1000);

    for path in ["/assets/gone-Bq3x_A9f.js", "/.env", "/%2eenv", "/assets/..%2f..%2fhome/server.token"] {
        let missing = fetch(&server.api, path, &[]).await;
        assert_eq!(
            (missing.status().as_u16(), &missing.headers()["cache-control"]),
            (404, &"no-store".parse().unwrap()),
            "{path}"
        );
    }
    let unknown = server.api.request(Method::GET, "/api/v1/unknown").await.send().await.unwrap();
    assert_eq!(unknown.status(), 404);
}

#[tokio::test]
async fn neither_pages_nor_a_prefix_open_a_way_round_the_gate() {
    let server = start(&["--base-path=/agent"]).await;
    let url = server.api.url().await;
    for api in [server.api.clone(), server.api.at(url.strip_suffix("/agent").unwrap())] {
        for path in [
            "/api/v1/sessions",
            "/%61pi/v1/sessions",
            "/api/v1/%73essions",
            "//api/v1/sessions",
            "/openapi.json",
        ] {
            assert_eq!(fetch(&api, path, &[]).await.status(), 401, "{path}");
        }
        assert_eq!(fetch(&api, "/", &[("host", "other.example")]).await.status(), 403);
        assert_contains(&fetch(&api, "/", &[]).await.text().await.unwrap(), &format!("\"/agent{SCRIPT}\""));
        api.get("/api/v1/sessions").await;
    }
}

#[tokio::test]
async fn a_folder_that_is_no_ui_is_refused() {
    let site = Site::new().await;
    fs::write(site.elsewhere("index.html"), "").unwrap();
    for (folder, cause) in [(site.project.clone(), "no index.html"), (site.elsewhere(""), "Myelin's home")] {
        let flag = format!("--web-assets={}", folder.display());
        assert_contains(
            &site.myelin(&["up", "--no-open", "--port=0", &flag]).await.expect_code(1).stderr,
            cause,
        );
    }
}
