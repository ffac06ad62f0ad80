//! Turns whose client died with the last engine, and so may never attach again.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use myelin_proto::{AgentTimeline, CancelReason, Prompt, PromptWithdrawn, event::Kind};

use super::Core;
use crate::config::Client;

/// A client that is alive finds the next engine well within this.
const GRACE_MS: i64 = 5000;

/// What is known of the clients that prompts are bound to and that have not attached.
#[derive(Default)]
pub(super) struct Absences {
    /// When this engine took up the session.
    pub(super) since_ms: i64,
    /// The ids of those whose approval or question somebody has answered.
    pub(super) answered: HashSet<String>,
    /// Who stands in, by the absent client's id.
    pub(super) heirs: HashMap<String, Arc<Client>>,
}

impl Core {
    /// How long until stranded turns must be looked at, if their clients may still come.
    pub(crate) fn grace_left(&self) -> Option<Duration> {
        let left = u64::try_from(self.absences.since_ms + GRACE_MS - self.now_ms).ok();
        left.filter(|left| *left > 0 && self.stranded().next().is_some()).map(Duration::from_millis)
    }

    pub(super) fn note_answer(&mut self, agent_id: &str) {
        let prompt = self.agent(agent_id).and_then(AgentTimeline::running_prompt);
        let absentee = prompt.and_then(|prompt| self.absentee(prompt)).map(str::to_owned);
        self.absences.answered.extend(absentee);
    }

    /// Hands over or cancels each stranded turn that somebody is waiting for.
    pub(super) fn release_stranded_turns(&mut self) {
        if self.paused || self.grace_left().is_some() {
            return;
        }
        let wanted = self.stranded().filter(|(agent, client_id)| {
            self.absences.answered.contains(*client_id) || self.holds_up_a_prompt(agent)
        });
        let client_ids: HashSet<String> = wanted.map(|(_, client_id)| client_id.to_owned()).collect();
        for client_id in client_ids {
            self.release_turns_of(client_id);
        }
    }

    /// A turn goes on only if somebody asked for that, and never without the hooks and tools lent to it.
    fn release_turns_of(&mut self, client_id: String) {
        let agents = self.timeline.state().agents.iter();
        let prompts = agents.flat_map(|agent| agent.prompts.iter().map(move |prompt| (agent, prompt)));
        let bound = prompts.filter(|(_, prompt)| self.absentee(prompt) == Some(&client_id));
        let (mut running, mut queued, mut has_loan) = (Vec::new(), Vec::new(), false);
        for (agent, prompt) in bound {
            has_loan |= prompt.terms.as_ref().is_some_and(|terms| terms.lender_id.is_some());
            if agent.running_prompt().is_some_and(|running| running.id == prompt.id) {
                running.push(agent.id().to_owned());
            } else {
                queued.push((agent.id().to_owned(), prompt.id.clone()));
            }
        }
        for (agent_id, prompt_id) in queued {
            self.record(&agent_id, Kind::PromptWithdrawn(PromptWithdrawn { prompt_id }));
        }
        let may_go_on = self.absences.answered.remove(&client_id) && !has_loan;
        if let Some(heir) = self.clients.last().filter(|_| may_go_on) {
            self.absences.heirs.insert(client_id, heir.clone());
        } else {
            // A turn that ends as abandoned would hold the queue.
            running.iter().for_each(|agent_id| self.cancel_turn(agent_id, CancelReason::User));
        }
    }

    /// What a person was asked outlives a restart, so only a prompt sent since then can displace it.
    fn holds_up_a_prompt(&self, agent: &AgentTimeline) -> bool {
        let is_asking = self.timeline.state().pending_interactions().next().is_some();
        agent.queued_prompts().any(|prompt| {
            self.absentee(prompt).is_none() && (!is_asking || prompt.created_at_ms >= self.absences.since_ms)
        })
    }

    /// The agents whose turn lacks its client, each with that client's id.
    pub(super) fn stranded(&self) -> impl Iterator<Item = (&AgentTimeline, &str)> {
        let agents = self.timeline.state().agents.iter();
        agents.filter_map(|agent| Some((agent, self.absentee(agent.running_prompt()?)?)))
    }

    fn absentee<'a>(&self, prompt: &'a Prompt) -> Option<&'a str> {
        let client_id = prompt.client.as_ref()?.client_id.as_str();
        self.client(client_id).is_none().then_some(client_id)
    }
}
