//! The tools that run inside the server, on a blocking thread and behind the path guard.

mod change;
mod direct;
mod edit;
mod glob;
pub(crate) mod grep;
mod line_breaks;
mod listing;
mod read;
mod read_media;
mod replace;
pub(crate) mod sift;
pub(crate) mod walk;
mod write;

use std::fmt::Debug;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub(crate) use self::{
    edit::Edit, glob::Glob, grep::Grep, read::Read, read_media::ReadMediaFile, write::Write,
};
use crate::guard::Access;
use crate::local::{CANCELLED, LocalTool, blocking};
use crate::rules::Fence;
use crate::{Call, Display, LocalCall, Outcome, Workspace};

pub(crate) trait FileTool: Debug + Send + Sync + 'static {
    /// The file or folder as the model named it.
    fn path(&self) -> &str;

    fn access(&self) -> Access;

    /// A verb for the call's title, and its details given the resolved path.
    fn describe(&self, path: String) -> (&'static str, Display);

    fn run(&self, job: &Job) -> io::Result<Outcome>;
}

/// A call that has passed the guard.
pub(crate) struct Job {
    workspace: Workspace,
    target: PathBuf,
    cancel: CancellationToken,
    fence: Fence,
}

impl Job {
    fn check_cancelled(&self) -> io::Result<()> {
        check_cancelled(&self.cancel)
    }

    /// Wraps a file so that a long pass over it ends when the call is cancelled.
    fn interruptible<R: io::Read>(&self, reader: R) -> Interruptible<'_, R> {
        Interruptible { reader, cancel: &self.cancel }
    }
}

fn check_cancelled(cancel: &CancellationToken) -> io::Result<()> {
    if cancel.is_cancelled() { Err(io::Error::other(CANCELLED)) } else { Ok(()) }
}

pub(crate) struct Interruptible<'a, R> {
    pub(crate) reader: R,
    pub(crate) cancel: &'a CancellationToken,
}

impl<R: io::Read> io::Read for Interruptible<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        check_cancelled(self.cancel)?;
        self.reader.read(buffer)
    }
}

fn call(tool: impl FileTool) -> Result<Call, String> {
    Ok(LocalTool::File(Arc::new(tool)).into())
}

pub(crate) async fn run(
    tool: Arc<dyn FileTool>,
    call: LocalCall,
    workspace: Workspace,
    cancel: &CancellationToken,
) -> Result<Outcome, String> {
    let access = tool.access();
    let job_cancel = cancel.child_token();
    let _stop_when_dropped = job_cancel.clone().drop_guard();
    let work = blocking(move || {
        let job = Job { target: call.target(&workspace)?, workspace, cancel: job_cancel, fence: call.fence };
        job.check_cancelled().map_err(|error| error.to_string())?;
        tool.run(&job).map_err(|error| format!("{}: {error}", job.workspace.shorten(&job.target)))
    });
    match access {
        Access::Read => cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(CANCELLED.into())),
        // The model must learn whether a write that had begun took effect.
        Access::Write => work.await,
    }
}
