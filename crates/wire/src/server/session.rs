//! Finding or making the session that the flags name.

use std::path::Path;

use anyhow::{Context, ensure};
use myelin_client::{LocalEngine, reason_of, sessions};
use myelin_proto::{CreateSessionRequest, ErrorReason, Session, SettingsPatch, UpdateSessionRequest};

use crate::flags::{Flags, folder};

pub(super) async fn open(engine: &mut LocalEngine, flags: &Flags) -> anyhow::Result<Session> {
    let cwd = folder(flags.work_dir.as_deref().unwrap_or(Path::new(".")))?;
    let session = match &flags.session {
        None if flags.continue_latest => engine.latest_session(cwd.clone()).await?,
        None => create(engine, &cwd, None).await?,
        Some(id) => match engine.session(id).await {
            Err(error) if reason_of(&error) == Some(ErrorReason::SessionNotFound) => {
                // Another process may be making it at the same moment.
                match create(engine, &cwd, Some(id)).await {
                    Err(error) => engine.session(id).await.map_err(|_| error)?,
                    Ok(session) => session,
                }
            }
            found => found?,
        },
    };
    ensure!(
        flags.work_dir.is_none() || session.cwd == cwd,
        "the session {} works in {}, not in {cwd}",
        session.id,
        session.cwd
    );
    // A session that thinks already keeps its effort.
    let thinks = session.settings.as_ref().is_some_and(|settings| settings.thinking != "off");
    let thinking = if thinks { flags.no_thinking.then_some("off") } else { flags.thinking.then_some("on") };
    let (thinking, plan_mode) = (thinking.map(str::to_owned), flags.plan.then_some(true));
    let patch = SettingsPatch { thinking, plan_mode, ..SettingsPatch::default() };
    if patch != SettingsPatch::default() {
        change_settings(engine, &session.id, patch).await?;
    }
    Ok(session)
}

async fn create(engine: &mut LocalEngine, cwd: &str, id: Option<&String>) -> anyhow::Result<Session> {
    let request =
        &CreateSessionRequest { cwd: Some(cwd.to_owned()), session_id: id.cloned(), ..Default::default() };
    let created = engine.call(|link| async { sessions(link).create_session(request.clone()).await }).await?;
    created.session.context("the engine made no session")
}

pub(super) async fn change_settings(
    engine: &mut LocalEngine,
    session_id: &str,
    patch: SettingsPatch,
) -> anyhow::Result<()> {
    let request = &UpdateSessionRequest {
        session_id: session_id.to_owned(),
        settings: Some(patch),
        ..Default::default()
    };
    engine.call(|link| async { sessions(link).update_session(request.clone()).await }).await.map(drop)
}
