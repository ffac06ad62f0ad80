//! `ProjectService`.

use futures_util::StreamExt;
use myelin_proto::{project_service_server::ProjectService, *};
use myelin_tools::explorer::{self, Change, Explorer, Order, Refusal, Search};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response};

use super::{Api, Reply, Streamed, caller};
use crate::{
    blocking,
    explorer::{entry_of, explore, filter_of, pieces, refused},
    limits::{self, check_items, count},
};

const PATTERN_BYTES: usize = 16 << 10;
const MOST_CONTEXT_LINES: u32 = 10;

impl Api {
    async fn explorer_for<T>(
        &self,
        request: Request<T>,
        session_id: fn(&T) -> &str,
    ) -> Result<(Explorer, T), ApiError> {
        let (caller, request) = (caller(&request)?, request.into_inner());
        Ok((self.0.session_explorer(&caller, session_id(&request)).await?, request))
    }
}

fn failure_of(refusal: Refusal) -> PathFailure {
    let error = refused(refusal);
    PathFailure { reason: error.reason.into(), message: error.message }
}

fn listing_of(outcome: Result<explorer::Listing, Refusal>) -> Result<Listing, Refusal> {
    match outcome {
        Ok(explorer::Listing { folders, truncated }) => {
            let folders = folders.into_iter().map(|(path, entries)| ListedFolder {
                path,
                entries: entries.into_iter().map(entry_of).collect(),
            });
            Ok(Listing { folders: folders.collect(), truncated, failure: None })
        }
        // The request is to blame, and not this one path.
        Err(refusal) if matches!(refusal.cause, explorer::Cause::Invalid(_)) => Err(refusal),
        Err(refusal) => Ok(Listing { failure: Some(failure_of(refusal)), ..Listing::default() }),
    }
}

fn search_of(request: GrepRequest) -> Result<Search, ApiError> {
    limits::check_length("pattern", &request.pattern, PATTERN_BYTES)?;
    if request.context_lines > MOST_CONTEXT_LINES {
        return Err(ApiError::invalid("context_lines", format!("must be at most {MOST_CONTEXT_LINES}")));
    }
    Ok(Search {
        pattern: request.pattern,
        is_regex: request.is_regex,
        ignore_case: request.ignore_case,
        filter: filter_of(request.filter),
        most_files: count("max_files", request.max_files, 200, 10_000)? as usize,
        most_in_a_file: count("max_matches_per_file", request.max_matches_per_file, 50, 10_000)? as usize,
        most_matches: count("max_total_matches", request.max_total_matches, 5_000, 100_000)? as usize,
        context_lines: request.context_lines as usize,
    })
}

fn grep_file_of(file: explorer::FileMatches) -> GrepFile {
    let matches =
        file.matches.into_iter().map(|explorer::LineMatch { line, column, text, before, after }| GrepMatch {
            line,
            column,
            text,
            before,
            after,
        });
    GrepFile { path: file.path, matches: matches.collect() }
}

fn change_of(change: Change) -> GitChange {
    match change {
        Change::Modified => GitChange::Modified,
        Change::Added => GitChange::Added,
        Change::Deleted => GitChange::Deleted,
        Change::Renamed => GitChange::Renamed,
        Change::Untracked => GitChange::Untracked,
        Change::Conflicted => GitChange::Conflicted,
    }
}

#[tonic::async_trait]
impl ProjectService for Api {
    type ReadPathStream = Streamed<ReadPathResponse>;

    async fn list_folders(&self, request: Request<ListFoldersRequest>) -> Reply<ListFoldersResponse> {
        let (explorer, request) = self.explorer_for(request, |request| &request.session_id).await?;
        check_items("paths", &request.paths, 100)?;
        let (depth, limit) =
            (count("depth", request.depth, 1, 10)?, count("limit", request.limit, 200, 1000)?);
        let order = match request.order() {
            EntryOrder::Unspecified => Order::FoldersFirst,
            EntryOrder::Name => Order::Name,
            EntryOrder::NameReversed => Order::NameReversed,
            EntryOrder::Newest => Order::Newest,
            EntryOrder::Largest => Order::Largest,
        };
        let (paths, filter) = (request.paths, filter_of(request.filter));
        let list =
            move |path: String| listing_of(explorer.list(&path, &filter, order, depth, limit as usize));
        let listings = explore(|| paths.into_iter().map(list).collect()).await?;
        Ok(Response::new(ListFoldersResponse { listings }))
    }

