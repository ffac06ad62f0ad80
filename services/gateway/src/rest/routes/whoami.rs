//! What a client needs to know in order to offer only what its caller may do.

use std::sync::Arc;

use axum::extract::State;
use myelin_proto::Role;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    access::{Caller, Need},
    envelope::Reply,
    rest::{
        App,
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![Route::get("/api/v1/whoami", whoami).needs(Need::Viewer).summary("The credential's name and role")]
}

#[derive(Serialize, ToSchema)]
struct CallerIdentity {
    name: String,
    role: CallerRole,
    /// Whether this caller can use the debug channel.
    debug_endpoints: bool,
}

#[derive(PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum CallerRole {
    Viewer,
    Operator,
    Admin,
}

async fn whoami(caller: Caller, State(app): State<Arc<App>>) -> Outcome<CallerIdentity> {
    let role = match caller.identity.role() {
        Role::Unspecified | Role::Viewer => CallerRole::Viewer,
        Role::Operator => CallerRole::Operator,
        Role::Admin => CallerRole::Admin,
    };
    let debug_endpoints = app.debug_endpoints && role == CallerRole::Admin;
    Ok(Reply::new(CallerIdentity { name: caller.identity.name, role, debug_endpoints }))
}
