//! The REST calls that scenarios are made of.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use reqwest::{Client, RequestBuilder, header::CONTENT_TYPE};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json, value::RawValue};
use tokio::time::sleep;
use url::Url;

use crate::{
    bench::{PATIENCE, within},
    model,
};

#[derive(Clone)]
pub(crate) struct Api {
    client: Client,
    /// With no slash at its end.
    pub(crate) base: String,
    pub(crate) token: String,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    code: u32,
    #[serde(default)]
    msg: String,
    #[serde(borrow)]
    data: &'a RawValue,
}

#[derive(Deserialize)]
pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Session {
    pub(crate) id: String,
    busy: bool,
}

impl Session {
    /// `tail` is what follows the id, such as `/prompts` or `:fork`.
    pub(crate) fn path(&self, tail: &str) -> String {
        format!("/api/v1/sessions/{}{tail}", self.id)
    }
}

impl Api {
    pub(crate) fn new(url: &Url) -> Result<Self> {
        let client = Client::builder().no_proxy().timeout(PATIENCE).build()?;
        Ok(Self { client, base: url.as_str().trim_end_matches('/').to_owned(), token: String::new() })
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(self.client.get(self.url(path))).await.with_context(|| format!("GET {path}"))
    }

    pub(crate) async fn post<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        self.call(self.client.post(self.url(path)).json(&body)).await.with_context(|| format!("POST {path}"))
    }

    /// A request whose answer matters only if it is a refusal.
    pub(crate) async fn act(&self, path: &str, body: Value) -> Result<()> {
        self.post::<IgnoredAny>(path, body).await.map(drop)
    }

    pub(crate) async fn create_session(&self, folder: &Path) -> Result<Session> {
        self.post("/api/v1/sessions", json!({"metadata": {"cwd": folder}})).await
    }

    /// Every prompt names the scripted model, so that none can reach a provider.
    pub(crate) async fn prompt(&self, session: &Session, text: &str) -> Result<()> {
        let content = json!([{"type": "text", "text": text}]);
        let body = json!({"content": content, "model": model::NAME, "permission_mode": "yolo"});
        self.act(&session.path("/prompts"), body).await
    }

    pub(crate) async fn until_idle(&self, session: &Session) -> Result<()> {
        let asking = async {
            while self.get::<Session>(&session.path("")).await?.busy {
                sleep(Duration::from_millis(50)).await;
            }
            Ok(())
        };
        within("a session to be idle", asking).await?
    }

    /// Gives the size of the archive.
    pub(crate) async fn export(&self, session: &Session) -> Result<usize> {
        let request = self.client.post(self.url(&session.path("/export"))).json(&json!({}));
        let mut response = request.bearer_auth(&self.token).send().await?;
        let is_archive = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/zip");
        ensure!(is_archive, "the export was refused: {}", response.text().await?);
        let mut size = 0;
        while let Some(chunk) = response.chunk().await? {
            size += chunk.len();
        }
        Ok(size)
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let response = request.bearer_auth(&self.token).send().await?;
        let (status, body) = (response.status(), response.bytes().await?);
        let Envelope { code, msg, data } =
            serde_json::from_slice(&body).with_context(|| format!("HTTP {status}, with no envelope"))?;
        ensure!(code == 0, "refused with {code}: {msg}");
        Ok(serde_json::from_str(data.get())?)
    }
}
