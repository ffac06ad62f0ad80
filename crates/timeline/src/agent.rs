//! What an event does to its agent's timeline: the dispatch, and the entities beside the turns.

use myelin_proto::{
    Agent, AgentCreated, AgentTimeline, Change, Event, Interaction, InteractionKind, Item, Note, Prompt,
    PromptState, Settings, change, event::Kind, item, marker,
};

use crate::activity;

/// One event on its way into one agent's timeline. A method that gives `None` found that the event
/// does not fit, and reported no change.
pub(crate) struct AgentFold<'a> {
    pub(crate) timeline: &'a mut AgentTimeline,
    pub(crate) event: &'a Event,
    pub(crate) changes: &'a mut Vec<Change>,
    pub(crate) settled: &'a mut Vec<Item>,
}

impl AgentFold<'_> {
    pub(crate) fn apply(mut self, kind: &Kind) {
        if kind.is_volatile() {
            self.dispatch(kind);
            return;
        }
        let before = self.timeline.agent.clone();
        self.dispatch(kind);
        self.estimate_growth(kind);
        self.follow_phase();
        if self.timeline.agent != before {
            let agent = self.agent().clone();
            self.changed(change::Kind::Agent(agent.into()));
        }
    }

    fn dispatch(&mut self, kind: &Kind) -> Option<()> {
        match kind {
            Kind::TextDelta(delta) => self.append_text(delta)?,
            Kind::ToolInputDelta(delta) => self.append_tool_input(delta)?,
            Kind::ToolProgressed(progressed) => {
                self.change_call(&progressed.tool_call_id, |call| {
                    call.progress.clone_from(&progressed.progress)
                })?;
            }
            Kind::AgentCreated(created) => self.create(created),
            Kind::SettingsChanged(settings) => self.change_settings(settings),
            Kind::PromptSubmitted(submitted) => self.submit(submitted.prompt.as_ref()?),
            Kind::PromptWithdrawn(withdrawn) => {
                self.finish_prompt(&withdrawn.prompt_id, PromptState::Aborted)?
            }
            Kind::TurnStarted(started) => self.start_turn(started),
            Kind::TurnResumed(resumed) => self.resume_turn(resumed),
            Kind::TurnEnded(ended) => self.end_turn(ended)?,
            Kind::StepStarted(started) => self.start_step(started)?,
            Kind::ReplyRecorded(recorded) => self.record_reply(recorded)?,
            Kind::StepEnded(ended) => self.end_step(ended)?,
            Kind::InteractionOpened(interaction) => self.open(interaction),
            Kind::InteractionSettled(interaction) => self.close(interaction),
            Kind::ToolStarted(started) => self.start_tool(started)?,
            Kind::ToolFinished(finished) => self.finish_tool(finished)?,
            Kind::TaskStarted(task) => self.start_task(task),
            Kind::TaskDetached(task) => self.detach_task(task),
            Kind::TaskOutput(output) => self.append_task_output(output)?,
            Kind::TaskEnded(task) => self.end_task(task),
            Kind::InputAdded(added) => self.add_input(added.input.as_ref()?)?,
            Kind::CompactionStarted(started) => self.timeline.compaction = Some(started.clone()),
            Kind::CompactionEnded(ended) => self.end_compaction(ended),
            Kind::TurnsRemoved(removed) => self.remove_turns(removed)?,
            Kind::FailureNoted(failure) => self.mark(marker::Kind::Notice(failure.clone())),
            Kind::WarningRaised(note) => self.mark(marker::Kind::Warning(note.clone())),
            Kind::HookBlocked(result) => self.mark(marker::Kind::Hook(result.clone())),
            Kind::TodosReplaced(todos) => {
                self.timeline.todos = Some(todos.clone());
                self.changed(change::Kind::Todos(todos.clone()));
            }
            Kind::SessionCreated(_)
            | Kind::SessionUpdated(_)
            | Kind::ArchiveChanged(_)
            | Kind::ActivityChanged(_) => {}
        }
        Some(())
    }

    pub(crate) fn agent(&mut self) -> &mut Agent {
        self.timeline.agent.get_or_insert_default()
    }

    pub(crate) fn changed(&mut self, kind: change::Kind) {
        self.changes.push(Change { kind: Some(kind) });
    }

    pub(crate) fn settle(&mut self, turn: u32, position: u64, kind: item::Kind) {
        self.settled.push(Item { agent_id: self.event.agent_id.clone(), turn, position, kind: Some(kind) });
    }

    fn create(&mut self, created: &AgentCreated) {
        self.timeline.agent = Some(Agent {
            id: self.event.agent_id.clone(),
            delegation: created.delegation.clone(),
            created_at_ms: self.event.at_ms,
            settings: created.settings.clone(),
            branch: created.branch.clone(),
            ..Agent::default()
        });
    }

    fn change_settings(&mut self, settings: &Settings) {
        let before = self.agent().settings.replace(settings.clone());
        match (before.is_some_and(|before| before.plan_mode), settings.plan_mode) {
            (false, true) => self.mark(marker::Kind::PlanEntered(Note::default())),
            (true, false) => self.mark(marker::Kind::PlanExited(Note::default())),
            _ => {}
        }
    }

    fn follow_phase(&mut self) {
        let Some(next) = activity::of_agent(self.timeline, self.event.at_ms) else { return };
        let phase = &mut self.agent().phase;
        if phase
            .as_ref()
            .is_none_or(|now| (now.turn, now.step, &now.kind) != (next.turn, next.step, &next.kind))
        {
            *phase = Some(next);
        }
    }

    fn submit(&mut self, prompt: &Prompt) {
        self.timeline.prompts.push(prompt.clone());
        if prompt.state() == PromptState::Blocked {
            self.finish_prompt(&prompt.id, PromptState::Blocked);
            return;
        }
        self.timeline.queue_held = false;
        // One that runs at once is first shown by its turn's start.
        if prompt.state() == PromptState::Queued {
            self.changed(change::Kind::Prompt(prompt.clone().into()));
        }
    }

    pub(crate) fn finish_prompt(&mut self, id: &str, state: PromptState) -> Option<()> {
        let at = self.timeline.prompts.iter().position(|prompt| prompt.id == id)?;
        let mut prompt = self.timeline.prompts.remove(at);
        prompt.set_state(state);
        prompt.finished_at_ms = Some(self.event.at_ms);
        self.changed(change::Kind::Prompt(prompt.clone().into()));
        let turn = prompt.turn.unwrap_or(self.timeline.turn_count.saturating_sub(1));
        self.settle(turn, prompt.position, item::Kind::Prompt(prompt));
        Some(())
    }

    fn open(&mut self, interaction: &Interaction) {
        self.timeline.interactions.push(interaction.clone());
        self.changed(change::Kind::Interaction(interaction.clone().into()));
        self.change_call(&interaction.tool_call_id, |call| {
            let link = match interaction.category() {
                InteractionKind::Question => &mut call.question_id,
                InteractionKind::Approval | InteractionKind::Unspecified => &mut call.approval_id,
            };
            *link = Some(interaction.id.clone());
        });
    }

    fn close(&mut self, interaction: &Interaction) {
        self.timeline.interactions.retain(|open| open.id != interaction.id);
        self.changed(change::Kind::Interaction(interaction.clone().into()));
        self.settle(interaction.turn, interaction.position, item::Kind::Interaction(interaction.clone()));
    }
}
