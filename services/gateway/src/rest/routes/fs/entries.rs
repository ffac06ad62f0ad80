//! Listing, describing and making the entries of a session's workspace.

use std::collections::BTreeMap;

use myelin_proto::{
    self as proto, EntryOrder, ErrorReason, ListFoldersRequest, MakeFolderRequest, PathEntry, PathFailure,
    PathFilter, StatPathsRequest, path_stat,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Kind, OnePath,
    git::{Change, Changes},
    name_of, strings,
};
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::{Code, Error},
    model::Time,
    rest::{
        extract::{Body, Path},
        fields::Text,
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    let routes = [
        Route::post("/api/v1/sessions/{session_id}/fs:list", list).summary("List a folder"),
        Route::post("/api/v1/sessions/{session_id}/fs:list_many", list_many).summary("List several folders"),
        Route::post("/api/v1/sessions/{session_id}/fs:stat", stat).summary("Describe a path"),
        Route::post("/api/v1/sessions/{session_id}/fs:stat_many", stat_many)
            .summary("Describe several paths"),
        Route::post("/api/v1/sessions/{session_id}/fs:mkdir", make_folder).summary("Make a folder"),
    ];
    routes.map(|route| route.needs(Need::Operator)).into()
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::Entry)]
struct Entry {
    path: String,
    name: String,
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    modified_at: Time,
    etag: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_symlink_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    git_status: Option<Change>,
}

impl Entry {
    fn new(entry: PathEntry, changes: &Changes) -> Self {
        let kind = Kind::from(entry.kind());
        Self {
            name: name_of(&entry.path),
            kind,
            size: (kind == Kind::File).then_some(entry.size),
            modified_at: Time::nearest(entry.modified_at_ms),
            etag: entry.version,
            is_symlink_to: entry.link_target,
            git_status: changes.of(&entry.path),
            path: entry.path,
        }
    }
}

fn error_of(failure: PathFailure) -> Error {
    Error::new(failure.reason().into(), failure.message)
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = fs::Sort)]
enum Sort {
    TypeFirst,
    NameAsc,
    NameDesc,
    MtimeDesc,
    SizeDesc,
}

#[derive(Deserialize, ToSchema)]
#[schema(as = fs::ListRequest)]
struct ListRequest {
    /// For `fs:list`. The default is the root.
    path: Option<String>,
    /// For `fs:list_many`, at most 100.
    paths: Option<Vec<Text>>,
    /// From 1, the default, to 10. Only `fs:list` looks deeper.
    depth: Option<u32>,
    /// From 1 to 1000. The default is 200.
    limit: Option<u32>,
    show_hidden: Option<bool>,
    follow_gitignore: Option<bool>,
    exclude_globs: Option<Vec<String>>,
    sort: Option<Sort>,
    include_git_status: Option<bool>,
}

impl ListRequest {
    async fn send(
        self,
        caller: &Caller,
        session_id: String,
        paths: Vec<String>,
    ) -> Result<(Vec<proto::Listing>, Changes), Error> {
        let filter = PathFilter {
            include_hidden: self.show_hidden == Some(true),
            include_ignored: self.follow_gitignore == Some(false),
            include_globs: Vec::new(),
            exclude_globs: self.exclude_globs.unwrap_or_default(),
        };
        let order = match self.sort.unwrap_or(Sort::TypeFirst) {
            Sort::TypeFirst => EntryOrder::Unspecified,
            Sort::NameAsc => EntryOrder::Name,
            Sort::NameDesc => EntryOrder::NameReversed,
            Sort::MtimeDesc => EntryOrder::Newest,
            Sort::SizeDesc => EntryOrder::Largest,
        };
        let changes = match self.include_git_status {
            Some(true) => Changes::if_in_git(caller, session_id.clone()).await?,
            _ => Changes::default(),
        };
        let (depth, limit, filter) = (self.depth, self.limit, Some(filter));
        let request = ListFoldersRequest { session_id, paths, depth, limit, filter, order: order.into() };
        Ok((caller.engine.project().list_folders(request).await?.into_inner().listings, changes))
    }
}

fn entries_of(folder: proto::ListedFolder, changes: &Changes) -> Vec<Entry> {
    folder.entries.into_iter().map(|entry| Entry::new(entry, changes)).collect()
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::Listing)]
struct Listing {
    items: Vec<Entry>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(required = false)]
    children_by_path: BTreeMap<String, Vec<Entry>>,
    truncated: bool,
}

