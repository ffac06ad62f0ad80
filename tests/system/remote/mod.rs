//! Remote Control: a real relay, and real servers that dial it.

mod latency;
mod refusals;
mod relay;
mod switch;
mod traffic;

use std::{fs, net::Ipv4Addr};

use reqwest::Method;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
};
use tokio_util::task::AbortOnDropHandle;

use crate::harness::{
    Api, Envelope, Json, Server, Site, eventually,
    process::{self, Pid},
    within,
};

const CREDENTIAL: &str = "relay-credential-7d41c2e0";
const SWITCH: &str = "/api/v1/remote-control";

struct Relay {
    url: String,
    flags: Vec<String>,
    running: Option<(Child, AbortOnDropHandle<()>)>,
    site: Site,
}

impl Relay {
    async fn start() -> Self {
        Self::with(&["--single-owner"]).await
    }

    /// On a loopback address of its own, where no other test can take its port while it restarts.
    async fn with(flags: &[&str]) -> Self {
        Self::on(Ipv4Addr::new(127, rand::random_range(1..255), rand::random(), 1), flags).await
    }

    async fn on(ip: Ipv4Addr, flags: &[&str]) -> Self {
        let site = Site::unconfigured().await.with_variable("MYELIN_RELAY_TOKEN", CREDENTIAL);
        let flags = flags.iter().map(|flag| (*flag).to_owned()).collect();
        let mut relay = Self { url: format!("http://{ip}:0"), flags, running: None, site };
        relay.start_again().await;
        relay
    }

    async fn start_again(&mut self) {
        let mut arguments = vec!["relay", "--listen", self.url.split_once("://").unwrap().1];
        arguments.extend(self.flags.iter().map(String::as_str));
        let mut child = self.site.spawn(&arguments);
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        self.url = loop {
            let line = within("the relay to listen", lines.next_line()).await.unwrap().expect("it ended");
            match line.split_once("listening on ") {
                Some((_, url)) => break url.to_owned(),
                None => println!("relay: {line}"),
            }
        };
        let echo = tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                println!("relay: {line}");
            }
        });
        self.running = Some((child, AbortOnDropHandle::new(echo)));
    }

    async fn kill(&mut self) {
        self.running.take().unwrap().0.kill().await.unwrap();
    }

    fn pid(&self) -> Pid {
        process::parse(&self.running.as_ref().unwrap().0.id().unwrap().to_string())
    }

    /// A machine that is set up for this relay.
    async fn machine(&self) -> Site {
        Site::new()
            .await
            .with_variable("MYELIN_RELAY", &self.url)
            .with_variable("MYELIN_RELAY_TOKEN", CREDENTIAL)
    }

    /// A server with Remote Control on, and a client that has opened its link.
    async fn device(&self, flags: &[&str]) -> (Server, Api) {
        let server = Server::on(self.machine().await, &[&["--rc"], flags].concat()).await;
        let remote = open(&server, &link(&server).await);
        (server, remote)
    }
}

/// Waits until the tunnel is up.
async fn link(server: &Server) -> String {
    let status = async || server.api.try_get(SWITCH).await.filter(|status| status["state"] == "on");
    eventually("Remote Control to be on", status).await["url"].text().to_owned()
}

fn open(server: &Server, link: &str) -> Api {
    let (address, token) = link.split_once("/#token=").unwrap();
    server.api.at(address).with_token(Some(token))
}

async fn set(api: &Api, enabled: bool) -> Envelope {
    api.attempt(SWITCH, json!({"enabled": enabled})).await
}

async fn get(api: &Api, path: &str) -> Envelope {
    Envelope::of(api.request(Method::GET, path).await).await
}

async fn until_status(api: &Api, status: u16) -> Envelope {
    let answer = async || Some(get(api, "/api/v1/meta").await).filter(|answer| answer.status == status);
    eventually(&format!("HTTP {status}"), answer).await
}

fn off() -> Value {
    json!({"enabled": false, "state": "off"})
}

/// Puts a file outside the home and the project, and returns its path.
fn file(site: &Site, name: &str, text: &str) -> String {
    fs::write(site.elsewhere(name), text).unwrap();
    site.elsewhere(name).display().to_string()
}
