//! An agent's entities in their latest form, oldest first.

use std::collections::HashMap;

use myelin_proto::{self as proto, frame};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Author, Message, users::never_ran};
use crate::dialect::ids::Id;

#[derive(Default, Serialize, ToSchema)]
#[schema(as = v3::History)]
pub(crate) struct History<'a> {
    pub messages: Vec<Message<'a>>,
    has_more: bool,
    /// The step that is running. Its unfinished text comes from the socket's replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    in_flight: Option<InFlight<'a>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v3::InFlight)]
struct InFlight<'a> {
    turn_id: Id<'a>,
    step_id: Id<'a>,
}

impl<'a> History<'a> {
    /// The turns that were read. The `newest` page also has the queue and the todo list.
    pub(crate) fn of_turns(read: &'a proto::GetTimelineResponse, agent_id: &str, newest: bool) -> Self {
        Self::with_step_ends(read, agent_id, newest).0
    }

    /// At most `limit` messages after a step's last one. The read must begin with that step's turn.
    pub(crate) fn after_step(
        read: &'a proto::GetTimelineResponse,
        agent_id: &str,
        turn: u32,
        step: u32,
        limit: usize,
    ) -> Self {
        let (mut history, step_ends) = Self::with_step_ends(read, agent_id, !read.has_more);
        let Some(&end) = step_ends.get(&(turn, step)) else { return Self::default() };
        history.messages.drain(..end);
        history.has_more |= history.messages.len() > limit;
        history.messages.truncate(limit);
        history
    }

    fn with_step_ends(
        read: &'a proto::GetTimelineResponse,
        agent_id: &str,
        newest: bool,
    ) -> (Self, StepEnds) {
        let Some(state) = &read.state else { return Default::default() };
        let Some(timeline) = state.agent(agent_id) else { return Default::default() };
        let author = Author::new(state, timeline);
        let Walk { mut messages, step_ends, .. } =
            Walk::through(author, timeline, Purpose::History { newest });
        if newest {
            messages.extend(author.standing(timeline));
        }
        let in_flight = timeline
            .running_step()
            .map(|step| InFlight { turn_id: Id::Turn(step.turn), step_id: Id::Step(step.turn, step.number) });
        (Self { messages, has_more: read.has_more, in_flight }, step_ends)
    }
}

impl<'a> Author<'a> {
    /// What belongs to no turn: the queue and the todo list.
    pub(super) fn standing(self, timeline: &'a proto::AgentTimeline) -> impl Iterator<Item = Message<'a>> {
        let queue = timeline.queued_prompts().map(move |prompt| self.user(prompt));
        queue.chain(timeline.todos.as_ref().map(|list| self.todos(list)))
    }
}

/// From a turn and a step to the number of messages up to that step's last one.
type StepEnds = HashMap<(u32, u32), usize>;

/// Where a subscriber lost sight of an agent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Gap {
    /// That of the last event that it had.
    pub position: u64,
    /// The turn that was running, or else the next.
    pub turn: u32,
    /// It may hold parts of that turn which were never stored.
    pub unsaved: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// Leaves out what is still being written: laid over a live stream, it would undo the newer deltas.
    History { newest: bool },
    /// Keeps to the order of a live stream, where a turn's end comes after its contents.
    CatchUp(Gap),
}

/// Lists a timeline's turns, each followed by all that belongs to it.
///
/// Prompts and tasks outlast an undo, and turns' numbers are used again. So a turn has those that it names.
pub(super) struct Walk<'a> {
    pub messages: Vec<Message<'a>>,
    step_ends: StepEnds,
    author: Author<'a>,
    timeline: &'a proto::AgentTimeline,
    /// Absent for the history.
    gap: Option<Gap>,
    /// By the id of their tool call.
    interactions: HashMap<&'a str, Vec<Message<'a>>>,
    /// These two hold what no turn has named yet, by id.
    prompts: HashMap<&'a str, &'a proto::Prompt>,
    tasks: HashMap<&'a str, &'a proto::Task>,
}

