//! Matches a rule's glob against the file that a call acts on.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use globset::{GlobBuilder, GlobMatcher};

use super::Reading;
use super::pattern::{GLOB_SYNTAX, compile};
use crate::Workspace;
use crate::guard::Access;

/// A matcher's own clone starts with an empty cache, which costs far more than a match.
type Shared = Arc<GlobMatcher>;

#[derive(Clone, Debug)]
pub(super) struct PathPattern {
    /// The leading folders that have no glob syntax, as they were written.
    base: String,
    /// The rest, over paths relative to `base`.
    below: Shared,
    /// For a pattern without a slash: the same name in any folder of the workspace.
    at_any_depth: Option<Shared>,
}

/// A pattern set down in one workspace.
#[derive(Debug)]
pub(super) struct Area {
    parts: Vec<(PathBuf, Shared)>,
    reading: Reading,
}

impl PathPattern {
    pub(super) fn new(text: &str) -> Result<Self, String> {
        let glob = |text: &str| compile(GlobBuilder::new(text).literal_separator(true)).map(Arc::new);
        let (base, below) = match text.find(GLOB_SYNTAX) {
            Some(first) => text.split_at(text[..first].rfind('/').map_or(0, |slash| slash + 1)),
            None => (text, ""),
        };
        let below = glob(&if text.ends_with('/') { format!("{below}**") } else { below.into() })?;
        let name = text.trim_end_matches('/');
        let is_name = !name.is_empty() && !name.contains('/') && name != "~";
        let at_any_depth = is_name.then(|| glob(&format!("**/{name}"))).transpose()?;
        Ok(Self { base: base.into(), below, at_any_depth })
    }

    /// Whether the pattern covers a call that gave the path `named`, which leads to `target`.
    pub(super) fn covers(
        &self,
        named: &str,
        target: Option<&Path>,
        reading: Reading,
        workspace: &Workspace,
    ) -> bool {
        let area = self.area(reading, workspace);
        target.is_some_and(|target| area.contains(target))
            || (reading == Reading::Broad && area.contains(&as_written(named, workspace)))
    }

    pub(super) fn area(&self, reading: Reading, workspace: &Workspace) -> Area {
        let mut parts = vec![(as_written(&self.base, workspace), self.below.clone())];
        // Following links for an allow rule would let a link named `docs` stretch `Edit(docs/**)` anywhere.
        if reading == Reading::Broad {
            parts.extend(workspace.resolve(&self.base, Access::Read).map(|base| (base, self.below.clone())));
            parts.extend(self.at_any_depth.clone().map(|glob| (workspace.root.clone(), glob)));
        }
        Area { parts, reading }
    }
}

impl Area {
    pub(super) fn contains(&self, path: &Path) -> bool {
        self.parts.iter().any(|(base, glob)| {
            path.strip_prefix(base).is_ok_and(|inside| match self.reading {
                Reading::Narrow => glob.is_match(inside),
                Reading::Broad => inside.ancestors().any(|folder| {
                    // `*.pem` or `*` says nothing about the folder that it starts from.
                    let is_base = folder.as_os_str().is_empty();
                    if is_base { matches!(glob.glob().glob(), "" | "**") } else { glob.is_match(folder) }
                }),
            })
        })
    }
}

/// The absolute form of a path, following no link below the root or the user's home.
fn as_written(path: &str, workspace: &Workspace) -> PathBuf {
    let from_home = Path::new(path).strip_prefix("~").ok();
    let from_home = from_home.and_then(|rest| Some((workspace.resolve("~", Access::Read).ok()?, rest)));
    let (mut absolute, rest) = from_home.unwrap_or_else(|| (workspace.root.clone(), Path::new(path)));
    for component in rest.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = absolute.pop(),
            _ => absolute.push(component),
        }
    }
    absolute
}
