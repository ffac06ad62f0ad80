//! A REST client.

use reqwest::{Certificate, Client, Method, RequestBuilder};
use serde_json::Value;
use tokio::sync::watch;

use super::{Json, PATIENCE, Session, within};

/// What the gateway answers while it has no engine.
const UNAVAILABLE: u64 = 50001;

#[derive(Clone)]
pub struct Api {
    http: Client,
    /// `None` while the server is stopped.
    address: watch::Receiver<Option<String>>,
    token: Option<String>,
}

#[derive(Debug)]
pub struct Envelope {
    pub status: u16,
    pub body: Value,
}

fn client(roots: Option<Certificate>) -> Client {
    Client::builder().no_proxy().http1_only().tls_certs_only(roots).read_timeout(PATIENCE).build().unwrap()
}

impl Api {
    pub fn new(address: watch::Receiver<Option<String>>) -> Self {
        Self { http: client(None), address, token: None }
    }

    pub fn with_token(&self, token: Option<&str>) -> Self {
        Self { token: token.map(str::to_owned), ..self.clone() }
    }

    /// The same caller at another gateway or a proxy.
    pub fn at(&self, url: &str) -> Self {
        Self { address: watch::channel(Some(url.to_owned())).1, ..self.clone() }
    }

    pub fn trusting(&self, certificate_pem: &str) -> Self {
        Self {
            http: client(Some(Certificate::from_pem(certificate_pem.as_bytes()).unwrap())),
            ..self.clone()
        }
    }

    pub fn session(&self, id: &str) -> Session {
        Session { api: self.clone(), id: id.to_owned() }
    }

    /// Waits for a server that is stopped to start again.
    pub async fn url(&self) -> String {
        let mut address = self.address.clone();
        within("the server to start", address.wait_for(Option::is_some)).await.unwrap().clone().unwrap()
    }

    /// A request with the credential, to add to and pass to [`Envelope::of`].
    pub async fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, self.url().await + path);
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    /// The `data` of a request that must succeed.
    pub async fn get(&self, path: &str) -> Value {
        Envelope::of(self.request(Method::GET, path).await).await.data()
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.attempt(path, body).await.data()
    }

    /// A POST that may be refused.
    pub async fn attempt(&self, path: &str, body: Value) -> Envelope {
        Envelope::of(self.request(Method::POST, path).await.json(&body)).await
    }

    /// `None` if a role is down.
    pub async fn try_get(&self, path: &str) -> Option<Value> {
        Envelope::unless_down(self.request(Method::GET, path).await).await.map(Envelope::data)
    }

    /// `None` if a role is down, in which case the request may or may not have taken effect.
    pub async fn try_post(&self, path: &str, body: &Value) -> Option<Envelope> {
        Envelope::unless_down(self.request(Method::POST, path).await.json(body)).await
    }
}

impl Envelope {
    pub async fn of(request: RequestBuilder) -> Self {
        Self::fetch(request).await.unwrap()
    }

    async fn unless_down(request: RequestBuilder) -> Option<Self> {
        Self::fetch(request).await.ok().filter(|reply| reply.code() != UNAVAILABLE)
    }

    async fn fetch(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let status = response.status().as_u16();
        let text = response.text().await?;
        Ok(Self { status, body: serde_json::from_str(&text).unwrap_or(Value::String(text)) })
    }

    #[track_caller]
    pub fn code(&self) -> u64 {
        let Some(code) = self.body["code"].as_u64() else { panic!("not an envelope: {self:?}") };
        code
    }

    #[track_caller]
    pub fn data(mut self) -> Value {
        assert_eq!(self.code(), 0, "{}", self.body);
        self.body["data"].take()
    }

    /// The message of a refusal that must have this code.
    #[track_caller]
    pub fn refusal(&self, code: u64) -> &str {
        assert_eq!(self.code(), code, "{}", self.body["msg"]);
        self.body["msg"].text()
    }
}
