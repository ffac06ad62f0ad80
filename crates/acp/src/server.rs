//! The editor's requests: those about no open session are answered here, and the rest are passed on.

use std::collections::HashMap;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use agent_client_protocol::Error;
use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{self as acp, ClientRequest};
use myelin_client::{LocalEngine, sessions};
use myelin_proto::workspace_service_client::WorkspaceServiceClient;
use myelin_proto::{CreateSessionRequest, ListSessionsRequest, ListWorkspacesRequest, Session};
use myelin_service::{Home, VERSION, shutdown};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::session::{self, Command, Opening, Start};
use crate::{Editor, Responder, answer, choices, content, from_engine, invalid};

const MAILBOX: usize = 64;
/// How long a process that is leaving waits for the engine to take note.
const TIDY_LIMIT: Duration = Duration::from_secs(5);

pub(crate) enum Message {
    Request(Box<ClientRequest>, Box<Responder>),
    Cancel(acp::SessionId),
}

pub(crate) struct Server {
    home: Home,
    /// Dropping a mailbox closes its session.
    open: HashMap<acp::SessionId, mpsc::Sender<Command>>,
    tasks: JoinSet<()>,
}

impl Server {
    pub(crate) fn new(home: Home) -> Self {
        Self { home, open: HashMap::new(), tasks: JoinSet::new() }
    }

    pub(crate) async fn run(&mut self, editor: Editor, mut inbox: mpsc::Receiver<Message>) {
        let mut signal = pin!(shutdown::signal());
        loop {
            tokio::select! {
                biased;
                () = &mut signal => break,
                Some(message) = inbox.recv() => match message {
                    Message::Request(request, responder) => self.take(&editor, *request, *responder).await,
                    Message::Cancel(id) => self.pass_on(&id, Command::Cancel).await,
                },
                Some(_) = self.tasks.join_next() => self.open.retain(|_, mailbox| !mailbox.is_closed()),
                () = editor.incoming_closed() => break,
            }
        }
        self.close_all().await;
    }

    pub(crate) async fn close_all(&mut self) {
        self.open.clear();
        let _ = timeout(TIDY_LIMIT, std::mem::take(&mut self.tasks).join_all()).await;
    }

    async fn take(&mut self, editor: &Editor, request: ClientRequest, responder: Responder) {
        let opening = match request {
            ClientRequest::InitializeRequest(_) => return answer(responder, Ok(json!(introduction()))),
            ClientRequest::AuthenticateRequest(_) => {
                return answer(
                    responder,
                    Err(invalid("Myelin has no login; its models are set in config.toml")),
                );
            }
            ClientRequest::ListSessionsRequest(list) => return answer(responder, self.list(list).await),
            ClientRequest::PromptRequest(prompt) => {
                return self.pass_on(&prompt.session_id, Command::Prompt(prompt.prompt, responder)).await;
            }
            ClientRequest::SetSessionModeRequest(set) => {
                let command = Command::Choose(choices::MODE.into(), set.mode_id.to_string(), responder);
                return self.pass_on(&set.session_id, command).await;
            }
            ClientRequest::SetSessionConfigOptionRequest(set) => {
                let value = set.value.as_value_id().map(ToString::to_string).unwrap_or_default();
                let command = Command::Choose(set.config_id.to_string(), value, responder);
                return self.pass_on(&set.session_id, command).await;
            }
            ClientRequest::CloseSessionRequest(close) => {
                self.pass_on(&close.session_id, Command::Close(responder)).await;
                return drop(self.open.remove(&close.session_id));
            }
            ClientRequest::NewSessionRequest(new) => {
                self.prepare(None, &new.cwd, new.mcp_servers, Start::New).await
            }
            ClientRequest::LoadSessionRequest(load) => {
                self.prepare(Some(load.session_id), &load.cwd, load.mcp_servers, Start::Load).await
            }
            ClientRequest::ResumeSessionRequest(resume) => {
                self.prepare(Some(resume.session_id), &resume.cwd, resume.mcp_servers, Start::Resume).await
            }
            _ => Err(Error::method_not_found()),
        };
        match opening {
            Err(error) => answer(responder, Err(error)),
            Ok(opening) => {
                let id = acp::SessionId::from(opening.session.id.clone());
                if self.open.get(&id).is_some_and(|mailbox| !mailbox.is_closed()) {
                    return self.pass_on(&id, Command::Reopen(Box::new(opening), responder)).await;
                }
                let (mailbox, commands) = mpsc::channel(MAILBOX);
                self.open.insert(id, mailbox);
                self.tasks.spawn(session::run(editor.clone(), opening, responder, commands));
            }
        }
    }

