//! Who a credential belongs to: the server's token, the password, and named tokens.

use std::io;

use myelin_proto::{
    ApiError, ErrorReason, Identity, Role, Token,
    watch_server_response::{AccessChanged, Kind},
};
use myelin_service::{Home, token};
use myelin_store::{Store, StoredToken};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::watch;

use crate::{config::Variables, limits, notices::Notices, now_ms, storage_failed};

pub(crate) const PASSWORD_VARIABLES: [&str; 2] = ["MYELIN_PASSWORD", "KIMI_CODE_PASSWORD"];
const SERVER: &str = "server";
const PASSWORD: &str = "password";

type Hash = [u8; 32];

fn hash(secret: impl AsRef<[u8]>) -> Hash {
    Sha256::digest(secret).into()
}

/// Someone whose credential was valid when their call began.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) name: String,
    pub(crate) role: Role,
    hash: Hash,
}

impl Caller {
    pub(crate) fn require(&self, role: Role) -> Result<(), ApiError> {
        if self.role >= role {
            return Ok(());
        }
        let word = |role: Role| role.as_str_name().trim_start_matches("ROLE_").to_lowercase();
        let message =
            format!("this needs the role {}, and {:?} is {}", word(role), self.name, word(self.role));
        Err(ApiError::new(ErrorReason::Forbidden, message))
    }
}

struct Credentials {
    server_token: SecretString,
    password: Option<Hash>,
    named: Vec<StoredToken>,
}

impl Credentials {
    fn find(&self, presented: Hash) -> Option<Caller> {
        let own = [(SERVER, Some(hash(self.server_token.expose_secret()))), (PASSWORD, self.password)];
        let own = own.into_iter().filter_map(|(name, hash)| Some((name, Role::Admin, hash?)));
        let mut all = own.chain(self.named.iter().map(|token| (token.name.as_str(), token.role, token.hash)));
        let (name, role, hash) = all.find(|(_, _, known)| known.ct_eq(&presented).into())?;
        Some(Caller { name: name.to_owned(), role, hash })
    }
}

pub(crate) struct Access {
    home: Home,
    credentials: watch::Sender<Credentials>,
    /// Keeps a slow reader of the token file from putting an old token back.
    reading_file: Mutex<()>,
    /// Keeps the named tokens in memory in step with those in the store.
    changing_tokens: tokio::sync::Mutex<()>,
}

impl Access {
    /// Blocks.
    pub(crate) fn load(home: Home, variables: &Variables) -> io::Result<Self> {
        let password =
            PASSWORD_VARIABLES.iter().find_map(|name| variables.get(*name).filter(|text| !text.is_empty()));
        let credentials = Credentials {
            server_token: token::load_or_create(&home)?,
            password: password.map(hash),
            named: Vec::new(),
        };
        Ok(Self {
            home,
            credentials: watch::Sender::new(credentials),
            reading_file: Mutex::default(),
            changing_tokens: tokio::sync::Mutex::default(),
        })
    }

    pub(crate) fn admit(&self, tokens: Vec<StoredToken>) {
        self.credentials.send_modify(|credentials| credentials.named.extend(tokens));
    }

    /// Takes up the tokens that other engines have made or revoked.
    pub(crate) async fn reload(&self, store: &Store, notices: &Notices) -> myelin_store::Result<()> {
        let _changing = self.changing_tokens.lock().await;
        let stored = store.tokens().await?;
        let mut any_revoked = false;
        self.credentials.send_if_modified(|credentials| {
            any_revoked =
                credentials.named.iter().any(|old| stored.iter().all(|token| token.hash != old.hash));
            credentials.named = stored;
            any_revoked
        });
        if any_revoked {
            notices.publish(Kind::AccessChanged(AccessChanged {}));
        }
        Ok(())
    }

    pub(crate) fn identify(&self, secret: &[u8]) -> Option<Caller> {
        self.credentials.borrow().find(hash(secret))
    }

    pub(crate) fn server_token(&self) -> SecretString {
        self.credentials.borrow().server_token.clone()
    }

    /// Completes when the caller's credential stops being valid.
    pub(crate) fn revocation(&self, caller: &Caller) -> impl Future<Output = ()> + use<> {
        let (mut credentials, hash) = (self.credentials.subscribe(), caller.hash);
        async move {
            let _ = credentials.wait_for(|credentials| credentials.find(hash).is_none()).await;
        }
    }

    /// Takes up a new token in the file. While the file is missing or empty, the old one stands. Blocks.
    pub(crate) fn refresh(&self, notices: &Notices) {
        let _reading = self.reading_file.lock();
        let Ok(Some(token)) = token::read(&self.home) else { return };
        if token.expose_secret() != self.server_token().expose_secret() {
            self.credentials.send_modify(|credentials| credentials.server_token = token);
            notices.publish(Kind::AccessChanged(AccessChanged {}));
        }
    }

    pub(crate) fn tokens(&self) -> Vec<Token> {
        let mut named = self.credentials.borrow().named.clone();
        named.sort_by(|a, b| a.name.cmp(&b.name));
        named.into_iter().map(listed).collect()
    }

    pub(crate) async fn create_token(
        &self,
        store: &Store,
        identity: Identity,
    ) -> Result<(Token, SecretString), ApiError> {
        limits::check_name("name", &identity.name)?;
        if identity.role() == Role::Unspecified {
            return Err(ApiError::invalid("role", "must be viewer, operator or admin"));
        }
        let _changing = self.changing_tokens.lock().await;
        let taken = ApiError::invalid("name", format!("the name {:?} is taken", identity.name));
        if [SERVER, PASSWORD].contains(&identity.name.as_str()) {
            return Err(taken);
        }
        let secret = token::generate();
        let (role, hash) = (identity.role(), hash(secret.expose_secret()));
        let token = StoredToken { name: identity.name, role, hash, created_at_ms: now_ms() };
        store.put_token(token.clone()).await.map_err(|error| match error {
            myelin_store::Error::Conflict => taken,
            other => storage_failed(other),
        })?;
        self.admit(vec![token.clone()]);
        Ok((listed(token), secret))
    }

    pub(crate) async fn revoke_token(
        &self,
        store: &Store,
        notices: &Notices,
        name: &str,
    ) -> Result<(), ApiError> {
        let _changing = self.changing_tokens.lock().await;
        if !self.has_token(name) {
            return Err(ApiError::new(
                ErrorReason::TokenNotFound,
                format!("there is no token named {name:?}"),
            ));
        }
        store.delete_token(name).await.map_err(storage_failed)?;
        self.credentials.send_modify(|credentials| credentials.named.retain(|token| token.name != name));
        notices.publish(Kind::AccessChanged(AccessChanged {}));
        Ok(())
    }

    fn has_token(&self, name: &str) -> bool {
        self.credentials.borrow().named.iter().any(|token| token.name == name)
    }
}

fn listed(token: StoredToken) -> Token {
    Token {
        identity: Some(Identity { name: token.name, role: token.role.into() }),
        created_at_ms: token.created_at_ms,
    }
}
