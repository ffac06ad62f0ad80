//! Small readings of the generated messages that both sides of the API need.

use std::ops::AddAssign;

use crate::*;

impl Event {
    pub fn is_volatile(&self) -> bool {
        self.kind.as_ref().is_some_and(event::Kind::is_volatile)
    }
}

impl event::Kind {
    pub fn is_volatile(&self) -> bool {
        matches!(
            self,
            Self::TextDelta(_) | Self::ToolInputDelta(_) | Self::ToolProgressed(_) | Self::TaskOutput(_)
        )
    }
}

impl SessionState {
    pub fn agent(&self, id: &str) -> Option<&AgentTimeline> {
        self.agents.iter().find(|timeline| timeline.id() == id)
    }

    /// Of all agents.
    pub fn pending_interactions(&self) -> impl Iterator<Item = &Interaction> {
        let all = self.agents.iter().flat_map(|timeline| &timeline.interactions);
        all.filter(|interaction| interaction.state() == InteractionState::Pending)
    }

    pub fn status(&self) -> SessionStatus {
        let main = self.agent(MAIN_AGENT).and_then(|timeline| timeline.agent.as_ref());
        SessionStatus {
            activity: self.session.as_ref().and_then(|session| session.activity),
            main_agent: main.map(|agent| Agent { phase: None, ..agent.clone() }),
        }
    }
}

impl AgentTimeline {
    pub fn id(&self) -> &str {
        self.agent.as_ref().map_or("", |agent| &agent.id)
    }

    pub fn running_turn(&self) -> Option<&Turn> {
        self.turns.last().filter(|turn| turn.state() == TurnState::Running)
    }

    pub fn running_step(&self) -> Option<&Step> {
        self.running_turn()?.steps.last().filter(|step| step.end.is_none())
    }

    /// In a turn, or compacting.
    pub fn is_occupied(&self) -> bool {
        self.running_turn().is_some() || self.compaction.is_some()
    }

    pub fn is_busy(&self) -> bool {
        self.is_occupied() || self.tasks.iter().any(|task| task.state() == TaskState::Running)
    }

    /// Whether the running turn's latest attempt is one that leaves out the suspect turns' input.
    pub fn is_testing_suspects(&self) -> bool {
        let earlier = self.running_turn().into_iter().flat_map(|turn| turn.steps.iter().rev().skip(1));
        let mut retries = earlier.map_while(|step| match step.end_kind()? {
            step_end::Kind::Retried(retry) => Some(retry),
            _ => None,
        });
        retries.any(|retry| retry.without_suspects)
    }

    pub fn running_prompt(&self) -> Option<&Prompt> {
        self.prompts.iter().find(|prompt| prompt.state() == PromptState::Running)
    }

    pub fn queued_prompts(&self) -> impl Iterator<Item = &Prompt> {
        self.prompts.iter().filter(|prompt| prompt.state() == PromptState::Queued)
    }
}

impl Agent {
    pub fn is_in_turn(&self) -> bool {
        let kind = self.phase.as_ref().and_then(|phase| phase.kind.as_ref());
        !matches!(kind, None | Some(phase::Kind::Ended(_)))
    }
}

impl Turn {
    /// How many messages it adds to the conversation.
    pub fn message_count(&self) -> u64 {
        let of_step = |step: &Step| {
            usize::from(step.has_message())
                + step.kept_calls().filter(|call| call.is_over()).count()
                + step.inputs().count()
        };
        1 + self.steps.iter().map(of_step).sum::<usize>() as u64
    }

    pub fn duration_ms(&self) -> Option<u64> {
        self.ended_at_ms.map(|end| u64::try_from(end - self.started_at_ms).unwrap_or(0))
    }
}

impl TurnEnded {
    pub fn state(&self) -> TurnState {
        match self.cause {
            None => TurnState::Completed,
            Some(turn_ended::Cause::Failure(_)) => TurnState::Failed,
            Some(turn_ended::Cause::Cancelled(_)) => TurnState::Cancelled,
        }
    }
}

impl Step {
    pub fn text_blocks(&self) -> impl DoubleEndedIterator<Item = &TextBlock> {
        self.frames.iter().filter_map(|frame| match &frame.kind {
            Some(frame::Kind::Text(block)) => Some(block),
            _ => None,
        })
    }

    /// All the step's text of one kind.
    pub fn text(&self, kind: TextKind) -> String {
        self.text_blocks().filter(|block| block.kind() == kind).map(|block| block.text.as_str()).collect()
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.frames.iter().filter_map(|frame| match &frame.kind {
            Some(frame::Kind::Input(input)) => Some(input),
            _ => None,
        })
    }

    /// The number that the next text block or input takes.
    pub fn next_block_number(&self) -> u32 {
        let numbers =
            self.text_blocks().map(|block| block.number).chain(self.inputs().map(|input| input.number));
        numbers.max().unwrap_or(0) + 1
    }

    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.frames.iter().filter_map(|frame| match &frame.kind {
            Some(frame::Kind::ToolCall(call)) => Some(call),
            _ => None,
        })
    }

    /// The calls that are part of the conversation with the model.
    pub fn kept_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.tool_calls()
            .filter(|call| !matches!(call.state(), ToolCallState::Streaming | ToolCallState::Discarded))
    }

    /// Whether the step adds an assistant message to the conversation.
    pub fn has_message(&self) -> bool {
        self.kept_calls().next().is_some()
            || self.text_blocks().any(|block| block.complete && !block.text.is_empty())
    }

    pub fn end_kind(&self) -> Option<&step_end::Kind> {
        self.end.as_ref()?.kind.as_ref()
    }
}

