//! The REST API.
//!
//! To add a route, write a handler in `routes` and list it in that file's `routes()`. The router, the
//! role check and the OpenAPI document all come from that list and from the handler's signature.

mod action;
mod conversation;
mod extract;
mod fields;
mod message;
mod openapi;
mod route;
mod routes;

use std::sync::Arc;

pub(crate) use action::separate_action;
use axum::{
    Router,
    http::{Method, StatusCode},
    routing::get,
};

use crate::{
    access::{Need, Needs},
    live::{self, Live},
    model::Time,
};

/// What handlers know of the gateway itself.
pub(crate) struct App {
    pub live: Live,
    pub server_id: String,
    pub started_at: Time,
    pub bypass_auth: bool,
}

/// Everything that the gateway serves, sockets included, and what each part asks of its caller.
pub(crate) fn router(app: App) -> (Router, Needs) {
    let mut needs = Needs::default();
    // Those checks forbid a segment that starts with a colon, as an action's does.
    let mut router = Router::new().without_v07_checks();
    for route in routes::all() {
        let pattern = action::pattern(route.path);
        router = router.route(&pattern, route.service);
        needs.insert(route.method, pattern, route.need);
    }
    for path in ["/openapi.json", "/asyncapi.json", "/api/v1/ws", "/api/v3/ws"] {
        needs.insert(Method::GET, path.to_owned(), Need::Viewer);
    }
    let sockets = live::router(app.live.clone());
    let router = router
        .route("/openapi.json", get(|| openapi::serve(|| openapi::document(&routes::all()))))
        .route("/asyncapi.json", get(|| openapi::serve(live::asyncapi)))
        .with_state(Arc::new(app))
        .merge(sockets)
        .method_not_allowed_fallback(async || StatusCode::NOT_FOUND)
        .fallback(action::not_found);
    (router, needs)
}
