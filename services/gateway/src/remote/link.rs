//! The link that a person opens: the device's address, with an operator's token in its fragment.

use std::{fs, path::PathBuf};

use myelin_proto::{
    ApiError, AuthenticateRequest, CreateTokenRequest, ErrorReason, Identity, RevokeTokenRequest, Role,
};
use myelin_service::{Credential, Home, blocking, write_atomically};
use qrcode::{EcLevel, QrCode, render::unicode::Dense1x2};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use super::claim::{failure, lock_home, read_secret};
use crate::{
    engine::Upstream,
    error::{Code, Error},
};

const TOKEN_NAME: &str = "remote-control";
/// A browser sends a fragment to no server.
const BEFORE_TOKEN: &str = "#token=";

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteLink(String);

impl RemoteLink {
    /// Where a home keeps its link.
    pub fn file(home: &Home) -> PathBuf {
        home.path().join("remote-control.link")
    }

    pub fn with_token(&self) -> &str {
        &self.0
    }

    pub fn address(&self) -> &str {
        self.parts().0
    }

    /// In block characters, for dark text on a light ground.
    pub fn qr_code(&self) -> Option<String> {
        Some(QrCode::with_error_correction_level(&self.0, EcLevel::L).ok()?.render::<Dense1x2>().build())
    }

    fn parts(&self) -> (&str, &str) {
        self.0.split_once(BEFORE_TOKEN).unwrap_or((&self.0, ""))
    }
}

/// Makes, keeps and revokes a home's link.
#[derive(Clone)]
pub(crate) struct Links {
    pub home: Home,
    pub upstream: Upstream,
}

impl Links {
    /// The stored link if it still works. A new address gets a new token, since the old relay has seen the old.
    pub(super) async fn for_address(&self, address: &str) -> Result<RemoteLink, Error> {
        let file = RemoteLink::file(&self.home);
        let stored = blocking(move || read_secret(&file)).await.map_err(failure)?;
        if let Some(link) = stored.map(|text| RemoteLink(text.expose_secret().to_owned()))
            && link.address() == address
            && self.works(&link).await?
        {
            return Ok(link);
        }
        self.revoke().await?;
        let mut access = self.upstream.as_gateway().await?.access();
        let token =
            access.create_token(CreateTokenRequest { identity: Some(identity()) }).await?.into_inner();
        let link = RemoteLink([address, BEFORE_TOKEN, &token.secret].concat());
        self.store(format!("{}\n", link.0)).await?;
        Ok(link)
    }

    pub(super) async fn works(&self, link: &RemoteLink) -> Result<bool, Error> {
        let Some(credential) = Credential::new(link.parts().1) else { return Ok(false) };
        let answer = self.upstream.as_caller(&credential).access().authenticate(AuthenticateRequest {}).await;
        match answer.map_err(Error::from) {
            Ok(answer) => Ok(answer.into_inner().identity == Some(identity())),
            Err(error) if error.kind == Code::Unauthenticated => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// If the engine cannot be reached, the empty file says that the token is still to be revoked.
    pub(super) async fn revoke(&self) -> Result<(), Error> {
        self.store(String::new()).await?;
        let mut access = self.upstream.as_gateway().await?.access();
        let answer = access.revoke_token(RevokeTokenRequest { name: TOKEN_NAME.to_owned() }).await;
        if let Err(error) = answer.map_err(ApiError::from)
            && error.reason != ErrorReason::TokenNotFound
        {
            return Err(error.into());
        }
        let file = RemoteLink::file(&self.home);
        blocking(move || fs::remove_file(file)).await.map_err(failure)
    }

    /// Revokes the link of an earlier run, but not one that another gateway of the home is serving.
    pub(super) async fn revoke_if_abandoned(&self) -> Result<(), Error> {
        let home = self.home.clone();
        match blocking(move || RemoteLink::file(&home).exists().then(|| lock_home(&home))).await {
            Some(Ok(_lock)) => self.revoke().await,
            Some(Err(error)) if error.kind != Code::RemoteControlTaken => Err(error),
            _ => Ok(()),
        }
    }

    async fn store(&self, text: String) -> Result<(), Error> {
        let file = RemoteLink::file(&self.home);
        blocking(move || write_atomically(&file, text.as_bytes())).await.map_err(failure)
    }
}

fn identity() -> Identity {
    Identity { name: TOKEN_NAME.to_owned(), role: Role::Operator.into() }
}