impl<'a> Walk<'a> {
    pub(super) fn through(author: Author<'a>, timeline: &'a proto::AgentTimeline, purpose: Purpose) -> Self {
        let mut interactions = HashMap::<_, Vec<_>>::new();
        for asked in &timeline.interactions {
            interactions.entry(asked.tool_call_id.as_str()).or_default().extend(author.interaction(asked));
        }
        let mut walk = Self {
            messages: Vec::new(),
            step_ends: HashMap::new(),
            author,
            timeline,
            gap: if let Purpose::CatchUp(gap) = purpose { Some(gap) } else { None },
            interactions,
            prompts: timeline.prompts.iter().map(|prompt| (prompt.id.as_str(), prompt)).collect(),
            tasks: timeline.tasks.iter().map(|task| (task.id.as_str(), task)).collect(),
        };

        walk.markers_after(None);
        let mut unread = timeline.prompts.iter().filter(|prompt| never_ran(prompt)).peekable();
        for turn in &timeline.turns {
            while let Some(prompt) = unread.next_if(|prompt| prompt.created_at_ms < turn.started_at_ms) {
                walk.messages.push(author.user(prompt));
            }
            if walk.gap.is_none_or(|gap| turn.number >= gap.turn) {
                walk.turn(turn);
            }
            walk.markers_after(Some(turn.number));
        }
        walk.messages.extend(unread.map(|prompt| author.user(prompt)));
        walk.unnamed_tasks(purpose);
        walk
    }

    /// Those of removed turns, and for a catch-up those of earlier turns, which may have ended meanwhile.
    fn unnamed_tasks(&mut self, purpose: Purpose) {
        let timeline = self.timeline;
        let belongs = |task: &proto::Task| match purpose {
            Purpose::CatchUp(_) => true,
            // A running task comes with every page, and is listed in one.
            Purpose::History { newest } => {
                (newest && task.turn >= timeline.turn_count)
                    || timeline.turns.iter().any(|turn| turn.number == task.turn)
            }
        };
        let unnamed =
            timeline.tasks.iter().filter(|task| self.tasks.contains_key(task.id.as_str()) && belongs(task));
        self.messages.extend(unnamed.map(|task| self.author.task(task)));
    }

    fn markers_after(&mut self, turn: Option<u32>) {
        let seen = self.gap.map_or(0, |gap| gap.position);
        let markers =
            self.timeline.markers.iter().filter(|marker| marker.after_turn == turn && marker.position > seen);
        self.messages.extend(markers.filter_map(|marker| self.author.past_marker(marker)));
    }

    fn prompt(&mut self, id: &str) {
        self.messages.extend(self.prompts.remove(id).map(|prompt| self.author.user(prompt)));
    }

    fn turn(&mut self, turn: &'a proto::Turn) {
        let author = self.author;
        let end_follows = self.gap.is_some() && turn.ended_at_ms.is_some();
        self.messages.push(if end_follows { author.turn_start(turn) } else { author.turn(turn) });
        self.prompt(&turn.prompt_id);
        self.messages.extend(author.turn_input(turn));
        for step in &turn.steps {
            self.step(step);
        }
        self.messages.extend(end_follows.then(|| author.turn(turn)));
    }

    fn step(&mut self, step: &'a proto::Step) {
        let author = self.author;
        self.messages.push(author.step(step));
        for frame in &step.frames {
            let unfinished = match &frame.kind {
                Some(frame::Kind::Text(block)) => !block.complete,
                Some(frame::Kind::ToolCall(call)) => call.state() == proto::ToolCallState::Streaming,
                Some(frame::Kind::Input(_)) | None => false,
            };
            if unfinished && self.gap.is_none() {
                continue;
            }
            self.messages.extend(author.frame(step.turn, step.number, frame, step.started_at_ms));
            match &frame.kind {
                Some(frame::Kind::ToolCall(call)) => {
                    self.messages.extend(self.interactions.remove(call.id.as_str()).into_iter().flatten());
                    self.messages.extend(self.tasks.remove(call.task_id()).map(|task| author.task(task)));
                }
                Some(frame::Kind::Input(input)) => self.prompt(input.prompt_id()),
                Some(frame::Kind::Text(_)) | None => {}
            }
        }
        self.step_ends.insert((step.turn, step.number), self.messages.len());
    }
}
