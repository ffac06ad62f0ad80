//! The main agent's turns, seen as a list of chat messages.

use std::iter;

use myelin_proto::{
    self as proto, AgentTimeline, Input, Marker, Origin, Step, Summary, TaskNotice, TextKind, ToolCall,
    ToolCallState, Turn, marker,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{self, ContentPart, RawJson, Time, non_empty};

/// A message's place in the conversation, which never changes. A turn's input is step 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub turn: u32,
    step: u32,
    slot: Slot,
}

/// What a step can hold, in the order in which the model reads it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Slot {
    Notice(u32),
    Summary(u32),
    Main,
    Result(u32),
    Input(u32),
}

/// The turn that an id names, unless it is a prompt's.
pub(super) fn turn_of(session_id: &str, id: &str) -> Option<u32> {
    let rest = id.strip_prefix("msg_")?.strip_prefix(session_id)?.strip_prefix('_')?;
    rest.split_once('_')?.0.parse().ok()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = MessageRole)]
pub(super) enum Role {
    User,
    Assistant,
    Tool,
    /// No message has it.
    System,
}

/// A message that has been found but not yet rendered.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub place: Place,
    timeline: &'a AgentTimeline,
    turn: &'a Turn,
    source: Source<'a>,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Opening,
    Input(&'a Input),
    Summary(&'a Marker, &'a Summary),
    Reply(&'a Step),
    Result(&'a Step, &'a ToolCall),
}

/// The messages of a timeline's turns, newest first. A reply that is still streaming is not one yet.
pub(super) fn entries(timeline: &AgentTimeline) -> impl Iterator<Item = Entry<'_>> {
    timeline.turns.iter().rev().flat_map(move |turn| {
        let entry = |step, slot, source| Entry {
            place: Place { turn: turn.number, step, slot },
            timeline,
            turn,
            source,
        };
        let mut entries = vec![entry(0, Slot::Main, Source::Opening)];
        for step in &turn.steps {
            if (step.reply.is_some() || step.end.is_some()) && step.has_message() {
                entries.push(entry(step.number, Slot::Main, Source::Reply(step)));
                for (at, call) in iter::zip(1.., step.kept_calls()).filter(|(_, call)| call.is_over()) {
                    entries.push(entry(step.number, Slot::Result(at), Source::Result(step, call)));
                }
            }
            for input in step.inputs() {
                let slot = if input.leads() { Slot::Notice } else { Slot::Input };
                entries.push(entry(step.number, slot(input.number), Source::Input(input)));
            }
        }
        for marker in timeline.markers.iter().filter(|marker| marker.after_turn == Some(turn.number)) {
            if let Some(marker::Kind::Compaction(summary)) = &marker.kind {
                let step = step_of_compaction(turn, marker, summary);
                entries.push(entry(step, Slot::Summary(marker.number), Source::Summary(marker, summary)));
            }
        }
        entries.sort_by_key(|entry| entry.place);
        entries.into_iter().rev()
    })
}

/// The step that began with the compaction, or one past the last if it came after the turn.
fn step_of_compaction(turn: &Turn, marker: &Marker, summary: &Summary) -> u32 {
    let in_turn = summary.until.is_some_and(|until| until.turn == turn.number);
    let step =
        turn.steps.iter().find(|step| in_turn && step.ended_at_ms.is_none_or(|end| end >= marker.at_ms));
    step.map_or_else(|| turn.steps.last().map_or(0, |last| last.number) + 1, |step| step.number)
}

#[derive(Serialize, ToSchema)]
#[schema(as = ChatMessage)]
pub(super) struct Message<'a> {
    id: String,
    session_id: &'a str,
    role: Role,
    content: Vec<ContentPart<'a>>,
    created_at: Time,
    /// The prompt that it came from, or whose turn it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_id: Option<&'a str>,
    /// On a user's message, the name of the credential that sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    submitted_by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<MessageMetadata<'a>>,
}

#[derive(Serialize, ToSchema)]
struct MessageMetadata<'a> {
    origin: MessageOrigin<'a>,
    /// The `metadata` that the prompt was sent with.
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<RawJson<'a>>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum MessageOrigin<'a> {
    User,
    Task {
        #[serde(rename = "taskId")]
        task_id: &'a str,
    },
    HookResult,
    CompactionSummary,
}

impl<'a> MessageOrigin<'a> {
    fn new(origin: Origin, notice: Option<&'a TaskNotice>) -> Self {
        match origin {
            Origin::Unspecified | Origin::User | Origin::ParentAgent => Self::User,
            Origin::Task => Self::Task { task_id: notice.map_or("", |notice| &notice.task_id) },
            Origin::Hook => Self::HookResult,
        }
    }
}

impl<'a> Entry<'a> {
    pub(super) fn role(&self) -> Role {
        match self.source {
            Source::Opening | Source::Input(_) | Source::Summary(..) => Role::User,
            Source::Reply(_) => Role::Assistant,
            Source::Result(..) => Role::Tool,
        }
    }

