//! Making a session from events that happened elsewhere. They are only folded, so nothing in them runs.

use std::sync::Arc;

use myelin_proto::{
    Activity, AgentCreated, AgentTimeline, ApiError, ContentPart, Event, MAIN_AGENT, Origin, Session,
    ToolCall, Workspace, event::Kind,
};
use myelin_timeline::Timeline;
use ulid::Ulid;

use super::Core;
use crate::config::Config;

const NOT_OPEN: &str = "it names nothing that is open";

impl Core {
    pub(crate) fn imported(
        config: Arc<Config>,
        id: String,
        workspace: &Workspace,
        events: Vec<Event>,
    ) -> Result<Self, ApiError> {
        let began_ms = events.first().ok_or_else(|| ApiError::invalid("events", "must not be empty"))?.at_ms;
        let settings = Some(config.default_settings());
        let mut core = Self::new(Timeline::default(), config, began_ms);
        let session = Session {
            id,
            epoch: format!("ep_{}", Ulid::generate()),
            workspace_id: workspace.id.clone(),
            cwd: workspace.root.clone(),
            created_at_ms: began_ms,
            updated_at_ms: began_ms,
            activity: Some(Activity::default()),
            settings: settings.clone(),
            ..Session::default()
        };
        core.record(MAIN_AGENT, Kind::SessionCreated(Box::new(session)));
        core.record(MAIN_AGENT, Kind::AgentCreated(AgentCreated { settings, ..AgentCreated::default() }));
        for (at, event) in events.into_iter().enumerate() {
            core.adopt(event).map_err(|why| {
                ApiError::invalid(format!("events.{at}"), format!("event {at} cannot be imported: {why}"))
            })?;
        }
        let is_open = |agent: &AgentTimeline| {
            agent.is_busy()
                || !(agent.prompts.is_empty()
                    && agent.interactions.is_empty()
                    && agent.unannounced.is_empty())
        };
        if core.timeline.state().agents.iter().any(is_open) {
            return Err(ApiError::invalid("events", "must leave no turn, prompt, task or question open"));
        }
        if !core.timeline.state().grants.is_empty() {
            return Err(ApiError::invalid("events", "must not approve anything for the session"));
        }
        Ok(core)
    }

    fn adopt(&mut self, event: Event) -> Result<(), &'static str> {
        let (agent_id, mut kind) = (event.agent_id, event.kind.ok_or("it has no kind")?);
        self.now_ms = self.now_ms.max(event.at_ms);
        self.check_fit(&agent_id, &kind)?;
        match &mut kind {
            Kind::AgentCreated(created) => created.settings = Some(self.timeline.settings()),
            Kind::InteractionSettled(settled) => {
                let mut pending = self.timeline.state().pending_interactions();
                settled.position = pending.find(|open| open.id == settled.id).ok_or(NOT_OPEN)?.position;
            }
            Kind::TaskEnded(ended) => {
                let mut running = self.agent(&agent_id).into_iter().flat_map(|agent| &agent.tasks);
                ended.position = running.find(|task| task.id == ended.id).ok_or(NOT_OPEN)?.position;
            }
            Kind::PromptSubmitted(submitted) => {
                let by_user = submitted.prompt.as_ref().filter(|prompt| prompt.origin() == Origin::User);
                if let Some(prompt) = by_user {
                    let updated = self.prompted(&ContentPart::join_text(&prompt.content));
                    self.record(MAIN_AGENT, Kind::SessionUpdated(updated));
                }
            }
            _ => {}
        }
        // These two are the only ones that fit and yet change no entity.
        let is_silent = matches!(kind, Kind::PromptSubmitted(_) | Kind::CompactionStarted(_));
        self.record(&agent_id, kind);
        let has_effect = self.updates.last().is_some_and(|update| !update.changes.is_empty());
        if is_silent || has_effect { Ok(()) } else { Err(NOT_OPEN) }
    }

    /// The fold forgives a log that has lost events. An import has no such excuse.
    fn check_fit(&self, agent_id: &str, kind: &Kind) -> Result<(), &'static str> {
        if let Kind::AgentCreated(created) = kind {
            let parent = created.delegation.as_ref().and_then(|made| self.agent(&made.parent_agent_id));
            let is_next = agent_id == self.next_agent_id() && parent.is_some() && created.branch.is_none();
            return is_next.then_some(()).ok_or("a new agent must take the next id and have a parent");
        }
        let agent = self.agent(agent_id).ok_or("its agent does not exist")?;
        let (turn, step) = (agent.running_turn(), agent.running_step());
        let fits = match kind {
            Kind::TurnStarted(started) => turn.is_none() && started.turn == agent.turn_count,
            Kind::TurnEnded(ended) => step.is_none() && turn.is_some_and(|turn| turn.number == ended.turn),
            Kind::StepStarted(started) => {
                let next = turn.map(|turn| (turn.number, turn.steps.len() + 1));
                step.is_none() && next == Some((started.turn, started.step as usize))
            }
            Kind::StepEnded(ended) => {
                ended.end.is_some() && step.is_some_and(|step| step.tool_calls().all(ToolCall::is_over))
            }
            Kind::PromptSubmitted(_)
            | Kind::ReplyRecorded(_)
            | Kind::ToolStarted(_)
            | Kind::ToolFinished(_)
            | Kind::InteractionOpened(_)
            | Kind::InteractionSettled(_)
            | Kind::TaskStarted(_)
            | Kind::TaskEnded(_)
            | Kind::InputAdded(_)
            | Kind::TodosReplaced(_)
            | Kind::CompactionStarted(_)
            | Kind::CompactionEnded(_)
            | Kind::WarningRaised(_) => true,
            _ => return Err("only the engine records its kind"),
        };
        fits.then_some(()).ok_or("it is out of order")
    }
}
