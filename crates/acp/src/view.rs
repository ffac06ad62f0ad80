//! What the editor has been shown of a session, and so what it lacks of any change or snapshot.

use std::collections::HashMap;
use std::path::PathBuf;

use agent_client_protocol::v1::schema::{self as acp, SessionUpdate, StopReason};
use myelin_proto::{
    Agent, ContentPart, FailureKind, FileChange, Finish, Frame, Interaction, MAIN_AGENT, Origin, Prompt,
    PromptState, SessionState, Settings, Step, TextKind, TodoList, TodoStatus, ToolCall, ToolCallState, Turn,
    TurnState, Update, change, event, frame, marker, step_end,
};

use crate::calls;

/// An update replaces a call's content, so only this much of a running command's output is shown.
const PROGRESS_BYTES: usize = 2 << 10;
const RETRY_NOTE: &str = "\n\n*The reply broke off, and starts again.*\n\n";

/// Something for the session's task to send or act on.
pub(crate) enum Effect {
    Update(SessionUpdate),
    Input { prompt_id: String, content: Vec<ContentPart> },
    Call { update: acp::ToolCallUpdate, is_new: bool, change: Option<FileChange> },
    Interaction { interaction: Interaction, appends: bool },
    Settings { before: Settings, now: Settings },
    Ended { prompt_id: String, outcome: Result<StopReason, String> },
    CompactionEnded { completed: bool },
}

#[derive(Default)]
pub(crate) struct View {
    cwd: PathBuf,
    /// The main agent's turns before this one need no showing.
    next_turn: u32,
    /// For each agent that is in a turn.
    cursors: HashMap<String, Cursor>,
    running: Option<Running>,
    title: String,
    settings: Settings,
    usage: (u64, u64),
    todos: TodoList,
    pub(crate) effects: Vec<Effect>,
}

/// The main agent's turn.
struct Running {
    /// `None` if no user began it.
    prompt_id: Option<String>,
    /// The prompts that were steered into it, and so end with it.
    joined: Vec<String>,
}

/// All before this step has been shown, and this much of it.
#[derive(Default)]
struct Cursor {
    turn: u32,
    step: u32,
    /// Bytes, by the block's number.
    blocks: HashMap<u32, usize>,
    calls: HashMap<String, ShownCall>,
    has_answer: bool,
    finish: Finish,
}

#[derive(Default)]
struct ShownCall {
    state: ToolCallState,
    output: String,
    appends: bool,
}

impl View {
    pub(crate) fn new(cwd: PathBuf, settings: Settings, next_turn: u32) -> Self {
        Self { cwd, settings, next_turn, ..Self::default() }
    }

    pub(crate) fn next_turn(&self) -> u32 {
        self.next_turn
    }

    /// Forgets what has been shown, so that all of it is shown again.
    pub(crate) fn rewind(&mut self) {
        *self = Self::new(std::mem::take(&mut self.cwd), std::mem::take(&mut self.settings), 0);
    }

    /// If the main agent is in a turn, the user's prompt that began it.
    pub(crate) fn running_turn(&self) -> Option<Option<String>> {
        self.running.as_ref().map(|running| running.prompt_id.clone())
    }

    /// The turns that a snapshot must hold for [`Self::catch_up`].
    pub(crate) fn turns_needed(&self) -> HashMap<String, u32> {
        let open = self.cursors.iter().map(|(agent, cursor)| (agent.clone(), cursor.turn));
        [(MAIN_AGENT.to_owned(), self.next_turn)].into_iter().chain(open).collect()
    }

    pub(crate) fn catch_up(&mut self, state: &SessionState) {
        self.show_title(state.session.as_ref().map_or("", |session| &session.title));
        // The main agent comes last, as its end is the end of the prompt.
        for timeline in state.agents.iter().rev() {
            if let Some(agent) = &timeline.agent {
                self.show_agent(agent);
            }
            if let Some(todos) = timeline.todos.as_ref().filter(|_| timeline.id() == MAIN_AGENT) {
                self.show_todos(todos);
            }
            timeline.turns.iter().for_each(|turn| self.show_turn(timeline.id(), turn));
            timeline.prompts.iter().for_each(|prompt| self.show_prompt(prompt));
        }
        state.pending_interactions().for_each(|pending| self.show_interaction(pending.clone()));
        if state.agent(MAIN_AGENT).is_some_and(|main| main.compaction.is_none()) {
            self.effects.push(Effect::CompactionEnded { completed: false });
        }
    }

