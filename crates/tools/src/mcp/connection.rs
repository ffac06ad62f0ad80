//! One connection to one server, from its start to its end.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, ErrorCode, Implementation,
    JsonObject, ListToolsRequest, PaginatedRequestParams, ProtocolVersion,
};
use rmcp::service::{ClientInitializeError, NotificationContext, RunningService};
use rmcp::transport::DynamicTransportError;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError, ServiceExt};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Transport;
use super::catalog::Catalog;
use super::config::Entry;
use super::transport::{self, Child, Redactor};
use crate::Workspace;

const MOST_PAGES: usize = 100;
const CLOSING_TIME: Duration = Duration::from_secs(1);
/// Keeps a server that announces changes without end from being asked without end.
const RELISTING_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) enum Phase {
    Disabled,
    Connecting,
    Connected(Arc<Connection>, Arc<Catalog>),
    /// It never got as far as listing its tools.
    Failed {
        cause: String,
        at: Instant,
    },
    /// It worked, and then stopped.
    Lost {
        cause: String,
    },
}

pub(super) struct Connection {
    peer: Peer<RoleClient>,
    redactor: Arc<Redactor>,
    call_timeout: Duration,
    /// Cancelled once the connection is of no more use.
    broken: CancellationToken,
}

impl Connection {
    pub(super) fn is_broken(&self) -> bool {
        self.broken.is_cancelled() || self.peer.is_transport_closed()
    }

    /// The tools stay JSON here, because rmcp's own listing fails as a whole on a single malformed one.
    async fn list(&self) -> Result<Vec<Value>, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            tools: Vec<Value>,
            next_cursor: Option<String>,
        }

        let (mut tools, mut cursor) = (Vec::new(), None);
        for _ in 0..MOST_PAGES {
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let result = match self.peer.send_request(request.into()).await {
                Ok(result) => result,
                // A server may have only resources or prompts.
                Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                    return Ok(tools);
                }
                Err(error) => return Err(describe(&error, &self.redactor)),
            };
            let page: Page =
                serde_json::to_value(result).and_then(serde_json::from_value).map_err(|error| {
                    format!("its list of tools is malformed: {}", self.redactor.describe(&error))
                })?;
            tools.extend(page.tools);
            cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
            if cursor.is_none() {
                return Ok(tools);
            }
        }
        Err(format!("its list of tools has more than {MOST_PAGES} pages"))
    }

    /// Dropping the future tells the server to stop.
    pub(super) async fn call(&self, tool: &str, arguments: JsonObject) -> Result<CallToolResult, String> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let answer = timeout(self.call_timeout, self.peer.call_tool(request)).await;
        answer.map_err(|_| no_answer(self.call_timeout))?.map_err(|error| {
            // Some servers answer 400 and not 404 to a session that they forgot, so the next call starts afresh.
            if matches!(error, ServiceError::TransportSend(_) | ServiceError::TransportClosed) {
                self.broken.cancel();
            }
            describe(&error, &self.redactor)
        })
    }
}

fn no_answer(limit: Duration) -> String {
    format!("it did not answer within {} s", limit.as_secs_f64())
}

fn describe(error: &ServiceError, redactor: &Redactor) -> String {
    match error {
        ServiceError::TransportSend(DynamicTransportError { error, .. }) => redactor.describe(error.as_ref()),
        ServiceError::TransportClosed => "it closed the connection".into(),
        error => redactor.describe(error),
    }
}

struct Client {
    tools_changed: Arc<Notify>,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let identity = Implementation::new("myelin", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), identity)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }
}

/// The task that owns a connection and its process, and publishes their [`Phase`].
pub(super) struct Keeper {
    name: String,
    entry: Entry,
    workspace: Workspace,
    phase: watch::Sender<Phase>,
    redactor: Arc<Redactor>,
    tools_changed: Arc<Notify>,
    child: Option<Child>,
    service: Option<RunningService<RoleClient, Client>>,
}

impl Keeper {
    pub(super) fn new(name: String, entry: Entry, workspace: Workspace, phase: watch::Sender<Phase>) -> Self {
        let redactor = Arc::new(Redactor::new(&entry, &workspace));
        Self {
            name,
            entry,
            workspace,
            phase,
            redactor,
            tools_changed: Arc::default(),
            child: None,
            service: None,
        }
    }

    /// Resolves once the connection has ended, by itself or on `stop`, and no process is left.
    pub(super) async fn run(mut self, stop: CancellationToken) {
        if let Some(last) = stop.run_until_cancelled(self.live()).await {
            self.phase.send_replace(last);
        }
        if let Some(mut service) = self.service {
            let _ = service.close_with_timeout(CLOSING_TIME).await;
        }
        if let Some(child) = self.child {
            child.end().await;
        }
    }

    async fn live(&mut self) -> Phase {
        let limit = self.entry.config.startup_timeout();
        match timeout(limit, self.connect()).await.unwrap_or_else(|_| Err(no_answer(limit))) {
            Ok((connection, catalog)) => {
                self.phase.send_replace(Phase::Connected(connection.clone(), catalog));
                self.serve(&connection).await;
                Phase::Lost { cause: self.diagnose("the connection broke".into()).await }
            }
            Err(symptom) => Phase::Failed { cause: self.diagnose(symptom).await, at: Instant::now() },
        }
    }

    async fn connect(&mut self) -> Result<(Arc<Connection>, Arc<Catalog>), String> {
        self.entry.config.check()?;
        let client = Client { tools_changed: self.tools_changed.clone() };
        let service = if self.entry.config.transport() == Transport::Stdio {
            let (child, pipes) = Child::start(&self.entry, &self.workspace).await?;
            self.child = Some(child);
            client.serve(pipes).await
        } else {
            client.serve(transport::http(&self.entry, &self.workspace).await?).await
        };
        let service = service.map_err(|error| match error {
            ClientInitializeError::TransportError { error, .. } => {
                self.redactor.describe(error.error.as_ref())
            }
            error => self.redactor.describe(&error),
        })?;
        let connection = Arc::new(Connection {
            peer: self.service.insert(service).peer().clone(),
            redactor: self.redactor.clone(),
            call_timeout: self.entry.config.call_timeout(),
            broken: CancellationToken::new(),
        });
        let catalog = Catalog::new(&self.name, &self.entry.config, connection.list().await?);
        Ok((connection, Arc::new(catalog)))
    }

    /// Keeps the list of tools current until the connection breaks.
    async fn serve(&mut self, connection: &Arc<Connection>) {
        let exited = async {
            match &mut self.child {
                Some(child) => child.exited().await,
                None => std::future::pending().await,
            }
        };
        let follow_changes = async {
            loop {
                self.tools_changed.notified().await;
                if let Ok(Ok(listed)) = timeout(self.entry.config.startup_timeout(), connection.list()).await
                {
                    let catalog = Arc::new(Catalog::new(&self.name, &self.entry.config, listed));
                    self.phase.send_replace(Phase::Connected(connection.clone(), catalog));
                }
                sleep(RELISTING_PAUSE).await;
            }
        };
        tokio::select! {
            () = exited => connection.broken.cancel(),
            () = connection.broken.cancelled() => {}
            () = follow_changes => {}
        }
    }

    async fn diagnose(&mut self, symptom: String) -> String {
        match &mut self.child {
            Some(child) => child.diagnose(symptom, &self.redactor).await,
            None => symptom,
        }
    }
}
