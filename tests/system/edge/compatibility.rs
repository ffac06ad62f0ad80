//! Holds `docs/compatibility.md` to what is served.

use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::json;

use super::pages::web_assets;
use crate::harness::{Envelope, Json, Server, Site, assert_contains};

const PAGE: &str = include_str!("../../../docs/compatibility.md");

/// Each method and whole path that the page names, with the heading that it stands under.
fn listed() -> BTreeMap<(String, String), &'static str> {
    let mut routes = BTreeMap::new();
    for section in PAGE.split("\n## ").skip(1) {
        let heading = section.lines().next().unwrap();
        let spans = section.split('`').skip(1).step_by(2).filter_map(|span| span.split_once(' '));
        for (methods, path) in spans.filter(|(_, path)| path.starts_with(['/', 'S'])) {
            let path = match path.strip_prefix('S') {
                Some(rest) => format!("/api/v1/sessions/{{session_id}}{rest}"),
                None if path.starts_with("/api/") || heading == "Outside the API" => path.to_owned(),
                None => format!("/api/v1{path}"),
            };
            for method in methods.split(',') {
                let earlier = routes.insert((method.to_owned(), unnamed(&path)), heading);
                assert_eq!(earlier, None, "{method} {path} is listed twice");
            }
        }
    }
    routes
}

/// Without the names of its parameters.
fn unnamed(path: &str) -> String {
    path.split(['{', '}']).step_by(2).collect::<Vec<_>>().join("{}")
}

#[tokio::test]
async fn the_compatibility_page_lists_every_route_and_says_which_are_refused() {
    let site = Site::new().await;
    let flags = ["--debug-endpoints", &web_assets(&site)];
    let server = Server::on(site, &flags).await;
    let document = Envelope::of(server.api.request(Method::GET, "/openapi.json").await).await.body;
    let request = async |method: &str, path: &str| {
        server.api.request(method.parse().unwrap(), &path.replace("{}", "x")).await.json(&json!({}))
    };

    let mut listed = listed();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let route = (method.to_uppercase(), unnamed(path));
            let heading = listed.remove(&route).unwrap_or_else(|| panic!("the page lacks {route:?}"));
            let is_refused = operation["summary"].text().to_lowercase().contains("refused");
            assert_eq!(heading == "Refused", is_refused, "{route:?} is under {heading:?}");
            assert_ne!(heading, "Absent", "{route:?} is served");
            if is_refused {
                let reply = Envelope::of(request(&route.0, &route.1).await).await;
                assert_ne!(reply.code(), 0, "{route:?}");
                assert_contains(reply.body["msg"].text(), "Myelin");
            }
        }
    }
    // The document leaves out sockets, pages and the debug channel, so those are asked for.
    for ((method, path), heading) in listed {
        let is_undescribed = path.starts_with("/api/v1/debug/") || path.ends_with("/ws");
        assert!(is_undescribed || ["Absent", "Outside the API"].contains(&heading), "{path} is not served");
        let status = request(&method, &path).await.send().await.unwrap().status();
        assert_eq!(status == 404, heading == "Absent", "{method} {path} gave {status}");
    }
}
