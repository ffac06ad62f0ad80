//! From records to events: steps.
//!
//! Kimi CLI runs calls while the model still writes, and here the whole reply comes first. So the reply's
//! event is placed at its first piece, and filled in when the step ends.

use myelin_proto::{
    Failure, FailureKind, Finish, Frame, Input, InputAdded, Origin, PromptState, Reply, ReplyRecorded, Retry,
    StepEnd, StepEnded, StepStarted, TextBlock, TextKind, Usage, event::Kind, step_end,
};

use super::calls::OpenCall;
use super::turns::Converter;
use crate::record::{self, StepRetry, TokenUsage};

/// Recordings do not name the model.
const MODEL: &str = "imported";

#[derive(Default)]
pub(super) struct OpenStep {
    /// False for the output of a slash command.
    pub(super) asks_model: bool,
    pub(super) pieces: Vec<Piece>,
    /// The place of the reply among the events.
    reply_at: Option<usize>,
    block_count: u32,
    is_measured: bool,
    usage: Option<Usage>,
    /// Input has joined it, so the reply is over.
    is_steered: bool,
}

pub(super) enum Piece {
    Text(TextBlock),
    Call(Box<OpenCall>),
}

impl OpenStep {
    pub(super) fn calls(&mut self) -> impl DoubleEndedIterator<Item = &mut OpenCall> {
        self.pieces.iter_mut().filter_map(|piece| match piece {
            Piece::Call(call) => Some(&mut **call),
            Piece::Text(_) => None,
        })
    }

    pub(super) fn answer(&self) -> String {
        let answers = self.pieces.iter().filter_map(|piece| match piece {
            Piece::Text(block) if block.kind() == TextKind::Answer => Some(block.text.as_str()),
            _ => None,
        });
        answers.collect()
    }

    pub(super) fn is_cut_short(&self, reports_usage: bool) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Call(call) if !call.is_finished))
            || (self.asks_model && !self.is_measured && (reports_usage || self.pieces.is_empty()))
    }
}

impl Converter {
    pub(super) fn begin_step(&mut self, agent: usize) -> &mut OpenStep {
        self.end_step(agent, step_end::Kind::Completed(step_end::Completed {}));
        let turn = self.turn(agent);
        turn.step_count += 1;
        let started = StepStarted { turn: turn.number, step: turn.step_count, ..StepStarted::default() };
        self.record(agent, Kind::StepStarted(started));
        self.agents[agent].step.insert(OpenStep::default())
    }

    /// The step that a piece of a reply belongs to, with the reply's event in place.
    pub(super) fn replying_step(&mut self, agent: usize) -> &mut OpenStep {
        if self.agents[agent].step.as_ref().is_none_or(|step| step.is_steered) {
            self.begin_step(agent);
        }
        let placed = self.agents[agent].step.as_ref().and_then(|step| step.reply_at);
        let at = placed.unwrap_or_else(|| self.record(agent, Kind::ReplyRecorded(ReplyRecorded::default())));
        let step = self.agents[agent].step.get_or_insert_default();
        step.reply_at = Some(at);
        step
    }

    pub(super) fn write(&mut self, agent: usize, kind: TextKind, text: &str) {
        let step = self.replying_step(agent);
        if let Some(Piece::Text(block)) = step.pieces.last_mut()
            && block.kind() == kind
        {
            return block.text.push_str(text);
        }
        step.block_count += 1;
        let (number, text) = (step.block_count, text.to_owned());
        step.pieces.push(Piece::Text(TextBlock {
            number,
            kind: kind.into(),
            text,
            complete: true,
            utf16_length: 0,
        }));
    }

    pub(super) fn measure(&mut self, agent: usize, usage: Option<TokenUsage>) {
        let step = self.agents[agent].step.as_ref();
        if step.is_none_or(|step| step.is_steered || (usage.is_none() && step.pieces.is_empty())) {
            return;
        }
        let step = self.replying_step(agent);
        step.is_measured = true;
        if let Some(TokenUsage { input_other, output, input_cache_read, input_cache_creation }) = usage {
            let (cache_read, cache_write) = (input_cache_read, input_cache_creation);
            step.usage = Some(Usage { input: input_other, output, cache_read, cache_write });
        }
    }

    pub(super) fn steer(&mut self, agent: usize, input: record::Input) {
        if self.agents[agent].step.is_none() {
            self.begin_step(agent);
        }
        let step = self.agents[agent].step.get_or_insert_default();
        (step.is_steered, step.block_count) = (true, step.block_count + 1);
        let (number, at_ms) = (step.block_count, self.now_ms);
        let (id, content) = (self.new_id("msg"), self.media.content(input));
        self.submit(agent, id.clone(), PromptState::Queued, content.clone());
        let input =
            Input { number, origin: Origin::User.into(), content, at_ms, prompt_id: Some(id), notice: None };
        let turn = self.turn(agent);
        let added =
            InputAdded { turn: turn.number, active_prompt_id: turn.prompt_id.clone(), input: Some(input) };
        self.record(agent, Kind::InputAdded(added));
    }

    /// Wire goes on in the same step, and here the next attempt is a step of its own.
    pub(super) fn retry(&mut self, agent: usize, retry: StepRetry) {
        for piece in self.agents[agent].step.iter_mut().flat_map(|step| &mut step.pieces) {
            if let Piece::Text(block) = piece {
                block.text.clear();
            }
        }
        let kind = match retry.status_code {
            None => FailureKind::ProviderConnection,
            Some(429) => FailureKind::ProviderRateLimit,
            Some(_) => FailureKind::ProviderOverloaded,
        };
        let failure = Failure {
            http_status: retry.status_code,
            transient: true,
            ..Failure::new(kind, retry.error_type)
        };
        let retried = Retry {
            without_suspects: false,
            failed_attempt: retry.next_attempt.saturating_sub(1),
            max_attempts: retry.max_attempts,
            delay_ms: (retry.wait_s * 1000.0) as u64,
            failure: Some(failure),
        };
        self.end_step(agent, step_end::Kind::Retried(retried));
        self.begin_step(agent).asks_model = true;
    }

    pub(super) fn end_step(&mut self, agent: usize, end: step_end::Kind) {
        self.abandon_calls(agent);
        let Some(mut step) = self.agents[agent].step.take() else { return };
        let finish = if step.calls().next().is_some() { Finish::ToolUse } else { Finish::EndTurn };
        let is_whole =
            step.is_measured || (step.reply_at.is_some() && matches!(end, step_end::Kind::Completed(_)));
        let reply = is_whole.then(|| Reply {
            model: MODEL.into(),
            finish: finish.into(),
            usage: step.usage,
            ..Reply::default()
        });
        let turn = self.turn(agent);
        let (turn, number) = (turn.number, turn.step_count);
        let frames = step.pieces.into_iter().map(|piece| match piece {
            Piece::Text(block) => {
                Frame::from(TextBlock { utf16_length: block.text.encode_utf16().count() as u64, ..block })
            }
            Piece::Call(call) => self.seal_call(turn, *call).into(),
        });
        let recorded = ReplyRecorded { frames: frames.collect(), reply: reply.clone(), segments: Vec::new() };
        if let Some(at) = step.reply_at {
            self.events[at].kind = Some(Kind::ReplyRecorded(recorded));
        }
        let end = Some(StepEnd { kind: Some(end) });
        self.record(agent, Kind::StepEnded(StepEnded { turn, step: number, end, reply }));
    }
}
