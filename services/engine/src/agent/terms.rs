//! A prompt's terms, which hold for its turn alone and so leave nothing behind for other clients.

use myelin_proto::{Agent, ApiError, PermissionMode, Terms};
use prost::Message;

use super::Core;
use crate::limits;

pub(crate) fn check_terms(terms: &Terms) -> Result<(), ApiError> {
    if terms.encoded_len() > limits::METADATA_BYTES {
        return Err(ApiError::invalid("terms", format!("must be at most {} bytes", limits::METADATA_BYTES)));
    }
    PermissionMode::try_from(terms.permission_mode)
        .map(drop)
        .map_err(|_| ApiError::invalid("terms.permission_mode", "is not a known mode"))
}

impl Core {
    pub(super) fn terms(&self, agent_id: &str) -> Option<&Terms> {
        self.agent(agent_id)?.running_prompt()?.terms.as_ref()
    }

    /// Without terms, the session's mode holds for all its agents.
    pub(super) fn permission_mode(&self, agent_id: &str) -> PermissionMode {
        match self.terms(agent_id).map(Terms::permission_mode) {
            None | Some(PermissionMode::Unspecified) => {
                let settings = self.timeline.session().settings.as_ref();
                settings.map_or(PermissionMode::Manual, |settings| settings.permission_mode())
            }
            Some(mode) => mode,
        }
    }

    pub(super) fn max_steps(&self, agent_id: &str) -> usize {
        let own = self.terms(agent_id).map(|terms| terms.max_steps as usize);
        own.filter(|steps| *steps > 0).unwrap_or(self.config.max_steps_per_turn.get())
    }

    pub(super) fn max_attempts(&self, agent_id: &str) -> u32 {
        let own = self.terms(agent_id).map(|terms| terms.max_attempts);
        own.filter(|attempts| *attempts > 0).unwrap_or(self.config.max_attempts.get())
    }

    /// The agent with the settings that its running turn has in effect.
    pub(crate) fn agent_under_terms(&self, agent_id: &str) -> Agent {
        let mut agent = self.agent(agent_id).and_then(|timeline| timeline.agent.clone()).unwrap_or_default();
        if let (Some(terms), Some(settings)) = (self.terms(agent_id), &mut agent.settings) {
            settings.set_permission_mode(self.permission_mode(agent_id));
            settings.disabled_tools.extend_from_slice(&terms.withheld_tools);
        }
        if let (Some(binding), Some(settings)) = (self.binding(agent_id), &mut agent.settings) {
            (settings.model, settings.max_context_tokens) =
                (binding.model.clone(), binding.max_context_tokens);
        }
        agent
    }

    /// Newest first, so that no queued prompt starts when the one before it ends.
    pub(crate) fn abort_prompts_of(&mut self, lender_id: &str) {
        let prompts = self.timeline.state().agents.iter().flat_map(|agent| agent.prompts.iter().rev());
        let bound = prompts.filter(|prompt| {
            prompt.terms.as_ref().is_some_and(|terms| terms.lender_id.as_deref() == Some(lender_id))
        });
        for id in bound.map(|prompt| prompt.id.clone()).collect::<Vec<_>>() {
            // A subagent's prompt may have ended with its parent's.
            let _ = self.abort(Some(&id));
        }
    }
}
