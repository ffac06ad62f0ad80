//! Local clients, whose environment and models a turn may depend on, and which are never stored.

use std::sync::Arc;

use myelin_proto::{AgentTimeline, ClientBinding, PromptWithdrawn, event::Kind};

use super::Core;
use crate::config::Client;

impl Core {
    pub(crate) fn attach_client(&mut self, client: Arc<Client>) {
        self.clients.retain(|known| known.id != client.id);
        self.absences.answered.remove(&client.id);
        self.clients.push(client);
        self.stirred = true;
    }

    pub(super) fn binding(&self, agent_id: &str) -> Option<&ClientBinding> {
        self.agent(agent_id)?.running_prompt()?.client.as_ref()
    }

    /// The client that an agent's running turn came with. Work without a prompt follows on from the last.
    pub(crate) fn client_of(&self, agent_id: &str) -> Option<Arc<Client>> {
        let Some(prompt) = self.agent(agent_id).and_then(AgentTimeline::running_prompt) else {
            return self.clients.last().cloned();
        };
        self.client(&prompt.client.as_ref()?.client_id).cloned()
    }

    /// The client with this id, or else the one that has adopted its turns.
    pub(super) fn client(&self, id: &str) -> Option<&Arc<Client>> {
        self.clients.iter().find(|client| client.id == id).or_else(|| self.absences.heirs.get(id))
    }

    pub(super) fn forget_unneeded_clients(&mut self) {
        let agents = &self.timeline.state().agents;
        let bindings =
            agents.iter().flat_map(|agent| &agent.prompts).filter_map(|prompt| prompt.client.as_ref());
        let followed = self.clients.last().filter(|_| agents.iter().any(AgentTimeline::is_busy)).cloned();
        self.absences.heirs.retain(|id, _| bindings.clone().any(|binding| binding.client_id == *id));
        self.clients.retain(|client| {
            bindings.clone().any(|binding| binding.client_id == client.id)
                || followed.as_ref().is_some_and(|last| Arc::ptr_eq(last, client))
        });
    }

    /// A client waits for its prompt, and would wait for ever behind a queue that is held.
    pub(super) fn withdraw_bound_prompts(&mut self, agent_id: &str) {
        let queued = self.agent(agent_id).into_iter().flat_map(AgentTimeline::queued_prompts);
        let bound = queued.filter(|prompt| prompt.client.is_some()).map(|prompt| prompt.id.clone());
        for prompt_id in bound.collect::<Vec<_>>() {
            self.record(agent_id, Kind::PromptWithdrawn(PromptWithdrawn { prompt_id }));
        }
    }
}
