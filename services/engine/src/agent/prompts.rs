//! The prompt queue: taking prompts in, and aborting them.

use std::sync::Arc;

use myelin_proto::{
    AgentTimeline, ApiError, CancelReason, ClientBinding, ContentPart, ErrorReason, HookResult, Input,
    InputAdded, MAIN_AGENT, Origin, Prompt, PromptState, PromptSubmitted, PromptWithdrawn, SessionUpdated,
    Settings, SettingsPatch, Terms, event::Kind,
};
use prost::Message;

use super::{Core, session::parse_metadata};
use crate::{config::Client, limits};

const TITLE_CHARS: usize = 200;
const LAST_PROMPT_CHARS: usize = 1000;

pub(crate) struct Submission {
    pub(crate) agent_id: String,
    /// The caller has checked that the session never had it.
    pub(crate) prompt_id: String,
    pub(crate) content: Vec<ContentPart>,
    pub(crate) metadata_json: Option<String>,
    pub(crate) settings: SettingsPatch,
    pub(crate) client: Option<Arc<Client>>,
    pub(crate) terms: Option<Terms>,
    /// It joins the running turn, or is refused.
    pub(crate) steer: bool,
    /// Media that the model cannot take is refused.
    pub(crate) needs_media: bool,
    pub(crate) submitted_by: String,
    /// Why a hook refused it.
    pub(crate) blocked: Option<HookResult>,
}

pub(crate) fn one_line(text: &str, max_chars: usize) -> String {
    let characters = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars()));
    characters.skip(1).take(max_chars).collect()
}

impl Core {
    pub(crate) fn submit(&mut self, mut submission: Submission) -> Result<Prompt, ApiError> {
        let agent_id = &submission.agent_id;
        let agent = self.agent(agent_id).ok_or_else(|| {
            ApiError::new(ErrorReason::AgentNotFound, format!("the session has no agent {agent_id:?}"))
        })?;
        let text = ContentPart::join_text(&submission.content);
        if text.trim().is_empty() && ContentPart::attachments(&submission.content).next().is_none() {
            return Err(ApiError::invalid("content", "must not be empty"));
        }
        let metadata = submission.metadata_json.as_deref().map(parse_metadata).transpose()?;
        check_room(agent, text.len())?;
        if submission.steer {
            check_joinable(agent, submission.client.as_deref())?;
        }

        let current = self.settings_of(agent_id).cloned().unwrap_or_default();
        let client = submission.client.as_deref();
        let inherited = if current.model_is_clients { "" } else { &current.model };
        let named = submission.settings.model.as_deref();
        submission.settings.model = Some(self.config.choose_model(named, inherited, client)?.to_owned());
        let settings = self.patched(current, &submission.settings, client)?;
        if submission.needs_media {
            self.config.check_media(&settings.model, client, &submission.content)?;
        }

        let binding = client.map(|client| ClientBinding {
            client_id: client.id.clone(),
            model: settings.model.clone(),
            max_context_tokens: settings.max_context_tokens,
        });
        // A client's model may be one that the turns ahead of its own cannot use.
        let settings =
            match self.settings_of(agent_id).filter(|_| binding.is_some() && !agent.prompts.is_empty()) {
                Some(Settings { model, max_context_tokens, model_is_clients, .. }) => Settings {
                    model: model.clone(),
                    max_context_tokens: *max_context_tokens,
                    model_is_clients: *model_is_clients,
                    ..settings
                },
                None => settings,
            };

        // Nothing is refused from here on.
        if submission.blocked.is_none() && !submission.steer {
            self.set_settings(agent_id, settings);
        }
        if agent_id == MAIN_AGENT && submission.blocked.is_none() {
            self.record(MAIN_AGENT, Kind::SessionUpdated(self.prompted(&text)));
        }
        let mut prompt = Prompt {
            id: submission.prompt_id,
            created_at_ms: self.now_ms,
            origin: Origin::User.into(),
            content: submission.content,
            submitted_by: Some(submission.submitted_by),
            metadata_json: metadata.map(|map| serde_json::Value::Object(map).to_string()).unwrap_or_default(),
            client: binding,
            terms: submission.terms,
            ..Prompt::default()
        };
        if let Some(result) = submission.blocked {
            prompt.set_state(PromptState::Blocked);
            self.record(agent_id, Kind::HookBlocked(result));
            self.record(
                agent_id,
                Kind::PromptSubmitted(PromptSubmitted { prompt: Some(prompt.clone()), queue_length: 0 }),
            );
            return Ok(prompt);
        }
        if submission.steer {
            let prompt = self.enqueue(agent_id, prompt);
            return self.steer(std::slice::from_ref(&prompt.id)).map(|()| prompt);
        }
        if let Some(client) = submission.client {
            self.attach_client(client);
        }
        Ok(self.enqueue(agent_id, prompt))
    }

    /// What a user's prompt changes in the session's entry.
    pub(super) fn prompted(&self, text: &str) -> SessionUpdated {
        let title = self.timeline.session().title.is_empty().then(|| one_line(text, TITLE_CHARS));
        SessionUpdated { title, last_prompt: Some(one_line(text, LAST_PROMPT_CHARS)), ..Default::default() }
    }

