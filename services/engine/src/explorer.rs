//! Explorers for the API's callers, and their answers in the API's terms.

use std::{io, os::unix::fs::FileExt, sync::Arc};

use futures_util::{Stream, StreamExt, stream};
use myelin_proto::{
    ApiError, ErrorReason, FilePiece, OpenedFile, PathEntry, PathFilter, PathKind, PathMatch, PathMatches,
    PathQuery, Role, file_piece,
};
use myelin_tools::explorer::{self, Cause, Entry, Explorer, Filter, Kind, Opened, Refusal};

use crate::{access::Caller, blocking, engine::Engine, limits};

const PIECE_BYTES: u64 = 256 << 10;
const QUERY_BYTES: usize = 1024;
/// Stands for a workspace's id where there is none. No id has this form.
const NO_WORKSPACE: &str = "wd_";

impl Engine {
    pub(crate) fn explorer(&self, caller: &Caller, root: &str, workspace_id: Option<&str>) -> Explorer {
        let workspace = self.tool_workspace(root, workspace_id.unwrap_or(NO_WORKSPACE), None);
        Explorer { workspace, shows_credentials: caller.role >= Role::Admin }
    }

    /// It does not wake the session.
    pub(crate) async fn session_explorer(
        &self,
        caller: &Caller,
        session_id: &str,
    ) -> Result<Explorer, ApiError> {
        let session = self.session(session_id).await?;
        Ok(self.explorer(caller, &session.cwd, Some(&session.workspace_id)))
    }

    pub(crate) async fn find_paths(
        self: &Arc<Self>,
        roots: Vec<Explorer>,
        query: Option<PathQuery>,
    ) -> Result<PathMatches, ApiError> {
        let PathQuery { text, filter, limit } = query.unwrap_or_default();
        limits::check_length("query", &text, QUERY_BYTES)?;
        let (engine, limit) = (self.clone(), limits::count("limit", limit, 50, 200)? as usize);
        let found =
            explore(move || explorer::find(&roots, &engine.path_indexes, &text, &filter_of(filter), limit))
                .await?;
        let matches = found.matches.into_iter().map(|found| PathMatch {
            path: found.path,
            kind: kind_of(found.kind).into(),
            score: found.score,
            positions: found.positions,
        });
        Ok(PathMatches { matches: matches.collect(), truncated: found.truncated })
    }
}

/// Runs an explorer's blocking work.
pub(crate) async fn explore<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, ApiError> {
    blocking(work).await.map_err(refused)
}

pub(crate) fn refused(Refusal { cause, message }: Refusal) -> ApiError {
    let reason = match cause {
        Cause::Invalid(field) => return ApiError::invalid(field, message),
        Cause::Credential => {
            return ApiError::new(ErrorReason::Forbidden, format!("{message}, so it needs the role admin"));
        }
        Cause::Escapes => ErrorReason::PathEscapes,
        Cause::Denied => ErrorReason::PathDenied,
        Cause::NotFound => ErrorReason::PathNotFound,
        Cause::Exists => ErrorReason::PathExists,
        Cause::IsFolder => ErrorReason::PathIsFolder,
        Cause::Git => ErrorReason::GitUnavailable,
    };
    ApiError::new(reason, message)
}

pub(crate) fn filter_of(filter: Option<PathFilter>) -> Filter {
    let PathFilter { include_hidden, include_ignored, include_globs, exclude_globs } =
        filter.unwrap_or_default();
    Filter { include_hidden, include_ignored, include_globs, exclude_globs }
}

fn kind_of(kind: Kind) -> PathKind {
    match kind {
        Kind::File => PathKind::File,
        Kind::Folder => PathKind::Folder,
        Kind::Link => PathKind::Link,
    }
}

pub(crate) fn entry_of(Entry { path, kind, size, modified_at_ms, version, link_target }: Entry) -> PathEntry {
    PathEntry { path, kind: kind_of(kind).into(), size, modified_at_ms, version, link_target }
}

/// The file's description, then its bytes, each piece read as the caller takes the last.
pub(crate) fn pieces(
    Opened { file, entry, is_binary }: Opened,
    offset: u64,
    length: Option<u64>,
) -> impl Stream<Item = Result<FilePiece, ApiError>> {
    let end = entry.size.min(offset.saturating_add(length.unwrap_or(u64::MAX)));
    let data = stream::try_unfold((file, offset), move |(file, offset)| async move {
        if offset >= end {
            return Ok(None);
        }
        let read = blocking(move || {
            let mut bytes = vec![0; PIECE_BYTES.min(end - offset) as usize];
            file.read_exact_at(&mut bytes, offset)?;
            let next = offset + bytes.len() as u64;
            io::Result::Ok(Some((file_piece::Kind::Data(bytes), (file, next))))
        });
        read.await.map_err(|error| {
            ApiError::new(
                ErrorReason::PathDenied,
                format!("the file cannot be read to its stated size: {error}"),
            )
        })
    });
    let description = file_piece::Kind::File(OpenedFile { entry: Some(entry_of(entry)), is_binary });
    stream::iter([Ok(description)]).chain(data).map(|kind| Ok(FilePiece { kind: Some(kind?) }))
}
