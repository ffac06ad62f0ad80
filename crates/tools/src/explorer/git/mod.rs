//! What git says of a workspace. Nothing is written, and nothing that the repository configures is run.

mod run;
mod status;

use self::run::{Git, unavailable};
pub use self::status::{Change, Status};
use super::{Cause, Explorer, Refusal};
use crate::guard::Access;

/// No driver that the repository names converts or compares a file, and git enters no submodule.
const PLAIN_DIFF: [&str; 4] = ["--no-ext-diff", "--no-textconv", "--no-color", "--submodule=short"];
const NO_SUBMODULE_FILES: &str = "--ignore-submodules=dirty";

#[derive(Debug)]
pub struct Diff {
    pub text: String,
    pub truncated: bool,
}

struct Repository<'a> {
    git: Git<'a>,
    /// The workspace's path in the work tree, ending in a slash unless it is empty.
    prefix: String,
    /// HEAD, or the empty tree before the first commit.
    base: String,
}

/// A pathspec for this very path, whatever characters it holds.
fn literal(path: &str) -> String {
    format!(":(literal){path}")
}

impl Explorer {
    /// `None` outside a repository, and when HEAD is detached.
    pub async fn git_branch(&self) -> Option<String> {
        self.expect_repository().await.ok()?;
        let output = Git::new(&self.workspace).run(["symbolic-ref", "--quiet", "HEAD"]).await.ok()?;
        Some(output.text().trim_end().strip_prefix("refs/heads/")?.to_owned())
    }

    /// Of `paths`, or of the whole workspace if there are none.
    pub async fn git_status(&self, paths: Vec<String>) -> Result<Status, Refusal> {
        let mut pathspecs = self
            .off_thread(move |explorer| {
                let pathspec =
                    |path: &String| Ok(literal(&explorer.workspace.shorten(&explorer.locate_itself(path)?)));
                paths.iter().map(pathspec).collect::<Result<Vec<_>, _>>()
            })
            .await?;
        let Repository { git, prefix, base } = self.repository().await?;
        // Otherwise git may name only an untracked folder above what was asked for.
        let is_whole = pathspecs.is_empty() && prefix.is_empty();
        let untracked = if is_whole { "--untracked-files=normal" } else { "--untracked-files=all" };
        if pathspecs.is_empty() {
            pathspecs.push(".".to_owned());
        }
        let pathspecs = || ["--"].into_iter().chain(pathspecs.iter().map(String::as_str));
        let status = ["status", "--porcelain=v2", "--branch", "-z", untracked, NO_SUBMODULE_FILES];
        let counts = ["diff-index", "--numstat", "--find-renames", NO_SUBMODULE_FILES, &base];
        let status: Vec<_> = status.into_iter().chain(pathspecs()).collect();
        let counts: Vec<_> = counts.into_iter().chain(PLAIN_DIFF).chain(pathspecs()).collect();
        let (status, counts) = tokio::try_join!(git.run(status), git.run(counts))?;
        let mut status = Status::parse(&status.whole()?, &counts.whole()?, &prefix);
        status.changes.retain(|(path, _)| !self.workspace.sandbox.hides(&self.workspace.root.join(path)));
        Ok(status)
    }

    /// From HEAD to one file as it is. An untracked file counts as new.
    pub async fn git_diff(&self, path: String) -> Result<Diff, Refusal> {
        let (name, exists) = self
            .off_thread(move |explorer| {
                let target = explorer.locate_itself(&path)?;
                explorer.permit_content(&path, &target)?;
                let status = target.symlink_metadata();
                if status.as_ref().is_ok_and(|status| status.is_dir()) {
                    return Err(Refusal::new(Cause::IsFolder, format!("{path}: it is a folder")));
                }
                Ok((
                    explorer.workspace.shorten(&target).into_owned(),
                    status.map(drop).map_err(Refusal::at(&path)),
                ))
            })
            .await?;
        let Repository { git, base, .. } = self.repository().await?;
        // In HEAD the name may be a folder's, whose files have not passed the guard.
        let (itself, not_below) = (literal(&name), format!(":(exclude,literal){name}/"));
        let tracked = [&["diff-index", "--patch", "--relative", NO_SUBMODULE_FILES][..], &PLAIN_DIFF];
        let mut output =
            git.run([&tracked.concat()[..], &[&base, "--", &itself, &not_below]].concat()).await?;
        if output.bytes.is_empty() {
            exists?;
            if !git.run(["ls-files", "--others", "--", &itself]).await?.bytes.is_empty() {
                // Even after `--`, a lone hyphen means the standard input.
                let file = if name == "-" { "./-" } else { &name };
                output = git
                    .run([&["diff", "--no-index"][..], &PLAIN_DIFF, &["--", "/dev/null", file]].concat())
                    .await?;
            }
        }
        Ok(Diff { text: output.text(), truncated: output.truncated })
    }

    async fn repository(&self) -> Result<Repository<'_>, Refusal> {
        self.expect_repository().await?;
        let plain = Git::new(&self.workspace);
        let place =
            plain.run(["rev-parse", "--is-inside-work-tree", "--show-prefix", "--verify", "--quiet", "HEAD"]);
        let (place, git) = tokio::try_join!(place, plain.without_filters())?;
        let answer = place.whole()?;
        // A repository's config can put its work tree anywhere.
        let answer = answer.strip_prefix("true\n").and_then(|rest| rest.strip_suffix('\n'));
        let answer = answer.ok_or_else(|| unavailable("the workspace is not in a git work tree"))?;
        let (prefix, base) = match answer.rsplit_once('\n').filter(|_| place.said_yes) {
            Some((prefix, head)) => (prefix, head.to_owned()),
            None => {
                (answer, git.run(["hash-object", "-t", "tree", "/dev/null"]).await?.text().trim().to_owned())
            }
        };
        Ok(Repository { git, prefix: prefix.to_owned(), base })
    }

    /// Spares a folder outside git the cost of starting it.
    async fn expect_repository(&self) -> Result<(), Refusal> {
        self.off_thread(|explorer| {
            let root = explorer.locate(".", Access::Read)?;
            let is_inside = root.ancestors().any(|folder| folder.join(".git").exists());
            if is_inside { Ok(()) } else { Err(unavailable("the workspace is not in a git repository")) }
        })
        .await
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let explorer = self.clone();
        tokio::task::spawn_blocking(move || work(&explorer)).await.map_err(unavailable)?
    }
}
