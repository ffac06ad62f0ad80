//! MCP against real processes and sockets.

mod config;
mod everything;
mod http;
mod stdio;

use myelin_tools::Outcome;
use myelin_tools::mcp::{Listing, Servers};
use serde_json::{Value, json};

use crate::scene::{Scene, put};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/mcp_server.sh");

/// A scene and one session's servers.
struct Session {
    scene: Scene,
    servers: Servers,
}

impl Session {
    fn new(servers: Value) -> Self {
        Self::within(Scene::new(), servers)
    }

    fn within(scene: Scene, servers: Value) -> Self {
        let session = Self { scene, servers: Servers::default() };
        session.configure(servers);
        session.offer(&["canned", "die", "echo", "hang", "setting"]);
        session
    }

    fn configure(&self, servers: Value) {
        put(&self.scene.home.join("mcp.json"), json!({ "mcpServers": servers }).to_string());
    }

    /// Sets the tools that the script lists.
    fn offer(&self, names: &[&str]) {
        let tools: Value = names.iter().map(|name| tool(name)).collect();
        self.scene.put("tools.json", tools.to_string());
    }

    async fn restart(&self, name: &str) -> bool {
        self.servers.restart(name, &self.scene.workspace, false).await
    }

    async fn refresh(&self) -> Listing {
        self.servers.refresh(&self.scene.workspace, false).await
    }

    async fn call(&self, tool: &str, arguments: Value) -> Outcome {
        self.servers.call(tool, &arguments.to_string(), &self.scene.workspace, Default::default()).await
    }

    /// The lines of a file that the script writes.
    fn lines(&self, name: &str) -> Vec<String> {
        std::fs::read_to_string(self.scene.path(name)).unwrap_or_default().lines().map(Into::into).collect()
    }

    fn has_heard(&self, text: &str) -> bool {
        self.lines("heard").iter().any(|line| line.contains(text))
    }

    /// How many of the processes whose ids are in `started` still exist.
    fn running(&self) -> usize {
        let pids = self.lines("started").into_iter().map(|pid| pid.parse().unwrap());
        let pids = pids.filter_map(rustix::process::Pid::from_raw);
        pids.filter(|pid| rustix::process::test_kill_process(*pid).is_ok()).count()
    }
}

fn script() -> Value {
    json!({ "command": "bash", "args": [SERVER] })
}

fn script_with(field: &str, value: Value) -> Value {
    let mut server = script();
    server[field] = value;
    server
}

fn tool(name: &str) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" } })
}

fn names(listing: &Listing) -> Vec<&str> {
    listing.tools.iter().map(|tool| tool.name.as_str()).collect()
}

#[track_caller]
fn assert_fails(outcome: Outcome, because: &str) {
    assert!(outcome.is_error && outcome.output.contains(because), "{outcome:?}");
}
