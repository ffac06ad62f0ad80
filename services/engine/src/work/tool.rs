//! Running a tool, relaying its output, and keeping the files that it hands back.

use myelin_proto::{
    ApiError, Attachment, AttachmentKind, FileChange, FileVersion, OutputStream, TaskState, ToolProgress,
    attachment,
};
use myelin_tools::{Call, Control, Outcome, Progress, Stream, Verdict, Version};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::Reporter;
use crate::{
    agent::{Report, ToolResult, ToolWork},
    blocking, lending,
    sessions::Handle,
    site::Site,
    toolbox,
};

/// A tool sees its cancellation itself, since it has processes to end.
pub(crate) struct Signals {
    pub(crate) cancel: CancellationToken,
    pub(crate) detached: CancellationToken,
}

/// `None` if it was cancelled.
pub(crate) async fn run(
    site: Site,
    work: ToolWork,
    Signals { cancel, detached }: Signals,
    reporter: &Reporter,
) -> Option<ToolResult> {
    if let Some(denial) = deny_again(&site, &work).await {
        return Some(Err(denial).into());
    }
    let session = || Handle::of(&site.engine, &site.session_id);
    let outcome = match work {
        ToolWork::Local { call, approved, unattended, .. } => {
            let (progress, updates) = mpsc::channel(8);
            let control = Control { cancel: cancel.clone(), progress, approved, detached, unattended };
            let call = call.restricted_by(site.engine.config.current().rules());
            tokio::join!(call.run(site.workspace(), control), relay(updates, reporter)).0
        }
        ToolWork::Mcp { name, arguments } => {
            // After a restart, this is what connects the servers again.
            let workspace = &cancel.run_until_cancelled(site.surroundings()).await?.workspace;
            site.mcp.call(&name, &arguments, workspace, cancel.clone()).await
        }
        ToolWork::Lent(call) => return cancel.run_until_cancelled(lending::call_tool(&site, call)).await,
        ToolWork::Skill { name, arguments } => {
            let skills = &cancel.run_until_cancelled(site.surroundings()).await?.skills;
            let skill = skills.iter().find(|skill| skill.name == name && skill.for_model);
            return Some(
                skill
                    .map(|skill| skill.instructions(&arguments))
                    .ok_or_else(|| format!("There is no skill {name:?}."))
                    .into(),
            );
        }
        ToolWork::ListTasks { active_only, limit } => {
            let listed = cancel.run_until_cancelled(session().tasks()).await?.map(|tasks| {
                let wanted = tasks
                    .iter()
                    .rev()
                    .filter(|task| task.detached && (!active_only || task.state() == TaskState::Running));
                let lines: Vec<String> = wanted.take(limit).map(toolbox::describe_task).collect();
                if lines.is_empty() { "There are no such tasks.".into() } else { lines.join("\n") }
            });
            return Some(listed.map_err(|error| error.message).into());
        }
        ToolWork::ReadTask { task_id } => {
            let read = cancel.run_until_cancelled(session().task(&task_id)).await?.map(|task| {
                let output = if task.outcome.is_empty() { &task.output_tail } else { &task.outcome };
                format!("{}\n\n{output}", toolbox::describe_task(&task))
            });
            return Some(read.map_err(|error| error.message).into());
        }
    };
    cancel.run_until_cancelled(keep_files(&site, outcome)).await
}

/// A rule may have been added while the call waited for its approval.
async fn deny_again(site: &Site, work: &ToolWork) -> Option<String> {
    let config = Some(site.engine.config.current()).filter(|config| !config.rules().is_empty())?;
    let (name, call) = match work {
        ToolWork::Local { name, call, .. } => (name.clone(), Some(Call::Local(call.clone()))),
        ToolWork::Mcp { name, .. } => (name.clone(), None),
        _ => return None,
    };
    let workspace = site.workspace();
    match blocking(move || myelin_tools::judge(config.rules(), &name, call.as_ref(), &workspace)).await? {
        Verdict::Deny { pattern } => Some(toolbox::denial(&pattern)),
        Verdict::Allow | Verdict::Ask => None,
    }
}

async fn relay(mut updates: mpsc::Receiver<Progress>, reporter: &Reporter) {
    while let Some(Progress { stream, text }) = updates.recv().await {
        let stream = match stream {
            Stream::Stdout => OutputStream::Stdout,
            Stream::Stderr => OutputStream::Stderr,
        };
        reporter.send(Report::ToolProgress(ToolProgress { stream: stream.into(), text })).await;
    }
}

async fn keep_files(site: &Site, Outcome { output, is_error, exit, media, change }: Outcome) -> ToolResult {
    let mut result = ToolResult { output, is_error, exit, ..ToolResult::default() };
    for file in media {
        match keep_media(site, file).await {
            Ok(attachment) => result.media.push(attachment),
            Err(error) => result.output += &format!("\n[Its media could not be kept: {error}]"),
        }
    }
    if let Some(change) = change {
        let before = async { Some(keep_version(site, change.before?).await) };
        let (before, after) = tokio::join!(before, keep_version(site, change.after));
        result.file_change = Some(FileChange { path: change.path, before, after: Some(after) });
    }
    result
}

async fn keep_media(site: &Site, file: myelin_tools::Media) -> Result<Attachment, ApiError> {
    let source =
        Some(attachment::Source::FileId(site.keep(None, &file.name, &file.media_type, &file.bytes).await?));
    let kind =
        if file.media_type.starts_with("video/") { AttachmentKind::Video } else { AttachmentKind::Image };
    Ok(Attachment {
        kind: kind.into(),
        size: file.bytes.len() as u64,
        media_type: file.media_type,
        name: file.name,
        source,
    })
}

/// The edit has happened, so a version that cannot be stored is only missing from the history.
async fn keep_version(site: &Site, version: Version) -> FileVersion {
    match version {
        Version::Kept(bytes) => {
            FileVersion { file_id: site.keep(None, "", "application/octet-stream", &bytes).await.ok() }
        }
        Version::TooLarge => FileVersion { file_id: None },
    }
}
