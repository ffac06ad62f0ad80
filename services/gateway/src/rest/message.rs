//! The main agent's turns, seen as a list of chat messages.

use std::iter;

use myelin_proto::{AgentTimeline, Step, TextKind, ToolCall, ToolCallState, Turn};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{self, ContentPart, RawJson, Time, non_empty};

/// A message's place in the conversation, which never changes. The user's is step 0. In each later step,
/// slot 0 is the assistant's and the slots after it are the results of its tool calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub turn: u32,
    step: u32,
    slot: u32,
}

impl Place {
    pub(super) fn of_prompt(turn: u32) -> Self {
        Self { turn, step: 0, slot: 0 }
    }

    /// Reads the id of any message but a user's, which has its prompt's id.
    pub(super) fn from_id(session_id: &str, id: &str) -> Option<Self> {
        let numbers = id.strip_prefix("msg_")?.strip_prefix(session_id)?.strip_prefix('_')?;
        let mut numbers = numbers.splitn(3, '_').map(|number| number.parse().ok());
        let place = Self { turn: numbers.next()??, step: numbers.next()??, slot: numbers.next()?? };
        (place.step > 0).then_some(place)
    }

    fn id(self, session_id: &str) -> String {
        format!("msg_{session_id}_{}_{}_{}", self.turn, self.step, self.slot)
    }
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
    Input,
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
        let mut entries = vec![entry(0, 0, Source::Input)];
        let whole = turn.steps.iter().filter(|step| step.reply.is_some() || step.end.is_some());
        for step in whole.filter(|step| step.has_message()) {
            entries.push(entry(step.number, 0, Source::Reply(step)));
            let finished = iter::zip(1.., step.kept_calls()).filter(|(_, call)| call.is_over());
            entries.extend(finished.map(|(slot, call)| entry(step.number, slot, Source::Result(step, call))));
        }
        entries.into_iter().rev()
    })
}

#[derive(Serialize, ToSchema)]
#[schema(as = ChatMessage)]
pub(super) struct Message<'a> {
    id: String,
    session_id: &'a str,
    role: Role,
    content: Vec<ContentPart<'a>>,
    created_at: Time,
    /// The prompt whose turn it belongs to.
    prompt_id: &'a str,
    /// On a user's message, the name of the credential that sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    submitted_by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<MessageMetadata<'a>>,
}

#[derive(Serialize, ToSchema)]
struct MessageMetadata<'a> {
    origin: MessageOrigin,
    /// The `metadata` that the prompt was sent with.
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<RawJson<'a>>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum MessageOrigin {
    User,
}

impl<'a> Entry<'a> {
    pub(super) fn role(&self) -> Role {
        match self.source {
            Source::Input => Role::User,
            Source::Reply(_) => Role::Assistant,
            Source::Result(..) => Role::Tool,
        }
    }

    pub(super) fn render(self, session_id: &'a str) -> Message<'a> {
        let turn = self.turn;
        let message = |id, content, created_at_ms| Message {
            id,
            session_id,
            role: self.role(),
            content,
            created_at: Time(created_at_ms),
            prompt_id: &turn.prompt_id,
            submitted_by: None,
            metadata: None,
        };
        match self.source {
            Source::Input => {
                let prompt = self.timeline.prompts.iter().find(|prompt| prompt.id == turn.prompt_id);
                let client = prompt.and_then(|prompt| non_empty(&prompt.metadata_json)).map(RawJson);
                Message {
                    submitted_by: prompt.and_then(|prompt| prompt.submitted_by.as_deref()),
                    metadata: Some(MessageMetadata { origin: MessageOrigin::User, client }),
                    ..message(turn.prompt_id.clone(), model::content(&turn.input), turn.started_at_ms)
                }
            }
            Source::Reply(step) => message(self.place.id(session_id), reply(step), step.started_at_ms),
            Source::Result(step, call) => {
                let is_error = call.state() == ToolCallState::Failed;
                let result =
                    ContentPart::ToolResult { tool_call_id: &call.id, output: &call.output, is_error };
                message(
                    self.place.id(session_id),
                    vec![result],
                    call.ended_at_ms.unwrap_or(step.started_at_ms),
                )
            }
        }
    }
}

fn reply(step: &Step) -> Vec<ContentPart<'_>> {
    let blocks = step.text_blocks().filter(|block| block.complete && !block.text.is_empty());
    let texts = blocks.map(|block| match block.kind() {
        TextKind::Thinking => ContentPart::Thinking { thinking: &block.text },
        TextKind::Answer | TextKind::Unspecified => ContentPart::Text { text: &block.text },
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
        assert_eq!(ids(&[Running, Done]), ["msg_s_4_1_2", "msg_s_4_1_0", "mine"]);
        assert_eq!(ids(&[Failed, Done]), ["msg_s_4_1_2", "msg_s_4_1_1", "msg_s_4_1_0", "mine"]);
        assert_eq!(ids(&[Discarded]), ["mine"]);
    }

    #[test]
    fn an_id_names_a_place_only_in_its_own_session() {
        assert_eq!(Place::from_id("s", "msg_s_4_1_2"), Some(Place { turn: 4, step: 1, slot: 2 }));
        for id in ["msg_t_4_1_2", "msg_s_4_1", "msg_s_4_1_2_3", "msg_s_4_0_0", "mine"] {
            assert_eq!(Place::from_id("s", id), None, "{id}");
        }
    }
}
