//! The files that Glob and Grep look at.

use std::io;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use ignore::{DirEntry, WalkBuilder};

use super::Job;
use crate::Workspace;

/// A glob over paths below the searched folder. One without a slash matches names at any depth.
pub(crate) struct PathPattern {
    matcher: GlobMatcher,
    is_negated: bool,
}

impl PathPattern {
    /// `field` names the argument in errors.
    pub(crate) fn new(field: &str, pattern: &str, base: &Path) -> io::Result<Self> {
        let (is_negated, pattern) = pattern.strip_prefix('!').map_or((false, pattern), |rest| (true, rest));
        let pattern = pattern.strip_suffix('/').filter(|_| is_negated).unwrap_or(pattern);
        let relative = match Path::new(pattern).strip_prefix(base) {
            Ok(inside) => inside.to_string_lossy().into_owned(),
            Err(_) if pattern.starts_with('/') || pattern.starts_with("../") => {
                return Err(io::Error::other(format!(
                    "{field} leaves this folder; name another one in path"
                )));
            }
            Err(_) if pattern.contains('/') => pattern.trim_start_matches("./").to_owned(),
            Err(_) => format!("**/{pattern}"),
        };
        let glob = GlobBuilder::new(&relative).literal_separator(true).build();
        let glob = glob.map_err(|error| io::Error::other(format!("invalid {field}: {}", error.kind())))?;
        Ok(Self { matcher: glob.compile_matcher(), is_negated })
    }

    pub(crate) fn matches(&self, path: &Path, base: &Path) -> bool {
        self.matches_from_either(path, base, base)
    }

    /// The pattern may start at `base` or at `root`. A negated one that names a folder below `base` leaves out
    /// all that is in it.
    pub(crate) fn matches_from_either(&self, path: &Path, base: &Path, root: &Path) -> bool {
        let names = |path: &Path| {
            let is_match_from =
                |start| path.strip_prefix(start).is_ok_and(|rest| self.matcher.is_match(rest));
            is_match_from(base) || (root != base && is_match_from(root))
        };
        if self.is_negated {
            !path.ancestors().take_while(|part| *part != base).any(names)
        } else {
            names(path)
        }
    }
}

pub(super) fn walker(job: &Job, include_ignored: bool) -> io::Result<WalkBuilder> {
    job.target.metadata()?;
    Ok(walker_from(&job.workspace, &job.target, include_ignored, |_| true))
}

/// A walk in name order, so that pages follow on from each other. It follows no links.
pub(crate) fn walker_from(
    workspace: &Workspace,
    start: &Path,
    include_ignored: bool,
    is_wanted: impl Fn(&DirEntry) -> bool + Send + Sync + 'static,
) -> WalkBuilder {
    let workspace = workspace.clone();
    let mut builder = WalkBuilder::new(start);
    builder
        .standard_filters(!include_ignored)
        .hidden(false)
        // Only then does it stop at the repository's root, as Git does.
        .require_git(start.ancestors().any(|folder| folder.join(".git").exists()))
        .current_dir(&workspace.root)
        .sort_by_file_path(|left, right| left.as_os_str().cmp(right.as_os_str()))
        .filter_entry(move |entry| {
            entry.file_name() != ".git" && is_wanted(entry) && !workspace.is_hidden(entry.path())
        });
    builder
}

/// The walk's entries, less those that cannot be read. Yields an error once the job is cancelled.
pub(super) fn entries(job: &Job, walker: &WalkBuilder) -> impl Iterator<Item = io::Result<DirEntry>> {
    walker.build().flatten().map(|entry| job.check_cancelled().map(|()| entry))
}
