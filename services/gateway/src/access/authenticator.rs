//! Asks the engine whose a credential is, and remembers the answer until told otherwise.

use std::{collections::HashMap, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use myelin_proto::{AuthenticateRequest, Identity, terminal_service_client::TerminalServiceClient};
use myelin_service::{Authorized, Credential};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use crate::{
    engine::{Engine, Upstream},
    error::{Code, Error},
};

const MAX_REMEMBERED: usize = 1024;

/// The SHA-256 of a secret. The time that it takes to compare two says nothing about the secrets.
type Fingerprint = [u8; 32];

/// Shared by all who ask about one credential at the same time. Forgetting drops it from the table, so
/// an answer that was on its way reaches only those who were already waiting.
type Verdict = Arc<OnceCell<Result<Caller, Error>>>;

/// The holder of a valid credential.
#[derive(Clone)]
pub(crate) struct Caller {
    pub identity: Identity,
    /// Calls with the caller's own credential, so the engine decides what is allowed.
    pub engine: Engine,
    /// The request came to a port on loopback. Only the gate can tell, and sets it.
    pub is_local: bool,
    fingerprint: Fingerprint,
}

impl Caller {
    /// The one way to terminals, for routes and frames alike.
    pub(crate) fn terminals(&self) -> Result<TerminalServiceClient<Authorized>, Error> {
        if !self.is_local {
            let message = "terminals are served only on a loopback address, and never through a relay";
            return Err(Error::new(Code::Invalid, message));
        }
        Ok(self.engine.terminals())
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        parts.extensions.get().cloned().ok_or(StatusCode::UNAUTHORIZED)
    }
}

#[derive(Clone)]
pub(crate) struct Authenticator(Arc<Inner>);

struct Inner {
    upstream: Upstream,
    /// Take everybody for the server's owner.
    bypass: bool,
    verdicts: Mutex<HashMap<Fingerprint, Verdict>>,
}

impl Authenticator {
    pub(crate) fn new(upstream: Upstream, bypass: bool) -> Self {
        Self(Arc::new(Inner { upstream, bypass, verdicts: Mutex::default() }))
    }

    pub(crate) async fn authenticate(&self, secret: &[u8]) -> Result<Caller, Error> {
        let owners = if self.0.bypass { Some(self.0.upstream.server_token().await?) } else { None };
        let secret = owners.as_ref().map_or(secret, |token| token.expose_secret().as_bytes());
        let engine = || {
            let text = str::from_utf8(secret).ok().filter(|text| !text.is_empty());
            let credential = text.and_then(Credential::new).ok_or_else(|| {
                Error::new(Code::Unauthenticated, "send a token as `Authorization: Bearer <token>`")
            })?;
            Ok(self.0.upstream.as_caller(&credential))
        };
        self.identify(Sha256::digest(secret).into(), engine).await
    }

    /// An engine that cannot be reached has revoked nothing.
    pub(crate) async fn still_valid(&self, caller: &Caller) -> bool {
        let verdict = self.identify(caller.fingerprint, || Ok(caller.engine.clone())).await;
        !verdict.is_err_and(|error| error.kind == Code::Unauthenticated)
    }

    pub(crate) fn forget_all(&self) {
        self.0.verdicts.lock().clear();
    }

    async fn identify(
        &self,
        fingerprint: Fingerprint,
        engine: impl FnOnce() -> Result<Engine, Error>,
    ) -> Result<Caller, Error> {
        let verdict = {
            let mut verdicts = self.0.verdicts.lock();
            if verdicts.len() >= MAX_REMEMBERED && !verdicts.contains_key(&fingerprint) {
                verdicts.clear();
            }
            verdicts.entry(fingerprint).or_default().clone()
        };
        let ask = || {
            // Boxed, so that the usual request, which finds its answer here, does not carry this future.
            Box::pin(async {
                let answer = async { ask(engine()?, fingerprint).await }.await;
                if answer.is_err() {
                    self.0.verdicts.lock().remove(&fingerprint);
                }
                answer
            })
        };
        verdict.get_or_init(ask).await.clone()
    }
}

async fn ask(engine: Engine, fingerprint: Fingerprint) -> Result<Caller, Error> {
    let answer = engine.access().authenticate(AuthenticateRequest {}).await?.into_inner();
    Ok(Caller { identity: answer.identity.unwrap_or_default(), engine, is_local: false, fingerprint })
}
