//! Subagents: an `Agent` call is a task that ends with the child's turn.

use myelin_proto::{
    AgentCreated, AgentTimeline, CancelReason, ContentPart, Delegation, Origin, Prompt, Settings, Task,
    TaskState, TurnEnded, event::Kind, task, turn_ended::Cause,
};
use myelin_tools::AgentCall;
use rand::distr::{Alphanumeric, SampleString};

use super::{Core, tasks::in_background};
use crate::{new_prompt_id, toolbox::Profile};

fn delegation(agent: &AgentTimeline) -> Option<&Delegation> {
    agent.agent.as_ref()?.delegation.as_ref()
}

impl Core {
    /// Gives the call's output if the subagent runs in the background. The error is for the model.
    pub(super) fn delegate(
        &mut self,
        parent_id: &str,
        call_id: &str,
        call: AgentCall,
    ) -> Result<Option<String>, String> {
        if call.background {
            self.check_room_for_task()?;
        }
        let settings =
            Settings { plan_mode: false, ..self.settings_of(parent_id).cloned().unwrap_or_default() };
        let (child_id, profile) = match call.resume.as_deref().filter(|id| !id.is_empty()) {
            Some(child_id) => {
                let profile = self.profile_to_resume(parent_id, child_id)?;
                self.set_settings(child_id, settings.clone());
                (child_id.to_owned(), profile)
            }
            None => {
                let profile = Profile::of_subagent(call.subagent_type.as_deref())?.name().to_owned();
                let child_id = self.next_agent_id();
                let delegation = Some(Delegation {
                    parent_agent_id: parent_id.to_owned(),
                    tool_call_id: call_id.to_owned(),
                    profile: profile.clone(),
                    description: call.description.clone(),
                });
                self.record(
                    &child_id,
                    Kind::AgentCreated(AgentCreated {
                        delegation,
                        settings: Some(settings.clone()),
                        branch: None,
                    }),
                );
                (child_id, profile)
            }
        };
        let prompt = Prompt {
            id: new_prompt_id(),
            origin: Origin::ParentAgent.into(),
            content: vec![ContentPart::text(call.prompt)],
            client: self.binding(parent_id).cloned(),
            terms: self.terms(parent_id).cloned(),
            ..Prompt::default()
        };
        let child = task::Subagent {
            agent_id: child_id.clone(),
            profile,
            prompt_id: prompt.id.clone(),
            model: settings.model,
            thinking: settings.thinking,
            ..task::Subagent::default()
        };
        let task = Task {
            id: format!("agent-{}", Alphanumeric.sample_string(&mut rand::rng(), 8).to_lowercase()),
            turn: self.turn_number(parent_id),
            tool_call_id: call_id.to_owned(),
            state: TaskState::Running.into(),
            description: call.description,
            started_at_ms: self.now_ms,
            kind: Some(task::Kind::Subagent(child)),
            detached: call.background,
            quiet: self.binding(parent_id).is_some(),
            ..Task::default()
        };
        let output = task.detached.then(|| in_background(&task));
        self.record(parent_id, Kind::TaskStarted(task));
        self.enqueue(&child_id, prompt);
        Ok(output)
    }

    fn profile_to_resume(&self, parent_id: &str, child_id: &str) -> Result<String, String> {
        let child = self.agent(child_id);
        match child.and_then(delegation).filter(|made| made.parent_agent_id == parent_id) {
            None => Err(format!("You have no subagent {child_id:?} to resume.")),
            Some(_) if child.is_some_and(|child| !child.prompts.is_empty()) => {
                Err(format!("{child_id} is still busy."))
            }
            Some(made) => Ok(made.profile.clone()),
        }
    }

    /// Ends the task, and the call, that waited for this turn of a subagent.
    pub(super) fn report_to_parent(&mut self, child_id: &str, ended: &TurnEnded, answer: String) {
        let Some(agent) = self.agent(child_id).and_then(|child| child.agent.as_ref()) else { return };
        let Some(parent) = agent.delegation.as_ref().and_then(|made| self.agent(&made.parent_agent_id))
        else {
            return;
        };
        let waits = |task: &&Task| task.subagent().is_some_and(|child| child.prompt_id == ended.prompt_id);
        let Some(mut task) = parent.tasks.iter().find(waits).cloned() else { return };

        let (state, outcome) = match &ended.cause {
            None => (TaskState::Completed, answer),
            Some(Cause::Failure(failure)) => (TaskState::Failed, failure.message.clone()),
            Some(Cause::Cancelled(_)) => {
                (TaskState::Killed, "The subagent was stopped before it finished.".to_owned())
            }
        };
        let output = format!("agent_id: {child_id}\n\n{outcome}");
        task.set_state(state);
        task.ended_at_ms = Some(self.now_ms);
        task.outcome = outcome;
        if let Some(task::Kind::Subagent(child)) = &mut task.kind {
            (child.usage, child.context_tokens) = (agent.turn_usage, agent.context_tokens);
        }
        let (parent_id, call_id) = (parent.id().to_owned(), task.tool_call_id.clone());
        let detached = task.detached;
        self.record(&parent_id, Kind::TaskEnded(task));
        if detached {
            return;
        }
        self.finish_call(
            &parent_id,
            &call_id,
            if state == TaskState::Completed { Ok(output) } else { Err(output) },
        );
    }

    pub(super) fn cancel_subagents(&mut self, parent_id: &str, reason: CancelReason) {
        let tasks = self.agent(parent_id).into_iter().flat_map(|parent| &parent.tasks);
        for child_id in tasks
            .filter(|task| !task.detached)
            .filter_map(Task::subagent)
            .map(|child| child.agent_id.clone())
            .collect::<Vec<_>>()
        {
            self.cancel_turn(&child_id, reason);
        }
    }
}
