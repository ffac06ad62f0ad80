//! Reads of one session: the actor gives what is open at one position, and the store adds what had settled.

use std::{collections::HashMap, ops::Range};

use myelin_proto::{
    AgentTimeline, ApiError, ErrorReason, GetPromptResponse, GetTimelineRequest, GetTimelineResponse, Item,
    ListBatchesResponse, MAIN_AGENT, MAX_PAGE_TURNS, SessionState, Task, Turn, get_timeline_request::Cursor,
    item,
};
use myelin_store::{Direction, ItemSelection};

use super::{Handle, restore};
use crate::{limits, storage_failed};

/// How many turns back a read with `include_recent` goes.
const RECENT_TURNS: u32 = 100;
/// How much a read shows of what removed turns left, so that clearing a long session makes it no dearer to open.
const OUTLASTING_BYTES: usize = 128 << 10;

/// The turns that a request asks for, of an agent that has `count`.
fn page_of(request: &GetTimelineRequest, count: u32) -> (Range<u32>, Direction) {
    let size = request.page_size;
    match request.cursor {
        // Markers from before the first turn are stored with it.
        None if size > 0 && count == 0 => (0..1, Direction::NewestFirst),
        None => (count.saturating_sub(size)..count, Direction::NewestFirst),
        Some(Cursor::BeforeTurn(turn)) if turn < count => {
            (turn.saturating_sub(size)..turn, Direction::NewestFirst)
        }
        Some(Cursor::FromTurn(turn)) if turn < count => {
            (turn..count.min(turn + size), Direction::OldestFirst)
        }
        Some(_) => (0..0, Direction::NewestFirst),
    }
}

/// A copy of the state in which only the wanted agent has its running turn, which may be large.
fn copy_with_turn_of(state: &SessionState, wanted: Option<&str>, only: Option<&str>) -> SessionState {
    let agents =
        state.agents.iter().filter(|agent| only.is_none_or(|only| only == agent.id())).map(|agent| {
            let AgentTimeline { batch, turn_count, queue_held, .. } = *agent;
            AgentTimeline {
                agent: agent.agent.clone(),
                turns: if wanted == Some(agent.id()) { agent.turns.clone() } else { Vec::new() },
                prompts: agent.prompts.clone(),
                interactions: agent.interactions.clone(),
                tasks: agent.tasks.clone(),
                todos: agent.todos.clone(),
                compaction: agent.compaction.clone(),
                summary: agent.summary.clone(),
                plan_turns: agent.plan_turns.clone(),
                batch,
                turn_count,
                queue_held,
                ..AgentTimeline::default()
            }
        });
    SessionState {
        session: state.session.clone(),
        agents: agents.collect(),
        position: state.position,
        grants: state.grants.clone(),
    }
}

impl Handle {
    pub(crate) async fn timeline(
        &self,
        request: GetTimelineRequest,
    ) -> Result<GetTimelineResponse, ApiError> {
        if request.page_size > MAX_PAGE_TURNS {
            return Err(ApiError::invalid("page_size", format!("must be at most {MAX_PAGE_TURNS}")));
        }
        let agent_id = request.agent_id.as_deref().unwrap_or(MAIN_AGENT);
        let with_turn = (request.page_size > 0).then(|| agent_id.to_owned());
        let only = request.only_agent.then(|| agent_id.to_owned());
        let known_revision = request.known_revision.clone();
        let open = self.visit(move |actor| {
            let (revision, state) = (actor.revision(), actor.core.timeline().state());
            let copy = || copy_with_turn_of(state, with_turn.as_deref(), only.as_deref());
            ((revision != known_revision).then(copy), revision)
        });
        let (state, revision) = open.await?;
        let Some(mut state) = state else {
            return Ok(GetTimelineResponse { revision, ..GetTimelineResponse::default() });
        };

        let (position, mut has_more) = (state.position, false);
        if let Some(agent) = state.agents.iter_mut().find(|agent| agent.id() == agent_id) {
            let (wanted, direction) = page_of(&request, agent.turn_count);
            let page = self.add_turns(agent, position, wanted, direction).await?;
            agent.turns.retain(|turn| page.contains(&turn.number));
            has_more = if direction == Direction::NewestFirst {
                page.start > 0
            } else {
                page.end < agent.turn_count
            };
            if request.include_recent {
                self.add_recent(agent, position).await?;
            } else if request.page_size > 0 && page.end == agent.turn_count.max(1) {
                self.add_outlasting(agent, position, page.end).await?;
            }
        }
        Ok(GetTimelineResponse { state: Some(state), has_more, revision })
    }

    /// Returns the turns that it added, which are fewer than were wanted if they are very large.
    pub(super) async fn add_turns(
        &self,
        agent: &mut AgentTimeline,
        position: u64,
        turns: Range<u32>,
        direction: Direction,
    ) -> Result<Range<u32>, ApiError> {
        let read =
            restore::Read { turns, selection: ItemSelection::All, direction, max_bytes: limits::READ_BYTES };
        self.attach(agent, position, read).await
    }

    pub(super) async fn add_recent(&self, agent: &mut AgentTimeline, position: u64) -> Result<(), ApiError> {
        let end = agent.turn_count;
        self.add_entities(agent, position, end.saturating_sub(RECENT_TURNS)..end, limits::READ_BYTES).await?;
        self.add_outlasting(agent, position, end).await
    }

