//! Which paths a listing or a search takes in.

use std::path::Path;
use std::sync::Arc;

use ignore::DirEntry;

use super::{Explorer, Refusal};
use crate::files::walk::{PathPattern, walker_from};

const MOST_GLOBS: usize = 100;
const MOST_GLOB_BYTES: usize = 512;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// Names that begin with a dot.
    pub include_hidden: bool,
    /// What ignore files exclude.
    pub include_ignored: bool,
    pub include_globs: Vec<String>,
    /// A folder that matches is not entered.
    pub exclude_globs: Vec<String>,
}

/// A filter made ready for one explorer.
pub(super) struct Sieve<'a> {
    explorer: &'a Explorer,
    filter: &'a Filter,
    included: Vec<PathPattern>,
    excluded: Arc<[PathPattern]>,
}

impl<'a> Sieve<'a> {
    pub(super) fn new(explorer: &'a Explorer, filter: &'a Filter) -> Result<Self, Refusal> {
        let compile = |field: &'static str, globs: &[String]| {
            if globs.len() > MOST_GLOBS || globs.iter().any(|glob| glob.len() > MOST_GLOB_BYTES) {
                let rule = format!("must be at most {MOST_GLOBS} globs of at most {MOST_GLOB_BYTES} bytes");
                return Err(Refusal::invalid(field, rule));
            }
            let patterns = globs.iter().map(|glob| PathPattern::new("glob", glob, &explorer.workspace.root));
            patterns.collect::<Result<Vec<_>, _>>().map_err(|error| Refusal::invalid(field, error))
        };
        let included = compile("include_globs", &filter.include_globs)?;
        Ok(Self {
            explorer,
            filter,
            included,
            excluded: compile("exclude_globs", &filter.exclude_globs)?.into(),
        })
    }

    /// What is below a folder that has passed the guard, less what cannot be read.
    pub(super) fn walk(&self, folder: &Path, depth: Option<usize>) -> impl Iterator<Item = DirEntry> + use<> {
        let workspace = &self.explorer.workspace;
        let (root, sandbox, excluded) =
            (workspace.root.clone(), workspace.sandbox.clone(), self.excluded.clone());
        let include_hidden = self.filter.include_hidden;
        let is_wanted = move |entry: &DirEntry| {
            (include_hidden || !entry.file_name().as_encoded_bytes().starts_with(b"."))
                && !sandbox.hides(entry.path())
                && !excluded.iter().any(|glob| glob.matches(entry.path(), &root))
        };
        let mut walker = walker_from(workspace, folder, self.filter.include_ignored, is_wanted);
        walker.max_depth(depth).build().flatten().filter(|entry| entry.depth() > 0)
    }

    pub(super) fn includes(&self, entry: &DirEntry) -> bool {
        let root = &self.explorer.workspace.root;
        self.included.is_empty() || self.included.iter().any(|glob| glob.matches(entry.path(), root))
    }
}
