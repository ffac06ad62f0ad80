//! From turns to messages.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use myelin_llm::{Block, Message, Part};
use myelin_proto::{
    Attachment, AttachmentKind, ContentPart, Finish, Input, Origin, Step, Summary, TextKind, ToolCall,
    ToolCallState, Turn, TurnState, attachment::Source, content_part, segment, step_end,
};

const INTERRUPTED: &str = "The turn above was stopped before it finished.";
const SUMMARISED: &str = "The conversation so far was replaced by this summary. Carry on from it.";
const REFUSED: &str = "[Left out, because the model's provider refused the request that held it.]";

/// The bytes of a session's images and videos in base64, by file id.
pub(crate) type Media = HashMap<String, Arc<str>>;

/// Turns one agent's turns into messages.
pub(crate) struct Rendering<'a> {
    pub(crate) media: &'a Media,
    pub(crate) session_dir: &'a Path,
    /// What it covers of a turn is left out.
    pub(crate) summary: Option<&'a Summary>,
    /// The turns that lose whatever they held that the provider never answered.
    pub(crate) censored: &'a [u32],
}

/// Where tools find an attached file, within the session's folder.
pub(crate) fn attachment_path(attachment: &Attachment) -> Option<PathBuf> {
    let name = Path::new(&attachment.name).file_name().unwrap_or("file".as_ref());
    Some(Path::new("attachments").join(attachment.file_id()?).join(name))
}

pub(crate) fn attachments_of(turn: &Turn) -> impl Iterator<Item = &Attachment> {
    let of_steps = turn.steps.iter().flat_map(|step| {
        let sent = step.inputs().flat_map(|input| ContentPart::attachments(&input.content));
        sent.chain(step.tool_calls().flat_map(|call| &call.media))
    });
    ContentPart::attachments(&turn.input).chain(of_steps)
}

fn reminder(text: &str) -> Arc<Message> {
    Arc::new(Message::User {
        parts: vec![Part::Text(format!("<system-reminder>\n{text}\n</system-reminder>"))],
    })
}

pub(crate) fn summary_message(summary: &Summary) -> Arc<Message> {
    reminder(&format!("{SUMMARISED}\n\n{}", summary.text))
}

pub(super) fn is_summary(message: &Message) -> bool {
    matches!(message, Message::User { parts } if matches!(&parts[..], [Part::Text(text)] if text.lines().nth(1) == Some(SUMMARISED)))
}

