//! The terminals of all sessions. They live in memory only.

mod handle;
mod scrollback;

use std::sync::Arc;

use myelin_proto::{ApiError, ErrorReason, OpenTerminalRequest, Terminal};
use parking_lot::Mutex;

pub(crate) use self::handle::Handle;
use self::handle::Size;
use crate::{access::Caller, blocking, engine::Engine, explorer::refused, now_ms};

const RUNNING_IN_A_SESSION: usize = 16;
const RUNNING_IN_ALL: usize = 256;
/// How many that have exited can still be read, in all sessions together.
const EXITED_KEPT: usize = 64;

/// Oldest first.
#[derive(Default)]
pub(crate) struct Terminals(Mutex<Vec<Arc<Handle>>>);

impl Terminals {
    pub(crate) fn find(&self, session_id: &str, id: &str) -> Option<Arc<Handle>> {
        self.0.lock().iter().find(|terminal| terminal.id == id && terminal.session_id == session_id).cloned()
    }

    pub(crate) fn of_session(&self, session_id: &str) -> Vec<Terminal> {
        let all = self.0.lock();
        all.iter()
            .filter(|terminal| terminal.session_id == session_id)
            .map(|terminal| terminal.describe())
            .collect()
    }

    /// Ends a session's terminals, and forgets them.
    pub(crate) fn end_session(&self, session_id: &str) {
        self.0
            .lock()
            .extract_if(.., |terminal| terminal.session_id == session_id)
            .for_each(|gone| gone.hang_up());
    }

    fn admit(&self, new: Arc<Handle>) -> Result<(), ApiError> {
        let mut all = self.0.lock();
        let running = || all.iter().filter(|terminal| terminal.is_running());
        let (in_all, here) =
            (running().count(), running().filter(|old| old.session_id == new.session_id).count());
        if here >= RUNNING_IN_A_SESSION || in_all >= RUNNING_IN_ALL {
            let rule = format!(
                "a session can run {RUNNING_IN_A_SESSION} terminals and the server {RUNNING_IN_ALL}; close one first"
            );
            return Err(ApiError::new(ErrorReason::LimitReached, rule));
        }
        if all.len() - in_all > EXITED_KEPT
            && let Some(oldest) = all.iter().position(|terminal| !terminal.is_running())
        {
            all.remove(oldest);
        }
        all.push(new);
        Ok(())
    }

    fn forget(&self, id: &str) {
        self.0.lock().retain(|terminal| terminal.id != id);
    }
}

impl Engine {
    /// It must be run to its end.
    pub(crate) async fn open_terminal(
        &self,
        caller: &Caller,
        request: OpenTerminalRequest,
    ) -> Result<Terminal, ApiError> {
        let OpenTerminalRequest { session_id, cwd, shell, cols, rows } = request;
        let size = Size::new(cols.unwrap_or(80), rows.unwrap_or(24))?;
        let mut explorer = self.session_explorer(caller, &session_id).await?;
        explorer.workspace.session_dir = self.home.session_dir(&session_id);
        let workspace = explorer.workspace.clone();
        let (cwd, shell) = blocking(move || {
            (explorer.folder(cwd.as_deref().unwrap_or(".")), explorer.workspace.find_shell(shell.as_deref()))
        })
        .await;
        let cwd = cwd.map_err(refused)?;
        let shell = shell.ok_or_else(|| ApiError::invalid("shell", "names no program that can be run"))?;
        let description = Terminal {
            id: format!("term_{}", ulid::Ulid::generate()),
            session_id,
            cwd: cwd.to_string_lossy().into_owned(),
            shell,
            cols: size.columns.into(),
            rows: size.rows.into(),
            created_at_ms: now_ms(),
            exit: None,
        };
        let (handle, driver) = Handle::new(description.clone(), self.stopping.child_token());
        self.terminals.admit(handle)?;
        let start = async {
            // Asked only now, so that an archiving either is seen here or finds the terminal listed.
            if self.session(&description.session_id).await?.archived_at_ms.is_some() {
                return Err(ApiError::invalid("session_id", "the session is archived; restore it first"));
            }
            let started = workspace.open_terminal(&description.shell, cwd, size.columns, size.rows).await;
            started.map_err(|reason| ApiError::new(ErrorReason::Internal, reason))
        };
        let terminal = start.await.inspect_err(|_| self.terminals.forget(&description.id))?;
        self.tasks.spawn(driver.run(terminal));
        Ok(description)
    }
}
