//! Each agent's finished turns as messages, loaded at its first model call and then kept up to date.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use myelin_llm::Message;
use myelin_proto::{
    AgentTimeline, ApiError, AttachmentKind, Branch, Item, MAIN_AGENT, Summary, ToolCallState, Turn, item,
};
use myelin_store::{Direction, ItemSelection, Owner};
use myelin_timeline::Timeline;

use super::restore;
use crate::{
    blocking,
    context::{self, Media, Rendering},
    site::Site,
    storage_failed,
};

type Messages = Vec<Arc<Message>>;

#[derive(Default)]
pub(super) struct Contexts {
    finished: HashMap<String, Messages>,
    /// An attached file has an empty entry once it is in the session's folder.
    media: Media,
    /// For each loaded context, the turns that it has censored.
    censored: HashMap<String, Vec<u32>>,
    /// Calls that were cut short are in no message, but clients have seen their ids.
    pub(super) discarded_calls: Arc<HashSet<String>>,
}

fn finished_turns<'a>(items: &'a [Item], agent_id: &'a str) -> impl Iterator<Item = &'a Turn> {
    items.iter().filter(move |item| item.agent_id == agent_id).filter_map(|item| match &item.kind {
        Some(item::Kind::FinishedTurn(turn)) => Some(turn),
        _ => None,
    })
}

/// A stretch of one agent's conversation.
struct Stretch<'a> {
    agent_id: &'a str,
    summary: Option<&'a Summary>,
    censored: &'a [u32],
    /// The last turn is taken only up to the step `before_step`.
    end_turn: u32,
    before_step: u32,
}

impl Contexts {
    pub(super) fn forget(&mut self, agent_id: &str) {
        self.finished.remove(agent_id);
        self.media.clear();
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.finished.retain(|agent_id, _| keep(agent_id));
        self.censored.retain(|agent_id, _| keep(agent_id));
    }

    /// Adds turns that have just finished to the contexts that are loaded.
    pub(super) async fn follow(
        &mut self,
        site: &Site,
        timeline: &Timeline,
        settled: &[Item],
    ) -> Result<(), ApiError> {
        for item in settled {
            let Some(item::Kind::FinishedTurn(turn)) = &item.kind else { continue };
            let Some(mut messages) = self.finished.remove(&item.agent_id) else { continue };
            let summary = timeline.agent(&item.agent_id).and_then(|agent| agent.summary.as_ref());
            self.append(site, &mut messages, (summary, &[]), turn, u32::MAX).await?;
            self.finished.insert(item.agent_id.clone(), messages);
        }
        Ok(())
    }

    /// An agent's context, with its running turn up to the step `before_step`, or not at all if that is 0.
    /// `settled` is what the next commit is going to store.
    pub(super) async fn messages(
        &mut self,
        site: &Site,
        timeline: &Timeline,
        settled: &[Item],
        agent: &AgentTimeline,
        before_step: u32,
    ) -> Result<Messages, ApiError> {
        let (agent_id, summary) = (agent.id(), agent.summary.as_ref());
        // A compaction has no second attempt in which to find out what is refused.
        let doubts = agent.is_testing_suspects() || agent.compaction.is_some();
        let censored = [&agent.censored_turns[..], if doubts { &agent.suspect_turns } else { &[] }].concat();
        if !self.finished.contains_key(agent_id) || self.censored.get(agent_id) != Some(&censored) {
            let mut messages = Vec::new();
            let branch =
                agent.agent.as_ref().and_then(|agent| agent.branch.as_ref()).filter(|_| summary.is_none());
            if let Some(Branch { until: Some(until), summary }) = branch {
                let (end_turn, before_step) =
                    if until.step == 0 { (until.turn, u32::MAX) } else { (until.turn + 1, until.step) };
                let shared = Stretch {
                    agent_id: MAIN_AGENT,
                    summary: summary.as_ref(),
                    censored: timeline.agent(MAIN_AGENT).map_or(&[], |main| &main.censored_turns),
                    end_turn,
                    before_step,
                };
                self.load(site, timeline, settled, shared, &mut messages).await?;
            }
            let end_turn = agent.running_turn().map_or(agent.turn_count, |turn| turn.number);
            self.load(
                site,
                timeline,
                settled,
                Stretch { agent_id, summary, censored: &censored, end_turn, before_step: u32::MAX },
                &mut messages,
            )
            .await?;
            self.finished.insert(agent_id.to_owned(), messages);
            self.censored.insert(agent_id.to_owned(), censored);
        }
        let mut messages = self.finished.get(agent_id).cloned().unwrap_or_default();
        if let Some(turn) = agent.running_turn().filter(|_| before_step > 0) {
            self.append(site, &mut messages, (summary, &[]), turn, before_step).await?;
        }
        Ok(messages)
    }