async fn list(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(mut request): Body<ListRequest>,
) -> Outcome<Listing> {
    let paths = vec![request.path.take().unwrap_or_default()];
    let (mut listings, changes) = request.send(&caller, session_id, paths).await?;
    let proto::Listing { folders, truncated, failure } = listings.pop().unwrap_or_default();
    if let Some(failure) = failure {
        return Err(error_of(failure));
    }
    let mut folders = folders.into_iter().map(|folder| (folder.path.clone(), entries_of(folder, &changes)));
    let (_, items) = folders.next().unwrap_or_default();
    Ok(Reply::new(Listing { items, children_by_path: folders.collect(), truncated }))
}

#[derive(Default, Serialize, ToSchema)]
#[schema(as = fs::Listings)]
struct Listings {
    results: BTreeMap<String, Vec<Entry>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    truncated_paths: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(required = false)]
    partial_errors: BTreeMap<String, Failure>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::Failure)]
struct Failure {
    code: u32,
    msg: String,
}

async fn list_many(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(mut request): Body<ListRequest>,
) -> Outcome<Listings> {
    let paths = strings("paths", request.paths.take().unwrap_or_default())?;
    let (listings, changes) =
        ListRequest { depth: None, ..request }.send(&caller, session_id, paths.clone()).await?;
    let mut reply = Listings::default();
    for (path, listing) in paths.into_iter().zip(listings) {
        if let Some(error) = listing.failure.map(error_of) {
            reply.partial_errors.insert(path, Failure { code: error.code(), msg: error.message });
            continue;
        }
        reply.truncated_paths.extend(listing.truncated.then(|| path.clone()));
        reply
            .results
            .insert(path, entries_of(listing.folders.into_iter().next().unwrap_or_default(), &changes));
    }
    Ok(Reply::new(reply))
}

async fn stat_all(
    caller: &Caller,
    session_id: String,
    paths: Vec<String>,
) -> Result<impl Iterator<Item = Result<Entry, PathFailure>>, Error> {
    let stats =
        caller.engine.project().stat_paths(StatPathsRequest { session_id, paths }).await?.into_inner().stats;
    Ok(stats.into_iter().map(|stat| match stat.kind {
        Some(path_stat::Kind::Entry(entry)) => Ok(Entry::new(entry, &Changes::default())),
        Some(path_stat::Kind::Failure(failure)) => Err(failure),
        None => Err(PathFailure::default()),
    }))
}

async fn stat(caller: Caller, Path(session_id): Path<String>, Body(one): Body<OnePath>) -> Outcome<Entry> {
    let stat = stat_all(&caller, session_id, vec![one.path.into()]).await?.next();
    let stat = stat.ok_or_else(|| Error::new(Code::Internal, "the engine did not describe the path"))?;
    Ok(Reply::new(stat.map_err(error_of)?))
}

#[derive(Deserialize, ToSchema)]
#[schema(as = fs::ManyPaths)]
struct ManyPaths {
    /// At most 1000.
    paths: Vec<Text>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = fs::Entries)]
struct Entries {
    entries: BTreeMap<String, EntryIfAny>,
}

/// Null for a path that does not exist.
#[derive(Serialize, ToSchema)]
#[schema(as = fs::EntryIfAny)]
struct EntryIfAny(Option<Entry>);

async fn stat_many(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(many): Body<ManyPaths>,
) -> Outcome<Entries> {
    let paths = strings("paths", many.paths)?;
    let stats = stat_all(&caller, session_id, paths.clone()).await?;
    let entries = paths.into_iter().zip(stats).map(|(path, stat)| match stat {
        Err(failure) if failure.reason() != ErrorReason::PathNotFound => Err(error_of(failure)),
        stat => Ok((path, EntryIfAny(stat.ok()))),
    });
    Ok(Reply::new(Entries { entries: entries.collect::<Result<_, _>>()? }))
}

#[derive(Deserialize, ToSchema)]
#[schema(as = fs::NewFolder)]
struct NewFolder {
    path: Text,
    /// Makes its parents too, and accepts a folder that exists.
    recursive: Option<bool>,
}

async fn make_folder(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(new): Body<NewFolder>,
) -> Outcome<Entry> {
    let request =
        MakeFolderRequest { session_id, path: new.path.into(), recursive: new.recursive == Some(true) };
    let made = caller.engine.project().make_folder(request).await?.into_inner();
    Ok(Reply::new(Entry::new(made.entry.unwrap_or_default(), &Changes::default())))
}