    pub(crate) fn apply(&mut self, update: Update) {
        let Some(event) = update.event else { return };
        let (agent, is_main) = (event.agent_id.as_str(), event.agent_id == MAIN_AGENT);
        // The agent goes first, so that a prompt's answer follows everything about its turn.
        let (agents, rest): (Vec<_>, Vec<_>) = (update.changes.into_iter().filter_map(|change| change.kind))
            .partition(|kind| matches!(kind, change::Kind::Agent(_)));
        for change in agents.into_iter().chain(rest) {
            match change {
                change::Kind::Turn(turn) => self.show_turn(agent, &turn),
                change::Kind::Step(step) => self.show_step(agent, &step),
                change::Kind::Frame(put) => put.frame.iter().for_each(|frame| self.show_frame(agent, frame)),
                change::Kind::Append(text) => self.add_text(agent, text.block, text.kind(), &text.text),
                change::Kind::Prompt(prompt) => self.show_prompt(&prompt),
                change::Kind::Interaction(interaction) => self.show_interaction(*interaction),
                change::Kind::Agent(agent) => self.show_agent(&agent),
                change::Kind::Todos(todos) if is_main => self.show_todos(&todos),
                change::Kind::Marker(marker) if is_main => match (&marker.kind, marker.removal()) {
                    (_, Some(removal)) => self.next_turn = removal.from_turn,
                    (Some(marker::Kind::Hook(hook)), _) => self.say(format!("{}\n\n", hook.reason)),
                    (Some(marker::Kind::Warning(note)), _) => self.say(format!("Warning: {}\n\n", note.text)),
                    _ => {}
                },
                change::Kind::Todos(_) | change::Kind::Marker(_) | change::Kind::Task(_) => {}
            }
        }
        match event.kind {
            Some(event::Kind::SessionUpdated(updated)) => self.show_title(updated.title()),
            Some(event::Kind::CompactionEnded(ended)) if is_main => {
                self.effects.push(Effect::CompactionEnded { completed: ended.completed.is_some() });
            }
            _ => {}
        }
    }

    pub(crate) fn show_turn(&mut self, agent: &str, turn: &Turn) {
        if self.cursors.get(agent).is_none_or(|cursor| cursor.turn != turn.number) {
            self.cursors.insert(agent.to_owned(), Cursor { turn: turn.number, ..Cursor::default() });
            if agent == MAIN_AGENT {
                let prompt_id = (turn.origin() == Origin::User).then(|| turn.prompt_id.clone());
                self.running = Some(Running { prompt_id, joined: Vec::new() });
            }
            if agent == MAIN_AGENT && turn.origin() == Origin::User {
                self.effects
                    .push(Effect::Input { prompt_id: turn.prompt_id.clone(), content: turn.input.clone() });
            }
        }
        turn.steps.iter().for_each(|step| self.show_step(agent, step));
        if turn.state() == TurnState::Running {
            return;
        }
        let finish = self.cursors.remove(agent).unwrap_or_default().finish;
        if agent == MAIN_AGENT {
            self.next_turn = turn.number + 1;
            let joined = self.running.take().into_iter().flat_map(|running| running.joined);
            for prompt_id in [turn.prompt_id.clone()].into_iter().chain(joined) {
                self.effects.push(Effect::Ended { prompt_id, outcome: ending(turn, finish) });
            }
        }
    }

    fn show_step(&mut self, agent: &str, step: &Step) {
        let Some(cursor) = self.cursors.get_mut(agent).filter(|cursor| cursor.step <= step.number) else {
            return;
        };
        if cursor.step < step.number {
            *cursor = Cursor { turn: step.turn, step: step.number, ..Cursor::default() };
        }
        cursor.finish = step.reply.as_ref().map_or(Finish::Unspecified, |reply| reply.finish());
        let is_void =
            matches!(step.end_kind(), Some(step_end::Kind::Retried(_) | step_end::Kind::Crashed(_)));
        let needs_note = is_void && std::mem::take(&mut cursor.has_answer);
        step.frames.iter().for_each(|frame| self.show_frame(agent, frame));
        if needs_note {
            self.say(RETRY_NOTE.to_owned());
        }
    }

    fn show_frame(&mut self, agent: &str, frame: &Frame) {
        let Some(cursor) = self.cursors.get_mut(agent) else { return };
        match &frame.kind {
            Some(frame::Kind::Text(block)) => {
                let shown = cursor.blocks.get(&block.number).copied().unwrap_or(0);
                self.add_text(agent, block.number, block.kind(), block.text.get(shown..).unwrap_or_default());
            }
            Some(frame::Kind::ToolCall(call)) => self.show_call(agent, call),
            Some(frame::Kind::Input(input)) if agent == MAIN_AGENT && input.origin() == Origin::User => {
                if cursor.blocks.insert(input.number, 0).is_none() {
                    let prompt_id = input.prompt_id().to_owned();
                    self.running.iter_mut().for_each(|running| running.joined.push(prompt_id.clone()));
                    self.effects.push(Effect::Input { prompt_id, content: input.content.clone() });
                }
            }
            Some(frame::Kind::Input(_)) | None => {}
        }
    }

    /// A subagent's text is left out. Its answer is the result of the call that made it.
    fn add_text(&mut self, agent: &str, block: u32, kind: TextKind, text: &str) {
        let Some(cursor) = self.cursors.get_mut(agent).filter(|_| agent == MAIN_AGENT && !text.is_empty())
        else {
            return;
        };
        *cursor.blocks.entry(block).or_default() += text.len();
        if kind == TextKind::Thinking {
            self.effects
                .push(Effect::Update(SessionUpdate::AgentThoughtChunk(acp::ContentChunk::new(text.into()))));
        } else {
            cursor.has_answer = true;
            self.say(text.to_owned());
        }
    }