    async fn load(
        &mut self,
        site: &Site,
        timeline: &Timeline,
        settled: &[Item],
        stretch: Stretch<'_>,
        messages: &mut Messages,
    ) -> Result<(), ApiError> {
        let Stretch { agent_id, summary, censored, end_turn, before_step } = stretch;
        let start = summary.and_then(|summary| summary.until).unwrap_or_default();
        // A summary that ends within a turn is placed there.
        messages.extend(summary.filter(|_| start.step == 0).map(context::summary_message));
        let turns = start.turn..end_turn;
        let read = restore::Read {
            turns: turns.clone(),
            selection: ItemSelection::Conversation,
            direction: Direction::OldestFirst,
            max_bytes: usize::MAX,
        };
        let stored = restore::items(&site.engine.store, &site.session_id, agent_id, read).await?.items;
        // Turns that are not stored yet take the place of stored ones with their numbers, which an undo has removed.
        let running = timeline.agent(agent_id).and_then(AgentTimeline::running_turn);
        // Of two stored endings of a turn, which only damage leads to, the first counts, as it does in pages.
        let stored: Vec<Item> = stored.into_iter().rev().collect();
        let all = finished_turns(&stored, agent_id).chain(finished_turns(settled, agent_id)).chain(running);
        let by_number: BTreeMap<u32, &Turn> = all.map(|turn| (turn.number, turn)).collect();
        for turn in by_number.into_values().filter(|turn| turns.contains(&turn.number)) {
            let before = if turn.number + 1 == end_turn { before_step } else { u32::MAX };
            self.append(site, messages, (summary, censored), turn, before).await?;
        }
        Ok(())
    }

    async fn append(
        &mut self,
        site: &Site,
        messages: &mut Messages,
        (summary, censored): (Option<&Summary>, &[u32]),
        turn: &Turn,
        before_step: u32,
    ) -> Result<(), ApiError> {
        for attachment in context::attachments_of(turn).collect::<Vec<_>>() {
            let Some(id) = attachment.file_id().filter(|id| !self.media.contains_key(*id)) else { continue };
            let read = site.engine.store.read_file(Owner::Session(&site.session_id), id).await;
            let Some(bytes) = read.map_err(storage_failed)? else { continue };
            let path =
                context::attachment_path(attachment).filter(|_| attachment.kind() == AttachmentKind::File);
            self.media.insert(id.to_owned(), prepare(site, path, bytes).await);
        }
        for call in turn
            .steps
            .iter()
            .flat_map(|step| step.tool_calls())
            .filter(|call| call.state() == ToolCallState::Discarded)
        {
            Arc::make_mut(&mut self.discarded_calls).insert(call.id.clone());
        }
        let session_dir = site.engine.home.session_dir(&site.session_id);
        Rendering { media: &self.media, session_dir: &session_dir, summary, censored }.append(
            messages,
            turn,
            before_step,
        );
        Ok(())
    }
}

/// Encodes media for a request. A file with a `path` is put where tools can read it instead: the store has
/// the lasting copy, so a fork or a restored backup has its attachments too.
async fn prepare(site: &Site, path: Option<PathBuf>, bytes: Vec<u8>) -> Arc<str> {
    let workspace = site.workspace();
    blocking(move || {
        let Some(path) = path else { return STANDARD.encode(bytes).into() };
        if let Err(problem) = workspace.put_session_file(&path, &bytes) {
            tracing::warn!(problem, "cannot hand an attached file to tools");
        }
        "".into()
    })
    .await
}
