//! One open session: its task watches the engine, and carries out the editor's commands in order.

mod commands;
mod effects;

use std::collections::HashMap;

use agent_client_protocol::v1::schema::{self as acp, SessionUpdate};
use myelin_client::{LocalEngine, is_passing, sessions};
use myelin_proto::get_timeline_request::Cursor;
use myelin_proto::workspace_service_client::WorkspaceServiceClient;
use myelin_proto::{
    ApiError, GetTimelineRequest, ListSkillsRequest, MAIN_AGENT, MAX_PAGE_TURNS, Session, Skill,
    WatchSessionRequest, WatchSessionResponse, watch_session_response,
};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tonic::Streaming;

pub(crate) use self::commands::Command;
use self::commands::Waiting;
use crate::choices::Choices;
use crate::permissions::Reply;
use crate::view::View;
use crate::{Editor, Responder, answer, content, from_engine};

type Watch = Streaming<WatchSessionResponse>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Start {
    New,
    /// The history is shown first.
    Load,
    Resume,
}

pub(crate) struct Opening {
    pub(crate) engine: LocalEngine,
    pub(crate) session: Session,
    pub(crate) mcp_config: Option<String>,
    pub(crate) start: Start,
}

struct Open {
    editor: Editor,
    engine: LocalEngine,
    id: String,
    cwd: std::path::PathBuf,
    mcp_config: Option<String>,
    skills: Vec<Skill>,
    view: View,
    choices: Choices,
    /// The editor's prompts that have no answer yet, oldest first.
    waiting: Vec<Waiting>,
    /// The permission requests that the editor has been sent, by interaction, and their replies.
    asked: HashMap<String, AbortHandle>,
    replies: JoinSet<(String, Reply)>,
}

/// Answers `opened`, and serves until the session is closed or lost.
pub(crate) async fn run(
    editor: Editor,
    opening: Opening,
    opened: Responder,
    mut mailbox: mpsc::Receiver<Command>,
) {
    let Opening { engine, session, mcp_config, start } = opening;
    let settings = session.settings.unwrap_or_default();
    let next_turn = if start == Start::Load { 0 } else { session.turn_count };
    let mut open = Open {
        choices: Choices::new(&engine.server, &settings),
        view: View::new(session.cwd.clone().into(), settings, next_turn),
        editor,
        engine,
        id: session.id,
        cwd: session.cwd.into(),
        mcp_config,
        skills: Vec::new(),
        waiting: Vec::new(),
        asked: HashMap::new(),
        replies: JoinSet::new(),
    };
    if let Err(error) = open.prepare(session.workspace_id, session.turn_count).await {
        return answer(opened, Err(from_engine(error)));
    }
    open.greet(start, opened);

    if let Err(error) = open.serve(&mut mailbox).await {
        let error = from_engine(error);
        open.waiting.drain(..).for_each(|prompt| answer(prompt.responder, Err(error.clone())));
    }
}

impl Open {
    fn send(&self, update: SessionUpdate) {
        // This fails only once the editor has gone, and the mailbox then closes.
        let _ = self.editor.send_notification(acp::SessionNotification::new(self.id.clone(), update));
    }

    fn greet(&self, start: Start, opened: Responder) {
        let (modes, options) = (self.choices.modes(), self.choices.options());
        let response = match start {
            Start::New => {
                json!(acp::NewSessionResponse::new(self.id.clone()).modes(modes).config_options(options))
            }
            Start::Load => json!(acp::LoadSessionResponse::new().modes(modes).config_options(options)),
            Start::Resume => json!(acp::ResumeSessionResponse::new().modes(modes).config_options(options)),
        };
        answer(opened, Ok(response));
        let commands = acp::AvailableCommandsUpdate::new(content::commands(&self.skills));
        self.send(SessionUpdate::AvailableCommandsUpdate(commands));
    }

