//! Lets a request through to its route only with the role that the route needs.

use std::{collections::HashMap, sync::Arc, time::Instant};

use axum::{
    Extension, Router,
    extract::{MatchedPath, Request, State},
    http::{
        HeaderMap, Method, StatusCode,
        header::{RETRY_AFTER, SEC_WEBSOCKET_PROTOCOL, WWW_AUTHENTICATE},
    },
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
};
use myelin_listener::Peer;
use myelin_proto::Role;
use myelin_service::Credential;
use serde::Serialize;

use super::{Authenticator, Bans};
use crate::error::{Code, Error};

/// Browsers cannot set a header on a WebSocket, so they offer this, followed by the credential.
const BEARER_PROTOCOL: &[u8] = b"kimi-code.bearer.";

/// What a route asks of its caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Need {
    Nothing,
    Viewer,
    Operator,
    Admin,
}

impl Need {
    /// The name of the role that is needed, if `role` falls short of it.
    fn unmet_by(self, role: Role) -> Option<&'static str> {
        let (least, name) = match self {
            Self::Nothing => return None,
            Self::Viewer => (Role::Viewer, "viewer"),
            Self::Operator => (Role::Operator, "operator"),
            Self::Admin => (Role::Admin, "admin"),
        };
        (role < least).then_some(name)
    }
}

/// By the router's pattern for a path. What is not listed needs an admin.
#[derive(Default)]
pub(crate) struct Needs(HashMap<String, Vec<(Method, Need)>>);

impl Needs {
    pub(crate) fn insert(&mut self, method: Method, pattern: String, need: Need) {
        self.0.entry(pattern).or_default().push((method, need));
    }

    fn of(&self, method: &Method, pattern: Option<&str>) -> Need {
        // Anyone with a credential may learn that there is no such route.
        let Some(pattern) = pattern else { return Need::Viewer };
        let method = if method == Method::HEAD { &Method::GET } else { method };
        let listed = self.0.get(pattern).into_iter().flatten().find(|(listed, _)| listed == method);
        listed.map_or(Need::Admin, |(_, need)| *need)
    }
}

pub(crate) struct Gate {
    pub authenticator: Authenticator,
    pub needs: Needs,
    pub bans: Bans,
    /// It guards a port on loopback.
    pub is_local: bool,
}

impl Gate {
    /// Puts the gate before every route of `router`, and before its fallback.
    pub(crate) fn guard(self, router: Router) -> Router {
        router.layer(from_fn_with_state(Arc::new(self), admit))
    }

    /// All of this machine's users share one address, so a ban would let any of them lock out the rest.
    fn bans_for(&self, peer: Peer) -> Option<&Bans> {
        (!self.is_local || peer.forwarded).then_some(&self.bans)
    }

    fn ban_on(&self, peer: Peer) -> Option<Response> {
        let seconds =
            self.bans_for(peer)?.remaining(peer.address, Instant::now())?.as_millis().div_ceil(1000);
        let error = Error::new(Code::Banned, format!("too many failed logins; try again in {seconds} s"));
        Some(([(RETRY_AFTER, seconds.to_string())], error).into_response())
    }
}

async fn admit(
    State(gate): State<Arc<Gate>>,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    let pattern = request.extensions().get::<MatchedPath>().map(MatchedPath::as_str);
    crate::metrics::note_route(request.extensions().get());
    let need = gate.needs.of(request.method(), pattern);
    if need == Need::Nothing {
        return next.run(request).await;
    }

    if let Some(refusal) = gate.ban_on(peer) {
        return refusal;
    }
    let verdict = gate.authenticator.authenticate(secret(request.headers())).await;
    // Guesses that were sent together all pass the first check. They must learn nothing from this one.
    if let Some(refusal) = gate.ban_on(peer) {
        return refusal;
    }
    let mut caller = match verdict {
        Ok(caller) => caller,
        Err(error) if error.kind == Code::Unauthenticated => {
            if let Some(bans) = gate.bans_for(peer) {
                bans.record_failure(peer.address, Instant::now());
            }
            return ([(WWW_AUTHENTICATE, "Bearer")], error).into_response();
        }
        Err(error) => return error.into_response(),
    };
    if let Some(role) = need.unmet_by(caller.identity.role()) {
        return Error::new(Code::Forbidden, format!("this needs the role {role}")).into_response();
    }

    caller.is_local = gate.is_local;
    request.extensions_mut().insert(caller);
    let response = next.run(request).await;
    if response.status() == StatusCode::UNAUTHORIZED {
        gate.authenticator.forget_all();
    }
    response
}

/// Empty if the request has none.
fn secret(headers: &HeaderMap) -> &[u8] {
    Credential::of(headers)
        .or_else(|| bearer_protocol(headers)?.strip_prefix(BEARER_PROTOCOL))
        .unwrap_or_default()
}

/// The offered subprotocol that carries a credential, whole.
pub(crate) fn bearer_protocol(headers: &HeaderMap) -> Option<&[u8]> {
    let lists = headers.get_all(SEC_WEBSOCKET_PROTOCOL).into_iter();
    let protocols = lists.flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
    protocols.map(<[u8]>::trim_ascii).find(|protocol| protocol.starts_with(BEARER_PROTOCOL))
}

#[cfg(test)]
mod tests {
    use axum::http::{HeaderValue, header::AUTHORIZATION};

    use super::*;

    #[test]
    fn a_route_that_states_no_need_is_for_admins() {
        let mut needs = Needs::default();
        needs.insert(Method::GET, "/open".into(), Need::Nothing);
        assert_eq!(needs.of(&Method::HEAD, Some("/open")), Need::Nothing);
        assert_eq!(needs.of(&Method::POST, Some("/open")), Need::Admin);
        assert_eq!(needs.of(&Method::GET, Some("/new")), Need::Admin);
        assert_eq!(needs.of(&Method::GET, None), Need::Viewer);
    }

    #[test]
    fn each_role_meets_the_needs_below_it() {
        let met =
            |role| [Need::Viewer, Need::Operator, Need::Admin].map(|need| need.unmet_by(role).is_none());
        assert_eq!(met(Role::Unspecified), [false, false, false]);
        assert_eq!(met(Role::Viewer), [true, false, false]);
        assert_eq!(met(Role::Operator), [true, true, false]);
        assert_eq!(met(Role::Admin), [true, true, true]);
    }

    #[test]
    fn the_header_comes_before_the_subprotocol() {
        let mut headers = HeaderMap::new();
        assert_eq!(secret(&headers), b"");
        headers.insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static("other, kimi-code.bearer.offered"));
        assert_eq!(secret(&headers), b"offered");
        headers.insert(AUTHORIZATION, HeaderValue::from_static("Bearer sent"));
        assert_eq!(secret(&headers), b"sent");
    }
}
