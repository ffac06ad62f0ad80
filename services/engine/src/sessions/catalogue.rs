//! Creating, finding and listing sessions, none of which wakes one.

use futures_util::TryFutureExt;
use myelin_proto::{
    ApiError, CreateSessionRequest, ErrorReason, Event, ListSessionsRequest, ListSessionsResponse, Paging,
    QueryGroupsRequest, QueryGroupsResponse, QuerySessionsRequest, QuerySessionsResponse, Session,
    SessionQuery, query_groups_response::Group,
};
use myelin_store::{Commit, Listed, Page, SessionFilter};
use myelin_timeline::Timeline;

use super::{not_found, restore};
use crate::{
    agent::{Core, SessionPatch},
    engine::Engine,
    limits, notices, now_ms, storage_failed,
};

const DEFAULT_PAGE: u32 = 100;
const MAX_PAGE: u32 = 1000;
const MAX_QUERY_PAGE: u32 = 10_000;
const MAX_WORKSPACES: usize = 1000;

impl Engine {
    pub(crate) async fn create_session(&self, request: CreateSessionRequest) -> Result<Session, ApiError> {
        let CreateSessionRequest { cwd, workspace_id, title, metadata_json, settings, session_id } = request;
        if let Some(id) = &session_id {
            limits::check_session_id(id)?;
            if self.store.head(id).await.map_err(storage_failed)?.is_some() {
                return Err(ApiError::invalid("session_id", format!("there is a session {id:?} already")));
            }
        }
        let named = match &workspace_id {
            Some(id) => Some(self.listed_workspace(id).await?),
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
            session_id,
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
        let notices = notices::of_events(&events, session);
        let commit = Commit {
            notices: &notices,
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
        self.announce_committed(notices);
        self.tap.publish(&session.id, events);
        Ok(session.clone())
    }

    pub(crate) async fn session(&self, id: &str) -> Result<Session, ApiError> {
        self.mend(self.store.session(id).await.map_err(storage_failed)?.ok_or_else(|| not_found(id))?).await
    }

    pub(crate) async fn list_sessions(
        &self,
        request: ListSessionsRequest,
    ) -> Result<ListSessionsResponse, ApiError> {
        let paging =
            Paging { size: page_size("page_size", request.page_size, MAX_PAGE)?, ..Paging::default() };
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
            parent_id: request.parent_id.as_deref(),
            busy: request.busy,
            query: SessionQuery {
                workspace_ids: request.workspace_id.into_iter().collect(),
                archived: request.archived,
                has_prompt: request.has_prompt,
                ..SessionQuery::default()
            },
        };
        let page = self.page(&filter, &paging).await?;
        Ok(ListSessionsResponse { sessions: page.items, has_more: page.next.is_some() })
    }

    pub(crate) async fn query_sessions(
        &self,
        request: QuerySessionsRequest,
    ) -> Result<QuerySessionsResponse, ApiError> {
        let (filter, paging) = checked(request.query, request.paging)?;
        let total = self.store.count_sessions(&filter).map_err(storage_failed);
        let (page, total) = tokio::try_join!(self.page(&filter, &paging), total)?;
        Ok(QuerySessionsResponse { sessions: page.items, total, next: page.next })
    }

    pub(crate) async fn query_groups(
        &self,
        request: QueryGroupsRequest,
    ) -> Result<QueryGroupsResponse, ApiError> {
        let (mut filter, paging) = checked(request.query, request.paging)?;
        let size = page_size("group_size", request.group_size, MAX_QUERY_PAGE)?;
        let (page, total) =
            tokio::try_join!(self.store.groups(&filter, &paging), self.store.count_groups(&filter))
                .map_err(storage_failed)?;
        if page.items.iter().map(|group| group.total.min(size.into())).sum::<u64>() > MAX_QUERY_PAGE.into() {
            let message =
                format!("a page can hold {MAX_QUERY_PAGE} sessions; ask for fewer or smaller groups");
            return Err(ApiError::new(ErrorReason::LimitReached, message));
        }
        let mut groups = Vec::with_capacity(page.items.len());
        for myelin_store::Group { workspace_id, total } in page.items {
            filter.query.workspace_ids = vec![workspace_id.clone()];
            let sessions = self.page(&filter, &Paging { size, ..Paging::default() }).await?.items;
            groups.push(Group { workspace_id, sessions, total });
        }
        Ok(QueryGroupsResponse { groups, total, next: page.next })
    }

    async fn page(&self, filter: &SessionFilter<'_>, paging: &Paging) -> Result<Page<Session>, ApiError> {
        let Page { items: rows, next } = self.store.sessions(filter, paging).await.map_err(storage_failed)?;
        let mut items = Vec::with_capacity(rows.len());
        for row in rows {
            // A session that is beyond mending must not take the list with it.
            let mended = self.mend(row).await;
            items.extend(
                mended.inspect_err(|error| tracing::warn!(%error, "leaving a session out of a list")),
            );
        }
        Ok(Page { items, next })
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

fn page_size(field: &str, given: u32, most: u32) -> Result<u32, ApiError> {
    match given {
        0 => Ok(DEFAULT_PAGE),
        size if size > most => Err(ApiError::invalid(field, format!("must be at most {most}"))),
        size => Ok(size),
    }
}

fn checked(
    query: Option<SessionQuery>,
    paging: Option<Paging>,
) -> Result<(SessionFilter<'static>, Paging), ApiError> {
    let (mut query, mut paging) = (query.unwrap_or_default(), paging.unwrap_or_default());
    paging.size = page_size("paging.size", paging.size, MAX_QUERY_PAGE)?;
    if query.workspace_ids.len() > MAX_WORKSPACES {
        return Err(ApiError::invalid(
            "query.workspace_ids",
            format!("must hold at most {MAX_WORKSPACES} ids"),
        ));
    }
    let mut statuses: Vec<_> = query.statuses().map(i32::from).collect();
    if statuses.len() < query.statuses.len() {
        return Err(ApiError::invalid("query.statuses", "holds an unknown status"));
    }
    statuses.sort_unstable();
    statuses.dedup();
    query.statuses = statuses;
    Ok((SessionFilter { query, ..SessionFilter::default() }, paging))
}