impl ToolCall {
    pub fn is_over(&self) -> bool {
        matches!(self.state(), ToolCallState::Done | ToolCallState::Failed | ToolCallState::Discarded)
    }

    /// The arguments as a JSON object, which is an empty one if the model wrote anything else.
    pub fn input_json(&self) -> &str {
        if self.input_is_json && !self.input_text.is_empty() { &self.input_text } else { "{}" }
    }
}

impl From<TextBlock> for Frame {
    fn from(block: TextBlock) -> Self {
        Self { kind: Some(frame::Kind::Text(block)) }
    }
}

impl From<ToolCall> for Frame {
    fn from(call: ToolCall) -> Self {
        Self { kind: Some(frame::Kind::ToolCall(call)) }
    }
}

impl Interaction {
    pub fn category(&self) -> InteractionKind {
        match self.kind {
            Some(interaction::Kind::Approval(_)) => InteractionKind::Approval,
            Some(interaction::Kind::Questionnaire(_)) => InteractionKind::Question,
            None => InteractionKind::Unspecified,
        }
    }
}

impl Questionnaire {
    /// Each answered question's text, with its chosen labels and free text joined by commas.
    pub fn answers_in_words(&self) -> impl Iterator<Item = (&str, String)> {
        self.questions.iter().filter_map(|question| {
            let answers = &self.response.as_ref()?.answers;
            let answer = answers.iter().find(|answer| answer.question_id == question.id)?;
            let chosen = question.options.iter().filter(|option| answer.option_ids.contains(&option.id));
            let words: Vec<&str> =
                chosen.map(|option| option.label.as_str()).chain(answer.text.as_deref()).collect();
            (!words.is_empty()).then(|| (question.text.as_str(), words.join(", ")))
        })
    }
}

impl ContentPart {
    pub fn text(text: impl Into<String>) -> Self {
        Self { kind: Some(content_part::Kind::Text(text.into())) }
    }

    /// The engine fills in the skill's instructions.
    pub fn skill(name: impl Into<String>, arguments: impl Into<String>) -> Self {
        let skill = SkillUse { name: name.into(), arguments: arguments.into(), ..SkillUse::default() };
        Self { kind: Some(content_part::Kind::Skill(skill)) }
    }

    /// The text of `parts`, a line apart, with a skill as the command that a person would type.
    pub fn join_text(parts: &[Self]) -> String {
        let texts = parts.iter().filter_map(|part| match part.kind.as_ref()? {
            content_part::Kind::Text(text) => Some(text.clone()),
            content_part::Kind::Skill(skill) => {
                Some(format!("/{} {}", skill.name, skill.arguments).trim_end().to_owned())
            }
            content_part::Kind::Attachment(_) => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    pub fn attachments(parts: &[Self]) -> impl Iterator<Item = &Attachment> {
        parts.iter().filter_map(|part| match &part.kind {
            Some(content_part::Kind::Attachment(attachment)) => Some(attachment),
            _ => None,
        })
    }

    pub fn skills(parts: &[Self]) -> impl Iterator<Item = &SkillUse> {
        parts.iter().filter_map(|part| match &part.kind {
            Some(content_part::Kind::Skill(skill)) => Some(skill),
            _ => None,
        })
    }
}

impl Usage {
    /// All the input, cached or not.
    pub fn total_input(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cache_read = self.cache_read.saturating_add(more.cache_read);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
    }
}

impl Failure {
    /// The provider may have found fault with what the request held, and would then do so for ever.
    pub fn is_refusal(&self) -> bool {
        matches!(
            self.kind(),
            FailureKind::ProviderRejected | FailureKind::ProviderFiltered | FailureKind::ContextOverflow
        ) || self.http_status == Some(403)
    }
    /// One that trying again would not mend.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), message: message.into(), http_status: None, transient: false }
    }
}

impl Attachment {
    pub fn file_id(&self) -> Option<&str> {
        match &self.source {
            Some(attachment::Source::FileId(id)) => Some(id),
            _ => None,
        }
    }
}

impl Input {
    /// Whether the model reads it before the reply of its step.
    pub fn leads(&self) -> bool {
        self.origin() == Origin::Task
    }
}

impl Task {
    pub fn subagent(&self) -> Option<&task::Subagent> {
        match &self.kind {
            Some(task::Kind::Subagent(child)) => Some(child),
            _ => None,
        }
    }

    /// Adds to the tail of the output, and drops what no longer fits.
    pub fn append_output(&mut self, text: &str) {
        const TAIL_CHARS: usize = 4096;
        self.output_tail.push_str(text);
        let start = self.output_tail.char_indices().nth_back(TAIL_CHARS - 1).map_or(0, |(at, _)| at);
        self.output_tail.drain(..start);
    }
}

impl Marker {
    pub fn removal(&self) -> Option<&Removal> {
        match &self.kind {
            Some(marker::Kind::Undo(removal) | marker::Kind::Clear(removal)) => Some(removal),
            _ => None,
        }
    }
}

impl Point {
    pub fn is_before(self, other: Self) -> bool {
        (self.turn, self.step) < (other.turn, other.step)
    }
}

impl Activity {
    pub fn status(&self) -> ActivityStatus {
        match self.pending_interaction() {
            InteractionKind::Approval => ActivityStatus::Approval,
            InteractionKind::Question => ActivityStatus::Question,
            InteractionKind::Unspecified if self.busy => ActivityStatus::Running,
            InteractionKind::Unspecified if self.last_turn() == TurnState::Failed => ActivityStatus::Failed,
            InteractionKind::Unspecified => ActivityStatus::Idle,
        }
    }
}
