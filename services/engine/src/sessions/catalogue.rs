//! Creating, finding and listing sessions, none of which wakes one.

use myelin_proto::{
    ApiError, CreateSessionRequest, ErrorReason, Event, ListSessionsRequest, ListSessionsResponse, Session,
};
use myelin_store::{Commit, Listed, SessionFilter};
use myelin_timeline::Timeline;

use super::{not_found, restore};
use crate::{
    agent::{Core, SessionPatch},
    engine::Engine,
    now_ms, storage_failed,
};

const DEFAULT_PAGE: u32 = 100;
const MAX_PAGE: u32 = 1000;

impl Engine {
    pub(crate) async fn create_session(&self, request: CreateSessionRequest) -> Result<Session, ApiError> {
        let CreateSessionRequest { cwd, workspace_id, title, metadata_json, settings } = request;
        let named = match &workspace_id {
            Some(id) => Some(self.workspace(id).await?),
            None => None,
        };
        let path = cwd.or(named.map(|workspace| workspace.root));
        let path =
            path.ok_or_else(|| ApiError::invalid("cwd", "is required unless workspace_id is given"))?;
        let (workspace, is_new) = self.workspace_at(path, "cwd").await?;
        if workspace_id.is_some_and(|id| id != workspace.id) {
            return Err(ApiError::invalid("cwd", "is not the root of the workspace that workspace_id names"));
        }

        let mut core = Core::new(Timeline::default(), self.config.current(), now_ms());
        core.create(
            &workspace,
            SessionPatch { title, metadata_json, settings: settings.unwrap_or_default() },
        )?;
        if is_new {
            self.add_workspace(workspace).await?;
        }
        self.store_new_session(core, None).await
    }

    /// Commits what `core` has recorded as the start of a session. See [`Commit::copy_of`].
    pub(super) async fn store_new_session(
        &self,
        mut core: Core,
        copy_of: Option<(&str, u64)>,
    ) -> Result<Session, ApiError> {
        let round = core.end_round();
        let events: Vec<&Event> = round.updates.iter().filter_map(|update| update.event.as_ref()).collect();
        let (state, session) = (core.timeline().state(), core.timeline().session());
        let commit = Commit {
            after: 0,
            copy_of,
            state,
            events: &events,
            items: &round.items,
            checkpoint: true,
            at_ms: now_ms(),
        };
        self.store.commit(commit).await.map_err(|error| match error {
            myelin_store::Error::Conflict => {
                ApiError::new(ErrorReason::SessionBusy, "the session changed meanwhile; try again")
            }
            other => storage_failed(other),
        })?;
        for event in events {
            self.notices.publish_event(event, session);
        }
        Ok(session.clone())
    }

    pub(crate) async fn session(&self, id: &str) -> Result<Session, ApiError> {
        self.mend(self.store.session(id).await.map_err(storage_failed)?.ok_or_else(|| not_found(id))?).await
    }

    pub(crate) async fn list_sessions(
        &self,
        request: ListSessionsRequest,
    ) -> Result<ListSessionsResponse, ApiError> {
        let size = if request.page_size == 0 { DEFAULT_PAGE } else { request.page_size };
        if size > MAX_PAGE {
            return Err(ApiError::invalid("page_size", format!("must be at most {MAX_PAGE}")));
        }
        if let Some(id) = &request.workspace_id {
            self.workspace(id).await?;
        }
        if let Some(id) = &request.parent_id {
            self.session(id).await?;
        }
        let older_than = self.cursor("before_id", request.before_id.as_deref()).await?;
        let newer_than = self.cursor("after_id", request.after_id.as_deref()).await?;
        let filter = SessionFilter {
            older_than: older_than.as_ref(),
            newer_than: newer_than.as_ref(),
            workspace_id: request.workspace_id.as_deref(),
            parent_id: request.parent_id.as_deref(),
            archived: request.archived,
            busy: request.busy,
            has_prompt: request.has_prompt,
        };
        let rows = self.store.sessions(&filter, size + 1).await.map_err(storage_failed)?;
        let has_more = rows.len() > size as usize;
        let mut sessions = Vec::with_capacity(rows.len());
        for row in rows.into_iter().take(size as usize) {
            // A session that is beyond mending must not take the list with it.
            sessions.extend(
                self.mend(row)
                    .await
                    .inspect_err(|error| tracing::warn!(%error, "leaving a session out of a list")),
            );
        }
        Ok(ListSessionsResponse { sessions, has_more })
    }

    async fn cursor(&self, field: &str, id: Option<&str>) -> Result<Option<Session>, ApiError> {
        let Some(id) = id else { return Ok(None) };
        self.session(id).await.map(Some).map_err(|error| match error.reason {
            ErrorReason::SessionNotFound => ApiError::invalid(field, error.message),
            _ => error,
        })
    }

    async fn mend(&self, row: Listed) -> Result<Session, ApiError> {
        match row {
            Listed::Whole(session) => Ok(session),
            Listed::Damaged { id } => {
                Ok(Box::pin(restore::load(&self.store, &id)).await?.timeline.session().clone())
            }
        }
    }
}