impl Rendering<'_> {
    /// Appends a turn's messages, up to the step with the number `before`.
    pub(crate) fn append(&self, messages: &mut Vec<Arc<Message>>, turn: &Turn, before: u32) {
        let start = messages.len();
        messages.push(self.input(turn.origin(), &turn.input));
        let summary = self
            .summary
            .filter(|summary| summary.until.is_some_and(|until| until.turn == turn.number && until.step > 0));
        messages.extend(summary.map(summary_message));
        let from = summary.and_then(|summary| summary.until).map_or(0, |until| until.step);
        // What the user said in the turn, and the mode that it is in, are never left to a summary.
        let summarised = turn.steps.iter().filter(|step| step.number < from);
        let steered =
            summarised.clone().flat_map(Step::inputs).filter(|input| input.origin() == Origin::User);
        messages.extend(steered.map(|input| self.added(input)));
        messages.extend(
            summarised.rev().find(|step| !step.reminder.is_empty()).map(|step| reminder(&step.reminder)),
        );
        // The provider has accepted whatever came before its last reply.
        let mut unanswered = if summary.is_some() { messages.len() } else { start };
        for step in turn.steps.iter().filter(|step| (from..before).contains(&step.number)) {
            self.append_lead(messages, step);
            if let Some(reply) = assistant_message(step) {
                messages.push(Arc::new(reply));
                if step.reply.as_ref().is_none_or(|reply| reply.finish() != Finish::Filtered) {
                    unanswered = messages.len();
                }
                messages.extend(step.kept_calls().map(|call| self.result(call)));
            }
            // Input that came during a step which has not asked yet is for the step after it.
            let later = step.inputs().filter(|input| !input.leads() && step.end.is_some());
            messages.extend(later.map(|input| self.added(input)));
        }
        if self.censored.contains(&turn.number) {
            for message in &mut messages[unanswered..] {
                if let Message::User { parts } | Message::Tool { parts, .. } = Arc::make_mut(message) {
                    *parts = vec![Part::Text(REFUSED.into())];
                }
            }
        }
        if turn.state() == TurnState::Cancelled {
            messages.push(reminder(INTERRUPTED));
        }
    }

    fn append_lead(&self, messages: &mut Vec<Arc<Message>>, step: &Step) {
        messages.extend(step.inputs().filter(|input| input.leads()).map(|input| self.added(input)));
        if !step.reminder.is_empty() {
            messages.push(reminder(&step.reminder));
        }
    }

    fn added(&self, input: &Input) -> Arc<Message> {
        self.input(input.origin(), &input.content)
    }

    fn input(&self, origin: Origin, content: &[ContentPart]) -> Arc<Message> {
        if origin == Origin::Task {
            return reminder(&ContentPart::join_text(content));
        }
        let parts = content.iter().filter_map(|part| part.kind.as_ref()).map(|kind| match kind {
            content_part::Kind::Text(text) => Part::Text(text.clone()),
            content_part::Kind::Skill(skill) => Part::Text(skill.instructions.clone()),
            content_part::Kind::Attachment(attachment) => self.attachment(attachment),
        });
        Arc::new(Message::User { parts: parts.collect() })
    }

    fn result(&self, call: &ToolCall) -> Arc<Message> {
        let media = call.media.iter().map(|attachment| self.attachment(attachment));
        Arc::new(Message::Tool {
            call_id: call.id.clone(),
            name: call.name.clone(),
            parts: [Part::Text(call.output.clone())].into_iter().chain(media).collect(),
            is_error: call.state() != ToolCallState::Done,
        })
    }

    fn attachment(&self, attachment: &Attachment) -> Part {
        let held = attachment.file_id().and_then(|id| self.media.get(id));
        match (attachment.kind(), &attachment.source, held, attachment_path(attachment)) {
            (AttachmentKind::File, _, _, Some(path)) => Part::Text(format!(
                "[The user attached a file. It is at {}]",
                self.session_dir.join(path).display()
            )),
            (kind, Some(Source::Url(url)), _, _) => {
                Part::MediaUrl { url: url.clone(), is_video: kind == AttachmentKind::Video }
            }
            (_, _, Some(base64), _) => {
                Part::Media { media_type: attachment.media_type.clone(), base64: base64.clone() }
            }
            _ => Part::Text(format!("[The attachment {:?} is no longer available.]", attachment.name)),
        }
    }
}

fn assistant_message(step: &Step) -> Option<Message> {
    let (thinking, answer) = (step.text(TextKind::Thinking), step.text(TextKind::Answer));
    let call = |call: &ToolCall| {
        let (id, name, signature) = (call.id.clone(), call.name.clone(), call.signature.clone());
        Block::Call(myelin_llm::ToolCall { id, name, arguments: call.input_json().to_owned(), signature })
    };
    let is_void = matches!(step.end_kind(), Some(step_end::Kind::Retried(_)));
    if is_void || (answer.trim().is_empty() && step.kept_calls().next().is_none()) {
        return None;
    }
    if step.segments.is_empty() {
        let thought = (!thinking.is_empty()).then_some(Block::Thinking { text: thinking, signature: None });
        let said = (!answer.is_empty()).then_some(Block::Text(answer));
        return Some(Message::Assistant {
            blocks: thought.into_iter().chain(said).chain(step.kept_calls().map(call)).collect(),
        });
    }
    let (mut thinking, mut answer) = (thinking.as_str(), answer.as_str());
    let blocks = step.segments.iter().filter_map(|segment| match segment.kind? {
        segment::Kind::ThinkingBytes(bytes) => {
            Some(Block::Thinking { text: take(&mut thinking, bytes)?, signature: segment.signature.clone() })
        }
        segment::Kind::AnswerBytes(bytes) => take(&mut answer, bytes).map(Block::Text),
        segment::Kind::Call(place) => step.kept_calls().nth(place as usize).map(call),
    });
    Some(Message::Assistant { blocks: blocks.collect() })
}

fn take(text: &mut &str, bytes: u64) -> Option<String> {
    let (taken, rest) = text.split_at_checked(usize::try_from(bytes).ok()?)?;
    *text = rest;
    Some(taken.to_owned())
}
