//! From the listener or the tunnel to the router: what every request passes, whatever its route.

mod base_path;
mod pages;

use axum::{
    Router,
    extract::Request,
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header::*},
    response::{IntoResponse, Response},
};
pub use base_path::BasePath;
use myelin_listener::{Handler, Peer};
pub(crate) use pages::Pages;
use tower::ServiceExt;

use crate::{
    access::{Provenance, Sites},
    envelope::{self, REQUEST_ID},
    error::{Code, Error},
    rest,
};

const SECURITY_HEADERS: [(HeaderName, HeaderValue); 4] = [
    (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
    (REFERRER_POLICY, HeaderValue::from_static("no-referrer")),
    (CONTENT_SECURITY_POLICY, HeaderValue::from_static("default-src 'self'; frame-ancestors 'self'")),
    (CACHE_CONTROL, HeaderValue::from_static("no-store")),
];

#[derive(Default)]
pub(crate) struct Edge {
    pub sites: Sites,
    pub router: Router,
    pub bypass_auth: bool,
    pub base_path: BasePath,
    pub pages: Option<Pages>,
}

impl Handler for Edge {
    async fn answer(&self, mut request: Request, peer: Peer) -> Response {
        request.extensions_mut().insert(peer);
        let id = envelope::request_id(request.headers());
        let answer = |request| async { self.screen(request).await.into_response() };
        let mut response = REQUEST_ID.scope(id, crate::metrics::observe(request, id, answer)).await;
        for (name, value) in SECURITY_HEADERS {
            response.headers_mut().entry(name).or_insert(value);
        }
        response
    }

    fn overloaded(&self, _: &Request) -> Response {
        let error = Error::new(Code::Internal, "the gateway has too many connections; try again later");
        (StatusCode::SERVICE_UNAVAILABLE, error).into_response()
    }
}

impl Edge {
    async fn screen(&self, mut request: Request) -> Result<Response, Error> {
        let trusted_origin = self.check_site(request.headers())?;
        let mut response = if request.method() == Method::OPTIONS {
            preflight(request.headers(), trusted_origin.is_some())
        } else if let Some(redirect) = self.base_path.strip(&mut request) {
            redirect
        } else if let Some(pages) = self.pages.as_ref().filter(|_| Pages::wants(&request)) {
            Box::pin(pages.serve(request)).await
        } else {
            rest::separate_action(&mut request);
            let Ok(response) = self.router.clone().oneshot(request).await;
            response
        };
        if let Some(origin) = trusted_origin {
            response.headers_mut().insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            response.headers_mut().append(VARY, HeaderValue::from_static("Origin"));
        }
        Ok(response)
    }

    /// Gives the request's origin if pages from there may read the answer.
    fn check_site(&self, headers: &HeaderMap) -> Result<Option<HeaderValue>, Error> {
        let host = headers.get(HOST).and_then(|host| self.sites.own_host(host.to_str().ok()?));
        let host = host.ok_or_else(|| {
            Error::new(Code::SiteNotAllowed, "this Host is not allowed; name it with --allowed-host")
        })?;
        let Some(origin) = headers.get(ORIGIN) else { return Ok(None) };
        // A browser hides a reply from a foreign page, but not what a socket carries. And when no credential
        // is asked for, such a page does harm without reading anything.
        let refused = match self.sites.provenance(origin.to_str().unwrap_or_default(), &host) {
            Provenance::Trusted => return Ok(Some(origin.clone())),
            Provenance::Opaque => self.bypass_auth,
            Provenance::Foreign => self.bypass_auth || headers.contains_key(UPGRADE),
        };
        if refused {
            let message = "this Origin is not allowed; name it with --cors-origin";
            return Err(Error::new(Code::SiteNotAllowed, message));
        }
        Ok(None)
    }
}

fn preflight(asked: &HeaderMap, trusted: bool) -> Response {
    let mut granted = HeaderMap::new();
    if trusted {
        let methods = HeaderValue::from_static("GET, POST, PUT, PATCH, DELETE, OPTIONS");
        granted.insert(ACCESS_CONTROL_ALLOW_METHODS, methods);
        granted.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
        if let Some(headers) = asked.get(ACCESS_CONTROL_REQUEST_HEADERS) {
            granted.insert(ACCESS_CONTROL_ALLOW_HEADERS, headers.clone());
        }
    }
    (StatusCode::NO_CONTENT, granted).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(bypass_auth: bool, origin: &'static str, upgrade: bool) -> bool {
        let pairs = [(HOST, "localhost"), (ORIGIN, origin)].into_iter();
        let pairs = pairs.chain(upgrade.then_some((UPGRADE, "websocket")));
        let headers = pairs.map(|(name, value)| (name, HeaderValue::from_static(value))).collect();
        Edge { bypass_auth, ..Edge::default() }.check_site(&headers).is_ok()
    }

    #[test]
    fn a_foreign_page_gets_no_socket() {
        assert!(admits(false, "https://other.example", false));
        assert!(!admits(false, "https://other.example", true));
        assert!(admits(false, "http://localhost:5173", true));
    }

    #[test]
    fn without_authentication_a_foreign_page_gets_nothing() {
        assert!(!admits(true, "https://other.example", false));
        assert!(!admits(true, "null", false));
        assert!(admits(true, "http://localhost:5173", false));
    }
}