    /// Returns the prompt as it then stands: running, or queued.
    pub(super) fn enqueue(&mut self, agent_id: &str, mut prompt: Prompt) -> Prompt {
        let is_idle =
            self.agent(agent_id).is_some_and(|agent| agent.prompts.is_empty() && !agent.is_occupied());
        let waiting = self.agent(agent_id).map_or(0, |agent| agent.queued_prompts().count());
        let queue_length = if is_idle { 0 } else { u32::try_from(waiting + 1).unwrap_or(u32::MAX) };
        prompt.set_state(if is_idle { PromptState::Running } else { PromptState::Queued });
        prompt.created_at_ms = self.now_ms;
        self.record(agent_id, Kind::PromptSubmitted(PromptSubmitted { prompt: Some(prompt), queue_length }));
        if is_idle {
            self.start_turn(agent_id);
        }
        self.agent(agent_id).and_then(|agent| agent.prompts.last()).cloned().unwrap_or_default()
    }

    /// With no id, aborts the main agent's turn or compaction, if it is in one.
    pub(crate) fn abort(&mut self, prompt_id: Option<&str>) -> Result<(), ApiError> {
        let Some(id) = prompt_id else {
            self.cancel_turn(MAIN_AGENT, CancelReason::User);
            return Ok(());
        };
        let (agent_id, prompt) = self.open_prompt(id).ok_or_else(|| {
            ApiError::new(ErrorReason::PromptNotFound, format!("no prompt {id:?} is running or queued"))
        })?;
        let agent_id = agent_id.to_owned();
        if prompt.state() == PromptState::Running {
            self.cancel_turn(&agent_id, CancelReason::User);
        } else {
            self.record(&agent_id, Kind::PromptWithdrawn(PromptWithdrawn { prompt_id: id.to_owned() }));
        }
        Ok(())
    }

    /// All the prompts move, or none.
    pub(crate) fn steer(&mut self, prompt_ids: &[String]) -> Result<(), ApiError> {
        let mut moves = Vec::new();
        for (at, id) in prompt_ids.iter().enumerate() {
            let missing =
                |what| ApiError::new(ErrorReason::PromptNotFound, format!("the prompt {id:?} {what}"));
            let queued = self.open_prompt(id).filter(|(_, prompt)| prompt.state() == PromptState::Queued);
            let (agent_id, prompt) = queued.ok_or_else(|| missing("is not queued"))?;
            let turn = self.agent(agent_id).and_then(AgentTimeline::running_turn);
            turn.filter(|turn| !turn.steps.is_empty())
                .ok_or_else(|| missing("has no running turn to join"))?;
            if !prompt_ids[..at].contains(id) {
                let input = Input {
                    origin: prompt.origin,
                    content: prompt.content.clone(),
                    prompt_id: Some(id.clone()),
                    ..Input::default()
                };
                moves.push((agent_id.to_owned(), input));
            }
        }
        for (agent_id, input) in moves {
            self.add_input(&agent_id, input);
        }
        Ok(())
    }

    /// Adds input to the latest step of the agent's running turn.
    pub(super) fn add_input(&mut self, agent_id: &str, input: Input) {
        self.release_delta();
        let Some(turn) = self.agent(agent_id).and_then(AgentTimeline::running_turn) else { return };
        let Some(step) = turn.steps.last() else { return };
        let input = Some(Input { number: step.next_block_number(), at_ms: self.now_ms, ..input });
        self.record(
            agent_id,
            Kind::InputAdded(InputAdded {
                turn: turn.number,
                active_prompt_id: turn.prompt_id.clone(),
                input,
            }),
        );
    }

    pub(super) fn abort_everything(&mut self) {
        for agent_id in self.agent_ids(|agent| !agent.prompts.is_empty() || agent.is_occupied()) {
            let queued = self.agent(&agent_id).into_iter().flat_map(AgentTimeline::queued_prompts);
            for prompt_id in queued.map(|prompt| prompt.id.clone()).collect::<Vec<_>>() {
                self.record(&agent_id, Kind::PromptWithdrawn(PromptWithdrawn { prompt_id }));
            }
            self.cancel_turn(&agent_id, CancelReason::User);
        }
        self.end_commands(myelin_proto::TaskState::Killed);
    }

    /// A running or queued prompt, and its agent's id.
    pub(crate) fn open_prompt(&self, id: &str) -> Option<(&str, &Prompt)> {
        let mut agents = self.timeline.state().agents.iter();
        agents.find_map(|agent| Some((agent.id(), agent.prompts.iter().find(|prompt| prompt.id == id)?)))
    }
}

fn check_joinable(agent: &AgentTimeline, client: Option<&Client>) -> Result<(), ApiError> {
    let mut waiting = agent.queued_prompts().filter_map(|prompt| prompt.client.as_ref());
    let problem = if agent.running_turn().is_none_or(|turn| turn.steps.is_empty()) {
        "there is no running turn to join"
    } else if client.is_some_and(|client| waiting.any(|binding| binding.client_id == client.id)) {
        // The input is meant for the queued prompt, and must not run under another's terms.
        "this client's prompt still waits behind another turn"
    } else {
        return Ok(());
    };
    Err(ApiError::new(ErrorReason::PromptNotFound, problem))
}

fn check_room(agent: &AgentTimeline, more_bytes: usize) -> Result<(), ApiError> {
    let bytes: usize = agent.queued_prompts().map(Message::encoded_len).sum();
    if agent.queued_prompts().count() < limits::QUEUED_PROMPTS && bytes + more_bytes <= limits::QUEUED_BYTES {
        return Ok(());
    }
    let message = format!(
        "the prompt queue is full: it holds at most {} prompts and {} MiB",
        limits::QUEUED_PROMPTS,
        limits::QUEUED_BYTES >> 20
    );
    Err(ApiError::new(ErrorReason::LimitReached, message).at("content"))
}