    /// The editor's prompts go on. A load shows everything afresh, pending requests included.
    async fn reopen(
        &mut self,
        opening: Opening,
        opened: Responder,
        stream: &mut Watch,
    ) -> anyhow::Result<()> {
        let Opening { session, mcp_config, start, .. } = opening;
        self.mcp_config = mcp_config;
        if start != Start::Load {
            self.greet(start, opened);
            return Ok(());
        }
        self.view.rewind();
        self.asked.drain().for_each(|(_, request)| request.abort());
        match self.prepare(session.workspace_id, session.turn_count).await {
            Ok(()) => self.greet(start, opened),
            Err(error) => answer(opened, Err(from_engine(error))),
        }
        *stream = self.watch().await?;
        Ok(())
    }

    /// Finds the skills, and shows the turns that the editor lacks.
    async fn prepare(&mut self, workspace_id: String, turn_count: u32) -> anyhow::Result<()> {
        let request = &ListSkillsRequest { workspace_id, client: Some(self.client()) };
        let list = |link| async { WorkspaceServiceClient::new(link).list_skills(request.clone()).await };
        self.skills = self.engine.call(list).await?.skills;
        self.skills.retain(|skill| skill.for_users);

        while self.view.next_turn() < turn_count {
            let from_turn = self.view.next_turn();
            let request = &GetTimelineRequest {
                session_id: self.id.clone(),
                page_size: MAX_PAGE_TURNS,
                cursor: Some(Cursor::FromTurn(from_turn)),
                ..GetTimelineRequest::default()
            };
            let page =
                self.engine.call(|link| async { sessions(link).get_timeline(request.clone()).await }).await?;
            for turn in
                page.state.iter().filter_map(|state| state.agent(MAIN_AGENT)).flat_map(|main| &main.turns)
            {
                self.view.show_turn(MAIN_AGENT, turn);
            }
            self.carry_out_effects(true).await;
            if !page.has_more || self.view.next_turn() == from_turn {
                break;
            }
        }
        Ok(())
    }

    async fn serve(&mut self, mailbox: &mut mpsc::Receiver<Command>) -> anyhow::Result<()> {
        let mut stream = self.watch().await?;
        loop {
            tokio::select! {
                // A cancel must not wait behind a fast stream.
                biased;
                command = mailbox.recv() => match command {
                    Some(command) => self.obey(command, &mut stream).await?,
                    None => return self.cancel().await.map(|()| self.release_prompts()),
                },
                Some(replied) = self.replies.join_next() => if let Ok((id, reply)) = replied {
                    self.settle(id, reply).await?;
                },
                message = stream.message() => match message {
                    Ok(Some(message)) => self.take(message).await,
                    Err(status) if !is_passing(&status) => return Err(ApiError::from(status).into()),
                    Ok(None) | Err(_) => {
                        self.engine.reattach().await?;
                        stream = self.watch().await?;
                    }
                },
            }
        }
    }

    /// Takes the snapshot at once, so that it never predates a command.
    async fn watch(&mut self) -> anyhow::Result<Watch> {
        let has_prompts = !self.waiting.is_empty();
        let request = &WatchSessionRequest {
            session_id: self.id.clone(),
            from_turn: self.view.turns_needed(),
            recent_of: has_prompts.then(|| MAIN_AGENT.to_owned()).into_iter().collect(),
            ..WatchSessionRequest::default()
        };
        let watch = |link| async {
            let mut stream =
                sessions(link).watch_session(tokio_stream::once(request.clone())).await?.into_inner();
            Ok(tonic::Response::new((stream.message().await?, stream)))
        };
        let (snapshot, stream) = self.engine.call(watch).await?;
        if has_prompts {
            let client = self.client();
            self.engine.attach_client(&self.id, client).await?;
        }
        self.take(snapshot.unwrap_or_default()).await;
        Ok(stream)
    }

    async fn take(&mut self, message: WatchSessionResponse) {
        match message.kind {
            Some(watch_session_response::Kind::Snapshot(snapshot)) => {
                let state = snapshot.state.unwrap_or_default();
                let is_pending = |id: &String| state.pending_interactions().any(|open| open.id == *id);
                self.asked.extract_if(|id, _| !is_pending(id)).for_each(|(_, request)| request.abort());
                self.view.catch_up(&state);
            }
            Some(watch_session_response::Kind::Updates(batch)) => {
                batch.updates.into_iter().for_each(|update| self.view.apply(update));
            }
            None => {}
        }
        self.carry_out_effects(false).await;
    }
}
