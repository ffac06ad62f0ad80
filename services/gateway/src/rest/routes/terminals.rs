//! Opening and closing terminals. Their input and output travel on WebSocket v1.

use myelin_proto::{
    self as proto, CloseTerminalRequest, GetTerminalRequest, ListTerminalsRequest, OpenTerminalRequest,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::{Caller, Need},
    envelope::Reply,
    model::Time,
    rest::{
        extract::{Body, Path},
        fields::Text,
        route::{Outcome, Route},
    },
};

pub(super) fn routes() -> Vec<Route> {
    let routes = [
        Route::get("/api/v1/sessions/{session_id}/terminals", list).summary("List the session's terminals"),
        Route::post("/api/v1/sessions/{session_id}/terminals", open).summary("Start a shell on a terminal"),
        Route::get("/api/v1/sessions/{session_id}/terminals/{terminal_id}", read)
            .summary("Describe a terminal"),
        Route::post("/api/v1/sessions/{session_id}/terminals/{terminal_id}:close", close)
            .summary("End a terminal's shell and all that it started"),
    ];
    routes.map(|route| route.needs(Need::Admin)).into()
}

#[derive(Serialize, ToSchema)]
struct Terminal {
    id: String,
    session_id: String,
    cwd: String,
    shell: String,
    cols: u32,
    rows: u32,
    status: TerminalStatus,
    created_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    exited_at: Option<Time>,
    /// Null if the shell was killed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<i32>)]
    exit_code: Option<Option<i32>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum TerminalStatus {
    Running,
    Exited,
}

impl From<proto::Terminal> for Terminal {
    fn from(
        proto::Terminal { id, session_id, cwd, shell, cols, rows, created_at_ms, exit }: proto::Terminal,
    ) -> Self {
        Self {
            id,
            session_id,
            cwd,
            shell,
            cols,
            rows,
            status: if exit.is_some() { TerminalStatus::Exited } else { TerminalStatus::Running },
            created_at: Time(created_at_ms),
            exited_at: exit.map(|exit| Time(exit.at_ms)),
            exit_code: exit.map(|exit| exit.code),
        }
    }
}

#[derive(Serialize, ToSchema)]
struct TerminalList {
    items: Vec<Terminal>,
}

async fn list(caller: Caller, Path(session_id): Path<String>) -> Outcome<TerminalList> {
    let found = caller.terminals()?.list_terminals(ListTerminalsRequest { session_id }).await?;
    Ok(Reply::new(TerminalList {
        items: found.into_inner().terminals.into_iter().map(Terminal::from).collect(),
    }))
}

#[derive(Deserialize, ToSchema)]
struct NewTerminal {
    /// In the workspace. The default is its root.
    cwd: Option<Text>,
    /// The default is the engine's `$SHELL`.
    shell: Option<Text>,
    cols: Option<u32>,
    rows: Option<u32>,
}

async fn open(
    caller: Caller,
    Path(session_id): Path<String>,
    Body(NewTerminal { cwd, shell, cols, rows }): Body<NewTerminal>,
) -> Outcome<Terminal> {
    let request = OpenTerminalRequest {
        session_id,
        cwd: cwd.map(String::from),
        shell: shell.map(String::from),
        cols,
        rows,
    };
    let opened = caller.terminals()?.open_terminal(request).await?;
    Ok(Reply::new(opened.into_inner().terminal.unwrap_or_default().into()))
}

async fn read(caller: Caller, Path((session_id, terminal_id)): Path<(String, String)>) -> Outcome<Terminal> {
    let found = caller.terminals()?.get_terminal(GetTerminalRequest { session_id, terminal_id }).await?;
    Ok(Reply::new(found.into_inner().terminal.unwrap_or_default().into()))
}

#[derive(Serialize, ToSchema)]
struct TerminalClosed {
    closed: bool,
}

async fn close(
    caller: Caller,
    Path((session_id, terminal_id)): Path<(String, String)>,
) -> Outcome<TerminalClosed> {
    caller.terminals()?.close_terminal(CloseTerminalRequest { session_id, terminal_id }).await?;
    Ok(Reply::new(TerminalClosed { closed: true }))
}
