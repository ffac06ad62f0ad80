//! The deny and ask rules that a call can only meet as it runs: in the files it finds, or in a redirect.

use std::path::Path;

use url::Url;

use super::paths::PathPattern;
use super::pattern::{Subject, UrlPattern};
use super::{Reading, Rule};
use crate::{LocalCall, Workspace};

#[derive(Clone, Debug, Default)]
pub(crate) struct Fence {
    paths: Vec<PathPattern>,
    urls: Vec<UrlPattern>,
}

impl LocalCall {
    /// Makes Grep skip the files, and FetchURL the redirects, that `rules` deny or ask about. Does not block.
    #[must_use]
    pub fn restricted_by(mut self, rules: &[Rule]) -> Self {
        for rule in rules.iter().filter(|rule| rule.reading() == Reading::Broad) {
            match &rule.pattern.subject {
                Some(Subject::Path(pattern)) if rule.governs("Grep") => {
                    self.fence.paths.push(pattern.clone())
                }
                Some(Subject::Url(pattern)) => self.fence.urls.push(pattern.clone()),
                _ => {}
            }
        }
        self
    }
}

impl Fence {
    /// Tells whether a file below `target` falls under a rule that `target` was not judged by. Blocks.
    pub(crate) fn hides_below(&self, target: &Path, workspace: &Workspace) -> impl Fn(&Path) -> bool {
        let areas = self.paths.iter().map(|pattern| pattern.area(Reading::Broad, workspace));
        let areas: Vec<_> = areas.filter(|area| !area.contains(target)).collect();
        move |found| areas.iter().any(|area| area.contains(found))
    }

    /// Whether `next` falls under a rule that the `first` URL was not judged by.
    pub(crate) fn stops_redirect(&self, first: &Url, next: &Url) -> bool {
        self.urls.iter().any(|url| url.matches(next, Reading::Broad) && !url.matches(first, Reading::Broad))
    }
}
