//! Tools from Model Context Protocol servers, over stdio and streamable HTTP.

mod catalog;
mod config;
mod connection;
mod output;
mod server;
mod transport;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{CallToolResult, JsonObject};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::catalog::Tool;
pub(crate) use self::config::project_has_servers;
pub use self::config::{CONFIG_FILE, Config, Secrets, ServerConfig, Transport};
use self::config::{Entry, Loaded};
use self::connection::Phase;
use self::server::{Server, settled};
pub use self::server::{State, Status};
use crate::local::{CANCELLED, blocking};
use crate::text::one_line;
use crate::{Outcome, Workspace};

/// OpenAI refuses a request with more than 128 tools, and the built-in ones count.
const MOST_TOOLS: usize = 100;

#[derive(Debug, Default)]
pub struct Listing {
    /// Ordered by server, then by name.
    pub tools: Vec<Arc<Tool>>,
    /// Only those that the previous listing did not have.
    pub problems: Vec<String>,
}

/// One session's servers. Dropping it ends their processes and all that those started.
#[derive(Default)]
pub struct Servers(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    servers: BTreeMap<String, Server>,
    /// The latest listing, which is what the model knows.
    offered: HashMap<String, Arc<Tool>>,
    reported: HashSet<String>,
    tasks: TaskTracker,
    /// Counts calls of `close`, so that a refresh that one overtakes starts nothing.
    closings: u64,
}

impl Servers {
    /// Brings the connections in line with the files, a project's only if it is `trusted`.
    ///
    /// Safe to cancel: servers go on starting, and the next call picks them up.
    pub async fn refresh(&self, workspace: &Workspace, trusted: bool) -> Listing {
        self.refresh_with(workspace, trusted, &[]).await
    }

    /// As [`Self::refresh`], with the texts of more files. Their servers count as the user's own.
    pub async fn refresh_with(&self, workspace: &Workspace, trusted: bool, more: &[String]) -> Listing {
        let closings = self.0.lock().closings;
        let (reader, more) = (workspace.clone(), more.to_vec());
        let Loaded { entries, problems } =
            match blocking(move || Ok(Loaded::read(&reader, trusted, more))).await {
                Ok(loaded) => loaded,
                Err(problem) => return Listing { tools: Vec::new(), problems: vec![problem] },
            };
        let starting: Vec<_> = {
            let mut inner = self.0.lock();
            if inner.closings != closings {
                return Listing::default();
            }
            inner.reconcile(entries, workspace);
            let awaited = inner.servers.values().filter(|server| server.is_worth_waiting_for());
            awaited.map(|server| server.phase.clone()).collect()
        };
        for phase in starting {
            settled(phase).await;
        }
        self.0.lock().list(problems)
    }

    /// Calls a tool of the latest listing, reconnecting first if its server has died since.
    pub async fn call(
        &self,
        tool_name: &str,
        arguments_json: &str,
        workspace: &Workspace,
        cancel: CancellationToken,
    ) -> Outcome {
        let answer = cancel.run_until_cancelled(self.ask(tool_name, arguments_json)).await;
        match answer.unwrap_or_else(|| Err(CANCELLED.into())) {
            Ok(result) => output::render(result, workspace).await,
            Err(output) => Outcome::failure(output),
        }
    }

    async fn ask(&self, tool_name: &str, arguments_json: &str) -> Result<CallToolResult, String> {
        let arguments = match arguments_json.trim() {
            "" => JsonObject::new(),
            json => serde_json::from_str(json).map_err(|error| {
                format!("The arguments must be a JSON object: {}", one_line(&error.to_string()))
            })?,
        };
        let (tool, phase) = {
            let Inner { servers, offered, tasks, .. } = &mut *self.0.lock();
            let found = offered.get(tool_name).and_then(|tool| Some((tool, servers.get_mut(&tool.server)?)));
            let (tool, server) =
                found.ok_or_else(|| format!("There is no tool named {}.", one_line(tool_name)))?;
            server.revive(tasks);
            (tool.clone(), server.phase.clone())
        };
        let answer = match settled(phase).await {
            Some(Phase::Connected(connection, _)) => connection.call(&tool.original_name, arguments).await,
            Some(Phase::Failed { cause, .. } | Phase::Lost { cause }) => Err(cause),
            _ => Err("it was closed".into()),
        };
        answer.map_err(|cause| format!("The call to MCP server {:?} failed: {cause}", tool.server))
    }

    /// Whether any server is connected, or its process is starting or ending.
    pub fn has_connections(&self) -> bool {
        !self.0.lock().tasks.is_empty()
    }

    /// Ends every connection and waits until the processes are gone. A later refresh starts afresh.
    pub async fn close(&self) {
        let tasks = {
            let mut inner = self.0.lock();
            let fresh = Inner { closings: inner.closings + 1, ..Inner::default() };
            mem::replace(&mut *inner, fresh).tasks
        };
        tasks.close();
        tasks.wait().await;
    }

