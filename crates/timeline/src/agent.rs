//! What an event does to its agent's timeline: the dispatch, and the entities beside the turns.

use myelin_proto::{
    Agent, AgentCreated, AgentTimeline, Change, Event, Interaction, InteractionKind, Item, Prompt,
    PromptState, Task, change, event::Kind, item, task,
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
        self.follow_phase();
        if self.timeline.agent != before {
            let agent = self.agent().clone();
            self.changed(change::Kind::Agent(agent));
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
            Kind::SettingsChanged(settings) => self.agent().settings = Some(settings.clone()),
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
            Kind::TaskEnded(task) => self.end_task(task),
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
            ..Agent::default()
        });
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
        self.timeline.queue_held = false;
        self.timeline.prompts.push(prompt.clone());
        // One that runs at once is first shown by its turn's start.
        if prompt.state() == PromptState::Queued {
            self.changed(change::Kind::Prompt(prompt.clone()));
        }
    }

    pub(crate) fn finish_prompt(&mut self, id: &str, state: PromptState) -> Option<()> {
        let at = self.timeline.prompts.iter().position(|prompt| prompt.id == id)?;
        let mut prompt = self.timeline.prompts.remove(at);
        prompt.set_state(state);
        prompt.finished_at_ms = Some(self.event.at_ms);
        self.changed(change::Kind::Prompt(prompt.clone()));
        let turn = prompt.turn.unwrap_or(self.timeline.turn_count.saturating_sub(1));
        self.settle(turn, prompt.position, item::Kind::Prompt(prompt));
        Some(())
    }

    fn open(&mut self, interaction: &Interaction) {
        self.timeline.interactions.push(interaction.clone());
        self.changed(change::Kind::Interaction(interaction.clone()));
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
        self.changed(change::Kind::Interaction(interaction.clone()));
        self.settle(interaction.turn, interaction.position, item::Kind::Interaction(interaction.clone()));
    }

    fn start_task(&mut self, task: &Task) {
        self.timeline.tasks.push(task.clone());
        self.changed(change::Kind::Task(task.clone()));
        self.change_call(&task.tool_call_id, |call| {
            call.task_id = Some(task.id.clone());
            call.child_agent_id =
                task.kind.as_ref().map(|task::Kind::Subagent(child)| child.agent_id.clone());
        });
    }

    fn end_task(&mut self, task: &Task) {
        self.timeline.tasks.retain(|running| running.id != task.id);
        self.changed(change::Kind::Task(task.clone()));
        self.settle(task.turn, task.position, item::Kind::Task(task.clone()));
    }
}
