//! Remote Control's switch.

use std::sync::Arc;

use axum::extract::State;
use myelin_proto::Role;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::{Code, Error},
    remote::{RemoteState, RemoteStatus, Switch},
    rest::{
        App,
        extract::Body,
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/remote-control", read).needs(Need::Viewer).summary("The state of the tunnel"),
        Route::post("/api/v1/remote-control", set)
            .summary("Open the tunnel, or close it and revoke its link"),
    ]
}

#[derive(Serialize, ToSchema)]
struct RemoteControl {
    enabled: bool,
    state: RemoteState,
    /// For an admin, it has an operator's token in its fragment.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    device_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

fn reply(
    RemoteStatus { state, link, device_id, error }: RemoteStatus,
    caller: &Caller,
) -> Reply<RemoteControl> {
    let is_admin = caller.identity.role() == Role::Admin;
    let url = link.map(|link| if is_admin { link.with_token() } else { link.address() }.to_owned());
    Reply::new(RemoteControl { enabled: state.is_enabled(), state, url, device_id, error })
}

fn switch(app: &App) -> Result<&Switch, Error> {
    let remote = || Error::new(Code::Invalid, "Remote Control's switch is only on the machine itself");
    app.remote_control.as_ref().ok_or_else(remote)
}

async fn read(State(app): State<Arc<App>>, caller: Caller) -> Outcome<RemoteControl> {
    let status = switch(&app)?.status.borrow().clone();
    Ok(reply(status, &caller))
}

#[derive(Deserialize, ToSchema)]
struct RemoteControlSwitch {
    enabled: bool,
}

async fn set(
    State(app): State<Arc<App>>,
    caller: Caller,
    Body(wanted): Body<RemoteControlSwitch>,
) -> Outcome<RemoteControl> {
    Ok(reply(switch(&app)?.set(wanted.enabled).await?, &caller))
}
