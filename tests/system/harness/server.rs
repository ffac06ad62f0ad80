//! A running `myelin up`, which ends with the test.

use std::{ops::Deref, process::ExitStatus, sync::Arc};

use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    process::Child,
    sync::watch,
    task::JoinSet,
};

use super::{
    Api, Grpc, Json, Session, Site, eventually,
    process::{self, Pid, Signal},
    until, within,
};

#[derive(Clone, Copy, Debug)]
pub enum Role {
    Engine,
    Gateway,
    Indexer,
}

pub struct Server {
    /// Has the token that the server began with, and follows the server through restarts.
    pub api: Api,
    address: watch::Sender<Option<String>>,
    flags: Vec<String>,
    up: Option<Child>,
    log: Arc<Mutex<String>>,
    readers: JoinSet<()>,
    site: Site,
}

impl Deref for Server {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Server {
    pub async fn start() -> Self {
        Self::on(Site::new().await, &[]).await
    }

    /// `flags` are for `myelin up`.
    pub async fn on(site: Site, flags: &[&str]) -> Self {
        let (address, watched) = watch::channel(None);
        let flags = flags.iter().map(|flag| (*flag).to_owned()).collect();
        let (log, readers) = Default::default();
        let mut server = Self { api: Api::new(watched), address, flags, up: None, log, readers, site };
        server.start_again().await;
        server.api = server.api.with_token(Some(&server.token()));
        server
    }

    /// Starts a server that was stopped or killed, on a new port.
    pub async fn start_again(&mut self) {
        let flags = self.flags.iter().map(String::as_str);
        let mut up =
            self.spawn(&["up", "--no-open", "--port=0"].into_iter().chain(flags).collect::<Vec<_>>());
        let earlier = self.log.lock().len();
        self.readers.spawn(collect(up.stdout.take().unwrap(), self.log.clone()));
        self.readers.spawn(collect(up.stderr.take().unwrap(), self.log.clone()));
        let url = eventually("the server's address", async || {
            assert_eq!(up.try_wait().unwrap(), None, "the server did not start");
            Some(self.log.lock()[earlier..].split_once("Address")?.1.split_whitespace().next()?.to_owned())
        });
        self.address.send_replace(Some(url.await));
        self.up = Some(up);
    }

    /// Sends `up` a signal, and does not wait.
    pub fn signal(&self, signal: Signal) {
        process::signal(self.supervisor(), signal);
    }

    /// Waits until `up`, and every process that shares its output, has ended.
    pub async fn ended(&mut self) -> ExitStatus {
        self.address.send_replace(None);
        let status = within("the server to end", self.up.take().unwrap().wait()).await.unwrap();
        while within("the roles to end", self.readers.join_next()).await.is_some() {}
        status
    }

    pub async fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.ended().await.success());
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.start_again().await;
    }

    /// Kills `up` and its roles.
    pub async fn crash(&mut self) {
        let roles =
            [self.pid(Role::Engine).await, self.pid(Role::Gateway).await, self.pid(Role::Indexer).await];
        // Stopped first, so that it starts no successor and collects no role.
        self.signal(Signal::STOP);
        roles.into_iter().for_each(|pid| process::signal(pid, Signal::KILL));
        self.signal(Signal::KILL);
        self.ended().await;
    }

    /// Kills one role, and waits until its successor serves.
    pub async fn kill(&self, role: Role) {
        let pid = self.pid(role).await;
        process::signal(pid, Signal::KILL);
        process::ended(pid).await;
        until("a successor", async || self.api.try_get("/api/v1/sessions?page_size=1").await.is_some()).await;
    }

    pub async fn pid(&self, role: Role) -> Pid {
        let name = format!("{role:?}").to_lowercase();
        eventually(&name, async || process::child(self.supervisor(), &name)).await
    }

    fn supervisor(&self) -> Pid {
        process::parse(&self.up.as_ref().and_then(Child::id).expect("the server is stopped").to_string())
    }

    /// All that the server has printed, on either stream.
    pub fn log(&self) -> String {
        self.log.lock().clone()
    }

    pub async fn grpc(&self) -> Grpc {
        Grpc::connect(self, Some(&self.token())).await
    }

    /// Makes a named token, and returns its secret.
    pub async fn create_token(&self, name: &str, role: &str) -> String {
        self.myelin(&["token", "create", name, "--role", role]).await.expect_code(0).stdout.trim().to_owned()
    }

    /// A new session in the project, which asks before commands and edits.
    pub async fn session(&self) -> Session {
        let created = self.api.post("/api/v1/sessions", json!({"metadata": {"cwd": self.project}})).await;
        self.api.session(created["id"].text())
    }

    pub async fn yolo_session(&self) -> Session {
        let session = self.session().await;
        session.post("/profile", json!({"agent_config": {"permission_mode": "yolo"}})).await;
        session
    }
}

impl Drop for Server {
    /// Dropping `up` kills it, and the roles end with it.
    fn drop(&mut self) {
        let log = self.log();
        println!("--- the server's output\n{log}");
        assert!(std::thread::panicking() || !log.contains("panicked at"), "a role panicked");
    }
}

pub async fn collect(stream: impl AsyncRead + Unpin, log: Arc<Mutex<String>>) {
    let mut lines = BufReader::new(stream).lines();
    while let Some(line) = lines.next_line().await.unwrap() {
        log.lock().extend([&line, "\n"]);
    }
}
