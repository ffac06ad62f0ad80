//! Two engines, two gateways and an indexer on a database of their own.

use std::{ops::Deref, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use serde_json::json;
use tokio::{process::Child, sync::watch, task::JoinSet};

use crate::harness::{
    Api, Json, Session, Site, collect, eventually,
    postgres::Postgres,
    process::{self, Signal},
    until, within,
};

pub const TOKEN: &str = "the-token-of-every-role";

/// One role's process, which can be started again.
pub struct Member {
    pub home: PathBuf,
    arguments: Vec<String>,
    child: Option<Child>,
    log: Arc<Mutex<String>>,
    readers: JoinSet<()>,
}

impl Member {
    pub fn start(site: &Site, name: &str, arguments: &str) -> Self {
        let arguments = arguments.split_whitespace().map(str::to_owned).collect();
        let (child, log, readers) = Default::default();
        let mut member = Self { home: site.elsewhere(name), arguments, child, log, readers };
        member.start_again(site);
        member
    }

    pub fn start_again(&mut self, site: &Site) {
        let mut command = site.command(&Vec::from_iter(self.arguments.iter().map(String::as_str)));
        // A running role that found the file empty would be without a token.
        myelin_service::write_atomically(&site.elsewhere("token"), TOKEN.as_bytes()).unwrap();
        command.env("MYELIN_HOME", &self.home).env("MYELIN_TOKEN_FILE", site.elsewhere("token"));
        let mut child = command.spawn().unwrap();
        self.readers.spawn(collect(child.stderr.take().unwrap(), self.log.clone()));
        self.child = Some(child);
    }

    /// Of a gateway.
    pub async fn api(&self) -> Api {
        let url = eventually("the gateway's address", async || {
            Some(self.log().split_once("listening on")?.1.split_whitespace().next()?.to_owned())
        });
        Api::new(watch::channel(Some(url.await)).1).with_token(Some(TOKEN))
    }

    pub fn pid(&self) -> process::Pid {
        process::parse(&self.child.as_ref().and_then(Child::id).unwrap().to_string())
    }

    pub fn signal(&self, signal: Signal) {
        process::signal(self.pid(), signal);
    }

    /// Says whether it ended well.
    pub async fn end(&mut self, signal: Signal) -> bool {
        self.signal(signal);
        within("a role to end", self.child.take().unwrap().wait()).await.unwrap().success()
    }

    pub fn log(&self) -> String {
        self.log.lock().clone()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let log = self.log();
        println!("--- {}\n{log}", self.home.display());
        assert!(std::thread::panicking() || !log.contains("panicked at"), "a role panicked");
    }
}

pub fn free_address() -> String {
    format!("{}:25700", process::own_loopback_address())
}

pub struct Cluster {
    /// Each prefers the engine with the same index.
    pub gateways: [Api; 2],
    pub engines: [Member; 2],
    pub database: Postgres,
    addresses: [String; 2],
    _others: [Member; 3],
    pub site: Site,
}

impl Deref for Cluster {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Cluster {
    /// Only the first engine's home has a `config.toml`.
    pub async fn start() -> Self {
        let (site, database) = tokio::join!(Site::new(), Postgres::start());
        let (addresses, indexer) = ([free_address(), free_address()], free_address());
        let engines = [("home", &addresses[0]), ("second", &addresses[1])].map(|(name, address)| {
            Member::start(&site, name, &format!("engine --listen {address} --database {}", database.url))
        });
        for address in &addresses {
            listening(address).await;
        }
        let urls =
            |first: usize| format!("--engine http://{},http://{}", addresses[first], addresses[1 - first]);
        let gateway = |at| {
            let arguments = format!("gateway --port 0 {} --indexer http://{indexer}", urls(at));
            Member::start(&site, &format!("gateway-{at}"), &arguments)
        };
        let indexer = Member::start(&site, "indexer", &format!("indexer --listen {indexer} {}", urls(1)));
        let others = [gateway(0), gateway(1), indexer];
        let gateways = [others[0].api().await, others[1].api().await];
        until("the settings to spread", async || {
            gateways[1].get("/api/v1/config").await["models"]["scripted"].is_object()
        })
        .await;
        Self { gateways, engines, database, addresses, _others: others, site }
    }

    /// One session, through each gateway.
    pub async fn session(&self, mode: &str) -> [Session; 2] {
        let created =
            self.gateways[0].post("/api/v1/sessions", json!({"metadata": {"cwd": self.project}})).await;
        let both = self.gateways.each_ref().map(|gateway| gateway.session(created["id"].text()));
        both[0].post("/profile", json!({"agent_config": {"permission_mode": mode}})).await;
        both
    }

    /// The index of the engine that has a session.
    pub async fn owner(&self, session: &Session) -> Option<usize> {
        let query = "SELECT address FROM owners JOIN engines ON engine = number WHERE session_id = $1";
        let found = sqlx::query_scalar::<_, String>(query).bind(&session.id);
        let url = found.fetch_optional(&mut self.database.connect().await).await.unwrap()?;
        self.addresses.iter().position(|address| url.ends_with(address))
    }

    pub async fn start_engine_again(&mut self, at: usize) {
        self.engines[at].start_again(&self.site);
        listening(&self.addresses[at]).await;
    }
}

pub async fn listening(address: &str) {
    until("a role to listen", async || tokio::net::TcpStream::connect(address).await.is_ok()).await;
}

/// Waits out a failover, during which any call may be refused.
pub async fn answering(session: &Session) {
    until("the session to answer", async || {
        let request = session.api.request(reqwest::Method::GET, &session.path("/prompts")).await;
        crate::harness::Envelope::of(request).await.code() == 0
    })
    .await;
}
