//! The gateway behind nginx. These need it on the path, so they run only with `--ignored`.

use std::{fs, net::TcpListener, time::Duration};

use futures_util::StreamExt;
use reqwest::{Client, Method, redirect::Policy};
use serde_json::json;
use tokio::{
    net::TcpStream,
    process::{Child, Command},
};

use super::pages::{SCRIPT, fetch, web_assets};
use crate::harness::{
    Api, Envelope, Json, Reply, Server, Site, Socket, V1, V3, assert_contains, until, within,
};

const IDLE_LIMIT_SECONDS: u64 = 30;

/// A server under `/agent/`, and a client that reaches it through nginx.
struct Proxied {
    api: Api,
    _nginx: Child,
    server: Server,
}

impl Proxied {
    async fn start(strips_prefix: bool) -> Self {
        let site = Site::new().await;
        let flags = ["--base-path=/agent", "--debug-endpoints", &web_assets(&site)];
        let server = Server::on(site, &flags).await;
        let upstream = server.api.url().await.replace("/agent", if strips_prefix { "/" } else { "" });
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let folder = server.elsewhere("nginx");
        let config = format!(
            r#"daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                access_log off;
                client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
                uwsgi_temp_path tmp; scgi_temp_path tmp;
                server {{
                    listen {address};
                    location /agent/ {{
                        proxy_pass {upstream};
                        proxy_http_version 1.1;
                        proxy_set_header Host $http_host;
                        proxy_set_header Upgrade $http_upgrade;
                        proxy_set_header Connection $http_connection;
                        proxy_read_timeout {IDLE_LIMIT_SECONDS}s;
                    }}
                }}
            }}"#
        );
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("nginx.conf"), config).unwrap();
        let mut nginx = Command::new("nginx");
        nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder).kill_on_drop(true);
        let nginx = nginx.spawn().expect("nginx must be on the path");
        until("nginx to listen", async || TcpStream::connect(address).await.is_ok()).await;
        Self { api: server.api.at(&format!("http://{address}/agent")), _nginx: nginx, server }
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn everything_works_under_a_prefix_that_is_kept_or_stripped() {
    for strips_prefix in [false, true] {
        let Proxied { api, server, .. } = &Proxied::start(strips_prefix).await;
        server.model.script("hello", [Reply::saying("Hi.")]);
        let session = api.session(&server.session().await.id);
        let (mut v1, v3) = (Socket::open(api, V1).await, Socket::open(api, V3).await);
        let debug = Socket::open(api, "/api/v1/debug/ws").await;
        v1.request("subscribe", json!({"session_ids": [session.id]})).await.unwrap();
        v3.first("hello").await;
        session.prompt("hello").await;
        assert_eq!(session.post(":wait", json!({})).await["session"]["last_turn_reason"], "completed");
        v1.first("turn.ended").await;
        v3.first("session").await;
        debug.first("turn_ended").await;

        for path in ["", "/", "/sessions/one"] {
            assert_contains(
                &fetch(api, path, &[]).await.text().await.unwrap(),
                &format!("\"/agent{SCRIPT}\""),
            );
        }
        assert_eq!(fetch(api, SCRIPT, &[]).await.headers()["content-type"], "text/javascript");
        // nginx answers the bare prefix itself. Other proxies pass it on.
        let direct = Client::builder().no_proxy().redirect(Policy::none()).build().unwrap();
        let redirect = direct.get(server.api.url().await + "?a=1").send().await.unwrap();
        assert_eq!(redirect.headers()["location"], "/agent/?a=1");

        let document = async |path| Envelope::of(api.request(Method::GET, path).await).await.body;
        assert_eq!(document("/openapi.json").await["servers"].column("url"), ["/agent"]);
        assert_eq!(document("/asyncapi.json").await["channels"]["v3"]["address"], "/agent/api/v3/ws");
    }
}

#[tokio::test]
#[ignore = "needs nginx, and takes a minute"]
async fn heartbeats_outlast_an_idle_limit_and_find_a_dead_peer() {
    let Proxied { api, server, .. } = &Proxied::start(false).await;
    let silence = Duration::from_secs(2 * IDLE_LIMIT_SECONDS);
    server.model.script("think", [Reply::saying("Well.").pause(silence).say(" Yes.")]);
    let session = server.session().await;
    let (mut v1, v3) = (Socket::open(api, V1).await, Socket::open(api, V3).await);
    v1.request("subscribe", json!({"session_ids": [session.id]})).await.unwrap();
    let (mut mute, _deaf) =
        (Socket::upgrade(api, V1).await.unwrap(), Socket::upgrade(api, V3).await.unwrap());
    session.prompt("think").await;

    let mut heard = String::new();
    while let Some(Ok(message)) = within("the mute peer to be dropped", mute.next()).await {
        heard += message.to_text().unwrap();
    }
    // A text frame, unlike a WebSocket ping, reaches a page's code.
    assert_contains(&heard, r#""type":"ping""#);
    assert_contains(&heard, "no answer to the heartbeat");

    assert_eq!(v1.first("turn.ended").await["payload"]["reason"], "completed");
    assert!(v1.is_open() && v3.is_open());
    assert_eq!(api.get("/api/v1/connections").await["connections"].list().len(), 2);
}