    async fn stat_paths(&self, request: Request<StatPathsRequest>) -> Reply<StatPathsResponse> {
        let (explorer, request) = self.explorer_for(request, |request| &request.session_id).await?;
        check_items("paths", &request.paths, 1000)?;
        let stat = move |path: String| PathStat {
            kind: Some(match explorer.stat(&path) {
                Ok(entry) => path_stat::Kind::Entry(entry_of(entry)),
                Err(refusal) => path_stat::Kind::Failure(failure_of(refusal)),
            }),
        };
        let stats = blocking(|| request.paths.into_iter().map(stat).collect()).await;
        Ok(Response::new(StatPathsResponse { stats }))
    }

    async fn read_path(&self, request: Request<ReadPathRequest>) -> Reply<Self::ReadPathStream> {
        let (explorer, request) = self.explorer_for(request, |request| &request.session_id).await?;
        let opened = explore(move || explorer.open(&request.path)).await?;
        let pieces = pieces(opened, request.offset, request.length);
        Ok(Response::new(Box::pin(pieces.map(|piece| Ok(ReadPathResponse { piece: Some(piece?) })))))
    }

    async fn make_folder(&self, request: Request<MakeFolderRequest>) -> Reply<MakeFolderResponse> {
        let (explorer, request) = self.explorer_for(request, |request| &request.session_id).await?;
        let entry = explore(move || explorer.make_folder(&request.path, request.recursive)).await?;
        Ok(Response::new(MakeFolderResponse { entry: Some(entry_of(entry)) }))
    }

    async fn find_paths(&self, request: Request<FindPathsRequest>) -> Reply<FindPathsResponse> {
        let (explorer, request) = self.explorer_for(request, |request| &request.session_id).await?;
        Ok(Response::new(FindPathsResponse {
            found: Some(self.0.find_paths(vec![explorer], request.query).await?),
        }))
    }

    async fn grep(&self, request: Request<GrepRequest>) -> Reply<GrepResponse> {
        let (explorer, request) = self.explorer_for(request, |request| &request.session_id).await?;
        let (search, cancel) = (search_of(request)?, CancellationToken::new());
        let _stop_when_the_caller_leaves = cancel.clone().drop_guard();
        let explorer::Grepped { files, files_scanned, truncated } =
            explore(move || explorer.grep(&search, &cancel)).await?;
        Ok(Response::new(GrepResponse {
            files: files.into_iter().map(grep_file_of).collect(),
            files_scanned,
            truncated,
        }))
    }

    async fn get_git_status(&self, request: Request<GetGitStatusRequest>) -> Reply<GetGitStatusResponse> {
        let (explorer, request) = self.explorer_for(request, |request| &request.session_id).await?;
        check_items("paths", &request.paths, 1000)?;
        let explorer::Status { branch, ahead, behind, changes, additions, deletions } =
            explorer.git_status(request.paths).await.map_err(refused)?;
        let changes = changes.into_iter().map(|(path, change)| (path, change_of(change).into())).collect();
        Ok(Response::new(GetGitStatusResponse { branch, ahead, behind, changes, additions, deletions }))
    }

    async fn get_git_diff(&self, request: Request<GetGitDiffRequest>) -> Reply<GetGitDiffResponse> {
        let (explorer, request) = self.explorer_for(request, |request| &request.session_id).await?;
        let diff = explorer.git_diff(request.path).await.map_err(refused)?;
        Ok(Response::new(GetGitDiffResponse { diff: diff.text, truncated: diff.truncated }))
    }
}
