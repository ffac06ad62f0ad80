//! Connection pools, each made when it is first needed.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Client, StatusCode, Url};
use tokio::sync::OnceCell;

use super::root_cause;
use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;

/// reqwest fixes trust roots and proxies per client, so each kind of origin has a client of its own.
#[derive(Default)]
pub(super) struct Pools {
    by_tls_and_loopback: [[OnceCell<Client>; 2]; 2],
}

impl Pools {
    pub(super) async fn client_for(&self, url: &Url) -> Result<&Client, Error> {
        let (tls, loopback) = (url.scheme() == "https", is_loopback(url));
        let cell = &self.by_tls_and_loopback[usize::from(tls)][usize::from(loopback)];
        cell.get_or_try_init(|| async move {
            let mut builder = Client::builder()
                .user_agent(concat!("myelin/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(CONNECT_TIMEOUT)
                .referer(false)
                .redirect(Policy::custom(redirect));
            if loopback {
                // A proxy named in the environment would reach its own loopback, not ours.
                builder = builder.no_proxy();
            }
            let built = if tls {
                // This reads the system's certificates from disk.
                tokio::task::spawn_blocking(|| builder.build())
                    .await
                    .map_err(|error| Error::connection(format!("cannot load TLS roots: {error}")))?
            } else {
                builder.tls_certs_only([]).build()
            };
            built.map_err(|error| Error::rejected(format!("cannot set up HTTP: {}", root_cause(error))))
        })
        .await
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Follows only what keeps the POST a POST, and the credentials and prompt at the configured origin.
fn redirect(attempt: Attempt<'_>) -> Action {
    let keeps_post =
        matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let same_origin = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    if keeps_post && same_origin && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_counts_as_loopback() {
        let check = |host| is_loopback(&Url::parse(&format!("http://{host}:1/v1")).unwrap());
        assert_eq!(["LOCALHOST", "127.0.0.2", "[::1]"].map(check), [true; 3]);
        assert_eq!(["localhost.example", "127.0.0.1.example", "192.0.2.1"].map(check), [false; 3]);
    }
}
