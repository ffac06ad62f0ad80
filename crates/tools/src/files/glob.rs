//! Glob: finds files by name.

use std::io;

use schemars::JsonSchema;
use serde::Deserialize;

use super::listing::Listing;
use super::walk::{PathPattern, entries, walker};
use super::{FileTool, Job};
use crate::call::{Arguments, require_text};
use crate::guard::Access;
use crate::{Call, Display, Outcome};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Glob {
    /// Such as `src/**/*.{js,ts}`. Without a slash it matches names at any depth.
    pattern: String,
    /// The folder to search. Default: the workspace.
    path: Option<String>,
    /// Most results. Default 250.
    head_limit: Option<usize>,
    /// Results to skip.
    offset: Option<usize>,
    /// Also list what .gitignore excludes.
    include_ignored: Option<bool>,
    include_dirs: Option<bool>,
}

impl Arguments for Glob {
    const NAME: &str = "Glob";
    const DESCRIPTION: &str = "List the files whose paths match a pattern, in name order.";

    fn into_call(self) -> Result<Call, String> {
        require_text("pattern", &self.pattern)?;
        super::call(self)
    }
}

impl FileTool for Glob {
    fn path(&self) -> &str {
        self.path.as_deref().unwrap_or(".")
    }

    fn access(&self) -> Access {
        Access::Read
    }

    fn describe(&self, path: String) -> (&'static str, Display) {
        ("Finding files in", Display::Glob { path, pattern: self.pattern.clone() })
    }

    fn run(&self, job: &Job) -> io::Result<Outcome> {
        if !job.target.metadata()?.is_dir() {
            return Err(io::Error::other("path must be a folder"));
        }
        let pattern = PathPattern::new("pattern", &self.pattern, &job.target)?;
        let mut listing = Listing::new(self.offset, self.head_limit);
        for entry in entries(job, &walker(job, self.include_ignored == Some(true))?) {
            let entry = entry?;
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            let is_wanted = entry.depth() > 0 && (!is_folder || self.include_dirs == Some(true));
            if is_wanted && pattern.matches(entry.path(), &job.target) {
                let mark = if is_folder { "/" } else { "" };
                listing.push(format_args!("{}{mark}", job.workspace.shorten(entry.path())));
            }
            if listing.is_full() {
                break;
            }
        }
        Ok(Outcome::success(listing.finish()))
    }
}
