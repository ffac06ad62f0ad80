//! What changes a session's past or its existence: undo, clear, fork and delete. And its title.

use myelin_proto::{
    ApiError, ErrorReason, ForkRequest, GetTimelineRequest, MAIN_AGENT, MAX_PAGE_TURNS, Marker, Origin,
    Removal, Session, Summary, Turn, TurnsRemoved, get_timeline_request::Cursor, item, marker,
    undo_response::Refusal,
};
use myelin_store::{Direction, ItemSelection};
use tokio::sync::oneshot;

use super::{Handle, restore, stopped};
use crate::{
    agent::{Core, SessionPatch, one_line},
    blocking,
    context::{self, Media, Rendering},
    now_ms,
    toolbox::PLAN_BYTES,
    work::summary,
};

const TITLE_TURNS: u32 = 3;
const TITLE_INPUT_TOKENS: u64 = 2000;
const TITLE_CHARS: usize = 80;

/// Where the main agent stands while it is not in a turn.
struct Standing {
    session: Session,
    /// The first turn that can be undone.
    floor: u32,
}

impl Handle {
    async fn standing(&self) -> Result<Standing, ApiError> {
        self.visit(|actor| {
            actor.core.check_unoccupied()?;
            let summary = actor.core.timeline().agent(MAIN_AGENT).and_then(|main| main.summary.as_ref());
            Ok(Standing {
                session: actor.core.timeline().session().clone(),
                floor: summary.map_or(0, |summary| summary.turn_count),
            })
        })
        .await?
    }

    /// The main agent's turns, oldest first.
    pub(super) async fn turns(&self, page_size: u32, cursor: Option<Cursor>) -> Result<Vec<Turn>, ApiError> {
        let page =
            self.timeline(GetTimelineRequest { page_size, cursor, ..GetTimelineRequest::default() }).await?;
        Ok(page.state.unwrap_or_default().agents.into_iter().next().unwrap_or_default().turns)
    }

    pub(crate) async fn undo(&self, count: u32) -> Result<Option<Refusal>, ApiError> {
        let Standing { session, floor } = self.standing().await?;
        let mut removed = TurnsRemoved {
            message_count: session.message_count,
            context_tokens: session.context_tokens,
            ..TurnsRemoved::default()
        };
        let (mut from_turn, mut found, mut first) = (session.turn_count, 0, None);
        while found < count {
            let cursor = (from_turn < session.turn_count).then_some(Cursor::BeforeTurn(from_turn));
            let page = self.turns((count - found).min(MAX_PAGE_TURNS), cursor).await?;
            if page.last().is_none_or(|turn| turn.number < floor) {
                return Ok(Some(Refusal { undoable_count: found, at_compaction: floor > 0 }));
            }
            for turn in page.into_iter().rev().take_while(|turn| turn.number >= floor) {
                from_turn = turn.number;
                found += u32::from(turn.origin() == Origin::User);
                removed.message_count = removed.message_count.saturating_sub(turn.message_count());
                let first_usage = turn.steps.iter().find_map(|step| step.reply.as_ref()?.usage);
                removed.context_tokens =
                    first_usage.map_or(removed.context_tokens, |usage| usage.total_input());
                first = Some(turn);
            }
        }
        self.remove_turns(&session, first, removed).await.map(|()| None)
    }

    pub(crate) async fn clear(&self) -> Result<(), ApiError> {
        self.remove_turns(
            &self.standing().await?.session,
            None,
            TurnsRemoved { clear: true, ..TurnsRemoved::default() },
        )
        .await
    }

