//! An agent's entities in their latest form, oldest first.

use std::collections::HashMap;

use myelin_proto::{self as proto, frame};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Author, Message, entities::is_withdrawn};
use crate::dialect::ids::Id;

#[derive(Default, Serialize, ToSchema)]
#[schema(as = v3::History)]
pub(crate) struct History<'a> {
    messages: Vec<Message<'a>>,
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
        let Walk { mut messages, step_ends, .. } = Walk::through(author, timeline, Purpose::History);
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Leaves out what is still being written: laid over a live stream, it would undo the newer deltas.
    History,
    /// Keeps to the order of a live stream, where a turn's end comes after its contents.
    Stream,
}

/// Lists a timeline's turns, each followed by all that belongs to it.
pub(super) struct Walk<'a> {
    pub messages: Vec<Message<'a>>,
    step_ends: StepEnds,
    author: Author<'a>,
    purpose: Purpose,
    /// Interactions and tasks, by the id of their tool call.
    of_call: HashMap<&'a str, Vec<Message<'a>>>,
}

impl<'a> Walk<'a> {
    pub(super) fn through(author: Author<'a>, timeline: &'a proto::AgentTimeline, purpose: Purpose) -> Self {
        let mut of_call = HashMap::<_, Vec<_>>::new();
        for asked in &timeline.interactions {
            of_call.entry(asked.tool_call_id.as_str()).or_default().extend(author.interaction(asked));
        }
        for task in &timeline.tasks {
            of_call.entry(task.tool_call_id.as_str()).or_default().extend(author.task(task));
        }
        let mut walk = Self { messages: Vec::new(), step_ends: HashMap::new(), author, purpose, of_call };

        let mut withdrawn = timeline.prompts.iter().filter(|prompt| is_withdrawn(prompt)).peekable();
        for turn in &timeline.turns {
            while let Some(prompt) = withdrawn.next_if(|prompt| prompt.created_at_ms < turn.started_at_ms) {
                walk.messages.push(author.user(prompt));
            }
            walk.turn(turn, timeline);
        }
        walk.messages.extend(withdrawn.map(|prompt| author.user(prompt)));
        walk
    }

    fn turn(&mut self, turn: &'a proto::Turn, timeline: &'a proto::AgentTimeline) {
        let author = self.author;
        let end_follows = self.purpose == Purpose::Stream && turn.ended_at_ms.is_some();
        self.messages.push(if end_follows { author.turn_start(turn) } else { author.turn(turn) });
        let read = timeline.prompts.iter().filter(|prompt| prompt.turn == Some(turn.number));
        self.messages.extend(read.map(|prompt| author.user(prompt)));
        for step in &turn.steps {
            self.step(step);
        }
        self.messages.extend(end_follows.then(|| author.turn(turn)));
        let markers = timeline.markers.iter().filter(|marker| marker.after_turn == turn.number);
        self.messages.extend(markers.filter_map(|marker| author.marker(marker)));
    }

    fn step(&mut self, step: &'a proto::Step) {
        self.messages.push(self.author.step(step));
        for frame in &step.frames {
            let (unfinished, belongings) = match &frame.kind {
                Some(frame::Kind::Text(block)) => (!block.complete, None),
                Some(frame::Kind::ToolCall(call)) => {
                    (call.state() == proto::ToolCallState::Streaming, self.of_call.remove(call.id.as_str()))
                }
                None => continue,
            };
            if !(unfinished && self.purpose == Purpose::History) {
                self.messages.extend(self.author.frame(step.turn, step.number, frame, step.started_at_ms));
                self.messages.extend(belongings.into_iter().flatten());
            }
        }
        self.step_ends.insert((step.turn, step.number), self.messages.len());
    }
}