    /// The prompt whose content it is.
    fn own_prompt_id(&self) -> Option<&'a str> {
        match self.source {
            Source::Opening => non_empty(&self.turn.prompt_id),
            Source::Input(input) => input.prompt_id.as_deref(),
            Source::Summary(..) | Source::Reply(_) | Source::Result(..) => None,
        }
    }

    /// The turn's start is part of it, because an undo gives the turn's number to another.
    pub(super) fn id(&self, session_id: &str) -> String {
        let Place { turn, step, slot } = self.place;
        let (letter, number) = match slot {
            Slot::Main => ('m', 0),
            Slot::Result(number) => ('r', number),
            Slot::Notice(number) | Slot::Input(number) => ('i', number),
            Slot::Summary(number) => ('s', number),
        };
        let started = self.turn.started_at_ms;
        self.own_prompt_id().map_or_else(
            || format!("msg_{session_id}_{turn}_{started:x}_{step}{letter}{number}"),
            str::to_owned,
        )
    }

    pub(super) fn render(self, session_id: &'a str) -> Message<'a> {
        let turn = self.turn;
        let (content, at_ms, origin) = match self.source {
            Source::Opening => {
                let origin = MessageOrigin::new(turn.origin(), turn.notice.as_ref());
                (model::content(&turn.input), turn.started_at_ms, Some(origin))
            }
            Source::Input(input) => {
                let origin = MessageOrigin::new(input.origin(), input.notice.as_ref());
                (model::content(&input.content), input.at_ms, Some(origin))
            }
            Source::Summary(marker, summary) => {
                let text = ContentPart::Text { text: (&summary.text).into() };
                (vec![text], marker.at_ms, Some(MessageOrigin::CompactionSummary))
            }
            Source::Reply(step) => (reply(step), step.started_at_ms, None),
            Source::Result(step, call) => {
                let is_error = call.state() == ToolCallState::Failed;
                let result =
                    ContentPart::ToolResult { tool_call_id: &call.id, output: &call.output, is_error };
                (vec![result], call.ended_at_ms.unwrap_or(step.started_at_ms), None)
            }
        };
        let prompt = self.prompt();
        let client = prompt.and_then(|prompt| non_empty(&prompt.metadata_json)).map(RawJson);
        Message {
            id: self.id(session_id),
            session_id,
            role: self.role(),
            content,
            created_at: Time(at_ms),
            prompt_id: self.own_prompt_id().or(non_empty(&turn.prompt_id)),
            submitted_by: prompt.and_then(|prompt| prompt.submitted_by.as_deref()),
            metadata: origin.map(|origin| MessageMetadata { origin, client }),
        }
    }

    fn prompt(&self) -> Option<&'a proto::Prompt> {
        let id = self.own_prompt_id()?;
        self.timeline.prompts.iter().find(|prompt| prompt.id == id)
    }
}

fn reply(step: &Step) -> Vec<ContentPart<'_>> {
    let blocks = step.text_blocks().filter(|block| block.complete && !block.text.is_empty());
    let texts = blocks.map(|block| match block.kind() {
        TextKind::Thinking => ContentPart::Thinking { thinking: &block.text },
        TextKind::Answer | TextKind::Unspecified => ContentPart::Text { text: (&block.text).into() },
    });
    let calls = step.kept_calls().map(|call| ContentPart::ToolUse {
        tool_call_id: &call.id,
        tool_name: &call.name,
        input: RawJson(call.input_json()),
    });
    texts.chain(calls).collect()
}

#[cfg(test)]
mod tests {
    use myelin_proto::Reply;

    use super::*;

    fn ids(call_states: &[ToolCallState]) -> Vec<String> {
        let calls = call_states.iter().map(|state| ToolCall { state: (*state).into(), ..Default::default() });
        let frames = calls.map(Into::into).collect();
        let step = Step { number: 1, frames, reply: Some(Reply::default()), ..Default::default() };
        let turn = Turn { number: 4, prompt_id: "mine".into(), steps: vec![step], ..Default::default() };
        let timeline = AgentTimeline { turns: vec![turn], ..Default::default() };
        entries(&timeline).map(|entry| entry.render("s").id).collect()
    }

    #[test]
    fn a_result_keeps_its_id_when_an_earlier_call_finishes_later() {
        use ToolCallState::*;
        assert_eq!(ids(&[Running, Done]), ["msg_s_4_0_1r2", "msg_s_4_0_1m0", "mine"]);
        assert_eq!(ids(&[Failed, Done]), ["msg_s_4_0_1r2", "msg_s_4_0_1r1", "msg_s_4_0_1m0", "mine"]);
        assert_eq!(ids(&[Discarded]), ["mine"]);
    }

    #[test]
    fn an_id_names_a_turn_only_in_its_own_session() {
        assert_eq!(turn_of("s", "msg_s_4_0_1r2"), Some(4));
        for id in ["msg_t_4_0_1r2", "msg_s_4", "mine"] {
            assert_eq!(turn_of("s", id), None, "{id}");
        }
    }
}