    /// Removes the turns from `first` on, or all.
    async fn remove_turns(
        &self,
        session: &Session,
        first: Option<Turn>,
        mut removed: TurnsRemoved,
    ) -> Result<(), ApiError> {
        let from_turn = first.as_ref().map_or(0, |turn| turn.number);
        let read = restore::Read {
            turns: from_turn..u32::MAX,
            selection: ItemSelection::Markers,
            direction: Direction::OldestFirst,
            max_bytes: usize::MAX,
        };
        let items = restore::items(&self.engine.store, &self.session_id, MAIN_AGENT, read).await?.items;
        let markers = items.into_iter().filter_map(|item| match item.kind? {
            item::Kind::Marker(marker) => Some(without_payload(marker)),
            _ => None,
        });
        removed.removal =
            Some(Removal { from_turn, turn_count: session.turn_count, markers: markers.collect() });
        let seen = session.clone();
        self.change(move |core| core.remove_turns(removed, first, &seen)).await
    }

    pub(crate) async fn fork(&self, request: ForkRequest) -> Result<Session, ApiError> {
        let (timeline, position) =
            self.visit(|actor| (actor.core.timeline().clone(), actor.stored_position())).await?;
        let mut core = Core::new(timeline, self.engine.config.current(), now_ms());
        core.fork(
            SessionPatch {
                title: request.title,
                metadata_json: request.metadata_json,
                ..SessionPatch::default()
            },
            request.as_child,
        )?;
        let fork = self.engine.store_new_session(core, Some((&self.session_id, position))).await?;
        let [from, to] =
            [&self.session_id, &fork.id].map(|id| self.engine.tool_workspace(&fork.cwd, id, None));
        // Most sessions have no plan.
        let _ = blocking(move || {
            to.put_session_file(
                &myelin_tools::plan_file("".as_ref()),
                &from.read_bytes(&from.plan_file(), PLAN_BYTES)?,
            )
        })
        .await;
        Ok(fork)
    }

    pub(crate) async fn delete(&self) -> Result<(), ApiError> {
        let (done, outcome) = oneshot::channel();
        self.visit(|actor| actor.deletions.push(done)).await?;
        outcome.await.map_err(|_| stopped())?
    }

    pub(crate) async fn generate_title(&self) -> Result<String, ApiError> {
        let unavailable = |why: &str| {
            ApiError::new(ErrorReason::TitleUnavailable, format!("no title can be generated: {why}"))
        };
        let alias = self
            .visit(|actor| actor.core.check_title_is_free().map(|()| actor.core.timeline().settings().model))
            .await??;
        let (site, mut messages) = (self.site().await?, Vec::new());
        let session_dir = self.engine.home.session_dir(&self.session_id);
        for turn in self.turns(TITLE_TURNS, Some(Cursor::FromTurn(0))).await? {
            // A step that is still running may have calls without results.
            let before =
                turn.steps.iter().find(|step| step.end.is_none()).map_or(u32::MAX, |step| step.number);
            Rendering { media: &Media::new(), session_dir: &session_dir, summary: None, censored: &[] }
                .append(&mut messages, &turn, before);
        }
        if messages.is_empty() {
            return Err(unavailable("the session has no prompt yet"));
        }
        let asked =
            summary::ask(&site, &alias, &messages, context::TITLE_REQUEST.to_owned(), TITLE_INPUT_TOKENS)
                .await;
        let (text, _) = asked.map_err(|failure| unavailable(&failure.message))?;
        // A local model may put its reasoning in the answer.
        let text = text.rsplit("</think>").next().unwrap_or("").trim_start();
        let line = text
            .lines()
            .next()
            .unwrap_or("")
            .trim_matches(|c: char| c.is_whitespace() || "\"'`*#“”".contains(c));
        let title = Some(one_line(line, TITLE_CHARS))
            .filter(|title| !title.is_empty())
            .ok_or_else(|| unavailable("the model wrote none"))?;
        self.change(move |core| core.set_generated_title(title.clone()).map(|()| title)).await
    }
}

fn without_payload(mut marker: Marker) -> Marker {
    match &mut marker.kind {
        Some(marker::Kind::Compaction(summary)) => *summary = Summary::default(),
        Some(marker::Kind::Undo(removal) | marker::Kind::Clear(removal)) => *removal = Removal::default(),
        _ => {}
    }
    marker
}
