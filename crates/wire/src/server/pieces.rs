//! The raw stream: the main agent's reply as it is written, and what is left to send once it is recorded.

use myelin_proto::{TextDelta, TextKind, ToolInputDelta};

use crate::record::{ContentPart, Message};
use crate::render::{piece, tool_call};

/// How many bytes of the running step the client has had.
#[derive(Default)]
pub(super) struct Pieces {
    /// Every delta of the step has been seen. If not, the rest waits for the recorded reply.
    unbroken: bool,
    answer: usize,
    thinking: usize,
    /// Parts name no call, and a model may interleave its calls, so only a reply's first is streamed.
    call: Option<(String, usize)>,
}

impl Pieces {
    pub(super) fn start_step(&mut self) {
        *self = Self { unbroken: true, ..Self::default() };
    }

    pub(super) fn interrupt(&mut self) {
        self.unbroken = false;
    }

    pub(super) fn text(&mut self, delta: TextDelta) -> Option<Message> {
        let sent = if delta.kind() == TextKind::Thinking { &mut self.thinking } else { &mut self.answer };
        self.unbroken.then(|| {
            *sent += delta.text.len();
            piece(delta.kind(), delta.text)
        })
    }

    pub(super) fn tool_input(&mut self, delta: ToolInputDelta) -> Option<Message> {
        match &mut self.call {
            _ if !self.unbroken => None,
            None => {
                let opened = tool_call(&delta.tool_call_id, &delta.tool_name, &delta.text);
                self.call = Some((delta.tool_call_id, delta.text.len()));
                Some(opened)
            }
            Some((id, sent)) => (*id == delta.tool_call_id).then(|| {
                *sent += delta.text.len();
                Message::ToolCallPart { arguments_part: Some(delta.text) }
            }),
        }
    }

    /// What the client lacks of a message of the recorded reply.
    pub(super) fn rest_of(&mut self, message: Message) -> Option<Message> {
        match (message, &mut self.call) {
            (Message::ContentPart(ContentPart::Text { text }), _) => {
                unsent(&text, &mut self.answer).map(Message::text)
            }
            (Message::ContentPart(ContentPart::Think { think, .. }), _) => {
                unsent(&think, &mut self.thinking).map(|rest| piece(TextKind::Thinking, rest))
            }
            (Message::ToolCall(call), Some((id, sent))) if call.id == *id => {
                let rest = unsent(&call.function.arguments?, sent);
                rest.is_some().then_some(Message::ToolCallPart { arguments_part: rest })
            }
            (other, _) => Some(other),
        }
    }
}

fn unsent(text: &str, sent: &mut usize) -> Option<String> {
    let rest = text.get(*sent..).filter(|rest| !rest.is_empty());
    *sent = sent.saturating_sub(text.len());
    rest.map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_gap_the_client_gets_exactly_what_it_missed() {
        let mut pieces = Pieces::default();
        let text = |text: &str| TextDelta { text: text.into(), ..TextDelta::default() };
        let input = |id: &str, text: &str| ToolInputDelta {
            tool_call_id: id.into(),
            text: text.into(),
            ..Default::default()
        };
        pieces.start_step();
        assert_eq!(pieces.text(text("né")), Some(Message::text("né")));
        assert_eq!(pieces.tool_input(input("a", "{")), Some(tool_call("a", "", "{")));
        assert_eq!(pieces.tool_input(input("b", "{")), None);
        pieces.interrupt();
        assert_eq!(pieces.text(text("nd")), None);

        let recorded =
            [Message::text("né"), tool_call("a", "", "{}"), tool_call("b", "", "{}"), Message::text("end")];
        let rest: Vec<_> = recorded.into_iter().filter_map(|message| pieces.rest_of(message)).collect();
        let closing = Message::ToolCallPart { arguments_part: Some("}".into()) };
        assert_eq!(rest, [closing, tool_call("b", "", "{}"), Message::text("end")]);
    }
}
