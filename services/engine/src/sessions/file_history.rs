//! What a turn did to files, from the versions that its edits kept.

use std::{collections::BTreeMap, time::Duration};

use myelin_proto::{
    ApiError, FileChange, FileVersion, GetTimelineRequest, ListFileChangesResponse, Task, Turn,
    get_timeline_request::Cursor, list_file_changes_response::Entry,
};
use myelin_store::Owner;
use similar::{ChangeTag, TextDiff};

use super::Handle;
use crate::{blocking, storage_failed};

/// Past this, a diff gives up on being the shortest.
const DIFF_TIME: Duration = Duration::from_millis(500);

impl Handle {
    pub(crate) async fn file_changes(
        &self,
        number: u32,
        only: Option<&str>,
    ) -> Result<ListFileChangesResponse, ApiError> {
        let (mut turns, tasks) = self.turn_of(None, number).await?;
        let turn_exists = !turns.is_empty();
        let is_of_turn = |task: &&Task| {
            turns.iter().any(|turn| task.turn == turn.number && task.started_at_ms >= turn.started_at_ms)
        };
        for child in tasks.iter().filter(is_of_turn).filter_map(Task::subagent).collect::<Vec<_>>() {
            if let Some(number) = self.prompt(&child.prompt_id).await?.prompt.and_then(|prompt| prompt.turn) {
                turns.extend(self.turn_of(Some(child.agent_id.clone()), number).await?.0);
            }
        }

        let mut calls: Vec<_> =
            turns.iter().flat_map(|turn| &turn.steps).flat_map(|step| step.tool_calls()).collect();
        calls.sort_by_key(|call| call.ended_at_ms);
        let mut by_path = BTreeMap::<&str, FileChange>::new();
        for change in calls.into_iter().filter_map(|call| call.file_change.as_ref()) {
            by_path.entry(&change.path).or_insert_with(|| change.clone()).after.clone_from(&change.after);
        }
        let is_unchanged = |change: &FileChange| {
            change.before == change.after
                && change.after.as_ref().is_some_and(|after| after.file_id.is_some())
        };
        by_path.retain(|_, change| !is_unchanged(change));
        if let Some(path) = only {
            let entry = by_path.remove(path).map(|change| Entry { change: Some(change), ..Entry::default() });
            return Ok(ListFileChangesResponse { entries: entry.into_iter().collect(), turn_exists });
        }
        let mut entries = Vec::new();
        for change in by_path.into_values() {
            let contents =
                self.content(change.before.as_ref()).await?.zip(self.content(change.after.as_ref()).await?);
            let counted = blocking(move || {
                contents.map(|(before, after)| count_lines(&before, &after)).unwrap_or_default()
            })
            .await;
            entries.push(Entry { change: Some(change), ..counted });
        }
        Ok(ListFileChangesResponse { entries, turn_exists })
    }

    async fn turn_of(
        &self,
        agent_id: Option<String>,
        number: u32,
    ) -> Result<(Vec<Turn>, Vec<Task>), ApiError> {
        let request = GetTimelineRequest {
            agent_id,
            page_size: 1,
            cursor: Some(Cursor::FromTurn(number)),
            ..GetTimelineRequest::default()
        };
        let agents = self.timeline(request).await?.state.unwrap_or_default().agents;
        Ok(agents
            .into_iter()
            .find(|agent| !agent.turns.is_empty())
            .map(|agent| (agent.turns, agent.tasks))
            .unwrap_or_default())
    }

    /// Empty for a file that did not exist, and `None` for one that was not kept.
    async fn content(&self, version: Option<&FileVersion>) -> Result<Option<Vec<u8>>, ApiError> {
        match version.map(|version| version.file_id.as_deref()) {
            None => Ok(Some(Vec::new())),
            Some(None) => Ok(None),
            Some(Some(id)) => self
                .engine
                .store
                .read_file(Owner::Session(&self.session_id), id)
                .await
                .map_err(storage_failed),
        }
    }
}

fn count_lines(before: &[u8], after: &[u8]) -> Entry {
    if before.contains(&0) || after.contains(&0) {
        return Entry { binary: true, ..Entry::default() };
    }
    let (before, after) = (String::from_utf8_lossy(before), String::from_utf8_lossy(after));
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&*before, &*after);
    let count = |tag| diff.iter_all_changes().filter(|change| change.tag() == tag).count() as u64;
    Entry { additions: count(ChangeTag::Insert), deletions: count(ChangeTag::Delete), ..Entry::default() }
}