    /// Prompts and tasks outlast an undo of their turns, and go with the newest page.
    async fn add_outlasting(
        &self,
        agent: &mut AgentTimeline,
        position: u64,
        from_turn: u32,
    ) -> Result<(), ApiError> {
        self.add_entities(agent, position, from_turn..u32::MAX, OUTLASTING_BYTES).await
    }

    async fn add_entities(
        &self,
        agent: &mut AgentTimeline,
        position: u64,
        turns: Range<u32>,
        max_bytes: usize,
    ) -> Result<(), ApiError> {
        let read = restore::Read {
            turns,
            selection: ItemSelection::Entities,
            direction: Direction::NewestFirst,
            max_bytes,
        };
        self.attach(agent, position, read).await.map(drop)
    }

    async fn attach(
        &self,
        agent: &mut AgentTimeline,
        position: u64,
        read: restore::Read,
    ) -> Result<Range<u32>, ApiError> {
        let page = restore::items(&self.engine.store, &self.session_id, agent.id(), read).await?;
        myelin_timeline::attach(agent, position, page.items);
        Ok(page.turns)
    }

    /// By agent and turn number.
    pub(crate) async fn read_running_turns<T: Send + 'static>(
        &self,
        read: fn(&Turn) -> T,
    ) -> Result<HashMap<(String, u32), T>, ApiError> {
        self.visit(move |actor| {
            let agents = actor.core.timeline().state().agents.iter();
            let running = agents.filter_map(|agent| Some((agent.id(), agent.running_turn()?)));
            running.map(|(agent_id, turn)| ((agent_id.to_owned(), turn.number), read(turn))).collect()
        })
        .await
    }

    pub(crate) async fn batches(
        &self,
        agent_id: String,
        after: u64,
    ) -> Result<ListBatchesResponse, ApiError> {
        self.visit(move |actor| {
            let blank = AgentTimeline::default();
            let agent = actor.core.timeline().agent(&agent_id).unwrap_or(&blank);
            let batches = actor.journal.after(agent, after);
            ListBatchesResponse {
                complete: batches.is_some(),
                batches: batches.unwrap_or_default(),
                latest_batch: agent.batch,
            }
        })
        .await
    }

    pub(crate) async fn prompt(&self, id: &str) -> Result<GetPromptResponse, ApiError> {
        let wanted = id.to_owned();
        let open = self.visit(move |actor| {
            actor.core.open_prompt(&wanted).map(|(agent_id, prompt)| (agent_id.to_owned(), prompt.clone()))
        });
        let found = match open.await? {
            Some(open) => Some(open),
            None => self.settled(id).await?.find_map(|item| match item.kind? {
                item::Kind::Prompt(prompt) => Some((item.agent_id, prompt)),
                _ => None,
            }),
        };
        let (agent_id, prompt) = found.ok_or_else(|| {
            ApiError::new(ErrorReason::PromptNotFound, format!("there is no prompt {id:?}"))
        })?;
        Ok(GetPromptResponse { prompt: Some(prompt), agent_id })
    }

    pub(crate) async fn tasks(&self) -> Result<Vec<Task>, ApiError> {
        let open = self.visit(|actor| {
            let (timeline, tasks) = (actor.core.timeline(), actor.core.open_tasks());
            let agent = timeline.agent(MAIN_AGENT).and_then(|main| main.agent.clone());
            (
                AgentTimeline {
                    agent,
                    tasks,
                    turn_count: timeline.session().turn_count,
                    ..AgentTimeline::default()
                },
                timeline.state().position,
            )
        });
        let (mut main, position) = open.await?;
        // Foreground commands are not in the log as tasks, and so have no position to be sorted by.
        let foreground: Vec<Task> = main.tasks.extract_if(.., |task| task.position == 0).collect();
        let recent = main.turn_count.saturating_sub(RECENT_TURNS)..u32::MAX;
        self.add_entities(&mut main, position, recent, limits::READ_BYTES).await?;
        Ok(main.tasks.into_iter().chain(foreground).collect())
    }

    pub(crate) async fn task(&self, id: &str) -> Result<Task, ApiError> {
        if let Some(open) =
            self.visit(|actor| actor.core.open_tasks()).await?.into_iter().find(|task| task.id == id)
        {
            return Ok(open);
        }
        let found = self.settled(id).await?.find_map(|item| match item.kind? {
            item::Kind::Task(task) => Some(task),
            _ => None,
        });
        found.ok_or_else(|| ApiError::new(ErrorReason::TaskNotFound, format!("there is no task {id:?}")))
    }

    /// The core knows only pending interactions, so this tells one that was answered from one that never was.
    pub(crate) async fn explain_missing(&self, id: &str, error: ApiError) -> ApiError {
        if !matches!(error.reason, ErrorReason::ApprovalNotFound | ErrorReason::QuestionNotFound) {
            return error;
        }
        match self
            .settled(id)
            .await
            .map(|mut items| items.any(|item| matches!(item.kind, Some(item::Kind::Interaction(_)))))
        {
            Ok(true) => ApiError::new(ErrorReason::AlreadySettled, format!("{id} is already settled")),
            Ok(false) => error,
            Err(failure) => failure,
        }
    }

    async fn settled(&self, id: &str) -> Result<impl Iterator<Item = Item>, ApiError> {
        Ok(self
            .engine
            .store
            .items_with_id(&self.session_id, id)
            .await
            .map_err(storage_failed)?
            .into_iter()
            .flatten())
    }
}