    /// The arguments are sent once, when they are whole.
    fn show_call(&mut self, agent: &str, call: &ToolCall) {
        let Some(cursor) = self.cursors.get_mut(agent) else { return };
        let shown = cursor.calls.entry(call.id.clone()).or_default();
        let before = std::mem::replace(&mut shown.state, call.state());
        let mut fields = acp::ToolCallUpdateFields::new();
        if before == call.state() {
            let Some(progress) = &call.progress else { return };
            shown.output.push_str(&progress.text);
            shown
                .output
                .drain(..shown.output.ceil_char_boundary(shown.output.len().saturating_sub(PROGRESS_BYTES)));
            fields.content = Some(vec![calls::fenced(&shown.output).into()]);
        } else if matches!(before, ToolCallState::Unspecified | ToolCallState::Streaming) {
            fields = calls::heading(&call.name, call.plan.as_ref(), &self.cwd);
            fields.raw_input =
                call.input_is_json.then(|| serde_json::from_str(call.input_json()).ok()).flatten();
            shown.appends = fields.raw_input.as_ref().is_some_and(|input| input["mode"] == "append");
        }
        if call.is_over() {
            fields.content = Some(calls::result(call, &self.cwd));
        }
        let id = calls::id(agent, cursor.turn, &call.id);
        self.effects.push(Effect::Call {
            update: acp::ToolCallUpdate::new(id, fields.status(calls::status(call.state()))),
            is_new: before == ToolCallState::Unspecified,
            change: call.file_change.clone(),
        });
    }

    fn show_interaction(&mut self, interaction: Interaction) {
        let cursor = self.cursors.get(&interaction.agent_id);
        let call = cursor.and_then(|cursor| cursor.calls.get(&interaction.tool_call_id));
        self.effects
            .push(Effect::Interaction { appends: call.is_some_and(|call| call.appends), interaction });
    }

    /// For the prompts that end without a turn of their own.
    fn show_prompt(&mut self, prompt: &Prompt) {
        let reason = match prompt.state() {
            PromptState::Aborted => StopReason::Cancelled,
            PromptState::Blocked => StopReason::Refusal,
            PromptState::Completed if !prompt.steered => StopReason::EndTurn,
            _ => return,
        };
        self.effects.push(Effect::Ended { prompt_id: prompt.id.clone(), outcome: Ok(reason) });
    }

    fn show_agent(&mut self, agent: &Agent) {
        let Some(now) = agent.settings.as_ref().filter(|_| agent.id == MAIN_AGENT) else { return };
        if *now != self.settings {
            let before = std::mem::replace(&mut self.settings, now.clone());
            self.effects.push(Effect::Settings { before, now: now.clone() });
        }
        let usage @ (used, size) = (agent.context_tokens, now.max_context_tokens);
        if std::mem::replace(&mut self.usage, usage) != usage && size > 0 {
            self.effects.push(Effect::Update(SessionUpdate::UsageUpdate(acp::UsageUpdate::new(used, size))));
        }
    }

    fn show_todos(&mut self, todos: &TodoList) {
        if std::mem::replace(&mut self.todos, todos.clone()) == *todos {
            return;
        }
        let entries = todos.items.iter().map(|todo| {
            let status = match todo.status() {
                TodoStatus::Done => acp::PlanEntryStatus::Completed,
                TodoStatus::InProgress => acp::PlanEntryStatus::InProgress,
                TodoStatus::Pending | TodoStatus::Unspecified => acp::PlanEntryStatus::Pending,
            };
            acp::PlanEntry::new(&todo.title, acp::PlanEntryPriority::Medium, status)
        });
        self.effects.push(Effect::Update(SessionUpdate::Plan(acp::Plan::new(entries.collect()))));
    }

    fn show_title(&mut self, title: &str) {
        if !title.is_empty() && title != self.title {
            title.clone_into(&mut self.title);
            let info = acp::SessionInfoUpdate::new().title(title.to_owned());
            self.effects.push(Effect::Update(SessionUpdate::SessionInfoUpdate(info)));
        }
    }

    fn say(&mut self, text: String) {
        self.effects
            .push(Effect::Update(SessionUpdate::AgentMessageChunk(acp::ContentChunk::new(text.into()))));
    }
}

fn ending(turn: &Turn, finish: Finish) -> Result<StopReason, String> {
    match &turn.failure {
        Some(failure) if failure.kind() == FailureKind::MaxSteps => Ok(StopReason::MaxTurnRequests),
        Some(failure) if failure.kind() == FailureKind::ProviderFiltered => Ok(StopReason::Refusal),
        Some(failure) => Err(failure.message.clone()),
        None if turn.state() == TurnState::Cancelled => Ok(StopReason::Cancelled),
        None if finish == Finish::MaxTokens => Ok(StopReason::MaxTokens),
        None => Ok(StopReason::EndTurn),
    }
}
