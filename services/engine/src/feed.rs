//! The searchable text of sessions: what it is, the feed of its changes, and one session's as it stands.

use std::{sync::Arc, time::Duration};

use futures_util::{Stream, stream};
use myelin_proto::{
    ApiError, ContentPart, FeedCursor, Origin, Passage, PassageRole, ReadTextRequest, ReadTextResponse, Step,
    TextKind, TextUnit, ToolCall, Turn, WatchTextResponse, step_end, tool_display,
};
use myelin_store::{FeedEntry, FeedSubject, Store};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use crate::{engine::Engine, sessions::Handle, storage_failed};

const PASSAGE_CHARS: usize = 20_000;
/// The least time between two reads for a follower that has caught up. A busy store's commits share one.
const PACE: Duration = Duration::from_millis(40);

struct Follower {
    store: Store,
    grew: watch::Receiver<u64>,
    cursor: FeedCursor,
    /// Set once it has caught up.
    next_read: Option<Instant>,
    restarted: bool,
}

impl Follower {
    async fn next(&mut self) -> Result<WatchTextResponse, myelin_store::Error> {
        if let Some(next_read) = self.next_read {
            self.grew.changed().await.map_err(|_| myelin_store::Error::Closed)?;
            sleep_until(next_read).await;
        }
        self.grew.mark_unchanged();
        let page = self.store.feed_after(self.cursor.number).await?;
        self.cursor = page.entries.last().map_or(self.cursor, |entry| entry.cursor);
        self.next_read = (!page.has_more).then(|| Instant::now() + PACE);
        let units = page.entries.into_iter().map(|mut entry| {
            let is_gone = entry.archived || entry.is_tombstone;
            entry.subject.take_if(|_| is_gone);
            TextUnit { session_gone: is_gone && entry.agent_id.is_empty(), ..unit(entry) }
        });
        Ok(WatchTextResponse {
            restarted: std::mem::take(&mut self.restarted),
            units: units.collect(),
            cursor: Some(self.cursor),
            has_more: page.has_more,
            session_count: if page.has_more { self.store.unarchived_session_count().await? } else { 0 },
        })
    }
}

/// Reads only the store, so it wakes no session.
pub(crate) async fn watch(
    store: Store,
    after: FeedCursor,
) -> Result<impl Stream<Item = Result<WatchTextResponse, ApiError>>, ApiError> {
    let restarted = after.number > 0 && !store.feed_has(after).await.map_err(storage_failed)?;
    let cursor = if restarted { FeedCursor::default() } else { after };
    let follower = Follower { grew: store.watch_feed(), store, cursor, next_read: None, restarted };
    Ok(stream::unfold(follower, |mut follower| async {
        Some((follower.next().await.map_err(storage_failed), follower))
    }))
}

pub(crate) async fn read(
    engine: &Arc<Engine>,
    request: ReadTextRequest,
) -> Result<ReadTextResponse, ApiError> {
    let session = engine.session(&request.session_id).await?;
    // Asked first, so that a turn that ends meanwhile is found in the store. A busy session is awake already.
    let mut running = if session.activity.unwrap_or_default().busy {
        Handle::of(engine, &session.id).read_running_turns(passages).await?
    } else {
        Default::default()
    };
    let after = request.after.as_ref().map(|place| (place.agent_id.as_str(), place.turn));
    let page = engine.store.feed_of(&session.id, after).await.map_err(storage_failed)?;
    let units = page.entries.into_iter().map(|entry| {
        let so_far = match entry.subject {
            Some(FeedSubject::RunningTurn(_)) => running.remove(&(entry.agent_id.clone(), entry.turn)),
            _ => None,
        };
        let stored = unit(entry);
        TextUnit { passages: so_far.unwrap_or(stored.passages), ..stored }
    });
    Ok(ReadTextResponse { units: units.collect(), has_more: page.has_more })
}

fn unit(entry: FeedEntry) -> TextUnit {
    let passages = match entry.subject {
        // Even an empty title is sent, since it stands for the session.
        Some(FeedSubject::Session(session)) => {
            vec![passage(PassageRole::Title, session.title, session.created_at_ms, None)]
        }
        Some(FeedSubject::FinishedTurn(turn) | FeedSubject::RunningTurn(turn)) => passages(&turn),
        None => Vec::new(),
    };
    TextUnit {
        session_id: entry.session_id,
        workspace_id: entry.workspace_id,
        agent_id: entry.agent_id,
        turn: entry.turn,
        passages,
        session_gone: false,
    }
}

/// What people and the model said. Thinking, tools' output and input from anyone but a user are left out.
fn passages(turn: &Turn) -> Vec<Passage> {
    let said = |origin: Origin, content: &[ContentPart], at_ms| {
        (origin == Origin::User)
            .then(|| passage(PassageRole::User, ContentPart::join_text(content), at_ms, None))
    };
    let mut all = Vec::from_iter(said(turn.origin(), &turn.input, turn.started_at_ms));
    for step in &turn.steps {
        let written = |role, text| passage(role, text, step.started_at_ms, Some(step.number));
        if !is_void(step) {
            all.push(written(PassageRole::Assistant, step.text(TextKind::Answer)));
        }
        all.extend(
            step.kept_calls().filter_map(subject).map(|text| written(PassageRole::Tool, text.to_owned())),
        );
        all.extend(step.inputs().filter_map(|input| said(input.origin(), &input.content, input.at_ms)));
    }
    all.retain(|passage| !passage.text.is_empty());
    all
}

/// The next step asks again, and says it all anew.
fn is_void(step: &Step) -> bool {
    matches!(step.end_kind(), Some(step_end::Kind::Retried(_) | step_end::Kind::Crashed(_)))
}

fn subject(call: &ToolCall) -> Option<&str> {
    use tool_display::Kind;
    Some(match call.plan.as_ref()?.display.as_ref()?.kind.as_ref()? {
        Kind::Command(command) => &command.command,
        Kind::Read(read) => &read.path,
        Kind::Write(write) => &write.path,
        Kind::Edit(edit) => &edit.path,
        Kind::Glob(search) | Kind::Grep(search) => &search.path,
        _ => return None,
    })
}

fn passage(role: PassageRole, mut text: String, at_ms: i64, step: Option<u32>) -> Passage {
    if let Some((end, _)) = text.char_indices().nth(PASSAGE_CHARS) {
        text.truncate(end);
    }
    Passage { role: role.into(), text, at_ms, step }
}
