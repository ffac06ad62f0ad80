//! `GET /api/v2/sessions`: sessions in a list or by workspace, with totals.

mod query;

use std::{collections::HashMap, time::Duration};

use myelin_proto::{self as proto, ListGitBranchesRequest, QueryGroupsRequest, QuerySessionsRequest};
use serde::Serialize;
use utoipa::ToSchema;

use self::query::{Detail, ListQuery, Listing, Repeated, Status};
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::Error,
    model::non_empty,
    rest::{
        extract::Query,
        route::{Outcome, Route},
    },
};

/// A list does not wait longer for a slow disk. Its branches are then null.
const GIT_PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v2/sessions", list)
            .needs(Need::Viewer)
            .summary("List sessions, flat or by workspace"),
    ]
}

#[derive(Serialize, ToSchema)]
#[schema(as = v2::Page)]
struct Page<'a> {
    /// In the flat view.
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Vec<Entry<'a>>>,
    /// In the view by workspace, whose pages and total count groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<Group<'a>>>,
    total: u64,
    has_more: bool,
    #[schema(required)]
    next_page_token: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v2::Group)]
struct Group<'a> {
    workspace: Folder<'a>,
    sessions: Vec<Entry<'a>>,
    total: u64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v2::Session)]
#[serde(untagged)]
enum Entry<'a> {
    Full {
        id: &'a str,
        workspace: Folder<'a>,
        meta: Meta<'a>,
        activity: Activity<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        git: Option<Git<'a>>,
    },
    Brief {
        id: &'a str,
        archived: bool,
    },
}

#[derive(Serialize, ToSchema)]
#[schema(as = v2::Workspace)]
struct Folder<'a> {
    id: &'a str,
    cwd: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v2::Meta)]
struct Meta<'a> {
    title: Option<&'a str>,
    last_prompt: Option<&'a str>,
    created_at: i64,
    updated_at: i64,
    archived: bool,
    archived_at: Option<i64>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v2::Activity)]
struct Activity<'a> {
    status: Status,
    model: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = v2::Git)]
struct Git<'a> {
    branch: Option<&'a str>,
    /// Always null: Myelin asks no forge.
    #[schema(value_type = Option<Object>, required)]
    pull_request: (),
}

/// How the sessions of one page are shown.
struct View {
    detail: Detail,
    /// By workspace.
    branches: HashMap<String, String>,
}

impl View {
    async fn new(caller: &Caller, detail: Detail, sessions: Vec<&proto::Session>) -> Result<Self, Error> {
        let mut view = Self { detail, branches: HashMap::new() };
        if detail == Detail::WithGit && !sessions.is_empty() {
            let mut workspace_ids: Vec<_> =
                sessions.iter().map(|session| session.workspace_id.clone()).collect();
            workspace_ids.sort_unstable();
            workspace_ids.dedup();
            let mut host = caller.engine.host();
            let found = host.list_git_branches(ListGitBranchesRequest { workspace_ids });
            if let Ok(found) = tokio::time::timeout(GIT_PATIENCE, found).await {
                view.branches = found?.into_inner().branches;
            }
        }
        Ok(view)
    }

    fn entries<'a>(&'a self, sessions: &'a [proto::Session]) -> Vec<Entry<'a>> {
        sessions.iter().map(|session| self.entry(session)).collect()
    }

    fn entry<'a>(&'a self, session: &'a proto::Session) -> Entry<'a> {
        let (id, archived) = (&session.id, session.archived_at_ms.is_some());
        if self.detail == Detail::Brief {
            return Entry::Brief { id, archived };
        }
        Entry::Full {
            id,
            workspace: Folder { id: &session.workspace_id, cwd: Some(&session.cwd) },
            meta: Meta {
                title: non_empty(&session.title),
                last_prompt: session.last_prompt.as_deref(),
                created_at: session.created_at_ms,
                updated_at: session.updated_at_ms,
                archived,
                archived_at: session.archived_at_ms,
            },
            activity: Activity {
                status: session.activity.unwrap_or_default().status().into(),
                model: session.settings.as_ref().and_then(|settings| non_empty(&settings.model)),
            },
            git: (self.detail == Detail::WithGit).then(|| Git {
                branch: self.branches.get(&session.workspace_id).map(String::as_str),
                pull_request: (),
            }),
        }
    }
}

async fn list(caller: Caller, Query(query): Query<ListQuery>, repeated: Repeated) -> Outcome<Page<'static>> {
    let listing = Listing::new(query, repeated)?;
    let (query, paging) = (Some(listing.query.clone()), Some(listing.paging.clone()));
    let page = |total, next: Option<proto::Place>| Page {
        items: None,
        groups: None,
        total,
        has_more: next.is_some(),
        next_page_token: next.and_then(|place| listing.token_for(&place)),
    };
    let mut catalogue = caller.engine.catalogue();
    let Some(group_size) = listing.group_size else {
        let found = catalogue.query_sessions(QuerySessionsRequest { query, paging }).await?.into_inner();
        let view = View::new(&caller, listing.detail, found.sessions.iter().collect()).await?;
        return Ok(Reply::new(Page {
            items: Some(view.entries(&found.sessions)),
            ..page(found.total, found.next)
        }));
    };
    let found = catalogue.query_groups(QueryGroupsRequest { query, paging, group_size }).await?.into_inner();
    let firsts = found.groups.iter().filter_map(|group| group.sessions.first());
    let view = View::new(&caller, listing.detail, firsts.collect()).await?;
    let groups = found.groups.iter().map(|group| Group {
        workspace: Folder {
            id: &group.workspace_id,
            cwd: group.sessions.first().map(|first| first.cwd.as_str()),
        },
        sessions: view.entries(&group.sessions),
        total: group.total,
    });
    Ok(Reply::new(Page { groups: Some(groups.collect()), ..page(found.total, found.next) }))
}
