//! The frames of the running step: streamed text, and tool calls from their first byte to their result.

use myelin_proto::{
    Frame, Input, PromptState, Reply, ReplyRecorded, Step, TextBlock, TextDelta, ToolCall, ToolCallState,
    ToolFinished, ToolInputDelta, ToolRisk, ToolStarted, change, frame,
};

use crate::agent::AgentFold;

fn put(step: &Step, frame: Frame) -> change::Kind {
    change::Kind::Frame(change::FramePut { turn: step.turn, step: step.number, frame: Some(frame) }.into())
}

fn call_in<'a>(step: &'a mut Step, id: &str) -> Option<&'a mut ToolCall> {
    step.frames.iter_mut().rev().find_map(|frame| match &mut frame.kind {
        Some(frame::Kind::ToolCall(call)) if call.id == id => Some(call),
        _ => None,
    })
}

fn open_block(step: &mut Step, kind: i32) -> Option<&mut TextBlock> {
    match &mut step.frames.last_mut()?.kind {
        Some(frame::Kind::Text(block)) if block.kind == kind => Some(block),
        _ => None,
    }
}

impl AgentFold<'_> {
    pub(crate) fn append_text(&mut self, delta: &TextDelta) -> Option<()> {
        let step = self.running_step()?;
        if open_block(step, delta.kind).is_none() {
            let number = step.next_block_number();
            let frame = Frame::from(TextBlock { number, kind: delta.kind, ..TextBlock::default() });
            step.frames.push(frame.clone());
            let opened = put(step, frame);
            self.changed(opened);
        }
        let step = self.running_step()?;
        let (turn, number) = (step.turn, step.number);
        let block = open_block(step, delta.kind)?;
        let append = change::TextAppend {
            turn,
            step: number,
            block: block.number,
            kind: block.kind,
            offset: block.utf16_length,
            text: delta.text.clone(),
        };
        block.text.push_str(&delta.text);
        block.utf16_length += delta.text.encode_utf16().count() as u64;
        self.changed(change::Kind::Append(append));
        Some(())
    }

    pub(crate) fn append_tool_input(&mut self, delta: &ToolInputDelta) -> Option<()> {
        let step = self.running_step()?;
        if let Some(call) = call_in(step, &delta.tool_call_id) {
            call.input_text.push_str(&delta.text);
            if (call.input_text.len() as u64) < 2 * call.input_sent {
                return Some(());
            }
        } else {
            step.frames.push(Frame::from(ToolCall {
                id: delta.tool_call_id.clone(),
                name: delta.tool_name.clone(),
                state: ToolCallState::Streaming.into(),
                input_text: delta.text.clone(),
                ..ToolCall::default()
            }));
        }
        self.change_call(&delta.tool_call_id, |call| call.input_sent = call.input_text.len() as u64)
    }

    pub(crate) fn record_reply(&mut self, recorded: &ReplyRecorded) -> Option<()> {
        let step = self.running_step()?;
        step.frames.clone_from(&recorded.frames);
        step.reply.clone_from(&recorded.reply);
        step.segments.clone_from(&recorded.segments);
        let from_model =
            recorded.frames.iter().filter(|frame| !matches!(frame.kind, Some(frame::Kind::Input(_))));
        let puts: Vec<change::Kind> = from_model.map(|frame| put(step, frame.clone())).collect();
        let header = Step {
            turn: step.turn,
            number: step.number,
            started_at_ms: step.started_at_ms,
            reply: step.reply.clone(),
            reminder: step.reminder.clone(),
            ..Step::default()
        };
        let has_plan = step
            .tool_calls()
            .any(|call| call.plan.as_ref().is_some_and(|plan| plan.risk() == ToolRisk::PlanReview));
        if has_plan && self.timeline.plan_turns.last() != Some(&header.turn) {
            self.timeline.plan_turns.push(header.turn);
        }
        for kind in puts {
            self.changed(kind);
        }
        if let Some(reply) = &recorded.reply {
            self.changed(change::Kind::Step(header.into()));
            self.count_usage(reply);
            self.judge_suspects(reply);
            self.measure_context(reply, &recorded.frames);
        }
        Some(())
    }

    pub(crate) fn count_usage(&mut self, reply: &Reply) {
        let Some(usage) = reply.usage else { return };
        let agent = self.agent();
        *agent.total_usage.get_or_insert_default() += usage;
        *agent.turn_usage.get_or_insert_default() += usage;
        *agent.usage_by_model.entry(reply.model.clone()).or_default() += usage;
    }

    /// The latest step takes it even if it has ended, as one that awaits a retry has.
    pub(crate) fn add_input(&mut self, input: &Input) -> Option<()> {
        let step = self.timeline.turns.last_mut()?.steps.last_mut()?;
        let frame = Frame { kind: Some(frame::Kind::Input(input.clone())) };
        step.frames.push(frame.clone());
        let (turn, added) = (step.turn, put(step, frame));
        self.changed(added);
        self.announced(input.notice.as_ref());
        let prompt =
            self.timeline.prompts.iter_mut().find(|prompt| Some(&prompt.id) == input.prompt_id.as_ref())?;
        (prompt.turn, prompt.steered) = (Some(turn), true);
        self.finish_prompt(input.prompt_id(), PromptState::Completed)
    }

    pub(crate) fn start_tool(&mut self, started: &ToolStarted) -> Option<()> {
        self.change_call(&started.tool_call_id, |call| call.set_state(ToolCallState::Running))
    }

    pub(crate) fn finish_tool(&mut self, finished: &ToolFinished) -> Option<()> {
        let at_ms = self.event.at_ms;
        self.change_call(&finished.tool_call_id, |call| {
            call.set_state(if finished.is_error { ToolCallState::Failed } else { ToolCallState::Done });
            call.output.clone_from(&finished.output);
            call.media.clone_from(&finished.media);
            call.file_change.clone_from(&finished.file_change);
            call.ends_turn = finished.ends_turn;
            call.progress = None;
            call.ended_at_ms = Some(at_ms);
        })
    }

    pub(crate) fn change_call(&mut self, id: &str, change: impl FnOnce(&mut ToolCall)) -> Option<()> {
        let step = self.running_step()?;
        let call = call_in(step, id)?;
        change(call);
        let frame = Frame::from(call.clone());
        let changed = put(step, frame);
        self.changed(changed);
        Some(())
    }
}