    async fn pass_on(&self, id: &acp::SessionId, command: Command) {
        let undelivered = match self.open.get(id) {
            Some(mailbox) => mailbox.send(command).await.err().map(|error| error.0),
            None => Some(command),
        };
        if let Some(responder) = undelivered.and_then(Command::into_responder) {
            answer(responder, Err(invalid(format!("the session {id} is not open; load or resume it"))));
        }
    }

    /// Finds the session, or with no id makes one.
    async fn prepare(
        &self,
        id: Option<acp::SessionId>,
        cwd: &Path,
        servers: Vec<acp::McpServer>,
        start: Start,
    ) -> Result<Opening, Error> {
        let (root, mcp_config) = (root_of(cwd).await?, content::mcp_config(servers)?);
        let mut engine = LocalEngine::attach(&self.home).await.map_err(from_engine)?;
        let session = match id {
            Some(id) => engine.session(&id.0).await.map_err(from_engine)?,
            None => {
                let request = &CreateSessionRequest { cwd: Some(root.clone()), ..Default::default() };
                let create = |link| async { sessions(link).create_session(request.clone()).await };
                engine.call(create).await.map_err(from_engine)?.session.unwrap_or_default()
            }
        };
        if session.cwd != root {
            return Err(invalid(format!("cwd: the session works in {}, not in {root}", session.cwd)));
        }
        Ok(Opening { engine, session, mcp_config, start })
    }

    async fn list(&self, list: acp::ListSessionsRequest) -> Result<Value, Error> {
        let mut engine = LocalEngine::attach(&self.home).await.map_err(from_engine)?;
        let mut request = ListSessionsRequest {
            before_id: list.cursor,
            archived: Some(false),
            has_prompt: Some(true),
            ..ListSessionsRequest::default()
        };
        if let Some(cwd) = list.cwd {
            let root = root_of(&cwd).await?;
            let all = |link| async {
                WorkspaceServiceClient::new(link).list_workspaces(ListWorkspacesRequest::default()).await
            };
            let workspaces = engine.call(all).await.map_err(from_engine)?.workspaces;
            let Some(workspace) = workspaces.into_iter().find(|workspace| workspace.root == root) else {
                return Ok(json!(acp::ListSessionsResponse::new(Vec::new())));
            };
            request.workspace_id = Some(workspace.id);
        }
        let page = engine.call(|link| async { sessions(link).list_sessions(request.clone()).await });
        let page = page.await.map_err(from_engine)?;
        let cursor = page.sessions.last().filter(|_| page.has_more).map(|last| last.id.clone());
        let entries = page.sessions.into_iter().map(entry).collect();
        Ok(json!(acp::ListSessionsResponse::new(entries).next_cursor(cursor)))
    }
}

/// A folder as the engine spells it. One that does not exist is left for the engine to refuse.
async fn root_of(cwd: &Path) -> Result<String, Error> {
    if !cwd.is_absolute() {
        return Err(invalid("cwd: must be an absolute path"));
    }
    Ok(tokio::fs::canonicalize(cwd).await.as_deref().unwrap_or(cwd).to_string_lossy().into_owned())
}

fn entry(session: Session) -> acp::SessionInfo {
    let updated_at = jiff::Timestamp::from_millisecond(session.updated_at_ms).ok().map(|at| at.to_string());
    acp::SessionInfo::new(session.id, session.cwd).title(session.title).updated_at(updated_at)
}

fn introduction() -> acp::InitializeResponse {
    let sessions = acp::SessionCapabilities::new()
        .list(acp::SessionListCapabilities::new())
        .resume(acp::SessionResumeCapabilities::new())
        .close(acp::SessionCloseCapabilities::new());
    let capabilities = acp::AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(acp::McpCapabilities::new().http(true))
        .session_capabilities(sessions);
    acp::InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(acp::Implementation::new("myelin", VERSION).title("Myelin"))
}
