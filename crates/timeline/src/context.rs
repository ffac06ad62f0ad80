//! The size of the model's context, and the events that shrink it: compaction, undo and clear.

use myelin_proto::{
    AgentTimeline, CompactionEnded, ContentPart, Finish, Frame, Reply, TodoList, TurnsRemoved, change,
    content_part, event::Kind, frame, item, marker,
};

use crate::agent::AgentFold;

const ATTACHMENT_TOKENS: u64 = 1500;

/// Close for English and code, and for Chinese, whose characters take three bytes each.
pub fn estimate_tokens(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}

fn content_tokens(parts: &[ContentPart]) -> u64 {
    let sizes = parts.iter().filter_map(|part| part.kind.as_ref()).map(|kind| match kind {
        content_part::Kind::Text(text) => estimate_tokens(text),
        content_part::Kind::Skill(skill) => estimate_tokens(&skill.instructions),
        content_part::Kind::Attachment(_) => ATTACHMENT_TOKENS,
    });
    sizes.sum()
}

impl AgentFold<'_> {
    pub(crate) fn estimate_growth(&mut self, kind: &Kind) {
        self.timeline.uncounted_tokens += match kind {
            Kind::TurnStarted(started) => content_tokens(&started.input),
            Kind::InputAdded(added) => added.input.as_ref().map_or(0, |input| content_tokens(&input.content)),
            Kind::ToolFinished(finished) => {
                estimate_tokens(&finished.output) + ATTACHMENT_TOKENS * finished.media.len() as u64
            }
            _ => 0,
        };
    }

    /// Takes the provider's count if it gave one.
    pub(crate) fn measure_context(&mut self, reply: &Reply, frames: &[Frame]) {
        let written = frames.iter().map(|frame| match &frame.kind {
            Some(frame::Kind::Text(block)) => estimate_tokens(&block.text),
            Some(frame::Kind::ToolCall(call)) => estimate_tokens(&call.input_text),
            Some(frame::Kind::Input(_)) | None => 0,
        });
        let counted = reply.usage.filter(|usage| usage.total_input() > 0);
        let tokens = counted.map_or_else(
            || {
                self.agent()
                    .context_tokens
                    .saturating_add(self.timeline.uncounted_tokens + written.sum::<u64>())
            },
            |usage| usage.total_input().saturating_add(usage.output),
        );
        self.set_context_tokens(tokens);
    }

    /// A reply clears the suspect turns, unless it came only once their input was left out.
    pub(crate) fn judge_suspects(&mut self, reply: &Reply) {
        if reply.finish() != Finish::Filtered {
            let suspects = std::mem::take(&mut self.timeline.suspect_turns);
            if self.timeline.is_testing_suspects() {
                self.timeline.censored_turns.extend(suspects);
            }
        }
    }

    fn set_context_tokens(&mut self, tokens: u64) {
        self.agent().context_tokens = tokens;
        self.timeline.uncounted_tokens = 0;
    }

    pub(crate) fn end_compaction(&mut self, ended: &CompactionEnded) {
        self.timeline.compaction = None;
        let Some(completed) = &ended.completed else { return };
        if let Some(reply) = &completed.reply {
            self.count_usage(reply);
        }
        self.set_context_tokens(completed.tokens_after);
        self.timeline.summary.clone_from(&completed.summary);
        self.timeline.told_to_plan = false;
        self.mark(marker::Kind::Compaction(completed.summary.clone().unwrap_or_default()));
    }

    pub(crate) fn remove_turns(&mut self, removed: &TurnsRemoved) -> Option<()> {
        let removal = removed.removal.clone()?;
        self.settled.retain(|item| {
            let stays = matches!(item.kind, Some(item::Kind::Prompt(_) | item::Kind::Task(_)));
            stays || item.agent_id != self.event.agent_id || item.turn < removal.from_turn
        });
        self.timeline.turn_count = removal.from_turn;
        let AgentTimeline { plan_turns, suspect_turns, censored_turns, .. } = &mut *self.timeline;
        for turns in [plan_turns, suspect_turns, censored_turns] {
            turns.retain(|turn| *turn < removal.from_turn);
        }
        self.timeline.unannounced.retain(|task| task.turn < removal.from_turn);
        self.set_context_tokens(removed.context_tokens);
        if !removed.clear {
            self.mark(marker::Kind::Undo(removal));
            return Some(());
        }
        self.timeline.summary = None;
        self.mark(marker::Kind::Clear(removal));
        let todos = self.timeline.todos.as_mut()?;
        *todos = TodoList { items: Vec::new(), updated_at_ms: self.event.at_ms };
        let todos = todos.clone();
        self.changed(change::Kind::Todos(todos));
        Some(())
    }
}
