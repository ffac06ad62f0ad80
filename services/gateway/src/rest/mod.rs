//! The REST API.
//!
//! To add a route, write a handler in `routes` and list it in that file's `routes()`. The router, the
//! role check and the OpenAPI document all come from that list and from the handler's signature.

mod action;
mod archive;
mod content;
mod conversation;
mod debug;
mod download;
mod extract;
mod fields;
mod message;
mod openapi;
mod recent_pages;
mod route;
mod routes;
mod upload;

use std::sync::Arc;

pub(crate) use action::separate_action;
use axum::{Router, extract::State, http::Method, routing::get};
use myelin_service::Link;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use self::recent_pages::RecentPages;
use crate::{
    access::{Need, Needs},
    edge::BasePath,
    live::{self, Live},
    model::Time,
    remote::Switch,
};

/// What handlers know of the gateway itself.
#[derive(Clone)]
pub(crate) struct App {
    pub live: Live,
    pub indexer: Link,
    pub recent_pages: Arc<RecentPages>,
    pub server_id: String,
    pub started_at: Time,
    pub bypass_auth: bool,
    pub base_path: BasePath,
    pub debug_endpoints: bool,
    /// Absent if nobody may ask the server to stop.
    pub stop_request: Option<CancellationToken>,
    /// Absent for what comes through the tunnel itself.
    pub remote_control: Option<Switch>,
}

/// Everything that the gateway serves, sockets included, and what each part asks of its caller.
pub(crate) fn router(app: App) -> (Router, Needs) {
    let mut needs = Needs::default();
    // Those checks forbid a segment that starts with a colon, as an action's does.
    let mut router = Router::new().without_v07_checks();
    for route in routes::all() {
        let pattern = action::pattern(&route.method, route.path);
        router = router.route(&pattern, route.service);
        needs.insert(route.method, pattern, route.need);
    }
    for path in ["/openapi.json", "/asyncapi.json", "/api/v1/ws", "/api/v3/ws"] {
        needs.insert(Method::GET, path.to_owned(), Need::Viewer);
    }
    if app.debug_endpoints {
        router = router.merge(debug::router());
    }
    let openapi = |State(app): State<Arc<App>>| {
        openapi::serve(move || {
            let mut document = openapi::document(&routes::all());
            if !app.base_path.is_empty() {
                document["servers"] = json!([{ "url": app.base_path.to_string() }]);
            }
            document
        })
    };
    let asyncapi =
        |State(app): State<Arc<App>>| openapi::serve(move || live::asyncapi(app.base_path.to_string()));
    let sockets = live::router(app.live.clone());
    let router = router
        .route("/openapi.json", get(openapi))
        .route("/asyncapi.json", get(asyncapi))
        .with_state(Arc::new(app))
        .merge(sockets)
        .method_not_allowed_fallback(action::not_found)
        .fallback(action::not_found);
    (router, needs)
}
