//! Running a tool and relaying its output.

use myelin_proto::{OutputStream, ToolProgress};
use myelin_tools::{Control, LocalCall, Stream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{Reporter, Site};
use crate::agent::Report;

pub(crate) async fn run(
    site: Site,
    call: LocalCall,
    approved: bool,
    cancel: CancellationToken,
    reporter: &Reporter,
) -> Report {
    let (progress, mut updates) = mpsc::channel(8);
    let relay = async {
        while let Some(myelin_tools::Progress { stream, text }) = updates.recv().await {
            let stream = match stream {
                Stream::Stdout => OutputStream::Stdout,
                Stream::Stderr => OutputStream::Stderr,
            };
            reporter.send(Report::ToolProgress(ToolProgress { stream: stream.into(), text })).await;
        }
    };
    let (outcome, ()) =
        tokio::join!(call.run(site.workspace(), Control { cancel, progress, approved }), relay);
    Report::ToolFinished(outcome)
}