    /// The servers of the latest refresh, by name.
    pub fn statuses(&self) -> Vec<Status> {
        self.0.lock().servers.values().map(Server::status).collect()
    }

    /// The tools of the servers that are connected.
    pub fn tools(&self) -> Vec<Arc<Tool>> {
        let mut tools = Vec::new();
        for server in self.0.lock().servers.values() {
            if let Phase::Connected(_, catalog) = &*server.phase.borrow() {
                tools.extend(catalog.tools.values().cloned());
            }
        }
        tools
    }

    /// Starts the configured servers that have no connection yet, and does not wait for them. Unlike a
    /// refresh, it takes nothing from a turn that is running.
    pub async fn start(&self, workspace: &Workspace, trusted: bool) {
        self.with_entries(workspace, trusted, |Inner { servers, tasks, .. }, entries| {
            for (name, entry) in entries {
                let start = |name: &String| Server::start(name.clone(), entry, workspace.clone(), tasks);
                servers.entry(name).or_insert_with_key(start);
            }
        })
        .await;
    }

    /// Connects anew as the files now say, and waits for the result, which [`Self::statuses`] shows. False if
    /// they have no such server.
    pub async fn restart(&self, name: &str, workspace: &Workspace, trusted: bool) -> bool {
        let started = self.with_entries(workspace, trusted, |inner, mut entries| {
            let server =
                Server::start(name.to_owned(), entries.remove(name)?, workspace.clone(), &inner.tasks);
            let phase = server.phase.clone();
            inner.servers.insert(name.to_owned(), server);
            Some(phase)
        });
        let Some(phase) = started.await.flatten() else { return false };
        settled(phase).await;
        true
    }

    /// `None` if the servers are closed while the files are read.
    async fn with_entries<T>(
        &self,
        workspace: &Workspace,
        trusted: bool,
        act: impl FnOnce(&mut Inner, BTreeMap<String, Entry>) -> T,
    ) -> Option<T> {
        let (closings, reader) = (self.0.lock().closings, workspace.clone());
        let loaded = blocking(move || Ok(Loaded::read(&reader, trusted, Vec::new()))).await.ok()?;
        let mut inner = self.0.lock();
        (inner.closings == closings).then(|| act(&mut inner, loaded.entries))
    }
}

impl Inner {
    fn reconcile(&mut self, entries: BTreeMap<String, Entry>, workspace: &Workspace) {
        self.servers
            .retain(|name, server| entries.get(name).is_some_and(|entry| server.serves(entry, workspace)));
        for (name, entry) in entries {
            let start = |name: &String| Server::start(name.clone(), entry, workspace.clone(), &self.tasks);
            self.servers.entry(name).or_insert_with_key(start).revive(&self.tasks);
        }
    }

    fn list(&mut self, mut standing: Vec<String>) -> Listing {
        let mut listing = Listing::default();
        for server in self.servers.values_mut() {
            listing.problems.extend(server.take_failure());
            if let Phase::Connected(_, catalog) = &*server.phase.borrow() {
                listing.tools.extend(catalog.tools.values().cloned());
                standing.extend_from_slice(&catalog.problems);
            }
        }
        let mut names = HashSet::new();
        listing.tools.retain(|tool| names.insert(tool.name.clone()));
        if let Some(first_cut) = listing.tools.get(MOST_TOOLS) {
            standing.push(format!(
                "Only {MOST_TOOLS} MCP tools are offered, so {} and those after it are left out. \
                 Choose with enabledTools or disabledTools in mcp.json.",
                first_cut.name
            ));
            listing.tools.truncate(MOST_TOOLS);
        }
        self.offered = listing.tools.iter().map(|tool| (tool.name.clone(), tool.clone())).collect();
        listing.problems.extend(standing.iter().filter(|problem| !self.reported.contains(*problem)).cloned());
        self.reported = standing.into_iter().collect();
        listing
    }
}

/// Connects once, as if `config` were in the user's file and enabled, and gives the server's tools.
pub async fn probe(
    name: &str,
    config: ServerConfig,
    workspace: &Workspace,
) -> Result<Vec<Arc<Tool>>, String> {
    let entry = Entry { config: ServerConfig { enabled: None, ..config }, in_project: false };
    let tasks = TaskTracker::new();
    let server = Server::start(name.to_owned(), entry, workspace.clone(), &tasks);
    let tools = match settled(server.phase.clone()).await {
        Some(Phase::Connected(_, catalog)) => Ok(catalog.tools.values().cloned().collect()),
        _ => Err(server.status().error.unwrap_or_default()),
    };
    drop(server);
    tasks.close();
    tasks.wait().await;
    tools
}
