//! Signs a browser in without the token in its command line, which the agent's commands and other users can read.

use std::{io, net::Ipv4Addr, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{StatusCode, header::CACHE_CONTROL},
    response::{IntoResponse, Redirect},
    routing::get,
};
use myelin_service::token;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tokio::{net::TcpListener, time::sleep};

/// Long enough for a browser to start, or for a person to choose one.
const LIFETIME: Duration = Duration::from_secs(120);
const USED: &str =
    "This address works only once. Open the one that `myelin up` printed, and paste its token.";

/// A secret address on loopback that sends its first visitor, and no other, to a gateway with a token.
pub struct SignIn {
    url: String,
    listener: TcpListener,
    router: Router,
}

impl SignIn {
    pub async fn bind(gateway: &str, token: &SecretString) -> io::Result<Self> {
        // A browser sends a fragment to no server.
        let target = Arc::new(Mutex::new(Some(format!("{gateway}/#token={}", token.expose_secret()))));
        let visit = move || async move {
            let redirect = target.lock().take().map(|target| Redirect::to(&target));
            ([(CACHE_CONTROL, "no-store")], redirect.ok_or((StatusCode::GONE, USED))).into_response()
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let path = format!("/{}", token::generate().expose_secret());
        let url = format!("http://{}{path}", listener.local_addr()?);
        Ok(Self { url, listener, router: Router::new().route(&path, get(visit)) })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Ends when the address expires.
    pub async fn serve(self) -> io::Result<()> {
        axum::serve(self.listener, self.router).with_graceful_shutdown(sleep(LIFETIME)).await
    }
}
