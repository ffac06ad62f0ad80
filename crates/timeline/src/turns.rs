//! Turns and steps: their starts and ends.

use myelin_proto::{
    CancelReason, Phase, PromptState, Step, StepEnded, StepStarted, Turn, TurnEnded, TurnResumed,
    TurnStarted, TurnState, Usage, change, item, marker, phase, step_end, turn_ended::Cause,
};

use crate::agent::AgentFold;

impl AgentFold<'_> {
    pub(crate) fn running_step(&mut self) -> Option<&mut Step> {
        self.timeline.turns.last_mut()?.steps.last_mut().filter(|step| step.end.is_none())
    }

    /// Any turn before this one is over, even if the log has lost its end. Its prompt must not run again.
    fn close_earlier_turns(&mut self, turn: u32, prompt_id: &str) {
        let timeline = &mut *self.timeline;
        let earlier = timeline.prompts.iter().position(|prompt| prompt.id == prompt_id).unwrap_or(0);
        timeline.prompts.drain(..earlier);
        timeline.prompts.retain(|prompt| prompt.turn.is_none_or(|its| its >= turn));
        timeline.interactions.retain(|open| open.turn >= turn);
        timeline.turns.retain(|running| running.number >= turn);
        timeline.turn_count = turn + 1;
    }

    pub(crate) fn start_turn(&mut self, started: &TurnStarted) {
        self.close_earlier_turns(started.turn, &started.prompt_id);
        let turn = Turn {
            number: started.turn,
            state: TurnState::Running.into(),
            origin: started.origin,
            prompt_id: started.prompt_id.clone(),
            input: started.input.clone(),
            notice: started.notice.clone(),
            began_in_plan_mode: self.agent().settings.as_ref().is_some_and(|settings| settings.plan_mode),
            todos_before: self.timeline.todos.as_ref().map(|todos| todos.items.clone()).unwrap_or_default(),
            started_at_ms: self.event.at_ms,
            ..Turn::default()
        };
        self.changed(change::Kind::Turn(turn.clone().into()));
        self.timeline.turns = vec![turn];
        self.timeline.crashes = 0;
        self.announced(started.notice.as_ref());
        self.agent().turn_usage = Some(Usage::default());
        if let Some(prompt) = self.timeline.prompts.iter_mut().find(|prompt| prompt.id == started.prompt_id) {
            prompt.set_state(PromptState::Running);
            prompt.turn = Some(started.turn);
            let prompt = prompt.clone();
            self.changed(change::Kind::Prompt(prompt.into()));
        }
    }

    pub(crate) fn resume_turn(&mut self, resumed: &TurnResumed) {
        if resumed.work_lost {
            self.timeline.crashes += 1;
            self.timeline.crashed_in_step = self.running_step().is_some();
        }
    }

    pub(crate) fn end_turn(&mut self, ended: &TurnEnded) -> Option<()> {
        self.close_earlier_turns(ended.turn, &ended.prompt_id);
        let Some(mut turn) = self.timeline.turns.pop() else {
            self.timeline.prompts.retain(|prompt| prompt.id != ended.prompt_id);
            return None;
        };
        turn.set_state(ended.state());
        turn.ended_at_ms = Some(self.event.at_ms);
        turn.usage = self.agent().turn_usage;
        let (prompt_state, note) = match &ended.cause {
            None => (PromptState::Completed, None),
            Some(Cause::Failure(failure)) => {
                turn.failure = Some(failure.clone());
                self.timeline.suspect_turns.extend(failure.is_refusal().then_some(turn.number));
                (PromptState::Failed, Some(marker::Kind::Notice(failure.clone())))
            }
            Some(Cause::Cancelled(reason)) => {
                self.timeline.queue_held = *reason == i32::from(CancelReason::Abandoned);
                (PromptState::Aborted, Some(marker::Kind::Interruption(*reason)))
            }
        };
        let end = phase::Ended { state: turn.state, duration_ms: ended.duration_ms };
        let step = turn.steps.last().map_or(0, |step| step.number);
        let since_ms = self.event.at_ms;
        self.agent().phase =
            Some(Phase { turn: turn.number, step, since_ms, kind: Some(phase::Kind::Ended(end)) });

        let steps = std::mem::take(&mut turn.steps);
        self.changed(change::Kind::Turn(turn.clone().into()));
        self.settle(turn.number, self.event.position, item::Kind::FinishedTurn(Turn { steps, ..turn }));
        if let Some(note) = note {
            self.mark(note);
        }
        self.finish_prompt(&ended.prompt_id, prompt_state)
    }

    pub(crate) fn start_step(&mut self, started: &StepStarted) -> Option<()> {
        let step = Step {
            turn: started.turn,
            number: started.step,
            started_at_ms: self.event.at_ms,
            reminder: started.reminder.clone(),
            ..Step::default()
        };
        self.timeline.told_to_plan =
            self.agent().settings.as_ref().is_some_and(|settings| settings.plan_mode);
        self.timeline.turns.last_mut()?.steps.push(step.clone());
        self.changed(change::Kind::Step(step.into()));
        Some(())
    }

    pub(crate) fn end_step(&mut self, ended: &StepEnded) -> Option<()> {
        let at_ms = self.event.at_ms;
        let step = self.running_step()?;
        step.end.clone_from(&ended.end);
        step.ended_at_ms = Some(at_ms);
        let completed = matches!(step.end_kind(), Some(step_end::Kind::Completed(_)));
        let body = (std::mem::take(&mut step.frames), std::mem::take(&mut step.segments));
        let header = step.clone();
        (step.frames, step.segments) = body;
        self.changed(change::Kind::Step(header.into()));
        // A run of crashes ends with the first step that gets through without one.
        if !std::mem::take(&mut self.timeline.crashed_in_step) && completed {
            self.timeline.crashes = 0;
        }
        Some(())
    }
}
